"""Forecasts of what a fresh count will make of an event that the search has seen."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.typing import ArrayLike

from dpaudit.claims.claim import Claim, Hits
from dpaudit.outputs.parts import Column


@dataclass(frozen=True)
class Goal:
    """The claim under test, and the alpha and the fresh runs that will test it."""

    claim: Claim
    alpha: float
    runs: int

    def forecast(
        self, more: ArrayLike, fewer: ArrayLike, each: ArrayLike, caution: ArrayLike
    ) -> Column:
        """The bound expected of events with these hits, read `caution` standard errors lower."""
        return self.claim.forecast(Hits(more, fewer, each), caution, self.runs, self.alpha)

    def runs_to_refute(self, more: int, fewer: int, each: int, caution: float) -> float:
        """Fresh runs after which the bound is expected to pass the claim; infinite if none are."""
        return self.claim.runs_to_refute(Hits(more, fewer, each), caution, self.alpha)
