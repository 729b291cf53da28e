"""The guard on an audit's one assumption: that runs are independent.

Independent runs make an event's count in each call binomial. Noise that is shared within a call
spreads the counts wider than that, and noise that every call repeats leaves them too alike.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from dpaudit.errors import DependentRunsError
from dpaudit.outputs.parts import Column

_FALSE_ALARM = 1e-9
"""The chance that one of these tests refuses independent runs."""
_SUSPICION = 0.01
"""A spread this unlikely is no error, but the bound is widened to allow for it."""
_MAX_GROUPS = 1024
_FEWEST_HITS = 10


class CallCounts:
    """Runs and hits of one event on one input, call by call. Past a limit, calls share a slot."""

    def __init__(self) -> None:
        self._slots = np.zeros((_MAX_GROUPS, 2), dtype=np.int64)
        self._calls = 0

    def add(self, runs: int, hits: int) -> None:
        if runs:
            self._slots[self._calls % _MAX_GROUPS] += runs, hits
            self._calls += 1

    def spread(self, alpha: float) -> float:
        """By how much to thin the counts before a bound at level `alpha`: usually 1.

        Raises DependentRunsError if the counts cannot be those of independent runs.
        """
        runs, hits = self._slots[: self._calls].T
        freedom = len(runs) - 1
        if freedom < 3 or hits.sum() in (0, runs.sum()):
            return 1.0
        rate = hits.sum() / runs.sum()
        ratio = float(((hits - runs * rate) ** 2 / (runs * rate * (1 - rate))).sum() / freedom)
        scores = _normal_scores(runs, hits, rate)
        squares = float(scores @ scores)
        outlier = len(runs) * 2 * special.ndtr(-np.abs(scores).max())
        if min(special.chdtrc(freedom, squares), outlier) < _FALSE_ALARM:
            raise DependentRunsError(
                f"The runs are not independent: from call to call, an event's count varies "
                f"{ratio:.3g} times as much as it would for independent runs. Some noise is shared "
                "between the rows of a batch, the replicas of a learner, or successive calls. "
                "Draw fresh noise for each, from `rng`."
            )
        if special.chdtr(freedom, squares) < _FALSE_ALARM:
            raise DependentRunsError(
                "The runs are not independent: an event's count is nearly the same in every call. "
                "The subject repeats its noise, as when it seeds a generator of its own on each "
                "call. Draw all noise from `rng`."
            )
        too_few = min(hits.sum(), runs.sum() - hits.sum()) < _FEWEST_HITS
        if too_few or special.chdtrc(freedom, ratio * freedom) > _SUSPICION:
            return 1.0
        # The ratio is itself an estimate, which Student's quantile allows for.
        level = min(alpha, 0.25)
        return ratio * float(special.stdtrit(freedom, level) / special.ndtri(level)) ** 2


def _normal_scores(runs: Column, hits: Column, rate: float) -> Column:
    """Binomial counts as standard normals; spreading each count over its step makes that exact."""
    step = np.random.default_rng(int(hits.sum())).random(len(runs))

    def at_most(counts: Column, chance: float) -> Column:
        return np.where(counts < 0, 0.0, special.bdtr(np.maximum(counts, 0), runs, chance))

    below = (1 - step) * at_most(hits - 1, rate) + step * at_most(hits, rate)
    misses = runs - hits
    above = step * at_most(misses - 1, 1 - rate) + (1 - step) * at_most(misses, 1 - rate)
    tail = np.maximum(np.minimum(below, above), 1e-300)
    return np.where(below < above, 1, -1) * np.asarray(special.ndtri(tail))
