"""A user's own relation, as the search sees it."""

from __future__ import annotations

import pickle
import reprlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from typing import Any

from numpy.random import Generator

from dpaudit.neighbours.protocol import Neighbours
from dpaudit.neighbours.relation import Relation
from dpaudit.neighbours.space import PairSpace
from dpaudit.subjects import name_of

_serial_numbers = count()


@dataclass(frozen=True)
class GivenPair:
    """A recipe that holds its inputs."""

    key: Hashable
    first: Any = field(compare=False)
    second: Any = field(compare=False)

    @staticmethod
    def of(pair: Any) -> GivenPair:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"a relation must yield pairs (x, y), got {reprlib.repr(pair)}")
        try:
            frozen = pickle.dumps(tuple(pair))
        except (pickle.PicklingError, TypeError, AttributeError):
            return GivenPair(next(_serial_numbers), *pair)  # new each time that it is proposed
        # A copy, since the relation may go on to edit what it has yielded.
        return GivenPair(blake2b(frozen, digest_size=16).digest(), *pickle.loads(frozen))


class _CustomSpace(PairSpace[GivenPair]):
    def check(self, first: Any, second: Any) -> None:
        verdict = self.relation.check(first, second)  # type: ignore[func-returns-value]
        # A check written to return False must not pass for one that raised nothing.
        if verdict is not None and not verdict:
            raise ValueError(f"{reprlib.repr((first, second))} are not neighbours under {self}")

    def __str__(self) -> str:
        has_words = type(self.relation).__str__ is not object.__str__
        return str(self.relation) if has_words else name_of(self.relation)

    @property
    def breadth(self) -> int:
        return 100

    @property
    def has_variations(self) -> bool:
        return hasattr(self.relation, "refine")

    def recipes(self, rng: Generator) -> Iterator[GivenPair]:
        return map(GivenPair.of, self.relation.propose(rng))

    def build(self, recipe: GivenPair) -> tuple[Any, Any]:
        return recipe.first, recipe.second

    def variations(
        self, recipe: GivenPair, watched: Sequence[int], rng: Generator
    ) -> Iterator[GivenPair]:
        refine = getattr(self.relation, "refine", None)
        spare = GivenPair.of((recipe.first, recipe.second))
        return map(GivenPair.of, refine(spare.first, spare.second, rng) if refine else ())


def space_of(neighbours: Any) -> PairSpace[Any]:
    """The pairs of the relation that `audit` was given."""
    if isinstance(neighbours, Relation):
        # A subclass that proposes its own pairs is taken at its word.
        return (
            neighbours._space()
            if type(neighbours).propose is Relation.propose
            else _CustomSpace(neighbours)
        )
    if isinstance(neighbours, Neighbours) and not isinstance(neighbours, type):
        return _CustomSpace(neighbours)
    raise TypeError(
        "neighbours must be LossSequences, Vectors, Records, Pairs, or an object with "
        f"propose(rng) and check(first, second); got {reprlib.repr(neighbours)}"
    )
