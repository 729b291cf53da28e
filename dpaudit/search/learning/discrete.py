"""Features of whole-number parts. The first half of the runs is of one input."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dpaudit.events.features import Feature, Remainder, Switches, Tally, count_flags
from dpaudit.outputs.parts import Column, Part
from dpaudit.search import constants as const


def windows(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Counts of one value, and of switches, over the run of parts where the inputs differ most."""
    values = _telling_values(columns)
    flags = np.empty((len(values) + 1, *columns.shape), dtype=bool)
    for value, is_value in zip(values, flags, strict=False):
        np.equal(columns, value, out=is_value)
    flags[-1, 0] = False
    np.not_equal(columns[1:], columns[:-1], out=flags[-1, 1:])
    counts = count_flags(flags.reshape(len(flags), len(parts), 2, -1), axis=3)
    *tallies, switches = (parts[window] for window in _best_windows(counts.astype(np.float64)))
    for value, window in zip(values, tallies, strict=True):
        yield Tally(window, float(value), float(value))
    yield Switches(switches)


def agreement(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Whether two parts agree, for the two of which that depends most on the input."""
    runs = min(columns.shape[1] // 2, const.AGREEMENT_CELLS // len(parts) ** 2)
    if len(parts) > 2 and runs >= 32:
        ones, others = np.triu_indices(len(parts), 1)
        sides = columns.reshape(len(parts), 2, -1)[:, :, :runs]
        first, second = count_flags(sides[ones] == sides[others], axis=2).T.astype(np.float64)
        both = first + second
        strength = np.abs(first - second) / np.sqrt(both * (1 - both / (2 * runs)) + 1)
        if strength[best := strength.argmax()] > const.CLEAR_FEATURE:
            yield Switches((parts[ones[best]], parts[others[best]]))


def remainders(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Remainders of widely spread whole numbers, where they clearly depend on the input."""
    half = columns.shape[1] // 2
    runs = min(half, const.SAMPLED_RUNS)
    for part, column in zip(parts, columns, strict=True):
        sides = np.array([column[:runs], column[half : half + runs]])
        if np.abs(sides).max() < 2**53 and np.ptp(sides) > 32:
            for divisor in const.DIVISORS:
                residues = sides.astype(np.int64) % divisor
                first, second = (np.bincount(side, minlength=divisor) for side in residues)
                if (
                    np.abs(first - second) > const.CLEAR_FEATURE * np.sqrt(first + second + 1)
                ).any():
                    yield Remainder(part, divisor)
                    break


def _telling_values(columns: Column) -> list[int]:
    """The whole numbers whose counts over all parts differ most between the inputs."""
    sides = columns.reshape(len(columns), 2, -1)[:, :, :: max(1, columns.size >> 19)]
    low = 0
    if columns.dtype != np.uint8:
        low = int(np.clip(np.nan_to_num(np.fmin.reduce(columns[:, :64], axis=None)), -8, 0))
        sides = np.fmin(np.maximum(np.subtract(sides, low, dtype=float), 0), 255).astype(np.uint8)
    first, second = (np.bincount(sides[:, side].ravel(), minlength=256)[:255] for side in (0, 1))
    both = first + second
    strength = np.abs(first - second) / np.sqrt(both + 1.0)
    best = (-strength).argsort(kind="stable")[: 1 + (np.count_nonzero(both) > 2)]
    return [value + low for value in best.tolist()]


def _best_windows(counts: Column) -> Iterator[slice]:
    """For counts by kind, part and input: the two or more parts over which each kind differs most.

    The last kind is of switches into a part, so a window's first part adds none.
    """
    n_kinds, n_parts, _ = counts.shape
    sums = np.zeros((2, n_kinds, n_parts + 2))
    first, second = counts.transpose(2, 0, 1)
    np.cumsum([first - second, first + second], axis=2, out=sums[:, :, 1:-1])
    before = sums[:, :, :-1].copy()
    before[:, -1] = sums[:, -1, 1:]
    is_short = n_parts < const.MOST_WINDOW_ENDS
    starts, stops = np.triu_indices(n_parts + 1, 2) if is_short else _ends(sums[0])
    gap, total = sums.take(stops, axis=2) - before.take(starts, axis=2)
    for best in (gap * gap / (total + 1.0)).argmax(axis=1).tolist():
        yield slice(starts[best], stops[best])


def _ends(gaps: Column) -> tuple[Column, Column]:
    """Windows between a spread of places, and those where a running sum in `gaps` bends most."""
    last = gaps.shape[1] - 2
    bends = np.abs(np.diff(np.diff(gaps[:, :-1], axis=1), axis=1, prepend=0, append=0))
    sharpest = np.argsort(-bends, axis=1)[:, : const.MOST_WINDOW_ENDS // 3]
    sharpest[-1] = np.maximum(sharpest[-1] - 1, 0)
    ends = np.union1d(sharpest, [*range(0, last, last // (const.MOST_WINDOW_ENDS // 2)), last])
    starts, stops = (ends[places] for places in np.triu_indices(len(ends), 1))
    return starts[stops - starts > 1], stops[stops - starts > 1]
