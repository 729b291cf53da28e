"""One stage of the search: explore widely, improve the best pairs locally, then settle on one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice, zip_longest

from numpy.random import Generator

from dpaudit.events.goal import Goal
from dpaudit.search.candidates import Candidate, Lead, appraise, choose
from dpaudit.search.racing import Racer, level, survivors

_LEADERS = 5
_FINALISTS = 3
_LEADER_CAUTION = 0.75
_MOST_PROPOSALS = 400
_MOST_VARIATIONS = 80
_EXPLORING, _SETTLING = 0.35, 0.25


class Search:
    """The pairs tried so far, and the best of them."""

    def __init__(self, racer: Racer, rng: Generator) -> None:
        self.tried: dict[Hashable, Candidate] = {}
        self._racer = racer
        self._relation = racer.sampler.bench.relation
        self._rng = rng
        self._leaders: list[Candidate] = []
        self._finalists: list[Candidate] = []

    def best(self, goal: Goal) -> tuple[Candidate, Lead]:
        (winner,) = choose(self._finalists, 1, goal, _LEADER_CAUTION)
        return winner, winner.best_lead(goal, 1.0)

    def stage(self, budget: int, goal: Goal) -> None:
        """Spend up to `budget` more runs."""
        sampler = self._racer.sampler
        stop = sampler.left - budget
        # A smaller epsilon takes more runs of a pair to show.
        scale = 1 / min(max(goal.epsilon, 0.1), 1)
        passes = sum(budget > least * scale for least in (12_000, 100_000, 600_000))
        passes *= self._relation._has_variations
        share = _EXPLORING if passes else 1 - _SETTLING - 0.1

        field = self._propose(int(budget * share), scale)
        self._promote(self._racer.halve(field, int(budget * share), _FINALISTS, goal), goal)
        sampler.require_some_output()
        varied: set[Hashable] = set()
        for to_go in range(passes, 0, -1):
            allowance = int(sampler.left - stop - budget * _SETTLING) // to_go
            count = min(_MOST_VARIATIONS, max(6, int(allowance / (3000 * scale))))
            if field := list(islice(self._variations(goal, varied), count)):
                self._promote(self._racer.halve(field, allowance, 2, goal), goal)

        # The last runs only count, so that the events learned last get a fair measure too.
        last = self._racer.halve(self._leaders, (sampler.left - stop) * 3 // 5, 2, goal)
        self._racer.advance(last, level(last, sampler.left - stop), goal, learn=False)
        self._finalists = last

    def _propose(self, budget: int, scale: float) -> list[Candidate]:
        rung, breadth = budget // 3, self._relation._breadth
        count = min(
            math.isqrt(budget) // 2, 6 * breadth + 24, _MOST_PROPOSALS, rung // int(60 * scale)
        )
        # Touching every place once matters more than measuring each well.
        count = max(
            count, min(2 * breadth, rung // 120, 10 * _MOST_PROPOSALS), min(8, rung // 8), 1
        )
        recipes = list(
            islice(_distinct(islice(self._relation._recipes(self._rng), 8 * count)), count)
        )
        return [self._candidate(recipe) for recipe in recipes] or list(self._leaders)

    def _variations(self, goal: Goal, varied: set[Hashable]) -> Iterator[Candidate]:
        parents = self._parents(goal)
        leads = [parent.best_lead(goal, 1.0) for parent in parents]
        streams = [
            islice(self._relation._variations(parent.recipe, lead.watched, self._rng), 1000)
            for parent, lead in zip(parents, leads, strict=True)
        ]
        varied.update(leader.recipe for leader in self._leaders)
        unseen = [(recipe for recipe in stream if recipe not in varied) for stream in streams]
        # Every other variation is of the best pair.
        turns = [turn for other in range(1, len(parents)) for turn in (0, other)] or [0]
        for recipes in zip_longest(*(unseen[turn] for turn in turns)):
            for recipe, turn in zip(recipes, turns, strict=True):
                if recipe is not None and recipe not in varied:
                    varied.add(recipe)
                    yield self._candidate(recipe, leads[turn])

    def _parents(self, goal: Goal) -> list[Candidate]:
        """The two best pairs, and the one with most room for change among those that leak at all."""
        best = choose(self._leaders, 2, goal, _LEADER_CAUTION)
        tried = list(self.tried.values())
        values = appraise(tried, goal, 1.0)
        leaking = [c for c, value in zip(tried, values, strict=True) if value > 0.4 * values.max()]
        roomiest = max([best[0], *leaking], key=lambda c: self._relation._room(c.recipe))
        return list(dict.fromkeys([best[0], roomiest, *best[1:]]))

    def _candidate(self, recipe: Hashable, inherited: Lead | None = None) -> Candidate:
        if recipe not in self.tried:
            self.tried[recipe] = self._racer.enter(recipe, inherited)
        return self.tried[recipe]

    def _promote(self, finalists: list[Candidate], goal: Goal) -> None:
        merged = list(dict.fromkeys([*self._leaders, *finalists]))
        self._leaders = survivors(merged, _LEADERS, goal, _LEADER_CAUTION)


def _distinct(recipes: Iterable[Hashable]) -> Iterator[Hashable]:
    seen = set()
    for recipe in recipes:
        if recipe not in seen:
            seen.add(recipe)
            yield recipe
