"""Sends a NumPy function of symbols to its rule. One that has no rule concretizes its arguments.

NumPy's own function is first tried on plain ones. That gives the errors, the shape and the type of
whichever version is installed, so that a rule has only the values to get right.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from dpaudit.tracing.symbolic.arrays import (
    NoRule,
    TracedArray,
    buffered_if_new,
    cast,
    cells_of,
    dtype_of,
    floats,
    has_forms,
    has_wild,
    holding,
    holds_traced,
    is_loose,
    is_traced,
    laid_out,
    loose_kind,
    plain,
    require_apart,
    require_one_dtype,
    simplest,
)
from dpaudit.tracing.symbolic.forms import Form, require_fit, typed, untyped
from dpaudit.tracing.symbolic.functions import COMPUTING, MOVING, Rule
from dpaudit.tracing.symbolic.interpreter import mirrored, suspect, unknown_type
from dpaudit.tracing.symbolic.ufuncs import stand_in, store

_AS_ON_FLOATS = (np.sum, np.max, np.min, np.mean, np.median, np.argmax, np.argmin)
"""These give the same value, whether whole numbers are held as integers or as floats."""
# Where no cell is NaN, these are the functions without the prefix.
_SKIPPING_NAN = {
    getattr(np, f"nan{name}"): getattr(np, name)
    for name in ("argmax", "argmin", "cumsum", "max", "mean", "min", "sum")
}

_CELL_BY_CELL = (np.around, np.clip, np.cumprod, np.cumsum, np.round)
"""These are ufuncs within, and so may write to an `out` that they also read."""
_PLACE_OF_OUT = {
    **dict.fromkeys([np.concatenate, np.dot, np.median, np.outer, np.stack], 2),
    **dict.fromkeys([np.percentile, np.quantile, np.std, np.take, np.var], 3),
}
"""The rules of these hand on their later arguments, and would lose what is written to `out`."""


def apply_function(_: Any, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    if (
        function in _AS_ON_FLOATS
        and arguments
        and is_loose(arguments[0])
        and "dtype" not in options
    ):
        result = function(floats(arguments[0]), *arguments[1:], **options)
        if function not in (np.sum, np.max, np.min):
            return result
        if type(result) is not Form:
            unknown_type()
        require_fit(result := typed(result, loose_kind(arguments[0])))
        return result
    require_one_dtype([*arguments, *options.values()])
    if function in (np.shares_memory, np.may_share_memory):
        suspect("asks which arrays share memory")
    if len(arguments) > _PLACE_OF_OUT.get(function, len(arguments)):
        return buffered_if_new(_on_copies, function, arguments, options)
    if function not in _CELL_BY_CELL:
        require_apart(options.get("out"), arguments)
    has_symbols = any(map(_has_symbols, (*arguments, *options.values())))
    with suppress(NoRule):
        if has_symbols:
            return _as_numpy_would(function, arguments, options)
        return _by_rule(MOVING.get(function), arguments, options)
    return buffered_if_new(_on_copies, function, arguments, options)


def _as_numpy_would(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    known = _SKIPPING_NAN.get(function, function)
    if (rule := MOVING.get(known) or COMPUTING.get(known)) is None:
        raise NoRule
    try:
        with np.errstate(all="ignore"):
            named = {name: _tried(value) for name, value in options.items()}
            model = function.__wrapped__(*(tried := list(map(_tried, arguments))), **named)
            if any(map(_may_be_nan, (*arguments, *options.values()))):
                for value in (np.nan, np.inf):
                    spoiled = {name: _tried(given, value) for name, given in options.items()}
                    function.__wrapped__(*(_tried(given, value) for given in arguments), **spoiled)
    except Exception:
        raise NoRule from None  # The real values may raise another error, or none.
    is_numbers = isinstance(model, np.ndarray | np.generic)
    if is_numbers and model.dtype.kind not in "biuf":
        raise NoRule
    if known is not function and (not arguments or np.isnan(arguments[0]).any()):
        raise NoRule
    result = _by_rule(rule, arguments, {k: v for k, v in options.items() if k != "out"})
    if type(model) is np.ndarray and model.ndim and not _is_like(result, model):
        raise NoRule
    if (out := options.get("out")) is not None:
        return store(out, result)
    if type(model) is np.ndarray and known in COMPUTING and issubclass(type(result), TracedArray):
        result = _laid_out(result, model, zip(arguments, tried, strict=True))
    if type(model) is int and np.ndim(result) == 0:
        return typed(untyped(result), int)
    if not is_numbers or np.ndim(model) or not (is_traced(result) or type(model) is np.ndarray):
        return result
    scalar = TracedArray(
        cast(cells_of(result), dtype_of(result), holding(model.dtype)), holding(model.dtype)
    )
    if type(model) is not np.ndarray:
        return simplest(scalar)
    return result if isinstance(result, TracedArray | np.ndarray) else scalar


def _is_like(result: Any, model: Any) -> bool:
    is_typed = result.dtype == model.dtype or result.dtype == holding(model.dtype)
    return bool(is_typed and result.shape == model.shape)


def _laid_out(result: TracedArray, model: Any, arguments: Iterable[tuple[Any, Any]]) -> Any:
    """In the order in memory that NumPy's own result has."""
    for given, tried in arguments:
        if type(tried) is np.ndarray and np.may_share_memory(model, tried):
            if result is not given:
                suspect("takes a view that symbols do not share")
            return result
    if model.flags.c_contiguous and result._cells.flags.c_contiguous:
        return result
    return laid_out(result.cells, model, result.dtype)


def _may_be_nan(value: Any) -> bool:
    if type(value) in (list, tuple):
        return holds_traced(value) and any(map(_may_be_nan, value))
    return is_traced(value) and has_wild(cells_of(value)) and dtype_of(value).kind == "f"


def _tried(value: Any, wild: float | None = None) -> Any:
    """A plain argument that NumPy may edit. It is all `wild`, if some of it may be NaN."""
    if type(value) in (list, tuple) and holds_traced(value):
        return type(value)(_tried(item, wild) for item in value)
    if wild is not None and _may_be_nan(value):
        return stand_in(value) * wild
    if is_traced(value):
        return stand_in(value) if _has_symbols(value) else plain(value)
    return value.copy("K") if type(value) is np.ndarray else value


def _by_rule(rule: Rule | None, arguments: Any, options: dict[str, Any]) -> Any:
    if rule is None or "out" in options or not _takes(rule, len(arguments), tuple(options)):
        raise NoRule
    return rule(*arguments, **options)


def _on_copies(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call it on plain copies of the traced arrays, and pass on what it writes to them."""
    given, named = plain(arguments), plain(options)
    pairs = zip((*arguments, *options.values()), (*given, *named.values()), strict=True)
    copies = [(a, copy, copy.tobytes()) for a, copy in pairs if issubclass(type(a), TracedArray)]
    # Past the dispatch, which would come back here for a traced value in an unusual container.
    result = function.__wrapped__(*given, **named)
    parts = result if type(result) in (list, tuple) else [result]
    for array, copy, before in copies:
        if copy.tobytes() != before:
            array[...] = copy
        if result is copy:
            return array
        if any(type(part) is np.ndarray and np.may_share_memory(part, copy) for part in parts):
            suspect(f"takes a view by `{function.__name__}`")  # of the copy, and not of the array
    return result


def _has_symbols(value: Any) -> bool:
    if type(value) in (list, tuple):
        return holds_traced(value) and any(map(_has_symbols, value))
    return is_traced(value) and has_forms(cells_of(value))


@cache
def _takes(rule: Rule, n_arguments: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(rule).bind(*range(n_arguments), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _real_function(_: Any, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    return function(*arguments, **options)


_DISPATCH = mirrored(apply_function, _real_function)
Form.__array_function__ = TracedArray.__array_function__ = _DISPATCH  # type: ignore[attr-defined]
