"""The binned runs of one pair, and the simple conditions that can be read off them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dpaudit.events.binning import fit_grids
from dpaudit.events.derived import features_of
from dpaudit.events.event import Condition, Event, Interval
from dpaudit.events.features import Feature, Remainder
from dpaudit.events.grids import Grid, Levels, Quantiles, Vocabulary
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table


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


class Cut(NamedTuple):
    """A condition on one feature, in terms of its bins."""

    grid: int
    shape: Shape
    row: int
    bin: int

    def negated(self) -> Cut:
        step = {Shape.UP_TO: 1, Shape.FROM: -1}.get(self.shape, 0)
        return self._replace(shape=Shape(self.shape ^ 1), bin=self.bin + step)


@dataclass(frozen=True)
class Finding:
    """An event, with its hits on the runs that it was learned from."""

    event: Event
    swapped: bool
    """Whether it is the second input that hits more."""
    more: int
    fewer: int
    each: int
    bias: float
    """By how many standard errors having been chosen may flatter it."""
    hunch: float = 0.0
    """Log-odds, if above 0, that it never happens on the other input, rather than by chance."""
    is_beyond_doubt: bool = False
    """Whether it is so plain, and so far beyond chance, that its choice hardly flattered it."""


class Evidence:
    """Equally many runs of each input. The histograms may go on to count runs that are not kept."""

    def __init__(
        self, table: Table, thorough: bool, float_bits: bool, suspect: tuple[int, int] | None
    ) -> None:
        fitted = fit_grids(features_of(table, thorough, float_bits), table) if table.parts else []
        self.grids = [grid for grid, _ in fitted]
        self.codes = [codes for _, codes in fitted]
        self.kept = self.each = table.size // 2
        self.histograms = self._count(slice(self.kept), slice(self.kept, None))
        self._usable = [_usable(grid) for grid in self.grids]
        self._offsets = np.cumsum([0, *(usable.size for usable in self._usable)])
        marks = [
            np.zeros(0, dtype=np.uint8),
            *(_marks(grid, suspect).ravel() for grid in self.grids),
        ]
        self.marks = np.concatenate(marks)
        """The `Mark` of each cut."""
        self.is_part = np.concatenate([np.zeros(0, dtype=bool), *map(_is_part, self.grids)])
        """Which cuts read the output itself, rather than something derived from it."""
        self.gaps = list(_gaps(self.grids, table)) if thorough else []

    def add(self, histograms: Sequence[Column], each: int) -> None:
        """Count further runs, as binned by `grids`."""
        self.histograms = [old + new for old, new in zip(self.histograms, histograms, strict=True)]
        self.each += each

    def cut_hits(self, inside: Column | None = None) -> Column:
        """Hits of every cut, of shape (2, cuts): in all runs, or in the kept runs `inside`."""
        histograms = self.histograms
        if inside is not None:
            runs = np.flatnonzero(inside)
            middle = int(runs.searchsorted(self.kept))
            histograms = self._count(runs[:middle], runs[middle:])
        blocks = []
        for histogram, usable in zip(histograms, self._usable, strict=True):
            up_to = histogram.cumsum(axis=2)
            hits = np.empty((2, *usable.shape), dtype=np.int64)
            hits[:, Shape.UP_TO] = up_to
            hits[:, Shape.FROM] = up_to[..., -2:-1] - up_to + histogram
            hits[:, Shape.IS] = histogram
            hits[:, Shape.IS_NOT] = up_to[..., -1:] - histogram
            # A cut at an empty bin only repeats its neighbour.
            hits *= usable & histogram.any(axis=0)
            blocks.append(hits.reshape(2, -1))
        return np.concatenate(blocks, axis=1)

    def cut(self, index: int) -> Cut:
        """The cut behind a column of `cut_hits`."""
        grid = int(self._offsets.searchsorted(index, side="right")) - 1
        rest, bin_ = divmod(int(index - self._offsets[grid]), self.grids[grid].n_bins)
        shape, row = divmod(rest, len(self.grids[grid].features))
        return Cut(grid, Shape(shape), row, bin_)

    def feature(self, cut: Cut) -> Feature:
        return self.grids[cut.grid].features[cut.row]

    def holds(self, cut: Cut, runs: slice = slice(None)) -> Column:
        """Which of the kept runs meet the cut."""
        codes: Column = self.codes[cut.grid][cut.row, runs]
        if cut.shape == Shape.UP_TO:
            return codes <= cut.bin
        if cut.shape == Shape.FROM:
            return (codes >= cut.bin) & (codes < self.grids[cut.grid].n_bins - 1)
        return np.equal(codes, cut.bin) if cut.shape == Shape.IS else np.not_equal(codes, cut.bin)

    def split(self, inside: Column) -> tuple[int, int]:
        """How many of the kept runs `inside` are of each input."""
        first, second = inside[: self.kept], inside[self.kept :]
        return int(np.count_nonzero(first)), int(np.count_nonzero(second))

    def condition(self, cut: Cut) -> Condition:
        grid, (_, shape, row, bin_) = self.grids[cut.grid], cut
        if shape in (Shape.UP_TO, Shape.FROM):
            seen = np.flatnonzero(self.histograms[cut.grid][:, row, :-1].any(axis=0))
            covered = seen[seen <= bin_] if shape == Shape.UP_TO else seen[seen >= bin_]
            few_values = isinstance(grid, Levels) and len(seen) <= 16
            if few_values and len(covered) == 1 and isinstance(self.feature(cut), Part | Remainder):
                return grid.among(row, [int(covered[0])])
            return grid.span(row, *((None, bin_) if shape == Shape.UP_TO else (bin_, None)))
        if isinstance(grid, Quantiles) and bin_ < grid.n_bins - 1:
            return grid.span(row, bin_, bin_)
        return grid.among(row, [bin_], negated=shape == Shape.IS_NOT)

    def _count(self, first: slice | Column, second: slice | Column) -> list[Column]:
        def runs_of(codes: Column, side: slice | Column) -> Column:
            return codes[:, side] if isinstance(side, slice) else codes.take(side, axis=1)

        return [
            np.array([grid.count(runs_of(codes, side)) for side in (first, second)])
            for grid, codes in zip(self.grids, self.codes, strict=True)
        ]


def _marks(grid: Grid, suspect: tuple[int, int] | None) -> Column:
    marks = np.zeros((len(Shape), len(grid.features), grid.n_bins), dtype=np.uint8)
    marks[Shape.IS :, :, -1] = Mark.NO_NUMBER
    first = grid.features[0]
    if isinstance(grid, Vocabulary) and isinstance(first, Part) and first.aspect == "symbol":
        marks[Shape.IS, :, :-2] = Mark.SYMBOL if len(grid.words) <= 16 else Mark.NONE
    if suspect and isinstance(grid, Levels) and not grid.lowest.any():
        changed, action = suspect
        later = [
            isinstance(f, Part) and f.aspect == "action" and int(f.path[0]) > changed
            for f in grid.features
        ]
        marks[Shape.IS, later, action : min(action + 1, grid.n_bins - 1)] = Mark.SUSPECT
    return marks


def _is_part(grid: Grid) -> Column:
    rows = np.repeat([isinstance(feature, Part) for feature in grid.features], grid.n_bins)
    return np.tile(rows, len(Shape))


def _gaps(grids: Sequence[Grid], table: Table) -> Iterator[Finding]:
    """Stretches of a real output, too narrow for any bin, that only one input reaches."""
    parts = [f for g in grids if isinstance(g, Quantiles) for f in g.features if f in table.parts]
    for part in parts if len(parts) <= 4 else ():
        values = part.values(table)
        order = np.argsort(values)[: np.count_nonzero(np.isfinite(values))]
        ranked, is_second = values[order], order >= table.size // 2
        ends = np.flatnonzero(np.diff(is_second, prepend=False, append=False))
        if len(ends) < 2 or np.count_nonzero(ranked[1:] == ranked[:-1]) > len(ranked) / 100:
            continue  # equal values sort by input, which would look like a gap
        longest = int(np.diff(ends).argmax())
        start, stop = ends[longest : longest + 2]
        if (count := int(stop - start) - 2) > math.log2(table.size):
            gap = Interval(part, float(ranked[start + 1]), float(ranked[stop - 2]))
            bias = math.sqrt(2 * math.log(table.size))
            yield Finding(gap, bool(is_second[start]), count, 0, table.size // 2, bias)


def _usable(grid: Grid) -> Column:
    """Which cuts an event can express, by shape, feature and bin."""
    usable = np.ones((len(Shape), len(grid.features), grid.n_bins), dtype=bool)
    usable[: Shape.IS, :, -1] = False
    usable[: Shape.IS, [not grid.is_ordered(row) for row in range(len(grid.features))]] = False
    if isinstance(grid, Quantiles):
        usable[Shape.IS :, :, :-1] = False
    if isinstance(grid, Vocabulary):
        usable[:, :, -2] = False
    return usable
