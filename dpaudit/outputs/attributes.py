"""What an object holds. Whoever is given the object has all of it, private names included."""

from __future__ import annotations

import copy
import copyreg
import dataclasses
import enum
import inspect
import logging
import operator
import pickle
import random
import types
from collections import ChainMap, UserDict, UserList, UserString, defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from dpaudit.outputs.nodes import Legacy, Symbol, raised, shown

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_SHARED = (*_GENERATORS, logging.Logger, types.ModuleType)
_PYTHONS_OWN = frozenset({"__dict__", "__weakref__", "__orig_class__", "_abc_impl"})
_READ_BY_VALUE = ("builtins", "collections", "datetime", "decimal", "fractions", "numpy", "pandas")
"""The libraries whose numbers and containers add nothing to their value."""
_CONTENTS: dict[type, str] = {
    UserDict: "data",
    UserList: "data",
    UserString: "data",
    ChainMap: "maps",
}
"""Where these containers keep their items."""


class Hidden(Exception):
    """Says why an object cannot be read in full."""


class _Members(NamedTuple):
    """What a class and its bases give to their objects."""

    slots: list[str]
    properties: list[str]
    """Public properties, and data that the class itself holds."""
    enclosed: dict[str, types.CellType]
    """The variables that its methods keep from the function in which it was defined."""
    is_compiled: bool


def stored(value: Any) -> dict[str, Any]:
    """The attributes in an object's dict and slots, and compiled code's as pickle saves them."""
    found = _in_python(value)
    if is_estimator(value):
        # A parameter such as a lambda was given before any data was.
        found = {n: item for n, item in found.items() if "_" in (n[0], n[-1]) or not _is_code(item)}
    if _members(value.__class__).is_compiled and _converter(value) is None:
        return _with_pickled(found, value)
    return found


def held(value: Any) -> dict[str, Any]:
    """All that is in an object's dict and slots."""
    slots = _members(value.__class__).slots
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return found | dict(getattr(value, "__dict__", {}))


def is_all_read(value: Any) -> bool:
    """Whether none of that is left out as shared by all runs. The data may yet have chosen it."""
    found = held(value)
    is_plain = type(getattr(value, "__dict__", {})) is dict and {str}.issuperset(map(type, found))
    has_code = is_estimator(value) and any(map(_is_code, found.values()))
    return is_plain and len(_unshared(found)) == len(found) and not has_code


def derived(value: Any) -> dict[str, Any]:
    """What an object's class adds. It may show data that is kept outside the object."""
    # The properties of arrays and estimators only restate what is stored, and some are slow.
    if hasattr(type(value), "__array__") or is_estimator(value):
        return {}
    members = _members(value.__class__)
    found = {name: _outcome(value, name) for name in members.properties}
    return _unshared(found | {name: cell.cell_contents for name, cell in members.enclosed.items()})


def of_subclass(value: Any, stored_only: bool) -> dict[str, Any]:
    """The attributes of an object that is also a number, a text or a container."""
    if type(value) is defaultdict and value.default_factory and not stored_only:
        return {"default_factory()": value.default_factory()}
    if isinstance(value, enum.Enum):
        return {}
    if _is_by_value(type(value)):
        return added(value)
    return ({} if stored_only else derived(value)) | _in_python(value)


def added(value: Any) -> dict[str, Any]:
    """The attributes that the subject has set on a library's object, such as a `Counter`."""
    kind, space = type(value), getattr(value, "__dict__", {})
    own = {_CONTENTS.get(kind)}
    if space and kind.__module__ != "collections":
        # A copy has the library's own. Old pandas also keeps a column's frame, and accessors.
        own |= {"_cacher", *vars(value.copy() if hasattr(kind, "copy") else copy.copy(value))}
        own |= {name for name, item in space.items() if type(item) is getattr(kind, name, None)}
    return {name: item for name, item in space.items() if name not in own}


def converted(value: Any) -> Any:
    """The value that an object gives for itself, if it has a usual way to; else NotImplemented."""
    convert = _converter(value)
    return convert(value) if convert else NotImplemented


def name_of_code(code: type | types.FunctionType) -> Symbol:
    """A function or class that is imported is known by its name."""
    try:
        pickle.dumps(code)
    except (pickle.PicklingError, AttributeError):
        raise Hidden("it is code that was made as the subject ran, and may hold any data") from None
    is_class = isinstance(code, type)
    return Symbol(repr(code) if is_class else f"{code.__module__}.{code.__qualname__}")


def label(value: Any, has_attributes: bool) -> Symbol | Legacy:
    """What stands for an object beside its attributes."""
    cls: Any = type(value)
    if dataclasses.is_dataclass(value):
        keys = [field.name for field in dataclasses.fields(value)]
    elif cls.__repr__ is not object.__repr__:
        return Legacy(shown(value)) if has_attributes else Symbol(shown(value))
    elif not (keys := [name for name in getattr(value, "__dict__", ()) if name[0] != "_"]):
        text = f"a {cls.__name__}"
        return Legacy(text) if has_attributes else Symbol(text, bearer=value)
    return Legacy(f"a dict with keys {keys}", tuple(keys))


def printer(value: Any) -> Callable[[], str] | None:
    """Gives an estimator's repr on demand: scikit-learn may take longer to print than to fit."""
    is_slow = getattr(type(value).__repr__, "__module__", None) == "sklearn.base"
    return partial(shown, copy.copy(value)) if is_slow and _converter(value) is None else None


def is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params") and hasattr(type(value), "fit")


def _converter(value: Any) -> Any:
    cls = type(value)
    if dataclasses.is_dataclass(cls):
        return None
    if hasattr(cls, "to_dict"):
        return lambda value: dict(value.to_dict())
    if hasattr(cls, "tolist"):
        return cls.tolist
    if hasattr(cls, "__array__"):
        return np.asanyarray
    return operator.index if hasattr(cls, "__index__") else None


def _in_python(value: Any) -> dict[str, Any]:
    return _unshared(held(value))


def _with_pickled(known: dict[str, Any], value: Any) -> dict[str, Any]:
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(recipe, str):  # a compiled function, which must be known by this name
            pickle.dumps(value)
            return {"__name__": recipe}
    except (TypeError, AttributeError, pickle.PicklingError):
        raise Hidden("it does not show what it holds") from None
    _, arguments, state, items, pairs = (recipe + (None,) * 3)[:5]
    arguments = [argument for argument in arguments if argument is not type(value)]
    is_named = isinstance(state, dict) and all(type(name) is str for name in state)
    found: dict[str, Any] = {"args": arguments or None, "items": items, "pairs": pairs}
    found |= state if is_named else {"state": state}
    return known | _unshared({name: item for name, item in found.items() if item is not None})


def _unshared(attributes: dict[str, Any]) -> dict[str, Any]:
    """Less what all runs share, such as a generator or diffprivlib's accountant."""
    return {
        name: item
        for name, item in attributes.items()
        if not (isinstance(item, _SHARED) or type(item).__name__ == "BudgetAccountant")
        if name not in _PYTHONS_OWN
    }


@lru_cache(maxsize=256)
def _members(cls: type) -> _Members:
    slots: list[str] = []
    properties: list[str] = []
    enclosed: dict[str, types.CellType] = {}
    for base in (base for base in cls.__mro__ if not _is_by_value(base)):
        # A class that is defined in a function may be defined anew around each input.
        is_local = "<locals>" in base.__qualname__
        for name, member in vars(base).items():
            is_property = isinstance(member, property | cached_property) and name[0] != "_"
            is_code = callable(member) or hasattr(member, "__get__")
            is_data = np.isscalar(member) or (is_local and not is_code)
            if isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(base):
                slots.append(name)
            elif (is_property or is_data) and not name.endswith("__"):
                properties.append(name)
            if is_local:
                enclosed |= _enclosed(getattr(member, "fget", member), base.__qualname__)
    # Memory beyond the slots, the dict and the weak references is compiled code's own.
    pointers = len(slots) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    spare = cls.__basicsize__ - object.__basicsize__ - pointers * np.dtype(np.intp).itemsize
    is_compiled = spare > 0 or cls.__itemsize__ > 0
    return _Members(slots, properties, enclosed, is_compiled)


def _enclosed(method: Any, prefix: str) -> dict[str, types.CellType]:
    # The methods that dataclass and the like write enclose only their own tools.
    if not inspect.isfunction(method) or not method.__code__.co_qualname.startswith(prefix):
        return {}
    cells = zip(method.__code__.co_freevars, method.__closure__ or (), strict=True)
    return {
        f"{method.__name__}.{name}": cell
        for name, cell in cells
        if not callable(cell.cell_contents)
    }


def _is_by_value(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _READ_BY_VALUE


def _is_code(item: Any) -> bool:
    return isinstance(item, types.FunctionType)


def _outcome(value: Any, name: str) -> Any:
    """That a property raises is released just as its value would be."""
    try:
        return getattr(value, name)
    except MemoryError:
        raise
    except Exception as error:
        return raised(error)
