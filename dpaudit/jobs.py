"""One chunk of runs on one pair: the work that is sent to a worker, and what comes back."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dpaudit import online
from dpaudit.events.event import Event, Reading
from dpaudit.events.grids import Grid
from dpaudit.mechanisms import Draw, Failures, blaming_subject, check_function, function_draw
from dpaudit.neighbours.custom import GivenPair
from dpaudit.neighbours.loss_sequences import LossSequences
from dpaudit.neighbours.space import PairSpace
from dpaudit.outputs.arrays import ActionBatch, ArrayBatch
from dpaudit.outputs.objects import ObjectBatch
from dpaudit.outputs.parts import Batch, Column
from dpaudit.outputs.table import Table
from dpaudit.results import ActionCounts
from dpaudit.subjects import Factory


class Bench:
    """A subject and the pairs of its relation, as each worker holds them."""

    def __init__(self, source: Any, space: PairSpace[Any]) -> None:
        self.source = source
        self.space = space
        self._latest: tuple[Hashable, Pair] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, (self.source, self.space)

    @cached_property
    def subject(self) -> Any:
        subject = self.source
        while isinstance(subject, Factory):
            with blaming_subject("The subject could not be built"):
                subject = subject.make()
        if not online.is_learner(subject):
            check_function(subject)
        return subject

    def inputs(self, recipe: Hashable) -> tuple[Any, Any]:
        """The recipe's two inputs, which the relation has found to be neighbours."""
        if isinstance(recipe, GivenPair):
            first, second = recipe.first, recipe.second
        else:
            first, second = self.space.build(recipe)
        self.space.check(first, second)
        return first, second

    def pair(self, recipe: Hashable) -> Pair:
        latest = self._latest
        if latest is None or latest[0] != recipe:
            latest = self._latest = recipe, self._prepare(recipe)
        return latest[1]

    def _prepare(self, recipe: Hashable) -> Pair:
        inputs, space = self.inputs(recipe), self.space
        learner = online.is_learner(self.subject)
        if learner and not isinstance(space.relation, LossSequences):
            inputs = online.learner_input(inputs[0]), online.learner_input(inputs[1])
        make = online.learner_draw if learner else function_draw
        shape = (
            np.shape(inputs[0]) if learner or isinstance(space.relation, LossSequences) else None
        )
        cells = getattr(inputs[0], "size", None)
        return Pair(
            [make(self.subject, x) for x in inputs],
            (shape[0], shape[-1]) if shape else None,
            () if isinstance(recipe, GivenPair) else space.focus(recipe),
            cells if isinstance(cells, int) else 1,
            learner,
        )


@dataclass(frozen=True)
class Pair:
    """Two inputs, ready to be run."""

    draws: Sequence[Draw]
    losses_shape: tuple[int, int] | None
    focus: Sequence[int]
    input_cells: int
    for_learner: bool

    def draw(self, side: int, size: int, rng: np.random.Generator, failures: Failures) -> Batch:
        batch = self.draws[side](size, rng, failures)
        return online.as_actions(batch, *self.losses_shape) if self.losses_shape else batch

    def table(self, batch: Batch) -> Table:
        if isinstance(batch, ObjectBatch):
            return batch.table(self.losses_shape[0] if self.losses_shape else None)
        assert isinstance(batch, ArrayBatch | ActionBatch)
        return batch.table(self.focus)


@dataclass
class Harvest:
    """What one job saw. The first index of each field is the input."""

    runs: tuple[int, int]
    hits: list[list[int]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    histograms: list[list[Column]] = field(default_factory=list)
    actions: ActionCounts | None = None
    failures: Failures = field(default_factory=Failures)


@dataclass(frozen=True)
class Job:
    """Runs on both inputs of a pair, from a seed that depends on nothing but its own index."""

    recipe: Hashable
    runs: int
    seed: tuple[int, int, int]
    """The audit's seed, the stream, and the job's index in the stream."""
    events: Sequence[Event] = ()
    by_coin: bool = False
    """Whether a fair coin picks each run's input. If not, each input gets half of the runs."""
    keep: bool = False
    grids: Sequence[Grid] = ()
    count_actions: bool = False

    def run(self, bench: Bench) -> Harvest:
        pair = bench.pair(self.recipe)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed[0], spawn_key=self.seed[1:]))
        first = int(rng.binomial(self.runs, 0.5)) if self.by_coin else self.runs // 2
        harvest = Harvest((first, self.runs - first))
        batches: list[Batch | None] = []
        for side, size in enumerate(harvest.runs):
            if size == 0:
                harvest.hits.append([0] * len(self.events))
                batches.append(None)
                continue
            # All reading is done before the next call, which may reuse the subject's buffer.
            batch = pair.draw(side, size, rng, harvest.failures)
            reading = Reading(batch)
            harvest.hits.append([int(np.count_nonzero(e.hits(reading))) for e in self.events])
            if self.keep:
                harvest.tables.append(pair.table(batch))
            if self.grids:
                table = pair.table(batch)
                harvest.histograms.append([grid.histogram(table) for grid in self.grids])
            if self.count_actions:
                batches.append(batch)
        if self.count_actions and pair.losses_shape:
            harvest.actions = online.count_actions(batches, pair.losses_shape[1])
        return harvest
