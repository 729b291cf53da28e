"""Bugs in which rounds enter which selection, and in what is kept between selections."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator


@dataclass
class Books:
    """What each replica remembers."""

    totals: ndarray
    leader: ndarray
    memo: ndarray | None = None


@dataclass(frozen=True)
class PermuteAndFlip:
    """Sound: each doubling epoch's totals enter one noisy selection, and are then forgotten.

    A round moves the gap between two totals by at most 2, which fresh exponential noise of scale
    2 / epsilon hides.
    """

    epsilon: float

    def init(self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator) -> Books:
        return Books(np.zeros((n_replicas, n_actions)), rng.integers(n_actions, size=n_replicas))

    def act(self, state: Books, t: int, rng: Generator) -> ndarray:
        return state.leader

    def update(
        self, state: Books, t: int, actions: ndarray, losses: ndarray, rng: Generator
    ) -> Books:
        self.record(state, t, losses)
        if self.ends_epoch(t):
            state.leader = (self.noise(state, t, rng) - state.totals).argmax(axis=1)
            self.reset(state, losses)
        return state

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        state.totals += losses

    def ends_epoch(self, t: int) -> bool:
        return (t + 2).bit_count() == 1

    def noise(self, state: Books, t: int, rng: Generator) -> ndarray:
        return rng.exponential(2 / self.epsilon, size=state.totals.shape)

    def reset(self, state: Books, losses: ndarray) -> None:
        state.totals[:] = 0


class OverlappingEpochs(PermuteAndFlip):
    """Broken: an epoch's last round also opens the next one's totals. Twin: PermuteAndFlip."""

    def reset(self, state: Books, losses: ndarray) -> None:
        state.totals[:] = losses


class NeverReset(PermuteAndFlip):
    """Broken: totals run on, so a round enters every later selection. Twin: PermuteAndFlip."""

    def reset(self, state: Books, losses: ndarray) -> None:
        pass


class ReusedNoise(PermuteAndFlip):
    """Broken: noise is drawn once, so a switch proves that the totals changed.

    Twin: PermuteAndFlip.
    """

    def noise(self, state: Books, t: int, rng: Generator) -> ndarray:
        if state.memo is None:
            state.memo = super().noise(state, t, rng)
        return state.memo


class FreshNoiseEachRound(PermuteAndFlip):
    """Broken: every round selects anew from the last epoch's totals. Twin: PermuteAndFlip."""

    def act(self, state: Books, t: int, rng: Generator) -> ndarray:
        if state.memo is None:
            return state.leader
        return (self.noise(state, t, rng) - state.memo).argmax(axis=1)

    def reset(self, state: Books, losses: ndarray) -> None:
        state.memo, state.totals = state.totals, np.zeros_like(state.totals)


class RoundCountedTwice(PermuteAndFlip):
    """Broken: round 45 is recorded twice, as after a resumed checkpoint. Twin: PermuteAndFlip."""

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        state.totals += 2 * losses if t == 45 else losses


class FixedBlocks(PermuteAndFlip):
    """Sound: epochs are blocks of 7 rounds. Any schedule that ignores the losses will do."""

    def ends_epoch(self, t: int) -> bool:
        return t % 7 == 6


class LateAnnealing(FixedBlocks):
    """Broken: the noise is annealed to half, for the blocks that start after round 60.

    Twin: FixedBlocks.
    """

    def noise(self, state: Books, t: int, rng: Generator) -> ndarray:
        return super().noise(state, t, rng) / (2 if t >= 63 else 1)


class SignedLosses(PermuteAndFlip):
    """Broken: losses are mapped to [-1, 1], which doubles their sensitivity.

    Twin: SignedLossesDoubleNoise.
    """

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        state.totals += 2 * losses - 1


class SignedLossesDoubleNoise(SignedLosses):
    """Sound: the noise is doubled with the range of the losses."""

    def noise(self, state: Books, t: int, rng: Generator) -> ndarray:
        return 2 * super().noise(state, t, rng)


class FixedPoint(PermuteAndFlip):
    """Sound: losses are rounded down to 32nds, which keeps them within [0, 1]."""

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        state.totals += np.floor(32 * losses) / 32


class FixedPointOverflow(FixedPoint):
    """Broken: the 32nds are summed as in one byte, so a total of 8 wraps to 0. Twin: FixedPoint."""

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        super().record(state, t, losses)
        state.totals[state.totals >= 8] -= 8


class ObservedRange(PermuteAndFlip):
    """Broken: the noise follows the epoch's largest loss, not the largest possible one.

    Losses of 0 and 1 alone never show it. Twin: PermuteAndFlip.
    """

    def record(self, state: Books, t: int, losses: ndarray) -> None:
        super().record(state, t, losses)
        state.memo = np.maximum(losses, 1e-3 if state.memo is None else state.memo)

    def noise(self, state: Books, t: int, rng: Generator) -> ndarray:
        largest, state.memo = np.max(state.memo, axis=1, keepdims=True), None
        return largest * super().noise(state, t, rng)
