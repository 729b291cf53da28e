"""Tests that each replica of a batch acts as it does alone. A proof follows a batch of one."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, product
from random import Random
from typing import Any

import numpy as np
from numpy.random import PCG64

from dpaudit.neighbours.copying import copier
from dpaudit.subjects.forms import Batched
from dpaudit.subjects.functions import as_rows, require_rows
from dpaudit.tracing.intercept.generators import noise_generator
from dpaudit.tracing.intercept.runs import Run
from dpaudit.tracing.record.calls import Caller, Outcome, as_played
from dpaudit.tracing.record.outputs import difference, read
from dpaudit.tracing.record.path import Piece
from dpaudit.tracing.record.replays import (
    UNLIKE_IN_A_BATCH,
    BatchReplay,
    ByPlace,
    Replay,
    Unmatched,
)
from dpaudit.tracing.record.tree import SymbolicInput, Tree
from dpaudit.tracing.record.walks import Walk
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.forms import concrete
from dtol.protocols import play_rounds

_REPLAYED_BATCHES = (2, 3, 3, 3, 7, 40)
_MIXED_BATCHES = ((2, 0), (2, -1), (3, 0), (3, -1), (9, 0), (9, -1))
"""Each size, and the one replica that gets known draws. The others' noise must not reach it."""
_ODD = 11
"""A size of batch that few other axes have."""
_FAR = 1e-6
_MOST_KEPT, _AT_KINKS, _AT_EACH_SIZE, _MOST_REPLAYED_CELLS = 12, 96, 8, 20_000

_NO_BATCH = (
    "A batch could not be checked against a batch of one. Draw the noise of all replicas at once, "
    "in an array that has an axis for them."
)

Replayed = tuple[Walk, Replay, Outcome]


class Batches:
    """Repeats, in larger batches, some runs of one replica that agreed with their tree."""

    def __init__(self, caller: Caller, rng: Random) -> None:
        self._caller, self._random, self._runs = caller, rng, 0
        self._replayed: list[Replayed] = []
        self._of_inputs: deque[Replayed] = deque(maxlen=_MOST_KEPT)
        """One for each of the latest listed inputs, since the first may be empty or all 0."""
        self._at_kinks: list[Replayed] = []
        """What a batch of one multiplies by 0 may count in a larger one."""

    def keep(self, replayed: Replayed, tree: Tree, is_at_a_kink: bool) -> None:
        is_new = not any(walk.x is tree.x for walk, *_ in self._of_inputs)
        if is_new and type(tree.x) is not SymbolicInput:
            self._of_inputs.append(replayed)
        if is_at_a_kink:
            self._at_kinks = [*self._at_kinks, replayed][-_AT_KINKS:]
        elif len(self._replayed) < _MOST_KEPT:
            self._replayed.append(replayed)

    def require_like_one(self, named: list[int]) -> int:
        """Raise `Untraceable` if a batch disagrees, at the usual sizes or these. Gives the runs."""
        self._runs = 0
        batches = [*((size, None) for size in (*_REPLAYED_BATCHES, *named)), *_MIXED_BATCHES]
        at_kinks = [((2, None), replayed) for replayed in self._at_kinks]
        if self._caller.runs_left == math.inf:  # An audit cannot spare these.
            at_kinks += product([(size, None) for size in named], self._at_kinks[-_AT_EACH_SIZE:])
        at_kinks += [((3, None), replayed) for replayed in self._of_inputs]
        n_matched = n_unmatched = 0
        for (size, replica), replayed in (*zip(batches, cycle(self._replayed)), *at_kinks):
            if size == self.affordable(size, replayed[0].x, _MOST_REPLAYED_CELLS):
                try:
                    self._replay_batch(size, replica, *replayed)
                    n_matched += 1
                except Unmatched:
                    n_unmatched += replica is None
        if n_unmatched and not self._caller.is_adapter:
            for salt, (walk, *_) in enumerate((*self._replayed, *self._of_inputs)):
                with suppress(Unmatched):
                    self._compare_by_place(salt, walk)
                    n_matched += 1
            if not n_matched:
                raise Untraceable(_NO_BATCH)
        return self._runs

    def _replay_batch(
        self, size: int, replica: int | None, walk: Walk, alone: Replay, outcome: Outcome
    ) -> None:
        run = BatchReplay(alone.calls, replica, self._random)
        outputs = self._outputs(run, walk, size)
        run.finish()
        checked = outputs if replica is None else [outputs[replica]]
        if run.has_other_law or any(difference(own, outcome.output, walk.size) for own in checked):
            raise Untraceable(UNLIKE_IN_A_BATCH)
        self._runs += size

    def _compare_by_place(self, salt: int, walk: Walk) -> None:
        (output,) = self._outputs(alone := ByPlace(salt, 1, None, True), walk, 1)
        if any(piece.aspect == "exception" for piece in output):
            raise Unmatched("")  # It would agree with any batch that raises too.
        for is_by_rows in (True, False):
            outputs = self._outputs(run := ByPlace(salt, _ODD, alone, is_by_rows), walk, _ODD)
            if run.laws == alone.laws and not any(
                difference(o, output, walk.size) for o in outputs
            ):
                break
        else:
            raise Untraceable(UNLIKE_IN_A_BATCH)
        # Equal draws hide noise that replicas pool. One draw that is far out may move only one.
        for share in (_FAR, 1 - _FAR) if run.n_drawn else ():
            other = ByPlace(salt, _ODD, alone, is_by_rows)
            other.odd_ones[self._random.randrange(run.n_drawn)] = share
            moved = (difference(o, output, walk.size) for o in self._outputs(other, walk, _ODD))
            if sum(map(bool, moved)) > 1:
                raise Untraceable(UNLIKE_IN_A_BATCH)
        self._runs += _ODD

    def _outputs(self, run: Run, walk: Walk, size: int) -> list[Sequence[Piece]]:
        """Those of each replica. An exception is the output of all."""
        caller = self._caller
        caller.charge(size)
        outputs: list[Sequence[Piece]]
        try:
            with caller.timed(), run.running():
                batch = self.call(copier(walk.x)(), noise_generator(PCG64(run.seed)), size)
                if caller.is_learner:
                    outputs = list(map(as_played, np.transpose(batch).tolist()))
                else:
                    require_rows(rows := as_rows(batch), size)
                    outputs = [read(row, concrete)[0] for row in rows]
        except Exception as error:
            outputs = [[Piece((), "exception", type(error).__name__)]] * size
        if run.stopped:
            raise run.stopped
        return outputs

    def affordable(self, size: int, x: Any, cells: int) -> int:
        caller = self._caller
        most = 0 if caller.is_adapter else cells // max(getattr(x, "size", 1), 1)
        return min(size, max(int(min(most, self._caller.runs_left / 4)), 2))

    def call(self, x: Any, rng: Any, size: int) -> Any:
        """As a count runs it."""
        subject = self._caller.subject
        if self._caller.is_learner:
            shape = size, x.shape[1]
            rounds = (np.broadcast_to(row, shape) for row in np.asarray(x, float))
            return [np.array(played) for played in play_rounds(subject, rounds, shape, len(x), rng)]
        return subject.function(x, rng, size) if isinstance(subject, Batched) else subject(x, rng)
