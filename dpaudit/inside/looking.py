"""One look inside a subject: a bound from above, a refutation from below, and else a trace."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dpaudit.claims import Claim, PureDP
from dpaudit.errors import SubjectError, name_of
from dpaudit.inside.bounding import VAST, Wanted, upper_bound
from dpaudit.inside.examination import Examination, plain_inputs
from dpaudit.inside.pricing import Upper
from dpaudit.inside.refuting import DEFAULT_PAIRS, Finding, Refuter
from dpaudit.inside.tracing import Findings, trace_within
from dpaudit.neighbours.relation import Relation
from dpaudit.neighbours.user_data import has_user_data
from dpaudit.online.reaction import advice_for
from dpaudit.results import Proof, Witness
from dpaudit.search.climbing import Pair
from dpaudit.search.strategies import Lead
from dpaudit.subjects.forms import Batched
from dpaudit.subjects.source import defining_files
from dpaudit.tracing.explain.ledgers import noise_factor
from dpaudit.tracing.explain.lines import faulty_lines
from dpaudit.tracing.isolation import Aborted, Report, isolated
from dpaudit.tracing.ledger import Ledger
from dpaudit.tracing.record.tree import MAX_STEPS
from dpaudit.tracing.stops import OutOfBudget, OutOfSteps, Stop, TooLarge, Unsupported, Untraceable

_FOR_THE_LOWER_END = 0.4
"""The share of a budget that the upper end leaves."""
_PAIRS_OF_A_PROOF, _NEAR = 8, 1 - 1e-3
"""Beside a proof, the search ends after so many pairs, or once it is this close to the bound."""
_RUNS_OF_A_TRACE, _RUNS_OF_A_CAUSE, _TRACED_PAIRS = 1_500, 60, 4
_TREES = 1.5
"""All trees together may take so many times the steps of the largest."""
_STEPS_A_RUN, _RUNS_A_PAIR = 4, 50
"""A budget of runs also holds down the steps of a tree, and the pairs of the search."""


class Look(NamedTuple):
    """What was settled, and what a count should try first."""

    proof: Proof
    ledger: Ledger | None = None
    leads: tuple[Lead, ...] = ()
    runs: int = 0
    is_out_of_steps: bool = False


def look_inside(
    subject: Any,
    relation: Relation,
    claim: Claim | None,
    *,
    runs: float = math.inf,
    seconds: float | None = None,
    seed: int = 0,
    starts: Sequence[Witness] = (),
    ignores_data: bool = False,
    traces: bool = False,
    stops_early: bool | None = None,
    strict: bool = False,
) -> Look:
    """Prove, refute or at least trace, in a process of its own. With no claim, measure epsilon.

    Args:
        starts: Witnesses whose pairs are calculated first.
        traces: Whether to make a ledger even if the claim is settled.
        stops_early: True gives no upper end beside a refutation; False climbs on towards it.
        strict: Whether a subject that cannot be run is an error, and not undecided.
    """

    def look(examiner: _Examiner) -> Look:
        return examiner.look(starts, stops_early, ignores_data=ignores_data, traces=traces)

    return _apart(look, subject, relation, claim, runs, seconds, seed, strict)


def recalculated(
    subject: Any,
    relation: Relation,
    claim: Claim,
    witness: Witness,
    *,
    runs: float = math.inf,
    seconds: float | None = None,
) -> Proof:
    """What the chances of one witness come to: refuted, or else undecided."""
    return _apart(lambda e: e.check(witness), subject, relation, claim, runs, seconds, 0).proof


def _apart(
    look: Callable[[_Examiner], Look],
    subject: Any,
    relation: Relation,
    claim: Claim | None,
    runs: float,
    seconds: float | None,
    seed: int,
    strict: bool = False,
) -> Look:
    blank = Proof(
        status="undecided",
        subject=name_of(subject),
        relation=str(relation),
        claim=claim,
        seed=seed,
        holds_user_data=has_user_data(relation.given),
        code=defining_files(subject),
    )

    def task(report: Report) -> Look:
        rng = np.random.default_rng(seed)
        inputs = plain_inputs(relation, rng)
        examination = Examination(subject, inputs, seed, runs=runs, seconds=seconds, on_run=report)
        examination.explorer.most_steps = int(min(MAX_STEPS, runs * _STEPS_A_RUN))
        examination.explorer.last_step = _TREES * examination.explorer.most_steps
        found = look(_Examiner(examination, relation, blank, rng))
        caller, is_checked = examination.caller, "agreement" in vars(examination)
        proof = replace(
            found.proof,
            samples=caller.runs,
            plain_runs=examination.agreement.runs if is_checked else 0,
            batch_of_one=caller.is_learner or isinstance(caller.subject, Batched),
        )
        return found._replace(proof=proof, runs=caller.runs)

    try:
        return isolated(task, seconds)
    except Aborted as error:
        return Look(replace(blank, reason=str(error)))
    except RecursionError:
        return Look(replace(blank, reason="Terms are nested too deeply. Try a smaller size."))
    except Exception:
        if strict:
            raise
        return Look(replace(blank, reason="The subject cannot be run on symbols."))


class _Examiner:
    def __init__(
        self, examination: Examination, relation: Relation, blank: Proof, rng: np.random.Generator
    ) -> None:
        self._examination, self._relation = examination, relation
        self._blank, self._claim, self._rng = blank, blank.claim or PureDP(0), rng
        self._refuter = Refuter(examination, relation, self._claim, rng)

    def look(
        self,
        starts: Sequence[Witness],
        stops_early: bool | None,
        *,
        ignores_data: bool,
        traces: bool,
    ) -> Look:
        examination, relation, claim = self._examination, self._relation, self._claim
        is_measuring = self._blank.claim is None
        wanted: Wanted = "least" if is_measuring else "proof" if stops_early else "bound"
        with examination.caller.reserving(_FOR_THE_LOWER_END):
            upper = upper_bound(examination, relation, claim, self._refuter.upper, wanted)
        if upper.tree is not None:
            self._refuter = Refuter(examination, relation, claim, self._rng, upper.tree)
        is_bounded = upper.value < math.inf if is_measuring else upper.holds
        given = [Pair.given(*relation.at_full_size(w.first, w.second)) for w in starts]
        finding, traced = None, None
        if upper.sees_data and upper.stop is not VAST:
            finding = self._search([*upper.suspects, *given], upper, is_bounded, stops_early)
        is_refuted = not is_measuring and finding is not None and finding.refutes
        if traces or not (is_bounded or is_refuted or upper.stop is VAST):
            traced = self._trace(
                runs=_RUNS_OF_A_TRACE, starts=upper.suspects, sifts=True, ignores_data=ignores_data
            )
            if traced and traced.ledger.status == "over" and not (is_bounded or is_refuted):
                n_pairs = _TRACED_PAIRS if stops_early else self._pairs // 2
                finding = self._climb(traced.pairs[:_TRACED_PAIRS], n_pairs) or finding
        proof = self._concluded(upper, finding, is_bounded)
        if not upper.sees_data and not ignores_data and proof.status != "undecided":
            advice = advice_for(relation, examination.subject, np.random.SeedSequence(proof.seed))
            proof = replace(proof, status="inconclusive", reason=_UNREACHED.format(advice))
        leads = [Lead(pair.recipe) for pair in (traced.pairs if traced else ())]
        leads += [] if is_bounded else [Lead(pair.recipe) for pair in upper.suspects]
        if finding:
            chances = finding.calculation.first[0], finding.calculation.second[1]
            leads.insert(
                0, Lead(finding.pair.recipe, finding.witness.event, finding.swapped, chances)
            )
        is_out_of_steps = isinstance(upper.stop, OutOfSteps)
        return Look(proof, traced and traced.ledger, tuple(leads), is_out_of_steps=is_out_of_steps)

    def check(self, witness: Witness) -> Look:
        finding = None
        with suppress(OutOfBudget):
            finding = self._refuter.check(witness)
        stop = self._refuter.stop or Unsupported("The witness does not break the claim.")
        return Look(self._concluded(Upper(stop=stop), finding, is_bounded=False))

    @property
    def _pairs(self) -> int:
        return int(max(min(DEFAULT_PAIRS, self._examination.caller.most_runs / _RUNS_A_PAIR), 4))

    def _search(
        self, starts: Sequence[Pair], upper: Upper, is_bounded: bool, stops_early: bool | None
    ) -> Finding | None:
        search, near = self._climb, upper.value * _NEAR
        if self._blank.claim is None:
            return search(starts, self._pairs, near if is_bounded else None)
        if is_bounded or (stops_early is False and self._claim.limit < near < math.inf):
            found = search(starts, len(starts) + _PAIRS_OF_A_PROOF * (not stops_early), near)
            if is_bounded or (found and found.refutes):
                return found
        # Without a tree on symbolic data, each pair costs two trees of its own.
        is_costly = stops_early and upper.tree is None and upper.suspects
        return search(starts, len(starts) + (0 if is_costly else self._pairs))

    def _climb(
        self, starts: Sequence[Pair], pairs: int, enough: float | None = None
    ) -> Finding | None:
        with suppress(OutOfBudget), self._examination.caller.interrupting():
            return self._refuter.search(starts, pairs, enough)
        return None

    def _trace(self, **options: Any) -> Findings | None:
        with suppress(ValueError, SubjectError, OutOfBudget):
            name = self._blank.subject
            return trace_within(
                self._examination, self._relation, self._claim, name=name, **options
            )
        return None

    def _concluded(self, upper: Upper, finding: Finding | None, is_bounded: bool) -> Proof:
        proof = replace(self._blank, upper=upper.value, paths=upper.paths, lines=upper.lines)
        if finding:
            lower = max(finding.calculation.bound, 0.0)
            proof = replace(
                proof, lower=lower, witness=finding.witness, calculation=finding.calculation
            )
        is_refuted = proof.claim is not None and finding is not None and finding.refutes
        if proof.lower > proof.upper * (1 + 1e-6) + 1e-12 or (is_refuted and upper.holds):
            return replace(self._blank, reason=_CONTRADICTION)
        proof = replace(proof, lower=min(proof.lower, proof.upper))
        if finding and (proof.lower == math.inf if proof.claim is None else finding.refutes):
            return self._refuted(proof, upper, finding)
        # Plain runs that do not fit the paths of one input speak against those of all.
        doubt = self._refuter.stop if not isinstance(self._refuter.stop, Unsupported) else None
        if is_bounded and doubt is None:
            return replace(proof, status="proved" if proof.claim else "measured")
        stop = upper.stop if isinstance(upper.stop, Untraceable) else doubt or upper.stop
        if stop is None:
            return replace(proof, reason=_GAP)
        reason = stop.reason + " Try a smaller size." * _is_of_size(stop)
        return replace(proof, upper=math.inf, reason=reason, lines=tuple(faulty_lines(stop.notes)))

    def _refuted(self, proof: Proof, upper: Upper, finding: Finding) -> Proof:
        proof = replace(proof, status="refuted" if proof.claim else "measured")
        if upper.lines and upper.epsilon < math.inf:
            return replace(proof, factor=noise_factor(self._claim, upper.epsilon, upper.mu))
        traced = self._trace(runs=_RUNS_OF_A_CAUSE, only=finding.pair, ignores_data=True)
        noted = tuple(faulty_lines(upper.stop.notes)) if upper.stop else ()
        if traced and (traced.ledger.status == "over" or not noted):
            ledger = traced.ledger
            factor = ledger.factor if ledger.status == "over" else math.inf
            return replace(proof, lines=ledger.lines or noted, factor=factor)
        return replace(proof, lines=noted)


def _is_of_size(stop: Stop) -> bool:
    return isinstance(stop, TooLarge) and not stop.notes


_UNREACHED = (
    "No path of this size depends on the data, so a proof would say nothing of privacy. {} If the "
    "subject is meant to ignore its data, pass ignores_data=True."
)
_CONTRADICTION = (
    "A calculated loss is above the proved bound, so neither is trusted. Rounding can do that, "
    "where very large numbers cancel."
)
_GAP = (
    "The cheapest shift of the noise that was found costs more than the claim, and no pair that "
    "was calculated breaks it. Add noise, or look at no more of the noisy values than is returned."
)
