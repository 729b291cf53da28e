"""When to search, shrink and ask for a count: to stop early, or to reach the best bound."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

import numpy as np

from dpaudit.claims.approximate import DeltaAim
from dpaudit.claims.claim import Claim
from dpaudit.core.alpha import Purpose
from dpaudit.core.protocols import Feedback, Proposal, Proposals
from dpaudit.search import constants as const
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.choosing import rivals_of
from dpaudit.search.goal import Goal
from dpaudit.search.grading import graded
from dpaudit.search.racing import Racer
from dpaudit.search.shrinking import can_shrink, shrink
from dpaudit.search.stages import Search


class _Strategy:
    """What both ways of stopping share."""

    def __init__(self, racer: Racer, claim: Claim, rng: np.random.Generator) -> None:
        self._racer, self._runner, self._claim = racer, racer.runner, claim
        self._search = Search(racer, rng, claim.typical_loss)
        self._seeks_refutation = not isinstance(claim, DeltaAim)
        self._alpha_left = 0.0

    def _search_runs(self) -> int:
        samples = self._runner.left
        share = const.SEARCH_SHARE * min(
            1, (const.VAST_BUDGET / samples) ** const.VAST_BUDGET_DECAY
        )
        if self._racer.proposer.breadth == 1:
            share *= const.ONE_PAIR_AND_EVENT_SHARE if self._racer.given else const.ONE_PAIR_SHARE
        return max(int(samples * share), const.FEWEST_SEARCH_RUNS)

    def _last_stage(self, budget: int, spare_divisor: int) -> tuple[Candidate, Estimate, Goal]:
        """A stage that seeks the best bound from all the runs that it leaves."""
        budget = min(budget, self._runner.left // 2)
        goal = self._goal_for(self._runner.left - budget)
        spare = min(2 * budget, goal.runs) // spare_divisor
        return *self._search.stage(budget, spare, goal), goal

    def _goal_for(self, runs: int) -> Goal:
        return Goal(self._claim, self._alpha_left, runs)

    def _short_count(
        self,
        candidate: Candidate,
        estimate: Estimate,
        most: int,
        purpose: Purpose,
        caution: float = const.SHORT_COUNT_CAUTION,
    ) -> Generator[Proposal, Feedback, Feedback | None]:
        """A refutation from at most `most` runs. It is not tried unless it is expected."""
        goal = Goal(self._claim, self._alpha_left * purpose.value / 4, most)
        if not self._seeks_refutation or estimate.runs_to_refute(goal, caution) > most:
            return None
        first_look = math.ceil(const.FIRST_LOOK_EXCESS * estimate.runs_to_refute(goal, 0.0))
        feedback = yield candidate.proposal(
            estimate, purpose, first_look=first_look, most_runs=most
        )
        self._alpha_left = feedback.alpha_left
        return feedback if feedback.refuted else None

    def _last_count(self, candidate: Candidate, estimate: Estimate) -> Proposal:
        goal = self._goal_for(self._runner.left)
        rivals = rivals_of(candidate.estimates, estimate, goal) if self._seeks_refutation else []
        proposal = candidate.proposal(estimate, Purpose.LAST, rivals)
        if self._claim.is_a_curve and not self._racer.given:
            return graded(proposal, self._claim, self._runner, self._racer.seeds, self._alpha_left)
        return proposal


class BestBound(_Strategy):
    """Spends every run, to make the bound as high as it can be."""

    def proposals(self, alpha_left: float) -> Proposals:
        self._alpha_left, runner = alpha_left, self._runner
        candidate, estimate, goal = self._last_stage(self._search_runs(), spare_divisor=4)
        most = min(4 * goal.runs, runner.left // const.GATE_DIVISOR)
        if can_shrink(self._racer, candidate, estimate) and (
            yield from self._short_count(candidate, estimate, most, Purpose.GATE)
        ):
            budget = runner.left // const.SHRINKING_DIVISOR
            goal = self._goal_for(runner.left - budget)
            candidate, estimate = shrink(
                self._racer, candidate, estimate, goal, budget, keep_strength=True
            )
        yield self._last_count(candidate, estimate)


class FirstRefutation(_Strategy):
    """Searches in stages that triple, and stops once a short count has refuted the claim."""

    def proposals(self, alpha_left: float) -> Proposals:
        self._alpha_left = alpha_left
        for candidate, estimate, most in self._stages():
            if refutation := (
                yield from self._short_count(candidate, estimate, most, Purpose.EARLY)
            ):
                yield from self._shrunk(candidate, estimate, refutation.runs)
                return
        yield self._last_count(candidate, estimate)

    def _stages(self) -> Iterator[tuple[Candidate, Estimate, int]]:
        """What each stage finds, and the most runs that a count of it may take."""
        runner = self._runner
        total, planned = self._search_runs(), const.FIRST_STAGE
        while total > const.STAGE_GROWTH * planned:
            budget = min(planned, runner.left // 2)
            goal = self._goal_for(const.COUNT_PER_STAGE * budget)
            yield *self._search.stage(budget, 0, goal), min(4 * goal.runs, runner.left // 4)
            total, planned = total - planned, const.STAGE_GROWTH * planned
        # Few runs go to breaking ties, since only the verdict counts and not the best bound.
        candidate, estimate, goal = self._last_stage(total, spare_divisor=8)
        yield candidate, estimate, min(4 * goal.runs, runner.left // 8)

    def _shrunk(self, candidate: Candidate, estimate: Estimate, counted_runs: int) -> Proposals:
        """Try to refute the claim again, with a plainer witness."""
        runner = self._runner
        budget = min(3 * runner.spent, runner.left // 3)
        goal = self._goal_for(4 * counted_runs)
        small = shrink(self._racer, candidate, estimate, goal, budget, keep_strength=False)
        if small[0] is not candidate:
            yield from self._short_count(*small, runner.left, Purpose.SHRUNK, caution=0.0)
