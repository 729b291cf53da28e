"""An input as bytes, with what a plain pickle would lose of it."""

from __future__ import annotations

import pickle
from collections import Counter, defaultdict
from contextlib import suppress
from enum import Enum
from io import BytesIO
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

_FORGETFUL = (np.ndarray, Counter, defaultdict)
"""Their pickles leave out attributes, as those of pandas' tables do."""
_UNPICKLABLE = (pickle.PicklingError, TypeError, AttributeError)
_BY_NAME = (type, Enum, FunctionType, BuiltinFunctionType, np.ufunc)


class Frozen(NamedTuple):
    """Two that are equal thaw to inputs which no subject can tell apart."""

    pickled: bytes
    kept: tuple[Any, ...]
    """Each NaN and bare `object()`. They cannot change, and `in` finds them by identity alone."""

    def thaw(self) -> Any:
        return _Unpickler(self).load()


def freeze(x: Any) -> Frozen | None:
    """None if it cannot be pickled."""
    pickler = _Pickler(file := BytesIO())
    try:
        pickler.dump(x)
        (frozen := Frozen(file.getvalue(), tuple(pickler.kept))).thaw()
    except _UNPICKLABLE:
        return None
    return frozen


def told_by_identity(x: Any) -> list[Any]:
    """The objects within `x` that are not equal to their copies."""
    pickler = _Pickler(BytesIO())
    with suppress(*_UNPICKLABLE):
        pickler.dump(x)
    return pickler.unequal


class _Pickler(pickle.Pickler):
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.kept, self.unequal = list[Any](), list[Any]()

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not object and (type(value) is not float or value == value):
            return None
        self.kept.append(value)
        return len(self.kept) - 1

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind.__eq__ is object.__eq__ and not isinstance(value, _BY_NAME):
            self.unequal.append(value)
        if not ((is_table := hasattr(kind, "iloc")) or isinstance(value, _FORGETFUL)):
            return NotImplemented
        held = getattr(value, "__dict__", {}).items()
        if not (attributes := {k: v for k, v in held if not (is_table and k.startswith("_"))}):
            return NotImplemented
        make, arguments, state, items, pairs = [*value.__reduce_ex__(4), None, None, None][:5]
        return make, arguments, (state, attributes), items, pairs, _restore


def _restore(value: Any, saved: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = saved
    if state is not None and hasattr(value, "__setstate__"):
        value.__setstate__(state)
    vars(value).update(attributes)


class _Unpickler(pickle.Unpickler):
    def __init__(self, frozen: Frozen) -> None:
        super().__init__(BytesIO(frozen.pickled))
        self._kept = frozen.kept

    def persistent_load(self, place: int) -> Any:
        return self._kept[place]
