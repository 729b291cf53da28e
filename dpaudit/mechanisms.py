"""Calling a user's function: each run gets its own input, and a failure is told as theirs."""

from __future__ import annotations

import inspect
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.copying import Inputs, copier, refills, snapshot
from dpaudit.errors import AuditError, SubjectError, user_traceback
from dpaudit.outputs.objects import as_batch
from dpaudit.outputs.parts import Batch
from dpaudit.outputs.plain import Raised
from dpaudit.subjects import Batched

_WATCHED_RUNS = 12


@dataclass
class Failures:
    """Single runs that ended in an exception."""

    counts: Counter[str] = field(default_factory=Counter)
    first_traceback: str = ""

    def record(self, error: Exception) -> Raised:
        self.first_traceback = self.first_traceback or user_traceback(error)
        self.counts[type(error).__name__] += 1
        return Raised(type(error).__name__)

    def absorb(self, other: Failures) -> None:
        self.counts.update(other.counts)
        self.first_traceback = self.first_traceback or other.first_traceback


Draw = Callable[[int, Generator, Failures], Batch]
"""Runs the subject some number of times on one input."""


def check_function(subject: Any) -> None:
    """Refuse what is not a function of (x, rng), or a batched one of (x, rng, size)."""
    batched = isinstance(subject, Batched)
    function = subject.function if batched else subject
    if not callable(function) or isinstance(function, type):
        raise TypeError(
            "the subject must be a learner (an instance with init, act and update), a function "
            f"f(x, rng), or dpaudit.batched(f); got {reprlib.repr(subject)}"
        )
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(function).bind(*range(3 if batched else 2))
    except TypeError as error:
        form = (
            "f(x, rng, size)" if batched else "f(x, rng), or dpaudit.batched(f) of (x, rng, size)"
        )
        raise TypeError(f"the subject must be callable as {form}: {error}") from None


def function_draw(subject: Any, x: Any) -> Draw:
    """Runs of a one-output or batched function on `x`."""
    if isinstance(subject, Batched):
        return partial(_draw_batch, subject.function, copier(x))
    return partial(_draw_singly, subject, copier(x))


class blaming_subject:
    """A context that turns a failure of the user's code into a SubjectError with its traceback."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception | SystemExit) and not isinstance(error, AuditError):
            raise SubjectError(f"{self._what}:\n{user_traceback(error)}") from error


def _draw_batch(function: Any, inputs: Inputs, size: int, rng: Generator, _: Failures) -> Batch:
    with blaming_subject(f"The subject failed on a batch of {size:,} runs"):
        outputs = function(*inputs(1), rng, size)
        if hasattr(outputs, "__array__"):
            outputs = np.asanyarray(outputs)
        elif isinstance(outputs, Iterator):
            outputs = list(outputs)
    listed = isinstance(outputs, Sized) and not isinstance(outputs, Mapping | str | bytes)
    if not listed or getattr(outputs, "ndim", 1) == 0 or len(outputs) != size:
        got = f"shape {outputs.shape}" if isinstance(outputs, np.ndarray) else reprlib.repr(outputs)
        raise SubjectError(
            f"A batched subject must return `size` outputs on axis 0: asked for {size}, got {got}."
        )
    return as_batch(outputs)


def _draw_singly(
    function: Any, inputs: Inputs, size: int, rng: Generator, failures: Failures
) -> Batch:
    outputs: list[Any] = []

    def run(call: Any, times: int) -> None:
        keep = outputs.append
        for x in inputs(times):
            try:
                keep(call(x, rng))
            except MemoryError:
                raise
            except Exception as error:
                keep(failures.record(error))

    def watch(x: Any, rng: Generator) -> Any:
        output = function(x, rng)
        watched[len(outputs)] = output
        return snapshot(output)

    # A subject that refills one buffer would overwrite the outputs of its earlier runs.
    watched: dict[int, Any] = {}
    with blaming_subject("The subject ended the audit"):
        run(watch, min(size, _WATCHED_RUNS))
        if refills([(output, outputs[index]) for index, output in watched.items()]):
            run(lambda x, rng: snapshot(function(x, rng)), size - len(outputs))
        else:
            outputs[:] = [watched.get(index, output) for index, output in enumerate(outputs)]
            run(function, size - len(outputs))
    return as_batch(outputs)
