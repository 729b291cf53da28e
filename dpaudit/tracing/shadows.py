"""What the user's own modules see in the place of `max`, `float`, `np` and the like.

None of this is needed for a ledger to be sound. Without it `max` compares each item with the best
so far, and `float` or a store into `np.zeros` pins the noise, so that sound code would read as
over. On plain numbers each shadow does what the original does.
"""

from __future__ import annotations

import builtins
import heapq
import math
from collections.abc import Callable
from functools import partial, wraps
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from dpaudit.tracing.arrays import TracedArray, buffered, cells_of, holds_traced, is_traced
from dpaudit.tracing.forms import Form
from dpaudit.tracing.ordering import SortedList, sorted_list, winner


def _comparable(items: list[Any], key: Any) -> tuple[list[Any], bool]:
    """The items' keys, and whether they are numbers of which some are traced."""
    keys = items if key is None else [key(item) for item in items]
    # Continuous noise never ties, so only the first part of such a tuple counts.
    if keys and all(type(k) is tuple and k and type(k[0]) is Form for k in keys):
        firsts = [k[0] for k in keys]
        if len({frozenset(first.terms) for first in firsts}) == len(keys) and not any(
            first.run.draws[i].law.whole for first in firsts for i in first.terms
        ):
            return firsts, True
    if Form in map(type, keys) and all(
        type(k) is Form or (isinstance(k, Real) and k == k) for k in keys
    ):
        return [k.item() if isinstance(k, np.generic) else k for k in keys], True
    return keys, False


def _extreme(real: Any, *arguments: Any, key: Any = None, **options: Any) -> Any:
    items = list(arguments[0] if len(arguments) == 1 else arguments)
    if not items:
        return real(items, **options)
    keys, is_noisy = _comparable(items, key)
    if is_noisy:
        return items[winner(keys, largest=real is max)]
    return items[real(range(len(items)), key=keys.__getitem__)]


def _sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    keys, is_noisy = _comparable(items, key)
    if is_noisy:
        return sorted_list(items, keys, reverse=reverse)
    return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def first_few(reverse: bool, n: int, iterable: Any, key: Any = None) -> Any:
    return _sorted(iterable, key=key, reverse=reverse)[: max(n, 0)]


def _cast(real: type) -> type:
    """Stands for `float` or `int`, and lets a form through if that would not change its value."""

    class Cast(type):
        dtype = np.dtype(real)

        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            if len(arguments) == 1 and is_traced(arguments[0]):
                cell = arguments[0].item()
                if type(cell) is Form and (real is not int or cell.is_whole):
                    return cell if real is int else cell * 1.0
            return real(*arguments, **options)

        def __instancecheck__(cls, value: Any) -> bool:
            if type(value) is Form:
                return bool(value.is_whole == (real is int))
            return isinstance(value, real)

        def __subclasscheck__(cls, kind: type) -> bool:
            return kind is cls or issubclass(kind, real)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Cast(real.__name__, (), {})


_ORDERING = {"max": partial(_extreme, max), "min": partial(_extreme, min), "sorted": _sorted}
_CASTS = {"float": _cast(builtins.float), "int": _cast(builtins.int)}


def builtins_for(aids: frozenset[str]) -> dict[str, Any]:
    return (_ORDERING if "shadows" in aids else {}) | (_CASTS if "casts" in aids else {})


def _as_array(real: Any, value: Any, dtype: Any = None, **options: Any) -> Any:
    value = value.data if type(value) is SortedList else value
    if not holds_traced(value) or (dtype is not None and np.dtype(dtype).kind not in "fi"):
        result = real(value, dtype, **options)
        is_shared = result is value or type(result.base) is memoryview
        return result if is_shared else buffered(result)
    array = value if isinstance(value, TracedArray) else TracedArray(cells_of(value))
    if dtype is not None and np.dtype(dtype).kind != array.dtype.kind:
        array = array.astype(dtype)
    elif options.get("copy", real is np.array):
        array = array.copy()
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _full(shape: Any, fill_value: Any, *arguments: Any, **options: Any) -> Any:
    if holds_traced(fill_value):
        return TracedArray(np.broadcast_to(cells_of(fill_value), shape).copy())
    return buffered(np.full(shape, fill_value, *arguments, **options))


def _on_lists(function: Any) -> Any:
    """NumPy looks for traced values among a function's arguments, but not in lists of them."""

    def lifted(value: Any) -> Any:
        if type(value) not in (list, tuple) or not holds_traced(value):
            return value
        is_regular = len({np.shape(lifted(item)) for item in value}) == 1
        return TracedArray(cells_of(value)) if is_regular else value

    @wraps(function)
    def shadow(*arguments: Any, **options: Any) -> Any:
        result = function(*map(lifted, arguments), **options)
        # A view must go on sharing its memory.
        is_new = type(result) is np.ndarray and result.base is None
        return buffered(result) if is_new and all(result is not a for a in arguments) else result

    return shadow


class _Joiner:
    """Stands for `np.r_`."""

    def __getitem__(self, parts: Any) -> Any:
        is_noisy = (
            type(parts) is tuple and holds_traced(parts) and not {str, slice} & {*map(type, parts)}
        )
        return np.concatenate([*map(np.atleast_1d, parts)]) if is_noisy else buffered(np.r_[parts])


def _fsum(numbers: Any, /) -> Any:
    items = list(numbers)
    return sum(items, 0.0) if holds_traced(items) else math.fsum(items)


def _unpinning(real: Any, rule: Callable[[Form], Any]) -> Any:
    return lambda x, *more: rule(x) if type(x) is Form and not more else real(x, *more)


_FUNCTIONS: dict[Any, Any] = {
    **{real: partial(_as_array, real) for real in (np.array, np.asarray, np.asanyarray)},
    np.ascontiguousarray: partial(_as_array, np.ascontiguousarray),
    np.full: _full,
    heapq.nlargest: partial(first_few, True),
    heapq.nsmallest: partial(first_few, False),
    math.fsum: _fsum,
    math.log: _unpinning(math.log, np.log),
    math.fabs: _unpinning(math.fabs, abs),
    math.isfinite: _unpinning(math.isfinite, lambda form: True),
    math.isinf: _unpinning(math.isinf, lambda form: False),
    math.isnan: _unpinning(math.isnan, lambda form: False),
}
_BY_ID = {id(real): shadow for real, shadow in _FUNCTIONS.items()} | {id(np.r_): _Joiner()}
_NUMPY_FUNCTIONS = (type(np.zeros), type(np.sum), type(_full))


class _ShadowModule(ModuleType):
    def __init__(self, real: ModuleType, aids: frozenset[str]) -> None:
        super().__init__(real.__name__)
        self._real, self._aids = real, aids

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        if type(value) is not ModuleType and (shadow := of(value, self._aids)) is not None:
            setattr(self, name, value := shadow)
        return value


def of(value: Any, aids: frozenset[str]) -> Any:
    """The shadow of a module or function, or None."""
    if value is np or value is math or value is heapq:
        return _ShadowModule(value, aids)
    if (value is np.float64 or value is np.float32) and "casts" in aids:
        return _cast(value)
    if id(value) in _BY_ID:
        return _BY_ID[id(value)]
    if type(value) in _NUMPY_FUNCTIONS and vars(np).get(value.__name__) is value:
        return _on_lists(value)
    return None
