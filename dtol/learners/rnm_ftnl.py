"""RNM-FTNL: report noisy max, follow the noisy leader."""

from dataclasses import KW_ONLY, dataclass

from dtol.learners.calibration import ShortRepr, calibrated_scale
from dtol.learners.epochs import EpochFamily
from dtol.learners.noisy_leader import NoisyLeader


@dataclass(frozen=True, repr=False)
class RNMFTNL(ShortRepr, EpochFamily):
    """Doubling epochs, each playing the noisy leader of the previous epoch's totals.

    Give `epsilon`, for noise of scale `2 / epsilon`, or `noise_scale`. `noise` is "laplace",
    "exponential" or "gumbel"; the last is the limited-updates learner of Asi et al.

    Privacy: a round enters one selection, and moves each total by at most 1. One total can rise
    while the others fall, so the selection is `2 / scale`-DP (see `NoisyLeader`), and so is the
    whole run. The scale `1 / epsilon` of Hu and Mehta's note gives epsilon-DP only when one entry
    changes, or all change in one direction.

    >>> RNMFTNL(epsilon=0.5).scale
    4.0
    """

    epsilon: float | None = None
    _: KW_ONLY
    noise_scale: float | None = None
    noise: str = "laplace"

    def __post_init__(self) -> None:
        NoisyLeader(self.scale, self.noise)

    @property
    def scale(self) -> float:
        """The scale of the noise, however it was given."""
        return calibrated_scale(self.epsilon, self.noise_scale, sensitivity=2)

    @property
    def selection(self) -> NoisyLeader:
        return NoisyLeader(self.scale, self.noise)
