"""The one place where a claim is refuted.

A search yields proposals. For each, the tester checks that the pair is legal and the events are
honest, takes a share of alpha, and counts on seeds that nothing has used. A count fixes its looks
before its first run and splits its share among them, so its bound holds wherever it stops.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import tee

from dpaudit.core.alpha import AlphaAccount, Look, Purpose, doubling_looks, final_looks
from dpaudit.core.counting import Count, Counter, CountJob, split_runs
from dpaudit.core.protocols import Feedback, Proposal, Refutable, RunBudget, Strategy
from dpaudit.core.seeds import SeedStream
from dpaudit.errors import AuditError
from dpaudit.events.event import Event, is_defined

_STORED_RUNS, _STORED_FIRST_LOOK = 0.15, 1000
"""Stored witnesses may take this share of the runs. A bug that returns shows in the first few."""
_STORED_LOOKS, _SHORT_LOOKS = 16, 4
_LONG_LOOK, _CALLS_OF_SHORT_LOOK, _CALLS_OF_LONG_LOOK = 5_000, 32, 96
"""The guard on independence needs many calls on each input, however few the runs."""
_OBSERVED_RUNS = 1 << 20
"""A report's tables gain little from more."""


class Tester:
    """Tests one claim, within one alpha."""

    def __init__(
        self, claim: Refutable, alpha: float, runner: RunBudget, given: Event | None = None
    ) -> None:
        self._claim, self._runner, self._given = claim, runner, given
        self._account = AlphaAccount(alpha)

    def test_stored(self, stored: Sequence[Proposal], seeds: SeedStream) -> Count | None:
        """The count of the first stored witness that still refutes the claim."""
        runs = int(self._runner.left * _STORED_RUNS / max(len(stored), 1))
        for proposal in stored if runs else ():
            alpha = self._account.take(Purpose.STORED, among=len(stored))
            first = min(_STORED_FIRST_LOOK, runs // _STORED_LOOKS)
            looks = doubling_looks(first, runs, alpha, _STORED_LOOKS)
            # Today's code may refuse an input that earlier code took.
            with self._runner.tolerating_refusal(report_exceptions=True):
                if (count := self._count(proposal, looks, seeds, may_give_up=True)).refutes:
                    return count
        return None

    def test_last(self, proposal: Proposal, seeds: SeedStream, stop_early: bool) -> Count:
        """The count that takes all the runs and alpha that are left."""
        looks = final_looks(self._runner.left, self._account.take(Purpose.LAST), stop_early)
        return self._count(proposal, looks, seeds, may_give_up=False)

    def test_search(self, strategy: Strategy, seeds: SeedStream, stop_early: bool) -> Count:
        """The latest count that refuted the claim; if none did, the last."""
        proposals, feedback, reported = strategy.proposals(self._account.left), None, None
        while self._account.left > 0 and self._runner.left > 0:
            try:
                proposal = proposals.send(feedback) if feedback else next(proposals)
            except StopIteration:
                break
            is_refuted = reported is not None and reported.refutes
            self._admit(proposal, is_refuted)
            if proposal.purpose is Purpose.LAST:
                count = self.test_last(proposal, seeds, stop_early)
            else:
                most = max(1, min(proposal.most_runs, self._runner.left))
                alpha = self._account.take(Purpose(proposal.purpose))
                looks = doubling_looks(proposal.first_look, most, alpha, _SHORT_LOOKS)
                count = self._count(proposal, looks, seeds, may_give_up=True)
            reported = count if count.refutes or not is_refuted else reported
            feedback = Feedback(count.refutes, count.counts.runs, self._account.left)
        if reported is None:
            raise AuditError("The search left nothing to count.")
        return reported

    def _admit(self, proposal: Proposal, is_refuted: bool) -> None:
        # A subject may be calibrated to the full size, and fairly lose more on a shorter input.
        if not self._runner.is_full_size(proposal.recipe) and not is_refuted:
            raise ValueError("a shorter input counts only once the claim has fallen at full size")
        if not proposal.hypotheses or not all(0 < h.weight < math.inf for h in proposal.hypotheses):
            raise ValueError("a proposal needs hypotheses, each of positive weight")
        # Any other code could remember its calls, and so tell the inputs apart without a leak.
        if not all(h.event is self._given or is_defined(h.event) for h in proposal.hypotheses):
            raise ValueError("an event must be the user's own, or one of those in dpaudit.events")

    def _count(
        self, proposal: Proposal, looks: Sequence[Look], seeds: SeedStream, may_give_up: bool
    ) -> Count:
        counter, last = Counter(proposal), looks[-1]
        for look in looks:
            jobs, sent = tee(self._jobs(proposal, counter, look, seeds))
            for calls, job in zip(self._runner.run(jobs), sent, strict=True):
                for call in calls:
                    counter.add(call, job.observes)
            count = counter.best(self._claim, look.alpha)
            if count.refutes or (
                may_give_up and self._claim.is_out_of_reach(count.counts, last.alpha, last.runs)
            ):
                break
        return count

    def _jobs(
        self, proposal: Proposal, counter: Counter, look: Look, seeds: SeedStream
    ) -> Iterator[CountJob]:
        done, runs = counter.runs, look.runs - counter.runs
        calls = _CALLS_OF_LONG_LOOK if runs > _LONG_LOOK else _CALLS_OF_SHORT_LOOK
        for size in split_runs(runs, max(1, min(self._runner.chunk, runs // calls))):
            yield CountJob(
                proposal.recipe, counter.events, seeds.next(), size, done < _OBSERVED_RUNS
            )
            done += size
