"""Loss matrices that differ in several rounds: a change of one round, repeated in others."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import cast

import numpy as np
from numpy.random import Generator

from dpaudit.core.seeds import SeedStream
from dpaudit.online.loss_proposer import LossProposer
from dpaudit.online.loss_sequences import LossSequences, Matrix
from dpaudit.online.scenarios import Scenario
from dpaudit.running.runner import Runner
from dpaudit.search.proposals.proposer import InputPath, Proposer


def proposer_of(relation: LossSequences) -> LossProposer | GroupProposer:
    return LossProposer(relation) if relation.rounds == 1 else GroupProposer(relation)


@dataclass(frozen=True)
class _Repeated:
    scenario: Scenario
    offsets: tuple[int, ...]
    """From the scenario's round to the others that change. They wrap around the horizon."""
    alternating: bool = False
    """Whether every second of them changes the other way."""


def _one_round_a_step(path: InputPath) -> InputPath:
    return InputPath(path.length, lambda done: _Repeated(cast(Scenario, path.step(done)), ()))


class GroupProposer(Proposer[_Repeated]):
    """The pairs of a `LossSequences` with `rounds` above 1."""

    def __init__(self, relation: LossSequences) -> None:
        self._single = LossProposer(replace(relation, rounds=1))
        self._others, self._horizon = relation.rounds - 1, relation.horizon

    @property
    def breadth(self) -> int:
        return self._single.breadth

    @property
    def coverage(self) -> int:
        return self._single.coverage

    @property
    def difficulty(self) -> float:
        return self._single.difficulty

    @property
    def runs_per_pair(self) -> int:
        return self._single.runs_per_pair

    def build(self, recipe: _Repeated) -> tuple[Matrix, Matrix]:
        first, second = self._single.build(recipe.scenario)
        t = recipe.scenario.round
        rows = first[t].copy(), second[t].copy()
        for place, offset in enumerate(recipe.offsets):
            other, is_reversed = (t + offset) % len(first), recipe.alternating and place % 2 == 0
            first[other], second[other] = rows[::-1] if is_reversed else rows
        return first, second

    def _layouts(self, t: int, rng: Generator) -> list[tuple[int, ...]]:
        """Side by side, which moves one total most; one a doubling epoch; evenly; at random."""
        steps = np.arange(1, self._others + 1)
        doubling = (t + 1) * (2 ** steps[: self._horizon.bit_length()] - 1)
        layouts: list[Iterable[int]] = [
            steps if t + self._others < self._horizon else -steps,
            -steps if t >= self._others else steps,
            [*doubling, *steps[len(doubling) :]],
            steps * max(self._horizon // (self._others + 2), 1),
            1 + rng.choice(self._horizon - 1, self._others, replace=False),
        ]
        return [tuple(map(int, layout)) for layout in layouts]

    def recipes(self, rng: Generator) -> Iterator[_Repeated]:
        kinds = cycle((0, 0, 1, 2, 0, 3, 1, 0, 4))
        for turn, (scenario, kind) in enumerate(
            zip(self._single.recipes(rng), kinds, strict=False)
        ):
            yield _Repeated(scenario, self._layouts(scenario.round, rng)[kind], turn % 11 == 10)

    def paths(self, rng: Generator) -> Iterator[InputPath]:
        """A round at a time. Variations of the step that leaks then add the other rounds."""
        return map(_one_round_a_step, self._single.paths(rng))

    def untouched(self, recipes: Collection[_Repeated]) -> str:
        return self._single.untouched([recipe.scenario for recipe in recipes])

    def variations(
        self, recipe: _Repeated, watched: Sequence[int], rng: Generator
    ) -> Iterator[_Repeated]:
        regrouped = self._regrouped(recipe, rng)
        for turn, scenario in enumerate(self._single.variations(recipe.scenario, watched, rng)):
            if turn % 2 == 0:
                yield next(regrouped)
            # Once a round has moved up to where the change shows, only earlier ones can join it.
            moved = scenario.round > recipe.scenario.round
            offsets = self._layouts(scenario.round, rng)[1] if moved else recipe.offsets
            yield replace(recipe, scenario=scenario, offsets=offsets)

    def _regrouped(self, recipe: _Repeated, rng: Generator) -> Iterator[_Repeated]:
        for offsets in self._layouts(recipe.scenario.round, rng):
            yield replace(recipe, offsets=offsets)
        yield replace(recipe, alternating=not recipe.alternating)
        while True:
            others = list(recipe.offsets) or [0]
            others[rng.integers(len(others))] += int(rng.choice([-1, 1]) * 2 ** rng.integers(4))
            yield replace(recipe, offsets=tuple(others))

    def simplifications(
        self, recipe: _Repeated, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, _Repeated]]:
        count = len(recipe.offsets)
        yield "one round", replace(recipe, offsets=(), alternating=False)
        for move, scenario in self._single.simplifications(recipe.scenario, watched):
            yield move, replace(recipe, scenario=scenario)
        yield "in a row", replace(recipe, offsets=tuple(range(1, count + 1)), alternating=False)
        for fewer in (count // 2, count - 1):
            if fewer > 0:
                yield ("others", fewer), replace(recipe, offsets=recipe.offsets[:fewer])

    def is_plain(self, recipe: _Repeated) -> bool:
        return self._single.is_plain(recipe.scenario)

    def blind_advice(self, runner: Runner, seeds: SeedStream, is_repeatable: bool) -> str:
        return self._single.blind_advice(runner, seeds, is_repeatable)

    def can_show(self, recipe: _Repeated, watched: Sequence[int]) -> bool:
        return self._single.can_show(recipe.scenario, watched)

    def penalty(self, recipe: _Repeated) -> float:
        return self._single.penalty(recipe.scenario)

    def room(self, recipe: _Repeated) -> int:
        return self._single.room(recipe.scenario)

    def focus(self, recipe: _Repeated) -> Sequence[int]:
        t, horizon = recipe.scenario.round, recipe.scenario.horizon
        return sorted({(t + offset) % horizon for offset in (0, *recipe.offsets[:7])})

    def suspect(self, recipe: _Repeated) -> tuple[int, int]:
        return self._single.suspect(recipe.scenario)
