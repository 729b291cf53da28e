"""Outputs of any Python type: text, bytes, ragged lists, dicts, None, exceptions."""

from __future__ import annotations

import math
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from operator import countOf, iconcat, itemgetter
from typing import Any

import numpy as np

from dpaudit.outputs.arrays import ArrayBatch, is_within
from dpaudit.outputs.parts import EXACT_IN_FLOAT, LAST_DIGITS, MAX_PARTS, Batch, Column, Part, Path
from dpaudit.outputs.plain import (
    LISTS,
    NUMBERS,
    PLAIN,
    SEQUENCES,
    SIZED,
    Byte,
    Opaque,
    Raised,
    as_float,
    key_text,
    literal_key,
    plain,
    plain_item,
)
from dpaudit.outputs.table import Table

_NUMBER_IN_TEXT = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MAX_DEPTH = 8
_FEW_TEXTS = 8
_MAX_CHARACTERS = 32
_MAX_LABELS = 2048
_MAX_LABEL_LENGTH = 80
_SURVEYED_RUNS = 2048


def as_batch(outputs: Any) -> ArrayBatch | ObjectBatch:
    """Read a sequence of outputs: as one array where they make one, and else one by one."""
    if isinstance(outputs, np.ndarray):
        if _is_masked(outputs) or not _fits_floats(outputs):
            return ObjectBatch(outputs.tolist())
        return ArrayBatch(np.asarray(outputs))
    types = _types(outputs)
    if types <= {*NUMBERS, *LISTS, np.ndarray} or all(issubclass(t, np.number) for t in types):
        with suppress(ValueError, TypeError, OverflowError):  # ragged, or not all numbers
            array = _stacked(outputs, types)
            # Beside a float, a huge integer would be rounded without a word.
            rounded = array.dtype.kind == "f" and not types <= {float, np.float64, np.ndarray}
            if _fits_floats(array) and not (rounded and _holds_huge(array)):
                return ArrayBatch(array, outputs)
    return ObjectBatch(list(outputs), types)


class ObjectBatch(Batch):
    """Outputs walked one level at a time. What is absent from an output reads as NaN."""

    def __init__(self, outputs: list[Any], types: set[type] | None = None) -> None:
        self.outputs = outputs
        self._types = types
        self.size = len(outputs)
        self._levels: dict[Path, tuple[list[Any], set[type]]] = {}
        self._keys: dict[Path, dict[str, Any]] = {}
        self._labels: dict[float, str] = {}

    @property
    def width(self) -> int:
        return max(map(_cells, self.outputs[:8]), default=1)

    def each(self) -> Iterable[Any]:
        return self.outputs

    def read(self, part: Part) -> Column:
        values, types = self._at(part.path)
        if part.aspect == "length" and types <= SIZED:
            return np.fromiter(map(len, values), float, self.size)
        if part.aspect == "length":
            return np.array([len(v) if type(v) in SIZED else math.nan for v in values], float)
        if part.aspect == "symbol":
            return self._symbols(values, types)
        if part.aspect == "figure":
            figures = {v: _figure(v) for v in {v for v in values if type(v) is str}}
            return np.array([figures[v] if type(v) is str else math.nan for v in values])
        if part.aspect == "last digits":
            return np.array([v % LAST_DIGITS if _is_huge(v) else math.nan for v in values], float)
        if types == {float}:
            return np.fromiter(values, float, self.size)
        if types <= {*NUMBERS, Byte, type(None)}:
            with suppress(OverflowError):
                return np.array(values, dtype=np.float64)
        return np.array([v if type(v) is float else _number(v) for v in values])

    def table(self, horizon: int | None) -> Table:
        """The parts to learn from, shallowest first. A list of `horizon` integers is actions."""
        surveyed = (
            self if self.size <= _SURVEYED_RUNS else ObjectBatch(self.outputs[:_SURVEYED_RUNS])
        )
        parts = tuple(islice(surveyed._parts(), MAX_PARTS))
        columns = self.read_all(parts).reshape(len(parts), self.size)
        lengths = {len(v) for v in surveyed._at(())[0] if type(v) in LISTS}
        if lengths == {horizon} and not (columns % 1 > 0).any():
            parts = tuple(
                replace(p, aspect="action") if p.aspect == "value" and len(p.path) == 1 else p
                for p in parts
            )
        return Table(parts, columns, labels=self._labels)

    def _parts(self) -> Iterator[Part]:
        paths: deque[Path] = deque([()])
        while paths:
            path = paths.popleft()
            values, types = self._at(path)
            outer = self._at(path[:-1])[1] if path else set()
            is_character = outer & SIZED == {str}
            if str in types and not is_character and _is_varied_text(values):
                yield Part(path, "figure")
            if types & {*NUMBERS, Byte}:
                yield Part(path, "bit" if Byte in outer else "value")
            if types & {int, np.int64} and any(map(_is_huge, values)):
                yield Part(path, "last digits")
            if types - NUMBERS - LISTS - {Byte}:
                yield Part(path, "symbol")
            if types & (SIZED if _is_varied_text(values) else {*LISTS, dict}) and not is_character:
                yield Part(path, "length")
            if len(path) < _MAX_DEPTH:
                paths.extend((*path, step) for step in islice(_steps(values, types), MAX_PARTS))

    def _at(self, path: Path) -> tuple[list[Any], set[type]]:
        if path not in self._levels:
            values = self._children(path[:-1], path[-1]) if path else self.outputs
            types = (None if path else self._types) or _types(values)
            if not types <= PLAIN:
                simplify = plain_item if path and isinstance(path[-1], int) else plain
                values = [v if type(v) in PLAIN else simplify(v) for v in values]
                types = _types(values)
            self._levels[path] = values, types
        return self._levels[path]

    def _children(self, path: Path, step: int | str) -> list[Any]:
        values, types = self._at(path)
        if isinstance(step, int) and step < 0:
            return [math.nan] * self.size
        key = step if isinstance(step, int) else self._key(path, step)
        if types <= ({dict} if isinstance(step, str) else LISTS):
            with suppress(LookupError):  # as a rule, every output has the part
                return list(map(itemgetter(key), values))
        if isinstance(step, str):
            return [v.get(key, math.nan) if type(v) is dict else math.nan for v in values]
        if types & {bytes, Byte}:
            return [_item(v, step) for v in values]
        return [v[step] if type(v) in SEQUENCES and len(v) > step else math.nan for v in values]

    def _key(self, path: Path, text: str) -> Any:
        """The key that reads as `text` in the dicts at `path`."""
        if (key := literal_key(text)) is not NotImplemented:
            return key
        values, _ = self._at(path)
        if path not in self._keys:
            keys = set(chain.from_iterable(v for v in values if type(v) is dict))
            self._keys[path] = {key_text(key): key for key in keys}
        return self._keys[path].get(text, object())

    def _symbols(self, values: list[Any], types: set[type]) -> Column:
        if types == {dict}:
            symbols: list[Any] = list(map(tuple, values))
        elif types & {*_UNNAMED, dict}:
            symbols = [
                tuple(v) if type(v) is dict else math.nan if type(v) in _UNNAMED else v
                for v in values
            ]
        else:
            symbols = values
        codes = {symbol: self._code(symbol) for symbol in dict.fromkeys(symbols)}
        return np.fromiter(map(codes.__getitem__, symbols), float, self.size)

    def _code(self, symbol: Any) -> float:
        match symbol:
            case float():
                return math.nan
            case Raised(name):
                text = f"a raised {name}"
            case Opaque(text):
                pass
            case tuple():
                text = f"a dict with keys [{', '.join(map(key_text, symbol))}]"
            case _:
                text = repr(symbol)
        # A checksum, unlike hash(), is the same in every process.
        code = float(zlib.crc32(text.encode(errors="backslashreplace")))
        if len(self._labels) < _MAX_LABELS:
            long = len(text) > _MAX_LABEL_LENGTH
            self._labels[code] = text[:_MAX_LABEL_LENGTH] + "..." if long else text
        return code


_UNNAMED = {*NUMBERS, *LISTS, Byte}


def _types(values: Sequence[Any]) -> set[type]:
    first = set(map(type, islice(values, 8)))
    # Counting is quicker than hashing.
    if len(first) == 1 and countOf(map(type, values), *first) == len(values):
        return first
    return set(map(type, values))


def _stacked(outputs: Sequence[Any], types: set[type]) -> Column:
    """The outputs as one array. The commonest kinds have quicker ways than `np.array`."""
    if types in ({float}, {np.float64}, {int}, {np.int64}):
        return np.fromiter(outputs, next(iter(types)), len(outputs))
    if types <= LISTS and countOf(map(len, outputs), len(outputs[0])) == len(outputs):
        with suppress(TypeError, ValueError):  # unless all are small whole numbers, such as actions
            flat = np.frombuffer(bytearray(reduce(iconcat, outputs, [])), np.uint8)
            return flat.reshape(len(outputs), len(outputs[0]))
    return np.array(outputs)


def _steps(values: list[Any], types: set[type]) -> Iterator[int | str]:
    """The positions and keys that lead further in, the commonest keys first."""
    longest = 8 if Byte in types else 0
    if types & LISTS:
        longest = max(longest, *(len(v) for v in values if type(v) in LISTS))
    if types & {str, bytes} and _is_varied_text(values):
        # A single character has no parts: it would be its own first character for ever.
        lengths = (len(v) for v in values if type(v) is bytes or (type(v) is str and len(v) > 1))
        longest = max(longest, min(max(lengths, default=0), _MAX_CHARACTERS))
    yield from range(longest)
    if dict in types:
        keys = Counter(chain.from_iterable(v for v in values if type(v) is dict))
        common = [key for key, count in keys.most_common() if count * 200 >= len(values)]
        yield from map(key_text, common)


def _item(value: Any, position: int) -> Any:
    if type(value) is Byte:
        return value >> (7 - position) & 1 if position < 8 else math.nan
    if type(value) not in SEQUENCES or position >= len(value):
        return math.nan
    return Byte(value[position]) if type(value) is bytes else value[position]


def _is_huge(value: Any) -> bool:
    return type(value) in (int, np.int64) and abs(value) > EXACT_IN_FLOAT


def _is_varied_text(values: list[Any]) -> bool:
    """Text of a few kinds is best told apart whole, by its symbol."""
    return len({v for v in values if type(v) in (str, bytes)}) > _FEW_TEXTS


def _figure(text: str) -> float:
    found = _NUMBER_IN_TEXT.search(text)
    return float(found[0]) if found else math.nan


def _number(value: Any) -> float:
    if type(value) not in NUMBERS and type(value) is not Byte:
        return math.nan
    return as_float(value)


def _fits_floats(array: Column) -> bool:
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8 and array.size:
        return is_within(array, EXACT_IN_FLOAT) or bool(
            array.min() >= -EXACT_IN_FLOAT and array.max() <= EXACT_IN_FLOAT
        )
    return array.dtype.kind in "biuf"


def _holds_huge(array: Column) -> bool:
    return bool((np.isfinite(array) & (np.abs(array, dtype=np.float64) >= EXACT_IN_FLOAT)).any())


def _is_masked(array: Column) -> bool:
    return type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)


def _cells(value: Any, depth: int = 0) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, str | bytes):
        return 1 + len(value) // 8
    if depth < _MAX_DEPTH and isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return 1 + sum(_cells(item, depth + 1) for item in items)
    return 1
