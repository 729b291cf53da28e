"""Pairs that the user lists."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.relation import Relation
from dpaudit.neighbours.space import PairSpace


@dataclass(frozen=True, eq=False, init=False)
class Pairs(Relation):
    """The listed pairs of inputs, which may be any objects. Each is tried in both orders."""

    pairs: tuple[tuple[Any, Any], ...]

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        listed = tuple(pairs)
        if not listed:
            raise ValueError("Pairs needs at least one pair of inputs")
        for index, pair in enumerate(listed):
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise ValueError(
                    f"Pairs needs a list of pairs, as in Pairs([(x, y)]); "
                    f"item {index} is {reprlib.repr(pair)}"
                )
        object.__setattr__(self, "pairs", tuple((first, second) for first, second in listed))

    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the inputs are one of the pairs, in either order."""
        if any(x is first and y is second for x, y in self.pairs):
            return
        for x, y in self.pairs:
            if (same(x, first) and same(y, second)) or (same(y, first) and same(x, second)):
                return
        raise ValueError(f"{reprlib.repr((first, second))} is not among the listed pairs")

    def __str__(self) -> str:
        count = len(self.pairs)
        return f"{count:,} listed pair{'s' * (count > 1)} of inputs, in both orders"

    def _space(self) -> PairSpace[Any]:
        return _ListedSpace(self)


class _ListedSpace(PairSpace[int]):
    def __init__(self, relation: Pairs) -> None:
        super().__init__(relation)
        self.pairs = relation.pairs

    @property
    def breadth(self) -> int:
        return len(self.pairs)

    @property
    def has_variations(self) -> bool:
        return False

    def recipes(self, rng: Generator) -> Iterator[int]:
        # Shuffled, so that a budget too small for all of them favours none.
        return map(int, rng.permutation(len(self.pairs)))

    def build(self, recipe: int) -> tuple[Any, Any]:
        return self.pairs[recipe]

    def place(self, recipe: int) -> int:
        return recipe


def same(x: Any, y: Any) -> bool:
    """Equality that sees through arrays and NaN."""
    if x is y:
        return True
    if isinstance(x, dict) and isinstance(y, dict):
        return x.keys() == y.keys() and all(same(x[key], y[key]) for key in x)
    if isinstance(x, list | tuple) and isinstance(y, list | tuple):
        return len(x) == len(y) and all(map(same, x, y))
    if hasattr(x, "shape") or hasattr(y, "shape"):
        x, y = np.asarray(x), np.asarray(y)
        return np.array_equal(x, y, equal_nan=x.dtype.kind == y.dtype.kind == "f")
    return bool(x == y or (x != x and y != y))
