"""Features cut into bins, so that events can be learned from histograms."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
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
        levels = np.clip(values - self.lowest[:, None], 0, top)
        return np.fmin(levels, top + 1).astype(np.uint8)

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
    labels: Sequence[str] | None = None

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
        labels = () if self.labels is None else tuple(self.labels[b] for b in bins)
        return Among(self.features[row], values, negated, labels)

    def is_ordered(self, row: int) -> bool:
        return False


def fit_grids(features: Sequence[Feature], table: Table) -> list[tuple[Grid, Column]]:
    """Grids for the features that vary in `table`, each with the bins of the table's runs.

    The first half of the table's runs is of one input, and the second of the other.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        columns = [feature.values(table) for feature in features]
    narrow = [i for i, column in enumerate(columns) if column.dtype == np.uint8]
    wide = [i for i, column in enumerate(columns) if column.dtype != np.uint8]
    fitted = []
    for group in filter(None, (narrow, wide)):
        values = np.array([columns[i] for i in group])
        fitted += _fit_block([features[i] for i in group], values, table)
    return fitted


def _fit_block(features: list[Feature], values: Column, table: Table) -> list[tuple[Grid, Column]]:
    fitted: list[tuple[Grid, Column]] = []

    def add(grid: Grid, rows: Column | list[int]) -> None:
        fitted.append((grid, grid.encode(values if len(rows) == len(values) else values[rows])))

    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    if values.dtype == np.uint8:
        varies, whole = high > low, high < 254
        low = np.zeros(len(values))
    else:
        values = values.astype(np.float64, copy=False)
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
            words = _common(ranked[place, 2:][repeats[place]])
            labels = _labels(features[row], words, values[row], table)
            add(Vocabulary([features[row]], len(words) + 2, words, labels), [row])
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
    ends = [inner_low, np.nextafter(inner_high, np.inf)]
    edges = np.sort(np.column_stack([_rounded(edges), *ends]), axis=1)
    # A repeated edge is a value with mass of its own, and gets a bin to itself.
    repeated = edges[:, 1:] == edges[:, :-1]
    edges[:, 1:][repeated] = np.nextafter(edges[:, 1:][repeated], np.inf)
    return edges


def _rounded(edges: Column) -> Column:
    """Each edge with no more digits than its distance from its neighbours calls for."""
    with np.errstate(all="ignore"):
        gaps = np.diff(edges, axis=1)
        room = np.minimum(
            np.column_stack([gaps[:, :1], gaps]), np.column_stack([gaps, gaps[:, -1:]])
        )
        digits = -np.floor(np.log10(room / 2))
        scale = 10.0 ** np.abs(digits)
        short = np.where(
            digits > 0, np.round(edges * scale) / scale, np.round(edges / scale) * scale
        )
    return np.where(np.isfinite(short), short + 0.0, edges)


def _common(repeated: Column) -> Column:
    words, counts = np.unique(repeated, return_counts=True)
    return np.sort(words[np.argsort(-counts, kind="stable")[:_MAX_VOCABULARY]])


def _labels(feature: Feature, words: Column, values: Column, table: Table) -> Sequence[str] | None:
    if isinstance(feature, Pattern):
        order = np.argsort(values)
        examples = table.read_all(feature.parts)[:, order[values[order].searchsorted(words)]]
        return [_pattern_text(feature, example, table) for example in examples.T.tolist()] + [
            "",
            "",
        ]
    if _is_coded(feature):
        names = [table.labels.get(word, "a rare value") for word in words.tolist()]
        return [*names, "", "a number, a list or absent"]
    return None


def _pattern_text(pattern: Pattern, example: list[float], table: Table) -> str:
    names = (
        table.labels.get(value, "-") if part.aspect == "symbol" else wording.number(value)
        for part, value in zip(pattern.parts, example, strict=True)
    )
    return f"({', '.join(names)})"
