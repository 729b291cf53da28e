"""Everything that a subject can reach without being handed it: where generators and state live."""

from __future__ import annotations

import dis
import gc
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import _lru_cache_wrapper, cache, cached_property, lru_cache
from itertools import islice
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dpaudit.tracing.intercept.generators import TRACED
from dpaudit.tracing.sites import ADAPTERS, is_auditors, is_subjects, is_users, owned

ATOMS = frozenset({int, float, complex, str, bytes, bool, type(None), range, CodeType})
MOST_OBJECTS = 20_000
_SHUT = (
    *("logging.", "threading.", "_abc.", "typing.", "typing_extensions.", "dataclasses."),
    *("weakref.", "dpaudit.tracing."),
)
"""Their objects lead to the whole process, or are only caches."""
_OF_A_LOGGER = ("_cache", "handlers", "manager")
"""These change as it logs. A run on symbols may not name the last two."""
_BOOKKEEPING = """
    abstractmethods annotate_func annotations annotations_cache dataclass_fields dataclass_params
    dict orig_bases parameters protocol_attrs slotnames weakref
"""
_OF_ANY_CLASS = {f"__{name}__" for name in _BOOKKEEPING.split()}


@cache
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that some code, or a function within it, may name."""
    inner = (names_in(const) for const in code.co_consts if type(const) is CodeType)
    texts = (const for const in code.co_consts if type(const) is str and const.isidentifier())
    return frozenset(code.co_names).union(texts, *inner)


@cache
def globals_in(code: CodeType) -> frozenset[str]:
    """Those of its names that may be globals. A script's `p` is not its learner's `self.p`."""
    if not names_in(code).isdisjoint(("globals", "__globals__", "eval", "exec")):
        return names_in(code)
    inner = (globals_in(const) for const in code.co_consts if type(const) is CodeType)
    steps = dis.get_instructions(code)
    own = (step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")))
    return frozenset(own).union(*inner)


class Reach:
    """A walk from the subject. In a module it follows only the names in the subject's code."""

    def __init__(self, subject: Any, *, into_libraries: bool = True) -> None:
        self.objects: list[Any] = []
        """The nearest first."""
        self._seen: set[int] = set()
        self.names: set[str] = set()
        self._into_libraries = into_libraries
        self.extend(subject)

    def extend(self, root: Any) -> None:
        queue, n_names = [root], -1
        while n_names < len(self.names):
            n_names = len(self.names)
            for found in queue:
                is_new = type(found) not in ATOMS and id(found) not in self._seen
                if is_new and len(self.objects) < MOST_OBJECTS:
                    self._seen.add(id(found))
                    self.objects.append(found)
                    queue += self.held_by(found)
            modules = [found for found in self.objects if type(found) is ModuleType]
            queue = [held for module in modules for held in self.held_by(module)]
            n_names = -1 if any(id(held) not in self._seen for held in _objects(queue)) else n_names
            if len(self.objects) >= MOST_OBJECTS:
                return

    def held_by(self, found: Any) -> list[Any]:
        kind = type(found)
        if kind is FunctionType:
            return self._held_by_function(found)
        if issubclass(kind, ModuleType):
            space = vars(found)
            return (
                [space[name] for name in sorted(self.names & space.keys())]
                if kind is ModuleType
                else []
            )
        if issubclass(kind, type):
            if not is_subjects_class(found):
                return self._stored_on(found)
            own = (value for name, value in vars(found).items() if name not in _OF_ANY_CLASS)
            return [*own, *found.__bases__]
        if issubclass(kind, TRACED):
            return []
        if kind is _lru_cache_wrapper:
            return [found.__wrapped__, *(v for v in cached(found) if not _is_immutable(v))]
        if issubclass(kind, np.ndarray):
            return list(found.flat) if found.dtype.hasobject else []
        if kind is dict:
            return [*found, *found.values()]
        return self._held_by_instance(found)

    def _stored_on(self, holder: Any) -> list[Any]:
        """The data in the attributes of a library's class or function that the subject names."""
        named = (vars(holder)[name] for name in sorted(self.names & vars(holder).keys()))
        return [value for value in named if not callable(value) and not hasattr(value, "__get__")]

    def _held_by_function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        own = [function.__defaults__, function.__kwdefaults__]
        if not is_subjects(code.co_filename) and not is_auditors(code.co_filename):
            # A library's decorator may hold the subject's function.
            inner = [cell for cell in function.__closure__ or () if _holds_function(cell)]
            return own + inner + self._stored_on(function)
        if function.__module__ and function.__module__.startswith("dpaudit.tracing"):
            return []
        own += [function.__closure__, vars(function)]
        if not is_subjects(code.co_filename):
            return own
        names, space = sorted(names_in(code)), function.__globals__
        self.names.update(names)
        named = map(space.get, sorted(globals_in(code)))
        imported = (sys.modules.get(name) for name in names if name not in space)
        return [*own, *named, *(m for m in imported if m and is_users_module(m))]

    def _held_by_instance(self, found: Any) -> list[Any]:
        kind, module = type(found), type(found).__module__
        is_library = module.partition(".")[0] not in (*sys.stdlib_module_names, "dpaudit", "dtol")
        if _is_shut(kind):
            is_logger = issubclass(kind, logging.Logger)
            return [v for k, v in vars(found).items() if k not in _OF_A_LOGGER] if is_logger else []
        if is_library and not is_subjects_class(kind) and not self._into_libraries:
            return []
        space: dict[str, Any] = {}
        with suppress(AttributeError):
            space = object.__getattribute__(found, "__dict__")  # Only now is it a referent.
        # From Python 3.13, the dict's values may be referents in its place.
        held = gc.get_referents(found)
        for own in [space] if id(space) in map(id, held) else space.values():
            with suppress(ValueError):
                del held[[*map(id, held)].index(id(own))]
        is_cached = (isinstance(getattr(kind, name, None), cached_property) for name in space)
        return held + [v for v, skip in zip(space.values(), is_cached, strict=True) if not skip]


def _is_immutable(value: Any) -> bool:
    """Such a result in a cache only spares a call."""
    return type(value) in ATOMS or isinstance(value, type | np.generic)


def _is_shut(kind: type) -> bool:
    return f"{kind.__module__}.".startswith(_SHUT) and not is_subjects_class(kind)


def cached(function: Any) -> list[Any]:
    """What a cache holds, with tuples taken apart."""
    queue, found = [held for held in gc.get_referents(function) if held is not vars(function)], []
    queue = [v for held in queue for v in (held.values() if type(held) is dict else [held])]
    for value in queue:
        if type(value) in (tuple, frozenset):
            queue += value
        elif type(value).__name__ not in ("object", "_lru_list_elem", "_HashedSeq"):
            found.append(value)
    return found


def _objects(values: list[Any]) -> Iterator[Any]:
    return (value for value in values if type(value) not in ATOMS)


def _holds_function(cell: CellType) -> bool:
    return any(type(held) is FunctionType for held in gc.get_referents(cell))


def replace_within(holder: Any, new: Callable[[Any], Any]) -> None:
    """Put `new(value)` in the place of each value that the holder has, unless that is None."""
    kind, entries = type(holder), list[Any]()
    put: Any = object.__setattr__
    if kind in (dict, list):
        entries, put = list(holder.items() if kind is dict else enumerate(holder)), kind.__setitem__
    elif kind is FunctionType:
        entries = [("__defaults__", holder.__defaults__)]
    elif kind is CellType:
        entries = [("cell_contents", held) for held in gc.get_referents(holder)]
    elif issubclass(kind, type):
        entries, put = list(vars(holder).items()) * is_subjects_class(holder), type.__setattr__
    elif kind.__name__ == "partial" and kind.__module__ == "functools":
        function, arguments = (new(part) or part for part in (holder.func, holder.args))
        holder.__setstate__((function, arguments, holder.keywords, vars(holder)))
    elif not issubclass(kind, (ModuleType, *TRACED)) and not _is_shut(kind):
        slots = getattr(kind, "__slots__", ())
        entries = [(name, getattr(holder, name, None)) for name in slots if type(slots) is not str]
        with suppress(AttributeError):
            replace_within(object.__getattribute__(holder, "__dict__"), new)
    for key, value in entries:
        if type(value) not in ATOMS and (other := new(value)) is not None:
            put(holder, key, other)


def subjects_modules() -> list[ModuleType]:
    """Those of the user, the built-in learners and the adapters. Ask before a fork, too.

    A child that looked at every module would have to copy most of its parent's memory.
    """
    return _modules_among(tuple(map(id, sys.modules.values())), owned())


@lru_cache(maxsize=1)
def _modules_among(*_: object) -> list[ModuleType]:
    files = [(m, _file(m)) for m in list(sys.modules.values()) if type(m) is ModuleType]
    return [m for m, file in files if is_subjects(file) or file.startswith(ADAPTERS)]


def namespaces_of(reach: Reach, modules: list[ModuleType]) -> list[dict[str, Any]]:
    """The globals of these modules, and of the user's functions that were reached."""
    functions = (found for found in reach.objects if type(found) is FunctionType)
    spaces = list(map(vars, modules))
    spaces += [f.__globals__ for f in functions if is_users(f.__code__.co_filename)]
    own = (space for space in spaces if not space.get("__name__", "").startswith(_OURS))
    return list({id(space): space for space in own}.values())


_OURS = ("dataclasses", "dpaudit.subjects.forms", "namedtuple_")
"""Methods that were written at run time have no file of their own."""


def package_of(reach: Reach) -> str | None:
    """The folder or file that the subject itself is written in, if it is not ours."""
    for found in islice(reach.objects, 50):
        if type(found) is FunctionType or isinstance(found, type):
            top = str(found.__module__).partition(".")[0]
            if top not in ("dpaudit", "dtol", "numpy", *sys.stdlib_module_names):
                file: str | None = getattr(sys.modules.get(top), "__file__", None)
                return file.removesuffix("__init__.py") if file else None
    return None


def _file(module: Any) -> str:
    """A name that is no user's, for a module that has no source."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if type(file) is str and file.endswith(".py") else "<frozen >"


def is_users_module(module: Any) -> bool:
    return is_users(_file(module))


def is_subjects_class(kind: type) -> bool:
    if kind.__module__ == "__main__" or is_subjects(_file(sys.modules.get(kind.__module__))):
        return True
    methods = (value for value in vars(kind).values() if type(value) is FunctionType)
    files = (method.__code__.co_filename for method in methods)
    is_unnamed = kind.__module__ not in sys.modules
    return is_unnamed or any(is_users(file) for file in files if file != "<string>")
