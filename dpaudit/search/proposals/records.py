"""Which neighbouring data sets are worth trying."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from numpy.random import Generator

from dpaudit.neighbours.records import Records
from dpaudit.search.proposals.proposer import InputPath, Proposer, left_out


@dataclass(frozen=True)
class _Edit:
    """The shared records, and what each input has at `position`; all as indices of values."""

    shared: tuple[int, ...]
    position: int
    first: int | None
    second: int


class RecordProposer(Proposer[_Edit]):
    def __init__(self, relation: Records) -> None:
        self.values, self.size, self.change = relation.values, relation.size, relation.change

    @property
    def breadth(self) -> int:
        return min(len(self.values), 50) * min(self.size + 1, 8)

    def build(self, recipe: _Edit) -> tuple[list[Any], list[Any]]:
        shared, at = [self.values[i] for i in recipe.shared], recipe.position
        first, second = (
            [*shared[:at], *([] if own is None else [self.values[own]]), *shared[at:]]
            for own in (recipe.first, recipe.second)
        )
        return first, second

    @property
    def coverage(self) -> int:
        return len(self.values) + 2 * self.breadth

    def untouched(self, recipes: Collection[_Edit]) -> str:
        changed = {value for recipe in recipes for value in (recipe.first, recipe.second)}
        return left_out(len(changed - {None}), len(self.values), "listed values")

    def recipes(self, rng: Generator) -> Iterator[_Edit]:
        """Laps in which each value is added once, among its opposites, its like or any others."""
        order, last = self._order(rng), len(self.values) - 1
        for lap in count():
            for own in order:
                far, length = self._opposite(own), self._length(lap, rng)
                usual = far if lap < 2 else (far, own, None)[lap % 3]
                mixed = rng.integers(last + 1, size=length).tolist()
                shared = tuple(mixed) if usual is None else (usual,) * length
                other = far if lap < 2 or rng.random() < 0.7 else int(rng.integers(last + 1))
                position = int(rng.choice([0, length, int(rng.integers(length + 1))]))
                yield _Edit(shared, position, other if self.change == "replace" else None, own)

    def paths(self, rng: Generator) -> Iterator[InputPath]:
        """From no records, or all of one value, to copies of another, two in turn, or any."""
        order, n_values = self._order(rng), len(self.values)
        for turn in count():
            own, rival = order[turn % n_values], int(rng.integers(n_values))
            far = self._opposite(own)
            mixed = (
                [own, far] * self.size,
                [own] * (self.size // 2) + [rival] * self.size,
                rng.integers(n_values, size=self.size).tolist(),
            )
            yield InputPath(self.size, partial(self._step, far, (own,) * self.size))
            if turn:
                yield InputPath(self.size, partial(self._step, far, tuple(mixed[turn % 3])))

    def _step(self, start: int, end: tuple[int, ...], i: int) -> _Edit:
        if self.change == "replace":
            return _Edit(end[:i] + (start,) * (self.size - i - 1), i, start, end[i])
        return _Edit(end[:i], i, None, end[i])

    def _order(self, rng: Generator) -> list[int]:
        # The ends come first: values are usually listed in order, and extremes move a sum most.
        last = len(self.values) - 1
        return list(dict.fromkeys([last, 0, *rng.permutation(last + 1).tolist()]))

    def _opposite(self, value: int) -> int:
        last = len(self.values) - 1
        return 0 if value > last / 2 else last

    def _length(self, lap: int, rng: Generator) -> int:
        """How many records are shared: none, the most, then few more often than many."""
        if self.change == "replace" or lap == 1:
            return self.size - 1
        return 0 if lap == 0 else int((self.size + 1) ** rng.random()) - 1

    def variations(self, recipe: _Edit, watched: Sequence[int], rng: Generator) -> Iterator[_Edit]:
        for _ in range(64):
            value, shared = int(rng.integers(len(self.values))), list(recipe.shared)
            match rng.integers(4 if self.change == "replace" else 7):
                case 0:
                    yield replace(recipe, second=value)
                case 1 if recipe.first is not None:
                    yield replace(recipe, first=value)
                case 1 | 2:
                    shared = [value] * len(shared)
                case 3 if shared:
                    shared[rng.integers(len(shared))] = value
                case 4:
                    shared = shared[: rng.choice([len(shared) // 2, max(len(shared) - 1, 0)])]
                case 5:
                    shared.append(int(rng.choice([value, recipe.second])))
                case 6:
                    shared *= 2
            yield _sharing(recipe, shared[: self.size - 1])

    def simplifications(
        self, recipe: _Edit, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, _Edit]]:
        length = len(recipe.shared)
        if self.change == "add-remove":
            for fewer in sorted({0, 1, length // 2, length - 1} & set(range(length))):
                yield fewer, _sharing(recipe, recipe.shared[:fewer])
        yield "alike", _sharing(recipe, recipe.shared[:1] * length)


def _sharing(recipe: _Edit, shared: Sequence[int]) -> _Edit:
    return replace(recipe, shared=tuple(shared), position=min(recipe.position, len(shared)))
