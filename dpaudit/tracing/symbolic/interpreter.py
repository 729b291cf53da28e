"""What a symbol needs of the run that it belongs to."""

from __future__ import annotations

import dis
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from dpaudit.tracing.sites import Site, caller, here, is_subjects
from dpaudit.tracing.stops import Stop, Unsupported, Untraceable

Cell: TypeAlias = Any
"""A form or a plain Python number."""
Split = tuple[int, tuple[int, ...]]
"""The cell that has some rank, and the cells that come before it."""

HOOKS = ("frames", "counts", "buffers", "casts", "rebinding", "overrides")
"""Ways to follow symbols further, such as `np.zeros` giving an array that can hold them.

Without one, the symbols that it follows are concretized. Each may change what an unusual subject
does, which is why plain runs check the traced ones.
"""


class _Active(threading.local):
    run: Any = None


_ACTIVE = _Active()


def active() -> Any:
    """The run that this thread is in, or None."""
    return _ACTIVE.run


def suspect(what: str) -> None:
    """Say that the subject does something in which symbols may not act as numbers do."""
    if (run := active()) is not None:
        run.suspect(what)


def unknown_type() -> None:
    """The subject needs a type that depends on a value. The next tree decides each maximum."""
    if (run := active()) is not None:
        run.compares_identities = True
        run.suspect("needs a type that depends on a value: give `max` and `min` floats alone")


def sees_plain_types(frame: FrameType) -> bool:
    """Whether code that asks a symbol for its class is the subject's, or dispatches for it."""
    asker = frame
    while asker.f_back is not None and asker.f_globals.get("__name__") in ("abc", "typing"):
        asker = asker.f_back
    if asker is not frame and is_subjects(asker.f_code.co_filename):  # It looks at `type` too.
        suspect("tests a symbol against an abstract class: call `isinstance` by that name")
    return is_subjects(frame.f_code.co_filename) or frame.f_globals.get("__name__") == "functools"


def mirrored(model: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    """`model`, which stands for `real` on symbols. A run that has a mirror compares the two."""

    def call(*arguments: Any, **options: Any) -> Any:
        if (run := _ACTIVE.run) is None or not run.is_exact:
            return model(*arguments, **options)
        run.calls.append((real, arguments, options))
        try:
            if run.mirror is None:
                return model(*arguments, **options)
            return run.mirror.call(model, real, arguments, options)
        finally:
            run.calls.pop()

    return call


class Interpreter:
    """Forms do linear arithmetic themselves, and bring all else here. This base has no symbols."""

    is_symbolic = False
    is_exact = False
    """Whether coefficients are fractions, and a product of two symbols is itself a symbol."""
    watches_sums = False
    hooks: frozenset[str] = frozenset()
    mirror: Any = None

    def __init__(self) -> None:
        self.is_open = False
        self.stopped: Stop | None = None
        self.wanted_hooks: set[str] = set()
        self.is_suspect = False
        """Whether only a run on plain numbers can tell that this one did what the subject does."""
        self.stale: dict[int, tuple[Site, object]] = {}
        """Where `+=` left a real array without its symbols, which another name still held."""
        self.copies: list[tuple[weakref.ref[Any], Any]] = []
        """The real arrays that stand for traced ones in a library, each with its cells."""
        self.compares_identities = False
        """Whether no term may stand for a Python comparison or maximum."""
        self.has_open_kinds = False
        """Whether some value's type hangs on a comparison that is not yet decided."""
        self.has_ints = self.may_tell_ints = False
        """Whether a form stands for one of Python's `int`s; and whether `is` may have met one."""
        self.has_wild = False
        self.has_tables = False
        """Whether symbols were in a table, which gives NumPy's scalars where they are Python's."""
        self.n_summed = 0
        self.calls: list[tuple[Any, ...]] = []
        """Each real function that a model now stands for, with its arguments and its options."""
        self.modelled: list[BaseException] = []
        """The exceptions that were raised here, as plain numbers would raise them."""

    @contextmanager
    def modelling(self) -> Iterator[None]:
        """What is raised meanwhile comes from the real function, and not from symbols."""
        try:
            yield
        except (ArithmeticError, ValueError) as error:
            self.modelled.append(error)
            raise

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, _ACTIVE.run = _ACTIVE.run, self
        self.is_open = True
        try:
            yield
        finally:
            _ACTIVE.run, self.is_open = outer, False

    def stop(self, why: Stop) -> NoReturn:
        """End the run. The reason is kept, in case the subject swallows it."""
        self.stopped = self.stopped or why
        raise why

    def refuse_tie(self) -> NoReturn:
        """What the subject does next may hang on how an unstable sort orders two equal values."""
        reason = 'The order of equal values is left open. Sort with `kind="stable"`.'
        self.stop(Unsupported(reason, (here(), "orders values that may be equal")))

    def number(self, value: Any) -> Any:
        """A finite plain number as a coefficient."""
        return value

    def bind(
        self, function: Any, cells: Sequence[Cell], python: Callable[..., Any] | None = None
    ) -> Cell:
        """A ufunc, or `np.where`, of cells. `maximum` and `minimum` take any number of them.

        `python` is the operator or function that the subject called, if it is not NumPy's. It may
        raise where the ufunc gives NaN.
        """
        raise NotImplementedError

    def capped(self, cells: Sequence[Cell]) -> Sequence[Cell]:
        """Cells of which the same one is the least, with the same value."""
        return cells

    def open_kind(self, cells: Sequence[Cell]) -> Any:
        """The kind of a maximum or minimum, as far as its winner decides it."""
        raise NotImplementedError

    def opaque(self, name: str, cells: Sequence[Cell], compute: Callable[..., Any]) -> Cell:
        """`compute(*cells)`, for an exact run to keep as a term. One name is one function."""
        return compute(*cells)

    def concretize(self, form: Any) -> Any:
        """The plain value of a form, which becomes part of the path."""
        raise NotImplementedError

    def select(self, cells: Sequence[Cell], rank: int) -> Split:
        """Which cell has this rank, from the least up; among equals the earlier comes first."""
        raise NotImplementedError

    def is_atomless(self, cell: Cell) -> bool:
        """Whether the cell is 0 with no chance at all."""
        raise NotImplementedError

    def is_noisy(self, cell: Cell) -> bool:
        """Whether a draw enters the cell."""
        return True

    def summed(self, total: Cell, *parts: Cell) -> Cell:
        """If sums are watched: what the subject gets for one."""
        return total

    def suspect(self, what: str) -> None:
        self.is_suspect = True

    def releases(self, kind: type) -> None:
        """An object of this class is returned or raised."""

    def narrowed(self, dtype: Any) -> None:
        """Symbols were cast to floats of less precision. A trace is for real numbers."""

    def require_fit(self, form: Any) -> None:
        """The subject holds this as an `int64`, which wraps around where a form goes on."""

    def is_over(self) -> bool:
        """Values that a subject stores outlive their run, and are then plain numbers."""
        if self.is_open:
            return False
        if (current := active()) is not None:
            reason = "The subject keeps noise from one run to the next."
            current.stop(Untraceable(reason, (here(), "uses a value from an earlier run")))
        return True

    def want_buffers(self) -> None:
        """Symbols were stored in a real array. If arrays of floats hold them, it was of counts."""
        self.wanted_hooks.add("counts" if "buffers" in self.hooks else "buffers")

    def escaping(self) -> bool:
        """Note which hook would spare a conversion to plain numbers. True if forms may pass."""
        code = (frame := caller()).f_code
        if frame.f_globals.get("__name__", "").startswith("pandas."):
            self.wanted_hooks.add("frames")
            return "frames" in self.hooks
        if is_subjects(code.co_filename):
            # A real array is given symbols: by a store, or in a list on an operator's other side.
            step = dis.opname[code.co_code[frame.f_lasti]]
            if (
                step.startswith(("STORE", "BINARY_OP", "COMPARE_OP"))
                or "searchsorted" in code.co_names
            ):
                self.want_buffers()
            elif not {"float", "int", "float32", "float64"}.isdisjoint(code.co_names):
                self.wanted_hooks.add("casts")
        return False
