"""What an event seen in the search promises for the fresh count."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dpaudit.outputs.parts import Column

Aim = Literal["epsilon", "delta"]
_TINY = 1e-9


@dataclass(frozen=True)
class Goal:
    """The claim under test, and the fresh runs that will test it."""

    epsilon: float
    delta: float
    alpha: float
    runs: int
    aim: Aim = "epsilon"

    @cached_property
    def z(self) -> float:
        """Standard errors that the final bound gives up; two separate intervals give up more."""
        if self.delta > 0 or self.aim == "delta":
            return -1.25 * float(special.ndtri(self.alpha / 2))
        return max(-float(special.ndtri(self.alpha)), 0.1)

    @property
    def claimed(self) -> float:
        """The promise above which the claim falls."""
        return self.epsilon if self.aim == "epsilon" else self.delta

    def promise(
        self, more: ArrayLike, fewer: ArrayLike, each: ArrayLike, caution: ArrayLike
    ) -> Column:
        """The bound expected of events with these hits in `each` runs of either input.

        The hits are first read `caution` standard errors to the event's disfavour.
        """
        more, fewer, each = np.add(more, _TINY), np.add(fewer, 1.0), np.maximum(each, 1.0)
        caution, shortage = np.asarray(caution), each * (2 / max(self.runs, 2))
        if self.aim == "delta":
            allowed = math.exp(min(self.epsilon, 100))
            error = np.sqrt(more + allowed**2 * fewer)
            excess = more - allowed * fewer - (caution + self.z * np.sqrt(shortage)) * error
            return np.asarray(excess / each)
        unit = 0.5 / more
        odds = _odds_upper(fewer / more, unit * (caution * caution))
        odds = _odds_upper(odds, unit * (shortage * self.z**2))
        if self.delta > 0:
            sure = np.maximum(more - caution * np.sqrt(more), _TINY)
            odds = odds / np.maximum(1 - self.delta * each / sure, _TINY * sure / each)
        # The complement of an event that most runs meet is the stronger test.
        return np.asarray(-np.log(odds) - (more + fewer > 1.2 * each + 2))

    def may_pass(self, more: Column, fewer: Column, caution: float, promise: float) -> bool:
        """False only if none of these events can promise above `promise`; a quick test."""
        if self.aim == "delta" or promise == -math.inf:
            return True
        # Wilson's bound on the odds is at least (fewer + caution * sqrt(fewer)) / more.
        fewer = fewer + 1.0
        return bool((more > (fewer + caution * np.sqrt(fewer)) * math.exp(promise)).any())

    def runs_to_refute(self, more: int, fewer: int, each: int, caution: float) -> float:
        """Fresh runs after which the bound is expected to pass the claim; infinite if none are."""
        if more == 0:
            return math.inf
        first = more / each
        second = first * float(_odds_upper((fewer + 0.5) / more, caution**2 / (2 * more)))
        allowed = math.exp(min(self.epsilon, 100))
        excess = first - self.delta - allowed * second
        if excess <= 0:
            return math.inf
        return 2 * (self.z / excess) ** 2 * allowed * (first + second)


def _odds_upper(odds: Column | float, doubt: Column | float) -> Column:
    """Wilson's upper bound on the ratio fewer / more, where `doubt` is z**2 / (2 * more)."""
    slack = doubt + doubt * odds
    middle = odds + slack
    upper: Column = middle + np.sqrt(slack * (middle + odds))
    return upper
