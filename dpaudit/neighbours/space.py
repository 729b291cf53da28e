"""What the search needs of a neighbour relation."""

from __future__ import annotations

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.protocol import Neighbours

Recipe = TypeVar("Recipe", bound=Hashable)
Words = tuple[tuple[str, str], ...]

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxdict = 24
_SHORT.maxstring = _SHORT.maxother = 160


class PairSpace(ABC, Generic[Recipe]):
    """The pairs of a relation, each built from a recipe: small, hashable, and cheap to send."""

    def __init__(self, relation: Neighbours) -> None:
        self.relation = relation

    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the two inputs are neighbours."""
        self.relation.check(first, second)

    def __str__(self) -> str:
        """What may differ, in words."""
        return str(self.relation)

    @abstractmethod
    def recipes(self, rng: Generator) -> Iterator[Recipe]:
        """Recipes of pairs worth trying; any prefix should be a fair spread."""

    @abstractmethod
    def build(self, recipe: Recipe) -> tuple[Any, Any]:
        """The two inputs."""

    @property
    @abstractmethod
    def breadth(self) -> int:
        """About how many recipes it takes to touch every place where a leak could sit."""

    def variations(
        self, recipe: Recipe, watched: Sequence[int], rng: Generator
    ) -> Iterator[Recipe]:
        """Recipes close to a promising one, whose event reads the positions `watched`."""
        return iter(())

    def simplifications(
        self, recipe: Recipe, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, Recipe]]:
        """Plainer recipes, each after a name for the move, which is not tried twice in vain."""
        return iter(())

    @property
    def has_variations(self) -> bool:
        return True

    @property
    def faintness(self) -> float:
        """How many times the usual runs it takes to see a pair's leak."""
        return 1.0

    @property
    def runs_per_pair(self) -> int:
        """For a cheap subject, one more pair is worth trying for this many runs."""
        return 15_000

    def can_show(self, recipe: Recipe, watched: Sequence[int]) -> bool:
        """Whether the outputs on this pair have the positions `watched`."""
        return True

    def clutter(self, recipe: Recipe) -> float:
        """From 0 for the plainest pairs, to about 1."""
        return 0.0

    def room(self, recipe: Recipe) -> int:
        """How much scope the recipe leaves for variations."""
        return 0

    def focus(self, recipe: Recipe) -> Sequence[int]:
        """The positions at which the inputs differ."""
        return ()

    def suspect(self, recipe: Recipe) -> tuple[int, int] | None:
        """For loss matrices: the changed round, and the action that the change singles out."""
        return None

    def place(self, recipe: Recipe) -> int | None:
        """The recipe's index, where pairs are listed."""
        return None

    def words(self, first: Any, second: Any) -> Words:
        return (("Inputs", f"first  {_short(first)}"), ("", f"second {_short(second)}"))


def vector_text(values: Any) -> str:
    """A vector as '[0 1 1]'; a long one by its commonest value and the exceptions."""
    values = np.asarray(values, dtype=float)
    if len(values) <= 16:
        return f"[{' '.join(f'{value:.6g}' for value in values)}]"
    distinct, counts = np.unique(values, return_counts=True)
    usual = distinct[counts.argmax()]
    unusual = np.flatnonzero(values != usual)
    if len(unusual) <= 4:
        listed = "".join(f"{values[i]:.6g} at {i}, " for i in unusual)
        return f"[{listed}{usual:.6g} {'elsewhere' if len(unusual) else 'throughout'}]"
    more = f" and {len(values) - 64:,} more" if len(values) > 64 else ""
    return f"[{' '.join(f'{value:.6g}' for value in values[:64])}{more}]"


def _short(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf":
        return vector_text(value)
    return " ".join(line.strip() for line in _SHORT.repr(value).splitlines())
