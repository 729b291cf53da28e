"""The tables of rules for NumPy's functions."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dpaudit.tracing.symbolic.arrays import (
    BOOL,
    FLOAT,
    INT,
    NoRule,
    TracedArray,
    buffered,
    cast,
    cells_of,
    chosen,
    dtype_of,
    each,
    has_forms,
    holding,
    holds_traced,
    is_traced,
    plain,
    promoted,
    require_apart,
    simplest,
    wrapped,
)
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import active, suspect
from dpaudit.tracing.symbolic.ordering import along, by_network, is_raw, sorted_array, winner
from dpaudit.tracing.symbolic.ufuncs import UNWRITTEN, as_cells, bilinear, linear, stand_in, store

Rule = Callable[..., Any]

# These only move their first argument's cells, so they work on arrays of objects.
_ON_CELLS = """
    array_split atleast_1d atleast_2d broadcast_to copy delete diag diagonal expand_dims flip
    fliplr flipud moveaxis ravel repeat reshape roll split squeeze swapaxes take take_along_axis
    diagflat hsplit resize rot90 vsplit tile transpose tril triu
"""
JOINING = (np.column_stack, np.concatenate, np.dstack, np.hstack, np.stack, np.vstack)
_BILINEAR = "convolve correlate dot inner kron outer tensordot vdot"
_OF_LAYOUT = "iscomplexobj isrealobj ndim ones_like shape size zeros_like"
# The shape of their result does not depend on the values, and they raise for none.
_OPAQUE = "interp sinc std var"


def _on_cells(function: Rule, a: Any, *args: Any, **options: Any) -> Any:
    options.pop("subok", None)
    if args and function in (np.atleast_1d, np.atleast_2d):
        return tuple(map(function, (a, *args)))
    if not holds_traced(a):
        raise NoRule
    return wrapped(function(cells_of(a), *plain(args), **plain(options)), holding(dtype_of(a)))


def _joining(function: Rule, arrays: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
    cells, common = promoted(*arrays)
    result = wrapped(function(cells, *args, **options), common)
    return result if dtype is None else result.astype(dtype)


def _bilinear(function: Rule, a: Any, b: Any, *args: Any, **options: Any) -> Any:
    return bilinear(lambda x, y: function(x, y, *args, **options), a, b)


def _of_layout(function: Rule, a: Any, *args: Any, **options: Any) -> Any:
    return buffered(function(stand_in(a), *args, **options))


def _call_text(function: Rule, *args: Any, **options: Any) -> str:
    """With every digit, since one name must be one function."""
    given = [np.asarray(value).tolist() for value in (*args, *options, *options.values())]
    return f"{function.__name__}{given}"


def _opaque(function: Rule, a: Any, *args: Any, **options: Any) -> Any:
    """Each result is some function of all the cells, and of the other arguments."""
    if (run := active()) is None or not run.is_exact or not holds_traced(a):
        raise NoRule
    if "overwrite_input" in options or any(a is True or type(a) is np.ndarray for a in args[1:]):
        raise NoRule  # It may edit an argument.
    args, options = plain(args), plain(options)
    shape = np.shape(function(stand_in(a), *args, **options))
    given = np.shape(a)  # A term outlives the run, and so may not hold its array.
    name, cells = _call_text(function, given, *args, **options), list(cells_of(a).flat)

    def result(place: int) -> Any:
        def compute(*values: float) -> Any:
            return np.ravel(function(np.reshape(values, given), *args, **options))[place]

        return run.opaque(f"{name}[{place}]", cells, compute)

    return simplest(TracedArray(each(result, np.arange(np.prod(shape, dtype=int)).reshape(shape))))


def _reduction(ufunc: Any, a: Any, axis: Any = None, *, keepdims: Any = False, **more: Any) -> Any:
    return ufunc.reduce(a, axis=axis, keepdims=keepdims, **more)


def _accumulation(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return ufunc.accumulate(
        a if np.ndim(a) and axis is not None else np.ravel(a), axis=axis or 0, dtype=dtype
    )


def _place_of_extreme(largest: bool, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    def first_flag(cells: list[Any]) -> int:
        return next((i for i, cell in enumerate(cells) if bool(cell) == largest), 0)

    rule = first_flag if dtype_of(a) == BOOL else partial(winner, largest=largest)
    return along(rule, cells_of(a), axis, keepdims).astype(np.intp)[()]


def _sort(indices: bool, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if not indices and axis is not None and is_raw(list(cells_of(a).flat)):
        return np.stack(by_network(np.moveaxis(a, axis, 0), np.minimum, np.maximum), axis)
    cells, is_stable = np.atleast_1d(cells_of(a)), bool(stable) or kind in ("stable", "mergesort")
    return sorted_array(cells, dtype_of(a), axis, indices=indices, is_stable=is_stable)


def _partition(indices: bool, a: Any, kth: Any, axis: Any = -1) -> Any:
    """NumPy's own arrangement tells more than the ranks that it promises."""
    if (run := active()) is None or "overrides" not in run.hooks:
        raise NoRule
    by_index = indices or run.is_exact
    order = sorted_array(cells_of(a), dtype_of(a), axis, indices=by_index, is_stable=False)
    if not run.is_exact:
        return order  # That is one way to partition, for a subject that does not rely on NumPy's.
    places = np.argpartition(np.argsort(plain(order), -1 if axis is None else axis), kth, axis)
    return places if indices else np.take_along_axis(a, places, axis)


def _lexsort(keys: Any) -> Any:
    rows = [cells_of(key) for key in keys]
    if any(row.ndim != 1 or np.isnan(TracedArray(row)).any() for row in rows):
        raise NoRule
    items = list(zip(*rows[::-1], strict=True))
    return np.array(sorted(range(len(items)), key=items.__getitem__), dtype=np.intp)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    summed = np.sum(a, axis, keepdims=keepdims)
    return summed / (np.size(a) // max(np.size(summed), 1))


def _median(a: Any, *args: Any, **options: Any) -> Any:
    if args or options or not is_raw(list(cells_of(a).flat)):
        return _opaque(np.median, a, *args, **options)
    order = np.sort(np.ravel(a))
    return np.mean(order[(len(order) - 1) // 2 : len(order) // 2 + 1])


def _quantile(function: Rule, whole: int, a: Any, q: Any, *args: Any, **options: Any) -> Any:
    if args or options or np.ndim(q) > 1 or not is_raw(list(cells_of(a).flat)):
        return _opaque(function, a, q, *args, **options)
    order = np.sort(np.ravel(a))
    ranks, shares = np.divmod(np.asarray(plain(q), float) / whole * (len(order) - 1), 1)
    low, high = order[ranks.astype(int)], order[(ranks + (shares > 0)).astype(int)]
    return low + (high - low) * shares


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(a, axis)
    if np.shape(weights) != np.shape(a):
        return linear(partial(np.average, axis=axis, weights=plain(weights)), cells_of(a))
    if np.any((total := np.sum(weights, axis)) == 0):
        np.average([1], weights=[0])  # It raises.
    return np.sum(np.multiply(a, weights), axis) / total


def _where(condition: Any, x: Any, y: Any) -> Any:
    cells, dtype = promoted(x, y)
    result = chosen(cast(cells_of(condition), dtype_of(condition), BOOL), *cells)
    array = TracedArray(result, dtype)
    return array if has_forms(result) else buffered(plain(array))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    (head, tail), dtype = promoted(arr, values)
    return wrapped(np.append(head, tail, axis), dtype)


def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    dtype = holding(dtype_of(arr))
    new = cast(cells_of(values), dtype_of(values), dtype)
    return wrapped(np.insert(cells_of(arr), plain(obj), new, axis), dtype)


def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if (
        mode not in ("constant", "edge", "reflect", "symmetric", "wrap")
        or options.get("reflect_type", "even") != "even"
    ):
        raise NoRule
    padded = np.pad(array.cells, pad_width, mode, **plain(options))
    return wrapped(cast(padded, array.dtype, array.dtype), array.dtype)


def _diff(a: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    (cells, *given), dtype = promoted(a, *ends.values())
    if dtype == BOOL:
        raise NoRule
    return wrapped(np.diff(cells, n, axis, **dict(zip(ends, given, strict=True))), dtype)


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right"):
        raise NoRule
    edges, find = cells_of(a).tolist(), bisect_left if side == "left" else bisect_right
    if any(c.is_wild if type(c) is Form else c != c for c in (*edges, *cells_of(v).flat)):
        raise NoRule  # NumPy sorts NaN last.
    if np.size(v) > 1 and not all(low <= high for low, high in pairwise(edges)):
        raise NoRule  # NumPy starts each search where the last one ended.
    return each(partial(find, edges), cells_of(v)).astype(np.intp)[()]


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if not (np.diff(bins := plain(bins)) >= 0).all():
        raise NoRule
    return _searchsorted(bins, x, "left" if right else "right")


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if type(subscripts) is not str:
        raise NoRule
    if len(operands) == 2:
        return bilinear(partial(np.einsum, subscripts), *operands)
    last = max(i for i, operand in enumerate(operands) if is_traced(operand))
    before, after = plain(operands[:last]), plain(operands[last + 1 :])
    return linear(lambda x: np.einsum(subscripts, *before, x, *after), cells_of(operands[last]))


def _solve(a: Any, b: Any) -> Any:
    return linear(partial(np.linalg.solve, plain(a)), cells_of(b))


def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    fit = partial(np.linalg.lstsq, matrix := plain(a), rcond=plain(rcond))
    _, residuals, *of_matrix = fit(stand_in(b))
    solution = linear(lambda column: fit(column)[0], cells_of(b))
    if residuals.size:
        residuals = np.atleast_1d(np.sum(np.square(b - matrix @ solution), axis=0))
    return solution, residuals, *of_matrix


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = type(axis) is int or (axis is None and np.ndim(x) == 1)
    if ord in (1, np.inf) and of_vectors:
        return (np.sum if ord == 1 else np.max)(np.abs(x) * 1.0, axis, keepdims=keepdims)
    if (run := active()) is not None and run.is_exact and ord in (None, 2 if of_vectors else "fro"):
        return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))
    return _opaque(np.linalg.norm, x, ord, axis, keepdims)


def _round(a: Any, decimals: int = 0) -> Any:
    if dtype_of(a) != FLOAT and decimals >= 0:
        return np.positive(a)
    if dtype_of(a) != FLOAT or (decimals and not active().is_exact):
        raise NoRule
    return np.rint(a * 10.0**decimals) / 10.0**decimals


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    if not np.isfinite(b).all() or any(np.ndim(t) or not 0 <= t < np.inf for t in (rtol, atol)):
        raise NoRule
    return np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)


def _array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(a1) == np.shape(a2) and all(np.ravel(np.equal(a1, a2)))


def _nan_to_num(x: Any, copy: bool = True, **options: Any) -> Any:
    def replaced(cell: Any) -> Any:
        if type(cell) is not Form:
            return np.nan_to_num(cell, **options).item()
        name, compute = _call_text(np.nan_to_num, **options), partial(np.nan_to_num, **options)
        return cell.run.opaque(name, [cell], compute) if cell.is_wild else cell

    result = simplest(TracedArray(each(replaced, cells_of(x)), dtype_of(x)))
    return result if copy or not issubclass(type(x), TracedArray) else store(x, result)


def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if where is not True:
        require_apart(dst, (src, where))
    store(dst, src if where is True else np.where(where, src, dst), casting)


def _editing(function: Rule, position: int, target: Any, *args: Any, **options: Any) -> None:
    """A function that writes the argument at `position` into `target`."""
    for value in (*args, *options.values()):
        require_apart(target, value)
    cells, dtype = cells_of(target).copy(), holding(target.dtype)
    given = [
        cast(cells_of(arg), dtype_of(arg), dtype) if i == position else plain(arg)
        for i, arg in enumerate(args)
    ]
    function(cells, *given, **plain(options))
    store(target, TracedArray(cells, dtype))


def _broadcast_arrays(*arrays: Any) -> Any:
    views = np.broadcast_arrays(*(cells_of(a) if holds_traced(a) else a for a in arrays))
    pairs = zip(arrays, views, strict=True)
    return tuple(wrapped(as_cells(v), dtype_of(a)) if holds_traced(a) else v for a, v in pairs)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    (array := _of_layout(np.zeros_like, a, dtype))[...] = fill_value
    return array


def _named(names: str, rule: Rule) -> dict[Any, Rule]:
    return {getattr(np, name): partial(rule, getattr(np, name)) for name in names.split()}


MOVING: dict[Any, Rule] = {
    **_named(_ON_CELLS, _on_cells),
    **{function: partial(_joining, function) for function in JOINING},
    **_named(_OF_LAYOUT, _of_layout),
    np.empty_like: lambda *args, **options: unwritten(_of_layout(np.zeros_like, *args, **options)),
    np.full_like: _full_like,
    np.append: _append,
    np.pad: _pad,
    np.insert: _insert,
    np.broadcast_arrays: _broadcast_arrays,
    np.copyto: _copyto,
    np.fill_diagonal: partial(_editing, np.fill_diagonal, 0),
    np.put: partial(_editing, np.put, 1),
    np.put_along_axis: partial(_editing, np.put_along_axis, 1),
    np.putmask: partial(_editing, np.putmask, 1),
}
"""These also serve arrays that hold no symbols yet, whose views must share their cells."""
COMPUTING: dict[Any, Any] = {
    **_named(_BILINEAR, _bilinear),
    **_named(_OPAQUE, _opaque),
    **dict.fromkeys([np.max, np.amax], partial(_reduction, np.maximum)),
    **dict.fromkeys([np.min, np.amin], partial(_reduction, np.minimum)),
    **dict.fromkeys([np.round, np.around], _round),
    np.sum: partial(_reduction, np.add),
    np.prod: partial(_reduction, np.multiply),
    np.any: partial(_reduction, np.logical_or),
    np.all: partial(_reduction, np.logical_and),
    np.cumsum: partial(_accumulation, np.add),
    np.cumprod: partial(_accumulation, np.multiply),
    np.count_nonzero: lambda a, axis=None: np.sum(np.not_equal(a, 0), axis),
    np.trace: lambda a: np.sum(np.diagonal(a), -1),
    np.ptp: lambda a, axis=None: np.max(a, axis) - np.min(a, axis),
    np.argmax: partial(_place_of_extreme, True),
    np.argmin: partial(_place_of_extreme, False),
    np.sort: partial(_sort, False),
    np.argsort: partial(_sort, True),
    np.partition: partial(_partition, False),
    np.argpartition: partial(_partition, True),
    np.lexsort: _lexsort,
    np.mean: _mean,
    np.median: _median,
    np.quantile: partial(_quantile, np.quantile, 1),
    np.percentile: partial(_quantile, np.percentile, 100),
    np.average: _average,
    np.select: _select,
    np.where: _where,
    np.clip: _clip,
    np.diff: _diff,
    np.searchsorted: _searchsorted,
    np.digitize: _digitize,
    np.einsum: _einsum,
    np.isclose: _isclose,
    np.allclose: lambda a, b, **options: bool(np.all(_isclose(a, b, **options))),
    np.array_equal: _array_equal,
    np.nan_to_num: _nan_to_num,
    np.linalg.solve: _solve,
    np.linalg.lstsq: _lstsq,
    np.linalg.norm: _norm,
}


class _Unwritten:
    """A cell that may be moved or overwritten. To read it ends the run."""

    def _read(self, *_: Any) -> Any:
        suspect(UNWRITTEN)

    __float__ = __int__ = __index__ = __bool__ = __eq__ = __ne__ = __hash__ = __neg__ = _read
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __repr__ = _read


def unwritten(array: Any) -> Any:
    """The array of `np.empty`. Its memory may still hold the data, so no cell of it is known."""
    if (run := active()) is None or not run.is_exact or not array.size:
        return array
    if array.dtype not in (FLOAT, INT, BOOL):
        run.suspect(UNWRITTEN)
    cells = np.empty_like(cells_of(array))
    cells[...] = _Unwritten()
    return TracedArray(cells, array.dtype)
