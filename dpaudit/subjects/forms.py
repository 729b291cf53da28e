"""The forms in which a user hands over a subject."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from dpaudit.errors import blaming_subject, name_of


@dataclass(frozen=True)
class Batched:
    """A subject that returns many independent outputs a call."""

    function: Callable[[Any, Generator, int], Any]

    def __call__(self, x: Any, rng: Generator, size: int) -> Any:
        return self.function(x, rng, size)

    @property
    def __name__(self) -> str:
        return name_of(self.function)


@dataclass(frozen=True)
class Factory:
    """A subject that each process builds for itself."""

    make: Callable[[], Any]
    name: str | None = None

    @property
    def __name__(self) -> str:
        return self.name or name_of(self.make)


def batched(function: Callable[[Any, Generator, int], Any]) -> Batched:
    """Mark `function(x, rng, size)` as returning `size` independent outputs on axis 0.

    >>> import numpy as np
    >>> @batched
    ... def laplace(x, rng, size):
    ...     return x + rng.laplace(size=size)
    >>> laplace(0.0, np.random.default_rng(0), 5).shape
    (5,)
    """
    if not callable(function):
        raise TypeError(f"batched needs a function f(x, rng, size), got {function!r}")
    return Batched(function)


def factory(make: Callable[[], Any]) -> Factory:
    """Have each worker build the subject by calling `make()`: for one that cannot be pickled.

    >>> import dpaudit
    >>> subject = factory(lambda: lambda x, rng: x)
    >>> dpaudit.audit(subject, dpaudit.Pairs([(0, 1)]), 1.0, samples=1000, rng=0).violated
    True
    """
    if not callable(make):
        raise TypeError(f"factory needs a function that returns the subject, got {make!r}")
    return Factory(make)


def built(subject: Any) -> Any:
    """The subject itself, if a factory was given for it."""
    while isinstance(subject, Factory):
        with blaming_subject("The subject could not be built"):
            subject = subject.make()
    return subject
