"""Catches objects that all draw the same noise, before their runs are counted as independent.

Outputs alone cannot tell such an object from one with no noise at all, so its generators are read.
"""

import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from dpaudit.errors import DependentRunsError
from dpaudit.subjects.generators import generators_in

_MOST_PARTS = 2_000


def refuse_fixed_seeds(build: Callable[[int], Any], name: str) -> None:
    """Raise if two objects, built from different seeds, would not run independently."""
    first = build(0)
    after_first = _global_states()
    second, reseeded = _build_after_a_global_draw(build, after_first)
    if first is second:
        fault = "returns the same object every time, where each run needs a fresh one"
    elif reseeded:
        fault = "gives a global generator the same seed every time"
    elif _are_twins(*(list(generators_in(each, False, _MOST_PARTS)) for each in (first, second))):
        fault = "gives every object a generator in the same state"
    else:
        return
    raise DependentRunsError(
        f"The runs are not independent: {name} {fault}. Let it take `rng` or `seed` and draw "
        "from that, or leave its generator unseeded."
    )


def _build_after_a_global_draw(
    build: Callable[[int], Any], before: tuple[Any, Any]
) -> tuple[Any, bool]:
    """Only seeding brings a generator back to the state that it had before a draw."""
    random.random()
    np.random.random()  # noqa: NPY002
    built = build(1)
    return built, any(old == new for old, new in zip(before, _global_states(), strict=True))


def _global_states() -> tuple[Any, Any]:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


def _are_twins(first: list[Any], second: list[Any]) -> bool:
    """One generator that differs clears an object: a fixed one beside it may be public."""
    return len(first) == len(second) > 0 and all(
        one is not other
        and not isinstance(one, random.SystemRandom)
        and _state_of(one) == _state_of(other)
        for one, other in zip(first, second, strict=True)
    )


def _state_of(generator: Any) -> Any:
    is_pythons = isinstance(generator, random.Random)
    return generator.getstate() if is_pythons else pickle.dumps(generator.state)
