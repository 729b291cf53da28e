"""What a subject remembers: from one run to the next, and from one round or pass to the next."""

from __future__ import annotations

import array
import enum
import gc
import inspect
import operator
import random
import re
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import _lru_cache_wrapper, partial
from itertools import chain
from struct import pack
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NoReturn
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

from dpaudit.tracing.intercept import generators
from dpaudit.tracing.intercept.reach import ATOMS, MOST_OBJECTS, Reach, cached, is_subjects_class
from dpaudit.tracing.sites import here
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.arrays import TracedArray
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import Interpreter, active
from dpaudit.tracing.symbolic.ordering import SortedArray

_UNSEEN = (
    BitGenerator,
    SeedSequence,
    Generator,
    RandomState,
    random.Random,
    Iterator,
    memoryview,
    ContextVar,
    WeakKeyDictionary,
    WeakValueDictionary,
    threading.local,
)
"""Each has state of its own, which no walk can read."""
_CONTAINERS = (list, tuple, set, frozenset, deque)
_SCALARS = frozenset(np.sctypeDict.values()) - {np.void, np.object_, np.str_, np.bytes_}
_LEGIBLE = re.compile(
    r"_?(abc|array|builtins|collections|cython\w*|datetime|functools|numpy|operator|re|types|typing)"
)
"""The compiled objects of these modules are fixed, or show all that they hold."""
_HARMLESS = {
    *("__doc__", "__getnewargs__", "__init__", "__missing__", "__module__", "__new__"),
    *("__repr__", "__slots__", "__str__", "__weakref__"),
}
"""A subclass of a built-in type may have its own of these."""
_HEAP_TYPE = 1 << 9
_KEEPS_STATE = "The subject keeps state from one run to the next, so no one run speaks for all."


class Surroundings:
    """Everything that the subject can reach between runs, as it was when this was made."""

    def __init__(self, subject: Any, *, into_libraries: bool = True) -> None:
        self._reach = Reach(subject, into_libraries=into_libraries)
        self.ids: set[int] = set()
        self._globals = _global_states()
        self._note()

    @property
    def objects(self) -> list[Any]:
        return self._reach.objects

    @property
    def names(self) -> set[str]:
        """The globals and attributes that the subject's code may name."""
        return self._reach.names

    def cached(self) -> Hashable:
        """The plain values in caches. They may change, but two states that differ in them part."""
        return tuple(repr([v for v in cached(f) if type(v) in ATOMS]) for f in self._caches)

    def has_namespace(self, names: dict[str, Any]) -> bool:
        """Whether these globals outlive a run."""
        module = sys.modules.get(names.get("__name__", ""))
        functions = (found for found in self.objects if type(found) is FunctionType)
        return getattr(module, "__dict__", None) is names or any(
            function.__globals__ is names for function in functions
        )

    def extend(self, root: Any) -> None:
        """Take in something that the subject has reached in a way that its names did not show."""
        self.require_unchanged()
        self._reach.extend(root)
        self._note()

    def _note(self) -> None:
        if len(self.objects) >= MOST_OBJECTS:
            raise Untraceable(
                f"The subject holds over {MOST_OBJECTS:,} objects, which may keep state."
            )
        for found in self.objects:
            if isinstance(found, _UNSEEN) and not issubclass(type(found), generators.TRACED):
                reason = f"The subject holds a {type(found).__name__}, whose state is out of sight."
                raise Untraceable(reason)
        self.ids = set(map(id, self.objects))
        self.are_legible = all(map(_is_legible, set(map(type, self.objects))))
        """Whether any change to them would be seen."""
        self._caches = [found for found in self.objects if type(found) is _lru_cache_wrapper]
        changeable = [found for found in self.objects if not _is_fixed(found)]
        self._before = [(found, self._reach.held_by(found)) for found in changeable]
        self._contents = [(found, c) for found in changeable if (c := _content(found)) is not None]
        spaces = (
            held for held in (*changeable, *gc.get_referents(*changeable)) if type(held) is dict
        )
        self._spaces = list({id(space): space for space in spaces}.values())
        self._holders = [*changeable, *self._spaces]
        self._glance = self._glanced()

    def _glanced(self) -> list[Any]:
        """More than all that is held, found at the speed of compiled code."""
        return [*gc.get_referents(*self._holders), *chain(*self._spaces)]

    def require_unchanged(self, *, generators_too: bool = True) -> None:
        if generators_too and _global_states() != self._globals:
            raise Untraceable(
                "The subject draws from a global generator in a way that is out of sight."
            )
        for found, content in self._contents:
            if _content(found) != content:
                raise _changed(found)
        glance = self._glanced()
        if len(glance) != len(self._glance) or not all(map(operator.is_, glance, self._glance)):
            for found, held in self._before:
                now = self._reach.held_by(found)
                if len(now) != len(held) or not all(map(_is_same, now, held)):
                    raise _changed(found)
            self._note()


def _compiled_bases(kind: type) -> Iterator[type]:
    """The classes that give its objects fields which no `__dict__` or slot shows."""
    for base in kind.__mro__[:-1]:
        if (
            not base.__flags__ & _HEAP_TYPE
            or type(vars(base).get("__new__")) is BuiltinFunctionType
        ):
            yield base


def may_hide(kind: type) -> bool:
    """Whether the subject's code changes how the attributes or items of such objects are read."""
    if is_subjects_class(type(kind)):
        return True
    if not (own := [base for base in kind.__mro__ if is_subjects_class(base)]):
        return False
    libraries = [base for base in kind.__mro__[:-1] if base not in own]
    inherited = {*chain(*map(vars, libraries))} if any(_compiled_bases(kind)) else set()
    reading = inherited - _HARMLESS | {"__class__", "__dict__", "__getattribute__"}
    return any(
        inspect.getattr_static(kind, name) is not member
        if type(member) is MemberDescriptorType
        else name in reading and type(member).__name__ not in ("getset_descriptor", "_tuplegetter")
        for base in own
        for name, member in vars(base).items()
    )


def _is_legible(kind: type) -> bool:
    is_known = issubclass(kind, (*generators.TRACED, np.dtype, np.generic))
    return is_known or all(_LEGIBLE.fullmatch(base.__module__) for base in _compiled_bases(kind))


def _is_fixed(found: Any) -> bool:
    kinds = (tuple, frozenset, BuiltinFunctionType, MethodType, np.ufunc)
    return type(found) in kinds or isinstance(found, np.generic)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (
        type(one) in ATOMS and type(one) is type(other) and repr(one) == repr(other)
    )


def _content(found: Any) -> Any:
    if issubclass(type(found), generators.TRACED):
        return id(vars(found).get("_source"))
    if issubclass(type(found), np.ndarray):
        return found.tobytes(), found.shape, found.strides, str(found.dtype), found.flags.writeable
    if issubclass(type(found), np.dtype):
        return str(found)
    if type(found) is set:
        return found.__sizeof__()
    return bytes(found) if isinstance(found, bytearray | array.array) else None


def _global_states() -> Hashable:
    state = generators.REAL_NUMPY_GLOBAL.get_state(legacy=False)["state"]
    position = state["key"][0], state["pos"]
    return position, generators.REAL_PYTHON_GLOBAL.getstate()[1][::624]


def _changed(found: Any) -> Untraceable:
    reason = _KEEPS_STATE
    if type(found) is FunctionType:
        place = found.__code__.co_filename, found.__code__.co_firstlineno
        return Untraceable(reason, ((place,), "a global or an attribute of this function changes"))
    kind = "variable" if type(found) is CellType else type(found).__name__
    return Untraceable(
        f"{reason} A {kind} that it holds changes; a learner keeps all in its state."
    )


class Scratch:
    """The attributes that a subject binds anew as it runs, as `self.totals = ...` in `init`.

    Between runs each holds a mark that ends any run which uses it. So no run reads what the last
    one left.
    """

    def __init__(self, subject: Any) -> None:
        self._space = (
            vars(subject)
            if is_subjects_class(type(subject)) and hasattr(subject, "__dict__")
            else {}
        )
        self._first = dict(self._space)
        self._names: set[str] = set()

    def learn(self) -> None:
        """Note what runs have bound, and put back what was there."""
        space, first = self._space, self._first
        self._names |= {
            name for name, value in space.items() if first.get(name, _LEFT) is not value
        }
        self.restore()

    def restore(self) -> None:
        self._space.clear()
        self._space.update(self._first)

    def values(self) -> tuple[Any, ...]:
        return tuple(self._space.get(name) for name in sorted(self._names))

    @contextmanager
    def marked(self) -> Iterator[None]:
        """Meanwhile, it is as between runs."""
        now = {name: self._space[name] for name in self._names & self._space.keys()}
        self.mark()
        try:
            yield
        finally:
            for name in self._names:
                self._space.pop(name, None)
            self._space.update(now)

    def mark(self) -> None:
        self._space.update(dict.fromkeys(sorted(self._names), _LEFT))


class _Left:
    def _used(self, *_: Any, **__: Any) -> NoReturn:
        run: Interpreter = active()
        run.stop(Untraceable(_KEEPS_STATE, (here(), "reads what an earlier run left")))

    def __getattr__(self, name: str) -> Any:
        return self._used() if active() else object.__getattribute__(self, name)


for _name in (
    *(
        n
        for n in dir(np.ndarray)
        if n.startswith("__") and n not in dir(object) and "array" not in n
    ),
    *("__eq__", "__ne__", "__hash__", "__str__", "__format__", "__call__", "__round__"),
):
    setattr(_Left, _name, _Left._used)
_LEFT = _Left()


class _Unknown(Exception):
    """The value may hold more than can be read."""


def is_made_in_a_run(found: Any, fixed: set[int]) -> bool:
    """Of a class or a module. Such a one has attributes of its own, which nothing watches."""
    if id(found) in fixed:
        return False
    if isinstance(found, ModuleType):
        return sys.modules.get(found.__name__) is not vars(found).get("__wrapped__", found)
    if not found.__flags__ & _HEAP_TYPE:
        return False
    holder: Any = sys.modules.get(found.__module__)
    for name in found.__qualname__.split("."):
        holder = getattr(holder, name, None)
    return holder is not found


def fingerprint(
    value: Any,
    surroundings: Surroundings,
    of_form: Callable[[Form], Hashable | None],
    kept: list[Any] | None = None,
    unsorted: list[SortedArray] | None = None,
) -> Hashable | None:
    """Equal for two values only if no code could tell them apart. None if that cannot be known.

    The surroundings count by identity. With `kept`, all containers do too, and are kept there.
    An order that is not yet revealed is put in `unsorted`, and voids the fingerprint.
    """
    numbers: dict[int, int] = {}
    fixed, alive = surroundings.ids, [] if kept is None else kept

    def number(found: Any) -> tuple[int, bool]:
        """Which names share an object is part of a state."""
        is_new = id(found) not in numbers
        alive.append(found)
        return numbers.setdefault(id(found), len(numbers) if kept is None else id(found)), is_new

    def walk(found: Any) -> Hashable:
        kind: Any = type(found)
        if kind is Form:
            if (form := of_form(found)) is None:
                raise _Unknown
            return found.kind, form
        if kind in ATOMS or kind in _SCALARS:
            if found != found:
                raise _Unknown  # `in` tells two NaNs apart.
            return kind, repr(found)
        if issubclass(kind, np.dtype) and found.kind in "biufcO" and not found.metadata:
            # An array that was pickled has a copy of its dtype, which is not a built-in one.
            return kind, repr(found.__reduce__()), found.byteorder, found.isbuiltin
        if issubclass(kind, np.generic | np.dtype) or (
            issubclass(kind, set | frozenset) and id(found) not in fixed
        ):
            raise _Unknown  # A record is a view, and a set's order shows what it once held.
        if kind is slice:
            return kind, *map(walk, (found.start, found.stop, found.step))
        own = found if issubclass(kind, type) else kind
        if is_made_in_a_run(found if issubclass(kind, ModuleType) else own, fixed):
            raise _Unknown
        is_compiled = kind is np.ufunc and not found.__name__.endswith("(vectorized)")
        if id(found) in fixed or is_compiled or issubclass(kind, (type, ModuleType, enum.Enum)):
            return id(found)
        if kind is tuple:
            return kind, *map(walk, found)
        place, is_new = number(found)
        return (kind, place, *map(walk, parts(found))) if is_new else (place,)

    def parts(found: Any) -> list[Any]:
        kind = type(found)
        is_revealed = kind is SortedArray and found._places is None
        if kind is TracedArray or kind is np.ndarray or is_revealed:
            cells = found if kind is np.ndarray else found.cells
            owner = cells.base if type(cells.base) is np.ndarray else cells
            if owner.base is not None:
                raise _Unknown
            layout: Any = cells.shape, cells.strides, cells.flags.writeable, found.dtype
            if kind is np.ndarray:
                layout += cells.flags.num, owner.flags.num, owner.dtype
            offset = cells.ctypes.data - owner.ctypes.data if owner is not cells else 0
            held = owner if kind is np.ndarray else cells  # A traced array shows no `base`.
            content = tuple(held.flat) if cells.dtype.hasobject else owner.tobytes()
            if kind is not np.ndarray:  # Its NaNs are no objects.
                content = tuple(pack("d", c) if type(c) is float else c for c in content)
            return [layout, owner.shape, owner.strides, number(owner)[0], offset, content]
        if issubclass(kind, generators.TRACED):
            if not isinstance(source := found._source, BitGenerator):
                raise _Unknown
            return [number(source)[0], *(v for k, v in vars(found).items() if k != "_source")]
        if kind is FunctionType:
            if not surroundings.has_namespace(found.__globals__):
                raise _Unknown
            return [
                id(found.__globals__),
                found.__code__,
                found.__closure__,
                found.__defaults__,
                found.__kwdefaults__,
                (found.__name__, found.__qualname__, found.__doc__, found.__module__),
                vars(found),
                tuple(found.__annotations__.items()),
            ]
        if kind in (CellType, MethodType, partial):
            return gc.get_referents(found)
        if kind is SortedArray and unsorted is not None:
            unsorted.append(found)
            return [tuple(ranking.cells) for ranking in found._rankings]
        if issubclass(kind, TracedArray):
            raise _Unknown
        bases = list(_compiled_bases(kind))
        if not all(b in (*_CONTAINERS, SimpleNamespace) or issubclass(b, dict) for b in bases):
            raise _Unknown
        if may_hide(kind):
            raise _Unknown
        # By the type's own methods, which no attribute can shadow. An `OrderedDict` has two orders.
        held = [*dict.items(found)] if isinstance(found, dict) else []
        held += [*found] if isinstance(found, (*_CONTAINERS, OrderedDict)) else []
        slots = [
            n for b in kind.__mro__ for n, v in vars(b).items() if type(v) is MemberDescriptorType
        ]
        own = [
            (name, hasattr(found, name), getattr(found, name, None)) for name in (*slots, "maxlen")
        ]
        return [*held, *own, *getattr(found, "__dict__", {}).items()]

    try:
        return walk(value), surroundings.cached(), *np.geterr().values()
    except (_Unknown, RecursionError):
        return None
