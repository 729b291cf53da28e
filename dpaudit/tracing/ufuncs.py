"""NumPy's ufuncs on traced values. One that has no rule here pins its arguments."""

from __future__ import annotations

import dis
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dpaudit.tracing import forms
from dpaudit.tracing.arrays import (
    Cells,
    TracedArray,
    buffered,
    cells_of,
    has_forms,
    is_traced,
    plain,
    promoted,
    wrapped,
)
from dpaudit.tracing.forms import Cell, Form
from dpaudit.tracing.linear_maps import bilinear
from dpaudit.tracing.ordering import extremes, winner
from dpaudit.tracing.runs import Run, active
from dpaudit.tracing.sites import caller, here

# NumPy applies these to objects through their operators.
_BY_OPERATOR = frozenset(
    {np.add, np.subtract, np.multiply, np.negative, np.positive, np.absolute}
    | {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
)


def _each(ufunc: np.ufunc, rule: Callable[[Form], Cell]) -> tuple[np.ufunc, np.ufunc]:
    def apply(cell: Cell) -> Cell:
        return rule(cell) if type(cell) is Form else ufunc(cell).item()

    return ufunc, np.frompyfunc(apply, 1, 1)


def _rounding(rule: Callable[[Any], int]) -> Callable[[Form], Cell]:
    return lambda form: form if form.is_whole else float(rule(form))


def _larger(*cells: Cell) -> Cell:
    return cells[winner(cells, largest=True)]


def _smaller(*cells: Cell) -> Cell:
    return cells[winner(cells, largest=False)]


def clip_cell(cell: Cell, low: Cell, high: Cell) -> Cell:
    return high if cell > high else _smaller(low, high) if cell < low else cell


def _log(form: Form) -> Cell:
    return form.run.log(form)


_BY_CELL: dict[Any, Any] = dict(
    [
        (np.divide, np.frompyfunc(forms.divide, 2, 1)),
        (np.maximum, np.frompyfunc(_larger, 2, 1)),
        (np.minimum, np.frompyfunc(_smaller, 2, 1)),
        _each(np.fabs, abs),
        _each(np.sign, lambda form: float(form.sign())),
        _each(np.floor, _rounding(math.floor)),
        _each(np.ceil, _rounding(math.ceil)),
        _each(np.trunc, _rounding(math.trunc)),
        _each(np.rint, _rounding(round)),
        _each(np.log, _log),
        _each(np.log1p, lambda form: _log(1 + form)),
    ]
)
# A form is finite whatever its draws are, so these reveal nothing.
_CHECKS = (np.isfinite, np.isinf, np.isnan)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if method == "at":
        target, index, *operands = inputs
        if not is_traced(target):
            if (run := active()) is not None:
                run.want_buffers()
            return ufunc.at(*plain(inputs))
        return _BY_CELL.get(ufunc, ufunc).at(target.cells, plain(index), *map(cells_of, operands))
    labelled = next((value for value in inputs if hasattr(type(value), "iloc")), None)
    outs = options.pop("out", ())
    if outs and "where" in options:
        where = plain(options.pop("where"))
        result = np.where(where, _result(ufunc, method, inputs, options), outs[0])
    else:
        result = _result(ufunc, method, inputs, options)
    if labelled is not None and np.shape(result) == labelled.shape:
        names = {"name": labelled.name} if labelled.ndim == 1 else {}
        values = result.cells if is_traced(result) and _frames_hold_forms() else plain(result)
        return type(labelled)(values, *labelled.axes, **names)
    if len(outs) > 1:
        return tuple(map(store, outs, result))
    return store(outs[0], result) if outs else result


def _frames_hold_forms() -> bool:
    if (run := active()) is not None:
        run.wanted_aids.add("frames")
    return run is not None and "frames" in run.aids


def _result(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    count = 1 if method == "reduceat" else len(inputs)
    cells = [cells_of(value) for value in inputs[:count]]
    if any(map(has_forms, cells)):
        kind = np.dtype(options.get("dtype") or float).kind
        others = {name: plain(value) for name, value in options.items() if name != "dtype"}
        if kind == "f":
            result = _by_rule(ufunc, method, [*cells, *plain(inputs[count:])], others)
            if result is not None:
                return result
    return buffered(getattr(ufunc, method)(*plain(inputs), **plain(options)))


def _by_rule(ufunc: np.ufunc, method: str, cells: list[Cells], options: dict[str, Any]) -> Any:
    """None if there is no rule."""
    if ufunc is np.matmul and not options:
        return bilinear(np.matmul, *cells)
    if ufunc in (np.maximum, np.minimum) and method == "reduce":
        if options.get("initial") is not None or options.get("where", True) is not True:
            return None
        axis, keepdims = options.get("axis", 0), options.get("keepdims", False)
        return extremes(cells[0], axis, keepdims, largest=ufunc is np.maximum, indices=False)
    if ufunc in (np.maximum, np.minimum) and method == "__call__":
        cells = promoted(*cells)
    if ufunc in _BY_OPERATOR or ufunc in _BY_CELL:
        result = wrapped(getattr(_BY_CELL.get(ufunc, ufunc), method)(*cells, **options))
        is_plain = type(result) is TracedArray and not has_forms(result.cells)
        return buffered(plain(result)) if is_plain else result
    if ufunc in _CHECKS:
        numbers = [0.0 if type(cell) is Form else cell for cell in cells[0].flat]
        return ufunc(np.reshape(numbers, cells[0].shape))
    if ufunc.__name__ == "clip":
        return wrapped(np.frompyfunc(clip_cell, 3, 1)(*promoted(*cells)))
    return None


def store(out: Any, result: Any) -> Any:
    """Write a result to `out`, and return what `out += ...` should bind."""
    if is_traced(out):
        out[...] = result
        return out
    run, frame = active(), caller()
    if is_traced(result) and run is not None:
        is_operator = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_OP"
        if is_operator and out.dtype.kind == "f" and "rebinding" in run.aids:
            # A real array cannot hold forms, but `+=` binds its name to whatever is returned. Any
            # other name for it would miss the noise, so the run counts only if there is none.
            run.is_suspect = True
            _expect_freed(out, run)
            traced = TracedArray(np.broadcast_to(cells_of(result), out.shape).copy())
            out[...] = np.nan
            return traced
        run.want_buffers()
    np.copyto(out, plain(result))
    return out


def _expect_freed(array: Any, run: Run) -> None:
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
