"""Which neighbouring streams are worth trying.

Rounds, directions, kinds of change and backgrounds are swept side by side, not crossed.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.distances import Vector, drawn_within, lengths
from dpaudit.neighbours.rounds import Matrix
from dpaudit.neighbours.streams import Streams
from dpaudit.search import constants as const
from dpaudit.search.proposals.directions import axis, directions, turned, unit
from dpaudit.search.proposals.proposer import InputPath, Proposer, left_out

_Fill = float | int
"""A float is a multiple of the direction, in every row; an int above 1 seeds random rows."""

# Multiples of the direction. A reversal moves a sum most. The others find a subject that takes
# magnitudes, skips empty rows, or rescales small ones.
_CHANGES = ((1.0, -1.0), (1.0, 0.0), (-1.0, 0.0), (2.0**-7, -(2.0**-7)), (2.0**-7, 0.0), (1.0, 0.5))
_FILLS = (1.0, -1.0, 0.5, 2.0**-7, -0.5)


@dataclass(frozen=True)
class _Replacement:
    """Row `round` is `first` times a direction on one input, and `second` times it on the other."""

    round: int
    direction_bytes: bytes
    first: float = 1.0
    second: float = -1.0
    before: _Fill = 0.0
    after: _Fill = 0.0
    """The rows before and after the changed one."""
    roll: int = 0
    """The second row is rolled by so many entries, as when one item becomes another."""

    @property
    def direction(self) -> Vector:
        return np.frombuffer(self.direction_bytes)

    def towards(self, direction: Vector) -> _Replacement:
        return replace(self, direction_bytes=direction.tobytes())


class StreamProposer(Proposer[_Replacement]):
    def __init__(self, relation: Streams) -> None:
        self.dimension, self.horizon = relation.dimension, relation.horizon
        self.norm, self.radius = relation.norm, relation.radius

    @property
    def breadth(self) -> int:
        return max(self.horizon, 2 * self.dimension, len(_CHANGES))

    @property
    def coverage(self) -> int:
        # A turn of `recipes` takes one new round and up to two variants of it.
        return 2 * self.breadth + 4 * len(_CHANGES)

    def build(self, recipe: _Replacement) -> tuple[Matrix, Matrix]:
        t, origin = recipe.round, np.zeros(self.dimension)

        def row(multiple: float) -> Vector:
            point = multiple * self.radius * recipe.direction + 0.0
            return drawn_within(point, origin, self.norm, self.radius)

        first = np.empty((self.horizon, self.dimension))
        for rounds, fill in ((slice(t), recipe.before), (slice(t, None), recipe.after)):
            first[rounds] = self._random_rows(fill)[rounds] if type(fill) is int else row(fill)
        second = first.copy()
        first[t], second[t] = row(recipe.first), np.roll(row(recipe.second), recipe.roll)
        return first, second

    def _random_rows(self, seed: int) -> Matrix:
        """Rows just inside the ball's surface."""
        rows = np.random.default_rng(seed).normal(size=(self.horizon, self.dimension))
        return rows * (0.999 * self.radius / lengths(rows, self.norm)[:, None])

    def recipes(self, rng: Generator) -> Iterator[_Replacement]:
        rounds, entries = self._rounds(rng), [0, *(1 + rng.permutation(self.dimension - 1))]
        for turn in count():
            shapes = directions(self.dimension, entries[turn % self.dimension], self.norm, rng)
            plain = _Replacement(next(rounds), shapes[0].tobytes())
            yield plain
            # The first round is in the most outputs, so other moves are tried there first.
            varied = replace(plain, round=plain.round if turn >= len(_CHANGES) else 0)
            varied = varied.towards(shapes[(turn + 1) % len(shapes)])
            if turn < len(shapes):
                yield varied
            if turn % 2:
                changes = list(self._changes(varied, rng))
                yield changes[turn // 2 % len(changes)]
            else:
                fills = [*_FILLS[:2], int(rng.integers(2, 1 << 30)), *_FILLS[2:]]
                fill = fills[turn // 2 % len(fills)]
                yield replace(plain, before=fill, after=fill)

    def _rounds(self, rng: Generator) -> Iterator[int]:
        """Both ends, then every round once a lap, early ones sooner."""
        yield from dict.fromkeys([0, self.horizon - 1])
        lateness = np.arange(1, self.horizon + 1) ** const.SWEEP_EARLINESS
        while True:
            yield from np.argsort(rng.exponential(size=self.horizon) * lateness).tolist()

    def _changes(self, recipe: _Replacement, rng: Generator) -> Iterator[_Replacement]:
        for first, second in (*_CHANGES[1:], _CHANGES[0]):
            yield replace(recipe, first=first, second=second, roll=0)
            if (first, second) == _CHANGES[1] and self.dimension > 1:
                roll = int(rng.integers(1, self.dimension))
                moved = replace(recipe, first=1.0, second=1.0, roll=roll)
                yield moved.towards(axis(self.dimension, int(np.abs(recipe.direction).argmax())))

    def untouched(self, recipes: Collection[_Replacement]) -> str:
        return left_out(len({recipe.round for recipe in recipes}), self.horizon, "rounds")

    def paths(self, rng: Generator) -> Iterator[InputPath]:
        """From one row in every round to another, starting at the first round or at the last."""
        for turn in count():
            shapes = directions(self.dimension, int(rng.integers(self.dimension)), self.norm, rng)
            start = (-1.0, 0.0)[turn % 2]
            change = _Replacement(0, shapes[turn // 2 % len(shapes)].tobytes(), start, 1.0)
            yield InputPath(self.horizon, partial(self._step, change, turn % 3 == 2))

    def _step(self, change: _Replacement, backwards: bool, done: int) -> _Replacement:
        if backwards:
            t = self.horizon - 1 - done
            return replace(change, round=t, before=change.first, after=change.second)
        return replace(change, round=done, before=change.second, after=change.first)

    def variations(
        self, recipe: _Replacement, watched: Sequence[int], rng: Generator
    ) -> Iterator[_Replacement]:
        t = recipe.round
        rounds = [0, t - 1, t + 1, t // 2, *watched[:4], *(w - 1 for w in watched[:4])]
        moves = [[replace(recipe, round=r) for r in rounds if 0 <= r < self.horizon]]
        moves.append(list(self._changes(recipe, rng)))
        moves.append(
            [
                replace(recipe, before=before, after=after)
                for fill in (0.0, *_FILLS)
                for before, after in ((fill, fill), (fill, recipe.after), (recipe.before, fill))
            ]
        )
        entries = rng.permutation(self.dimension)[: const.VARIED_ENTRIES]
        shapes = directions(self.dimension, entries[0], self.norm, rng)
        shapes += [new for i in entries for new in turned(recipe.direction, i, self.norm, rng)]
        moves.append([recipe.towards(shape) for shape in shapes if shape.any()])
        # Each kind of move takes its turn.
        for rank in range(max(map(len, moves))):
            yield from (kind[rank] for kind in moves if rank < len(kind))

    def simplifications(
        self, recipe: _Replacement, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, _Replacement]]:
        yield "empty", replace(recipe, before=0.0, after=0.0)
        yield "empty after", replace(recipe, after=0.0)
        yield "empty before", replace(recipe, before=0.0)
        direction = recipe.direction
        yield "one entry", recipe.towards(axis(self.dimension, int(np.abs(direction).argmax())))
        yield "even", recipe.towards(unit(np.ones(self.dimension), self.norm))
        for t in const.FEW_ROUNDS:
            if t < recipe.round:
                yield ("round", t), replace(recipe, round=t)
        yield "reversal", replace(recipe, first=1.0, second=-1.0, roll=0)

    def is_plain(self, recipe: _Replacement) -> bool:
        # Equal rows take one phrase, and so does a change of one size in all the entries it has.
        is_even = len(set(np.abs(recipe.direction)) - {0}) == 1
        return is_even and recipe.before == recipe.after and type(recipe.before) is float

    def penalty(self, recipe: _Replacement) -> float:
        # A change in one entry is also the easiest for an event to read.
        spread = math.log2(np.count_nonzero(recipe.direction) or 1)
        return (
            const.FILL_PENALTY * bool(recipe.before or recipe.after)
            + const.ROUND_PENALTY * math.log2(1 + recipe.round)
            + const.SPREAD_PENALTY * spread
        )

    def focus(self, recipe: _Replacement) -> Sequence[int]:
        return (recipe.round,)
