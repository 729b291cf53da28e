"""A bandit that sees only the loss of the arm that it pulls, sound and broken."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

State = tuple[ndarray, ndarray]


@dataclass(frozen=True)
class SuccessiveElimination:
    """Sound: pulls two arms in turn, 650 times each, then drops one that trails by 90.

    A round enters one arm's total and moves it by at most 1, which that total's own Laplace noise
    of scale 1 / epsilon hides.
    """

    epsilon: float
    pulls: int = 650
    margin: float = 90

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> State:
        return np.zeros((n_replicas, 2)), np.ones((n_replicas, 2), dtype=bool)

    def act(self, state: State, t: int, rng: Generator) -> ndarray:
        return np.where(state[1][:, t % 2], t % 2, 1 - t % 2)

    def update(
        self, state: State, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> State:
        totals, alive = state
        if t < 2 * self.pulls:
            totals[:, t % 2] += losses[:, t % 2]
        if t == 2 * self.pulls - 1:
            noisy = totals + self.noise(len(totals), rng)
            alive = noisy < noisy.min(axis=1, keepdims=True) + self.margin
        return totals, alive

    def noise(self, n_replicas: int, rng: Generator) -> ndarray:
        return rng.laplace(scale=1 / self.epsilon, size=(n_replicas, 2))


class CancellingNoise(SuccessiveElimination):
    """Broken: one draw serves both arms, so it cancels in their gap.

    Only a gap within 1 of the margin shows it. Twin: SuccessiveElimination.
    """

    def noise(self, n_replicas: int, rng: Generator) -> ndarray:
        return rng.laplace(scale=1 / self.epsilon, size=(n_replicas, 1))
