"""Exact confidence bounds, from the counts of one event on two inputs. Claims are built on these.

A fair coin picks the input of each run. Among the runs that land in the event, the number from the
first input is then binomial with rate p / (p + q), so the logit of one Clopper-Pearson bound is
an exact bound on ln(p / q). A claim that is no function of that ratio bounds p and q apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

_WIDEST_LOGIT, _BISECTIONS = 745.0, 62


@dataclass(frozen=True)
class Counts:
    """Runs on each input, and how many of them fell in the event."""

    first_hits: int = 0
    first_runs: int = 0
    second_hits: int = 0
    second_runs: int = 0

    @property
    def runs(self) -> int:
        return self.first_runs + self.second_runs

    @property
    def is_possible(self) -> bool:
        return 0 <= self.first_hits <= self.first_runs and 0 <= self.second_hits <= self.second_runs

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.first_hits + other.first_hits,
            self.first_runs + other.first_runs,
            self.second_hits + other.second_hits,
            self.second_runs + other.second_runs,
        )

    def reversed(self) -> Counts:
        """With the two inputs swapped."""
        return Counts(self.second_hits, self.second_runs, self.first_hits, self.first_runs)

    def thinned(self, spread: float) -> Counts:
        """The counts that `spread` times fewer runs would give, rounded against an accusation."""
        if spread == 1:
            return self
        return Counts(
            math.floor(self.first_hits / spread),
            math.ceil(self.first_runs / spread),
            math.ceil(self.second_hits / spread),
            math.ceil(self.second_runs / spread),
        )


def last_where(holds: Callable[[Any], Any], low: Any = -_WIDEST_LOGIT, high: Any = None) -> Any:
    """The last point at which a condition holds, by bisection; never a point past it."""
    high = -low if high is None else high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        inside = holds(middle)
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return low


def rate_lower(hits: float, runs: float, alpha: float) -> float:
    """One-sided Clopper-Pearson lower bound on a binomial rate."""
    if hits <= 0:
        return 0.0
    shape = hits, runs - hits + 1
    rate = special.betaincinv(*shape, alpha)
    # SciPy's inverses are far off at some counts, such as 1,000 in 10^9. The tails are right.
    if not math.isclose(special.betainc(*shape, rate), alpha, rel_tol=1e-6):
        rate = special.expit(
            last_where(lambda x: special.betainc(*shape, special.expit(x)) <= alpha)
        )
    return float(rate)


def rate_upper(hits: float, runs: float, alpha: float) -> float:
    """One-sided Clopper-Pearson upper bound on a binomial rate."""
    if hits >= runs:
        return 1.0
    shape = hits + 1, runs - hits
    rate = special.betainccinv(*shape, alpha)
    if not math.isclose(special.betaincc(*shape, rate), alpha, rel_tol=1e-6):
        rate = special.expit(
            -last_where(lambda x: special.betaincc(*shape, special.expit(-x)) <= alpha)
        )
    return float(rate)


def log_ratio_lower(first_hits: int, second_hits: int, alpha: float) -> float:
    """Lower bound on ln(p / q), for runs whose input a fair coin chose."""
    # The second input's share is the small one, so working from it keeps the precision.
    share = rate_upper(second_hits, first_hits + second_hits, alpha)
    return -float(special.logit(share))


def rates_apart(counts: Counts, alpha: float) -> tuple[float, float]:
    """A lower bound on p and an upper bound on q, which hold together."""
    return (
        rate_lower(counts.first_hits, counts.first_runs, alpha / 2),
        rate_upper(counts.second_hits, counts.second_runs, alpha / 2),
    )
