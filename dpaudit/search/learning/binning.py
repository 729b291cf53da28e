"""Choosing the bins of each feature from a sample of its values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dpaudit.events.features import Feature, Pattern
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table
from dpaudit.search import constants as const
from dpaudit.search.learning.grids import Grid, Levels, Quantiles, Vocabulary, is_coded, is_nominal


class _Range(NamedTuple):
    row: int
    low: float
    high: float


def fit_grids(
    features: Sequence[Feature], table: Table, thorough: bool
) -> list[tuple[Grid, Column]]:
    """Grids for the features that vary in `table`, each with the bins of the table's runs.

    The first half of the table's runs is of one input, and the second of the other.
    """
    fitted: list[tuple[Grid, Column]] = []
    with np.errstate(all="ignore"):
        columns = [feature.values(table) for feature in features]
        narrow = [i for i, column in enumerate(columns) if column.dtype.itemsize == 1]
        wide = [i for i, column in enumerate(columns) if column.dtype.itemsize > 1]
        for group in filter(None, (narrow, wide)):
            values = np.array([columns[i] for i in group], np.float64 if group is wide else None)
            fitted += _Block([features[i] for i in group], values).fit(table, thorough)
    return fitted


class _Block:
    """Features whose values share one array: a row each."""

    def __init__(self, features: list[Feature], values: Column) -> None:
        self.features, self.values = features, values
        halves = values.reshape(len(values), 2, -1)
        self.lows, self.highs = np.fmin.reduce(halves, axis=2), np.fmax.reduce(halves, axis=2)

    def fit(self, table: Table, thorough: bool) -> Iterator[tuple[Grid, Column]]:
        # Rows of few levels are kept apart from those of many, which would pad their histograms.
        few: list[_Range] = []
        many: list[_Range] = []
        others: list[int] = []
        for found in self._varying():
            if self._is_whole(found):
                (few if found.high - found.low < const.FEW_LEVELS else many).append(found)
            else:
                others.append(found.row)
        for ranges in filter(None, (few, many)):
            rows, lowest = [found.row for found in ranges], [found.low for found in ranges]
            n_bins = int(max(found.high - found.low for found in ranges)) + 2
            yield self._coded(Levels(self._at(rows), n_bins, np.array(lowest, float)), rows)
        if others:
            yield from self._fit_sorted(others, table, thorough)

    def _varying(self) -> Iterator[_Range]:
        lows, highs = np.fmin(*self.lows.T).tolist(), np.fmax(*self.highs.T).tolist()
        is_narrow = self.values.dtype.itemsize == 1
        for row, (low, high) in enumerate(zip(lows, highs, strict=True)):
            if high > low:
                yield _Range(row, min(low, 0) if is_narrow else low, high)
            elif high == low and not is_narrow and np.isnan(self.values[row]).any():
                yield _Range(row, low, high)

    def _is_whole(self, found: _Range) -> bool:
        row, low, high = found
        if self.values.dtype.itemsize == 1:
            return high - low < 254
        if not (high - low < const.MOST_LEVELS and low % 1 == 0) or is_coded(self.features[row]):
            return False
        return not (self.values[row] > np.floor(self.values[row])).any()

    def _fit_sorted(
        self, rows: list[int], table: Table, thorough: bool
    ) -> Iterator[tuple[Grid, Column]]:
        # Sorting is the dearest step, and a sample places the edges nearly as well.
        cells = const.THOROUGHLY_SORTED if thorough else const.QUICKLY_SORTED
        step = max(1, table.size // max(const.FEWEST_SORTED, cells // len(rows)))
        ordered = [row for row in rows if not is_nominal(self.features[row])]
        repeating = {row for row in rows if is_nominal(self.features[row])}
        if ordered:
            ranked = self.values[ordered, ::step].astype(float, copy=False)
            ranked.sort(axis=1)
            edges = _edges(ranked, self.lows[ordered], self.highs[ordered])
            yield self._coded(Quantiles(self._at(ordered), edges.shape[1] + 2, edges), ordered)
            repeating.update(compress(ordered, (ranked[:, 1:] == ranked[:, :-1]).any(axis=1)))
        for row in sorted(repeating):
            # Sums of values that repeat would only restate them.
            if isinstance(feature := self.features[row], Part | Pattern):
                yield from _vocabulary(feature, self.values[row], table)

    def _at(self, rows: list[int]) -> list[Feature]:
        return [self.features[row] for row in rows]

    def _coded(self, grid: Grid, rows: list[int]) -> tuple[Grid, Column]:
        return grid, grid.encode(self.values[rows])


def _shares(size_bits: int, fine: bool) -> Column:
    tail = 2.0 ** -np.arange(2, min(max(size_bits - 2, 3), 14), 0.5 if fine else 1.5)
    body = [0.32, 0.38, 0.44] if fine else [0.38]
    return np.sort(np.concatenate([tail, body, [0.5], 1 - np.array(body), 1 - tail]))


def _edges(ranked: Column, lows: Column, highs: Column) -> Column:
    """Edges from sorted rows, and from each row's extremes on either input."""
    numbers = ranked.shape[1] - np.isnan(ranked).sum(axis=1)
    shares = _shares(ranked.shape[1].bit_length(), len(ranked) <= 4)
    places = (shares * numbers[:, None]).astype(np.intp)
    quantiles = ranked[np.arange(len(ranked))[:, None], places]

    # Each edge gets no more digits than its distance from its neighbours calls for.
    gaps = quantiles[:, 1:] - quantiles[:, :-1]
    middle = len(shares) // 2
    edges, grains = np.empty((2, len(ranked), len(shares) + 2))
    edges[:, :-2] = quantiles
    grains[:, 0], grains[:, -3] = gaps[:, 0], gaps[:, -1]
    np.minimum(gaps[:, :-1], gaps[:, 1:], out=grains[:, 1:-3])
    grains[:, -2:] = (gaps[:, middle - 1] + gaps[:, middle])[:, None] / 16
    # Where one input's support ends before the other's, the best cut is just there.
    edges[:, -2], edges[:, -1] = np.fmax(*lows.T), np.fmin(*highs.T)
    edges = _to_digits(edges, grains / 2)
    edges[:, -1] = np.nextafter(edges[:, -1], np.inf)
    edges.sort(axis=1)
    # A repeated edge is a value with mass of its own, and gets a bin to itself.
    repeated = edges[:, 1:] == edges[:, :-1]
    np.nextafter(edges[:, 1:], np.inf, out=edges[:, 1:], where=repeated)
    return edges


def _to_digits(edges: Column, grains: Column) -> Column:
    """Edges on the largest power of ten within their grain; the last two go down and up."""
    powers = np.floor(np.log10(grains))
    up, down = 10.0 ** np.maximum(-powers, 0), 10.0 ** np.maximum(powers, 0)
    units = edges * up / down
    whole = np.rint(units)
    whole[:, -2], whole[:, -1] = np.floor(units[:, -2]), np.ceil(units[:, -1])
    short = whole * down / up
    return np.where(np.isfinite(short), short + 0.0, edges)


def _vocabulary(feature: Feature, values: Column, table: Table) -> Iterator[tuple[Grid, Column]]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Among a few symbols even one seen once is worth a bin; among many, only those that recur.
    least = 1 if is_coded(feature) and len(distinct) <= const.FEW_LEVELS else 3
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]
    words = distinct[np.sort(commonest[: const.MOST_WORDS])].astype(np.float64)
    if len(words) or is_nominal(feature):
        labels = table.labels if is_coded(feature) else None
        grid = Vocabulary([feature], len(words) + 2, words, labels)
        codes = grid.encode(values[None])
        if isinstance(feature, Pattern):
            runs = np.zeros(grid.n_bins, dtype=np.intp)
            runs[codes[0]] = np.arange(table.size)
            grid.examples = np.array([part.values(table)[runs[:-2]] for part in feature.parts])
        yield grid, codes
