"""When to search, shrink and ask for a count: to stop early, or to reach the best bound."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence

import numpy as np

from dpaudit.claims.approximate import DeltaAim
from dpaudit.claims.claim import Claim
from dpaudit.core.alpha import Purpose
from dpaudit.core.protocols import Feedback, Proposal, Proposals
from dpaudit.search import constants as const
from dpaudit.search.blindness import blind_advice
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.choosing import best_estimate, choose, quickest, rivals_of
from dpaudit.search.goal import Goal
from dpaudit.search.grading import graded
from dpaudit.search.racing import Racer
from dpaudit.search.shrinking import can_shrink, shrink
from dpaudit.search.stages import Search


class _Strategy:
    """What both ways of stopping share. `leading` holds recipes to race before any others."""

    stops_early: bool

    def __init__(
        self,
        racer: Racer,
        claim: Claim,
        rng: np.random.Generator,
        leading: Sequence[Hashable] = (),
    ) -> None:
        self._racer, self._runner, self._claim = racer, racer.runner, claim
        self._search = Search(racer, rng, claim.typical_loss, leading, self.stops_early)
        self._seeks_refutation = not isinstance(claim, DeltaAim)
        self._alpha_left, self._spent_before = 0.05, self._runner.spent
        self._counted: Counter[Candidate] = Counter()
        """The runs that short counts of each candidate have taken."""
        self.blind_advice = ""
        """What to change, if the search ended with no input seen to change the outputs."""

    def strongest(self) -> Proposal | None:
        """The best pair and event so far, at any moment. Its `expected` hits are no evidence."""
        seen = [c for c in self._racer.tried.values() if c.each and c.estimates]
        if not seen:
            return None
        goal = self._goal_for(self._runner.spent)
        (best,) = choose(seen, 1, goal, (), optimism=-const.COUNTING_CAUTION)
        return best.proposal(best_estimate(best.estimates, goal), Purpose.LAST)

    def _stages(self) -> Iterator[tuple[Candidate, Estimate]]:
        """What each stage finds. Stages grow from a few runs, if the audit may end at any time."""
        runner, planned = self._runner, const.FIRST_STAGE
        is_open_ended = self.stops_early or runner.is_timed
        while is_open_ended and self._search_runs() > const.STAGE_GROWTH * planned:
            runs = const.COUNT_PER_STAGE * planned if self.stops_early else runner.affordable
            yield self._search.stage(planned, 0, self._goal_for(runs))
            planned *= const.STAGE_GROWTH
        budget = min(max(self._search_runs(), const.FIRST_STAGE), runner.left // 2)
        goal = self._goal_for(max(runner.affordable - budget, 1))
        # Fewer runs go to breaking ties where only the verdict counts.
        spare = min(2 * budget, goal.runs) // (8 if self.stops_early else 4)
        yield self._search.stage(budget, spare, goal)

    def _search_runs(self) -> int:
        """What is left of the search's share of the runs, or of the time."""
        spent = self._runner.spent - self._spent_before
        total = max(spent + self._runner.affordable, 1)
        share = const.SEARCH_SHARE * min(1, (const.VAST_BUDGET / total) ** const.VAST_BUDGET_DECAY)
        if self._racer.proposer.breadth == 1:
            share *= const.ONE_PAIR_AND_EVENT_SHARE if self._racer.given else const.ONE_PAIR_SHARE
        return int(total * share) - (spent - self._counted.total())

    def _goal_for(self, runs: int) -> Goal:
        return Goal(self._claim, self._alpha_left, runs)

    def _short_count(
        self,
        candidate: Candidate,
        estimate: Estimate,
        most: int,
        purpose: Purpose,
        caution: float = 0.0,
    ) -> Generator[Proposal, Feedback, Feedback | None]:
        """A refutation from at most `most` runs. It is not tried unless it is expected."""
        goal = Goal(self._claim, self._alpha_left * purpose.value, most)
        if not self._seeks_refutation or estimate.runs_to_refute(goal, caution) > most:
            return None
        first_look = int(estimate.runs_to_refute(goal, 0.0) * const.FIRST_LOOK_SHARE)
        feedback = yield candidate.proposal(
            estimate, purpose, first_look=first_look, most_runs=most
        )
        self._alpha_left = feedback.alpha_left
        self._counted[candidate] += feedback.runs
        return feedback if feedback.refuted else None

    def _last_count(self, candidate: Candidate, estimate: Estimate) -> Proposal:
        self._runner.require_some_output()
        self.blind_advice = blind_advice(self._racer, candidate, self._search.first_paths)
        goal = self._goal_for(max(self._runner.affordable, 1))
        rivals = rivals_of(candidate.estimates, estimate, goal) if self._seeks_refutation else []
        proposal = candidate.proposal(estimate, Purpose.LAST, rivals)
        if self._claim.is_a_curve and not self._racer.given:
            return graded(proposal, self._claim, self._runner, self._racer.seeds, self._alpha_left)
        return proposal


class BestBound(_Strategy):
    """Spends every run, to make the bound as high as it can be."""

    stops_early = False

    def proposals(self, alpha_left: float) -> Proposals:
        self._alpha_left, runner = alpha_left, self._runner
        *_, (candidate, estimate) = self._stages()
        most = runner.affordable // const.GATE_DIVISOR
        if can_shrink(self._racer, candidate, estimate) and (
            yield from self._short_count(
                candidate, estimate, most, Purpose.GATE, const.GATE_CAUTION
            )
        ):
            budget = runner.affordable // const.SHRINKING_DIVISOR
            goal = self._goal_for(runner.affordable - budget)
            candidate, estimate = shrink(
                self._racer, candidate, estimate, goal, budget, keep_strength=True
            )
        yield self._last_count(candidate, estimate)


class FirstRefutation(_Strategy):
    """Stops once a short count has refuted the claim."""

    stops_early = True

    def proposals(self, alpha_left: float) -> Proposals:
        self._alpha_left, runner = alpha_left, self._runner
        for candidate, _ in self._stages():
            estimate, most = self._worth_counting(candidate)
            if refutation := (
                yield from self._short_count(candidate, estimate, most, Purpose.EARLY)
            ):
                if not self._racer.proposer.is_plain(candidate.recipe):
                    yield from self._shrunk(candidate, estimate, refutation.runs)
                return
        goal = self._goal_for(runner.affordable)
        yield self._last_count(candidate, best_estimate(candidate.estimates, goal))

    def _worth_counting(self, candidate: Candidate) -> tuple[Estimate, int]:
        """The candidate's quickest event, and the most runs that its count may take; 0 for none."""
        racer, runner, spent = self._racer, self._runner, self._search.spent
        allowed = (runner.spent + runner.affordable) * const.EARLY_SHARE - self._counted.total()
        is_one_pair = racer.proposer.breadth == 1
        worth = spent * (const.ONE_PAIR_WORTH if is_one_pair else const.WORTH_PER_SEARCH)
        while True:
            most = int(min(const.COUNT_PER_SEARCH * spent, allowed, runner.affordable // 3))
            goal = Goal(self._claim, self._alpha_left * Purpose.EARLY.value, most)
            estimate, runs = quickest(candidate.estimates, goal)
            if runs > min(most, worth):
                return estimate, 0
            if is_one_pair:
                return estimate, most
            if 2 * estimate.each >= const.CONFIRMING_SHARE * max(runs, self._counted[candidate]):
                return estimate, min(most, const.COUNT_OVERRUN * int(max(runs, spent)))
            if candidate.each > min(spent, most // 2):
                return estimate, 0
            # The best of many pairs is often a lucky one. More runs expose it, or a better event.
            racer.advance([candidate], candidate.each * 3 // 2 + 4, goal, self._search.learn)

    def _shrunk(self, candidate: Candidate, estimate: Estimate, counted_runs: int) -> Proposals:
        """Try to refute the claim again, with a plainer witness."""
        runner = self._runner
        budget = min(int(const.SHRINKING_SHARE * runner.spent), runner.affordable // 3)
        goal = self._goal_for(const.RECOUNT_GROWTH * counted_runs)
        small = shrink(self._racer, candidate, estimate, goal, budget, keep_strength=False)
        if small[0] is not candidate:
            most = min(max(goal.runs, runner.spent), runner.affordable)
            yield from self._short_count(*small, most, Purpose.SHRUNK)
