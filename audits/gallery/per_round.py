"""Bugs in learners that may change their action in any round, each beside its sound twin."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator


@dataclass(frozen=True)
class ComposedHedge:
    """Sound: every round is an exponential mechanism, with an equal share of epsilon."""

    epsilon: float

    def rate(self, horizon: int) -> float:
        return self.epsilon / (2 * horizon)

    def init(
        self, n_replicas: int, n_actions: int, horizon: int, rng: Generator
    ) -> tuple[ndarray, float]:
        return np.zeros((n_replicas, n_actions)), self.rate(horizon)

    def act(self, state: tuple[ndarray, float], t: int, rng: Generator) -> ndarray:
        totals, rate = state
        # The first of exponential clocks to ring is a draw in proportion to their rates.
        return (np.log(rng.standard_exponential(totals.shape)) + rate * totals).argmin(axis=1)

    def update(
        self,
        state: tuple[ndarray, float],
        t: int,
        actions: ndarray,
        losses: ndarray,
        rng: Generator,
    ) -> tuple[ndarray, float]:
        return state[0] + losses, state[1]


class UncomposedHedge(ComposedHedge):
    """Broken: each round spends the whole of epsilon. Twin: ComposedHedge."""

    def rate(self, horizon: int) -> float:
        return self.epsilon / 2


@dataclass(frozen=True)
class RandomizedLosses:
    """Sound: follows the leader of randomized responses, each with its share of epsilon."""

    epsilon: float

    def entry_epsilon(self, n_actions: int) -> float:
        return self.epsilon / n_actions

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> ndarray:
        return rng.random((n_replicas, n_actions))  # less than one response, so it only breaks ties

    def act(self, state: ndarray, t: int, rng: Generator) -> ndarray:
        return state.argmin(axis=1)

    def update(
        self, state: ndarray, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> ndarray:
        flip = 1 / (1 + np.exp(self.entry_epsilon(losses.shape[1])))
        return state + (rng.random(losses.shape) < flip + (1 - 2 * flip) * losses)


class EpsilonPerEntry(RandomizedLosses):
    """Broken: each entry spends all of epsilon, though a whole round may change.

    A change of one entry never shows it. Twin: RandomizedLosses.
    """

    def entry_epsilon(self, n_actions: int) -> float:
        return self.epsilon


Clocked = tuple[ndarray, ndarray, ndarray]


@dataclass(frozen=True)
class RoundClock:
    """Sound: selects anew whenever a clock has counted 5 rounds, whatever their losses."""

    epsilon: float

    def tick(self, actions: ndarray, losses: ndarray) -> ndarray | float:
        return 1.0

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> Clocked:
        leader = rng.integers(n_actions, size=n_replicas)
        return np.zeros((n_replicas, n_actions)), np.zeros(n_replicas), leader

    def act(self, state: Clocked, t: int, rng: Generator) -> ndarray:
        return state[2].copy()

    def update(
        self, state: Clocked, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> Clocked:
        totals, clock, leader = state
        totals += losses
        clock += self.tick(actions, losses)
        due = np.flatnonzero(clock >= 5)
        noise = rng.exponential(2 / self.epsilon, size=(len(due), totals.shape[1]))
        leader[due] = (noise - totals[due]).argmax(axis=1)
        totals[due], clock[due] = 0, 0
        return state


class LossClock(RoundClock):
    """Broken: the clock counts the loss suffered, so the time of a switch tells it.

    Twin: RoundClock.
    """

    def tick(self, actions: ndarray, losses: ndarray) -> ndarray:
        return losses[np.arange(len(actions)), actions]


class SkipsTotalFailures(RoundClock):
    """Broken: a round that every action loses in full is taken for an outage, and not counted.

    Twin: RoundClock.
    """

    def tick(self, actions: ndarray, losses: ndarray) -> ndarray:
        return losses.min(axis=1) < 1
