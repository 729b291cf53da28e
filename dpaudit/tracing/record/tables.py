"""What of pandas a proof follows. A table holds symbols as objects, and not as numbers.

Many methods skip objects, or treat them otherwise than floats. So each call into pandas is checked
as it begins, however the subject came by the function.
"""

from __future__ import annotations

from types import FrameType
from typing import Any

import numpy as np

from dpaudit.tracing.sites import asker
from dpaudit.tracing.symbolic.arrays import TracedArray, forms_in
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import Interpreter
from dpaudit.tracing.symbolic.kinds import INTS, options_of

_MOVING = """
    abs add apply assign astype at clip columns copy cumsum div iat iloc index items loc map mul
    name ndim reindex rename reset_index round set_index shape size sort_values sub to_dict
"""
_REDUCING = "argmax argmin idxmax idxmin max mean min nlargest nsmallest sum to_list tolist"
_OF_ANY_TABLE, _OF_A_SERIES = frozenset(_MOVING.split()), frozenset(_REDUCING.split())


def require_followed(frame: FrameType, run: Interpreter) -> None:
    """Ends the run unless this call of a function of pandas acts on symbols as on numbers."""
    if run.has_wild and _holds_wild(list(frame.f_locals.values())):
        run.suspect("gives pandas a value that may be NaN")
    name = frame.f_code.co_name
    if not run.has_tables or (name.startswith("__") and name != "__setitem__"):
        return
    if asker(frame).f_globals.get("__name__", "").startswith(("pandas.", "dpaudit.")):
        return
    given = frame.f_locals
    table: Any = given.get("self")
    if name == "__setitem__":
        _require_floats(table, run)
    elif hasattr(type(table), "iloc") and hasattr(type(table), name) and forms_in(table):
        is_listed = name in _OF_ANY_TABLE or (table.ndim == 1 and name in _OF_A_SERIES)
        if not is_listed or (name == "apply" and not callable(given.get("func"))):
            run.suspect(f"uses pandas' `{name}` on symbols")


def _holds_wild(value: Any, depth: int = 5) -> bool:
    """Whatever a value comes in, some function of pandas is given it in a list or an array."""
    kind = type(value)
    if kind is Form:
        return bool(value.is_wild)
    if issubclass(kind, TracedArray) or (kind is np.ndarray and value.dtype.hasobject):
        value = (value if kind is np.ndarray else value._cells).flat
    elif not issubclass(kind, list | tuple | dict):
        return False
    items = value.values() if issubclass(kind, dict) else value
    return depth > 0 and any(_holds_wild(item, depth - 1) for item in items)


def _require_floats(target: Any, run: Interpreter) -> None:
    """Objects take any value, where a column of whole numbers refuses some. A new one is free."""
    is_table = hasattr(type(target), "iloc")
    table: Any = target if is_table else getattr(target, "obj", None)  # That of `loc` or `at`.
    is_edited = hasattr(type(table), "iloc") and not (is_table and table.ndim == 2)
    if is_edited and any(options_of(form.kind) & INTS for form in forms_in(table)):
        run.suspect("stores in a table of whole symbols")
