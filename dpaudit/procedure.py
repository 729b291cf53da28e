"""The course of an audit, and the account of its alpha.

Every fresh count is a test, and is given its share of alpha before its first run. The shares add
up to at most alpha whatever happens, so a sound subject is accused with at most that probability.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from numpy.random import Generator

from dpaudit.confirmation import (
    FEWEST_RUNS,
    Confirmation,
    Exhibit,
    confirm,
    doubling_looks,
    final_looks,
)
from dpaudit.events.event import Event
from dpaudit.events.goal import Goal
from dpaudit.sampling import Sampler, Stream
from dpaudit.search.appraisal import side_bets
from dpaudit.search.candidates import Candidate, Lead
from dpaudit.search.racing import Racer
from dpaudit.search.shrinking import can_shrink, shrink
from dpaudit.search.stages import Search

_FIRST_STAGE = 3000
_STORED_ALPHA, _STORED_RUNS = 0.2, 0.15
_EARLY_ALPHA, _GATE_ALPHA = 0.08, 0.02


class Procedure:
    """Search, shrink and count, within one budget of runs and one alpha."""

    def __init__(
        self,
        sampler: Sampler,
        goal: Goal,
        rng: Generator,
        stop_early: bool,
        event: Event | None,
        float_bits: bool,
    ) -> None:
        self._sampler = sampler
        self._goal = goal
        self._alpha_left = goal.alpha
        self._stop_early = stop_early
        self._event = event
        self._racer = Racer(sampler, event, float_bits)
        self._search = Search(self._racer, rng, goal.epsilon)

    @property
    def pairs_tried(self) -> int:
        return len(self._racer.tried)

    def try_stored(self, exhibits: Sequence[Exhibit]) -> Confirmation | None:
        """The count of the first stored witness that still refutes the claim."""
        runs = int(self._sampler.left * _STORED_RUNS / max(len(exhibits), 1))
        for exhibit in exhibits if runs else ():
            alpha = self._take_alpha(_STORED_ALPHA / len(exhibits))
            looks = doubling_looks(max(FEWEST_RUNS, min(1000, runs // 16)), runs, alpha, 16)
            # Today's code may refuse an input that earlier code took.
            with self._sampler.tolerating_refusal(report_exceptions=True):
                count = confirm(self._sampler, exhibit, self._goal, looks, Stream.STORED, True)
                if count.refutes:
                    return count
        return None

    def run(self) -> Confirmation:
        """The count that decides the audit."""
        stages = list(self._stages())
        refutation = None
        for index, budget in enumerate(stages):
            is_last = index == len(stages) - 1
            budget = min(budget, self._sampler.left // 2)
            goal = self._goal_for(self._sampler.left - budget if is_last else 4 * budget)
            spare = min(2 * budget, self._sampler.left - budget) // 4 if is_last else 0
            spare //= 2 if self._stop_early else 1  # only the verdict counts, not the best bound
            candidate, lead = self._search.stage(budget, spare, goal)
            # Without early stopping this is only the gate to shrinking, and must stay cheap.
            if not self._stop_early and not can_shrink(self._racer, candidate, lead):
                break
            fraction = 25 if not self._stop_early else 8 if is_last else 4
            most = min(4 * goal.runs, self._sampler.left // fraction)
            if refutation := self._try_now(candidate, lead, most):
                break
        if refutation is None:
            return self._count(candidate, lead)

        # The claim has fallen on full-sized inputs, so a smaller witness cannot wrong the subject.
        left = self._sampler.left
        budget = min(3 * self._sampler.spent, left // 3) if self._stop_early else left // 12
        goal = self._goal_for(4 * refutation.counts.runs if self._stop_early else left - budget)
        small, small_lead = shrink(self._racer, candidate, lead, goal, budget, not self._stop_early)
        if self._stop_early and small is candidate:
            return refutation
        if self._stop_early:
            return self._try_now(small, small_lead, self._sampler.left, 0.5) or refutation
        count = self._count(small, small_lead)
        return count if count.refutes else refutation

    def _stages(self) -> Iterator[int]:
        """Budgets of the search's stages: one, or for early stopping several that triple."""
        samples = self._sampler.left
        # Of a vast budget a smaller share finds all there is; so too where there is less to find.
        share = 0.4 * min(1, (4e6 / samples) ** 0.1)
        if self._sampler.bench.space.breadth == 1:
            share *= 0.1 if self._event else 0.5
        total, budget = max(int(samples * share), 24), _FIRST_STAGE
        while self._stop_early and total > 3 * budget:
            yield budget
            total, budget = total - budget, 3 * budget
        yield total

    def _goal_for(self, runs: int) -> Goal:
        return replace(self._goal, alpha=self._alpha_left, runs=runs)

    def _take_alpha(self, share: float) -> float:
        taken = self._alpha_left * share
        self._alpha_left -= taken
        return taken

    def _try_now(
        self, candidate: Candidate, lead: Lead, most: int, share: float | None = None
    ) -> Confirmation | None:
        """A refutation from a short count, which is made only if the lead promises one."""
        confident = share is not None
        share = share or (_EARLY_ALPHA if self._stop_early else _GATE_ALPHA)
        goal = replace(self._goal, alpha=self._alpha_left * share / 4)
        if goal.aim != "epsilon" or lead.runs_to_refute(goal, 0.0 if confident else 1.25) > most:
            return None
        first = max(FEWEST_RUNS, math.ceil(1.25 * lead.runs_to_refute(goal, 0.0)))
        looks = doubling_looks(first, most, self._take_alpha(share), 4)
        count = confirm(self._sampler, candidate.exhibit(lead), goal, looks, may_give_up=True)
        return count if count.refutes else None

    def _count(self, candidate: Candidate, lead: Lead) -> Confirmation:
        """The count that takes all the runs and alpha that are left."""
        runs = self._sampler.left
        goal = self._goal_for(runs)
        rivals = side_bets(candidate.leads, lead, goal) if goal.aim == "epsilon" else []
        exhibit = candidate.exhibit(lead, rivals)
        looks = final_looks(runs, self._take_alpha(1.0), self._stop_early)
        return confirm(self._sampler, exhibit, goal, looks)
