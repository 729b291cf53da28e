"""A traced array: it acts as an `ndarray` does, and its cells are forms or plain numbers.

It is no subclass of `ndarray`, which `np.asarray` would strip in silence. Whatever asks for a real
array gets one, and the forms in it are pinned.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from dpaudit.tracing.forms import Cell, Form, pinned
from dpaudit.tracing.runs import active, suspect
from dpaudit.tracing.sites import is_users

Cells = NDArray[Any]
"""An array of objects, each a form or a plain Python number."""

_FLOAT, _INT = np.dtype(float), np.dtype(np.int64)
_LAYOUT = frozenset(("shape", "ndim", "size", "strides", "flags", "itemsize", "nbytes", "setflags"))
_REARRANGING = frozenset(
    ("copy", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes", "take", "transpose")
)
_VIEWING = frozenset(("mT", "real", "view"))
_AS_FUNCTIONS = frozenset(
    {"argmax", "argmin", "argpartition", "argsort", "clip", "cumsum", "diagonal", "dot", "max"}
    | {"mean", "min", "put", "round", "searchsorted", "sum", "trace"}
)


class TracedArray(NDArrayOperatorsMixin):
    """Views share their cells, as NumPy's do."""

    __slots__ = ("_cells",)
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000  # pandas leaves a sum with a frame to `__array_ufunc__`

    def __init__(self, cells: Cells) -> None:
        self._cells = cells

    @property
    def cells(self) -> Cells:
        return self._cells

    @property
    def dtype(self) -> np.dtype[Any]:
        return _INT if self.cells.size and all(map(_is_whole, self.cells.flat)) else _FLOAT

    @property
    def T(self) -> Any:
        return TracedArray(self.cells.T)

    @property
    def flat(self) -> Any:
        if not self.cells.flags.c_contiguous:
            suspect()  # a copy, where NumPy's writes through
        return TracedArray(self.cells.reshape(-1))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance`, a real array. A library might hand it to compiled code."""
        return np.ndarray if is_users(sys._getframe(1).f_code.co_filename) else type(self)

    def __getattr__(self, name: str) -> Any:
        if name in _LAYOUT:
            return getattr(self._cells, name)
        if name in _REARRANGING:
            method = getattr(self.cells, name)
            return lambda *args, **options: wrapped(method(*plain(args), **plain(options)))
        if name in _AS_FUNCTIONS:
            return partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if name in _VIEWING:
            suspect()  # a copy, which misses later edits
        values = plain(self)
        values.flags.writeable = False  # a method that edits this copy must fail, not be lost
        return getattr(values, name)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return wrapped(self.cells[plain(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.cells[plain(index)] = cast(cells_of(value), self.dtype)[()]

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, **options: Any) -> None:
        self[...] = np.sort(self.copy(), axis)

    def tolist(self) -> Any:
        return self.cells.tolist()

    def item(self, *index: Any) -> Cell:
        return self.cells.item(*index)

    def astype(self, dtype: Any, *_: Any, **options: Any) -> Any:
        dtype = np.dtype(dtype)
        if not options.get("copy", True) and self.ndim and dtype == self.dtype:
            return self
        # A narrow integer may wrap around, which no form can show.
        if (dtype.kind != "f" and dtype != _INT) or not has_forms(self.cells):
            return buffered(plain(self).astype(dtype))
        cells = cast(self.cells, dtype)
        if not has_forms(cells):
            return buffered(plain(TracedArray(cells)).astype(dtype))
        return wrapped(cells if cells.ndim else cells.item())

    def __bool__(self) -> bool:
        return bool(self.cells)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        index: int = self.item().__index__()
        return index

    def __repr__(self) -> str:
        return repr(plain(self))

    def __format__(self, spec: str) -> str:
        return format(plain(self), spec)

    def __str__(self) -> str:
        return str(plain(self))

    def __deepcopy__(self, memo: Any = None) -> TracedArray:
        return TracedArray(self.cells.copy())

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        form = next((cell for cell in self.cells.flat if type(cell) is Form), None)
        if form is not None and form.run.escaping() and (dtype is None or dtype == np.object_):
            return self.cells.copy()
        return np.asarray(plain(self), dtype=dtype)

    __array_ufunc__ = Form.__array_ufunc__
    __array_function__ = Form.__array_function__


def is_traced(value: Any) -> bool:
    return issubclass(type(value), (Form, TracedArray))


def holds_traced(value: Any) -> bool:
    """Whether a value is traced, or is a list or tuple with such a value at any depth."""
    if type(value) not in (list, tuple):
        return is_traced(value)
    kinds = set(map(type, value))
    return not kinds <= {float, int, str, np.float64} and any(map(holds_traced, value))


def has_forms(cells: Cells) -> bool:
    return Form in map(type, cells.flat)


def _is_whole(cell: Cell) -> bool:
    return bool(cell.is_whole if type(cell) is Form else type(cell) in (int, bool))


def cells_of(value: Any) -> Cells:
    """Any number or array as an array of cells, with nothing pinned."""
    if type(value) is Form:
        cells = np.empty((), dtype=object)
        cells[()] = value
        return cells
    if issubclass(type(value), TracedArray):
        return value.cells  # type: ignore[no-any-return]
    if holds_traced(value):
        if all(type(item) is Form for item in value):
            return np.fromiter(value, object, len(value))
        return np.stack(promoted(*value))
    if type(value) is not np.ndarray and issubclass(type(value), np.ndarray):
        suspect()  # Cells keep no mask, nor what else a subclass adds.
    return np.asarray(value).astype(object)


def cast(cells: Cells, dtype: np.dtype[Any]) -> Cells:
    """New cells, as floats or as integers."""

    def to_float(cell: Cell) -> Cell:
        return float(cell) if type(cell) is not Form else cell * 1.0 if cell.is_whole else cell

    def to_int(cell: Cell) -> Cell:
        return cell if type(cell) is Form and cell.is_whole else int(cell)

    convert = to_float if dtype.kind == "f" else to_int
    return np.fromiter(map(convert, cells.flat), object, cells.size).reshape(cells.shape)


def promoted(*values: Any) -> list[Cells]:
    """The cells of each; all floats if any is, so that a type never tells which was picked."""
    arrays = [cells_of(value) for value in values]
    wholes = [all(map(_is_whole, cells.flat)) for cells in arrays]
    pairs = zip(arrays, wholes, strict=True)
    return [cast(cells, _FLOAT) if whole and not all(wholes) else cells for cells, whole in pairs]


def wrapped(result: Any) -> Any:
    """What NumPy made of some cells, as the subject should get it."""
    kind = type(result)
    if kind is np.ndarray and result.dtype == object:
        return TracedArray(result)
    if kind in (list, tuple):
        return kind(map(wrapped, result))
    return np.float64(result) if kind is float else np.int64(result) if kind is int else result


def plain(value: Any) -> Any:
    """The value with every form in it pinned, and real arrays for traced ones."""
    kind = type(value)
    if kind is Form:
        return value.pinned()
    if issubclass(kind, TracedArray):
        cells = value.cells
        return np.array([pinned(cell) for cell in cells.flat]).reshape(cells.shape)
    if kind in (list, tuple):
        return kind(map(plain, value)) if holds_traced(value) else value
    if kind is dict and value:
        return {key: plain(item) for key, item in value.items()}
    return value


def buffered(value: Any) -> Any:
    """A real array of numbers as one that can hold forms, if the subject stores noise in such."""
    if type(value) is np.ndarray and value.size and (run := active()) is not None:
        aid = "buffers" if value.dtype.kind == "f" else "counts" if value.dtype == _INT else None
        if aid in run.aids:
            cells = value.astype(object)
            cells.flags.writeable = value.flags.writeable
            return TracedArray(cells)
    return value
