"""Tree aggregation of the running totals."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.random import Generator

from dtol.learners.calibration import ShortRepr, calibrated_scale, check_round, require_horizon
from dtol.learners.hedge import Hedge, hedge_rate
from dtol.learners.replicas import best_actions, distinct_rows
from dtol.noise import draw_laplace
from dtol.protocols import Actions, Floats, Losses


@dataclass
class TreeState:
    """Actions on axis 0. `noises[i]` sums the unit noise of the past's first `i + 1` nodes."""

    n_replicas: int
    horizon: int
    scale: float
    totals: Floats
    noises: list[Floats]


@dataclass(frozen=True, repr=False)
class TreeAggregation(ShortRepr):
    """Follows the leader, or plays Hedge (`follow="hedge"`), on private running totals.

    The rounds so far split into dyadic intervals, the nodes. Each node's totals get Laplace noise
    once, of scale `K * h / epsilon` with `h = floor(log2 T) + 1`, or of `noise_scale`.

    Privacy: a round lies in at most `h` nodes and moves each by at most `K` in l1 norm, so all
    noisy nodes together are one Laplace mechanism of sensitivity `K * h`. The actions are
    post-processing. Leaving out `K` (`noise_scale = h / epsilon`) is not epsilon-DP.
    """

    epsilon: float | None = None
    _: KW_ONLY
    noise_scale: float | None = None
    follow: str = "leader"

    def __post_init__(self) -> None:
        calibrated_scale(self.epsilon, self.noise_scale, sensitivity=1)
        if self.follow not in ("leader", "hedge"):
            raise ValueError(f"follow must be one of leader, hedge; got {self.follow!r}")

    def init(
        self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator
    ) -> TreeState:
        horizon = require_horizon(self, horizon)
        scale = calibrated_scale(self.epsilon, self.noise_scale, n_actions * horizon.bit_length())
        return TreeState(n_replicas, horizon, scale, np.zeros((n_actions, 1)), [])

    def act(self, state: TreeState, t: int, rng: Generator) -> Actions:
        check_round(self, t, state.horizon)
        n_actions = len(state.totals)
        if not state.noises:
            return rng.integers(n_actions, size=state.n_replicas)
        scores = state.noises[-1] - state.totals / state.scale
        if self.follow == "leader":
            return best_actions(scores)
        return Hedge.selection.select(scores.T * (-state.scale * hedge_rate(t, n_actions)), rng)

    def update(
        self, state: TreeState, t: int, actions: Actions, losses: Losses, rng: Generator
    ) -> TreeState:
        check_round(self, t, state.horizon)
        state.totals = state.totals + distinct_rows(losses).T
        # The past is one node for each binary digit 1 of its length; the newest replaces the rest.
        del state.noises[(t + 1).bit_count() - 1 :]
        noise = draw_laplace((len(state.totals), state.n_replicas), rng)
        if state.noises:
            noise += state.noises[-1]
        state.noises.append(noise)
        return state
