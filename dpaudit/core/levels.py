"""The level at which a count of fixed length matches one that could stop at any time.

No verdict reads it. A reader recomputes the bound at this level, and a pass works out at it how
large an excess it could have missed.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import replace

from dpaudit.core.bounds import Counts, last_where
from dpaudit.core.measurement import Measurement
from dpaudit.core.protocols import Refutable

_LEAST_LOG_LEVEL = -700


def fixed_level(claim: Refutable, measurement: Measurement, bound: float) -> float:
    """A level, at most the count's share, at which `claim.lower_bound` gives this bound."""
    if measurement.prior is None:
        return measurement.alpha
    level = _level_giving(claim, measurement, bound)
    if bound > 0:
        return level
    # Every lower level gives 0 too, and the highest would hide what stopping at any time costs.
    edge = _just_refuting(claim, measurement, measurement.prior)
    return min(level, _level_giving(claim, edge, claim.bound(edge)))


def _level_giving(claim: Refutable, measurement: Measurement, bound: float) -> float:
    def is_low_enough(log_level: float) -> bool:
        return claim.lower_bound(measurement.counts, math.exp(log_level)) <= bound

    if claim.lower_bound(measurement.counts, measurement.alpha) <= bound:
        return measurement.alpha
    return math.exp(last_where(is_low_enough, _LEAST_LOG_LEVEL, math.log(measurement.alpha)))


def _just_refuting(claim: Refutable, measurement: Measurement, prior: Counts) -> Measurement:
    """With as few hits moved to the first input as refute the claim; else with all that can be."""
    seen = measurement.counts

    def moved(hits: int) -> Measurement:
        first, second = seen.first_hits + hits, seen.second_hits - hits
        # The search would have seen those rates too.
        expected = replace(
            prior,
            first_hits=prior.first_runs * first // max(seen.first_runs, 1),
            second_hits=prior.second_runs * second // max(seen.second_runs, 1),
        )
        counts = replace(seen, first_hits=first, second_hits=second)
        return replace(measurement, counts=counts, prior=expected)

    movable = range(min(seen.second_hits, seen.first_runs - seen.first_hits))
    return moved(bisect.bisect(movable, False, key=lambda n: claim.bound(moved(n)) > claim.limit))
