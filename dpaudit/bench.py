"""A subject and its relation's pairs, ready to be run."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpaudit import online
from dpaudit.mechanisms import Draw, Setting, blaming_subject, check_function, function_draw
from dpaudit.neighbours.custom import GivenPair
from dpaudit.neighbours.loss_sequences import LossSequences
from dpaudit.neighbours.space import PairSpace
from dpaudit.outputs.arrays import ActionBatch, ArrayBatch, joined
from dpaudit.outputs.objects import ObjectBatch
from dpaudit.outputs.parts import Batch
from dpaudit.outputs.table import Table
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
        of_losses = isinstance(space.relation, LossSequences)
        if learner and not of_losses:
            inputs = online.learner_input(inputs[0]), online.learner_input(inputs[1])
        make = online.learner_draw if learner else function_draw
        shape = np.shape(inputs[0]) if learner or of_losses else None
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

    def draw(self, side: int, size: int, setting: Setting) -> Batch:
        """One call's outputs. Read them before the next call, which may reuse their memory."""
        return self.draws[side](size, setting)

    def draw_calls(
        self, side: int, sizes: Sequence[int], settings: Sequence[Setting]
    ) -> Iterator[Batch]:
        """The outputs of a call of each size, in as few batches as their types allow."""
        planned = zip(sizes, settings, strict=True)
        calls = (self.draw(side, size, setting) for size, setting in planned if size)
        return joined(calls) if len(sizes) > 1 else calls

    def as_actions(self, batch: Batch) -> Batch:
        """As action sequences, if the outputs are such. An event reads them alike either way."""
        return online.as_actions(batch, *self.losses_shape) if self.losses_shape else batch

    def table(self, batch: Batch) -> Table:
        batch = self.as_actions(batch)
        if isinstance(batch, ObjectBatch):
            return batch.table(self.losses_shape[0] if self.losses_shape else None)
        assert isinstance(batch, ArrayBatch | ActionBatch)
        return batch.table(self.focus)
