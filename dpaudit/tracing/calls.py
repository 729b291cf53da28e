"""Calls the subject once, within a run and within the trace's budget."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator

from dpaudit.neighbours.copying import copier
from dpaudit.subjects.forms import Batched
from dpaudit.tracing.arrays import buffered, plain
from dpaudit.tracing.generators import noise_generator
from dpaudit.tracing.releases import Part, Release, read
from dpaudit.tracing.runs import Run
from dpaudit.tracing.sites import enter
from dpaudit.tracing.stops import OutOfBudget, Stop
from dtol.protocols import as_actions, is_learner

_GRACE = 5.0


class Caller:
    """A learner plays one replica, and a batched function gives a batch of one."""

    def __init__(self, subject: Any, runs: float = math.inf, seconds: float | None = None) -> None:
        self.subject, self.is_learner = subject, is_learner(subject)
        self.runs, self.most_runs = 0, runs
        self.deadline = math.inf if seconds is None else time.monotonic() + seconds
        self.grace = _GRACE
        """The seconds by which a run may pass the deadline, for as long as there is no ledger."""

    @contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep this share of the runs and the time that are left for later."""
        runs, deadline, now = self.most_runs, self.deadline, time.monotonic()
        self.most_runs = self.runs + (runs - self.runs) * (1 - share)
        self.deadline = now + (deadline - now) * (1 - share)
        try:
            yield
        finally:
            self.most_runs, self.deadline = runs, deadline

    def call(self, run: Run, x: Any) -> Release:
        """What the subject releases. As in an audit, the type of an exception is an output."""
        if self.is_learner and np.ndim(x) != 2:
            raise ValueError("a learner's neighbours are loss matrices, as those of LossSequences")
        run.deadline = self.deadline + self.grace
        if self.runs + 1 > self.most_runs or time.monotonic() > run.deadline:
            raise OutOfBudget
        self.runs += 1
        x, rng = copier(x)(), noise_generator(PCG64(run.seed))
        with run.running():
            try:
                release: Release = enter(self._release, run, x, rng)
            except (Stop, MemoryError):
                raise
            except (Exception, SystemExit) as error:
                run.error, release = error, [Part("exception", type(error).__name__)]
        if run.stopped is not None:
            raise run.stopped
        return release

    def _release(self, run: Run, x: Any, rng: Generator) -> Release:
        if self.is_learner:
            return self._play(run, np.asarray(x, dtype=float), rng)
        if isinstance(self.subject, Batched):
            return read(self.subject.function(buffered(x), rng, 1))
        return read(self.subject(buffered(x), rng))

    def _play(self, run: Run, losses: Any, rng: Generator) -> Release:
        learner, (horizon, n_actions) = self.subject, losses.shape
        losses.flags.writeable = False
        played: list[int] = []
        state = learner.init(1, n_actions, horizon, rng)
        for t, row in enumerate(buffered(losses[:, None, :])):
            actions = learner.act(state, t, rng)
            is_usual = type(actions) is np.ndarray and actions.shape == (1,)
            if not (is_usual and actions.dtype.kind == "i" and 0 <= actions.item() < n_actions):
                actions = as_actions(plain(actions), 1, n_actions, learner, t)
            played.append(actions.item())
            run.rounds.append((len(run.draws), len(run.constraints)))
            state = learner.update(state, t, actions, row, rng)
        return [Part(f"action in round {t}", action) for t, action in enumerate(played)]
