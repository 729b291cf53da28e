"""Calling a user's function: each run gets its own input, and a failure is told as theirs."""

from __future__ import annotations

import copy
import inspect
import pickle
import reprlib
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.errors import AuditError, SubjectError
from dpaudit.outputs.objects import Raised, as_batch
from dpaudit.outputs.parts import Batch
from dpaudit.subjects import Batched

_IMMUTABLE = {int, float, bool, complex, str, bytes, type(None), object, range}
_REUSABLE = (np.ndarray, list, dict, set, bytearray)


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


@contextmanager
def blaming_subject(what: str) -> Iterator[None]:
    """Turn a failure of the user's code into a SubjectError that carries its traceback."""
    try:
        yield
    except AuditError:
        raise
    except (Exception, SystemExit) as error:
        raise SubjectError(f"{what}:\n{user_traceback(error)}") from error


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not ours."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        ("dpaudit.", "dtol.", "contextlib")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _draw_batch(
    function: Any, fresh: Callable[[], Any], size: int, rng: Generator, _: Failures
) -> Batch:
    with blaming_subject(f"The subject failed on a batch of {size:,} runs"):
        outputs = function(fresh(), rng, size)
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
    function: Any, fresh: Callable[[], Any], size: int, rng: Generator, failures: Failures
) -> Batch:
    outputs: list[Any] = []

    def run(call: Any, times: int) -> None:
        keep = outputs.append
        for _ in range(times):
            try:
                keep(call(fresh(), rng))
            except MemoryError:
                raise
            except Exception as error:
                keep(failures.record(error))

    with blaming_subject("The subject ended the audit"):
        # A subject that refills one buffer would overwrite the outputs of its earlier runs.
        run(function, 1)
        earlier = outputs[0]
        if isinstance(earlier, _REUSABLE):
            with suppress(TypeError):
                outputs[0] = copy.deepcopy(earlier)
        run(function, min(size - 1, 1))
        if size > 2 and _overlap(earlier, outputs[1]):
            outputs[1] = copy.deepcopy(outputs[1])
            run(lambda x, rng: copy.deepcopy(function(x, rng)), size - 2)
        else:
            run(function, size - 2)
    return as_batch(outputs)


def _overlap(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return bool(np.may_share_memory(one, other))
    if one is other and isinstance(one, _REUSABLE):
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return any(map(_overlap, one.values(), other.values()))
    both_lists = isinstance(one, list | tuple) and isinstance(other, list | tuple)
    return both_lists and any(map(_overlap, one[:16], other[:16]))


def _copier(x: Any) -> Callable[[], Any]:
    """The cheapest way to give each run an input that no other run can have altered."""
    if _is_immutable(x):
        return lambda: x
    if type(x) is np.ndarray and x.dtype != object:
        return x.copy
    if type(x) in (list, set) and all(map(_is_immutable, x)):
        return x.copy  # type: ignore[no-any-return]
    if type(x) is dict and all(map(_is_immutable, x.values())):
        return x.copy
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        thaw = partial(pickle.loads, pickle.dumps(x, protocol=4))
        thaw()
        return thaw
    try:
        copy.deepcopy(x)
    except (TypeError, copy.Error):
        return lambda: x  # a handle, such as a connection, of which there can be no copy
    return partial(copy.deepcopy, x)


def _is_immutable(x: Any) -> bool:
    if type(x) in (tuple, frozenset):
        return all(map(_is_immutable, x))
    return type(x) in _IMMUTABLE or isinstance(x, np.number | np.bool_)
