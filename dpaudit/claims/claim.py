"""What every kind of claim can do."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from dpaudit.core.bounds import Counts
from dpaudit.outputs.parts import Column

DETECTION_POWER = 0.9
"""A loss counts as detectable when it would be shown this often."""
_LARGEST_EXCESS, _BISECTIONS = 40.0, 32


class Hits(NamedTuple):
    """What a search saw of one event, or of an array of them, in `each` runs of either input."""

    more: Any
    fewer: Any
    each: Any


class Claim(ABC):
    """A promise about all events of all neighbouring pairs. `str(claim)` states it.

    Only `limit` and `lower_bound` enter a verdict. The rest steers the search or fills a report.
    """

    @property
    @abstractmethod
    def limit(self) -> float:
        """The claimed value of the claim's own parameter. A lower bound above it refutes."""

    @abstractmethod
    def lower_bound(self, counts: Counts, alpha: float) -> float:
        """A bound that passes the subject's true value with probability at most `alpha`."""

    @abstractmethod
    def upper_bound(self, counts: Counts, alpha: float) -> float:
        """The like from above, for this one pair and event."""

    @abstractmethod
    def power(self, counts: Counts, alpha: float, true_value: float) -> float:
        """The chance of a refutation with as many runs and hits, were this the true value."""

    @property
    @abstractmethod
    def typical_loss(self) -> float:
        """About the log-ratio that the claim allows a common event. Smaller ones take more runs."""

    @abstractmethod
    def forecast(self, seen: Hits, caution: ArrayLike, runs: int, alpha: float) -> Column:
        """The bound expected of `runs` fresh runs.

        The hits are first read `caution` standard errors to the event's disfavour.
        """

    @abstractmethod
    def runs_to_refute(self, seen: Hits, caution: float, alpha: float) -> float:
        """Fresh runs after which the bound is expected to pass the claim; infinite if none are."""

    @abstractmethod
    def allowance(self) -> str:
        """What the claim allows an event, as a report says it beside the ratio that was seen."""

    @abstractmethod
    def recipe(self, counts: Counts) -> list[str]:
        """Python that prints the bound, given `first`, `second`, `alpha`, `log` and `beta`."""

    def is_out_of_reach(self, counts: Counts, alpha: float, runs: int) -> bool:
        """Whether even a generous reading of the counts would not refute the claim in `runs`."""
        # Two standard errors up and one down, and a few hits for an event that is yet to be seen.
        more = round(counts.first_hits + 2 * counts.first_hits**0.5 + 4)
        fewer = round(max(counts.second_hits - counts.second_hits**0.5, 0))
        return self.runs_to_refute(Hits(more, fewer, max(counts.runs // 2, 1)), 0.0, alpha) > runs

    def detectable(self, counts: Counts, alpha: float) -> float:
        """The least true value that `power` puts at 90%; infinite if none would show so often."""
        missed, shown = self.limit, self.limit + _LARGEST_EXCESS
        if self.power(counts, alpha, shown) < DETECTION_POWER:
            return math.inf
        for _ in range(_BISECTIONS):
            middle = (missed + shown) / 2
            if self.power(counts, alpha, middle) < DETECTION_POWER:
                missed = middle
            else:
                shown = middle
        return shown


def as_number(name: str, value: Any) -> float:
    """`value` as a float, or a TypeError that quotes it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)
