"""Outputs that fill one numeric array."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dpaudit.outputs.parts import MAX_PARTS, Batch, Column, Part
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
        if exists and part.aspect in ("value", "action") and len(path) == len(shape):
            index: tuple[Any, ...] = (slice(None), *path)
            return _comparable(self.array[index])
        return np.full(self.size, np.nan)

    def table(self, focus: Sequence[int]) -> Table:
        """The columns to learn from; of too many, those around `focus` and a spread of the rest."""
        shape = self.array.shape[1:]
        flat = self.array.reshape(self.size, self.width)
        if self.width <= MAX_PARTS:
            return Table(_entries(shape), _compact(flat.T), _lengths(shape))
        chosen = _around(self.width, focus)
        paths = zip(*(axis.tolist() for axis in np.unravel_index(chosen, shape)), strict=True)
        return Table(tuple(map(Part, paths)), _compact(flat[:, chosen].T), _lengths(shape))


class ActionBatch(Batch):
    """Action sequences, with one row of `actions` for each span of rounds that share an action."""

    def __init__(self, actions: Column, starts: Sequence[int], horizon: int) -> None:
        self.actions = actions
        self.starts = starts
        self.horizon = horizon
        self.size = actions.shape[1]

    @property
    def width(self) -> int:
        return len(self.starts)

    def each(self) -> Iterable[Any]:
        lengths = np.diff([*self.starts, self.horizon])
        return (run.repeat(lengths) for run in self.actions.T.astype(np.int64))

    def read(self, part: Part) -> Column:
        if part.aspect == "length" and not part.path:
            return np.full(self.size, self.horizon)
        match part.path:
            case (int(t),) if 0 <= t < self.horizon and part.aspect in ("value", "action"):
                row: Column = self.actions[bisect_right(self.starts, t) - 1]
                return row
        return np.full(self.size, np.nan)

    def merged(self) -> ActionBatch:
        """The same runs, with adjacent spans joined where no run tells them apart."""
        differs = np.ones(self.width, dtype=bool)
        differs[1:] = (self.actions[1:] != self.actions[:-1]).any(axis=1)
        if differs.all():
            return self
        starts = np.asarray(self.starts)[differs].tolist()
        return ActionBatch(self.actions[differs], starts, self.horizon)

    def table(self, focus: Sequence[int]) -> Table:
        """The spans to learn from; of too many, those around `focus` and a spread of the rest."""
        spans = self.merged()
        starts, actions = spans.starts, spans.actions
        if spans.width > MAX_PARTS:
            chosen = _around(spans.width, [bisect_right(starts, t) - 1 for t in focus])
            starts, actions = [starts[i] for i in chosen], actions[chosen]
        return Table(_rounds(tuple(starts)), actions, _lengths((self.horizon,)), spans=True)


def joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same runs in order, with each stretch of plain arrays of one form in a single batch."""
    stretch: list[Column] = []
    form = None
    for batch in batches:
        earlier, form = form, _form(batch)
        if stretch and form != earlier:
            yield _batch_of(stretch, earlier)
            stretch = []
        if form is None:
            yield batch
        elif isinstance(batch, ArrayBatch):
            stretch.append(batch.array.copy())  # the next call may refill the subject's array
        elif isinstance(batch, ActionBatch):
            stretch.append(batch.actions)
    if stretch:
        yield _batch_of(stretch, form)


def _batch_of(arrays: list[Column], form: Any) -> Batch:
    if form[0] is ArrayBatch:
        return ArrayBatch(np.concatenate(arrays))
    return ActionBatch(np.concatenate(arrays, axis=1), *form[1:])


def _form(batch: Batch) -> tuple[Any, ...] | None:
    if isinstance(batch, ArrayBatch) and batch.originals is None:
        return ArrayBatch, batch.array.dtype, batch.array.shape[1:]
    return (ActionBatch, batch.starts, batch.horizon) if isinstance(batch, ActionBatch) else None


def is_within(array: Column, most: int) -> bool:
    """Whether all of a non-empty array lies from 0 to `most`."""
    if array.dtype == np.int64:
        # Read as unsigned, a negative number is huge, which saves a pass.
        return bool(array.view(np.uint64).max() <= most)
    return bool(array.min() >= 0 and array.max() <= most)


# Tables that share the very same parts are compared and joined at a glance.
@lru_cache(maxsize=16)
def _entries(shape: tuple[int, ...]) -> tuple[Part, ...]:
    return tuple(map(Part, np.ndindex(shape)))


@lru_cache(maxsize=16)
def _rounds(starts: tuple[int, ...]) -> tuple[Part, ...]:
    return tuple(Part((t,), "action") for t in starts)


@lru_cache(maxsize=16)
def _lengths(shape: tuple[int, ...]) -> Mapping[Part, float]:
    return {Part((0,) * axis, "length"): float(n) for axis, n in enumerate(shape)}


def _around(width: int, focus: Sequence[int]) -> Column:
    centres = np.array([centre for centre in focus if centre < width][:8] or [0])
    reach = MAX_PARTS // 2 // len(centres)
    near = (centres[:, None] + np.arange(-reach // 8, reach - reach // 8 - 1)).ravel()
    spread = np.linspace(0, width - 1, MAX_PARTS // 2).astype(int)
    return np.union1d(near.clip(0, width - 1), spread)


def _comparable(values: Column) -> Column:
    """In a type that compares with a threshold as a Python float would."""
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype.kind in "iu" and values.dtype.itemsize < 8:
        return values
    return values.astype(np.float64, copy=False)


def _compact(columns: Column) -> Column:
    if columns.dtype.kind in "biu" and columns.size:
        if is_within(columns, 255):
            return columns.astype(np.uint8, order="C")
        if columns.min() > -64 and columns.max() < 64:
            return columns.astype(np.int8, order="C")
    return columns.astype(np.float64, order="C")
