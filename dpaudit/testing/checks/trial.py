"""The learner under test, and a plain round-by-round driver for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dpaudit.claims import Claim

Losses: TypeAlias = NDArray[np.float64]
"""Shape (horizon, n_replicas, n_actions): each replica may face losses of its own."""
Actions: TypeAlias = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    """The claim, and the sizes at which a learner is checked. See `check_learner`."""

    epsilon: float | Literal["own"] | None = "own"
    delta: float = 0.0
    claim: Claim | None = None
    n_actions: int = 3
    horizon: int = 15
    regret_horizon: int = 65_536
    samples: int | None = None


@dataclass(frozen=True)
class Trial(TrialOptions):
    learner: Any
    seed: int

    def rng(self, *stream: int) -> Generator:
        """The same `stream` gives a generator in the same state."""
        return np.random.default_rng([self.seed, *stream])

    def random_losses(self, n_replicas: int, stream: int = 0) -> Losses:
        return self.rng(0, stream).random((self.horizon, n_replicas, self.n_actions))

    def rounds(self, losses: Losses, rng: Generator) -> Iterator[Actions]:
        """Each round's actions. The learner gets writable copies, which it cannot spoil."""
        horizon, n_replicas, n_actions = losses.shape
        state = self.learner.init(n_replicas, n_actions, horizon, rng)
        for t in range(horizon):
            actions = np.array(self.learner.act(state, t, rng))
            yield actions
            state = self.learner.update(state, t, actions.copy(), losses[t].copy(), rng)

    def play(self, losses: Losses, rng: Generator) -> Actions:
        """Shape (horizon, n_replicas)."""
        return np.stack(list(self.rounds(losses, rng)))
