"""diffprivlib mechanisms as subjects, each built for epsilon = 1 and sensitivity 1."""

from collections.abc import Sequence
from typing import Any

from diffprivlib.mechanisms import Exponential, Laplace, PermuteAndFlip
from numpy.random import Generator, RandomState

import dpaudit


def _sample(mechanism: type, rng: Generator, size: int, *value: float, **options: Any) -> list[Any]:
    # diffprivlib takes a RandomState. This one draws from the audit's own stream.
    built = mechanism(
        epsilon=1.0, sensitivity=1.0, random_state=RandomState(rng.bit_generator), **options
    )
    return [built.randomise(*value) for _ in range(size)]


@dpaudit.batched
def exponential(scores: Sequence[float], rng: Generator, size: int) -> list[int]:
    return _sample(Exponential, rng, size, utility=list(scores))


@dpaudit.batched
def permute_and_flip(scores: Sequence[float], rng: Generator, size: int) -> list[int]:
    return _sample(PermuteAndFlip, rng, size, utility=list(scores))


@dpaudit.batched
def monotonic_permute_and_flip(scores: Sequence[float], rng: Generator, size: int) -> list[int]:
    """Sound only if all scores move the same way; used on any others, it is the caller's bug."""
    return _sample(PermuteAndFlip, rng, size, utility=list(scores), monotonic=True)


@dpaudit.batched
def laplace(value: float, rng: Generator, size: int) -> list[float]:
    """Sound over the real numbers, but the low-order bits of its floats depend on the input."""
    return _sample(Laplace, rng, size, value)
