"""The single conditions that some grids can express, numbered so that all are counted at once."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dpaudit.outputs.parts import Column, Part
from dpaudit.search import constants as const
from dpaudit.search.learning.grids import Grid, Levels, Quantiles, Vocabulary


class Shape(IntEnum):
    """How a condition relates to its bin."""

    UP_TO = 0
    FROM = 1
    IS = 2
    IS_NOT = 3


class Mark(IntEnum):
    """Why a cut deserves a look before the data point to it."""

    NONE = 0
    SUSPECT = 1
    """The action that the change singles out is played in a later round."""
    NO_NUMBER = 2
    SYMBOL = 3
    """One of a few outcomes such as None, an exception, or a set of keys."""


_TIE_BREAKS = np.array([0, 1, -0.5, 2], dtype=np.float32)
"""Of each mark. That a part is no number is the vaguest thing to say."""


class Cut(NamedTuple):
    """A condition on one feature, in terms of its bins."""

    axis: int
    """The feature's place among those of all grids."""
    shape: Shape
    bin: int

    def negated(self) -> Cut:
        step = {Shape.UP_TO: 1, Shape.FROM: -1}.get(self.shape, 0)
        return Cut(self.axis, Shape(self.shape ^ 1), self.bin + step)


class _Axis(NamedTuple):
    """All about a feature that decides which cuts it has."""

    n_bins: int
    grid_type: type[Grid]
    is_ordered: bool
    is_part: bool
    is_symbol: bool
    suspect_bin: int | None


class Cuts:
    """The bins of all features, end to end. Cuts are numbered by shape, then by place there."""

    def __init__(self, axes: Sequence[_Axis]) -> None:
        self.starts = [0, *accumulate(axis.n_bins for axis in axes)]
        """Each feature's first place, and the number of places."""
        self.n_places = self.starts[-1]
        self.firsts = np.array(self.starts[:-1], dtype=np.intp)
        sizes = np.array([axis.n_bins for axis in axes], dtype=np.intp)
        lasts = self.firsts + sizes - 1
        self._axis_of_place = np.arange(len(axes), dtype=np.float32).repeat(sizes)
        self._last_of_place = lasts.astype(np.int32).repeat(sizes)

        ordered, whole_bins = (
            np.array(flags, dtype=bool).repeat(sizes)
            for flags in (
                [axis.is_ordered for axis in axes],
                [axis.grid_type is not Quantiles for axis in axes],
            )
        )
        ordered[lasts], whole_bins[lasts] = False, True
        never = np.zeros_like(ordered)
        self.is_step = np.concatenate([never, ordered, ~ordered, never])
        """The cuts of which all others are complements or differences."""
        self._usable = np.array([ordered, ordered, whole_bins, whole_bins])
        marks = np.zeros(self._usable.shape, dtype=np.uint8)
        marks[Shape.IS :, lasts] = Mark.NO_NUMBER
        for axis, start in zip(axes, self.starts, strict=False):
            if axis.grid_type is Vocabulary:
                others = start + axis.n_bins - 2
                self._usable[:, others] = False
                if axis.is_symbol and others - start <= const.FEW_LEVELS:
                    marks[Shape.IS, start:others] = Mark.SYMBOL
            if axis.suspect_bin is not None:
                marks[Shape.IS, start + axis.suspect_bin] = Mark.SUSPECT
        self.marks = marks.ravel()
        ranks = [axis.is_part - place / (2 * len(axes)) for place, axis in enumerate(axes)]
        tie_break = _TIE_BREAKS.take(marks) + np.array(ranks, np.float32).repeat(sizes)
        self.tie_break = 1e-9 * tie_break.ravel()
        """Added to a forecast, so that of cuts that hold the same runs the simplest wins."""

    def __getitem__(self, number: int) -> Cut:
        shape, place = divmod(int(number), self.n_places)
        axis = bisect_right(self.starts, place) - 1
        return Cut(axis, Shape(shape), place - self.starts[axis])

    def hits(self, histogram: Column) -> Column:
        """Hits of every cut on either input, from `(2, n_places)` counts; 0 where it is no cut."""
        hits = np.empty((len(Shape), 2, self.n_places))
        up_to, from_, equal, unequal = hits
        equal[:] = histogram
        equal.cumsum(axis=1, out=up_to)
        # Every feature counts every run, so the running sum passes a multiple of them at each.
        runs = up_to[:, self.starts[1] - 1, None].copy()
        np.subtract(runs, equal, out=unequal)
        up_to -= self._axis_of_place * runs
        np.add(unequal.take(self._last_of_place, axis=1) - up_to, equal, out=from_)
        # A cut at an empty bin only repeats its neighbour.
        is_cut = self._usable & np.logical_or(*histogram)
        by_input: Column = np.multiply(hits.swapaxes(0, 1), is_cut, order="C")
        return by_input.reshape(2, -1)


def cuts_of(grids: Sequence[Grid], suspect: tuple[int, int] | None) -> Cuts:
    """The cuts of these grids. `suspect` is a changed round, and the action that it singles out."""
    return Cuts([_axis(grid, row, suspect) for grid in grids for row in range(len(grid.features))])


def _axis(grid: Grid, row: int, suspect: tuple[int, int] | None) -> _Axis:
    feature, suspect_bin = grid.features[row], None
    if not isinstance(feature, Part):
        return _Axis(grid.n_bins, type(grid), grid.is_ordered(row), False, False, None)
    if suspect and feature.aspect == "action" and isinstance(grid, Levels):
        changed, action = suspect
        if int(feature.path[0]) > changed and action < grid.n_bins - 1 and not grid.lowest[row]:
            suspect_bin = action
    is_symbol = feature.aspect == "symbol"
    return _Axis(grid.n_bins, type(grid), grid.is_ordered(row), True, is_symbol, suspect_bin)
