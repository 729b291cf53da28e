"""A traced array: it acts as an `ndarray` does, and its cells are forms or plain numbers.

It is no subclass of `ndarray`, which `np.asarray` would strip in silence. Whatever asks for a real
array gets one, and the forms in it are concretized.
"""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import MethodType
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from dpaudit.tracing.sites import caller
from dpaudit.tracing.symbolic.forms import (
    Form,
    apply,
    concrete,
    kind_of,
    require_fit,
    typed,
    untyped,
)
from dpaudit.tracing.symbolic.interpreter import (
    Cell,
    active,
    mirrored,
    sees_plain_types,
    suspect,
    unknown_type,
)
from dpaudit.tracing.symbolic.kinds import (
    BOOLS,
    FLOATS,
    INTS,
    PYTHON_KINDS,
    OpenKind,
    derived,
    options_of,
    stand_in_kind,
)

Cells = NDArray[Any]
"""An array of objects, each a form or a plain Python number."""
DType = np.dtype[Any]

FLOAT, INT, BOOL = np.dtype(float), np.dtype(np.int64), np.dtype(bool)
_LAYOUT = frozenset(("shape", "ndim", "size", "flags", "setflags"))
_REARRANGING = frozenset(
    ("copy", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes", "transpose")
)
_SHARING_MEMORY = frozenset(("base", "ctypes", "data", "mT", "real", "view"))
_AS_FUNCTIONS = frozenset(
    {"all", "any", "argmax", "argmin", "argpartition", "argsort", "cumprod", "cumsum"}
    | {"diagonal", "dot", "max", "mean", "min", "prod", "put", "round", "searchsorted", "std"}
    | {"sum", "take", "trace", "var"}
)


class NoRule(Exception):
    """Symbols cannot follow this call, which is then made on plain numbers."""


class Method(partial[Any]):
    """One of an array or a scalar. Real ones are equal if they are of one object."""

    def __hash__(self, *_: object) -> Any:
        suspect("compares methods")
        return 0

    __eq__ = __hash__


class TracedArray(NDArrayOperatorsMixin):
    """Views share their cells, as NumPy's do."""

    __slots__ = ("_cells", "_dtype")
    __array_ufunc__: ClassVar[Any]  # `ufuncs` sets it.
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000  # pandas leaves a sum with a frame to `__array_ufunc__`

    def __init__(self, cells: Cells, dtype: DType = FLOAT) -> None:
        self._cells = cells
        self._dtype = dtype
        if dtype.kind == "i":
            require_fit(*cells.flat)

    @property
    def cells(self) -> Cells:
        return self._cells

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def T(self) -> Any:
        return TracedArray(self.cells.T, self.dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(s // self._cells.itemsize * self.dtype.itemsize for s in self._cells.strides)

    @property
    def flat(self) -> Any:
        if not self.cells.flags.c_contiguous:
            suspect("uses `flat` on a view")  # a copy, where NumPy's writes through
        return Flat(self.cells.reshape(-1), self.dtype)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the subject's `isinstance`, a real array. A library might pass it to compiled code."""
        return np.ndarray if sees_plain_types(sys._getframe(1)) else type(self)

    def __getattr__(self, name: str) -> Any:
        if name == "flags":
            suspect("reads an array's `flags`")  # Those of its cells, which own other memory.
        if name in _LAYOUT:
            return getattr(self._cells, name)
        if name in _REARRANGING:
            method, dtype = getattr(self.cells, name), self.dtype
            return Method(lambda *args, **more: wrapped(method(*plain(args), **plain(more)), dtype))
        if name in _AS_FUNCTIONS:
            return Method(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if name in _SHARING_MEMORY:
            suspect(f"uses an array's `{name}`")  # a copy, which misses later edits

        def on_a_copy(*args: Any, **options: Any) -> Any:
            values = plain(self)
            values.flags.writeable = False  # a method that edits this copy must fail, not be lost
            result = getattr(values, name)(*args, **options)
            if type(result) is np.ndarray and np.may_share_memory(result, values):
                suspect(f"takes a view by `{name}`")
            return result

        is_method = callable(getattr(np.ndarray, name))
        return Method(on_a_copy) if is_method else getattr(plain(self), name)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Any]:
        len(self)  # It raises for an array of no axes.
        return iter(_Rows(self))

    def __getitem__(self, index: Any) -> Any:
        return wrapped(self.cells[plain(index)], self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        cells, run = cast(cells_of(value), dtype_of(value), self.dtype), active()
        if run is not None and run.copies:
            run.copies[:] = [(copy, source) for copy, source in run.copies if copy() is not None]
            if any(np.may_share_memory(self._cells, source) for _, source in run.copies):
                run.suspect("edits an array that a library still holds")
        is_mask = type(index) is TracedArray and index.dtype == BOOL and index.shape == self.shape
        if not (is_mask and index is self):
            require_apart(self, index)
        if is_mask and not cells.ndim and has_forms(index.cells):
            self.cells[...] = chosen(index.cells, cells, self.cells)
        elif type(part := self.cells[index := plain(index)]) is not np.ndarray:
            # Given an array of no axes, NumPy would store that, and not its form.
            self.cells[index] = cells if cells.ndim else cells[()]
        else:
            # NumPy copies the source first, but for a line that it can shift or reverse in place.
            if not np.may_share_memory(part, self.cells):
                require_apart(self, value)
            elif part.ndim == 1 and _steps(part) != _steps(cells_of(value)):
                require_apart(TracedArray(part), value)
            self.cells[index] = cells

    __setitem__ = mirrored(__setitem__, operator.setitem)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            suspect("fills an array with more than a number")
        self[...] = value

    def sort(self, axis: int = -1, **options: Any) -> None:
        self[...] = np.sort(self.copy(), axis, **options)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def tolist(self) -> Any:
        return self.scalars().tolist()

    def item(self, *index: Any) -> Cell:
        return typed(self.cells.item(*index), PYTHON_KINDS[self.dtype.type])

    def scalars(self) -> Cells:
        return each(partial(typed, kind=PYTHON_KINDS[self.dtype.type]), self.cells)

    def astype(self, dtype: Any, *more: Any, copy: bool = True, **options: Any) -> Any:
        dtype = np.dtype(dtype)
        if more or options:
            suspect("gives `astype` an order or a rule for casting")
        if not copy and dtype == self.dtype and not dtype.metadata:
            return self
        if not has_forms(self.cells) or (dtype.kind != "f" and dtype not in (INT, BOOL)):
            return buffered(plain(self).astype(dtype))
        dtype = holding(dtype)
        array = laid_out(cast(self.cells, self.dtype, dtype), np.empty_like(self.cells), dtype)
        return simplest(array) if array.ndim else array

    astype = mirrored(astype, np.ndarray.astype)

    def __bool__(self) -> bool:
        return bool(self.item() if self.size == 1 else np.zeros(self.shape))

    def __float__(self) -> float:
        float(np.zeros(self.shape))  # It may raise.
        return float(self.item())

    def __int__(self) -> int:
        int(np.zeros(self.shape))
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype != INT:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(concrete(self.item()))

    def __repr__(self) -> str:
        return repr(plain(self))

    def __format__(self, spec: str) -> str:
        return format(plain(self), spec)

    def __str__(self) -> str:
        return str(plain(self))

    def __deepcopy__(self, memo: Any = None) -> TracedArray:
        return TracedArray(self.cells.copy("K"), self.dtype)

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        form = next((cell for cell in self.cells.flat if type(cell) is Form), None)
        if form is not None and form.run.escaping() and (dtype is None or dtype == np.object_):
            values = self.scalars()
        else:
            values = np.array(plain(self), dtype=dtype)
        if not copy and (run := active()) is not None and run.is_exact:
            # The caller takes this for the array itself, so neither may be edited while it lives.
            values.flags.writeable = False
            run.copies.append((weakref.ref(values), self._cells))
        return values


class _Rows:
    """Python makes of this the same kind of iterator as of a real array."""

    def __init__(self, array: TracedArray) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: int) -> Any:
        return self._array[range(len(self._array))[index]]


class Flat(TracedArray):
    """Its slices are copies. NumPy's is an iterator too, whose place any use may move."""

    is_used = False

    def __getitem__(self, index: Any) -> Any:
        self.is_used = True
        return wrapped(self.cells.copy()[plain(index)], self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        require_apart(self, value)
        if np.ndim(value) and np.shape(value) != np.shape(self.cells[plain(index)]):
            suspect("stores values of another shape through `flat`")  # NumPy repeats them.
        super().__setitem__(index, value)

    def __iter__(self) -> Iterator[Any]:
        if self.is_used:
            suspect("uses one `flat` twice")
        self.is_used = True
        return iter(TracedArray(self.cells, self.dtype))

    def __getattr__(self, name: str) -> Any:
        if name in _AS_FUNCTIONS or name in _REARRANGING - {"copy"}:
            suspect(f"calls `{name}` on a `flat`, which has no such method")
        return super().__getattr__(name)

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_globals["__name__"] == NDArrayOperatorsMixin.__module__:
            suspect("uses an operator on a `flat`: write `ravel()`")
        return super().__array_ufunc__(*arguments, **options)


class LooseArray(TracedArray):
    """Whole numbers or floats, by their values. Only what is the same for both is followed."""

    __slots__ = ("_kind",)

    def __init__(self, items: Any) -> None:
        self._cells, self._kind = cells_of(floats(items)), loose_kind(items)

    @property
    def cells(self) -> Cells:
        unknown_type()
        return self._cells

    @property
    def dtype(self) -> DType:
        unknown_type()
        return FLOAT

    def astype(self, dtype: Any, *more: Any, **options: Any) -> Any:
        if more or options or np.dtype(dtype).kind not in "biuf":
            unknown_type()  # It may be no copy, or show the type.
        return floats(self).astype(dtype)


def is_loose(value: Any) -> bool:
    """Whether its dtype depends on a value."""
    if type(value) in (list, tuple):
        return holds_traced(value) and any(map(is_loose, value))
    if type(value) is Form and type(value.kind) is OpenKind:
        return bool(value.kind.options & INTS) and not value.kind.options & BOOLS
    return type(value) is LooseArray


def loose_kind(value: Any) -> Any:
    """That of the scalars of an array that is made of a loose value."""
    if type(value) is LooseArray:
        return value._kind
    kinds = map(loose_kind, value) if type(value) in (list, tuple) else [kind_of(value)]
    return derived({np.int64, np.float64}, np.array, *kinds)


def floats(value: Any) -> Any:
    """A loose value as floats, for a use that would convert it anyway. Any other as it is."""
    if not is_loose(value):
        return value
    if type(value) is LooseArray:
        return TracedArray(each(partial(typed, kind=float), value._cells))
    if type(value) is not Form:
        return [floats(item) for item in value]
    require_fit(value)
    return typed(value, float)


def require_one_dtype(arguments: Sequence[Any]) -> None:
    """Python's numbers give way to a narrow dtype, and NumPy's do not."""
    values = [*arguments, *(v for a in arguments if type(a) in (list, tuple) for v in a)]
    if any(type(v) is Form and type(v.kind) is OpenKind for v in values):
        plain_ones = (v for v in values if issubclass(type(v), (np.ndarray, np.generic)))
        if any(value.dtype not in (FLOAT, INT, BOOL) for value in plain_ones):
            unknown_type()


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


def layout(array: Any) -> tuple[int, ...]:
    """Its strides, in cells. They decide the order of `ravel("K")`, and what is a view later."""
    axes = zip(array.shape, array.strides, strict=True)
    return tuple(stride // array.dtype.itemsize for n, stride in axes if n > 1 and array.size)


def laid_out(cells: Cells, model: Any, dtype: DType) -> TracedArray:
    """In the order in memory that NumPy's own result has."""
    if not (model.flags.c_contiguous and cells.flags.c_contiguous):
        cells, given = np.empty_like(model, dtype=object), cells
        cells[...] = given
    return TracedArray(cells, dtype)


def require_apart(target: Any, value: Any) -> None:
    """For an edit in which NumPy may read what it has just written."""
    if type(value) in (list, tuple):
        for part in value if holds_traced(value) else ():
            require_apart(target, part)
    are_traced = is_traced(target) and is_traced(value)
    if are_traced and np.shares_memory(cells_of(target), cells_of(value)):
        suspect("writes a part of an array into that array: copy the part first")


def _steps(cells: Cells) -> list[int]:
    return sorted(map(abs, cells.strides))


def forms_in(table: Any) -> list[Form]:
    """Those that a table of pandas holds."""
    arrays = (block.values for block in table._mgr.blocks if block.dtype == object)
    return [cell for array in arrays for cell in array.flat if type(cell) is Form]


def has_wild(cells: Cells) -> bool:
    """Whether a form among them may be NaN or infinite."""
    return any(type(cell) is Form and cell.is_wild for cell in cells.flat)


def each(rule: Any, *arrays: Cells) -> Cells:
    """The rule of each cell, or of each set of cells that broadcast together."""
    if len(arrays) > 1 and any(array.shape != arrays[0].shape for array in arrays):
        both = np.broadcast(*arrays)
        cells = np.fromiter((rule(*cells) for cells in both), object, both.size).reshape(both.shape)
    else:
        results = map(rule, *(array.flat for array in arrays))
        cells = np.fromiter(results, object, arrays[0].size).reshape(arrays[0].shape)
    if cells.ndim < 2 or all(array.flags.c_contiguous for array in arrays):
        return cells
    # In the order in memory that a ufunc would choose, since that decides what is a view later.
    kinds: Any = [None] * len(arrays) + [object]
    result = np.nditer([*arrays, None], ["refs_ok", "zerosize_ok"], op_dtypes=kinds).operands[-1]
    result[...] = cells
    return result


def chosen(conditions: Cells, if_true: Cells, if_false: Cells) -> Cells:
    def rule(condition: Cell, one: Cell, other: Cell) -> Cell:
        if type(condition) is Form:
            return condition.run.bind(np.where, (condition, one, other))
        return one if condition else other

    return each(rule, conditions, if_true, if_false)


def cells_of(value: Any) -> Cells:
    """Any number or array as an array of cells, with nothing concretized."""
    if issubclass(type(value), TracedArray):
        return value.cells  # type: ignore[no-any-return]
    if type(value) is Form:
        return np.fromiter([untyped(value)], object, 1).reshape(())
    if holds_traced(value):
        if all(type(item) is Form for item in value):
            return np.fromiter(map(untyped, value), object, len(value))
        return np.ascontiguousarray(np.stack(promoted(*value)[0]))
    if type(value) is not np.ndarray and issubclass(type(value), np.ndarray):
        suspect("mixes symbols with a subclass of arrays")  # Cells keep no mask, nor the like.
    return np.asarray(value).astype(object)


def dtype_of(value: Any) -> DType:
    """That of `np.asarray(value)` on plain numbers."""
    if type(value) is Form:
        if options_of(value.kind) & INTS:
            require_fit(value)
        if type(value.kind) is OpenKind and value.kind.options in (FLOATS, BOOLS):
            return FLOAT if value.kind.options == FLOATS else BOOL
        return np.dtype(value.known_kind())
    if issubclass(type(value), TracedArray):
        return value.dtype  # type: ignore[no-any-return]
    if holds_traced(value):
        return np.result_type(*{dtype_of(item) for item in value})
    if (dtype := np.asarray(value).dtype).kind != "O":
        return dtype
    # pandas holds forms as objects. Other objects do Python's arithmetic, which may raise.
    is_pandas = caller().f_globals.get("__name__", "").startswith("pandas.")
    if not (forms_in(value) if hasattr(type(value), "iloc") else is_pandas):
        suspect("mixes symbols with an array of objects")
    return FLOAT


def holding(dtype: DType) -> DType:
    """The dtype of a traced array that stands for one of this dtype."""
    if dtype.metadata:
        suspect("makes an array whose dtype holds metadata")
    if dtype in (FLOAT, INT, BOOL):
        return dtype
    if dtype.kind != "f":
        raise NoRule  # A narrow integer may wrap around, which no form can show.
    if (run := active()) is not None:
        run.narrowed(dtype)
    return FLOAT


def cast(cells: Cells, source: DType, target: DType) -> Cells:
    """New cells, as NumPy would convert their values."""
    kind = PYTHON_KINDS[target.type]

    def convert(cell: Cell) -> Cell:
        if type(cell) is Form and target != FLOAT and source.kind not in ("b", target.kind):
            cell = apply(np.trunc, [cell]) if kind is int else apply(np.not_equal, (cell, 0))
            if type(cell := typed(cell, kind)) is Form and kind is int:
                if cell.is_wild:
                    suspect("casts to an integer what may be NaN")
                require_fit(cell)
        if type(cell) is Form and source.kind == "i":
            cell = typed(cell, int)  # which is never -0.0
        return typed(cell, kind) if kind is float or type(cell) is not Form else cell

    return each(convert, cells)


def promoted(*values: Any) -> tuple[list[Cells], DType]:
    """The cells of each value in one dtype, so that a type never tells which was picked."""
    dtypes = [dtype_of(value) for value in values]
    common = holding(np.result_type(*dtypes))
    pairs = zip(map(cells_of, values), dtypes, strict=True)
    return [c if dtype == common else cast(c, dtype, common) for c, dtype in pairs], common


def wrapped(result: Any, dtype: DType) -> Any:
    """What NumPy made of some cells, as the subject should get it."""
    kind = type(result)
    if kind is np.ndarray:
        return TracedArray(result, dtype)
    if kind in (list, tuple):
        return kind(wrapped(part, dtype) for part in result)
    if dtype.kind == "i":
        require_fit(result)
    return typed(result, dtype.type)


def simplest(array: TracedArray) -> Any:
    """A new array as a ufunc returns it: a scalar if it has no axes, and real if it can be."""
    if not array.ndim:
        return typed(array.cells.item(), array.dtype.type)
    return array if has_forms(array.cells) else buffered(plain(array))


def plain(value: Any) -> Any:
    """The value with every form in it concretized, and real arrays for traced ones."""
    kind = type(value)
    if kind is Form:
        return value.concretized()
    if issubclass(kind, TracedArray):
        cells = value.cells
        return (each(concrete, cells) if has_forms(cells) else cells).astype(value.dtype)
    if kind in (list, tuple):
        return kind(map(plain, value)) if holds_traced(value) else value
    if kind is dict and value:
        return {key: plain(item) for key, item in value.items()}
    return value


def buffered(value: Any) -> Any:
    """A real array of numbers as one that can hold forms, if the subject stores symbols in such."""
    if type(value) is np.ndarray and value.size and (run := active()) is not None:
        hook = "buffers" if value.dtype == FLOAT else "counts" if value.dtype == INT else None
        if hook in run.hooks and not any(copy() is value for copy, _ in run.copies):
            cells = value.astype(object)
            cells.flags.writeable = value.flags.writeable
            return TracedArray(cells, holding(value.dtype))
    return value


def buffered_if_new(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """What a function returns. An array that anything else holds must go on sharing its memory."""
    result = function(*arguments, **options)
    if (traced := buffered(result)) is result or result.base is not None:
        return result
    held = weakref.ref(result)
    del result
    return traced if held() is None else held()


def _scalar_attribute(form: Form, name: str) -> Any:
    """As a NumPy scalar does, a form has the methods of an array."""
    owners = [kind for kind in options_of(form.kind) if hasattr(kind, name)]
    if owners and not name.startswith("_"):
        form.known_kind()
        if name in ("real", "conjugate") or not hasattr(np.ndarray, name):
            return getattr(form.concretized(), name)
        array = TracedArray(cells_of(form), dtype_of(form))
        if name in ("astype", "copy"):
            return Method(lambda *args, **options: getattr(array, name)(*args, **options)[()])
        found = form if name == "T" else getattr(array, name)
        return Method(found) if type(found) is MethodType else found
    ufunc = getattr(np, name, None)
    if type(ufunc) is np.ufunc and not form.run.is_exact:  # how NumPy treats an array of objects
        return partial(ufunc, form)
    raise AttributeError(f"{stand_in_kind(form.kind).__name__!r} object has no attribute {name!r}")


Form.__getattr__ = _scalar_attribute  # type: ignore[attr-defined]
