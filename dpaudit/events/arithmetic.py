"""Features that do arithmetic on several parts. The first half of the runs is of one input."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dpaudit.events.counting import CLEAR, pairs_below
from dpaudit.events.features import Distance, Extreme, Feature, Linear, Product, Tally
from dpaudit.outputs.parts import Column, Part

_MAX_JOINT = 48
_MEDIAN_CELLS, _DISTANCE_CELLS = 1 << 11, 1 << 17


def features(parts: tuple[Part, ...], columns: Column, are_whole: bool) -> Iterator[Feature]:
    """Sums, extremes, and what the parts' means and correlations point to."""
    yield Linear(parts, (1.0,) * len(parts))
    yield from _of_order(parts, columns, are_whole)
    yield from _of_moments(parts, columns, are_whole)


def _of_order(parts: tuple[Part, ...], columns: Column, are_whole: bool) -> Iterator[Feature]:
    # Whole numbers above 1 may be rare, so all of them are looked at.
    if are_whole and not np.fmax.reduce(columns, axis=None) > 1:
        return
    sample = columns[:, :: max(1, min(columns.size // _MEDIAN_CELLS, columns.shape[1] // 16))]
    finite = np.sort(sample[np.isfinite(sample)])
    if not len(finite):
        return
    yield Extreme(parts, largest=True)
    yield Extreme(parts, largest=False)
    middle = _short(finite[len(finite) // 2], finite.std())
    yield Tally(parts, middle, None)
    sides = columns.reshape(len(parts), 2, -1)[:, :, : _DISTANCE_CELLS // len(parts)]
    distances = sides - middle
    if _differ(np.abs(distances, out=distances).sum(axis=0)) > CLEAR:
        yield Distance(parts, middle)


def _of_moments(parts: tuple[Part, ...], columns: Column, are_whole: bool) -> Iterator[Feature]:
    runs = columns.shape[1]
    sums = columns.reshape(len(parts), 2, -1).sum(axis=2, dtype=np.float64)
    if not math.isfinite(sums.sum()):
        columns = np.nan_to_num(columns, posinf=0, neginf=0).clip(-1e100, 1e100)
        sums = columns.reshape(len(parts), 2, -1).sum(axis=2)
    centres, shift = np.add(*sums.T) / runs, np.subtract(*sums.T) / runs
    numbers = columns - centres[:, None]
    scale = np.sqrt(np.vecdot(numbers, numbers) / runs)
    rows = [row for row, spread in enumerate(scale.tolist()) if 0 < spread < math.inf]
    if len(rows) > _MAX_JOINT:
        rows = sorted(rows[i] for i in np.argsort(-np.abs(shift / scale)[rows])[:_MAX_JOINT])
    if len(rows) < 2:
        return
    if len(rows) < len(parts):
        parts = tuple(parts[row] for row in rows)
        numbers, centres, shift, scale = numbers[rows], centres[rows], shift[rows], scale[rows]

    half = runs // 2
    units = half * scale * scale[:, None]
    first, second = (side @ side.T / units for side in (numbers[:, :half], numbers[:, half:]))
    correlation = (first + second) / 2
    yield from _partners(parts, correlation, half)
    if not are_whole:
        ones, others = pairs_below(len(parts))
        most = np.abs(first - second)[ones, others].argmax()
        one, other = ones[most], others[most]
        if _differ((numbers[one] * numbers[other]).reshape(2, -1)) > CLEAR + 1:
            x, y = (_short(centres[row], 10 * scale[row]) for row in (one, other))
            yield Product((parts[one], parts[other]), (x, y))
    yield from _discriminant(parts, correlation, shift / scale, scale, runs)


def _differ(sides: Column) -> float:
    """By how many standard errors the means of two rows differ."""
    runs = sides.shape[1]
    means = sides.sum(axis=1, keepdims=True) / runs
    deviations = (sides - means).ravel()
    return float(abs(means[0, 0] - means[1, 0]) * runs / np.sqrt(deviations @ deviations))


def _short(value: float, spread: float) -> float:
    """`value` to about a hundredth of `spread`."""
    return round(float(value), 2 - int(math.log10(spread)) if 0 < spread < math.inf else 6) + 0.0


def _partners(parts: tuple[Part, ...], correlation: Column, half: int) -> Iterator[Feature]:
    """The sum or difference of parts that share noise, in which it may cancel."""
    if len(parts) == 2:
        yield Linear(parts, (1.0, -1.0))
        return
    for row, earlier in enumerate(np.abs(correlation).tolist()[1:], start=1):
        if (closest := max(earlier[:row])) > max(0.5, 3 / half**0.5):
            partner = earlier.index(closest)
            sign = -math.copysign(1.0, correlation[row, partner])
            yield Linear((parts[row], parts[partner]), (1.0, sign))


def _discriminant(
    parts: tuple[Part, ...], correlation: Column, shift: Column, scale: Column, runs: int
) -> Iterator[Feature]:
    """The least-squares predictor of the input, on the parts that it clearly needs."""
    if runs < 8 * len(parts):
        return
    ridged = correlation + 1e-12 * np.eye(len(parts))
    inverse = np.linalg.inv(ridged)
    weights = inverse @ shift
    unexplained = max(1 - float(weights @ shift), 1e-12)
    t_values = np.abs(weights) * np.sqrt(runs / (unexplained * inverse.diagonal()))
    # Where many parts each lean a little, most small weights are real too.
    crowded = np.count_nonzero(t_values > 2) > len(parts) / 3
    needed = np.flatnonzero(t_values > (1 if crowded else 2.5))
    if len(needed) < 2:
        return
    chosen = tuple(parts[i] for i in needed)
    weights = np.linalg.solve(ridged[np.ix_(needed, needed)], shift[needed]) / scale[needed]
    weights /= weights[np.abs(weights).argmax()]
    if np.isfinite(weights).all():
        # Noise that nearly cancels needs every digit.
        least, *_, most = np.linalg.eigvalsh(ridged)
        exact = most > 1e3 * least
        yield Linear(chosen, tuple(weights.round(9 if exact else 2).tolist()))
        if (weights < 0).any() or len(needed) < len(parts):
            yield Linear(chosen, tuple(np.sign(weights).tolist()))
