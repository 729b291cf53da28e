"""Finds the user's modules, and the places where a subject may keep a generator of its own."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import CellType, FunctionType, ModuleType
from typing import Any

from dpaudit.tracing.sites import is_auditors, is_users

_MOST_OBJECTS = 5_000
_ATOMS = (int, float, str, bytes, bool, type(None))


class _Attributes:
    """Some attributes of an object, as the items of a dict."""

    def __init__(self, owner: Any, *names: str) -> None:
        self._owner, self._names = owner, names

    def items(self) -> list[tuple[str, Any]]:
        return [(name, self.get(name)) for name in self._names]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return getattr(self._owner, name)
        except (AttributeError, ValueError):  # an empty slot or cell
            return default

    def __setitem__(self, name: str, value: Any) -> None:
        setter = type.__setattr__ if isinstance(self._owner, type) else object.__setattr__
        setter(self._owner, name, value)


def reach_of(subject: Any) -> tuple[list[dict[str, Any]], list[Any]]:
    """The globals of the user's modules, and what else in the subject can hold a generator."""
    spaces = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    namespaces = {id(space): space for space in spaces if _is_users(space)}
    holders: list[Any] = []
    for found in islice(_objects(subject), _MOST_OBJECTS):
        kind = type(found)
        if kind is FunctionType:
            if is_users(found.__code__.co_filename):
                namespaces[id(found.__globals__)] = found.__globals__
                holders.append(_Attributes(found, "__defaults__"))
        elif kind is dict:
            holders.append(found)
        elif kind is CellType:
            holders.append(_Attributes(found, "cell_contents"))
        elif issubclass(kind, type):
            holders.append(_Attributes(found, *(n for n in vars(found) if not n.startswith("__"))))
        elif isinstance(slots := getattr(kind, "__slots__", None), tuple | list):
            holders.append(_Attributes(found, *slots))
    return list(namespaces.values()), holders


def package_of(subject: Any) -> str | None:
    """The folder or file of the code that the subject itself is written in, if it is not ours."""
    for found in islice(_objects(subject), 50):
        if type(found) is FunctionType or isinstance(found, type):
            top = str(found.__module__).partition(".")[0]
            if top not in ("dpaudit", "dtol", "numpy", *sys.stdlib_module_names):
                file: str | None = getattr(sys.modules.get(top), "__file__", None)
                return file.removesuffix("__init__.py") if file else None
    return None


def _is_users(namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    return type(file) is str and file.endswith(".py") and is_users(file)


def _is_users_class(kind: type) -> bool:
    methods = (value for value in vars(kind).values() if type(value) is FunctionType)
    module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    files = (method.__code__.co_filename for method in methods)
    return _is_users(module) or any(is_users(file) for file in files if file != "<string>")


def _objects(subject: Any) -> Iterator[Any]:
    """What the subject holds, the nearest first."""
    seen, queue = {id(subject)}, [subject]
    for found in queue:
        yield found
        for held in _held_by(found):
            if type(held) not in _ATOMS and id(held) not in seen:
                seen.add(id(held))
                queue.append(held)


def _held_by(found: Any) -> list[Any]:
    kind = type(found)
    if kind is FunctionType:
        file, named = found.__code__.co_filename, found.__code__.co_names
        own = [found.__closure__, found.__defaults__, found.__kwdefaults__]
        if is_users(file):
            return own + [found.__globals__.get(name) for name in named]
        return own if is_auditors(file) else []
    if issubclass(kind, type):
        return [*vars(found).values(), *found.__bases__] if _is_users_class(found) else []
    if issubclass(kind, ModuleType) or kind.__module__ in ("logging", "threading"):
        return []  # Each leads to the whole process.
    with suppress(AttributeError):
        object.__getattribute__(found, "__dict__")  # made on demand, and only then a referent
    return gc.get_referents(found)[:_MOST_OBJECTS]
