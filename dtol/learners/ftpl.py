"""Follow the Perturbed Leader."""

import math
from dataclasses import dataclass

from dtol.learners.noisy_leader import NoisyLeader
from dtol.learners.running_totals import RunningTotalsFamily


@dataclass(frozen=True)
class FollowThePerturbedLeader(RunningTotalsFamily):
    """Plays the leader under fresh exponential noise of scale `sqrt(t / ln K)`.

    Not private: a round's losses enter every later draw.
    """

    selection = NoisyLeader(1.0, "exponential")

    def rate(self, t: int, n_actions: int) -> float:
        return math.sqrt(math.log(n_actions) / (t + 1))
