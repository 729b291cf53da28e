"""NumPy's ufuncs, and products of arrays, on traced values."""

from __future__ import annotations

import dis
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from dpaudit.tracing.sites import caller, here
from dpaudit.tracing.stops import MAX_TERMS, TooLarge
from dpaudit.tracing.symbolic.arrays import (
    BOOL,
    FLOAT,
    INT,
    Cells,
    DType,
    NoRule,
    TracedArray,
    buffered,
    cast,
    cells_of,
    dtype_of,
    each,
    floats,
    has_forms,
    holding,
    holds_traced,
    is_loose,
    is_traced,
    laid_out,
    plain,
    require_one_dtype,
    simplest,
)
from dpaudit.tracing.symbolic.forms import ON_BOOLS, Form, apply, kind_of, total, typed, unsigned
from dpaudit.tracing.symbolic.interpreter import Cell, Interpreter, active, mirrored, suspect
from dpaudit.tracing.symbolic.kinds import stand_in_kind
from dpaudit.tracing.symbolic.ordering import along

UNWRITTEN = "gets memory that was never written, and may still hold the data"


def extreme(function: Any, cells: list[Cell]) -> Cell:
    """`np.maximum` or `np.minimum` of any number of cells."""
    form = next((cell for cell in cells if type(cell) is Form), None)
    if form is None:
        return function.reduce(cells).item()
    return form.run.bind(function, cells) if len(cells) > 1 else form


_AT_ONCE: dict[Any, Callable[[list[Cell]], Cell]] = {
    np.add: total,
    **dict.fromkeys([np.maximum, np.logical_or], partial(extreme, np.maximum)),
    **dict.fromkeys([np.minimum, np.logical_and], partial(extreme, np.minimum)),
}
"""Reductions that do not go cell by cell: a maximum compares only its winner with the rest."""


def apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    outs = options.pop("out", ()) if options else ()
    if (outs or method == "at") and any(hasattr(type(v), "iloc") for v in (*inputs, *outs)):
        suspect("writes in place from a table, or into one: write `y = y + table`")
    require_one_dtype([*inputs, *options.values()])
    if method == "at":
        return _at(ufunc, *inputs)
    if method == "__call__" and any(map(is_loose, inputs)):
        kinds = [INT if is_loose(value) else _loop_kind(value) for value in inputs]
        if ufunc.nout == 1 and _loop(ufunc, tuple(kinds))[-1] in (FLOAT, BOOL):
            inputs = tuple(map(floats, inputs))
    masks_result = method in ("__call__", "outer") and "where" in options
    if masks_result and not outs:
        suspect(UNWRITTEN)
    if masks_result and outs:
        where = options.pop("where")
        result = np.where(where, _result(ufunc, method, inputs, options), outs[0])
    else:
        result = _result(ufunc, method, inputs, options)
    for labelled in inputs:
        if hasattr(type(labelled), "iloc") and np.ndim(result):
            if ufunc in (np.floor_divide, np.remainder):
                suspect(
                    f"takes a table's `{ufunc.__name__}`, in which pandas has its own way with 0"
                )
            if ufunc.signature or np.shape(result) != labelled.shape:
                suspect("combines symbols with a table, whose labels the result would keep")
                continue
            names = {"name": labelled.name} if labelled.ndim == 1 else {}
            is_kept = is_traced(result) and result.dtype != BOOL and _frames_hold_forms()
            values = result.scalars() if is_kept else plain(result)
            return type(labelled)(values, *labelled.axes, **names)
    if len(outs) > 1:
        return tuple(map(store, outs, result))
    return store(outs[0], result, options.get("casting", "same_kind")) if outs else result


def _at(ufunc: np.ufunc, target: Any, index: Any, *operands: Any) -> None:
    if not is_traced(target):
        if (run := active()) is not None:
            run.want_buffers()
        ufunc.at(target, plain(index), *plain(operands))
        return
    dtype = _loop(ufunc, tuple(map(dtype_of, (target, *operands))))[-1]
    if dtype != target.dtype:
        suspect("rounds at each step of `at`")
    cells = target.cells.copy()
    _on_objects(ufunc, target.dtype).at(cells, plain(index), *map(cells_of, operands))
    target[...] = TracedArray(cells, dtype)


def _frames_hold_forms() -> bool:
    if (run := active()) is not None:
        run.wanted_hooks.add("frames")
    return run is not None and "frames" in run.hooks


def stand_in(value: Any) -> Any:
    """Plain ones of a traced value's shape and type. NumPy's own code says what they give."""
    if type(value) is Form:
        dtype_of(value)  # It stops if the type is not known.
        return stand_in_kind(value.kind)(1)
    if holds_traced(value):
        return np.ones_like(cells_of(value), dtype_of(value))
    return value


def _result(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    count = 1 if method == "reduceat" else len(inputs)
    cells = [cells_of(value) for value in inputs[:count]]
    if any(map(has_forms, cells)):
        with suppress(NoRule):
            return _by_rule(ufunc, method, inputs, cells, plain(options))
    return buffered(getattr(ufunc, method)(*plain(inputs), **plain(options)))


@cache
def _loop(ufunc: np.ufunc, kinds: tuple[Any, ...]) -> tuple[DType, ...]:
    """The dtypes in which a ufunc takes its operands, and that of its result."""
    return ufunc.resolve_dtypes((*kinds, None))


def _loop_kind(value: Any) -> Any:
    kind = kind_of(value)
    return kind if kind is float or kind is int else dtype_of(value)  # These two give way.


@cache
def _cell_rule(ufunc: np.ufunc, dtype: DType) -> Callable[..., Cell]:
    function = ON_BOOLS.get(ufunc, ufunc) if dtype == BOOL else ufunc
    if ufunc.__name__ == "clip":
        return lambda cell, low, high: extreme(np.minimum, [extreme(np.maximum, [cell, low]), high])
    if dtype == BOOL:
        return lambda *cells: apply(function, cells)
    # A cell of floats may be held as an `int`, whose reciprocal or power would be another.
    kinds = (float, int) if ufunc is np.ldexp else [float if dtype == FLOAT else int] * ufunc.nin
    return lambda *cells: apply(function, list(map(typed, cells, kinds)))


def _on_objects(ufunc: np.ufunc, dtype: DType) -> Any:
    if ufunc is np.power and dtype == INT:
        suspect("takes whole numbers to a power for which NumPy may raise")
    return np.frompyfunc(_cell_rule(ufunc, dtype), ufunc.nin, 1, identity=None)


def _by_rule(
    ufunc: np.ufunc, method: str, inputs: Any, cells: list[Cells], options: dict[str, Any]
) -> Any:
    if ufunc is np.matmul and not options:
        return bilinear(np.matmul, *inputs)
    if ufunc.nout != 1 or ufunc.signature or options.get("where", True) is not True:
        raise NoRule
    if method == "__call__" and not options.keys() - {"casting"}:
        *taken, dtype = map(holding, _loop(ufunc, tuple(map(_loop_kind, inputs))))
        for i, (value, wanted) in enumerate(zip(inputs, taken, strict=True)):
            if (given := dtype_of(value)) != wanted:
                cells[i] = cast(cells[i], given, wanted)
        if ufunc is np.power and dtype == INT and any(cell < 0 for cell in cells[1].flat):
            raise NoRule  # NumPy refuses.
        return simplest(TracedArray(each(_cell_rule(ufunc, dtype), *cells), dtype))
    with np.errstate(all="ignore"):
        model = getattr(ufunc, method)(*map(stand_in, inputs), **options)
    dtype = holding(model.dtype)
    is_cast = method == "__call__" or (method == "outer" and options)
    if is_cast or options.get("initial") is not None:
        raise NoRule
    if method == "accumulate" and ufunc is np.add:
        _require_short_sums(cells[0], options.get("axis", 0))
    if method != "outer":
        cells = [cast(cells[0], dtype_of(inputs[0]), dtype)]
    others = {name: options[name] for name in ("axis", "keepdims") if name in options}
    rule = _AT_ONCE.get(ON_BOOLS.get(ufunc, ufunc) if dtype == BOOL else ufunc)
    if method == "reduce" and rule is not None:
        result = along(rule, cells[0], others.get("axis", 0), others.get("keepdims", False))
        if ufunc is np.add and dtype == FLOAT:
            result = _signed_as(np.add.reduce(-np.zeros_like(cells[0], float), **others), result)
    elif method == "reduce" and ufunc is not np.multiply and model.size == cells[0].size:
        raise NoRule  # NumPy starts from an identity, which may change a lone cell.
    else:
        on_objects = getattr(_on_objects(ufunc, dtype), method)
        result = on_objects(*cells, *plain(inputs[len(cells) :]), **others)
    return simplest(laid_out(as_cells(result), model, dtype))


def _signed_as(of_zeros: Any, sums: Cells) -> Cells:
    """Some of NumPy's sums of nothing but -0.0 are 0.0. `of_zeros` shows which."""
    is_kept = np.signbit(of_zeros)
    return each(lambda cell, keeps: cell if keeps else unsigned(cell), sums, np.asarray(is_kept))


def _require_short_sums(cells: Cells, axis: int) -> None:
    """Each running sum holds all the earlier draws, so their number grows as a square."""
    forms = [cell for cell in cells.flat if type(cell) is Form]
    n_symbols = len({index for form in forms for index in form.terms})
    if n_symbols * cells.shape[axis] // 2 > MAX_TERMS:
        forms[0].run.stop(TooLarge(f"A run's running sums hold over {MAX_TERMS:,} draws."))


def as_cells(result: Any) -> Cells:
    """What a function of arrays of objects returned, as an array even if it is one object."""
    return result if type(result) is np.ndarray else np.fromiter([result], object, 1).reshape(())


def bilinear(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`function` must be linear in each argument."""
    dtype = holding(np.result_type(dtype_of(left), dtype_of(right)))
    if dtype == BOOL:
        raise NoRule
    one, other = cells_of(left), cells_of(right)
    if active() is not None and active().is_exact:
        one, other = cast(one, dtype_of(left), dtype), cast(other, dtype_of(right), dtype)
        of_zeros = function(-np.zeros_like(one, float), np.ones_like(other, float))
        return simplest(TracedArray(_signed_as(of_zeros, as_cells(function(one, other))), dtype))
    # Of two arrays of forms, the earlier is more often a noisy weight than the noise itself.
    is_first_kept = _newest(one) > _newest(other)
    factor = plain(TracedArray(other if is_first_kept else one, dtype))
    if not np.isfinite(factor).all():
        raise NoRule
    if is_first_kept:
        return linear(lambda values: function(values, factor), one, dtype)
    return linear(lambda values: function(factor, values), other, dtype)


def _newest(cells: Cells) -> int:
    return max((max(cell.terms) for cell in cells.flat if type(cell) is Form), default=-1)


def linear(function: Callable[[Any], Any], cells: Cells, dtype: DType = FLOAT) -> Any:
    """A linear function, taken in compiled code: of the constants, and of each symbol's column."""
    if not has_forms(cells):
        return buffered(function(plain(TracedArray(cells, dtype))))
    held = [(place, cell) for place, cell in enumerate(cells.flat) if type(cell) is Form]
    run = held[0][1].run
    if run.is_exact:  # It must not round, so it takes the function's matrix in floats.
        units = np.eye(cells.size).reshape(-1, *cells.shape)
        matrix = np.stack([function(unit) for unit in units], axis=-1)
        sums = bilinear(np.dot, matrix, TracedArray(cells.ravel(), dtype))
        signed = _signed_as(function(-np.zeros(cells.shape)), cells_of(sums))
        return simplest(TracedArray(signed, dtype_of(sums)))
    numbers = [cell.constant if type(cell) is Form else cell for cell in cells.flat]
    constants = np.asarray(function(np.reshape(numbers, cells.shape)))
    columns: dict[int, dict[int, float]] = {}
    for place, form in held:
        for index, a in form.terms.items():
            columns.setdefault(index, {})[place] = a
    terms: list[dict[int, float]] = [{} for _ in range(constants.size)]
    n_terms = 0
    for index, column in columns.items():
        coefficients = np.zeros(cells.size)
        coefficients[list(column)] = list(column.values())
        mapped = np.ravel(function(coefficients.reshape(cells.shape)))
        places = mapped.nonzero()[0]
        if (n_terms := n_terms + len(places)) > MAX_TERMS:
            run.stop(TooLarge(f"A product of arrays holds over {MAX_TERMS:,} draws."))
        for place, a in zip(places.tolist(), mapped[places].tolist(), strict=True):
            terms[place][index] = a
    results = (
        Form(run, constant, own) if own and math.isfinite(constant) else constant
        for constant, own in zip(constants.ravel().tolist(), terms, strict=True)
    )
    shaped = np.fromiter(results, object, len(terms)).reshape(constants.shape)
    return simplest(TracedArray(shaped, dtype))


def store(out: Any, result: Any, casting: Any = "same_kind") -> Any:
    """Write a result to `out`, and return what `out += ...` should bind."""
    if out.dtype != dtype_of(result):
        np.copyto(np.zeros(1, out.dtype), np.zeros(1, dtype_of(result)), casting)  # It may raise.
    if is_traced(out):
        out[...] = result
        return out
    run, frame = active(), caller()
    if is_traced(result) and has_forms(cells_of(result)) and run is not None:
        is_operator = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_OP"
        if is_operator and out.dtype.kind == "f" and "rebinding" in run.hooks:
            # A real array cannot hold forms, but `+=` binds its name to whatever is returned. Any
            # other name for it would miss them, so the run counts only if there is none.
            run.is_suspect = True
            _expect_freed(out, run)
            cells = np.broadcast_to(cells_of(result), out.shape).copy()
            out[...] = np.nan
            return TracedArray(cells, holding(out.dtype))
        run.want_buffers()
    np.copyto(out, plain(result), casting)
    return out


def _expect_freed(array: Any, run: Interpreter) -> None:
    """List the array's memory as stale, until the subject's current line lets go of it."""
    frame, site = caller(), here()
    line = frame.f_code, frame.f_lineno

    def on_freed(reference: Any) -> None:
        if ((now := caller()).f_code, now.f_lineno) == line:
            del run.stale[id(reference)]

    owner = array.base if isinstance(array.base, np.ndarray) else array
    # Memory that no array owns may be reached in ways that cannot be watched.
    reference = weakref.ref(owner, on_freed if owner.base is None else None)
    run.stale[id(reference)] = site, reference


def _real_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    return getattr(ufunc, method)(*inputs, **options)


Form.__array_ufunc__ = TracedArray.__array_ufunc__ = mirrored(apply_ufunc, _real_ufunc)  # type: ignore[attr-defined]
