"""An input as bytes, with what a plain pickle would lose of it."""

from __future__ import annotations

import pickle
import sys
from collections import Counter, defaultdict
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from inspect import getattr_static
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

_FORGETFUL = (np.ndarray, Counter, defaultdict, date, time, timedelta, Decimal, Fraction)
"""Their pickles leave out attributes, as those of pandas' tables do."""


class Frozen(NamedTuple):
    """Two that are equal thaw to inputs which no subject can tell apart."""

    pickled: bytes
    kept: tuple[Any, ...]
    """Each NaN and bare `object()`. They cannot change, and `in` finds them by identity alone."""

    def thaw(self) -> Any:
        return _Unpickler(self).load()


def has_no_equality(value: Any) -> bool:
    return getattr_static(type(value), "__eq__") is object.__eq__


def _is_installed(kind: type) -> bool:
    """Such objects are most often the parts of another, as of a frame."""
    return "-packages" in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def freeze(x: Any, *, keeps_identities: bool = False) -> Frozen | None:
    """None if it cannot be pickled. It may also keep the user's objects that have no `==`."""
    pickler = _Pickler(file := BytesIO(), keeps_identities)
    try:
        pickler.dump(x)
        (frozen := Frozen(file.getvalue(), tuple(pickler.kept))).thaw()
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return frozen


class _Pickler(pickle.Pickler):
    def __init__(self, file: BytesIO, keeps_identities: bool) -> None:
        super().__init__(file, protocol=4)
        self._keeps_identities = keeps_identities
        self.kept: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        is_kept = self._keeps_identities and has_no_equality(value) and not _is_installed(kind)
        if not (is_kept or kind is object or (kind is float and value != value)):
            return None
        self.kept.append(value)
        return len(self.kept) - 1

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.dtype.isnative:  # NumPy would swap its bytes.
            return np.array, (value.astype(value.dtype.newbyteorder("=")), value.dtype)
        if not (hasattr(type(value), "iloc") or isinstance(value, _FORGETFUL)):
            return NotImplemented
        internal = {"_attrs", *getattr(type(value), "_internal_names_set", ())}
        held = getattr(value, "__dict__", {}).items()
        if not (attributes := {k: v for k, v in held if k not in internal}):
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
