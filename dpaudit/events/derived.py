"""Which features are worth deriving from the parts of some outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dpaudit.events.features import (
    Distance,
    Extreme,
    Feature,
    Linear,
    Pattern,
    Product,
    Remainder,
    Switches,
    Tally,
)
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table

_MAX_JOINT = 48
_MAX_PATTERN = 32
_MAX_WINDOW_ENDS = 48
_SAMPLED_RUNS = 2048
_AGREEMENT_CELLS = 1 << 20
_CLEAR = 3.5
"""Standard errors by which a costly feature must differ between the inputs, to be derived."""


def features_of(table: Table, thorough: bool, float_bits: bool) -> list[Feature]:
    """The table's parts, and what may tell its first half of runs from its second."""
    parts = table.parts
    sample = table.columns[:, :: max(1, table.size // _SAMPLED_RUNS)]
    discrete = np.ones(len(parts), dtype=bool)
    if sample.dtype.kind == "f":
        discrete &= ~(sample > np.floor(sample)).any(axis=1)
    aspects = np.array([part.aspect for part in parts])
    levels = np.flatnonzero(discrete & ((aspects == "value") | (aspects == "action")))
    numbers = np.flatnonzero(aspects == "value")

    features: list[Feature] = list(parts)
    if len(levels) > 1:
        features += _windows(*_select(table, levels))
        features += _agreement(*_select(table, levels))
    if sample.dtype.kind == "f":
        wide = np.flatnonzero(discrete & ((aspects == "value") | (aspects == "last digits")))
        features += _remainders(*_select(table, wide[:8]))
    if len(numbers) > 1:
        with np.errstate(all="ignore"):
            features += _arithmetic(*_select(table, numbers), bool(discrete[numbers].all()))
    if 1 < discrete.sum() <= _MAX_PATTERN and (thorough or not table.spans):
        features.append(Pattern(tuple(parts[i] for i in np.flatnonzero(discrete))))
    if float_bits:
        features += [Part(parts[i].path, "grain") for i in numbers[:_MAX_JOINT]]
    return features


def _select(table: Table, rows: Column) -> tuple[tuple[Part, ...], Column]:
    if len(rows) == len(table.parts):
        return table.parts, table.columns
    return tuple(table.parts[i] for i in rows), table.columns[rows]


def _windows(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Counts of one value, and of switches, over the run of parts where the inputs differ most."""
    half = columns.shape[1] // 2
    for value in _telling_values(columns, half):
        start, stop = _best_window(columns == value, half, shortest=2)
        yield Tally(parts[start:stop], float(value), float(value))
    start, stop = _best_window(columns[1:] != columns[:-1], half, shortest=1)
    yield Switches(parts[start : stop + 1])


def _agreement(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Whether two parts agree, for the two of which that depends most on the input."""
    half = columns.shape[1] // 2
    runs = min(half, _AGREEMENT_CELLS // len(parts) ** 2)
    if len(parts) > 2 and runs >= 32:
        first, second = (
            (side[:, None] == side).view(np.uint8).sum(axis=2, dtype=np.int32)
            for side in (columns[:, :runs], columns[:, half : half + runs])
        )
        both = first + second
        strength = np.abs(first - second) / np.sqrt(both * (1 - both / (2 * runs)) + 1)
        one, other = sorted(divmod(int(strength.argmax()), len(parts)))
        if strength[one, other] > _CLEAR:
            yield Switches((parts[one], parts[other]))


def _remainders(parts: tuple[Part, ...], columns: Column) -> Iterator[Feature]:
    """Remainders of widely spread whole numbers, where they clearly depend on the input."""
    half = columns.shape[1] // 2
    runs = min(half, _SAMPLED_RUNS)
    for part, column in zip(parts, columns, strict=True):
        sides = np.array([column[:runs], column[half : half + runs]])
        if np.abs(sides).max() < 2**53 and np.ptp(sides) > 32:
            for divisor in (2, 3, 5, 4, 10, 16):
                residues = sides.astype(np.int64) % divisor
                first, second = (np.bincount(side, minlength=divisor) for side in residues)
                if (np.abs(first - second) > _CLEAR * np.sqrt(first + second + 1)).any():
                    yield Remainder(part, divisor)
                    break


def _telling_values(columns: Column, half: int) -> Sequence[int]:
    """The whole numbers whose counts over all parts differ most between the inputs."""
    step = max(1, columns.size >> 19)
    sides = [columns[:, :half:step], columns[:, half::step]]
    low = int(np.clip(np.nan_to_num(np.fmin.reduce(columns[:, :64], axis=None)), -8, 0))
    if columns.dtype.kind == "f":
        sides = [np.fmin(np.clip(side - low, 0, 255), 255).astype(np.uint8) for side in sides]
    elif columns.dtype != np.uint8:
        sides = [np.clip(side.astype(np.int32) - low, 0, 255) for side in sides]
    first, second = (np.bincount(side.ravel(), minlength=256)[:255] for side in sides)
    strength = np.abs(first - second) / np.sqrt(first + second + 1)
    best = np.argsort(-strength, kind="stable")[: 1 + (np.count_nonzero(first + second) > 2)]
    return [int(value) + low for value in best]


def _best_window(flags: Column, half: int, shortest: int) -> tuple[int, int]:
    counts = flags.view(np.uint8).reshape(len(flags), 2, half).sum(axis=2, dtype=np.int32)
    ends = np.arange(len(flags) + 1)
    if len(ends) > _MAX_WINDOW_ENDS:
        # Keep the places where the difference between the inputs moves most, and both extremes.
        moves = np.abs(np.diff(counts[:, 0] - counts[:, 1], prepend=0, append=0))
        spread = ends[:: len(ends) // (_MAX_WINDOW_ENDS // 2)]
        ends = np.union1d(np.argsort(-moves)[: _MAX_WINDOW_ENDS // 2], [*spread, len(flags)])
    sums = np.zeros((len(flags) + 1, 2))
    sums[1:] = counts.cumsum(axis=0)
    gap, total = sums[ends, 0] - sums[ends, 1], sums[ends].sum(axis=1)
    strength = np.abs(gap - gap[:, None]) / np.sqrt(np.abs(total - total[:, None]) + 1)
    strength[ends - ends[:, None] < shortest] = -1
    start, stop = divmod(int(strength.argmax()), len(ends))
    return int(ends[start]), int(ends[stop])


def _arithmetic(parts: tuple[Part, ...], columns: Column, discrete: bool) -> Iterator[Feature]:
    yield Linear(parts, (1.0,) * len(parts))
    sample = columns[:, :: max(1, columns.size // (8 * _SAMPLED_RUNS))]
    finite = sample[np.isfinite(sample)]
    if len(finite) and (not discrete or finite.max() > 1):
        yield Extreme(parts, largest=True)
        yield Extreme(parts, largest=False)
        middle = _short(np.partition(finite, len(finite) // 2)[len(finite) // 2], finite.std())
        yield Tally(parts, middle, None)
        half = columns.shape[1] // 2
        runs = min(half, _AGREEMENT_CELLS // 8 // len(parts))
        distances = (np.abs(columns[:, at : at + runs] - middle).sum(axis=0) for at in (0, half))
        if _differ(*distances) > _CLEAR:
            yield Distance(parts, middle)

    numbers = columns.astype(np.float64)
    if not np.isfinite(numbers.sum()):
        numbers = np.nan_to_num(numbers, copy=False, posinf=0, neginf=0).clip(-1e100, 1e100)
    half = numbers.shape[1] // 2
    centres = numbers.mean(axis=1)
    numbers -= centres[:, None]
    shift = numbers[:, :half].mean(axis=1)
    scale = np.sqrt(np.einsum("ij,ij->i", numbers, numbers) / (2 * half))
    rows = np.flatnonzero((scale > 0) & np.isfinite(scale))
    if len(rows) > _MAX_JOINT:
        rows = np.sort(rows[np.argsort(-np.abs(shift / scale)[rows])[:_MAX_JOINT]])
    if len(rows) > 1:
        numbers = numbers if len(rows) == len(parts) else numbers[rows]
        units = half * np.outer(scale[rows], scale[rows])
        first, second = (side @ side.T / units for side in (numbers[:, :half], numbers[:, half:]))
        correlation = (first + second) / 2
        chosen = tuple(parts[i] for i in rows)
        yield from _partners(chosen, correlation, half)
        one, other = divmod(int(np.abs(np.triu(first - second, 1)).argmax()), len(rows))
        products = numbers[one] * numbers[other]
        if one != other and not discrete and _differ(products[:half], products[half:]) > _CLEAR + 1:
            x, y = (_short(centres[rows[i]], 10 * scale[rows[i]]) for i in (one, other))
            yield Product((chosen[one], chosen[other]), (x, y))
        yield from _discriminant(chosen, correlation, (shift / scale)[rows], scale[rows], 2 * half)


def _differ(first: Column, second: Column) -> float:
    """By how many standard errors the means of two samples differ."""
    return float(
        abs(first.mean() - second.mean()) / np.sqrt((first.var() + second.var()) / len(first))
    )


def _short(value: float, spread: float) -> float:
    """`value` to about a hundredth of `spread`."""
    return round(float(value), 2 - int(np.log10(spread)) if 0 < spread < np.inf else 6) + 0.0


def _partners(parts: tuple[Part, ...], correlation: Column, half: int) -> Iterator[Feature]:
    """The sum or difference of parts that share noise, in which it may cancel."""
    if len(parts) == 2:
        yield Linear(parts, (1.0, -1.0))
        return
    earlier = np.abs(np.tril(correlation, -1))
    for row, partner in enumerate(earlier.argmax(axis=1).tolist()):
        if earlier[row, partner] > max(0.5, 3 / half**0.5):
            sign = -float(np.sign(correlation[row, partner]))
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
    t_values = weights * np.sqrt(runs / (unexplained * np.diag(inverse)))
    # Where many parts each lean a little, most small weights are real too.
    crowded = np.count_nonzero(np.abs(t_values) > 2) > len(parts) / 3
    needed = np.flatnonzero(np.abs(t_values) > (1 if crowded else 2.5))
    if len(needed) < 2:
        return
    chosen = tuple(parts[i] for i in needed)
    weights = np.linalg.solve(ridged[np.ix_(needed, needed)], shift[needed]) / scale[needed]
    weights /= weights[np.abs(weights).argmax()]
    if np.isfinite(weights).all():
        # Noise that nearly cancels needs every digit.
        exact = np.linalg.cond(ridged) > 1e3
        yield Linear(chosen, tuple(weights.round(9 if exact else 2).tolist()))
        if (weights < 0).any() or len(needed) < len(parts):
            yield Linear(chosen, tuple(np.sign(weights).tolist()))
