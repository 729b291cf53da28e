"""An audit's looks inside its subject: what each may spend, and where it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dpaudit.claims import Claim
from dpaudit.results import AuditResult, Proof, Witness
from dpaudit.running.experiment import Experiment
from dpaudit.running.runner import Runner

if TYPE_CHECKING:
    from dpaudit.inside.looking import Look
    from dpaudit.inside.tracing import Findings
    from dpaudit.tracing.ledger import Ledger

_SHARE, _MOST_RUNS = 0.2, 10_000
"""A look may take this share of the runs and of the time that are left."""
_CAUSE_SHARE, _FEWEST_CAUSE_RUNS, _USUAL_CAUSE_RUNS, _MOST_CAUSE_RUNS = 0.15, 10, 20, 200
"""Naming a line must cost little beside the violation, which may have taken only tens of runs. A
few paths nearly always do; only if they are all paid for are more tried."""
_CAUSE_SECONDS = 10.0
_LEAST_SECONDS = 0.05
_CUT_SHORT = 0.5
"""A look that has taken this share of its runs may have left a step out for want of more."""
_MORE_RUNS = "This audit could spare {:,} runs for a proof; `prove` has far more room."


@dataclass(frozen=True)
class Looks:
    """Runs the subject on symbols, in a process of its own, and charges the audit for it."""

    experiment: Experiment
    runner: Runner
    claim: Claim
    seed: int
    ignores_data: bool
    is_remote: bool
    """Whether an executor runs the subject, which may then not run on this machine at all."""
    timeout: float | None

    def look(self, starts: Sequence[Witness], *, traces: bool, stops_early: bool) -> Look:
        """Prove, calculate or at least trace. With `traces`, there is a ledger in any case."""
        from dpaudit.inside.looking import look_inside  # A count need not wait for this import.

        runs = min(int(self.runner.left * _SHARE), _MOST_RUNS)
        options = {"seed": self.seed, "ignores_data": self.ignores_data, "traces": traces}
        options["stops_early"] = stops_early
        look: Look = self._run(look_inside, runs=runs, starts=tuple(starts), **options)
        self.runner.charge(look.runs)
        is_cut_short = look.runs > runs * _CUT_SHORT or look.is_out_of_steps
        if look.proof.status == "undecided" and is_cut_short:
            reason = f"{look.proof.reason} {_MORE_RUNS.format(runs)}"
            look = look._replace(proof=replace(look.proof, reason=reason))
        return look

    def recalculated(self, witness: Witness) -> Proof:
        """What the chances of one witness come to."""
        from dpaudit.inside.looking import recalculated

        proof: Proof = self._run(recalculated, witness=witness, runs=self.runner.left // 2)
        self.runner.charge(proof.samples)
        return proof

    def share_for_a_cause(self, proof: Proof | None, ledger: Ledger | None) -> float:
        """The share of the runs to keep from a count, should it find what a look did not."""
        is_decided = proof and proof.status in ("proved", "refuted")
        is_known = is_decided or (ledger and ledger.status in ("over", "untraceable"))
        return 0.0 if is_known else min(0.01, _MOST_CAUSE_RUNS / max(self.runner.left, 1))

    def with_cause(self, result: AuditResult) -> AuditResult:
        """The result with a ledger of its witness, if it is a violation that has no line yet."""
        proof, ledger = result.proof, result.ledger
        has_lines = proof and proof.violated and proof.lines
        if result.fault != "algorithm" or has_lines or (ledger and ledger.status == "over"):
            return result
        few = max(min(int(result.samples * _CAUSE_SHARE), _USUAL_CAUSE_RUNS), _FEWEST_CAUSE_RUNS)
        try:
            found = self._traced(result.witness, few)
            if found and found.status in ("within", "inconclusive"):
                found = self._traced(result.witness, _MOST_CAUSE_RUNS - few) or found
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["result"] = result  # A command prints it.
            raise
        ledger = found if found and found.status == "over" else ledger or found
        return replace(result, ledger=ledger, samples=self.runner.spent)

    def _traced(self, witness: Witness, runs: int) -> Ledger | None:
        from dpaudit.inside.tracing import trace_pair

        pair = {"first": witness.first, "second": witness.second}
        # The violation is the news. Whatever keeps a trace from ending must not hide it.
        with suppress(Exception):
            if runs := min(runs, self.runner.left):
                found: Findings = self._run(
                    trace_pair, _CAUSE_SECONDS, **pair, runs=runs, rng=self.seed
                )
                self.runner.charge(found.runs)
                return found.ledger
        return None

    def _run(self, tool: Callable[..., Any], seconds: float | None = None, **keywords: Any) -> Any:
        runner, limits = self.runner, [seconds]
        if runner.is_timed:
            limits.append(max(runner.seconds_left * _SHARE, _LEAST_SECONDS))
        if self.timeout:  # A look is one task. An executor fails it, unless it ends well before.
            limits.append(self.timeout / 4 if self.is_remote else self.timeout)
        seconds = min(filter(None, limits), default=None)
        job = _Job(partial(tool, claim=self.claim, seconds=seconds, **keywords))
        return next(runner.run([job])) if self.is_remote else job.run(self.experiment)


@dataclass(frozen=True)
class _Job:
    tool: Callable[[Any, Any], Any]
    runs: int = 0
    """They are charged once it is known how many were made."""

    def run(self, experiment: Experiment) -> Any:
        return self.tool(experiment.source, experiment.relation)
