"""Features that do arithmetic on several parts. The first half of the runs is of one input."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dpaudit.events.features import Distance, Extreme, Feature, Linear, Product, Tally
from dpaudit.outputs.parts import Column, Part
from dpaudit.search import constants as const

_HUGE = 1e100
"""Past this, squares and rounding may overflow."""


def features(
    parts: tuple[Part, ...], columns: Column, are_whole: bool, thorough: bool
) -> Iterator[Feature]:
    """Sums, extremes, and what the parts' means and correlations point to."""
    if len(parts) == 1:
        yield from _around_the_middle(parts, columns, pools=False)
        return
    moments = _Moments(parts, columns)
    # A sum would only dilute a shift that sits in one part. Extremes may still show rare outliers.
    pools = thorough or not moments.has_lone_shift()
    if pools:
        yield Linear(parts, (1.0,) * len(parts))
    # Whole numbers above 1 may be rare, so all of them are looked at.
    if not are_whole or np.fmax.reduce(columns, axis=None) > 1:
        yield Extreme(parts, largest=True)
        yield Extreme(parts, largest=False)
        yield from _around_the_middle(parts, columns, pools)
    if len(moments.parts) > 1:
        yield from [] if are_whole else moments.product()
        yield from [*moments.partners(), *moments.discriminant()] if pools else []


def _around_the_middle(parts: tuple[Part, ...], columns: Column, pools: bool) -> Iterator[Feature]:
    sample = columns[:, :: max(1, min(columns.size // const.MEDIAN_CELLS, columns.shape[1] // 16))]
    finite = np.sort(sample[np.isfinite(sample)])
    if not len(finite):
        return
    low, median, high = (float(finite[len(finite) * sixths // 6]) for sixths in (1, 3, 5))
    middle = _short(median, (high - low) / 2)
    if pools:
        yield Tally(parts, middle, None)
    distances = (
        columns.reshape(len(parts), 2, -1)[:, :, : const.DISTANCE_CELLS // len(parts)] - middle
    )
    if _differ(np.abs(distances, out=distances).sum(axis=0)) > const.CLEAR_FEATURE:
        yield Distance(parts, middle)


class _Moments:
    """Means and correlations of the parts that vary; of very many, those that differ most."""

    def __init__(self, parts: tuple[Part, ...], columns: Column) -> None:
        self.runs = runs = columns.shape[1]
        sums = columns.reshape(len(parts), 2, -1).sum(axis=2, dtype=np.float64)
        if not math.isfinite(sums.sum()):
            columns = np.nan_to_num(columns, posinf=0, neginf=0).clip(-_HUGE, _HUGE)
            sums = columns.reshape(len(parts), 2, -1).sum(axis=2)
        centres = np.add(*sums.T) / runs
        numbers = columns - centres[:, None]
        scale = np.sqrt(np.vecdot(numbers, numbers) / runs)
        shift = np.subtract(*sums.T) / (runs * scale)
        rows = [row for row, spread in enumerate(scale.tolist()) if 0 < spread < math.inf]
        if len(rows) > const.MOST_JOINT_PARTS:
            rows = sorted(
                rows[i] for i in np.argsort(-np.abs(shift[rows]))[: const.MOST_JOINT_PARTS]
            )
        if len(rows) < len(parts):
            parts = tuple(parts[row] for row in rows)
            numbers, centres, shift, scale = numbers[rows], centres[rows], shift[rows], scale[rows]
        self.parts, self.numbers, self.centres, self.scale = parts, numbers, centres, scale
        self.shift = shift
        """Each part's correlation with the input."""
        units = runs * scale * scale[:, None]
        first, second = (
            side @ side.T for side in (numbers[:, : runs // 2], numbers[:, runs // 2 :])
        )
        self.correlation, self.correlation_gap = (first + second) / units, (first - second) / units

    def has_lone_shift(self) -> bool:
        """Whether the mean of one part alone differs, and no parts share noise."""
        error = 1 / math.sqrt(self.runs)
        shifts: list[float] = np.abs(self.shift).tolist()
        runner_up, top = sorted([0.0, 0.0, *shifts])[-2:]
        if top < 2 * const.CLEAR_FEATURE * error or runner_up > 2.5 * error:
            return False
        shared = (
            np.abs(self.correlation[np.triu_indices(len(self.parts), 1)])
            > const.CLEAR_FEATURE * error
        )
        return not shared.any()

    def product(self) -> Iterator[Feature]:
        """The product of two parts whose correlation depends on the input."""
        ones, others = np.triu_indices(len(self.parts), 1)
        gaps = np.abs(self.correlation_gap[ones, others])
        one, other = ones[most := gaps.argmax()], others[most]
        if (
            _differ((self.numbers[one] * self.numbers[other]).reshape(2, -1))
            > const.CLEAR_FEATURE + 1
        ):
            x, y = (_short(self.centres[row], 10 * self.scale[row]) for row in (one, other))
            yield Product((self.parts[one], self.parts[other]), (x, y))

    def partners(self) -> Iterator[Feature]:
        """The sum or difference of parts that share noise, in which it may cancel."""
        parts = self.parts
        if len(parts) == 2:
            yield Linear(parts, (1.0, -1.0))
            return
        for row, earlier in enumerate(np.abs(self.correlation).tolist()[1:], start=1):
            if (closest := max(earlier[:row])) > max(0.5, 3 / math.sqrt(self.runs / 2)):
                partner = earlier.index(closest)
                sign = -math.copysign(1.0, self.correlation[row, partner])
                yield Linear((parts[row], parts[partner]), (1.0, sign))

    def discriminant(self) -> Iterator[Feature]:
        """The least-squares predictor of the input, on the parts that it clearly needs."""
        parts, shift = self.parts, self.shift
        if self.runs < 8 * len(parts):
            return
        ridged = self.correlation + 1e-12 * np.eye(len(parts))
        inverse = np.linalg.inv(ridged)
        weights = inverse @ shift
        unexplained = max(1 - float(weights @ shift), 1e-12)
        t_values = np.abs(weights) * np.sqrt(self.runs / (unexplained * inverse.diagonal()))
        # Where many parts each differ a little, most small weights are real too.
        crowded = np.count_nonzero(t_values > 2) > len(parts) / 3
        needed = (t_values > (1 if crowded else 2.5)).nonzero()[0]
        if len(needed) < 2:
            return
        chosen = tuple(parts[i] for i in needed)
        weights = np.linalg.solve(ridged[needed[:, None], needed], shift[needed])
        weights /= self.scale[needed]
        weights /= weights[np.abs(weights).argmax()]
        if np.isfinite(weights).all():
            # Noise that nearly cancels needs every digit.
            least, *_, most = np.linalg.eigvalsh(ridged)
            yield Linear(chosen, tuple(weights.round(9 if most > 1e3 * least else 2).tolist()))
            if (weights < 0).any() or len(needed) < len(parts):
                yield Linear(chosen, tuple(np.sign(weights).tolist()))


def _differ(sides: Column) -> float:
    """By how many standard errors the means of two rows differ. Their runs pair up by seed."""
    gaps = sides[0] - sides[1]
    return float(abs(gaps.mean()) * math.sqrt(len(gaps) - 1) / gaps.std())


def _short(value: float, spread: float) -> float:
    """`value` to about a hundredth of `spread`."""
    if abs(value) > _HUGE or not 0 < spread < _HUGE:
        return round(float(value), 6) + 0.0
    return round(float(value), 2 - int(math.log10(spread))) + 0.0
