"""Confidence bounds on a privacy loss, from the counts of one event on two inputs.

A fair coin picks the input of each run. Among the runs that land in the event, the number from the
first input is then binomial with rate p / (p + q), so the logit of one Clopper-Pearson bound is
an exact bound on ln(p / q). With delta > 0 the loss is ln((p - delta) / q), which is no function
of that rate, and p and q are bounded apart.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from scipy import special

_DETECTION_POWER = 0.9
_FEW_HITS = 5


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

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.first_hits + other.first_hits,
            self.first_runs + other.first_runs,
            self.second_hits + other.second_hits,
            self.second_runs + other.second_runs,
        )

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


def rate_lower(hits: float, runs: float, alpha: float) -> float:
    """One-sided Clopper-Pearson lower bound on a binomial rate."""
    return float(special.betaincinv(hits, runs - hits + 1, alpha)) if hits > 0 else 0.0


def rate_upper(hits: float, runs: float, alpha: float) -> float:
    """One-sided Clopper-Pearson upper bound on a binomial rate."""
    return float(special.betainccinv(hits + 1, runs - hits, alpha)) if hits < runs else 1.0


def log_ratio_lower(first_hits: int, second_hits: int, alpha: float) -> float:
    """Lower bound on ln(p / q), for runs whose input a fair coin chose."""
    # The second input's share is the small one, so working from it keeps the precision.
    share = rate_upper(second_hits, first_hits + second_hits, alpha)
    return -float(special.logit(share))


def epsilon_lower(counts: Counts, alpha: float, delta: float = 0.0) -> float:
    """Lower bound on ln((p - delta) / q), wrong with probability at most alpha; at least 0."""
    if delta == 0:
        return max(0.0, log_ratio_lower(counts.first_hits, counts.second_hits, alpha))
    first, second = _rates_apart(counts, alpha)
    return math.log((first - delta) / second) if first - delta > second else 0.0


def epsilon_upper(counts: Counts, alpha: float, delta: float = 0.0) -> float:
    """Upper bound on ln((p - delta) / q), wrong with probability at most alpha; at least 0."""
    if delta == 0:
        return max(0.0, -log_ratio_lower(counts.second_hits, counts.first_hits, alpha))
    first = rate_upper(counts.first_hits, counts.first_runs, alpha / 2)
    second = rate_lower(counts.second_hits, counts.second_runs, alpha / 2)
    if first - delta <= second:
        return 0.0
    return math.log((first - delta) / second) if second > 0 else math.inf


def delta_lower(counts: Counts, alpha: float, epsilon: float) -> float:
    """Lower bound on p - exp(epsilon) q; it holds for every epsilon at once."""
    first, second = _rates_apart(counts, alpha)
    if first == 0 or epsilon >= math.log(first / second):
        return 0.0
    return first - math.exp(epsilon) * second


def is_capped(counts: Counts) -> bool:
    """Whether the event is common on the first input and all but unseen on the second."""
    return counts.second_hits < _FEW_HITS and counts.first_hits >= 4 * _FEW_HITS


def power(counts: Counts, alpha: float, epsilon: float, delta: float, true_epsilon: float) -> float:
    """The chance of refuting `epsilon` with as many runs and hits, were the loss `true_epsilon`."""
    # No event can be more than certain on the first input.
    most_hits = counts.runs / 2 / special.expit(true_epsilon)
    hits = int(min(counts.first_hits + counts.second_hits, most_hits))
    if hits == 0:
        return 0.0
    # The most hits on the second input that still refute the claim, by bisection.
    refutes, fails = -1, hits + 1
    while fails - refutes > 1:
        middle = (refutes + fails) // 2
        first_hits = min(hits - middle, counts.first_runs)
        trial = Counts(first_hits, counts.first_runs, middle, counts.second_runs)
        if epsilon_lower(trial, alpha, delta) > epsilon:
            refutes = middle
        else:
            fails = middle
    both_rates = 2 * hits / counts.runs
    if refutes < 0 or both_rates <= delta:
        return 0.0
    second_share = (1 - delta / both_rates) * special.expit(-true_epsilon)
    return float(special.betaincc(refutes + 1, hits - refutes, second_share))


def detectable_epsilon(counts: Counts, alpha: float, epsilon: float, delta: float) -> float:
    """The smallest loss that `power` puts at 90%; infinite if no loss would be shown so often."""
    missed, shown = epsilon, epsilon + 40.0
    if power(counts, alpha, epsilon, delta, shown) < _DETECTION_POWER:
        return math.inf
    for _ in range(32):
        middle = (missed + shown) / 2
        if power(counts, alpha, epsilon, delta, middle) < _DETECTION_POWER:
            missed = middle
        else:
            shown = middle
    return shown


def _rates_apart(counts: Counts, alpha: float) -> tuple[float, float]:
    return (
        rate_lower(counts.first_hits, counts.first_runs, alpha / 2),
        rate_upper(counts.second_hits, counts.second_runs, alpha / 2),
    )
