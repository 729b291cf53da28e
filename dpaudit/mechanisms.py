"""Calling a user's function: each run gets its own input, and a failure is told as theirs."""

from __future__ import annotations

import inspect
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.copying import Inputs, copier, refills, snapshot
from dpaudit.errors import AuditError, SubjectError, user_traceback
from dpaudit.outputs.arrays import ArrayBatch
from dpaudit.outputs.objects import as_batch
from dpaudit.outputs.parts import Batch, Column
from dpaudit.outputs.plain import Raised
from dpaudit.subjects import Batched

_WATCHED_RUNS = 12
_PACKED_RUNS = 500
"""Lists are packed into an array before they are so many as to wake the garbage collector."""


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


@dataclass(frozen=True)
class Setting:
    """What the calls of one chunk share."""

    rng: Generator
    failures: Failures = field(default_factory=Failures)
    needs_originals: bool = False
    """Whether the very objects that the subject returns are needed, and not just their values."""


Draw = Callable[[int, Setting], Batch]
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


def _draw_batch(function: Any, inputs: Inputs, size: int, setting: Setting) -> Batch:
    with blaming_subject(f"The subject failed on a batch of {size:,} runs"):
        outputs = function(*inputs(1), setting.rng, size)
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


def _draw_singly(function: Any, inputs: Inputs, size: int, setting: Setting) -> Batch:
    packed: list[Column] = []
    with blaming_subject("The subject ended the audit"):
        outputs, function = _first_runs(function, inputs(min(size, _WATCHED_RUNS)), setting)
        left = size - len(outputs)
        packs = type(outputs[0]) is list and not setting.needs_originals
        while packs and left > _PACKED_RUNS:
            outputs += _runs(function, inputs(_PACKED_RUNS), setting)
            left -= _PACKED_RUNS
            if not isinstance(piece := as_batch(outputs), ArrayBatch):
                break
            packed.append(piece.array)
            outputs = []
        outputs += _runs(function, inputs(left), setting)
    return _unpacked(packed, outputs) if packed else as_batch(outputs)


def _runs(function: Any, inputs: Iterable[Any], setting: Setting) -> list[Any]:
    outputs, rng = [], setting.rng
    for x in inputs:
        try:
            outputs.append(function(x, rng))
        except MemoryError:
            raise
        except Exception as error:
            outputs.append(setting.failures.record(error))
    return outputs


def _first_runs(function: Any, inputs: Iterable[Any], setting: Setting) -> tuple[list[Any], Any]:
    """Outputs, and the function for further runs: one that copies, if a buffer is refilled."""
    watched: list[tuple[Any, Any]] = []

    def watching(x: Any, rng: Generator) -> Any:
        output = function(x, rng)
        watched.append((output, before := snapshot(output)))
        return before

    copies = _runs(watching, inputs, setting)
    if refills(watched):
        return copies, lambda x, rng: snapshot(function(x, rng))
    originals = {id(before): output for output, before in watched}
    return [originals.get(id(output), output) for output in copies], function


def _unpacked(packed: list[Column], outputs: list[Any]) -> Batch:
    """One batch of the runs in some arrays, and then of further outputs."""
    last = as_batch(outputs)
    if isinstance(last, ArrayBatch) and len({a.shape[1:] for a in (*packed, last.array)}) == 1:
        return ArrayBatch(np.concatenate([*packed, last.array]))
    return as_batch([*chain.from_iterable(array.tolist() for array in packed), *outputs])
