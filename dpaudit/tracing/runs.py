"""One run of the subject, as its generators see it."""

from __future__ import annotations

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from dpaudit.tracing.laws import CHOICE, LAPLACE, Law
from dpaudit.tracing.sites import Site, here
from dpaudit.tracing.stops import MAX_DRAWS, OutOfBudget, Stop, TooLarge, Unpaid, Untraceable

Weights = NDArray[np.float64]
"""The probability of each outcome of a choice."""

WIDE = 10**6
"""A whole number drawn from this many values may seed a generator that is itself noise."""
# Seeds such as `seed + i` count as drawn too.
_SEED_OFFSET = 4096


class Draw(NamedTuple):
    """Where one random number came from."""

    law: Law
    site: Site
    scale: float = 1.0
    kept: bool = False
    """Whether both inputs share the draw, and not the outcome that it decides."""
    parent: int | None = None
    """The draw of which this one is minus the logarithm,"""
    mirrored: bool = False
    """or of 1 less which."""


class _Active(threading.local):
    run: Run | None = None


_ACTIVE = _Active()


def active() -> Run | None:
    """The run that this thread is in."""
    return _ACTIVE.run


def suspect() -> None:
    """Have this path checked on plain numbers, since traced ones may act otherwise here."""
    if (run := active()) is not None:
        run.is_suspect = True


class Run(ABC):
    """Numbers the draws in their order.

    A generator names each draw by a word from its bit generator. A copy of it, a second one with
    its seed, or one that was wound back gives the same words, and so the same draws.
    """

    is_symbolic = False
    aids: frozenset[str] = frozenset()
    """The optional shadows that are in use."""
    constraints: Sequence[Any] = ()

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.draws: list[Draw] = []
        self.stopped: Stop | None = None
        self.global_sources: dict[str, Any] = {}
        self.is_open = False
        self.deadline = math.inf
        self.error: BaseException | None = None
        """What the subject raised."""
        self.wanted_aids: set[str] = set()
        self.rounds: list[tuple[int, int]] = []
        """For a learner: how many draws and constraints there were when each round was played."""
        self.is_suspect = False
        """Whether only a run on plain numbers can tell that this one did what the subject does."""
        self.stale: dict[int, tuple[Site, object]] = {}
        """Where `+=` left a real array without its noise, which another name still held."""
        self.used_seeds: list[int] = []
        """The drawn numbers that seeded generators, as they were drawn and as they were used."""
        self.fixed_seeds: list[Site] = []
        """Where generators got any other seed."""
        self.words: dict[int, int] = {}
        """The index of the draw that each word names."""
        self._seeds = [seed]

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, _ACTIVE.run = _ACTIVE.run, self
        self.is_open = True
        try:
            yield
        finally:
            _ACTIVE.run, self.is_open = outer, False

    def stop(self, why: Stop) -> NoReturn:
        """End the run. The reason is kept, in case the subject swallows it."""
        self.stopped = self.stopped or why
        raise why

    def make_room(self, size: int) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfBudget
        if len(self.draws) + size > MAX_DRAWS:
            self.stop(TooLarge(f"A run draws more than {MAX_DRAWS:,} random numbers."))

    def want_buffers(self) -> None:
        """Noise was stored in a real array. If arrays of floats hold noise, it came from counts."""
        self.wanted_aids.add("counts" if "buffers" in self.aids else "buffers")

    def entropy(self) -> int:
        """What an unseeded generator gets, in place of the operating system's entropy."""
        self._seeds.append((len(self._seeds) << 64) + self.seed)
        return self._seeds[-1]

    def allow_seeds(self, drawn: Sequence[int]) -> None:
        self._seeds += drawn

    def is_random(self, seed: Any) -> bool:
        """Whether a seed was drawn in this run. Any other is a constant, or comes from the data."""
        parts = [int(part) for part in np.ravel(np.array(seed, dtype=object))]
        drawn: list[int] = []
        for part in parts:
            offset, known = min((min(abs(part - k), abs(part - k % 2**32)), k) for k in self._seeds)
            drawn += {part, known} if offset <= _SEED_OFFSET else ()
        self.used_seeds += [seed for seed in drawn if seed < 2**64 and seed != self.seed]
        return bool(drawn)

    def _indexed(self, word: int, draw: Draw) -> tuple[int, bool]:
        """The draw's index, and whether it is new."""
        index = self.words.setdefault(word, len(self.draws))
        if index == len(self.draws):
            self.draws.append(draw)
            return index, True
        if (earlier := self.draws[index]).law != draw.law:
            self._refuse_shared(draw.site, earlier.site)
        return index, False

    def _refuse_shared(self, site: Site, earlier: Site) -> NoReturn:
        self.stop(
            Unpaid(
                "Two different draws come from one state of a generator, so each tells the other.",
                (site, "draws from a copied or reseeded generator"),
                (earlier, "drew from the same state"),
            )
        )

    @abstractmethod
    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        """Draws at scale 1, one for each word. `scale` is only noted."""

    def truncated_laplace(self, word: int, scale: float, low: float, high: float) -> Any:
        """A Laplace draw at scale 1, given that it lies in a range that holds 0."""
        return self.noise(LAPLACE, [word], scale)[0]

    @abstractmethod
    def choice(self, word: int, weights: Weights) -> int:
        """The index of an outcome."""

    @abstractmethod
    def other(self, word: int, law: Law, sample: Callable[[Any], Any]) -> Any:
        """A draw that both inputs must share. `sample` makes it, given a `Steering`."""


def outcome_at(weights: Weights, quantile: float) -> int:
    """The outcome of a choice that a uniform draw decides."""
    found = int(weights.cumsum().searchsorted(quantile, side="right"))
    return found if found < len(weights) else int(np.flatnonzero(weights)[-1])


class Replay(Run):
    """A run on plain numbers, whose draws are given."""

    def __init__(self, seed: int, draws: list[Draw], values: list[Any]) -> None:
        super().__init__(seed)
        self._given = [pair for pair in zip(draws, values, strict=False) if pair[0].parent is None]

    def _next(self, word: int, law: Law) -> tuple[Draw, Any]:
        index, _ = self._indexed(word, Draw(law, ()))
        if index >= len(self._given) or (
            (given := self._given[index][0].law) is not law and given != law
        ):
            reason = "On plain numbers the subject makes other draws than on traced ones."
            self.stop(Untraceable(reason, (here(), "draws here on plain numbers only")))
        return self._given[index]

    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        return [self._next(word, law)[1] for word in words]

    def choice(self, word: int, weights: Weights) -> int:
        draw, value = self._next(word, CHOICE)
        return outcome_at(weights, value) if draw.kept else int(value)

    def other(self, word: int, law: Law, sample: Callable[[Any], Any]) -> Any:
        return copy(self._next(word, law)[1])
