"""Hedge with a decreasing rate."""

import math
from dataclasses import dataclass

from dtol.learners.noisy_leader import NoisyLeader
from dtol.learners.running_totals import RunningTotalsFamily


def hedge_rate(t: int, n_actions: int) -> float:
    """`2 sqrt(ln K / t)`, whose `t` counts from 1."""
    return 2 * math.sqrt(math.log(n_actions) / (t + 1))


@dataclass(frozen=True)
class Hedge(RunningTotalsFamily):
    """Draws from the weights `exp(-rate * total)`, at rate `2 sqrt(ln K / t)`. Not private."""

    selection = NoisyLeader(1.0, "gumbel")

    def rate(self, t: int, n_actions: int) -> float:
        return hedge_rate(t, n_actions)
