"""Recipes for neighbouring frames: one changed row, among shared ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from dpaudit.neighbours.columns import dtype_holding
from dpaudit.search.proposals.columns import Column

Row = tuple[Any, ...]
Cycles = tuple[tuple[Any, ...], ...]
"""For each column, values that repeat down the rows."""


@dataclass(frozen=True)
class Assorted:
    """A column's own spread of values, drawn from a seed."""

    seed: int


Fill = tuple[Any, ...] | Assorted
"""The shared values of one column. Those of a tuple repeat, in step with other columns'."""


@dataclass(frozen=True)
class RowEdit:
    """The second input has the row `second` at `position`; the first has `first` there, or none."""

    first: Row | None
    second: Row
    position: int
    length: int
    """How many rows are shared. Around the user's frame: all, or all but the one at `position`."""
    fills: tuple[Fill, ...] = ()
    copies: int = 0
    """So many of the shared rows, at the bottom, equal `second`: the size of its group."""

    def sized(self, length: int) -> RowEdit:
        """With more or fewer shared rows. A change in the last row stays there."""
        position = length if self.position == self.length else min(self.position, length)
        return replace(self, length=length, position=position, copies=min(self.copies, length))

    def frames(
        self, columns: Mapping[Any, Column], around: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        # Both are cut from one frame, so that their dtypes cannot differ.
        pool = pd.DataFrame(
            {
                name: self._pooled(index, column, None if around is None else around[name])
                for index, (name, column) in enumerate(columns.items())
            }
        )
        shared, last = np.arange(self.length), len(pool) - 1
        if around is not None and self.length < len(around):
            shared[self.position :] += 1
        shared[self.length - self.copies :] = last
        first = shared if self.first is None else np.insert(shared, self.position, last - 1)
        second = np.insert(shared, self.position, last)
        return pool.take(first).reset_index(drop=True), pool.take(second).reset_index(drop=True)

    def _pooled(self, index: int, column: Column, given: pd.Series[Any] | None) -> pd.Series[Any]:
        """The shared values, then the first input's own, then the second's."""
        own = [(self.first or self.second)[index], self.second[index]]
        if given is not None:
            dtype = dtype_holding(column.dtype, own)
            return pd.concat([given.astype(dtype), pd.Series(own, dtype=dtype)], ignore_index=True)
        fill, filled = self.fills[index], self.length - self.copies
        if isinstance(fill, Assorted):
            dtype = dtype_holding(column.dtype, own)
            shared = column.assorted(filled, np.random.default_rng([fill.seed, index]))
        else:
            dtype = dtype_holding(column.dtype, [*fill[:filled], *own])
            shared = list(islice(cycle(fill), filled))
        return pd.Series([*shared, *own], dtype=dtype)


def coming_in(cycles: Cycles, done: int) -> RowEdit:
    """A step of the path on which the rows of the cycles are added to an empty frame."""
    return RowEdit(None, _row_at(cycles, done), done, done, cycles)


def joining(row: Row, cycles: Cycles, others: int, done: int) -> RowEdit:
    """A step of the path on which copies of `row` are added below so many other rows."""
    return RowEdit(None, row, others + done, others + done, cycles, copies=done)


def taking_over(row: Row, cycles: Cycles, size: int, done: int) -> RowEdit:
    """A step of the path on which copies of `row` replace the others, from the bottom up."""
    position = size - 1 - done
    return RowEdit(_row_at(cycles, position), row, position, size - 1, cycles, copies=done)


def _row_at(cycles: Cycles, position: int) -> Row:
    return tuple(values[position % len(values)] for values in cycles)
