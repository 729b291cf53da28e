"""One run of the subject, as its generators see it."""

from __future__ import annotations

import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, NoReturn

import numpy as np
from numpy.random import PCG64, BitGenerator, SeedSequence

from dpaudit.tracing.laws import LAPLACE, Draw, Law
from dpaudit.tracing.sites import Site, here
from dpaudit.tracing.stops import MAX_DRAWS, OutOfBudget, TooLarge, Unpaid
from dpaudit.tracing.symbolic.arrays import buffered, plain
from dpaudit.tracing.symbolic.interpreter import Cell, Interpreter

WIDE = 10**6
"""A whole number drawn from this many values may seed a generator that is itself noise."""
EXACT_SEED = (2**30 + secrets.randbits(30)) << 32
"""It only names an exact run's draws. A subject that knew it could pass a constant off as noise."""
_SEED_OFFSET = 4096
"""Seeds such as `seed + i` count as drawn too."""

Sample = Callable[[BitGenerator], Any]
"""Makes a draw with NumPy's own sampler."""


def _aliases(seed: int, least: float) -> list[tuple[int, int]]:
    """A seed is often cut to 32 bits. One that is under `least` would pass for a constant."""
    return [(alias, seed) for alias in (seed, seed % 2**32) if alias >= least]


class Run(Interpreter, ABC):
    """Numbers the draws in their order.

    A generator names each draw by a word from its bit generator. A copy of it, a second one with
    its seed, or one that was wound back gives the same words, and so the same draws.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.draws: list[Draw] = []
        self.global_sources: dict[str, Any] = {}
        self.deadline = math.inf
        self.error: BaseException | None = None
        """What the subject raised."""
        self.used_seeds: list[int] = []
        """The drawn numbers that seeded generators, as they were drawn and as they were used."""
        self.fixed_seeds: list[Site] = []
        """Where generators got any other seed."""
        self.streams: dict[Any, BitGenerator] = {}
        self.raw_words: set[int] = set()
        self.words: dict[int, int] = {}
        """The index of the draw that each word names."""
        self._n_entropies = 0
        self._seeds = _aliases(seed, least=WIDE)
        """The numbers that are random enough to seed noise, each with the one that it is of."""

    @abstractmethod
    def noise(self, law: Law, words: list[int], scale: float) -> list[Cell]:
        """Draws at scale 1, one for each word. `scale` is only noted."""

    @abstractmethod
    def choice(self, word: int, weights: Any) -> int:
        """The index of an outcome. `weights` is an array, which is traced only in an exact run."""

    @abstractmethod
    def integers(self, words: list[int], low: int, high: int) -> list[Cell]:
        """From `low` to `high - 1`, one for each word."""

    @abstractmethod
    def other(self, word: int, law: Law, sample: Sample) -> Any:
        """A draw of a law that the tracer has no model of."""

    def truncated_laplace(self, word: int, scale: float, low: float, high: float) -> Cell:
        """A Laplace draw at scale 1, given that it lies in a range that holds 0."""
        return self.noise(LAPLACE, [word], scale)[0]

    def sums_to_one(self, weights: Any) -> bool:
        """Whether weights that hold symbols are known to, whatever the symbols' values."""
        return False

    def out_of_sight(self, what: str) -> None:
        """The subject reads a clock or the system's randomness, if only to time itself."""
        self.suspect(what)

    def input(self, x: Any) -> Any:
        """The subject's own copy of an input, as it is to get it."""
        return buffered(x)

    def sampling(self, shape: tuple[int, ...]) -> None:
        """A sampler is about to draw an array of this shape."""

    def played(self, t: int, action: int) -> None:
        """A learner has chosen the action of round `t`."""

    def updated(self, t: int, state: Any) -> None:
        """A learner has seen the losses of round `t`."""

    def make_room(self, size: int) -> None:
        if monotonic() > self.deadline:
            self.stopped = None
            raise OutOfBudget
        if len(self.draws) + size > MAX_DRAWS:
            self.stop(TooLarge(f"A run draws more than {MAX_DRAWS:,} random numbers."))

    def entropy(self) -> int:
        """What an unseeded generator gets, in place of the operating system's entropy."""
        self._n_entropies += 1
        self._seeds += _aliases(entropy := (self._n_entropies << 64) + self.seed, least=WIDE)
        return entropy

    def allow_seeds(self, drawn: Sequence[int]) -> None:
        self._seeds += [alias for seed in drawn for alias in _aliases(seed, least=-math.inf)]

    def bits_for(self, seed: Any, real: Callable[[Any], Any]) -> BitGenerator | None:
        """The bit generator of a seed that was drawn in this run, and is meant for `real`.

        None for any other, which is a constant or comes from the data, and so gives no noise.
        """
        if (seed := plain(seed)) is None:
            return PCG64(self.entropy())
        source = seed.seed_seq if isinstance(seed, BitGenerator) else seed
        entropy = source.entropy if isinstance(source, SeedSequence) else source
        drawn: list[int] = []
        if not isinstance(entropy, str | bytes | bytearray | float | None):
            for part in map(int, np.ravel(np.array(entropy, dtype=object))):
                offsets = ((abs(part - alias), known) for alias, known in self._seeds)
                offset, known = min(offsets, default=(math.inf, 0))
                is_near = offset <= _SEED_OFFSET and not self.is_exact
                # An exact run keeps a drawn seed as a symbol, so a bare number is a constant.
                is_handed_out = part == known and (source is not entropy or not self.is_symbolic)
                drawn += {part, known} if is_near or is_handed_out else ()
        self.used_seeds += [known for known in drawn if known < 2**64 and known != self.seed]
        if drawn:
            return seed if isinstance(seed, BitGenerator) else PCG64(seed)
        self.fixed_seeds.append(here())
        return None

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
