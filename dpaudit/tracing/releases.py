"""All that a subject returned, as a flat list that two runs can be compared by.

Reading a traced value pins it. A part that cannot be read in full is refused, never skipped.
"""

from __future__ import annotations

import enum
import math
import sys
from collections import UserList
from collections.abc import Iterator, Mapping
from random import Random
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from dpaudit.tracing.arrays import is_traced, plain
from dpaudit.tracing.stops import Untraceable

# Relative. Traced values add up in another order than plain ones, which may also be float32.
_ROUNDING = 1e-6


class Part(NamedTuple):
    """A number, a text, or an array of numbers; and where in the output it is."""

    name: str
    value: Any


Release = list[Part]


def read(output: Any) -> Release:
    return list(_parts(output, "output", {}))


def _parts(value: Any, name: str, within: dict[int, str]) -> Iterator[Part]:
    if is_traced(value):
        value = plain(value)
    if isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim):
        value = value.item() if value.dtype.kind in "biufO" else str(value)
    if value is None or isinstance(value, int | float | complex | str | bytes | enum.Enum | range):
        yield Part(name, value)
    elif type(value) is np.ndarray and value.dtype.kind in "biuf":
        yield Part(name, value.copy())
    elif id(value) in within:
        yield Part(name, within[id(value)])
    else:
        for label, item in _items(value):
            yield from _parts(item, name + label, {**within, id(value): name})


def _items(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    pandas = sys.modules.get("pandas")
    if kind in (list, tuple) or isinstance(value, UserList | Iterator):
        items = list(value)
        yield "'s length", len(items)
        yield from ((f"[{i}]", item) for i, item in enumerate(items))
    elif isinstance(value, Mapping) and not hasattr(value, "__dict__"):
        yield "'s keys", list(value)
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif kind is np.ndarray:
        yield "", value.tolist()
    elif pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame | pandas.Index):
        yield "'s labels", [axis.tolist() for axis in getattr(value, "axes", ())]
        yield "'s names", [getattr(value, "name", None), getattr(value, "attrs", None)]
        yield "", value.to_numpy().tolist()
    elif isinstance(value, Generator | RandomState | Random):
        return  # an estimator may hold the generator that it was given
    elif isinstance(value, type | ModuleType | np.ufunc | np.dtype) or _is_named_function(value):
        yield "", repr(value)
    else:
        yield from _state(value)


def _is_named_function(value: Any) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType)
    return isinstance(value, FunctionType) and "<locals>" not in value.__qualname__


def _state(value: Any) -> Iterator[tuple[str, Any]]:
    """Whatever a copy of the object would be made from."""
    kind = type(value)
    yield "'s type", kind.__qualname__
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        yield "", [value.__code__.co_code, value.__defaults__, value.__kwdefaults__, held]
        return
    if kind is object:
        yield "", id(value)
        return
    if isinstance(value, np.ma.MaskedArray):
        yield "", [np.asarray(value.data), np.ma.getmaskarray(value)]
        return
    try:
        recipe = value.__reduce_ex__(4)
    except Exception as error:
        raise Untraceable(
            f"The output holds a {kind.__qualname__}, which cannot be read in full ({error}). "
            "Return what is released, as numbers, text or arrays."
        ) from None
    if isinstance(recipe, str):
        yield "", recipe
        return
    arguments, state, *contents = [*recipe, None][1:]
    yield "", [arguments, *contents]
    named = state if type(state) is dict else {"state": state}
    yield from ((f".{name}", item) for name, item in named.items())
    # A class may leave some of its attributes out of its copies.
    yield from (
        (f".{k}", item) for k, item in getattr(value, "__dict__", {}).items() if k not in named
    )


def difference(one: Release, other: Release, slack: float | None = None) -> str | None:
    """The name of the first part that differs. With `slack`, floats need only be close."""
    for mine, theirs in zip(one, other, strict=False):
        # A name may hold a float, as a key.
        is_renamed = slack is None and mine.name != theirs.name
        if is_renamed or not _agree(mine.value, theirs.value, slack):
            return mine.name
    return None if len(one) == len(other) else "output"


def _agree(one: Any, other: Any, slack: float | None) -> bool:
    if type(one) is np.ndarray or type(other) is np.ndarray:
        one, other = np.asarray(one), np.asarray(other)
        kinds = one.dtype.kind + other.dtype.kind
        if one.shape != other.shape or kinds.strip("biuf"):
            return False
        if "f" not in kinds or slack is None:
            return np.array_equal(one, other, equal_nan="f" in kinds)
        return np.allclose(one, other, _ROUNDING, _ROUNDING * slack, equal_nan=True)
    if one == other or (one != one and other != other):
        return True
    if slack is None or not all(isinstance(number, int | float) for number in (one, other)):
        return False
    is_float = isinstance(one, float) or isinstance(other, float)
    return is_float and math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=_ROUNDING * slack)
