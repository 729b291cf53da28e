"""Bugs in how an epoch's totals become the next action, each beside its sound twin."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

State = tuple[ndarray, ndarray]


@dataclass(frozen=True)
class LaplaceLeader:
    """Sound: each doubling epoch plays the noisy leader of the epoch before.

    A round enters one selection and moves the gap between two totals by at most 2, which Laplace
    noise of scale 2 / epsilon hides.
    """

    epsilon: float

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> State:
        return np.zeros((n_replicas, n_actions)), rng.integers(n_actions, size=n_replicas)

    def act(self, state: State, t: int, rng: Generator) -> ndarray:
        return state[1]

    def update(
        self, state: State, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> State:
        totals = state[0]
        totals += losses
        if (t + 1) & (t + 2):  # epochs end at rounds 0, 2, 6, 14, ...
            return state
        return np.zeros_like(totals), self.select(totals, actions, rng)

    def select(self, totals: ndarray, incumbent: ndarray, rng: Generator) -> ndarray:
        return (self.noise(totals.shape, rng) - totals).argmax(axis=1)

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        return rng.laplace(scale=2 / self.epsilon, size=shape)


class TooLittleNoise(LaplaceLeader):
    """Broken: the noise is 5% too small, so the true loss is 1.053 epsilon. Twin: LaplaceLeader."""

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        return rng.laplace(scale=1.9 / self.epsilon, size=shape)


class OneQuietAction(LaplaceLeader):
    """Broken: action 4 gets a quarter of the noise, so its rivals' tails multiply.

    Twin: LaplaceLeader.
    """

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        noise = super().noise(shape, rng)
        noise[:, 4] /= 4
        return noise


class NoiselessBaseline(LaplaceLeader):
    """Broken: only gaps matter, so the last action is left without noise as a baseline.

    That holds for two actions; with more, each gap to the baseline leaks. Twin: LaplaceLeader.
    """

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        noise = np.zeros(shape)
        noise[:, :-1] = super().noise((shape[0], shape[1] - 1), rng)
        return noise


class GaussianNoise(LaplaceLeader):
    """Broken: Gaussian noise of the Laplace noise's variance, whose tails are too thin.

    Twin: LaplaceLeader.
    """

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        return rng.normal(scale=np.sqrt(2) * 2 / self.epsilon, size=shape)


class TruncatedNoise(LaplaceLeader):
    """Broken: the noise is cut off at three scales, so a distant action's chance falls to zero.

    Twin: LaplaceLeader.
    """

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        uniform = rng.uniform(-1, 1, size=shape) * (1 - np.exp(-3))
        return np.copysign(np.log1p(-np.abs(uniform)), uniform) * 2 / self.epsilon


class BroadcastNoise(LaplaceLeader):
    """Broken: one draw is broadcast to all actions, where it cancels. Twin: LaplaceLeader."""

    def noise(self, shape: tuple[int, ...], rng: Generator) -> ndarray:
        return super().noise((shape[0], 1), rng)


class ClearWinnerShortcut(LaplaceLeader):
    """Broken: an action that leads all others by 6 is played without noise. Twin: LaplaceLeader."""

    def select(self, totals: ndarray, incumbent: ndarray, rng: Generator) -> ndarray:
        within_reach = totals < totals.min(axis=1, keepdims=True) + 6
        clear = within_reach.sum(axis=1) == 1
        return np.where(clear, totals.argmin(axis=1), super().select(totals, incumbent, rng))


class StickyLeader(LaplaceLeader):
    """Sound: to switch less, the action being played gets a head start of 1.

    That action is already public, so the head start tells nothing new.
    """

    def select(self, totals: ndarray, incumbent: ndarray, rng: Generator) -> ndarray:
        head_start = np.arange(totals.shape[1]) == incumbent[:, None]
        return super().select(totals - head_start, incumbent, rng)


class KeepsTrueLeader(LaplaceLeader):
    """Broken: to switch less, the action being played stays whenever it truly led the epoch.

    Twin: StickyLeader.
    """

    def select(self, totals: ndarray, incumbent: ndarray, rng: Generator) -> ndarray:
        still_best = totals[np.arange(len(totals)), incumbent] == totals.min(axis=1)
        return np.where(still_best, incumbent, super().select(totals, incumbent, rng))


class CostlyAction(LaplaceLeader):
    """Sound: action 6's losses weigh double, so a gap moves by 3, and the noise allows for it."""

    gap_sensitivity = 3

    def select(self, totals: ndarray, incumbent: ndarray, rng: Generator) -> ndarray:
        costs = np.where(np.arange(totals.shape[1]) == 6, 2, 1)
        return super().select(totals * costs * 2 / self.gap_sensitivity, incumbent, rng)


class UnpricedCostlyAction(CostlyAction):
    """Broken: the noise is still that for unweighted losses. Twin: CostlyAction."""

    gap_sensitivity = 2
