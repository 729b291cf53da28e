"""What the subject's own modules see in the place of `max`, `float`, `np` and the like.

Without them `max` compares each item with the best so far, and `float` or a store into `np.zeros`
concretizes a symbol. On plain numbers each override does what the original does.
"""

from __future__ import annotations

import builtins
import heapq
import math
import operator
from collections.abc import Iterator, Sized
from functools import cache, partial
from itertools import chain, islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import special

from dpaudit.tracing.intercept.generators import TRACED, real_generator_like
from dpaudit.tracing.intercept.reach import ATOMS
from dpaudit.tracing.symbolic.arrays import (
    Flat,
    LooseArray,
    Method,
    NoRule,
    TracedArray,
    buffered,
    buffered_if_new,
    cells_of,
    dtype_of,
    floats,
    holding,
    holds_traced,
    is_loose,
    is_traced,
    plain,
)
from dpaudit.tracing.symbolic.forms import (
    Form,
    kind_of,
    operate,
    subtract,
    total,
    typed,
    unsigned,
    untyped,
)
from dpaudit.tracing.symbolic.functions import JOINING, unwritten
from dpaudit.tracing.symbolic.interpreter import active, mirrored, suspect, unknown_type
from dpaudit.tracing.symbolic.kinds import FLOATS, INTS, NUMBERS, derived, options_of
from dpaudit.tracing.symbolic.ordering import SortedList, by_network, is_raw, sorted_list, winner
from dpaudit.tracing.symbolic.ufuncs import UNWRITTEN, stand_in

_SCALARS = (float, int, bool, np.float64, np.int64)
_LISTS = frozenset({list, tuple, SortedList})
_UNCAST: dict[int, type] = {}
"""The type that each cast stands for, by the cast's id."""


class _Override:
    """Looks like the real function to whoever asks, and calls another."""

    __slots__ = ("__call__", "_real")
    _real: Any

    def __init__(self, real: Any, call: Any) -> None:
        object.__setattr__(self, "_real", real)
        object.__setattr__(self, "__call__", mirrored(call, real))

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        is_method = type(self._real) is np.ufunc and callable(value) and not name.startswith("_")
        return _Override(value, _on_lists(value)) if is_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        suspect("keeps state in a library's function")
        setattr(self._real, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == _unwrapped(other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce__(self) -> Any:
        return _Override, (self._real, self.__call__)


def _unwrapped(value: Any) -> Any:
    if type(value) is OverriddenModule:
        return value.__wrapped__
    return value._real if type(value) is _Override else _UNCAST.get(id(value), value)


def drained(iterable: Any) -> tuple[list[Any], Iterator[Any] | None]:
    """The items. If one may change once the next is asked for, also all of them, still lazily."""
    items, rest = [], iter(iterable)
    for item in rest:
        items.append(item)
        if not _is_immutable(item):
            return items, chain(items, rest)
    return items, None


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return type(value) in ATOMS or issubclass(type(value), (Form, *NUMBERS))


def _keyed(iterable: Any, key: Any) -> tuple[list[Any], list[Any], Iterator[Any] | None]:
    """The items, and their keys as `drained` gives them. The items grow as those are read."""
    items = []

    def keys() -> Iterator[Any]:
        for item in iterable:
            items.append(item)
            yield item if key is None else key(item)

    return items, *drained(keys())


def _comparable(keys: list[Any]) -> tuple[list[Any], bool]:
    """The keys, and whether they are numbers of which some are traced."""
    # Noise without atoms never ties, so only the first part of such a tuple counts.
    if keys and all(type(k) is tuple and k and type(k[0]) is Form for k in keys):
        firsts, run = [untyped(k[0]) for k in keys], keys[0][0].run
        if all(run.is_atomless(subtract(a, b)) for i, a in enumerate(firsts) for b in firsts[:i]):
            return firsts, True
    # Python orders NaN by where it stands, which only its own loop shows.
    if Form in map(type, keys) and all(
        not k.is_wild if type(k) is Form else type(k) in _SCALARS and k == k for k in keys
    ):
        return list(map(untyped, keys)), True
    return keys, False


def _possible_types(run: Any, *kinds: Any) -> frozenset[type]:
    """A number from a table may be Python's or NumPy's."""
    types = frozenset[type]().union(*map(options_of, kinds))
    return types.union(*(own for own in (INTS, FLOATS) if run.has_tables and own & types))


def _extreme(real: Any, *arguments: Any, key: Any = None, **options: Any) -> Any:
    real(*[[0]] * len(arguments), **options)  # It raises for a wrong call.
    items, keys, lazily = _keyed(arguments[0] if len(arguments) == 1 else arguments, key)
    if lazily:
        return items[real(enumerate(lazily), key=operator.itemgetter(1))[0]]
    if not items:
        return real(items, **options)
    if real is min and key is None and (run := active()) is not None:
        items = keys = list(run.capped(items))
    keys, is_noisy = _comparable(keys)
    if not is_noisy:
        return items[real(range(len(items)), key=keys.__getitem__)]
    run = next(cell.run for cell in keys if type(cell) is Form)
    if key is None and type(items[0]) is not tuple and "lazy scalars" in run.hooks:
        result = run.bind(np.maximum if real is max else np.minimum, keys)
        if type(result) is Form:  # So no infinity wins.
            kinds = [kind_of(item) for item in items if is_finite(item)]
            if len(types := _possible_types(run, *kinds)) == 1:
                return typed(result, *types)
            winners = run.open_kind(list(filter(is_finite, keys)))
            return typed(result, derived(types, real, winners, *kinds))
    return items[winner(keys, largest=real is max)]


def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    if key is None and is_raw(items) and len({item.kind for item in items}) == 1:
        order = by_network(items, partial(_extreme, min), partial(_extreme, max))
        return order[::-1] if reverse else order
    return _in_order(items, items if key is None else list(map(key, items)), reverse)


def _in_order(items: list[Any], keys: list[Any], reverse: bool) -> Any:
    keys, is_noisy = _comparable(keys)
    if is_noisy:
        return sorted_list(items, keys, reverse=reverse)
    return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def first_few(reverse: bool, n: int, iterable: Any, key: Any = None) -> Any:
    real = heapq.nlargest if reverse else heapq.nsmallest
    if n <= 0:
        return real(n, iterable, key)
    items, keys, lazily = _keyed(iterable, key)
    if lazily or not _comparable(keys)[1]:
        pairs: Any = enumerate(lazily or keys)
        if isinstance(iterable, Sized) and n >= len(iterable):  # It then sorts, and uses no heap.
            pairs = list(pairs)
        return [items[i] for i, _ in real(n, pairs, operator.itemgetter(1))]
    order = _sorted(items, reverse=reverse) if key is None else _in_order(items, keys, reverse)
    return order[:n]


@cache
def _cast(real: Any) -> type:
    """Stands for a type, and lets a symbol through it."""

    class Cast(type):
        dtype = np.dtype(real)

        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            if real is type:
                return _type(*arguments, **options)
            if len(arguments) == 1 and not options and is_traced(value := arguments[0]):
                if type(value) is not Form and real in (float, int):
                    real(np.zeros(value.shape))  # It may raise.
                    value = value.item()
                if type(value) is Form and real is int:
                    return value.__trunc__()
                if type(value) is Form and real is not np.float32:
                    return typed(value, real)
                if issubclass(type(value), TracedArray):
                    return value.astype(real, copy=False) if value.ndim else value.astype(real)[()]
                return value.astype(real) if hasattr(value, "astype") else real(value)
            return real(*arguments, **options)

        def __instancecheck__(cls, value: Any) -> bool:
            return _isinstance(value, real)

        def __subclasscheck__(cls, kind: type) -> bool:
            return kind is cls or issubclass(kind, real)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

        def __repr__(cls) -> str:
            return repr(real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    cast = Cast(real.__name__, (), {"__module__": real.__module__, "__doc__": real.__doc__})
    _UNCAST[id(cast)] = real
    return cast


def _real_type(value: Any) -> type:
    if type(value) is Form:
        return value.known_kind()
    if issubclass(type(value), TracedArray):
        return np.flatiter if type(value) is Flat else np.ndarray
    return list if type(value) is SortedList else type(_unwrapped(value))


def _type(*arguments: Any, **options: Any) -> Any:
    if len(arguments) != 1:
        return type(*arguments, **options)
    if type(arguments[0]) is Form and arguments[0].run.is_exact:
        arguments[0].run.suspect("asks for the type of a symbol")
    kind, run = _real_type(arguments[0]), active()
    if kind in (FunctionType, Method, MethodType, _Joiner):
        suspect("asks for the type of what may stand for a function")
    is_cast = kind in (float, int, np.float64) and run is not None and "casts" in run.hooks
    return _cast(kind) if is_cast else kind


def _isinstance(value: Any, kinds: Any, /) -> bool:
    if type(value) is Form:
        answers = {issubclass(kind, kinds) for kind in _possible_types(value.run, value.kind)}
        if len(answers) == 1:
            return answers.pop()
        if value.run.has_tables:
            unknown_type()
    if is_traced(value) or type(value) is SortedList:
        return issubclass(_real_type(value), kinds)
    return isinstance(_unwrapped(value), kinds)


def _hasattr(value: Any, name: str, /) -> bool:
    if type(value) is Form:
        return hasattr(value.known_kind()(1), name)
    if type(value) in (Flat, SortedList):
        return hasattr(_real_type(value), name)
    if issubclass(type(value), TRACED):
        return hasattr(real_generator_like(value), name)
    return hasattr(stand_in(value) if is_traced(value) else _unwrapped(value), name)


def _getattr(value: Any, name: str, /, *default: Any) -> Any:
    is_stand_in = is_traced(value) or isinstance(value, (SortedList, _Override, *TRACED))
    if is_stand_in and default:
        return getattr(value, name) if _hasattr(value, name) else default[0]
    return getattr(value, name, *default)


def _by_identity(real: Any, one: Any, other: Any, /) -> bool:
    if is_traced(one) or is_traced(other):
        suspect("compares a symbol by identity")
    return bool(real(one, other))


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    """In one step for many symbols, whose running sum would be copied each time."""
    items, lazily = drained(iterable)
    kinds = {item.kind if type(item) is Form else None for item in items}
    if type(start) is int and (kinds == {float} or kinds == {np.float64}):
        return typed(total([start, *map(untyped, items)]), kinds.pop())
    return sum(lazily or items, start)


_OF_BUILTINS: dict[Any, Any] = {
    max: partial(_extreme, max),
    min: partial(_extreme, min),
    sorted: _sorted,
    sum: _sum,
    isinstance: _isinstance,
    issubclass: lambda kind, kinds, /: issubclass(_unwrapped(kind), kinds),
    hasattr: _hasattr,
    getattr: _getattr,
}
_ALWAYS: dict[str, Any] = {real.__name__: _Override(real, f) for real, f in _OF_BUILTINS.items()}
_ALWAYS["type"] = _cast(type)
_CASTS = {"float": _cast(float), "int": _cast(int)}

_NAMES = {id(getattr(builtins, name)): name for name in (*_ALWAYS, *_CASTS)}


def builtins_for(hooks: frozenset[str]) -> dict[str, Any]:
    return (_ALWAYS | (_CASTS if "casts" in hooks else {})) if "overrides" in hooks else {}


def _as_array(real: Any, value: Any, dtype: Any = None, *more: Any, **options: Any) -> Any:
    value = value.data if type(value) is SortedList else value
    if not holds_traced(value):
        return buffered_if_new(real, value, dtype, *more, **options)
    if more or options.get("order", "K") not in ("K", None):
        suspect("asks for an order in memory")
    if is_loose(value):
        if dtype is None and type(value) in (list, tuple) and not options:
            return LooseArray(value)
        is_copied = type(value) is not LooseArray or options.get("copy", real is np.array)
        if dtype is not None and is_copied and np.dtype(dtype).kind in "biuf":
            value = floats(value)
    try:
        array = value
        if type(value) is Flat or not issubclass(type(value), TracedArray):
            array = TracedArray(cells_of(value), holding(dtype_of(value)))
        if dtype is not None and (np.dtype(dtype) != array.dtype or np.dtype(dtype).metadata):
            holding(np.dtype(dtype))
            array = array.astype(dtype)
        elif options.get("copy", real is np.array):
            array = array.copy("K")
        if real is np.ascontiguousarray and not array.cells.flags.c_contiguous:
            array = array.copy()
    except NoRule:
        return real(plain(value), dtype, *more, **options)
    least = options.get("ndmin", real is np.ascontiguousarray)
    return array.reshape((1,) * (least - array.ndim) + array.shape) if least > array.ndim else array


def _full(shape: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    if not holds_traced(fill_value):
        return buffered(np.full(plain(shape), fill_value, dtype, **options))
    return np.broadcast_to(_as_array(np.array, fill_value, dtype), shape).copy(**options)


def _empty(*arguments: Any, **options: Any) -> Any:
    array = np.zeros(*arguments, **options)
    return np.empty_like(array) if array.dtype.hasobject else unwritten(buffered(array))


def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items, lazily = drained(iter if count < 0 else islice(iter, count))
    if lazily:
        return buffered(np.fromiter(lazily, dtype, count))
    if not holds_traced(items) or len(items) < count:
        return buffered(np.fromiter(plain(items), dtype, count))
    return _as_array(np.array, items, dtype)


def _lifted(value: Any) -> Any:
    value = value.data if type(value) is SortedList else value
    if type(value) not in (list, tuple) or not holds_traced(value):
        return value
    is_regular = len({np.shape(floats(_lifted(item))) for item in value}) == 1
    return _as_array(np.array, value) if is_regular else value


def _on_lists(function: Any) -> Any:
    """NumPy looks for traced values among a function's arguments, but not in lists of them."""

    def override(*arguments: Any, **options: Any) -> Any:
        given: Any = arguments
        if function in JOINING and arguments and type(arguments[0]) in (list, tuple):
            given = [*map(_lifted, arguments[0])], *arguments[1:]  # Each keeps its layout.
        elif not _LISTS.isdisjoint(map(type, arguments)):
            given = map(_lifted, arguments)
        return buffered_if_new(function, *given, **options)

    return override


def _of_ufunc(ufunc: np.ufunc) -> Any:
    on_lists = _on_lists(ufunc)

    def override(*arguments: Any, **options: Any) -> Any:
        if "where" in options and options.get("out") is None and len(arguments) <= ufunc.nin:
            suspect(UNWRITTEN)
        return on_lists(*arguments, **options)

    return override


class _Joiner:
    """Stands for `np.r_`."""

    def __repr__(self) -> str:
        return repr(np.r_)

    def __getitem__(self, parts: Any) -> Any:
        is_plain = type(parts) is not tuple or {str, slice} & {*map(type, parts)}
        if is_plain or not holds_traced(parts):
            return buffered(np.r_[parts])
        return np.concatenate([np.atleast_1d(_lifted(part)) for part in parts])


def is_finite(item: Any) -> bool:
    return not item.is_wild if type(item) is Form else math.isfinite(item)


def total_as(real: Any, items: list[Any]) -> Any:
    """The sum that `real` takes, which is -0.0 only if its own can be."""
    summed = total(map(untyped, items))
    return summed if np.signbit(real([-0.0])) else unsigned(summed)


def _fsum(numbers: Any, /) -> Any:
    items, lazily = drained(numbers)
    # It raises for infinities of both signs, where a sum gives NaN.
    if not lazily and holds_traced(items) and all(map(is_finite, items)):
        return typed(total_as(math.fsum, items), float)
    return math.fsum(lazily or items)


def _of_math(ufunc: Any, real: Any) -> Any:
    def override(*arguments: Any) -> Any:
        if Form not in map(type, arguments):
            return real(*arguments)
        if real is math.log and len(arguments) == 2:
            return override(arguments[0]) / override(arguments[1])
        return operate(ufunc, real, *arguments) if len(arguments) == ufunc.nin else real(*arguments)

    return override


_ALSO_UFUNCS = """
    copysign cos exp expm1 fabs hypot isfinite isinf isnan log log10 log1p log2 sin sqrt tan tanh
"""
_MATH = {
    **{name: getattr(np, name) for name in _ALSO_UFUNCS.split()},
    "atan": np.arctan,
    "erf": special.erf,
    "pow": np.float_power,
}
_FUNCTIONS: dict[Any, Any] = {
    **{real: partial(_as_array, real) for real in (np.array, np.asarray, np.asanyarray)},
    **{getattr(math, name): _of_math(ufunc, getattr(math, name)) for name, ufunc in _MATH.items()},
    np.ascontiguousarray: partial(_as_array, np.ascontiguousarray),
    np.empty: _empty,
    np.full: _full,
    np.fromiter: _fromiter,
    np.isscalar: lambda value: type(value) is Form or np.isscalar(value),
    heapq.nlargest: partial(first_few, True),
    heapq.nsmallest: partial(first_few, False),
    math.fsum: _fsum,
    **{real: partial(_by_identity, real) for real in (operator.is_, operator.is_not)},
}
_BY_ID: dict[int, Any] = {id(real): _Override(real, call) for real, call in _FUNCTIONS.items()}
_BY_ID[id(np.r_)] = _Joiner()
_NUMPY_FUNCTIONS = (type(np.zeros), type(np.sum), type(_full))


class OverriddenModule(ModuleType):
    def __init__(self, real: ModuleType, hooks: frozenset[str]) -> None:
        super().__init__(real.__name__)
        vars(self).update(__wrapped__=real, _hooks=hooks)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if type(value) is not ModuleType and (override := of(value, self._hooks)) is not None:
            vars(self)[name] = value = override
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        suspect("keeps state in a library's module")
        setattr(self.__wrapped__, name, value)


@cache
def _override_module(real: ModuleType, hooks: frozenset[str]) -> OverriddenModule:
    return OverriddenModule(real, hooks)


def of(value: Any, hooks: frozenset[str]) -> Any:
    """The override of a module, function or type; or None."""
    if "overrides" not in hooks or not (
        callable(value) or type(value) in (ModuleType, type(np.r_))
    ):
        return None
    if any(value is module for module in (np, math, heapq, operator)):
        return _override_module(value, hooks)
    if (value is np.float64 or value is np.float32) and "casts" in hooks:
        return _cast(value)
    if id(value) in _BY_ID:
        return _BY_ID[id(value)]
    is_ufunc = type(value) is np.ufunc and value.__name__ in vars(np)
    if is_ufunc or (type(value) in _NUMPY_FUNCTIONS and vars(np).get(value.__name__) is value):
        override = _Override(value, (_of_ufunc if is_ufunc else _on_lists)(value))
        return _BY_ID.setdefault(id(value), override)  # One for each, so that `is` holds.
    return builtins_for(hooks).get(_NAMES[id(value)]) if id(value) in _NAMES else None
