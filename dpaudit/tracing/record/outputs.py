"""All that a subject returned, as a flat list that two runs can be compared by.

An output is read as an audit reads it.
"""

from __future__ import annotations

import gc
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import count
from numbers import Real
from types import FunctionType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import BitGenerator

from dpaudit.errors import SubjectError
from dpaudit.outputs.attributes import added, held, is_all_read
from dpaudit.outputs.frames import dtypes_of
from dpaudit.outputs.nodes import NUMBER_IN_TEXT, Instance, Keyed, Legacy, Node, form, key_text
from dpaudit.outputs.parts import View
from dpaudit.outputs.plain import _FormReader
from dpaudit.tracing.intercept.generators import TRACED
from dpaudit.tracing.intercept.reach import is_subjects_class
from dpaudit.tracing.record.path import Affine, Piece
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.arrays import cells_of, dtype_of, each, forms_in, is_traced
from dpaudit.tracing.symbolic.forms import Form, typed
from dpaudit.tracing.symbolic.interpreter import active, suspect
from dpaudit.tracing.symbolic.kinds import stand_in_kind
from dpaudit.tracing.symbolic.ordering import SortedList

_ROUNDING = 1e-6
"""Relative. Traced values add up in another order than plain ones, which may also be float32."""
_READ_IN_FULL = {
    *(object, NoneType, bool, int, float, complex, str, bytes, Decimal, Fraction),
    *(list, tuple, dict, set, frozenset, Counter, OrderedDict, defaultdict, deque),
    *(SimpleNamespace, FunctionType, type),
}
_OF_MIXINS = ("abc", "dpaudit", "dtol", "enum", "numbers", "typing")
"""With those types, all that an output may be built on. Any other may hold more than is read."""
_KNOWN_BY_NAME = (Enum, FunctionType, type)
_OF_TABLES = ("Float64", "Int64", "boolean", "category", "str", "string")
"""The dtypes of pandas' own that are read in full."""
_FIRST_MARK = -7_314_159_265_358_979
"""Numbers from here up stand for forms while an output is read. A float holds each exactly."""

Release = Callable[[Form], Any]
"""What a run makes of a form that is released: a number, or an `Affine` that stays in the path."""


GENERATOR = Piece((), "form", "holds a generator of noise")
"""Ends the pieces of such an output. The generator's state tells all that it drew."""


class _InBools:
    """The kind of a form in an array of bools, which is read as one of whole numbers."""


class _Reader(_FormReader):
    def __init__(self, release: Release) -> None:
        super().__init__()
        self._release = release
        self.marked: dict[int, Form] = {}
        """Each holds an `Affine` as its constant, and the type that it has on plain numbers."""
        self.holds_generator = False
        self.details: dict[int, str] = {}
        """By the turn at which each was read, which tells its place."""
        self._turns = count()

    def read(self, value: Any, is_item: bool = False) -> Node:
        if type(value) is Form:
            number = self._number(value)
            value = typed(number, float if self._is_mark(number) else stand_in_kind(value.kind))
        elif is_traced(value):
            kind = float if (dtype := dtype_of(value)).kind == "f" else int
            numbers = each(
                lambda c: self._number(typed(c, kind) if type(c) is Form else c), cells_of(value)
            )
            # An array of bools could not hold a mark.
            marks = [n for n in numbers.flat if self._is_mark(n)] if dtype == np.bool_ else []
            for mark in marks:
                self.marked[mark].kind = _InBools
            value = numbers.astype(int if marks else dtype)
        elif type(value) is SortedList:
            value = value.data
        elif _is_noise(value):
            self.holds_generator = True
            return None
        elif not _is_read_in_full(value):
            suspect(f"returns a {type(value).__name__}, which may hold more than is compared")
        elif hasattr(type(value), "iloc") and forms_in(value):
            value = self._numeric(value)
        elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            if (run := active()) is not None:
                run.releases(value if isinstance(value, type) else type(value))
            parts = *gc.get_referents(value), *getattr(value, "__dict__", {}).values()
            self.holds_generator |= any(map(_is_noise, parts))
            if not (
                self.holds_generator or isinstance(value, _KNOWN_BY_NAME) or is_all_read(value)
            ):
                suspect(f"returns a {type(value).__name__} that holds more than is compared")
        self._note(_details(value))
        return super().read(value, is_item)

    def keyed(self, keys: Iterable[Any], values: Node) -> Keyed:
        keys = tuple(keys)
        # A key that is a whole number is read as a bare one.
        wholes = [key for key in keys if isinstance(key, int) and type(key) is not int]
        if not all(isinstance(key, bool | Enum) for key in wholes):
            suspect("returns a key that is read as a bare number, and may hold more")
        self._note(str([*map(_details_of_key, keys)]) if wholes else None)
        return super().keyed(keys, values)

    def _note(self, detail: str | None) -> None:
        turn = next(self._turns)
        if detail:
            self.details[turn] = detail

    def _numeric(self, table: Any) -> Any:
        """A table holds symbols as objects, where it would hold numbers."""

        def number(cell: Any) -> Any:
            return cell.known_kind()(self._number(cell)) if type(cell) is Form else cell

        if table.ndim == 1:
            return table.map(number) if forms_in(table) else table
        table = table.copy()
        for place in range(table.shape[1]):
            table.isetitem(place, self._numeric(table.iloc[:, place]))
        return table

    def _is_mark(self, number: Any) -> bool:
        return number in self.marked

    def _number(self, cell: Any) -> Any:
        if type(cell) is not Form:
            return cell
        if type(value := self._release(cell)) is not Affine:
            return value
        self.marked[mark := _FIRST_MARK + len(self.marked)] = Form(cell.run, value, {}, cell.kind)
        return mark


def _is_read_in_full(value: Any) -> bool:
    """Whether a caller can tell apart no two values of this kind that are read alike."""
    if isinstance(value, np.str_ | np.bytes_):
        return len(value) == len(value.item())  # That drops the NULs at its end.
    if isinstance(value, np.ndarray | np.generic):
        dtype, is_bare = value.dtype, type(value) is np.ndarray or type(value) is value.dtype.type
        is_named = np.dtype(dtype.str).type is dtype.type  # `longlong` is named `int64`.
        kinds = "biufcSU" + "O" * bool(value.ndim)  # One of no axes is read as its content.
        return is_bare and is_named and dtype.kind in kinds and not dtype.metadata
    if isinstance(value, Iterator):
        return False  # It is read by what it yields.
    if isinstance(value, deque) and value.maxlen is not None:
        return False
    if isinstance(value, defaultdict) and value.default_factory not in {None, *_READ_IN_FULL}:
        return False
    if type(value).__module__.startswith("pandas"):
        # A table of symbols is read through a copy, which has lost what was set on it.
        parts = [value, *getattr(value, "axes", ())]
        is_plain = all(isinstance(d, np.dtype) or str(d) in _OF_TABLES for d in dtypes_of(value))
        return hasattr(value, "shape") and is_plain and not any(map(added, parts))
    others = (base for base in type(value).__mro__ if base not in _READ_IN_FULL)
    return all(is_subjects_class(b) or b.__module__.partition(".")[0] in _OF_MIXINS for b in others)


def _details(value: Any) -> str | None:
    """What tells equal values apart, and a count leaves out: it may differ between processes."""
    found: list[Any] = []
    # Two classes may have one name. Only an exact run refuses one that is made anew each time.
    if (run := active()) is not None and run.is_exact and is_subjects_class(type(value)):
        found += [id(value)] if isinstance(value, Enum) else [id(type(value)), *held(value)]
    if isinstance(value, Set):
        found += map(key_text, value)
    elif isinstance(value, np.ndarray):
        found += [value.shape] * value.dtype.hasobject  # Its lists are read as more axes.
    elif isinstance(value, Decimal):
        found += [str(value)]
    elif isinstance(value, defaultdict):
        found += [getattr(value.default_factory, "__name__", None)]
    elif type(value).__module__.startswith("pandas"):
        names = ("freq", "start", "stop", "step")
        axes = getattr(value, "axes", [value] if hasattr(value, "nlevels") else [])
        found += [[type(axis).__name__, *(getattr(axis, n, None) for n in names)] for axis in axes]
        found += [repr(dtype) for axis in axes for dtype in getattr(axis, "dtypes", [axis.dtype])]
        found += [str(value.flags)] if hasattr(value, "iloc") else []
    return str(found) if found else None


def _details_of_key(key: Any) -> Any:
    return type(key) is bool or _details(key)


def _is_noise(value: Any) -> bool:
    source = value._source if issubclass(type(value), TRACED) else value
    return issubclass(type(source), BitGenerator)


def read(output: Any, release: Release) -> tuple[tuple[Piece, ...], Node]:
    """The pieces of an output, and the node that they come from."""
    reader = _Reader(release)
    try:
        node = reader.read(output)
    except SubjectError as error:
        raise Untraceable(str(error)) from None
    pieces = list(_pieces(node, (), reader.marked))
    forms = [id(piece.value) for piece in pieces if type(piece.value) is Affine]
    if not len(forms) == len({*forms}) == len(reader.marked):  # A number may look like a mark.
        raise Untraceable("The output holds a number in a way that cannot be followed.")
    if reader.details:
        pieces.append(Piece((), "form", tuple(reader.details.items())))
    if reader.holds_generator:
        suspect("returns a generator, whose state tells the noise")
        pieces.append(GENERATOR)
    return tuple(pieces), node


def _pieces(node: Node, place: tuple[Any, ...], marked: dict[Any, Form]) -> Iterator[Piece]:
    told = form(node)
    if isinstance(node, list | tuple | np.ndarray):
        yield Piece(place, "length", len(node))
        items = node.tolist() if type(node) is np.ndarray else node
        if type(node) is np.ndarray and any(
            n in marked and marked[n].kind is _InBools for n in node.flat
        ):
            told, items = (
                form(node != 0),
                np.where(node < 0, node, (node != 0).astype(object)).tolist(),
            )
        for index, item in enumerate(items):
            yield from _pieces(item, (*place, index), marked)
    elif type(node) is Keyed:
        yield from _pieces(node.keys, (*place, View.KEYS.value), marked)
        for key, index in node.places.items():
            yield from _pieces(node.values[index], (*place, key), marked)
    elif type(node) is Instance:
        told += f" {node.kind} {list(node.attributes)}"
        yield from _pieces(node.content, place, marked)
        for name, item in node.attributes.items():
            yield from _pieces(item, (*place, f".{name}"), marked)
    elif not isinstance(node, Real | np.bool_):
        yield Piece(place, "value", node.text if type(node) is Legacy else node)
    elif (mark := marked.get(node)) is not None:
        kind = bool if mark.kind is _InBools else stand_in_kind(mark.kind)
        told = form(kind(1))  # as on a path where it is plain
        yield Piece(place, "value", mark.constant)
    else:
        if isinstance(node, float | np.floating) and not node < 0 and math.copysign(1, node) < 0:
            told += " -0" if node == 0 else " -nan"
        yield Piece(place, "value", node if node == node else "NaN")
    yield Piece(place, "form", told)


def difference(
    one: Sequence[Piece], other: Sequence[Piece], slack: float | None = None
) -> str | None:
    """The name of the first piece that differs.

    With `slack`, the size of the numbers that were summed, real numbers need only be close.
    """
    if slack is not None:
        one, other = ([p for p in pieces if p.aspect != "form"] for pieces in (one, other))
    for mine, theirs in zip(one, other, strict=False):
        if mine != theirs and not (slack is not None and is_close(mine.value, theirs.value, slack)):
            return mine.name
    return None if len(one) == len(other) else "output"


def is_close(one: Any, other: Any, slack: float) -> bool:
    if type(one) is type(other) is str:
        mine, theirs = (map(float, NUMBER_IN_TEXT.findall(text)) for text in (one, other))
        return NUMBER_IN_TEXT.split(one) == NUMBER_IN_TEXT.split(other) and all(
            is_close(a, b, slack) for a, b in zip(mine, theirs, strict=True)
        )
    if {type(one), type(other)} == {int} or not (isinstance(one, Real) and isinstance(other, Real)):
        return False
    return math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=_ROUNDING * slack)
