"""Calls the subject once, within a run and within a budget."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from time import monotonic, process_time
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import PCG64, Generator

from dpaudit.errors import SubjectError
from dpaudit.neighbours.copying import copier
from dpaudit.outputs.nodes import Node, Raised
from dpaudit.subjects.adapters.objects import ObjectLearner
from dpaudit.subjects.forms import Batched
from dpaudit.subjects.functions import as_rows, require_rows
from dpaudit.tracing.intercept.generators import noise_generator
from dpaudit.tracing.intercept.reach import ATOMS
from dpaudit.tracing.intercept.runs import Run
from dpaudit.tracing.record.outputs import Release, read
from dpaudit.tracing.record.path import Piece
from dpaudit.tracing.sites import enter, here, is_importing, site_of
from dpaudit.tracing.stops import Endless, OutOfBudget, Stop, Untraceable
from dpaudit.tracing.symbolic.arrays import is_traced, plain
from dpaudit.tracing.symbolic.forms import concrete
from dpaudit.tracing.symbolic.interpreter import active
from dpaudit.tracing.symbolic.kinds import PYTHON_KINDS
from dtol.protocols import as_actions, feedback_of, is_learner

LONGEST_RUN = 20.0
"""The seconds of CPU time after which a run is taken never to return."""
_SLOWER, _LEAST_PATIENCE = 100, 2.0
"""A run is given up sooner if it takes so many times as long as any that has returned."""
_FIELDS = (MemberDescriptorType, GetSetDescriptorType)


class Outcome(NamedTuple):
    """What one call released. As in an audit, an exception is an output."""

    output: tuple[Piece, ...]
    returned: Node


class Caller:
    """A learner plays one replica, and a batched function gives a batch of one."""

    def __init__(
        self,
        subject: Any,
        runs: float = math.inf,
        seconds: float | None = None,
        on_run: Callable[[int], None] = lambda runs: None,
    ) -> None:
        self.subject, self.is_learner = subject, is_learner(subject)
        self.is_adapter = isinstance(subject, ObjectLearner)
        """Whether it runs each replica on its own."""
        self.runs, self.most_runs, self._on_run = 0, runs, on_run
        self.deadline = math.inf if seconds is None else monotonic() + seconds
        self._slowest = 0.0

    @property
    def runs_left(self) -> float:
        return self.most_runs - self.runs

    @contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep this share of the runs and the time that are left for later."""
        runs, deadline, now = self.most_runs, self.deadline, monotonic()
        self.most_runs = self.runs + (runs - self.runs) * (1 - share)
        self.deadline = now + (deadline - now) * (1 - share)
        try:
            yield
        finally:
            self.most_runs, self.deadline = runs, deadline

    def charge(self, runs: int) -> None:
        """Take runs from the budget. With 0 it only looks at the clock."""
        if self.runs + runs > self.most_runs or monotonic() > self.deadline:
            raise OutOfBudget
        self.runs += runs
        self._on_run(self.runs)

    def call(self, run: Run, x: Any, release: Release = concrete) -> Outcome:
        if self.is_learner and np.ndim(x) != 2:
            raise ValueError("a learner's neighbours are loss matrices, as those of LossSequences")
        self.charge(1)
        run.deadline = self.deadline
        x, rng = copier(x)(), noise_generator(PCG64(run.seed))
        with self.timed(), run.running():
            try:
                outcome: Outcome = enter(self._outcome, run, x, rng, release)
            except (Stop, MemoryError):
                raise
            except (Exception, SystemExit) as error:
                run.error, name = error, type(error).__name__
                piece = Piece((), "exception", (name, _contents(error, run)))
                outcome = Outcome((piece,), Raised(name))
        if run.stopped is not None:
            raise run.stopped
        return outcome

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """End even a long calculation, once the time is up."""

        def end(*_: Any) -> None:
            if monotonic() > self.deadline and not _must_go_on():
                raise OutOfBudget

        has_timer = hasattr(signal, "setitimer") and self.deadline < math.inf
        if has_timer:
            signal.signal(signal.SIGALRM, end)
            signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        try:
            yield
        finally:
            if has_timer:
                signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """End a call that does not return. Where there is no such timer, the process is ended."""
        patience = max(_SLOWER * self._slowest, _LEAST_PATIENCE) if self._slowest else LONGEST_RUN
        patience = min(patience, LONGEST_RUN, max(self.deadline - monotonic(), 0) + 0.05)
        has_timer, start = hasattr(signal, "setitimer"), process_time()
        if has_timer:
            _end_runs_of(self)
            signal.setitimer(signal.ITIMER_PROF, patience, 0.1)  # again, if the subject catches it
        try:
            yield
            self._slowest = max(self._slowest, process_time() - start)
        finally:
            if has_timer:
                signal.setitimer(signal.ITIMER_PROF, 0)

    def _outcome(self, run: Run, x: Any, rng: Generator, release: Release) -> Outcome:
        if self.is_learner:
            return self._play(run, run.input(np.asarray(x, dtype=float)), rng)
        if is_batched := isinstance(self.subject, Batched):
            output = self.subject.function(run.input(x), rng, 1)
        else:
            output = self.subject(run.input(x), rng)
        try:
            return Outcome(*read(_only_row(output, run) if is_batched else output, release))
        except MemoryError:
            raise
        except Exception as error:  # It is no output, and would hide the one that there is.
            told = f"Reading the output raises {type(error).__name__}."
            run.stop(Untraceable(str(error) if type(error) is SubjectError else told))

    def _play(self, run: Run, losses: Any, rng: Generator) -> Outcome:
        learner, (horizon, n_actions) = self.subject, losses.shape
        is_bandit, played = feedback_of(learner) == "bandit", list[int]()
        losses.setflags(write=False)
        state = learner.init(1, n_actions, horizon, rng)
        for t in range(horizon):
            actions = as_actions(plain(learner.act(state, t, rng)), 1, n_actions, learner, t)
            played.append(action := actions.item())
            run.played(t, action)
            seen = losses[t, action : action + 1].copy() if is_bandit else losses[t : t + 1]
            state = learner.update(state, t, actions, seen, rng)
            run.updated(t, state)
        return Outcome(as_played(played), played)


def _only_row(batch: Any, run: Run) -> Any:
    if not is_traced(batch):
        # Any other container may have labels, which no row shows.
        if type(batch) not in (np.ndarray, list, tuple) and not isinstance(batch, Iterator):
            run.suspect(f"returns a batch as a {type(batch).__name__}, not an array")
        batch = as_rows(batch)
    require_rows(batch, 1)
    (row,) = batch
    return row


def as_played(actions: list[int]) -> tuple[Piece, ...]:
    return tuple(Piece((t,), "action", action) for t, action in enumerate(actions))


def _must_go_on() -> bool:
    """An import that was cut short would leave half a library to the next run."""
    return active() is not None and is_importing()


@lru_cache(maxsize=1)  # To set a handler takes longer than a short run does.
def _end_runs_of(caller: Caller) -> None:
    def end(*_: Any) -> None:
        if _must_go_on():
            return
        if monotonic() > caller.deadline:
            raise OutOfBudget
        raise Endless("A run did not return.", (here(), "was still running here"))

    signal.signal(signal.SIGPROF, end)


def _contents(error: BaseException, run: Run) -> str:
    """All that whoever catches an exception can read of it, but for its traceback."""
    errors = [error]

    def text(value: Any) -> str:
        if type(value) in (tuple, list):
            return f"{type(value).__name__}({', '.join(map(text, value))})"
        if isinstance(value, BaseException):
            errors.extend([] if any(value is known for known in errors) else [value])
            return f"error {[value is known for known in errors].index(True)}"
        if type(value) not in (*ATOMS, *PYTHON_KINDS) and run.is_exact:
            reason = "An exception holds an object, which may tell the data. Give it text alone."
            run.stop(Untraceable(reason, (site_of(error), "raises it")))
        return repr(value)

    def fields(own: BaseException) -> list[tuple[str, Any]]:
        run.releases(kind := type(own))
        members = (item for base in kind.__mro__[:-1] for item in vars(base).items())
        names = {name for name, member in members if isinstance(member, _FIELDS)}
        names -= {"__dict__", "__traceback__", "__weakref__"}
        # Python notes the object that lacks an attribute, as it notes the frames of a traceback.
        if isinstance(own, AttributeError) and f"has no attribute {own.name!r}" in str(own):
            names.remove("obj")
        held = [(name, getattr(own, name)) for name in sorted(names) if hasattr(own, name)]
        # Two classes may have one name. Only an exact run refuses one that is made anew each time.
        name = f"{kind.__module__}.{kind.__qualname__}", run.is_exact and id(kind)
        space = [*vars(own).items()] if type(vars(own)) is dict else vars(own)
        return [("class", name), ("text", str(own)), *held, ("attributes", space)]

    return "".join(text(fields(own)) for own in errors)  # The list grows by causes.
