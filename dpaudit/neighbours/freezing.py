"""An input as bytes, with what a plain pickle would lose of it."""

from __future__ import annotations

import pickle
from collections import Counter, defaultdict
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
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


def freeze(x: Any) -> Frozen | None:
    """None if it cannot be pickled."""
    pickler = _Pickler(file := BytesIO())
    try:
        pickler.dump(x)
        (frozen := Frozen(file.getvalue(), tuple(pickler.kept))).thaw()
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return frozen


class _Pickler(pickle.Pickler):
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.kept: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not object and (type(value) is not float or value == value):
            return None
        self.kept.append(value)
        return len(self.kept) - 1

    def reducer_override(self, value: Any) -> Any:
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
