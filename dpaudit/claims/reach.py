"""How much of a Gaussian's divergence a count can show. No verdict reads this.

A claim's `power` speaks of one event's own divergence. A Gaussian's is spread over all its outputs,
and at a high order lies in a tail that no count reaches. So a test that would refute one event
may still pass too little Gaussian noise, which is the fault that such claims are tested for.
"""

import bisect
import math

import numpy as np
from scipy import special

from dpaudit.claims.claim import Claim, Hits
from dpaudit.claims.divergence import DivergenceClaim
from dpaudit.core.bounds import Counts
from dpaudit.core.measurement import Measurement

_EDGES = 16
_RUNS_PAST_LAST_EDGE = 1000
"""A search has far fewer runs than the count, and places no edge where it saw nothing."""
_MARGIN = 4
"""Nine times in ten with learned bins takes about this many times the runs of ideal bins' mean."""
_KNOWN = 1e15
_EXCESSES = np.geomspace(0.001, 1000, 200)


def shows_gaussian(claim: Claim, excess: float, runs: float, alpha: float) -> bool:
    """Whether a count would refute Gaussian noise whose divergence is (1 + excess) times the claim.

    True for any other kind of claim, of which one event can show all.
    """
    if not isinstance(claim, DivergenceClaim):
        return True
    mu, runs = claim.typical_loss * math.sqrt(1 + excess), max(runs / _MARGIN, 4)
    reach = -special.ndtri(min(_RUNS_PAST_LAST_EDGE / runs, 0.25))
    edges = np.linspace(-reach, mu + reach, _EDGES)
    p, q = special.ndtr(mu - edges), special.ndtr(-edges)
    by_event = claim.forecast(Hits(p * _KNOWN, q * _KNOWN, _KNOWN), 0.0, int(runs), alpha)
    if by_event.max() > claim.limit:
        return True
    first, second = (np.diff([0, *rates[::-1], 1]) * runs / 2 for rates in (p, q))
    log_ratios = np.log((first + 0.5) / (second + 0.5))
    capped = (zip(np.minimum(log_ratios, cap), first, second, strict=True) for cap in log_ratios)
    counts = (Measurement(Counts(), alpha, bins=tuple(bins)) for bins in capped)
    return any(claim.bound(count) > claim.limit for count in counts)


def least_gaussian_shown(claim: Claim, runs: float, alpha: float) -> float:
    """About the least true value of the parameter at which Gaussian noise would be refuted."""
    place = bisect.bisect_left(_EXCESSES, True, key=lambda x: shows_gaussian(claim, x, runs, alpha))
    return claim.limit * (1 + float(_EXCESSES[place])) if place < len(_EXCESSES) else math.inf
