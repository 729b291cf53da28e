"""One chunk of runs on one pair: the work that is sent to a worker, and what comes back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from dpaudit import online
from dpaudit.bench import Bench, Pair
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
    failures: Failures


Result = TypeVar("Result", bound=Harvest)


@dataclass(frozen=True)
class Job(ABC, Generic[Result]):
    """Runs on both inputs of a pair, from a seed that depends on nothing but its own index."""

    recipe: Hashable
    seed: tuple[int, int, int]
    """The audit's seed, the stream, and the job's index in the stream."""
    events: Sequence[Event]

    @property
    @abstractmethod
    def runs(self) -> int: ...

    def run(self, bench: Bench) -> Result:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed[0], spawn_key=self.seed[1:]))
        is_users = any(isinstance(event, UserEvent) for event in self.events)
        return self._run(bench.pair(self.recipe), Setting(rng, needs_originals=is_users))

    @abstractmethod
    def _run(self, pair: Pair, setting: Setting) -> Result: ...


@dataclass
class TrialHarvest(Harvest):
    """The first index of each field is the input."""

    hits: list[list[int]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    histograms: list[Column] = field(default_factory=list)


@dataclass(frozen=True)
class Trial(Job[TrialHarvest]):
    """For the search: `each` runs of either input, which may be kept, or binned by `grids`."""

    each: int
    keep: bool = False
    grids: Sequence[Grid] = ()

    @property
    def runs(self) -> int:
        return 2 * self.each

    def _run(self, pair: Pair, setting: Setting) -> TrialHarvest:
        harvest = TrialHarvest(runs=self.runs, failures=setting.failures)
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
    """For the bound: a fair coin picks each run's input. Each size makes a call on either input."""

    sizes: Sequence[int]
    with_actions: bool

    @property
    def runs(self) -> int:
        return sum(self.sizes)

    def _run(self, pair: Pair, setting: Setting) -> CountHarvest:
        harvest = CountHarvest(runs=self.runs, failures=setting.failures)
        firsts = [int(setting.rng.binomial(size, 0.5)) for size in self.sizes]
        seconds = [size - first for size, first in zip(self.sizes, firsts, strict=True)]
        seen: list[tuple[int, Batch]] = []
        for side, sizes in enumerate((firsts, seconds)):
            hits = np.empty((len(self.events), sum(sizes)), dtype=bool)
            done = 0
            for batch in pair.draw_calls(side, sizes, setting):
                hits[:, done : done + batch.size] = hits_of(self.events, batch)
                done += batch.size
                seen += [(side, batch)] if self.with_actions else []
            harvest.calls.append(_by_call(hits, sizes))
        if self.with_actions and pair.losses_shape:
            harvest.actions = online.count_actions(seen, pair.losses_shape[1])
        return harvest


def _by_call(hits: Column, sizes: Sequence[int]) -> list[tuple[int, list[int]]]:
    calls, start = [], 0
    for size in filter(None, sizes):
        calls.append((size, [int(np.count_nonzero(row)) for row in hits[:, start : start + size]]))
        start += size
    return calls
