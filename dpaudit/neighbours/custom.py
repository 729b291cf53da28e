"""A user's own relation, and pairs that are given whole."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from typing import Any

from dpaudit.neighbours.freezing import freeze
from dpaudit.neighbours.relation import Relation
from dpaudit.neighbours.wording import outline

_serial_numbers = count()


@dataclass(frozen=True)
class GivenPair:
    """A recipe that holds its inputs."""

    key: Hashable
    inputs: tuple[Any, Any] = field(compare=False)

    @staticmethod
    def of(pair: Any) -> GivenPair:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"a relation must yield pairs (x, y), got {outline(pair)}")
        if (frozen := freeze(tuple(pair))) is None:
            return GivenPair(next(_serial_numbers), (pair[0], pair[1]))  # equal to no other
        # A copy, since the relation may go on to edit what it has yielded.
        digest = blake2b(frozen.pickled, digest_size=16).digest()
        return GivenPair((digest, frozen.kept), frozen.thaw())


class CustomRelation(Relation):
    """Any object with `propose` and `check`."""

    def __init__(self, given: Any) -> None:
        self._given = given

    @property
    def given(self) -> Any:
        return self._given

    def check(self, first: Any, second: Any) -> None:
        verdict = self._given.check(first, second)
        # A check written to return False must not pass for one that raised nothing.
        if verdict is not None and not verdict:
            raise ValueError(f"the two inputs are not neighbours under {self}")

    @property
    def holds_user_data(self) -> bool:
        return isinstance(self._given, Relation) and self._given.holds_user_data

    def __str__(self) -> str:
        has_words = any("__str__" in vars(kind) for kind in type(self._given).__mro__[:-1])
        return str(self._given) if has_words else type(self._given).__name__


def relation_of(neighbours: Any) -> Relation:
    """The relation that `audit` was given."""
    # A subclass that proposes its own pairs is taken at its word.
    if isinstance(neighbours, Relation) and not hasattr(neighbours, "propose"):
        return neighbours
    if all(hasattr(neighbours, name) for name in ("propose", "check")) and not isinstance(
        neighbours, type
    ):
        return CustomRelation(neighbours)
    given = (
        f"the class {neighbours.__name__}" if isinstance(neighbours, type) else outline(neighbours)
    )
    raise TypeError(
        "neighbours must be LossSequences, Streams, Vectors, Records, DataFrames, Pairs, or an "
        f"object with propose(rng) and check(first, second); got {given}"
    )
