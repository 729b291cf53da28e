"""Broken learners whose leak needs a particular past. The search was not tuned on these.

Each claims epsilon = 1, and departs in one way from `Blocks`, which meets that claim.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator


@dataclass
class Past:
    """The loss matrix so far, which all replicas share; and each one's action and own loss."""

    losses: ndarray
    leader: ndarray
    suffered: ndarray


class Blocks:
    """Sound: each block of rounds plays the noisy leader of the block before."""

    n_actions, horizon, block = 3, 40, 8

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> Past:
        leader = rng.integers(n_actions, size=n_replicas)
        return Past(np.empty((0, n_actions)), leader, np.zeros(n_replicas))

    def act(self, state: Past, t: int, rng: Generator) -> ndarray:
        return state.leader

    def update(
        self, state: Past, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> Past:
        state.losses = np.vstack([state.losses, losses[0]])
        state.suffered += losses[0, actions]
        if (t + 1) % self.block == 0:
            noise = rng.laplace(scale=2.0, size=losses.shape)
            state.leader = self.select(state.losses[-self.block :].sum(axis=0), noise, state)
        return state

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        return (totals + noise).argmin(axis=1)


class LosingStreak(Blocks):
    """An action that has lost in full for 13 rounds running is banned."""

    n_actions, horizon, block = 4, 48, 3

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        banned = (past.losses[-13:] == 1).sum(axis=0) == 13
        return super().select(totals + 1e3 * banned, noise, past)


class LossBudget(Blocks):
    """Learning stops once all losses add up to 100."""

    horizon = 64

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        return past.leader if past.losses.sum() >= 100 else super().select(totals, noise, past)


class EarlyCommitment(Blocks):
    """An action that leads the runner-up by 17 overall is played for good."""

    n_actions, horizon, block = 5, 60, 4

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        overall = past.losses.sum(axis=0)
        best, second = np.sort(overall)[:2]
        return super().select(1e3 * overall if second - best >= 17 else totals, noise, past)


class SignedByte(Blocks):
    """Action 2 is preferred once its overall loss, kept in a signed byte, turns negative."""

    n_actions, horizon, block = 4, 160, 10

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        wrapped = past.losses[:, 2].sum() >= 128
        return np.full(len(noise), 2) if wrapped else super().select(totals, noise, past)


class QuietWhenLarge(Blocks):
    """The noise falls to a quarter when every total of a block is at least 9."""

    horizon, block = 37, 12

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        return super().select(totals, noise / (4 if totals.min() >= 9 else 1), past)


class DriftAlarm(Blocks):
    """It falls back to action 0 when a total rises by 7 from one block to the next."""

    horizon, block = 50, 10

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        earlier = past.losses[-20:-10]
        drifts = len(earlier) and (totals - earlier.sum(axis=0)).max() >= 7
        return np.zeros_like(past.leader) if drifts else super().select(totals, noise, past)


class ClippedNoise(Blocks):
    """The noise is clipped at two and a half scales."""

    horizon, block = 33, 16

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        return super().select(totals, noise.clip(-5, 5), past)


class Uninformative(Blocks):
    """A block in which every mean loss is within 0.05 of a half is ignored."""

    n_actions, horizon, block = 4, 45, 20

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        ignored = (np.abs(totals / self.block - 0.5) < 0.05).all()
        return past.leader if ignored else super().select(totals, noise, past)


class Volatile(Blocks):
    """It falls back to action 0 once the round's winner has changed 18 times."""

    horizon, block = 48, 6

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        gives_up = np.count_nonzero(np.diff(past.losses.argmin(axis=1))) >= 18
        return np.zeros_like(past.leader) if gives_up else super().select(totals, noise, past)


class RegretGuard(Blocks):
    """A run whose own regret passes 12 follows the true leader."""

    n_actions, horizon, block = 4, 80, 5

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        overall = past.losses.sum(axis=0)
        guarded = past.suffered - overall.min() > 12
        return np.where(guarded, overall.argmin(), super().select(totals, noise, past))


class TwoFinalists(Blocks):
    """Once exactly two actions are within 10 of the best overall, the others are dropped."""

    n_actions, horizon, block = 6, 42, 2

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        overall = past.losses.sum(axis=0)
        far = overall > overall.min() + 10
        return super().select(totals + 1e3 * far * (np.count_nonzero(~far) == 2), noise, past)


class ThinElimination(Blocks):
    """It plays at random among the actions within 40 of the best, by a third of the noise."""

    horizon, block = 210, 100

    def select(self, totals: ndarray, noise: ndarray, past: Past) -> ndarray:
        noisy = totals + noise / 3
        alive = noisy < noisy.min(axis=1, keepdims=True) + 40
        return np.where(alive, (1e6 * noise) % 1, -1).argmax(axis=1)


LEARNERS = Blocks.__subclasses__()
