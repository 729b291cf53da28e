"""Outputs that fill one numeric array."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dpaudit.outputs.batch import Batch, Block
from dpaudit.outputs.digests import digest_rows
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table


class ArrayBatch(Batch):
    """Runs on axis 0, each a number or an array of one shape."""

    def __init__(self, array: Column, originals: Sequence[Any] | None = None) -> None:
        self.array = array
        self.originals = originals
        """The outputs as they were returned, if that was not as one array."""
        self.size = len(array)

    @property
    def width(self) -> int:
        return math.prod(self.array.shape[1:])

    def each(self) -> Iterable[Any]:
        if self.originals is not None:
            return self.originals
        return self.array.tolist() if self.array.ndim == 1 else self.array

    def read(self, part: Part) -> Column:
        shape, path = self.array.shape[1:], part.path
        exists = len(path) <= len(shape) and all(
            isinstance(step, int) and 0 <= step < length
            for step, length in zip(path, shape, strict=False)
        )
        if exists and part.aspect == "length" and len(path) < len(shape):
            return np.full(self.size, shape[len(path)])
        if exists and part.aspect in ("value", "action", "bit") and len(path) == len(shape):
            index: tuple[Any, ...] = (slice(None), *path)
            return _comparable(self.array[index])
        return np.full(self.size, np.nan)

    def digests(self) -> Column:
        return digest_rows(self.array)

    def detached(self) -> Batch:
        return ArrayBatch(self.array.copy())

    def blocks(self) -> list[Block]:
        axes = tuple(map(range, self.array.shape[1:]))
        return [Block((), "value", axes, self.array.reshape(self.size, self.width).T)]

    def tabulated(self, parts: tuple[Part, ...], columns: Column) -> Table:
        is_whole = self.array.dtype.kind in "biu"
        return Table(parts, _compact(columns, is_whole), lengths_of(self.array.shape[1:]))


def is_within(array: Column, most: int) -> bool:
    """Whether all of a non-empty array lies from 0 to `most`."""
    return bool(array.min() >= 0 and array.max() <= most)


def lengths_of(shape: tuple[int, ...]) -> Mapping[Part, float]:
    return {Part((0,) * axis, "length"): float(n) for axis, n in enumerate(shape)}


def _comparable(values: Column) -> Column:
    """In a type that compares with a threshold as a Python float would."""
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype.kind in "iu" and values.dtype.itemsize < 8:
        return values
    return values.astype(np.float64, copy=False)


def _compact(columns: Column, is_whole: bool) -> Column:
    if is_whole and columns.size:
        if is_within(columns, 255):
            return columns.astype(np.uint8, order="C")
        if columns.min() > -64 and columns.max() < 64:
            return columns.astype(np.int8, order="C")
    return columns.astype(np.float64, order="C")
