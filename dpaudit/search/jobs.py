"""The search's runs: on seeds of its own, and kept in whatever form it learns from."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dpaudit.events.event import Event, hits_of
from dpaudit.outputs.parts import Column
from dpaudit.outputs.table import Table
from dpaudit.running.experiment import Experiment
from dpaudit.search.learning.grids import Grid


@dataclass
class Sample:
    """What one job saw. The first index of each field is the input."""

    hits: list[list[int]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    histograms: list[Column] = field(default_factory=list)


@dataclass(frozen=True)
class SearchJob:
    """`each` runs of either input, which may be kept, or binned by `grids`."""

    recipe: Hashable
    events: Sequence[Event]
    seed: np.random.SeedSequence
    each: int
    focus: Sequence[int] = ()
    """The positions at which the inputs differ."""
    keep: bool = False
    grids: Sequence[Grid] = ()

    @property
    def runs(self) -> int:
        return 2 * self.each

    def run(self, experiment: Experiment) -> Sample:
        sample, rng = Sample(), np.random.default_rng(self.seed)
        for mechanism in experiment.mechanisms(self.recipe):
            batch = mechanism.draw(self.each, rng)
            sample.hits.append([int(np.count_nonzero(h)) for h in hits_of(self.events, batch)])
            if self.keep:
                sample.tables.append(mechanism.table(batch, self.focus))
            if self.grids:
                table = mechanism.table(batch, self.focus)
                sample.histograms.append(np.concatenate([g.histogram(table) for g in self.grids]))
        return sample
