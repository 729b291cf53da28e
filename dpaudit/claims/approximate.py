"""Approximate differential privacy: p <= exp(epsilon) q + delta for every event."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dpaudit.claims.claim import Hits
from dpaudit.claims.pure import PureDP, smoothed
from dpaudit.core.bounds import Counts, rate_lower, rate_upper, rates_apart
from dpaudit.outputs.parts import Column

_TWO_INTERVALS = 1.25
"""Two separate intervals give up about this many times the standard errors of one."""


@dataclass(frozen=True)
class ApproximateDP(PureDP):
    """The bound is on ln((p - delta) / q). That is no function of p / q, so each is bounded."""

    delta: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.delta < 1:
            raise ValueError(f"delta must be at least 0 and below 1, got {self.delta:g}")

    def __str__(self) -> str:
        return f"{super().__str__()}, delta = {self.delta:g}"

    @property
    def slack(self) -> float:
        return self.delta

    def lower_bound(self, counts: Counts, alpha: float) -> float:
        first, second = rates_apart(counts, alpha)
        return math.log((first - self.delta) / second) if first - self.delta > second else 0.0

    def upper_bound(self, counts: Counts, alpha: float) -> float:
        first = rate_upper(counts.first_hits, counts.first_runs, alpha / 2) - self.delta
        second = rate_lower(counts.second_hits, counts.second_runs, alpha / 2)
        if first <= second:
            return 0.0
        return math.log(first / second) if second > 0 else math.inf

    def allowance(self) -> str:
        return f"{super().allowance()}, plus delta = {self.delta:g}"

    def recipe(self, counts: Counts) -> list[str]:
        upper = f"beta.isf(alpha / 2, second + 1, {counts.second_runs} - second)"
        return [
            f"p = beta.ppf(alpha / 2, first, {counts.first_runs} - first + 1)  # lower bound",
            f"q = {upper if counts.second_hits < counts.second_runs else 1.0}  # upper bound",
            f"print(log(max(1.0, (p - {self.delta!r}) / q)))",
        ]

    def _margin(self, alpha: float) -> float:
        return -_TWO_INTERVALS * float(special.ndtri(alpha / 2))


class DeltaAim(ApproximateDP):
    """Steers a search towards the event that needs the largest delta. It gives no verdict."""

    @property
    def limit(self) -> float:
        return self.delta

    def forecast(self, seen: Hits, caution: ArrayLike, runs: int, alpha: float) -> Column:
        more, fewer, each = smoothed(seen)
        errors = np.asarray(caution) + self._margin(alpha) * np.sqrt(each * (2 / max(runs, 2)))
        error = np.sqrt(more + self.allowed_ratio**2 * fewer)
        return np.asarray((more - self.allowed_ratio * fewer - errors * error) / each)


def delta_lower(counts: Counts, alpha: float, epsilon: float) -> float:
    """Lower bound on p - exp(epsilon) q; it holds for every epsilon at once."""
    first, second = rates_apart(counts, alpha)
    if first == 0 or epsilon >= math.log(first / second):
        return 0.0
    return first - math.exp(epsilon) * second
