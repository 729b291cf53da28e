"""The forms in which a user hands over a subject."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator


@dataclass(frozen=True)
class Batched:
    """A subject that returns many independent outputs a call."""

    function: Callable[[Any, Generator, int], Any]

    def __call__(self, x: Any, rng: Generator, size: int) -> Any:
        return self.function(x, rng, size)


@dataclass(frozen=True)
class Factory:
    """A subject that each process builds for itself."""

    make: Callable[[], Any]
    name: str | None = None


def batched(function: Callable[[Any, Generator, int], Any]) -> Batched:
    """Mark `function(x, rng, size)` as returning `size` independent outputs on axis 0."""
    if not callable(function):
        raise TypeError(f"batched needs a function f(x, rng, size), got {function!r}")
    return Batched(function)


def factory(make: Callable[[], Any]) -> Factory:
    """Have each worker build the subject by calling `make()`: for one that cannot be pickled."""
    if not callable(make):
        raise TypeError(f"factory needs a function that returns the subject, got {make!r}")
    return Factory(make)


def name_of(subject: Any) -> str:
    """What a report calls the subject."""
    if isinstance(subject, Factory):
        return subject.name or name_of(subject.make)
    if isinstance(subject, Batched):
        return name_of(subject.function)
    if hasattr(subject, "__name__"):
        return str(subject.__name__)
    # The default repr holds an address, which would differ between two runs of one audit.
    text = repr(subject)
    return type(subject).__name__ if " at 0x" in text else text
