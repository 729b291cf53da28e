"""A copy of the input for each run, so that no run can alter what another is given."""

from __future__ import annotations

import copy
import enum
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

_IMMUTABLE = {int, float, bool, complex, str, bytes, type(None), object, range}


def copier(x: Any) -> Callable[[], Any]:
    """A function that gives a fresh copy of `x` on each call."""
    if is_immutable(x):
        return lambda: x
    if is_flat(x):
        return partial(x.copy)
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        frozen = pickle.dumps(x, protocol=4)  # several times quicker than deepcopy
        pickle.loads(frozen)
        return partial(pickle.loads, frozen)
    try:
        copy.deepcopy(x)
    except (TypeError, copy.Error) as error:
        warnings.warn(
            f"An input of type {type(x).__name__} cannot be copied ({error}), so all runs share "
            "it. The verdict holds only if no run alters it.",
            stacklevel=1,
        )
        return lambda: x
    return partial(copy.deepcopy, x)


def is_flat(x: Any) -> bool:
    """Whether `x.copy()` shares nothing with `x` that can change."""
    if type(x) is np.ndarray:
        return not x.dtype.hasobject
    if type(x) not in (list, set, dict):
        return False
    return all(map(is_immutable, x.values() if type(x) is dict else x))


def is_immutable(x: Any) -> bool:
    if type(x) in (tuple, frozenset):
        return all(map(is_immutable, x))
    return type(x) in _IMMUTABLE or isinstance(x, np.number | np.bool_ | enum.Enum)
