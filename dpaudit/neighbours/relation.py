"""What the built-in neighbour relations share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.random import Generator

from dpaudit.neighbours.space import PairSpace


class Relation(ABC):
    """A relation that knows how its pairs are best searched."""

    @abstractmethod
    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the two inputs are neighbours."""

    def propose(self, rng: Generator) -> Iterator[tuple[Any, Any]]:
        """Pairs worth trying, the likeliest to leak first. There may be no end to them."""
        space = self._space()
        return map(space.build, space.recipes(rng))

    @abstractmethod
    def _space(self) -> PairSpace[Any]: ...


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


def one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    """Refuse a `value` that is none of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
