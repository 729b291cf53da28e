"""The protocol for a user's own neighbour relation."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from numpy.random import Generator


@runtime_checkable
class Neighbours(Protocol):
    """A neighbour relation.

    It may also have `refine(first, second, rng)`, which yields pairs close to a promising one.
    """

    def propose(self, rng: Generator) -> Iterable[tuple[Any, Any]]:
        """Pairs worth trying, the likeliest to leak first. There may be no end to them."""

    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the two inputs are neighbours."""
