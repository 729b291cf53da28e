"""What the search needs of a neighbour relation."""

from __future__ import annotations

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.random import Generator

Recipe = TypeVar("Recipe", bound=Hashable)
Words = tuple[tuple[str, str], ...]

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxdict = 24
_SHORT.maxstring = _SHORT.maxother = 160


class Relation(ABC, Generic[Recipe]):
    """A relation whose pairs are built from recipes: small, hashable, and cheap to send."""

    @abstractmethod
    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the two inputs are neighbours."""

    def propose(self, rng: Generator) -> Iterator[tuple[Any, Any]]:
        """Pairs worth trying, the likeliest to leak first. There may be no end to them."""
        return map(self._build, self._recipes(rng))

    @abstractmethod
    def __str__(self) -> str:
        """What may differ, in words."""

    @abstractmethod
    def _recipes(self, rng: Generator) -> Iterator[Recipe]:
        """Recipes of pairs worth trying; any prefix should be a fair spread."""

    @abstractmethod
    def _build(self, recipe: Recipe) -> tuple[Any, Any]:
        """The two inputs."""

    @property
    @abstractmethod
    def _breadth(self) -> int:
        """About how many recipes it takes to touch every place where a leak could sit."""

    def _variations(
        self, recipe: Recipe, watched: Sequence[int], rng: Generator
    ) -> Iterator[Recipe]:
        """Recipes close to a promising one, whose event reads the positions `watched`."""
        return iter(())

    def _simplifications(
        self, recipe: Recipe, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, Recipe]]:
        """Plainer recipes, each after a name for the move, which is not tried twice in vain."""
        return iter(())

    @property
    def _has_variations(self) -> bool:
        return True

    @property
    def _faintness(self) -> float:
        """How many times the usual runs it takes to see a pair's leak."""
        return 1.0

    @property
    def _runs_per_pair(self) -> int:
        """For a cheap subject, one more pair is worth trying for this many runs."""
        return 15_000

    def _can_show(self, recipe: Recipe, watched: Sequence[int]) -> bool:
        """Whether the outputs on this pair have the positions `watched`."""
        return True

    def _clutter(self, recipe: Recipe) -> float:
        """From 0 for the plainest pairs, to about 1."""
        return 0.0

    def _room(self, recipe: Recipe) -> int:
        """How much scope the recipe leaves for variations."""
        return 0

    def _focus(self, recipe: Recipe) -> Sequence[int]:
        """The positions at which the inputs differ."""
        return ()

    def _suspect(self, recipe: Recipe) -> tuple[int, int] | None:
        """For loss matrices: the changed round, and the action that the change singles out."""
        return None

    def _place(self, recipe: Recipe) -> int | None:
        """The recipe's index, where pairs are listed."""
        return None

    def _words(self, first: Any, second: Any) -> Words:
        return (("Inputs", f"first  {_short(first)}"), ("", f"second {_short(second)}"))


def pair_at(neighbours: Any, place: tuple[int, bool]) -> tuple[Any, Any]:
    """The inputs that `Witness.place` names."""
    index, swapped = place
    pairs = getattr(neighbours, "pairs", ())
    if not 0 <= index < len(pairs):
        raise ValueError(
            f"the witness is pair {index} of a list, but {len(pairs)} pairs are listed"
        )
    first, second = pairs[index]
    return (second, first) if swapped else (first, second)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, or an error that names the argument and its limit."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if value > most:
        raise ValueError(f"{name} is {value:,}, past the limit of {most:,}")
    return int(value)


def one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    """Refuse a `value` that is none of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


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
