"""Learners that hold one action an epoch: a schedule, a window and a selection rule."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeGuard, get_args

import numpy as np
from numpy.random import Generator

from dtol.learners.definition import has_shortcut, runs_as_written
from dtol.learners.selection import Leader, NoisyLeader, distinct_rows
from dtol.protocols import Actions, Floats, Losses, SelectionRule, as_actions, as_count

Schedule: TypeAlias = Callable[[int], int]
Window: TypeAlias = Literal["previous-epoch", "resampled", "random-prefix", "all-epochs"]
RANDOM_WINDOWS = ("resampled", "random-prefix")


@dataclass(frozen=True)
class Doubling:
    """The schedule in which epoch `r` has `2**r` rounds."""

    def __call__(self, epoch: int) -> int:
        return 1 << epoch


def epoch_length(schedule: Schedule, epoch: int) -> int:
    """The checked number of rounds that `schedule` gives to `epoch`."""
    return as_count(f"the length of epoch {epoch}", schedule(epoch), 2**63 - 1)


def epoch_starts(schedule: Schedule, horizon: int) -> Iterator[int]:
    """The first round of each epoch that begins before `horizon`."""
    start = 0
    for epoch in itertools.count():
        if start >= horizon:
            return
        yield start
        start += epoch_length(schedule, epoch)


def prefix_lengths(length: int) -> range:
    """The equally likely lengths of a random prefix: the upper half of the epoch."""
    return range(length // 2 + 1, length + 1)


def draw_prefix_lengths(length: int, n_replicas: int, rng: Generator) -> Actions:
    """How many of an epoch's rounds each replica counts."""
    lengths = prefix_lengths(length)
    return rng.integers(lengths.start, lengths.stop, size=n_replicas)


def is_built_in(rule: object) -> bool:
    """Whether `rule` is one of our selection rules, unchanged."""
    return runs_as_written(rule, NoisyLeader) or runs_as_written(rule, Leader)


def select(rule: SelectionRule, totals: Floats, t: int, rng: Generator) -> Actions:
    """The actions from round `t` on. Every path, fast or round by round, selects here."""
    if is_built_in(rule):
        return rule.select(totals, rng)
    # A copy, since a user's rule may well add its noise in place.
    chosen = rule.select(np.asarray(totals, dtype=float).copy(), rng)
    return as_actions(chosen, totals.shape[0], totals.shape[1], rule, t)


@dataclass
class EpochState:
    """`totals` has a single row for as long as all replicas agree on it."""

    actions: Actions
    totals: Floats
    horizon: int | None
    epoch: int = -1
    stop: int = 0
    counted_until: Actions | None = None


@has_shortcut
class EpochFamily:
    """The round-by-round methods of every learner with a schedule, a window and a rule.

    Epoch 0 plays a uniformly random action. Each later epoch plays, throughout, what the rule
    selects from the window's totals.
    """

    schedule: Schedule = Doubling()
    window: Window = "previous-epoch"

    if TYPE_CHECKING:
        # A field in one subclass and a property in another.
        @property
        def selection(self) -> SelectionRule: ...

    def init(
        self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator
    ) -> EpochState:
        actions = rng.integers(n_actions, size=n_replicas)
        return self._open_epoch(EpochState(actions, np.zeros((1, n_actions)), horizon), rng)

    def act(self, state: EpochState, t: int, rng: Generator) -> Actions:
        return state.actions

    def update(
        self, state: EpochState, t: int, actions: Actions, losses: Losses, rng: Generator
    ) -> EpochState:
        if self.window == "resampled":
            state.totals = state.totals + (rng.random(losses.shape) < losses)
        elif state.counted_until is not None:
            state.totals = state.totals + losses * (t < state.counted_until)[:, None]
        else:
            state.totals = state.totals + distinct_rows(losses)
        if t + 1 < state.stop or t + 1 == state.horizon:
            return state
        totals = np.broadcast_to(state.totals, losses.shape)
        state.actions = select(self.selection, totals, t + 1, rng)
        if self.window != "all-epochs":
            state.totals = np.zeros((1, losses.shape[1]))
        return self._open_epoch(state, rng)

    def _open_epoch(self, state: EpochState, rng: Generator) -> EpochState:
        state.epoch += 1
        length = epoch_length(self.schedule, state.epoch)
        if self.window == "random-prefix":
            state.counted_until = state.stop + draw_prefix_lengths(length, len(state.actions), rng)
        state.stop += length
        return state


def has_epoch_path(learner: object) -> TypeGuard[EpochFamily]:
    """Whether the learner may be run an epoch at a time: none of its methods is a user's."""
    return runs_as_written(learner, EpochFamily)


@dataclass(frozen=True)
class EpochLearner(EpochFamily):
    """An epoch learner composed of a selection rule, a schedule and a window.

    `schedule(epoch)` is the number of rounds in that epoch. The rule sees the totals of:

    - "previous-epoch": the previous epoch;
    - "resampled": the same, with each loss replaced by a Bernoulli draw of that mean;
    - "random-prefix": its first rounds, their number uniform on the upper half of its length;
    - "all-epochs": all rounds so far.

    Privacy: with the first three windows a round enters one selection and moves each total by at
    most 1, so the learner is as private as one selection. With "all-epochs" the selections compose.

    >>> import dtol
    >>> learner = EpochLearner(Leader(), schedule=lambda epoch: 2)
    >>> dtol.play(learner, [[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]])[2:].tolist()
    [1, 1, 0]
    """

    selection: SelectionRule
    _: KW_ONLY
    schedule: Schedule = Doubling()
    window: Window = "previous-epoch"

    def __post_init__(self) -> None:
        rule = self.selection
        if isinstance(rule, type) or not callable(getattr(rule, "select", None)):
            raise TypeError(f"selection must be an object with select(totals, rng), got {rule!r}")
        if not callable(self.schedule):
            raise TypeError(f"schedule must map an epoch to its length, got {self.schedule!r}")
        epoch_length(self.schedule, 0)
        if self.window not in get_args(Window):
            known = ", ".join(get_args(Window))
            raise ValueError(f"window must be one of {known}; got {self.window!r}")


# From this many equal losses on, one binomial draw is cheaper than a coin for each.
_MANY_COINS = 12


class WindowTotals:
    """What the selection after the epoch of rounds `start` to `stop - 1` sees."""

    def __init__(self, window: Window, losses: Losses, start: int, stop: int) -> None:
        self.window = window
        self.rows = losses[0 if window == "all-epochs" else start : stop]

    @cached_property
    def candidates(self) -> Floats:
        """The equally likely rows of totals, before the coins are added."""
        if self.window == "random-prefix":
            return self.rows.cumsum(axis=0)[prefix_lengths(len(self.rows)).start - 1 :]
        rows = np.floor(self.rows) if self.window == "resampled" else self.rows
        totals: Floats = rows.sum(axis=0, keepdims=True)
        return totals

    @cached_property
    def coins(self) -> list[tuple[int, float, int]]:
        """The resampled losses whose outcome is open, as (action, mean, how many)."""
        if self.window != "resampled":
            return []
        fractional = (self.rows > 0) & (self.rows < 1)
        coins = []
        for action in np.flatnonzero(fractional.any(axis=0)).tolist():
            means, counts = np.unique(self.rows[fractional[:, action], action], return_counts=True)
            coins += [(action, *coin) for coin in zip(means.tolist(), counts.tolist(), strict=True)]
        return coins

    def draw(self, n_replicas: int, rng: Generator) -> Floats:
        """`(n_replicas, n_actions)` totals, perhaps read-only."""
        candidates = self.candidates
        if len(candidates) > 1:
            dropped = len(self.rows) - draw_prefix_lengths(len(self.rows), n_replicas, rng)
            return candidates.T.take(len(candidates) - 1 - dropped, axis=1).T
        if not self.coins:
            return np.broadcast_to(candidates, (n_replicas, candidates.shape[1]))
        columns = np.repeat(candidates.T, n_replicas, axis=1)
        for action, mean, count in self.coins:
            if count >= _MANY_COINS:
                columns[action] += rng.binomial(count, mean, size=n_replicas)
            else:
                columns[action] += (rng.random((count, n_replicas)) < mean).sum(axis=0)
        return columns.T
