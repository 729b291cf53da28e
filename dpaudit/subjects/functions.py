"""Calling a user's function: each run gets its own input, and a failure is told as theirs."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.errors import SubjectError, blaming_subject
from dpaudit.neighbours.copying import copier
from dpaudit.outputs.arrays import ArrayBatch
from dpaudit.outputs.batch import Batch
from dpaudit.outputs.nodes import Raised, raised
from dpaudit.outputs.objects import as_batch, together
from dpaudit.outputs.plain import detached
from dpaudit.subjects.buffers import refills, snapshot
from dpaudit.subjects.forms import Batched
from dpaudit.subjects.generators import seeding_globals
from dpaudit.subjects.hangs import watching
from dtol.loading.settings import parameters_of
from dtol.output.text import user_traceback
from dtol.protocols import is_learner

_WATCHED_RUNS = 12
"""So many outputs of each call are watched, to see whether the subject refills one buffer."""
_JUMP = 0x6A09E667F3BCC908B2FB1366EA957D3F
"""An odd step, from the fraction of the root of 2, which keeps any number of streams far apart.

It is not the step of `PCG64.jumped`: a subject that jumps would meet the next run's noise.
"""
_INPUT_CELLS_A_CELL = 8
"""A run that works on an array holds about one number for so many of its entries."""
_GENERATOR_NAME = re.compile(
    r"\w*(rng|generator|rand(om)?_?state)|(\w+_)?(gen|seed)|(np_)?rand(om)?|rs|_+",
    re.IGNORECASE,
)
"""An optional second parameter gets the generator only under such a name. It may be a setting."""


@dataclass
class Failures:
    """Single runs that ended in an exception."""

    counts: Counter[str] = field(default_factory=Counter)
    first_traceback: str = ""

    def record(self, error: Exception) -> Raised:
        self.first_traceback = self.first_traceback or user_traceback(error)
        self.counts[type(error).__name__] += 1
        return raised(error)

    def absorb(self, other: Failures) -> None:
        self.counts.update(other.counts)
        self.first_traceback = self.first_traceback or other.first_traceback

    def take(self) -> Failures:
        """Those so far, which are then forgotten here."""
        taken = Failures(self.counts, self.first_traceback)
        self.counts, self.first_traceback = Counter(), ""
        return taken


class FunctionMechanism:
    """A one-output or batched function on one input."""

    known_width: int | None = None
    """The numbers in one output, where that can be told without a run."""
    patience: float | None = None
    """The seconds after which one call is taken to hang."""
    name_input: Callable[[], str] = str
    calls = 0
    _draws_globally = False

    def __init__(self, subject: Any, x: Any, failures: Failures) -> None:
        self.is_batched = isinstance(subject, Batched)
        self._subject, self._failures, self._copy_of_input = as_called(subject), failures, copier(x)
        self._draws_globally = isinstance(self._subject, _WithoutGenerator)
        self._input_cells = size if isinstance(size := getattr(x, "size", None), int) else 1

    def draw(self, size: int, rng: Generator, as_returned: bool = False) -> Batch:
        """The outputs of one call. Read them before the next, which may reuse their memory.

        With `as_returned` the batch holds the subject's own objects, as a user's predicate needs.
        """
        watch: AbstractContextManager[None] = nullcontext()
        if self.patience:
            watch = watching(self.patience, lambda: self.calls, self.name_input)
        with watch, seeding_globals(rng, self._draws_globally):
            return self._draw(size, rng, as_returned)

    def _draw(self, size: int, rng: Generator, as_returned: bool) -> Batch:
        if self.is_batched:
            batch = as_batch(self._batch(size, rng))
            return batch if as_returned or isinstance(batch, ArrayBatch) else batch.detached()
        with blaming_subject("The subject ended the audit"):
            if as_returned:
                return as_batch(self._as_returned(size, rng))
            # Each is read at once, since the next run may change it.
            return as_batch([detached(self._run(rng)) for _ in range(size)])

    def observe(self, batch: Batch) -> Any:
        """A report has no table for a function of arbitrary inputs."""
        return None

    def together(self, first: Batch, second: Batch) -> Batch:
        """The runs on both inputs, in the form that events are learned from."""
        return together(first, second)

    def cost(self, width: int) -> tuple[int, float]:
        """The numbers that a run holds while it works, and its effort, for outputs of `width`."""
        return max(width, self._input_cells // _INPUT_CELLS_A_CELL), 1.0

    def _batch(self, size: int, rng: Generator) -> Any:
        with blaming_subject(f"The subject failed on a batch of {size:,} runs"):
            outputs = as_rows(self._subject.function(self._copy_of_input(), rng, size))
        require_rows(outputs, size)
        return outputs

    def _as_returned(self, size: int, rng: Generator) -> list[Any]:
        first = (self._run(rng) for _ in range(min(size, _WATCHED_RUNS)))
        watched = [(output, snapshot(output)) for output in first]
        later = (self._run(rng) for _ in range(size - len(watched)))
        if refills([pair for pair in watched if type(pair[0]) is not Raised]):
            return [*(copy for _, copy in watched), *map(snapshot, later)]
        return [*(output for output, _ in watched), *later]

    def _run(self, rng: Generator) -> Any:
        x, self.calls = self._copy_of_input(), self.calls + 1
        # A run that draws from a copy of `rng` leaves it in place, for the next run to repeat.
        rng.bit_generator.advance(_JUMP)  # type: ignore[attr-defined]
        try:
            return self._subject(x, rng)
        except MemoryError:
            raise
        except Exception as error:
            return self._failures.record(error)


def as_rows(outputs: Any) -> Any:
    """What a batched function returned, in a form whose items are its outputs."""
    if hasattr(outputs, "__array__"):
        return np.asanyarray(outputs)
    if hasattr(outputs, "tocsr"):  # a sparse matrix has rows, but no length
        return list(outputs.tocsr())
    return list(outputs) if isinstance(outputs, Iterator) else outputs


def require_rows(outputs: Any, size: int) -> None:
    listed = isinstance(outputs, Sized) and not isinstance(outputs, Mapping | str | bytes)
    if not listed or getattr(outputs, "ndim", 1) == 0 or len(outputs) != size:
        # Not the outputs themselves, which may be the user's rows.
        got = f"a {type(outputs).__name__}"
        if isinstance(outputs, np.ndarray):
            got = f"shape {outputs.shape}"
        elif listed:
            got += f" of {len(outputs):,}"
        raise SubjectError(
            f"A batched subject must return `size` outputs on axis 0: asked for {size}, got {got}."
        )


@dataclass(frozen=True)
class _WithoutGenerator:
    function: Callable[[Any], Any]

    def __call__(self, x: Any, rng: Generator) -> Any:
        return self.function(x)


def as_called(subject: Any) -> Any:
    """A function as one of (x, rng), whether it takes `rng` second, by keyword or not at all.

    Any other subject is returned as it is.

    >>> as_called(lambda x, scale=2: scale * x)(3, None)
    6
    """
    if isinstance(subject, Batched | type) or is_learner(subject) or not callable(subject):
        return subject
    bound = subject.keywords if isinstance(subject, partial) else {}
    parameters = {name: own for name, own in parameters_of(subject).items() if name not in bound}
    first, second = [*parameters.values(), None, None][:2]
    if first is None or first.kind is first.VAR_POSITIONAL:
        return subject
    is_by_place = second is not None and second.kind < second.KEYWORD_ONLY
    if second and is_by_place and (second.name == "rng" or second.default is second.empty):
        return subject
    if "rng" in parameters and first.name != "rng":
        return lambda x, rng: subject(x, rng=rng)
    return (
        subject if second and is_by_place and _is_generator(second) else _WithoutGenerator(subject)
    )


def _is_generator(optional: inspect.Parameter) -> bool:
    is_named = _GENERATOR_NAME.fullmatch(optional.name) is not None
    is_a_seed = type(optional.default) is int and optional.name.endswith(("rng", "seed", "state"))
    is_a_setting = isinstance(optional.default, int | float | str) and not is_a_seed
    return hasattr(optional.default, "standard_normal") or (is_named and not is_a_setting)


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
            signature, called = inspect.signature(function), as_called(subject)
            if called is subject:
                signature.bind(*range(3 if batched else 2))
            else:
                signature.bind(0, **{} if isinstance(called, _WithoutGenerator) else {"rng": 0})
    except TypeError as error:
        form = "f(x, rng, size)" if batched else "f(x) or f(x, rng), or be dpaudit.batched(f)"
        raise TypeError(f"the subject must be callable as {form}: {error}") from None
