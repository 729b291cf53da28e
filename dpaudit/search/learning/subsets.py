"""Events on one feature that take more than one cut: a range, or a set of values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dpaudit.search.goal import Goal
from dpaudit.search.learning.evidence import Evidence, LearnedEvent
from dpaudit.search.learning.grids import Vocabulary


def uneven_features(evidence: Evidence, count: int) -> list[int]:
    """The features whose whole histograms differ most clearly between the inputs."""
    first, second = evidence.histogram.astype(np.float64)
    total, gap = first + second, first - second
    terms = np.array([np.sign(total), gap * gap / np.maximum(total, 1.0)])
    sums = np.add.reduceat(terms, evidence.cuts.firsts, axis=1).tolist()
    excess = {
        axis: (chi_square - used) / math.sqrt(2 * used + 1)
        for axis, (used, chi_square) in enumerate(zip(*sums, strict=True))
        if used > 2
    }
    return sorted((axis for axis in excess if excess[axis] > 2), key=lambda a: -excess[a])[:count]


@dataclass(frozen=True)
class Subsets:
    """Learns ranges and sets on the features of one pair."""

    evidence: Evidence
    goal: Goal
    chance: float
    cautions: Sequence[float]

    def best_range(self, axis: int, least: float) -> Iterator[LearnedEvent]:
        """For each caution, the best range of an ordered feature, if it may pass `least`."""
        evidence, goal, chance = self.evidence, self.goal, self.chance
        (grid, row), counts = evidence.axes[axis], evidence.counts(axis)
        if not grid.is_ordered(row) or len(seen := evidence.numbers_seen(axis)) < 4:
            return
        starts, stops = np.triu_indices(len(seen) - 1, 1)
        totals = counts.take(seen, axis=1).cumsum(axis=1, dtype=np.float64)
        first, second = totals.take(stops, axis=1) - totals.take(starts, axis=1)
        more, fewer = np.maximum(first, second), np.minimum(first, second)
        penalties = np.array([chance + 1, *(caution + 0.5 for caution in self.cautions)])
        sure, *forecasts = goal.forecast(more, fewer, evidence.each, penalties[:, None])
        for best in {int(forecast.argmax()) for forecast in forecasts}:
            if sure[best] > least:
                event = grid.span(row, int(seen[starts[best] + 1]), int(seen[stops[best]]))
                counted = int(more[best]), int(fewer[best]), evidence.each
                yield LearnedEvent(event, bool(second[best] > first[best]), *counted, chance + 1)

    def best_set(self, axis: int, least: float) -> Iterator[LearnedEvent]:
        """For each caution, the best set of a discrete feature's values, if it may pass `least`."""
        evidence, goal, chance = self.evidence, self.goal, self.chance
        (grid, row), counts = evidence.axes[axis], evidence.counts(axis)
        is_seen = np.logical_or(*counts)
        if isinstance(grid, Vocabulary):
            is_seen[-2] = False
        if len(seen := is_seen.nonzero()[0]) < 3:
            return
        counts = counts.take(seen, axis=1).astype(np.float64)
        # Each value's shift towards one input, shrunk by how much of all such shifts is chance.
        total, gap = np.add(*counts), np.subtract(*counts)
        signal = max(float((gap / total) @ gap) - len(seen), 1.0) / float(total.sum())
        rising = (gap / (total + 1 / signal)).argsort(kind="stable")
        orders = rising[::-1], rising
        sums = np.array([counts.take(orders[0], axis=1), counts[::-1].take(orders[1], axis=1)])
        more, fewer = sums.cumsum(axis=2).swapaxes(0, 1)
        penalty = chance + 1 if grid.is_ordered(row) else chance
        size = np.arange(1.0, len(seen) + 1)
        choice = size * np.log(len(seen) / size)
        for caution in self.cautions:
            penalties = np.sqrt(caution**2 + choice * (caution / chance))
            best = int(goal.forecast(more, fewer, evidence.each, penalties).argmax())
            side, last = divmod(best, len(seen))
            counted = int(more[side, last]), int(fewer[side, last]), evidence.each
            if last > 0 and (not grid.is_ordered(row) or goal.forecast(*counted, penalty) > least):
                event = grid.among(row, seen[orders[side][: last + 1]].tolist())
                bias = math.sqrt(chance**2 + (last + 1) * (1 + math.log(len(seen) / (last + 1))))
                yield LearnedEvent(event, bool(side), *counted, bias)
