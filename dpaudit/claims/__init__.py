"""What is promised, a file a kind. Each claim bounds, forecasts and describes itself."""

from typing import Any

from dpaudit.claims.approximate import ApproximateDP
from dpaudit.claims.claim import Claim, as_number
from dpaudit.claims.pure import PureDP

__all__ = ["ApproximateDP", "Claim", "PureDP", "claim_of"]


def claim_of(epsilon: Any, delta: Any = 0.0) -> PureDP:
    """The claim that `epsilon=` and `delta=` state, or an error that quotes the bad value.

    >>> print(claim_of(1, 1e-6))
    epsilon = 1, delta = 1e-06
    """
    epsilon, delta = as_number("epsilon", epsilon), as_number("delta", delta)
    return ApproximateDP(epsilon, delta) if delta else PureDP(epsilon)
