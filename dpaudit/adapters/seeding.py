"""Catches objects that all draw the same noise, before their runs are counted as independent.

Outputs alone cannot tell such an object from one with no noise at all, so its generators are read.
"""

import gc
import pickle
import random
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dpaudit.errors import DependentRunsError

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# These lead to the whole program, not to parts of one object.
_NOT_PARTS = (type, ModuleType, FunctionType, BuiltinFunctionType)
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
    elif _are_twins(_generators_in(first), _generators_in(second)):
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


def _generators_in(root: Any) -> list[Any]:
    parts, seen, generators = [root], {id(root)}, []
    for part in parts:
        if isinstance(part, _GENERATORS):
            generators.append(part)
        elif not isinstance(part, _NOT_PARTS) and len(parts) < _MOST_PARTS:
            fresh = {id(each): each for each in gc.get_referents(part) if id(each) not in seen}
            seen.update(fresh)
            parts.extend(fresh.values())
    return generators


def _are_twins(first: list[Any], second: list[Any]) -> bool:
    """One generator that differs clears an object: a fixed one beside it may be public."""
    return len(first) == len(second) > 0 and all(
        one is not other
        and not isinstance(one, random.SystemRandom)
        and _state_of(one) == _state_of(other)
        for one, other in zip(first, second, strict=True)
    )


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.bit_generator.state)
