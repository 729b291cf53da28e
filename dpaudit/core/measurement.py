"""What a count says of an event's rates p and q, whether or not its length was fixed.

A count that may stop at any time is scored against a prior, fixed before its first run. Under the
true rates, the prior's likelihood over theirs is a martingale of mean 1, so by Ville's inequality
it ever reaches 1 / alpha with probability at most alpha. Rates for which it has are ruled out. A
poor prior costs power, and nothing else.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from dpaudit.core.betting import Tangent
from dpaudit.core.bounds import Counts, last_where, rates_apart
from dpaudit.outputs.parts import Column

STEPS = 128
"""The curved edge of the region of rates is covered by a staircase of so many steps."""
_LARGEST_EXPONENT = 700

Bins = tuple[tuple[float, float, float], ...]
"""For each bin: a log-ratio that was guessed before the count, and its runs on either input."""


@dataclass(frozen=True)
class Measurement:
    """One event's counts, and the terms on which they were made."""

    counts: Counts
    alpha: float
    prior: Counts | None = None
    """For a count that could stop at any time: the hits and runs that its prior is worth."""
    bins: Bins = ()
    tangent: Tangent | None = None
    """For a short count: the line that it was aimed at, in place of the prior."""

    def reversed(self) -> Measurement:
        """With the two inputs swapped."""
        return Measurement(self.counts.reversed(), self.alpha, self.prior and self.prior.reversed())

    def corners(self) -> tuple[Column, Column]:
        """Points of which one has a lower p and a higher q than the truth, but for chance alpha."""
        if self.prior is None:
            first, second = rates_apart(self.counts, self.alpha)
            return np.array([first]), np.array([second])
        (hits, misses, one), (other_hits, other_misses, other) = (
            _scored(c.first_hits, c.first_runs, prior.first_hits, prior.first_runs)
            for c, prior in (
                (self.counts, self.prior),
                (self.counts.reversed(), self.prior.reversed()),
            )
        )
        # The two rates share one allowance of log-likelihood. Each corner takes a step too much.
        allowances = (one + other - math.log(self.alpha)) * np.arange(1, STEPS + 1) / STEPS
        return (
            special.expit(_lowest_logit(hits, misses, allowances)),
            special.expit(-_lowest_logit(other_misses, other_hits, allowances[::-1])),
        )

    def delta_lower(self, epsilons: Column) -> Column:
        """Lower bounds on p - exp(epsilon) q. They hold for every epsilon at once."""
        p, q = self.corners()
        ratios = np.exp(np.minimum(epsilons, _LARGEST_EXPONENT))[:, None]
        return np.asarray(np.maximum((p - ratios * q).min(axis=1), 0.0))

    def log_ratio_at_any_time(self) -> float:
        """Lower bound on ln(p / q), from the first input's share of the hits alone."""
        counts, prior = self.counts, self.prior or Counts()
        first, second, regret = _scored(
            counts.first_hits,
            counts.first_hits + counts.second_hits,
            prior.first_hits,
            prior.first_hits + prior.second_hits,
        )
        return float(_lowest_logit(first, second, regret - math.log(self.alpha)))


def _scored(hits: int, runs: int, prior_hits: int, prior_runs: int) -> tuple[int, int, float]:
    """Hits, misses, and by how much the best rate's log-likelihood passes the prior's."""
    misses, a, b = runs - hits, prior_hits + 0.5, prior_runs - prior_hits + 0.5
    mixed = special.betaln(a + hits, b + misses) - special.betaln(a, b)
    return hits, misses, _best_fit(hits, misses) - float(mixed)


def _best_fit(hits: int, misses: int) -> float:
    return sum(count * math.log(count / (hits + misses)) for count in (hits, misses) if count)


def _lowest_logit(hits: int, misses: int, allowance: Any) -> Any:
    """The logit of the lowest rate whose log-likelihood is within `allowance` of the best."""
    if not hits:
        return np.full(np.shape(allowance), -np.inf)
    least, best = _best_fit(hits, misses) - allowance, math.log(hits / misses) if misses else None
    return last_where(
        lambda x: hits * special.log_expit(x) + misses * special.log_expit(-x) < least, high=best
    )
