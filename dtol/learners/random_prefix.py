"""The exponential mechanism on a random prefix of the previous epoch."""

from dataclasses import KW_ONLY, dataclass

from dtol.learners.calibration import ShortRepr, calibrated_scale
from dtol.learners.epochs import EpochFamily
from dtol.learners.noisy_leader import NoisyLeader
from dtol.protocols import check_positive


@dataclass(frozen=True, repr=False)
class RandomPrefix(ShortRepr, EpochFamily):
    """Doubling epochs, each drawn from the weights `exp(-rate * total)` on a prefix of the last.

    After Cesari and Colomboni; the constants are our construction. The prefix's length is uniform
    on the upper half of the epoch. The rate is `epsilon / 2`, or `1 / noise_scale`, and at most
    `max_rate` if that is given.

    Privacy: the length does not depend on the data. Given it, a round enters at most one draw,
    where it moves a log-weight and the log of the weights' sum by at most `rate` each. So the run
    is `2 * rate`-DP.

    >>> RandomPrefix(epsilon=1.0, max_rate=1 / 8).scale
    8.0
    """

    epsilon: float | None = None
    _: KW_ONLY
    noise_scale: float | None = None
    max_rate: float | None = None

    window = "random-prefix"

    def __post_init__(self) -> None:
        if self.max_rate is not None:
            check_positive("max_rate", self.max_rate)
        NoisyLeader(self.scale, "gumbel")

    @property
    def scale(self) -> float:
        """The scale of the Gumbel noise: one over the rate."""
        scale = calibrated_scale(self.epsilon, self.noise_scale, sensitivity=2)
        return scale if self.max_rate is None else max(scale, 1 / self.max_rate)

    @property
    def selection(self) -> NoisyLeader:
        return NoisyLeader(self.scale, "gumbel")
