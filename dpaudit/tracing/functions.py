"""NumPy's functions on traced values. One that has no rule here pins its arguments."""

from __future__ import annotations

import inspect
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from dpaudit.tracing.arrays import (
    TracedArray,
    buffered,
    cast,
    cells_of,
    has_forms,
    holds_traced,
    is_traced,
    plain,
    promoted,
    wrapped,
)
from dpaudit.tracing.forms import Form
from dpaudit.tracing.linear_maps import bilinear, linear
from dpaudit.tracing.ordering import extremes, sorted_array
from dpaudit.tracing.runs import active, suspect
from dpaudit.tracing.ufuncs import clip_cell, store

Rule = Callable[..., Any]

# These only move or add up their first argument's cells, so they work on arrays of objects.
_ON_CELLS = """
    array_split atleast_1d atleast_2d broadcast_to copy cumsum delete diag diagonal expand_dims flip
    fliplr flipud moveaxis ravel repeat reshape roll split squeeze sum swapaxes take take_along_axis
    diagflat hsplit resize rot90 vsplit tile trace transpose tril triu
"""
_JOINING = "column_stack concatenate dstack hstack stack vstack"
_BILINEAR = "convolve correlate dot inner kron outer tensordot vdot"
_OF_LAYOUT = "empty_like iscomplexobj isrealobj ndim ones_like shape size zeros_like"


def _on_cells(function: Rule, a: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
    if function is np.broadcast_to or function is np.copy:
        options.pop("subok", None)
    if any(map(holds_traced, args)) and function in (np.atleast_1d, np.atleast_2d):
        return tuple(map(function, (a, *args)))
    result = wrapped(function(cells_of(a), *plain(args), **plain(options)))
    return result if dtype is None else result.astype(dtype)


def _joining(function: Rule, arrays: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
    result = wrapped(function(promoted(*arrays), *args, **options))
    return result if dtype is None else result.astype(dtype)


def _bilinear(function: Rule, a: Any, b: Any, *args: Any, **options: Any) -> Any:
    return bilinear(lambda x, y: function(x, y, *args, **options), cells_of(a), cells_of(b))


def _of_layout(function: Rule, a: Any, *args: Any, **options: Any) -> Any:
    return buffered(function(np.zeros(a.shape, a.dtype), *args, **options))


def _extreme(
    largest: bool, indices: bool, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    return extremes(cells_of(a), axis, keepdims, largest=largest, indices=indices)


def _sort(indices: bool, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return sorted_array(cells_of(a), axis, indices=indices)


def _partition(indices: bool, a: Any, kth: Any, axis: Any = -1) -> Any:
    """Sorting is one way to partition, for a subject that does not rely on NumPy's."""
    if (run := active()) is None or "shadows" not in run.aids:
        return (np.argpartition if indices else np.partition)(plain(a), kth, axis)
    return sorted_array(cells_of(a), axis, indices=indices)


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (np.size(a) // max(np.size(total), 1))


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    return linear(partial(np.average, axis=axis, weights=plain(weights)), cells_of(a))


def _where(condition: Any, x: Any, y: Any) -> Any:
    mask = condition != 0 if is_traced(condition) else condition
    return wrapped(np.where(mask, *promoted(x, y)))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None or high is None:
        return (
            a.copy() if low is high else np.minimum(a, high) if low is None else np.maximum(a, low)
        )
    return wrapped(np.frompyfunc(clip_cell, 3, 1)(*promoted(a, low, high)))


def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    head, tail = promoted(arr, values)
    return wrapped(np.append(head, tail, axis))


def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        return np.pad(plain(array), pad_width, mode, **options)
    return wrapped(cast(np.pad(array.cells, pad_width, mode, **options), array.dtype))


def _diff(a: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    return wrapped(np.diff(cells_of(a), n, axis, **{k: cells_of(end) for k, end in ends.items()}))


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    edges, find = cells_of(a).tolist(), bisect_left if side == "left" else bisect_right
    values = cells_of(v)
    places = np.array([find(edges, cell) for cell in values.flat], dtype=np.intp)
    return places.reshape(values.shape)[()]


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if is_traced(bins) or (np.diff(bins) < 0).any():
        return np.digitize(plain(x), plain(bins), right)
    return _searchsorted(bins, x, "left" if right else "right")


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    last = max(i for i, operand in enumerate(operands) if is_traced(operand))
    before, after = plain(operands[:last]), operands[last + 1 :]
    return linear(lambda x: np.einsum(subscripts, *before, x, *after), cells_of(operands[last]))


def _round(a: Any, decimals: int = 0) -> Any:
    return a if a.dtype.kind == "i" and decimals >= 0 else np.round(plain(a), decimals)


def _nan_to_num(x: Any, copy: bool = True, **options: Any) -> Any:
    def replaced(cell: Any) -> Any:
        return cell if type(cell) is Form else np.nan_to_num(cell, **options).item()

    result = wrapped(np.frompyfunc(replaced, 1, 1)(cells_of(x)))
    return result if copy or not issubclass(type(x), TracedArray) else store(x, result)


def _copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    store(dst, src if where is True else np.where(where, src, dst))


def _editing(function: Rule, position: int, target: Any, *args: Any, **options: Any) -> None:
    """A function that writes the argument at `position` into `target`."""
    cells = cells_of(target)
    given = [cells_of(arg) if i == position else plain(arg) for i, arg in enumerate(args)]
    function(cells, *given, **options)
    store(target, TracedArray(cells))


def _named(names: str, rule: Rule) -> dict[Any, Rule]:
    return {getattr(np, name): partial(rule, getattr(np, name)) for name in names.split()}


_MOVING = _named(_ON_CELLS, _on_cells) | _named(_JOINING, _joining) | _named(_OF_LAYOUT, _of_layout)
_MOVING |= {
    np.append: _append,
    np.pad: _pad,
    np.insert: lambda arr, obj, values, axis=None: wrapped(
        np.insert(cells_of(arr), plain(obj), cells_of(values), axis)
    ),
    np.broadcast_arrays: lambda *arrays: wrapped(np.broadcast_arrays(*map(cells_of, arrays))),
    np.copyto: _copyto,
    np.fill_diagonal: partial(_editing, np.fill_diagonal, 0),
    np.put: partial(_editing, np.put, 1),
    np.put_along_axis: partial(_editing, np.put_along_axis, 1),
    np.putmask: partial(_editing, np.putmask, 1),
}
_COMPUTING: dict[Any, Any] = {
    **_named(_BILINEAR, _bilinear),
    **dict.fromkeys([np.max, np.amax], partial(_extreme, True, False)),
    **dict.fromkeys([np.min, np.amin], partial(_extreme, False, False)),
    **dict.fromkeys([np.round, np.around], _round),
    np.argmax: partial(_extreme, True, True),
    np.argmin: partial(_extreme, False, True),
    np.sort: partial(_sort, False),
    np.argsort: partial(_sort, True),
    np.partition: partial(_partition, False),
    np.argpartition: partial(_partition, True),
    np.mean: _mean,
    np.average: _average,
    np.select: _select,
    np.where: _where,
    np.clip: _clip,
    np.diff: _diff,
    np.searchsorted: _searchsorted,
    np.digitize: _digitize,
    np.einsum: _einsum,
    np.nan_to_num: _nan_to_num,
    np.linalg.solve: lambda a, b: linear(partial(np.linalg.solve, plain(a)), cells_of(b)),
}
# Where no cell is NaN, these are the functions without the prefix.
_SKIPPING_NAN = {
    getattr(np, f"nan{name}"): getattr(np, name)
    for name in ("argmax", "argmin", "cumsum", "max", "mean", "min", "sum")
}


def apply_function(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if (out := options.pop("out", None)) is not None:
        return store(out, function(*arguments, **options))
    if function in _SKIPPING_NAN and arguments and not np.isnan(arguments[0]).any():
        return _SKIPPING_NAN[function](*arguments, **options)
    rule = _MOVING.get(function)
    if rule is None and any(map(_has_noise, (*arguments, *options.values()))):
        rule = _COMPUTING.get(function)
    if rule is not None and _takes(rule, len(arguments), tuple(options)):
        return rule(*arguments, **options)
    return _on_copies(function, arguments, options)


def _on_copies(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call it on plain copies of the traced arrays, and pass on what it writes to them."""
    given, named = plain(arguments), plain(options)
    pairs = zip((*arguments, *options.values()), (*given, *named.values()), strict=True)
    copies = [(a, copy, copy.tobytes()) for a, copy in pairs if issubclass(type(a), TracedArray)]
    # Past the dispatch, which would come back here for a traced value in an unusual container.
    result = function.__wrapped__(*given, **named)
    for array, copy, before in copies:
        if copy.tobytes() != before:
            array[...] = copy
        parts = result if type(result) in (list, tuple) else [result]
        if any(type(part) is np.ndarray and np.may_share_memory(part, copy) for part in parts):
            suspect()  # a view of the copy, and not of the array
    return buffered(result)


def _has_noise(value: Any) -> bool:
    if type(value) in (list, tuple):
        return holds_traced(value) and any(map(_has_noise, value))
    return is_traced(value) and has_forms(cells_of(value))


@cache
def _takes(rule: Rule, count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(rule).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True
