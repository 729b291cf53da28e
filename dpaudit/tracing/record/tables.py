"""What of pandas a proof follows. A table holds symbols as objects, and not as numbers.

Many methods skip objects, or treat them otherwise than floats. So each call into pandas is checked
as it begins, however the subject came by the function.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import _lru_cache_wrapper, partial
from inspect import getattr_static
from operator import itemgetter
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

import numpy as np

from dpaudit.tracing.intercept.reach import is_subjects_class
from dpaudit.tracing.sites import DECORATORS, asker
from dpaudit.tracing.symbolic.arrays import TracedArray, forms_in
from dpaudit.tracing.symbolic.forms import Form, kind_of
from dpaudit.tracing.symbolic.interpreter import Interpreter
from dpaudit.tracing.symbolic.kinds import BOOLS, FLOATS, INTS, options_of

_MOVING = """
    abs add apply assign astype at clip columns copy cumsum div drop empty head iat iloc index items
    loc map mul name ndim pop reindex rename reset_index round set_index shape size sort_values sub
    keys tail to_dict to_frame
"""
_OPERATORS = """
    add eq ge gt le lt mul ne neg pow radd rmul rsub rtruediv sub truediv iadd imul isub itruediv
    array array_ufunc bool contains copy deepcopy delitem getattr iter len setattr
"""
_REDUCING = "argmax argmin idxmax idxmin max mean min nlargest nsmallest sum to_list tolist"
_OF_ANYTHING = frozenset({"concat", "from_dict", "from_records", "getitem", "init", "setitem"})
_OF_ANY_TABLE = frozenset((_MOVING + _OPERATORS).split())
_OF_A_SERIES = frozenset(_REDUCING.split())
_OF_CELLS = frozenset({"args", "data", "inputs", "kwargs", "objs", "other", "value"})
"""The parameters that may hold symbols. Of any other, pandas asks the type."""
_COMPILED: Any = (np.ufunc, type(np.sum), BuiltinFunctionType, MethodDescriptorType)
_WRAPPING = (partial, itemgetter, _lru_cache_wrapper)


def admit_table(table: Any, run: Interpreter) -> bool:
    """Whether it holds symbols. It ends the run if they would not act there as numbers do.

    They may have come by a store, so this is asked at each use.
    """
    labels = (label for axis in table._mgr.axes if axis.dtype == object for label in axis._values)
    if _holds(lambda label: type(label) is Form, [*labels]):
        run.suspect("uses a symbol as a label")
    if forms := forms_in(table):
        run.has_tables = True
        if "lazy scalars" not in run.hooks or any(BOOLS & options_of(f.kind) for f in forms):
            run.suspect("puts symbols in a table, and needs their types")
    arrays = (block.values for block in table._mgr.blocks if block.dtype == object)
    for column in (c for array in arrays for c in np.atleast_2d(array)) if run.has_tables else ():
        # One float makes floats of a whole column, where objects keep their own types.
        kinds = {kind for cell in column for kind in options_of(kind_of(cell))}
        if kinds & (INTS | FLOATS) and not (kinds <= INTS or kinds <= FLOATS or str in kinds):
            run.suspect("may mix types in a column of numbers: write `0.0` for `0`")
    return bool(forms)


def require_followed(frame: FrameType, run: Interpreter) -> None:
    """Ends the run unless this call of a function of pandas acts on symbols as on numbers."""
    if run.has_wild and _holds(_is_wild, [*frame.f_locals.values()]):
        run.suspect("gives pandas a value that may be NaN")
    if asker(frame).f_globals.get("__name__", "").startswith(("pandas.", "dpaudit.")):
        return
    if frame.f_globals["__name__"] == DECORATORS:  # The function that it wraps comes next.
        return
    name, own = frame.f_code.co_name, frame.f_code.co_freevars
    if name == "new_method":  # pandas wraps each operator in one.
        name = frame.f_locals["method"].__name__
    given = {key: value for key, value in frame.f_locals.items() if key not in own}
    target = given.pop("self", None)
    table = None if name == "__init__" else _table_of(target)
    has_symbols = table is not None and admit_table(table, run)
    if run.has_tables and _holds(_is_unwatched, given):
        run.suspect("gives pandas an object to call: wrap it in a lambda")
    if name == "__setitem__":
        _require_floats(target, run)
    if has_symbols or _holds(_is_symbolic, given):
        listed = _OF_ANYTHING
        if table is not None and table is target:
            listed |= _OF_ANY_TABLE | (_OF_A_SERIES if table.ndim == 1 else frozenset())
        if name.strip("_") not in listed or (name == "apply" and not callable(given.get("func"))):
            run.suspect(f"uses pandas' `{name}` on symbols")
        if _holds(_is_symbolic, [value for key, value in given.items() if key not in _OF_CELLS]):
            run.suspect("uses a symbol as a label, a mask or an option of pandas")


def _table_of(target: Any) -> Any:
    """A table itself, or that of its `loc`, its groups or its windows; or None."""
    is_holder = getattr_static(target, "obj", None) is not None and not _is_table(target)
    table = getattr(target, "obj", None) if is_holder else target
    return table if _is_table(table) else None


def _is_table(value: Any) -> bool:
    return hasattr(type(value), "iloc") and "_mgr" in getattr(value, "__dict__", ())


def _is_symbolic(value: Any) -> bool:
    return type(value) is Form or (_is_table(value) and bool(forms_in(value)))


def _is_wild(value: Any) -> bool:
    return type(value) is Form and value.is_wild


def _is_unwatched(value: Any) -> bool:
    """Whether it may call pandas with no frame between, so that the call seems pandas' own."""
    if not callable(function := value.__func__ if type(value) is MethodType else value):
        return False
    kind = type(function)
    if kind in _WRAPPING:
        return _holds(_is_unwatched, gc.get_referents(function))
    if type(own := getattr_static(kind, "__call__")) is FunctionType and is_subjects_class(kind):
        function = own
    if isinstance(function, FunctionType):
        return str(function.__module__).startswith("pandas.")
    if isinstance(function, type):
        return is_subjects_class(function)
    return not isinstance(function, _COMPILED)


def _holds(is_wanted: Callable[[Any], bool], value: Any, depth: int = 5) -> bool:
    """Whatever a value comes in, some function of pandas is given it in a list or an array."""
    kind = type(value)
    if issubclass(kind, TracedArray) or (kind is np.ndarray and value.dtype.hasobject):
        value = (value if kind is np.ndarray else value._cells).flat
    elif not issubclass(kind, list | tuple | dict):
        return is_wanted(value)
    items = value.values() if issubclass(kind, dict) else value
    return depth > 0 and any(_holds(is_wanted, item, depth - 1) for item in items)


def _require_floats(target: Any, run: Interpreter) -> None:
    """Objects take any value, where a column of whole numbers refuses some. A new one is free."""
    table = _table_of(target)
    is_edited = table is not None and not (table is target and table.ndim == 2)
    if is_edited and any(options_of(form.kind) & INTS for form in forms_in(table)):
        run.suspect("stores in a table of whole symbols")
