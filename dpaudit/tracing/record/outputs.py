"""All that a subject returned, as a flat list that two runs can be compared by.

An output is read as an audit reads it.
"""

from __future__ import annotations

import array
import gc
import math
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, MappingView, Sequence, Set
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import BitGenerator

from dpaudit.errors import SubjectError
from dpaudit.outputs.attributes import added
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
from dpaudit.tracing.symbolic.ordering import SortedList

_ROUNDING = 1e-6
"""Relative. Traced values add up in another order than plain ones, which may also be float32."""
_READ_IN_FULL = (
    *("abc", "array", "builtins", "collections", "datetime", "decimal", "dpaudit", "dtol"),
    *("enum", "fractions", "numbers", "types", "typing"),
)
"""An object of any other library may hold what the reader of outputs does not know of."""
_OF_TABLES = ("category", "str", "string")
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

    def read(self, value: Any, is_item: bool = False) -> Node:
        if type(value) is Form:
            value = typed(
                number := self._number(value), float if self._is_mark(number) else value.kind
            )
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
            held = *gc.get_referents(value), *getattr(value, "__dict__", {}).values()
            self.holds_generator |= any(map(_is_noise, held))
        node = super().read(value, is_item)
        if type(node) is Instance and (details := _details(value)):
            node.form += f" {details}"
        return node

    def keyed(self, keys: Iterable[Any], values: Node) -> Keyed:
        keys = tuple(keys)
        if any(
            isinstance(k, int) and is_subjects_class(type(k)) and not isinstance(k, Enum)
            for k in keys
        ):
            suspect("returns a key that is read as a bare number, and may hold more")
        return super().keyed(keys, values)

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
        dtype, is_masked = value.dtype, isinstance(value, np.ma.MaskedArray)
        is_named = np.dtype(dtype.str).type is dtype.type  # `longlong` is named `int64`.
        return is_named and dtype.kind not in "mM" and not dtype.metadata and not is_masked
    if isinstance(value, range | ChainMap | MappingView):
        return False
    if isinstance(value, Iterator) and is_subjects_class(type(value)):
        return False  # It is read by what it yields.
    if isinstance(value, deque):
        return value.maxlen is None
    if type(value).__module__.startswith("pandas"):
        # A table of symbols is read through a copy, which has lost what was set on it.
        parts = [value, *getattr(value, "axes", ())]
        is_plain = all(isinstance(d, np.dtype) or str(d) in _OF_TABLES for d in dtypes_of(value))
        return hasattr(value, "shape") and is_plain and not any(map(added, parts))
    libraries = (base for base in type(value).__mro__ if not is_subjects_class(base))
    return all(base.__module__.partition(".")[0] in _READ_IN_FULL for base in libraries)


def _details(value: Any) -> Any:
    """What tells equal values apart, and a count leaves out: it may differ between processes."""
    if isinstance(value, Set):
        return [*map(key_text, value)]
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, array.array):
        return value.typecode
    if type(value).__module__.startswith("pandas"):
        names = ("freq", "start", "stop", "step")
        axes = getattr(value, "axes", [value] if hasattr(value, "nlevels") else [])
        told = [[type(axis).__name__, *(getattr(axis, n, None) for n in names)] for axis in axes]
        return [*told, str(value.flags)] if hasattr(value, "iloc") else told
    return None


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
    if len({id(p.value) for p in pieces if type(p.value) is Affine}) < len(reader.marked):
        raise Untraceable("The output holds a number in a way that cannot be followed.")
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
        kind = bool if mark.kind is _InBools else mark.kind
        told = "Real" if kind is Real else form(kind(1))  # as on a path where it is plain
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
