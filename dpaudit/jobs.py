"""Some chunks of runs on one pair: the work that is sent to a worker, and what comes back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from dpaudit import online
from dpaudit.bench import Bench
from dpaudit.events.event import Event, hits_of
from dpaudit.events.given import UserEvent
from dpaudit.events.grids import Grid
from dpaudit.mechanisms import Failures, Setting
from dpaudit.outputs.parts import Batch, Column
from dpaudit.outputs.table import Table
from dpaudit.results import ActionCounts


@dataclass(kw_only=True)
class Harvest:
    """What one job saw."""

    runs: int
    failures: Failures = field(default_factory=Failures)


ChunkSeed = tuple[int, int, int]
"""The audit's seed, the stream, and the chunk's index in the stream."""
Result = TypeVar("Result", bound=Harvest)


@dataclass(frozen=True)
class Job(ABC, Generic[Result]):
    """Runs on both inputs of a pair, from seeds that depend on nothing but their own index."""

    recipe: Hashable
    events: Sequence[Event]

    @property
    @abstractmethod
    def runs(self) -> int: ...

    @abstractmethod
    def run(self, bench: Bench) -> Result: ...

    def _setting(self, seed: ChunkSeed, harvest: Harvest) -> Setting:
        rng = np.random.default_rng(np.random.SeedSequence(seed[0], spawn_key=seed[1:]))
        return Setting(rng, harvest.failures, any(isinstance(e, UserEvent) for e in self.events))


@dataclass
class TrialHarvest(Harvest):
    """The first index of each field is the input."""

    hits: list[list[int]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    histograms: list[Column] = field(default_factory=list)


@dataclass(frozen=True)
class Trial(Job[TrialHarvest]):
    """For the search: `each` runs of either input, which may be kept, or binned by `grids`."""

    seed: ChunkSeed
    each: int
    keep: bool = False
    grids: Sequence[Grid] = ()

    @property
    def runs(self) -> int:
        return 2 * self.each

    def run(self, bench: Bench) -> TrialHarvest:
        pair, harvest = bench.pair(self.recipe), TrialHarvest(runs=self.runs)
        setting = self._setting(self.seed, harvest)
        for side in (0, 1):
            batch = pair.draw(side, self.each, setting)
            harvest.hits.append([int(np.count_nonzero(h)) for h in hits_of(self.events, batch)])
            if self.keep:
                harvest.tables.append(pair.table(batch))
            if self.grids:
                table = pair.table(batch)
                harvest.histograms.append(np.concatenate([g.histogram(table) for g in self.grids]))
        return harvest


@dataclass
class CountHarvest(Harvest):
    calls: list[list[tuple[int, list[int]]]] = field(default_factory=list)
    """For either input and each call on it: the runs, and the hits of each event."""
    actions: ActionCounts | None = None


@dataclass(frozen=True)
class Count(Job[CountHarvest]):
    """For the bound: a fair coin picks each run's input. A chunk makes one call on either."""

    chunks: Sequence[tuple[ChunkSeed, int]]
    """Seeds and sizes. A generator each, since a subject may copy it and leave it where it was."""
    with_actions: bool

    @property
    def runs(self) -> int:
        return sum(size for _, size in self.chunks)

    def run(self, bench: Bench) -> CountHarvest:
        pair, harvest = bench.pair(self.recipe), CountHarvest(runs=self.runs)
        settings, firsts, seconds = [], [], []
        for seed, size in self.chunks:
            settings.append(self._setting(seed, harvest))
            firsts.append(int(settings[-1].rng.binomial(size, 0.5)))
            seconds.append(size - firsts[-1])
        shape = pair.losses_shape if self.with_actions else None
        seen: list[tuple[int, Batch]] = []
        for side, sizes in enumerate((firsts, seconds)):
            hits = np.empty((len(self.events), sum(sizes)), dtype=bool)
            done = 0
            for batch in pair.draw_calls(side, sizes, settings):
                hits[:, done : done + batch.size] = hits_of(self.events, batch)
                done += batch.size
                if shape:
                    seen.append((side, pair.as_actions(batch)))
            harvest.calls.append(_by_call(hits, sizes))
        if shape:
            harvest.actions = online.count_actions(seen, shape[1])
        return harvest


def _by_call(hits: Column, sizes: Sequence[int]) -> list[tuple[int, list[int]]]:
    calls, start = [], 0
    for size in filter(None, sizes):
        calls.append((size, [int(np.count_nonzero(row)) for row in hits[:, start : start + size]]))
        start += size
    return calls
