"""A copy of the input for each run, so that no run can alter what another is given."""

from __future__ import annotations

import copy
import enum
import pickle
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dpaudit.neighbours.freezing import freeze, has_no_equality

_IMMUTABLE = {int, float, bool, complex, str, bytes, type(None), object, range}


def copier(x: Any) -> Callable[[], Any]:
    """A function that gives a fresh copy of `x` on each call.

    A row that a list holds twice becomes two rows, so that an edit of one leaves the other. An
    object that only its identity tells from another, such as the user of several rows, stays one.
    """
    if type(x) is list and not is_flat(x) and (repeated := repeated_rows(x)):
        apart = {id(row): freeze(row, keeps_identities=True) for row in repeated}
        x = [own.thaw() if (own := apart.get(id(row))) else row for row in x]
    if is_immutable(x):
        return lambda: x
    if is_flat(x):
        return partial(x.copy, "K") if type(x) is np.ndarray else partial(x.copy)
    if (frozen := freeze(x)) is not None:  # several times quicker than deepcopy
        return frozen.thaw if frozen.kept else partial(pickle.loads, frozen.pickled)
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


def told_by_identity(x: Any) -> list[Any]:
    """The objects within `x` that are not equal to the copies which a run gets of them."""
    memo: dict[int, Any] = {}
    try:
        if is_immutable(x) or is_flat(x) or copy.deepcopy(x, memo) is x:
            return []
    except (TypeError, copy.Error):
        return []
    originals = [own for own in memo[id(memo)] if has_no_equality(own)]
    kept = {*map(id, frozen.kept)} if originals and (frozen := freeze(x)) else set()
    return [own for own in originals if id(own) not in kept]


def repeated_rows(x: Any) -> list[Any]:
    """The rows that a list holds twice, and that may change."""
    if type(x) is not list:
        return []
    counts = Counter(map(id, x))
    return [r for r in {id(r): r for r in x}.values() if counts[id(r)] > 1 and not is_immutable(r)]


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
