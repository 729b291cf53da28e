"""Outputs that fill one numeric array."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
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
        if self.width > MAX_PARTS:
            chosen = _around(self.width, focus)
            paths = list(
                zip(*(axis.tolist() for axis in np.unravel_index(chosen, shape)), strict=True)
            )
            flat = flat[:, chosen]
        else:
            paths = list(np.ndindex(shape))
        lengths = {Part((0,) * axis, "length"): float(n) for axis, n in enumerate(shape)}
        return Table(tuple(map(Part, paths)), _compact(flat.T), constants=lengths)


class ActionBatch(Batch):
    """Action sequences, with one row of `actions` for each span of rounds that share an action."""

    def __init__(
        self, actions: Column, starts: Sequence[int], horizon: int, source: Batch | None = None
    ) -> None:
        self._source = source
        self.actions = actions
        self.starts = starts
        self.horizon = horizon
        self.size = actions.shape[1]

    @property
    def width(self) -> int:
        return len(self.starts)

    def each(self) -> Iterable[Any]:
        if self._source is not None:
            return self._source.each()
        lengths = np.diff([*self.starts, self.horizon])
        return (run.repeat(lengths) for run in self.actions.T.astype(np.int64))

    def read(self, part: Part) -> Column:
        if part == Part((), "length"):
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
        rounds = tuple(Part((t,), "action") for t in starts)
        return Table(rounds, actions, {Part((), "length"): self.horizon}, spans=True)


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
        low, high = int(columns.min()), int(columns.max())
        if low >= 0 and high < 256:
            return columns.astype(np.uint8, order="C")
        if low > -64 and high < 64:
            return columns.astype(np.int8, order="C")
    return columns.astype(np.float64, order="C")
