"""The counts by which estimates and pairs are judged, and their forecasts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from dpaudit.outputs.parts import Column
from dpaudit.search import constants as const
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.goal import Goal


class EstimateTable:
    """One entry an estimate: the hits and runs that judge it, and the caution they need."""

    def __init__(self, table: Column, goal: Goal) -> None:
        self.table, self.goal = table, goal
        self.more, self.fewer, self.each, self.penalty, unbiased = table
        self.counts = table[:3]
        """The rows `more`, `fewer` and `each`."""
        self.unbiased = unbiased > 0
        """Whether the counts come from runs made after the event was chosen."""

    @property
    def rates(self) -> Column:
        return np.asarray(self.more / np.maximum(self.each, 1.0))

    def forecast(self, caution: Column | float = 0.0) -> Column:
        forecast = self.goal.forecast(self.more, self.fewer, self.each, self.penalty + caution)
        return np.where(self.each > 0, forecast, -1e6)

    def forecasts(self, *cautions: Column | float) -> Column:
        """One row of forecasts for each caution."""
        rows = np.array([np.broadcast_to(caution, self.each.shape) for caution in cautions])
        return self.forecast(rows)

    def noise_caution(self) -> Column:
        """Of many noisy estimates one is lucky: more caution, where noise outweighs gains."""
        more, fewer = 1.0 / (self.counts[:2] + 1.0)
        error = np.sqrt(more + fewer)
        leak = np.log(fewer / more) - 3.0 * error
        gain = np.minimum(np.maximum(leak, max(min(self.goal.claim.typical_loss, 1.0), 0.15)), 1.0)
        return np.asarray(np.minimum(error / (const.USUAL_GAIN * gain), const.MOST_NOISE_CAUTION))

    def counting_caution(self) -> Column:
        """The caution that holds even for the luckiest of a pair's dozen estimates."""
        return np.maximum(self.noise_caution() + const.SLIGHT_CAUTION, const.COUNTING_CAUTION)

    def take(self, entries: Column | Sequence[int]) -> EstimateTable:
        return EstimateTable(self.table.take(entries, axis=1), self.goal)


def alike(one: Column, other: Column) -> Column:
    """Whether two sets of `EstimateTable.counts` show the same rates."""
    mine, theirs = np.maximum(one[2], 1.0), np.maximum(other[2], 1.0)
    gaps = one[:2] / mine - other[:2] / theirs
    more, fewer = gaps * gaps * (mine * theirs) < const.SIMILAR_MARGIN**2 * (
        one[:2] + other[:2] + 1.0
    )
    return np.asarray(more & fewer)


def of_estimates(estimates: Sequence[Estimate], goal: Goal, cautious: bool) -> EstimateTable:
    """Judge each estimate on later runs, or on those that it was learned from, less their bias."""
    entries: list[tuple[float, ...]] = []
    biased: list[tuple[float, ...]] = []
    owners = []
    for index, estimate in enumerate(estimates):
        entries.append((estimate.more, estimate.fewer, estimate.each, estimate.penalty / 2, True))
        seen = estimate.learned
        if seen and seen.each > estimate.each:
            penalty = estimate.penalty + max(seen.bias - 0.5, 0)
            entry = seen.more, seen.fewer, seen.each, penalty, False
            if estimate.each:
                biased.append(entry)
                owners.append(index)
            else:
                entries[index] = entry
    both = EstimateTable(np.array(entries + biased, dtype=float).T, goal)
    if not biased:
        return both
    values = both.forecast(
        both.noise_caution() + const.SLIGHT_CAUTION if cautious else const.SLIGHT_CAUTION
    ).tolist()
    chosen = list(range(len(estimates)))
    for place, owner in enumerate(owners, start=len(estimates)):
        chosen[owner] = place if values[place] > values[owner] else owner
    return both.take(chosen)


def of_candidates(candidates: Sequence[Candidate], goal: Goal, cautious: bool) -> EstimateTable:
    """The entry of each candidate's best estimate; of equals, the newest."""
    rows = of_estimates([estimate for c in candidates for estimate in c.estimates], goal, cautious)
    values = rows.forecast(rows.counting_caution() if cautious else const.SLIGHT_CAUTION).tolist()
    spans = pairwise([0, *accumulate(len(candidate.estimates) for candidate in candidates)])
    return rows.take([max(reversed(range(*span)), key=values.__getitem__) for span in spans])
