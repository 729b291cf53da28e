"""Choosing the bins of each feature from a sample of its values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from dpaudit.events.features import Feature, Pattern
from dpaudit.events.grids import Grid, Levels, Quantiles, Vocabulary, is_coded, is_nominal
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table

_MAX_LEVELS = 128
_MAX_VOCABULARY = 4096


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
        whole &= [not is_coded(feature) for feature in features]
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
    ordered = np.array([not is_nominal(features[i]) for i in rows])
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
    least = 1 if is_coded(feature) and len(starts) <= 16 else 3
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]
    words = ranked[np.sort(starts[commonest[:_MAX_VOCABULARY]])]
    grid = Vocabulary([feature], len(words) + 2, words, table.labels if is_coded(feature) else None)
    if isinstance(feature, Pattern):
        order = np.argsort(values)
        runs = order[values[order].searchsorted(words)]
        grid.examples = np.array([part.values(table)[runs] for part in feature.parts])
    return grid
