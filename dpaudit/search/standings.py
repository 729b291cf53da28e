"""The counts by which estimates and pairs are judged, and what they promise."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from dpaudit.outputs.parts import Column
from dpaudit.search.candidates import Candidate, Estimate, Standing
from dpaudit.search.goal import Goal

_SURE = 2.0
"""The least caution, in standard errors, behind an event that is counted."""
_ALIKE = 2.5
"""Candidates whose rates are within this many standard errors look alike."""
_USUAL_GAIN = 0.15
"""By about this share the leaks of good pairs and events differ."""


class Standings:
    """One entry an estimate: the hits and runs that judge it, and the caution they need."""

    def __init__(self, table: Column, goal: Goal) -> None:
        self.table, self.goal = table, goal
        self.more, self.fewer, self.each, self.doubt, fair = table
        self.counts = table[:3]
        """The rows `more`, `fewer` and `each`."""
        self.fair = fair > 0
        """Whether its choice has not flattered the counts."""

    @property
    def rates(self) -> Column:
        return np.asarray(self.more / np.maximum(self.each, 1.0))

    def promise(self, caution: Column | float = 0.0) -> Column:
        promise = self.goal.forecast(self.more, self.fewer, self.each, self.doubt + caution)
        return promise if self.each.all() else np.where(self.each > 0, promise, -1e6)

    def promises(self, *cautions: Column | float) -> Column:
        """One row a caution; far quicker than asking for each."""
        rows = np.empty((len(cautions), len(self.each)))
        for row, caution in zip(rows, cautions, strict=True):
            row[:] = caution
        return self.promise(rows)

    def wariness(self) -> Column:
        """Of many noisy estimates one is lucky: more caution, where noise outweighs gains."""
        more, fewer = 1.0 / (self.counts[:2] + 1.0)
        error = np.sqrt(more + fewer)
        leak = np.log(fewer / more) - 3.0 * error
        gain = np.minimum(np.maximum(leak, max(min(self.goal.claim.typical_loss, 1.0), 0.15)), 1.0)
        return np.asarray(np.minimum(error / (_USUAL_GAIN * gain), 2.0))

    def sureness(self) -> Column:
        """The caution that holds even for the luckiest of a pair's dozen estimates."""
        return np.maximum(self.wariness() + 0.25, _SURE)

    def take(self, entries: Column | Sequence[int]) -> Standings:
        return Standings(self.table.take(entries, axis=1), self.goal)


def alike(one: Column, other: Column) -> Column:
    """Whether two sets of `Standings.counts` show the same rates."""
    mine, theirs = np.maximum(one[2], 1.0), np.maximum(other[2], 1.0)
    gaps = one[:2] / mine - other[:2] / theirs
    more, fewer = gaps * gaps * (mine * theirs) < _ALIKE**2 * (one[:2] + other[:2] + 1.0)
    return np.asarray(more & fewer)


def of_estimates(estimates: Sequence[Estimate], goal: Goal, wary: bool) -> Standings:
    """Judge each estimate by its fair measure, or by the runs it came from less their bias."""
    entries: list[tuple[float, ...]] = []
    flattered: list[tuple[float, ...]] = []
    owners = []
    for index, estimate in enumerate(estimates):
        entries.append((estimate.more, estimate.fewer, estimate.each, estimate.intricacy / 2, True))
        seen = estimate.learned
        if seen and seen.each > estimate.each:
            doubt = estimate.intricacy + max(seen.bias - 0.5, 0)
            entry = seen.more, seen.fewer, seen.each, doubt, False
            if estimate.each:
                flattered.append(entry)
                owners.append(index)
            else:
                entries[index] = entry
    both = Standings(np.array(entries + flattered, dtype=float).T, goal)
    if not flattered:
        return both
    values = both.promise(both.wariness() + 0.25 if wary else 0.25).tolist()
    chosen = list(range(len(estimates)))
    for place, owner in enumerate(owners, start=len(estimates)):
        chosen[owner] = place if values[place] > values[owner] else owner
    return both.take(chosen)


def of_candidates(candidates: Sequence[Candidate], goal: Goal, wary: bool) -> Standings:
    """The entry of each candidate's best estimate. It stands until the candidate has more runs."""
    stale = [c for c in candidates if not _stands(c, goal, wary)]
    if stale:
        estimates = of_estimates(
            [estimate for candidate in stale for estimate in candidate.estimates], goal, wary
        )
        values = estimates.promise(estimates.sureness() if wary else 0.25).tolist()
        entries = estimates.table.T.tolist()
        stops = accumulate(len(candidate.estimates) for candidate in stale)
        for candidate, stop in zip(stale, stops, strict=True):
            best = max(
                range(stop - 1, stop - 1 - len(candidate.estimates), -1), key=values.__getitem__
            )
            candidate.standings[wary] = Standing(goal, candidate.each, entries[best])
    return Standings(np.array([c.standings[wary].entry for c in candidates]).T, goal)


def _stands(candidate: Candidate, goal: Goal, wary: bool) -> bool:
    known = candidate.standings.get(wary)
    return known is not None and (known.goal, known.each) == (goal, candidate.each)
