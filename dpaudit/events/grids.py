"""Features cut into bins, so that events can be learned from histograms."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dpaudit.events import wording
from dpaudit.events.event import Among, Condition, Interval
from dpaudit.events.features import Feature, Pattern
from dpaudit.outputs.parts import Column, Outputs, Part
from dpaudit.outputs.table import Table

_MAX_LEVELS = 128
_MAX_VOCABULARY = 4096
_BLOCK_CELLS = 1 << 16


@dataclass(eq=False)
class Grid(ABC):
    """Features that share a number of bins. The last bin holds NaN."""

    features: Sequence[Feature]
    n_bins: int

    @abstractmethod
    def encode(self, values: Column) -> Column:
        """The bin of each value; one row a feature."""

    @abstractmethod
    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        """The condition that a feature lies in these bins; None leaves an end open."""

    def among(self, row: int, bins: Sequence[int], negated: bool = False) -> Condition:
        """The condition that a feature lies in one of some single-valued bins, or in none."""
        values = tuple(None if b == self.n_bins - 1 else self._value(row, b) for b in sorted(bins))
        return Among(self.features[row], values, negated)

    def _value(self, row: int, bin_: int) -> float:
        raise NotImplementedError

    def is_ordered(self, row: int) -> bool:
        return not _is_nominal(self.features[row])

    def count(self, codes: Column) -> Column:
        """Histograms, of shape (features, bins)."""
        step = max(1, _BLOCK_CELLS // max(codes.shape[1], 1))
        blocks = []
        for start in range(0, len(codes), step):
            block = codes[start : start + step]
            cells = len(block) * self.n_bins
            flat = block + np.arange(0, cells, self.n_bins)[:, None] if step > 1 else block
            blocks.append(np.bincount(flat.ravel(), minlength=cells))
        return np.concatenate(blocks).reshape(len(codes), self.n_bins)

    def histogram(self, outputs: Outputs) -> Column:
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.array([feature.values(outputs) for feature in self.features])
        return self.count(self.encode(values))


@dataclass(eq=False)
class Levels(Grid):
    """Whole numbers of a short range: one bin each."""

    lowest: Column

    def encode(self, values: Column) -> Column:
        top = self.n_bins - 2
        if values.dtype == np.uint8 and not self.lowest.any():
            return np.minimum(values, top)
        whole = values.dtype.itemsize <= 2
        levels: Column = values - self.lowest.astype(np.int32 if whole else np.float64)[:, None]
        return np.fmin(levels.clip(0, top), top + 1).astype(np.uint8)

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        low, high = (None if end is None else self._value(row, end) for end in (first, last))
        return Interval(self.features[row], low, high)

    def _value(self, row: int, bin_: int) -> float:
        return float(self.lowest[row] + bin_)


@dataclass(eq=False)
class Quantiles(Grid):
    """Real numbers, in bins that narrow towards the tails."""

    edges: Column

    def encode(self, values: Column) -> Column:
        codes = np.empty(values.shape, dtype=np.uint8)
        # One comparison an edge, in blocks that stay in cache, beats a binary search severalfold.
        step = max(1, _BLOCK_CELLS // len(values))
        for start in range(0, values.shape[1], step):
            block = np.ascontiguousarray(values[:, start : start + step])
            total = np.isnan(block).view(np.uint8) * np.uint8(self.n_bins - 1)
            for edge in self.edges.T:
                total += (block >= edge[:, None]).view(np.uint8)
            codes[:, start : start + step] = total
        return codes

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        edges = self.edges[row]
        low = float(edges[first - 1]) if first else None
        bounded = last is not None and last < len(edges)
        high = math.nextafter(edges[last], -math.inf) if bounded else None
        return Interval(self.features[row], low, high)


@dataclass(eq=False)
class Vocabulary(Grid):
    """The commonest values of one feature, one bin each; then a bin for all the others."""

    words: Column
    names: Mapping[float, str] | None = None
    """For codes: what those of symbols stand for."""
    examples: Column | None = None
    """For a pattern: the values of its parts behind each word."""

    def encode(self, values: Column) -> Column:
        if len(self.words) <= 4:
            codes = np.full(values.shape, len(self.words), dtype=np.uint8)
            for code, word in enumerate(self.words):
                codes -= (values == word).view(np.uint8) * np.uint8(len(self.words) - code)
        else:
            places = self.words.searchsorted(values)
            known = self.words.take(places, mode="clip") == values
            codes = np.where(known, places, len(self.words)).astype(np.uint16)
        return codes + np.isnan(values).view(np.uint8)

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        raise NotImplementedError("a vocabulary has no order")

    def among(self, row: int, bins: Sequence[int], negated: bool = False) -> Condition:
        bins = sorted(bins)
        values = tuple(None if b >= len(self.words) else float(self.words[b]) for b in bins)
        labels = () if self.names is None else tuple(self._label(b, self.names) for b in bins)
        return Among(self.features[row], values, negated, labels)

    def _label(self, bin_: int, names: Mapping[float, str]) -> str:
        if bin_ >= len(self.words):
            return "a number, a list or absent"
        if self.examples is None:
            return names.get(self.words[bin_], "a rare value")
        texts = (
            names.get(value, "-") if part.aspect == "symbol" else wording.number(value)
            for part, value in zip(self.features[0].parts, self.examples[:, bin_], strict=True)
        )
        return f"({', '.join(texts)})"

    def is_ordered(self, row: int) -> bool:
        return False


def fit_grids(features: Sequence[Feature], table: Table) -> list[tuple[Grid, Column]]:
    """Grids for the features that vary in `table`, each with the bins of the table's runs.

    The first half of the table's runs is of one input, and the second of the other.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        columns = [feature.values(table) for feature in features]
    narrow = [i for i, column in enumerate(columns) if column.dtype.itemsize == 1]
    wide = [i for i, column in enumerate(columns) if column.dtype.itemsize > 1]
    fitted = []
    for group in filter(None, (narrow, wide)):
        values = np.array([columns[i] for i in group], dtype=np.float64 if group is wide else None)
        fitted += _fit_block([features[i] for i in group], values, table)
    return fitted


def _fit_block(features: list[Feature], values: Column, table: Table) -> list[tuple[Grid, Column]]:
    fitted: list[tuple[Grid, Column]] = []

    def add(grid: Grid, rows: Column | list[int]) -> None:
        fitted.append((grid, grid.encode(values if len(rows) == len(values) else values[rows])))

    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    if values.dtype.itemsize <= 2:
        varies, low = high > low, np.minimum(low, 0).astype(np.float64)
        whole = high - low < 254
    else:
        varies = (high > low) | (np.isnan(values).any(axis=1) & ~np.isnan(low))
        with np.errstate(invalid="ignore", over="ignore"):
            whole = (high - low < _MAX_LEVELS) & (low == np.floor(low))
        whole &= [not _is_coded(feature) for feature in features]
        whole[whole] = ~(values[whole] > np.floor(values[whole])).any(axis=1)
    # Rows of few levels are kept apart from those of many, which would pad their histograms.
    for few in (True, False):
        rows = np.flatnonzero(varies & whole)
        rows = rows[(high[rows] - low[rows] < 16) == few]
        if len(rows):
            n_bins = int((high[rows] - low[rows]).max()) + 2
            add(Levels([features[i] for i in rows], n_bins, low[rows].astype(np.float64)), rows)

    rows = np.flatnonzero(varies & ~whole)
    if not len(rows):
        return fitted
    ranked = np.sort(values[rows], axis=1).astype(np.float64, copy=False)
    ordered = np.array([not _is_nominal(features[i]) for i in rows])
    if ordered.any():
        edges = _edges(ranked if ordered.all() else ranked[ordered], values, rows[ordered])
        add(
            Quantiles([features[i] for i in rows[ordered]], edges.shape[1] + 2, edges),
            rows[ordered],
        )
    repeats = ranked[:, 2:] == ranked[:, :-2]
    for place in np.flatnonzero(repeats.any(axis=1) | ~ordered):
        row = int(rows[place])
        # Sums of values that repeat would only restate them.
        if isinstance(features[row], Part | Pattern):
            add(_vocabulary(features[row], values[row], ranked[place], table), [row])
    return fitted


def _is_coded(feature: Feature) -> bool:
    return isinstance(feature, Pattern) or (
        isinstance(feature, Part) and feature.aspect == "symbol"
    )


def _is_nominal(feature: Feature) -> bool:
    return _is_coded(feature) or (isinstance(feature, Part) and feature.aspect == "action")


@lru_cache(maxsize=64)
def _shares(size_bits: int, fine: bool) -> Column:
    tail = 2.0 ** -np.arange(2, min(max(size_bits - 2, 3), 14), 0.5 if fine else 1.5)
    body = [0.32, 0.38, 0.44] if fine else [0.38]
    return np.sort(np.concatenate([tail, body, [0.5], 1 - np.array(body), 1 - tail]))


def _edges(ranked: Column, values: Column, rows: Column) -> Column:
    numbers = ranked.shape[1] - np.isnan(ranked).sum(axis=1)
    shares = _shares(ranked.shape[1].bit_length(), len(ranked) <= 4)
    edges = np.take_along_axis(ranked, (shares * numbers[:, None]).astype(np.intp), axis=1)
    # Where one input's support ends before the other's, the best cut is just there.
    halves = values.reshape(len(values), 2, -1)
    inner_low = np.fmax.reduce(np.fmin.reduce(halves, axis=2), axis=1)[rows]
    inner_high = np.fmin.reduce(np.fmax.reduce(halves, axis=2), axis=1)[rows]
    with np.errstate(all="ignore"):
        middle = len(shares) // 2
        grain = (edges[:, middle + 1] - edges[:, middle - 1]) / 32
        below, above = (
            _to_digits(inner_low, grain, np.floor),
            _to_digits(inner_high, grain, np.ceil),
        )
        edges = np.column_stack([_rounded(edges), below, np.nextafter(above, np.inf)])
    edges.sort(axis=1)
    # A repeated edge is a value with mass of its own, and gets a bin to itself.
    repeated = edges[:, 1:] == edges[:, :-1]
    edges[:, 1:][repeated] = np.nextafter(edges[:, 1:][repeated], np.inf)
    return edges


def _rounded(edges: Column) -> Column:
    """Each edge with no more digits than its distance from its neighbours calls for."""
    gaps = np.diff(edges, axis=1)
    before, after = np.column_stack([gaps[:, :1], gaps]), np.column_stack([gaps, gaps[:, -1:]])
    return _to_digits(edges, np.minimum(before, after) / 2, np.round)


def _to_digits(values: Column, grain: Column, whole: Callable[[Column], Column]) -> Column:
    """Values on the largest power of ten within `grain`; left alone where there is none."""
    digits = -np.floor(np.log10(grain))
    scale = 10.0 ** np.abs(digits)
    short = np.where(digits > 0, whole(values * scale) / scale, whole(values / scale) * scale)
    return np.where(np.isfinite(short), short + 0.0, values)


def _vocabulary(feature: Feature, values: Column, ranked: Column, table: Table) -> Vocabulary:
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]) & ~np.isnan(ranked))
    counts = np.diff(starts, append=np.count_nonzero(~np.isnan(ranked)))
    # Among a few symbols even one seen once is worth a bin; among many, only those that recur.
    least = 1 if _is_coded(feature) and len(starts) <= 16 else 3
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]
    words = ranked[np.sort(starts[commonest[:_MAX_VOCABULARY]])]
    grid = Vocabulary(
        [feature], len(words) + 2, words, table.labels if _is_coded(feature) else None
    )
    if isinstance(feature, Pattern):
        order = np.argsort(values)
        runs = order[values[order].searchsorted(words)]
        grid.examples = np.array([part.values(table)[runs] for part in feature.parts])
    return grid
