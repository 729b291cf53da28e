"""Notes the value of each expression in the subject's code, so that two runs can be compared.

A wrong model of some function may not show in the output, if the subject multiplies it by what is
nearly always 0. It does show in the expression that calls the function.
"""

from __future__ import annotations

import gc
import math
import re
import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from bytecode import Bytecode, Instr

from dpaudit.tracing.intercept.reach import Reach
from dpaudit.tracing.record.instructions import EXPRESSIONS
from dpaudit.tracing.record.outputs import is_close
from dpaudit.tracing.record.path import Affine
from dpaudit.tracing.record.walks import Walk
from dpaudit.tracing.record.watching import (
    Watch,
    is_followed,
    leads_out_of_sight,
    named,
    sees_symbols,
)
from dpaudit.tracing.sites import Place, is_users
from dpaudit.tracing.symbolic.arrays import Flat, TracedArray, layout
from dpaudit.tracing.symbolic.forms import Form, belies_zero
from dpaudit.tracing.symbolic.interpreter import active, suspect
from dpaudit.tracing.symbolic.kinds import NUMBERS, in_python, options_of
from dpaudit.tracing.symbolic.ordering import SortedList

_FIRST_VALUES = 64
"""Later symbols and containers are noted ever more rarely, so that a long run stays cheap."""
_MOST_CELLS = 64
_OF_A_GENERATOR = re.compile(r"dpaudit\.tracing\.intercept|\b(Generator|Random(State)?)\b.* at 0x")
"""Plain runs have a traced generator too, so a text that describes one agrees with nothing."""
_ADDRESS = re.compile(r" at 0x[0-9a-f]+", re.IGNORECASE)


class _Value(NamedTuple):
    """What is noted of a value. A None is a part that symbols leave open."""

    kind: Hashable
    size: Hashable = ()
    cells: tuple[Any, ...] = ()
    memory: int | None = None
    """The same for all arrays that are views of one."""


class _Pairing:
    """Which memory of the other run stands for each of one run's.

    The other may move an array to new memory, so long as it never comes back to the old.
    """

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}
        self._left: set[int] = set()

    def holds(self, own: int | None, other: int | None) -> bool:
        if own is None or other is None:
            return True
        self._left |= {self._latest.get(own, other)} - {other}
        self._latest[own] = other
        return other not in self._left


class Notes:
    """The values of one run, by their expression and their turn: those that `model` has, if any."""

    def __init__(self, model: Notes | None = None) -> None:
        self._model, self._kinds = model, set[tuple[Any, ...]]()
        self.values: dict[tuple[_Probe, int], _Value] = {}
        self.turns = Counter[_Probe]()
        self._owners: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._knows_scalars = True
        """Whether the run could tell Python's scalars from NumPy's. A table hides that."""

    def add(self, probe: _Probe, value: Any) -> None:
        self.turns[probe] = turn = self.turns[probe] + 1
        if self._model is not None:
            is_wanted = (probe, turn) in self._model.values
        else:
            kind = value.kind if type(value) is Form else type(value)
            is_new = (key := (probe, type(value), options_of(kind))) not in self._kinds
            self._kinds.add(key)
            is_plain = issubclass(type(value), (*NUMBERS, str, type))
            is_wanted = is_plain or is_new or turn <= _FIRST_VALUES or turn.bit_count() == 1
        if is_wanted:
            self.values[probe, turn] = self._noted(value)

    def _noted(self, value: Any) -> _Value:
        """It reveals no order and decides no type, so the run goes on as it would have."""
        kind: Any = type(value)
        if kind is Form:
            self._knows_scalars &= not value.run.has_tables
            return _Value(value.kind, (), (value,))
        if issubclass(kind, NUMBERS):
            return _Value(kind, (), (value,))
        if kind is str:
            return _Value(
                kind, object() if _OF_A_GENERATOR.search(value) else _ADDRESS.sub("", value)
            )
        if kind in (bytes, type(None)):
            return _Value(kind, value)
        if issubclass(kind, type):
            return _Value(type, value.__name__)
        if kind is np.ndarray:
            size, cells = (value.shape, layout(value)), _some(value.flat, value.size)
            return _Value(value.dtype, size, cells, self._memory_of(value))
        if issubclass(kind, TracedArray) and kind is not Flat:
            return self._noted(value._cells)._replace(kind=getattr(value, "_dtype", None))
        if kind is SortedList:
            return _Value(list, len(value)) if value._read else self._noted(value.data)
        if kind in (list, tuple, dict):
            cells = _some(value.values() if kind is dict else value, len(value))
            return _Value(kind, len(value), cells)
        if hasattr(kind, "iloc"):  # A table holds symbols as objects.
            is_a_view = any(self._knows(_owner(block.values)) for block in value._mgr.blocks)
            noted = self._noted(np.array(value._values, order="C"))
            return noted._replace(kind=None, size=(noted.size, is_a_view))
        return _Value(object)

    def _memory_of(self, array: Any) -> int:
        """A weak reference, since what an in-place sum does on symbols hangs on who holds it."""
        if not self._knows(owner := _owner(array)):
            self._owners[id(owner)] = weakref.ref(owner), len(self.values)
        return self._owners[id(owner)][1]

    def _knows(self, owner: Any) -> bool:
        return id(owner) in self._owners and self._owners[id(owner)][0]() is owner

    def difference(self, plain: Notes, walk: Walk) -> tuple[Place, str] | None:
        """The first line at which a plain run on this walk differs, and in what."""
        there, back = _Pairing(), _Pairing()
        for (probe, turn), own in self.values.items():
            if (other := plain.values.get((probe, turn))) is None:
                break
            if not self._is_one_kind(own.kind, other.kind):
                return probe.place, "gives another type"
            pairs = zip(own.cells, other.cells, strict=False)
            if own.size != other.size or not all(_agree(*pair, walk) for pair in pairs):
                return probe.place, "gives another value"
            if not (there.holds(own.memory, other.memory) and back.holds(other.memory, own.memory)):
                return probe.place, "shares other memory"
        uneven = (p for p in (*self.turns, *plain.turns) if self.turns[p] != plain.turns[p])
        return next(((probe.place, "runs another number of times") for probe in uneven), None)

    def new_value(self, other: Notes) -> Place | None:
        """The first line at which an expression has a value that it never had in another run."""
        known = {(probe, repr(value[:3])) for (probe, _), value in other.values.items()}
        for (probe, _), value in self.values.items():
            if other.turns[probe] <= _FIRST_VALUES and (probe, repr(value[:3])) not in known:
                return probe.place
        return None

    def _is_one_kind(self, one: Any, other: Any) -> bool:
        if not self._knows_scalars:
            one, other = in_python(one), in_python(other)
        is_among = any(type(kind) is type(other) and kind == other for kind in options_of(one))
        return one is None or other is None or is_among


def _owner(array: Any) -> Any:
    return array.base if type(getattr(array, "base", None)) is np.ndarray else array


def _some(cells: Iterable[Any], count: int) -> tuple[Any, ...]:
    chosen = islice(cells, 0, None, count // _MOST_CELLS + 1)
    return tuple(c if issubclass(type(c), (Form, *NUMBERS)) else None for c in chosen)


def _agree(own: Any, plain: Any, walk: Walk) -> bool:
    if own is None or plain is None:
        return True
    if belies_zero(own, plain):
        return False
    if type(own) is not Form:
        return bool(own == plain or (own != own and plain != plain) or is_close(own, plain, 1))
    # Floats overflow where real numbers do not.
    form = Affine(own.constant, own.terms)
    if not math.isfinite(plain) or is_close(value := walk.value(form), float(plain), 1):
        return True
    return is_close(value, float(plain), walk.size_of(form))  # The size is slow to find.


class _Probe:
    """Is asked `value in probe`, which takes the same few instructions in every Python.

    It also ends a run on symbols that gets hold of something out of sight.
    """

    def __init__(self, probes: Probes, place: Place) -> None:
        self._probes, self.place = probes, place

    def __contains__(self, value: Any) -> bool:
        # However the subject came by it: a scan of its code finds only what it names.
        if (run := active()) and run.is_symbolic and is_users(self.place[0]):
            is_name = type(value) is str
            if (
                leads_out_of_sight(value)
                if is_name
                else not is_followed(value) or sees_symbols(value)
            ):
                name = named(value if is_name else value.__name__, is_text=is_name)
                suspect(f"gets hold of {name}" + ", which is out of sight" * (not is_name))
        self._probes.notes.add(self, value)
        return False


class Probes:
    """Copies of the subject's code, with a probe after each expression."""

    def __init__(self) -> None:
        self.notes = Notes()
        self._copies: dict[int, tuple[CodeType, CodeType]] = {}
        self._kept: list[FunctionType] = []

    def covers(self, code: CodeType) -> bool:
        return id(code) in self._copies

    def functions_of(self, subject: Any, watch: Watch) -> list[FunctionType]:
        """Those that have run under the watch, and that no other of them defines."""
        held = (found for found in Reach(subject).objects if type(found) is FunctionType)
        functions = [function for function in held if watch.has_met(function.__code__)]
        for function in functions:
            self._with_probes(function.__code__)
        # A library may keep some, as `singledispatch` does. To find those takes longer.
        if others := [code for code in watch.executed if not self.covers(code)]:
            gc.unfreeze()
            self._kept += [f for f in gc.get_referrers(*others) if type(f) is FunctionType]
            gc.freeze()
        return functions + self._kept

    @contextmanager
    def noting(
        self, functions: Iterable[FunctionType], model: Notes | None = None
    ) -> Iterator[Notes]:
        """Meanwhile, these functions and those that they define run their copies."""
        originals = {function: function.__code__ for function in functions}
        self.notes = Notes(model)
        try:
            for function, code in originals.items():
                function.__code__ = self._with_probes(code)
            yield self.notes
        finally:
            for function, code in originals.items():
                function.__code__ = code

    def _with_probes(self, code: CodeType) -> CodeType:
        if not self.covers(code):
            steps = Bytecode.from_code(code)
            steps[:] = [new for step in steps for new in (step, *self._after(step, code))]
            self._copies[id(code)] = code, steps.to_code()
        return self._copies[id(code)][1]

    def _after(self, step: Any, code: CodeType) -> Iterator[Instr]:
        if type(step) is not Instr:
            return
        if type(step.arg) is CodeType:
            step.arg = self._with_probes(step.arg)
        # These two leave a slot that may hold no object.
        is_callee = type(step.arg) is tuple and any(a is True for a in step.arg)
        if step.name.startswith(EXPRESSIONS) and not is_callee and "CLEAR" not in step.name:
            for depth in range(max(step.name.count("LOAD_FAST"), 1), 0, -1):
                probe = _Probe(self, (code.co_filename, step.lineno or code.co_firstlineno))
                yield Instr("COPY", depth, location=step.location)
                yield Instr("LOAD_CONST", probe, location=step.location)
                yield Instr("CONTAINS_OP", 0, location=step.location)
                yield Instr("POP_TOP", location=step.location)
