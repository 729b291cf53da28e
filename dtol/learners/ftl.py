"""Follow the Leader."""

from dataclasses import dataclass

from dtol.learners.leader import Leader
from dtol.learners.running_totals import RunningTotalsFamily


@dataclass(frozen=True)
class FollowTheLeader(RunningTotalsFamily):
    """Plays the action with the least total so far, uniformly among ties. Not private.

    >>> import dtol
    >>> dtol.play(FollowTheLeader(), [[1, 0.5], [0, 1], [0, 0]])[1:].tolist()
    [1, 0]
    """

    selection = Leader()

    def rate(self, t: int, n_actions: int) -> float:
        return 1.0
