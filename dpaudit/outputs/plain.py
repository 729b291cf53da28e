"""The few types through which outputs are read, and how any other object becomes one."""

from __future__ import annotations

import ast
import datetime
import decimal
import enum
import math
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

NUMBERS = {float, int, bool, np.float64, np.int64}
LISTS = {list, tuple}
SEQUENCES = {*LISTS, str, bytes}
SIZED = {*SEQUENCES, dict}


@dataclass(frozen=True)
class Raised:
    """The outcome of a run that ended in an exception."""

    name: str


@dataclass(frozen=True)
class Opaque:
    """Something known only by its repr."""

    text: str


class Byte(int):
    """A number whose bits can be read by position, highest first."""


PLAIN = {*NUMBERS, *SIZED, type(None), Raised, Opaque, Byte}


def plain(value: Any) -> Any:
    """`value` as one of the built-in types that the walk knows."""
    match value:
        case enum.Enum():
            return Opaque(str(value))
        case np.ndarray() | np.generic() if value.dtype != np.longdouble:
            item = value.tolist()
            return item if type(item) in PLAIN else plain(item)
        case str():
            return str.__str__(value)[:]
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case complex():
            return {"real": value.real, "imag": value.imag}
        case numbers.Integral():
            return int(value)
        case numbers.Real() | decimal.Decimal():
            return as_float(value)
        case datetime.timedelta():
            return value.total_seconds()
        case datetime.datetime():
            return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
        case datetime.date():
            return value.toordinal()
        case Mapping():
            return dict(value)
        case Set():
            return dict.fromkeys(sorted(value, key=key_text), 1)
        case Sequence() | Iterator():
            return list(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "to_dict"):
        return dict(value.to_dict())
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__repr__ is not object.__repr__:
        return Opaque(repr(value))
    # The default repr is an address. Private attributes are not part of what a subject releases.
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return public or Opaque(f"a {type(value).__name__}")


def plain_item(value: Any) -> Any:
    """`plain` for an item of a list: what would be numbers in an array of such lists is so here."""
    with suppress(TypeError):
        return int(operator.index(value))
    if isinstance(value, float):
        return float(value)
    with suppress(TypeError, ValueError, RuntimeError):
        if hasattr(value, "__array__"):
            value = np.asanyarray(value)
    return plain(value)


def key_text(key: Any) -> str:
    """The same for keys that a dict takes to be the same, such as 1, 1.0 and True."""
    return repr(_canonical(key))


@lru_cache(maxsize=1024)
def literal_key(text: str) -> Any:
    """The key that `text` spells; NotImplemented if only its owner can make it."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        key = ast.literal_eval(text)
        hash(key)
        return key
    return NotImplemented


def _canonical(key: Any) -> Any:
    if isinstance(key, np.generic):
        key = key.item()
    if type(key) is tuple:
        return tuple(map(_canonical, key))
    is_whole = isinstance(key, int) or (isinstance(key, float) and key.is_integer())
    return int(key) if is_whole else key


def as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
