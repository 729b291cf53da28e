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
from dpaudit.tracing.sites import asker
from dpaudit.tracing.symbolic.arrays import TracedArray, forms_in
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import Interpreter
from dpaudit.tracing.symbolic.kinds import BOOLS, INTS, options_of

_MOVING = """
    abs add apply assign astype at clip columns copy cumsum div drop empty head iat iloc index items
    loc map mul name ndim pop reindex rename reset_index round set_index shape size sort_values sub
    tail to_dict to_frame
"""
_REDUCING = "argmax argmin idxmax idxmin max mean min nlargest nsmallest sum to_list tolist"
_OF_ANY_TABLE, _OF_A_SERIES = frozenset(_MOVING.split()), frozenset(_REDUCING.split())
_COMPILED: Any = (np.ufunc, type(np.sum), BuiltinFunctionType, MethodDescriptorType)
_WRAPPING = (partial, itemgetter, _lru_cache_wrapper)


def note_table(table: Any, run: Interpreter) -> bool:
    """Whether it holds symbols. They may have come by a store, so this is asked at each use."""
    labels = (label for axis in table._mgr.axes if axis.dtype == object for label in axis._values)
    if _holds(lambda label: type(label) is Form, [*labels]):
        run.suspect("uses a symbol as a label")
    if forms := forms_in(table):
        run.has_tables = True
        if "lazy scalars" not in run.hooks or any(BOOLS & options_of(f.kind) for f in forms):
            run.suspect("puts symbols in a table, and needs their types")
    return bool(forms)


def require_followed(frame: FrameType, run: Interpreter) -> None:
    """Ends the run unless this call of a function of pandas acts on symbols as on numbers."""
    if run.has_wild and _holds(_is_wild, [*frame.f_locals.values()]):
        run.suspect("gives pandas a value that may be NaN")
    if asker(frame).f_globals.get("__name__", "").startswith(("pandas.", "dpaudit.")):
        return
    name, own = frame.f_code.co_name, frame.f_code.co_freevars
    given = {key: value for key, value in frame.f_locals.items() if key not in own}
    target = given.pop("self", None)
    table = None if name == "__init__" else _table_of(target)
    has_symbols = table is not None and note_table(table, run)
    if run.has_tables and _holds(_is_unwatched, given):
        run.suspect("gives pandas an object to call: wrap it in a lambda")
    if name == "__setitem__":
        _require_floats(target, run)
    elif has_symbols and table is target and hasattr(type(table), name):
        is_listed = name in _OF_ANY_TABLE or (table.ndim == 1 and name in _OF_A_SERIES)
        is_listed &= name != "apply" or callable(given.get("func"))
        if not is_listed and not name.startswith("__"):
            run.suspect(f"uses pandas' `{name}` on symbols")


def _table_of(target: Any) -> Any:
    """A table itself, or that of its `loc` or `at`; or None."""
    table = getattr(target, "obj", None) if hasattr(type(target), "obj") else target
    return table if hasattr(type(table), "iloc") and "_mgr" in vars(table) else None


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
