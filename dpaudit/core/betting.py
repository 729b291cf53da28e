"""A bound on p - slope q that holds at any time, for a short count that aims at one claim.

Every claim allows a convex set of rates (p, q), so it lies below each of its tangents. A run on the
first input multiplies a stake by 1 + bet (hit - p0), and one on the second by
1 - bet slope (hit - q0). Under a fair coin the mean factor is 1 + bet excess / 2, where the excess
is how far the true rates lie above the tangent. Divided by that, the stake is a martingale, and
Ville's inequality bounds the excess. Any line is valid; a tangent near the truth refutes soonest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from dpaudit.core.bounds import Counts, last_where
from dpaudit.outputs.parts import Column

BETS = 0.9 / 1.5 ** np.arange(24)
"""As shares of the largest that cannot go broke. The stake is split among them, by `WEIGHTS`."""
WEIGHTS = 1 / (1 + (np.arange(24) / 7) ** 8) + 0.03
_ZOOMS, _POINTS, _LEAST_LOGIT = 8, 65, -60.0


class Tangent(NamedTuple):
    """The line through the rates (p, q) on which p rises `slope` times as fast as q."""

    p: float
    q: float
    slope: float

    def excess_lower(self, counts: Counts, alpha: float) -> float:
        """Lower bound on how far the true p lies above this line."""
        p, q, slope = self
        unit = max(p, slope * (1 - q))
        bets = BETS / unit
        log_stakes = np.log(WEIGHTS / WEIGHTS.sum()) + (
            counts.first_hits * np.log1p(bets * (1 - p))
            + (counts.first_runs - counts.first_hits) * np.log1p(-bets * p)
            + counts.second_hits * np.log1p(-bets * slope * (1 - q))
            + (counts.second_runs - counts.second_hits) * np.log1p(bets * slope * q)
        )

        def is_ruled_out(excess: float) -> bool:
            divided = log_stakes - counts.runs * np.log1p(bets * excess / 2)
            return bool(np.logaddexp.reduce(divided) >= -math.log(alpha))

        return float(last_where(is_ruled_out, -2 * unit, 1 + slope))

    def least_above(self, excess: float, loss: Callable[[Column, Column], Column]) -> float:
        """The least loss of the rates that lie `excess` above this line, or higher."""
        start = self.p + excess - self.slope * self.q
        if start <= 0 or start + self.slope <= 1:
            return 0.0  # some of those rates have p at most q
        # The loss falls and then rises along a line, so its minimum lies beside the lowest point.
        low, high = _LEAST_LOGIT, special.logit(max((1 - start) / self.slope, 1e-25))
        for _ in range(_ZOOMS):
            logits = np.linspace(low, high, _POINTS)
            q = special.expit(logits)
            losses = loss(np.minimum(start + self.slope * q, 1.0), q)
            lowest = int(losses.argmin())
            low, high = logits[max(lowest - 1, 0)], logits[min(lowest + 1, _POINTS - 1)]
        return float(losses.min())
