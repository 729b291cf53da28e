"""The course of an audit, and the account of its alpha.

Every fresh count is a test, and is given its share of alpha before its first run. The shares add
up to at most alpha whatever happens, so a sound subject is accused with at most that probability.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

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

_STORED_ALPHA, _STORED_RUNS = 0.2, 0.15
_CAUTION = 1.25
"""A short count is made only if it promises to refute even with so many standard errors less."""


class Procedure(ABC):
    """Search, shrink and count, within one budget of runs and one alpha."""

    stops_early: ClassVar[bool]

    def __init__(
        self,
        sampler: Sampler,
        goal: Goal,
        rng: Generator,
        event: Event | None,
        float_bits: bool,
    ) -> None:
        self._sampler = sampler
        self._goal = goal
        self._alpha_left = goal.alpha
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

    @abstractmethod
    def run(self) -> Confirmation:
        """The count that decides the audit."""

    def _search_runs(self) -> int:
        samples = self._sampler.left
        # Of a vast budget a smaller share finds all there is; so too where there is less to find.
        share = 0.4 * min(1, (4e6 / samples) ** 0.1)
        if self._sampler.bench.space.breadth == 1:
            share *= 0.1 if self._event else 0.5
        return max(int(samples * share), 24)

    def _last_stage(self, budget: int, spare_divisor: int) -> tuple[Candidate, Lead, Goal]:
        """A stage that seeks the best bound from all the runs that it leaves."""
        budget = min(budget, self._sampler.left // 2)
        goal = self._goal_for(self._sampler.left - budget)
        spare = min(2 * budget, goal.runs) // spare_divisor
        return *self._search.stage(budget, spare, goal), goal

    def _goal_for(self, runs: int) -> Goal:
        return replace(self._goal, alpha=self._alpha_left, runs=runs)

    def _take_alpha(self, share: float) -> float:
        taken = self._alpha_left * share
        self._alpha_left -= taken
        return taken

    def _try_now(
        self, candidate: Candidate, lead: Lead, most: int, share: float, caution: float = _CAUTION
    ) -> Confirmation | None:
        """A refutation from at most `most` runs and `share` of alpha, if the lead promises one."""
        goal = replace(self._goal, alpha=self._alpha_left * share / 4)
        if goal.aim != "epsilon" or lead.runs_to_refute(goal, caution) > most:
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
        looks = final_looks(runs, self._take_alpha(1.0), self.stops_early)
        return confirm(self._sampler, exhibit, goal, looks)


class BestBound(Procedure):
    """Spends every run, to make the bound as high as it can be."""

    stops_early = False
    _GATE_ALPHA = 0.02
    _GATE_DIVISOR, _SHRINKING_DIVISOR = 25, 12
    """The gate, and then shrinking, may take one in so many of the runs that are left."""

    def run(self) -> Confirmation:
        sampler = self._sampler
        candidate, lead, goal = self._last_stage(self._search_runs(), spare_divisor=4)
        # If the claim has fallen on full-sized inputs, a smaller witness cannot wrong the subject.
        most, gate = min(4 * goal.runs, sampler.left // self._GATE_DIVISOR), None
        if can_shrink(self._racer, candidate, lead):
            gate = self._try_now(candidate, lead, most, self._GATE_ALPHA)
        if gate is None:
            return self._count(candidate, lead)
        budget = sampler.left // self._SHRINKING_DIVISOR
        goal = self._goal_for(sampler.left - budget)
        count = self._count(*shrink(self._racer, candidate, lead, goal, budget, keep_strength=True))
        return count if count.refutes else gate


class FirstRefutation(Procedure):
    """Searches in stages that triple, and stops once a short count has refuted the claim."""

    stops_early = True
    _FIRST_STAGE = 3000
    _STAGE_ALPHA, _SHRUNK_ALPHA = 0.08, 0.5

    def run(self) -> Confirmation:
        for candidate, lead, most in self._stages():
            if refutation := self._try_now(candidate, lead, most, self._STAGE_ALPHA):
                return self._shrunk(candidate, lead, refutation) or refutation
        return self._count(candidate, lead)

    def _stages(self) -> Iterator[tuple[Candidate, Lead, int]]:
        """What each stage finds, and the most runs that a count of it may take."""
        sampler = self._sampler
        total, planned = self._search_runs(), self._FIRST_STAGE
        while total > 3 * planned:
            budget = min(planned, sampler.left // 2)
            goal = self._goal_for(4 * budget)
            yield *self._search.stage(budget, 0, goal), min(4 * goal.runs, sampler.left // 4)
            total, planned = total - planned, 3 * planned
        # Few runs go to breaking ties, since only the verdict counts and not the best bound.
        candidate, lead, goal = self._last_stage(total, spare_divisor=8)
        yield candidate, lead, min(4 * goal.runs, sampler.left // 8)

    def _shrunk(self, candidate: Candidate, lead: Lead, count: Confirmation) -> Confirmation | None:
        """A refutation by a plainer witness than that of `count`."""
        sampler = self._sampler
        budget = min(3 * sampler.spent, sampler.left // 3)
        goal = self._goal_for(4 * count.counts.runs)
        small, small_lead = shrink(self._racer, candidate, lead, goal, budget, keep_strength=False)
        if small is candidate:
            return None
        return self._try_now(small, small_lead, sampler.left, self._SHRUNK_ALPHA, caution=0.0)
