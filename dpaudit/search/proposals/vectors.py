"""Which neighbouring vectors are worth trying."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.vectors import Vector, Vectors, distance
from dpaudit.search.proposals.proposer import Proposer

_USUAL_SPAN = 10.0
_FARTHEST = 2.0**52


@dataclass(frozen=True)
class _Step:
    """The entrywise lesser of two vectors, and the second less the first; bytes, to be hashable."""

    floor_bytes: bytes
    step_bytes: bytes

    @property
    def floor(self) -> Vector:
        return np.frombuffer(self.floor_bytes)

    @property
    def step(self) -> Vector:
        return np.frombuffer(self.step_bytes)


class VectorProposer(Proposer[_Step]):
    def __init__(self, relation: Vectors) -> None:
        self.size, self.norm = relation.size, relation.norm
        self.low, self.high = relation.low, relation.high

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The finite stretch in which pairs are proposed."""
        low = self.low if math.isfinite(self.low) else min(self.high, 0) - _USUAL_SPAN
        high = self.high if math.isfinite(self.high) else max(low, 0) + _USUAL_SPAN
        # Beyond this a float cannot take a step of 1.
        return (
            (low, high)
            if high < -_FARTHEST or low > _FARTHEST
            else (max(low, -_FARTHEST), min(high, _FARTHEST))
        )

    @property
    def breadth(self) -> int:
        low, high = self._range
        return 2 * self.size + int(min(high - low, 200))

    def _recipe(self, floor: Vector | float, step: Vector) -> _Step:
        low, high = self._range
        step = step * min(1.0, high - low)
        floor = np.maximum(np.minimum(floor, high - np.abs(step)), low)
        return _Step((floor + 0.0).tobytes(), (step + 0.0).tobytes())

    def _moved(self, recipe: _Step, floor: Vector | float, step: Vector | None = None) -> _Step:
        low, high = self._range
        return self._recipe(floor, recipe.step / min(1.0, high - low) if step is None else step)

    def build(self, recipe: _Step) -> tuple[Vector, Vector]:
        floor, step = recipe.floor, recipe.step
        top = np.minimum(floor + np.abs(step), self.high)
        while distance(top, floor, self.norm) > 1:  # by rounding alone
            top = np.nextafter(top, floor)
        return np.where(step < 0, top, floor), np.where(step > 0, top, floor)

    def recipes(self, rng: Generator) -> Iterator[_Step]:
        low, high = self._range
        levels = np.unique(np.linspace(low, high, int(min(high - low, 200)) + 2).round())
        centre = float(np.clip(0.0, low, high))
        floors = [centre, high, low, math.floor((low + high) / 2), *rng.permutation(levels)]
        order = [0, *(1 + rng.permutation(self.size - 1))]
        for turn in count():
            steps = self._steps(order[turn % self.size], rng)
            yield self._recipe(centre, steps[0])
            yield self._recipe(floors[turn % len(floors)], steps[(turn + 1) % len(steps)])
            if turn < len(steps):
                yield self._recipe(centre, steps[turn])
            elif turn % 2:
                yield self._recipe(self._random_floor(rng), steps[rng.integers(len(steps))])

    def _steps(self, index: int, rng: Generator) -> list[Vector]:
        """Changes that single out one entry, the strongest first; then changes to many."""
        one = np.zeros(self.size)
        one[index] = 1
        if self.size == 1:
            return [one]
        if self.norm == "l1":
            other = np.roll(one, int(rng.integers(1, self.size)))
            even = np.full(self.size, 1 / self.size)
            return [one, one, (one - other) / 2, one, (one + other) / 2, even, one]
        position = np.arange(self.size)
        halves = np.where(position < self.size // 2, 1.0, -1.0)
        split = np.where(position <= min(index, self.size - 2), 1.0, -1.0)
        signs = rng.choice([-1.0, 1.0], self.size)
        return [2 * one - 1, np.ones(self.size), halves, one, split, signs, 1 - one]

    def _random_floor(self, rng: Generator) -> Vector:
        low, high = self._range
        match rng.integers(4):
            case 0:
                return rng.choice([low, high], self.size)
            case 1:
                return rng.uniform(low, high, self.size)
            case 2:
                return np.round(rng.uniform(low, high) + rng.integers(-1, 2, self.size))
        return np.round(rng.uniform(low, high, self.size))

    def variations(self, recipe: _Step, watched: Sequence[int], rng: Generator) -> Iterator[_Step]:
        floor, step = recipe.floor, recipe.step
        low, high = self._range
        groups = [mask for mask in (step > 0, step < 0, step == 0) if 0 < mask.sum() < self.size]
        for shift in (1, 2, 4, 8, 16, high - low):
            for group in [*groups, np.ones(self.size, dtype=bool)]:
                yield self._moved(recipe, floor + shift * group)
                yield self._moved(recipe, floor - shift * group)
            for index in rng.permutation(self.size)[:6]:
                entry = np.arange(self.size) == index
                if self.norm == "linf":
                    turned = np.where(entry, -1 if step[index] > 0 else 1, np.sign(step))
                    yield self._moved(recipe, floor, turned)
                else:
                    yield self._moved(recipe, floor, entry.astype(float))
                yield self._moved(recipe, floor + shift * rng.choice([-1, 1]) * entry)

    def simplifications(
        self, recipe: _Step, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, _Step]]:
        yield "zero", self._moved(recipe, 0.0)
        yield "zero where unchanged", self._moved(recipe, recipe.floor * (recipe.step != 0))
        yield "whole", self._moved(recipe, recipe.floor.round())

    def focus(self, recipe: _Step) -> Sequence[int]:
        return list(map(int, recipe.step.nonzero()[0][:8]))
