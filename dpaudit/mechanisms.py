"""Calling a user's function: each run gets its own input, and a failure is told as theirs."""

from __future__ import annotations

import copy
import enum
import inspect
import pickle
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.errors import AuditError, SubjectError, user_traceback
from dpaudit.outputs.digests import digest
from dpaudit.outputs.objects import as_batch
from dpaudit.outputs.parts import Batch
from dpaudit.outputs.plain import Raised
from dpaudit.subjects import Batched

_IMMUTABLE = {int, float, bool, complex, str, bytes, type(None), object, range}
_SMALL_INPUT_BYTES = 256
_WATCHED_RUNS = 12


@dataclass
class Failures:
    """Single runs that ended in an exception."""

    counts: Counter[str] = field(default_factory=Counter)
    first_traceback: str = ""

    def record(self, error: BaseException) -> Raised:
        self.first_traceback = self.first_traceback or user_traceback(error)
        self.counts[type(error).__name__] += 1
        return Raised(type(error).__name__)

    def absorb(self, other: Failures) -> None:
        self.counts.update(other.counts)
        self.first_traceback = self.first_traceback or other.first_traceback


Draw = Callable[[int, Generator, Failures], Batch]
"""Runs the subject some number of times on one input."""


Inputs = Callable[[int], Iterable[Any]]
"""Gives that many copies of one input."""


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
        return partial(_draw_batch, subject.function, _copier(x))
    return partial(_draw_singly, subject, _copier(x))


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
        return _snapshot(output)

    # A subject that refills one buffer would overwrite the outputs of its earlier runs.
    watched: dict[int, Any] = {}
    with blaming_subject("The subject ended the audit"):
        run(watch, min(size, _WATCHED_RUNS))
        if _refills([(output, outputs[index]) for index, output in watched.items()]):
            run(lambda x, rng: _snapshot(function(x, rng)), size - len(outputs))
        else:
            outputs[:] = [watched.get(index, output) for index, output in enumerate(outputs)]
            run(function, size - len(outputs))
    return as_batch(outputs)


def _refills(watched: list[tuple[Any, Any]]) -> bool:
    """Whether outputs, each given with its snapshot, share anything that may yet be overwritten."""
    addresses: list[int] = []
    for output, snapshot in watched:
        if type(output).__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
            addresses += set(_mutable_addresses(output))
        # What is compared by identity, such as a chosen candidate, is copied only if it changed.
        elif hasattr(output, "__dict__") and digest(vars(output)) != digest(vars(snapshot)):
            return True
    return len(set(addresses)) < len(addresses)


def _snapshot(output: Any) -> Any:
    if type(output) in _IMMUTABLE:
        return output
    if type(output) is np.ndarray:
        return output.copy()
    try:
        return copy.deepcopy(output)
    except Exception:  # no failure to copy is the subject's own
        return output


def _mutable_addresses(output: Any, depth: int = 3) -> Iterator[int]:
    if isinstance(output, np.ndarray):
        if output.size:
            yield id(output) if output.flags.owndata else output.ctypes.data
    elif not _is_immutable(output):
        if not isinstance(output, tuple):
            yield id(output)
        held = (
            output if isinstance(output, dict | list | tuple) else getattr(output, "__dict__", ())
        )
        for item in islice(held.values() if isinstance(held, dict) else held, 32 * bool(depth)):
            yield from _mutable_addresses(item, depth - 1)


def _copier(x: Any) -> Inputs:
    """The cheapest way to give each run an input that no other run can have altered."""
    if _is_immutable(x):
        return partial(repeat, x)
    if type(x) is np.ndarray and x.dtype != object:
        if x.ndim and x.nbytes <= _SMALL_INPUT_BYTES:
            return lambda times: x[None].repeat(max(times, 0), axis=0)
        return _each_by(np.ndarray.copy, x)
    items = x.values() if type(x) is dict else x
    if type(x) in (list, set, dict) and all(map(_is_immutable, items)):
        return _each_by(type(x).copy, x)
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        frozen = pickle.dumps(x, protocol=4)
        pickle.loads(frozen)
        return _each_by(pickle.loads, frozen)
    try:
        copy.deepcopy(x)
    except (TypeError, copy.Error):
        return partial(repeat, x)  # a handle, such as a connection, of which there can be no copy
    return _each_by(copy.deepcopy, x)


def _each_by(make: Callable[[Any], Any], source: Any) -> Inputs:
    return lambda times: map(make, repeat(source, times))


def _is_immutable(x: Any) -> bool:
    if type(x) in (tuple, frozenset):
        return all(map(_is_immutable, x))
    return type(x) in _IMMUTABLE or isinstance(x, np.number | np.bool_ | enum.Enum)
