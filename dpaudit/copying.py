"""Copies that keep runs apart: of an input for each run, and of outputs that may be refilled."""

from __future__ import annotations

import copy
import enum
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from dpaudit.outputs.digests import digest
from dpaudit.outputs.parts import Column

_IMMUTABLE = {int, float, bool, complex, str, bytes, type(None), object, range}
_SMALL_INPUT_BYTES, _BLOCK_ROWS = 1024, 128

Inputs = Callable[[int], Iterable[Any]]
"""Gives that many copies of one input."""


def copier(x: Any) -> Inputs:
    """The cheapest way to give each run an input that no other run can have altered."""
    if _is_immutable(x):
        return partial(repeat, x)
    if type(x) is np.ndarray and x.dtype != object:
        if x.ndim and x.nbytes <= _SMALL_INPUT_BYTES:
            return partial(_rows, x[None])
        return _each_by(np.ndarray.copy, x)
    if type(x) in (list, set, dict) and _is_flat(x):
        return _each_by(type(x).copy, x)
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        frozen = pickle.dumps(x, protocol=4)
        pickle.loads(frozen)
        return _each_by(pickle.loads, frozen)
    try:
        copy.deepcopy(x)
    except (TypeError, copy.Error):
        return partial(repeat, x)  # a handle, such as a connection, of which there can be no copy
    return _each_by(copy.deepcopy, x)


def _rows(row: Column, times: int) -> Iterator[Column]:
    """The rows of a block are made far sooner than as many arrays."""
    if times <= _BLOCK_ROWS:
        return iter(row.repeat(times, axis=0))
    sizes = (min(_BLOCK_ROWS, left) for left in range(times, 0, -_BLOCK_ROWS))
    return chain.from_iterable(row.repeat(size, axis=0) for size in sizes)


def _each_by(make: Callable[[Any], Any], source: Any) -> Inputs:
    return lambda times: map(make, repeat(source, times))


def refills(watched: list[tuple[Any, Any]]) -> bool:
    """Whether outputs, each given with its snapshot, share anything that may yet be overwritten."""
    addresses: list[int] = []
    for output, before in watched:
        if type(output).__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
            addresses += set(_mutable_addresses(output))
        # What is compared by identity, such as a chosen candidate, is copied only if it changed.
        elif hasattr(output, "__dict__") and digest(vars(output)) != digest(vars(before)):
            return True
    return len(set(addresses)) < len(addresses)


def snapshot(output: Any) -> Any:
    if type(output) in _IMMUTABLE:
        return output
    if type(output) is np.ndarray:
        return output.copy()
    if type(output) in (list, dict) and _is_flat(output):
        return output.copy()
    try:
        return copy.deepcopy(output)
    except Exception:  # no failure to copy is the subject's own
        return output


def _mutable_addresses(output: Any, depth: int = 3) -> Iterator[int]:
    if isinstance(output, np.ndarray):
        if output.size:
            yield id(output) if output.flags.owndata else output.ctypes.data
    elif not _is_immutable(output):
        if not isinstance(output, tuple):
            yield id(output)
        if type(output) in (list, dict) and _is_flat(output):
            return
        held = (
            output if isinstance(output, dict | list | tuple) else getattr(output, "__dict__", ())
        )
        for item in islice(held.values() if isinstance(held, dict) else held, 32 * bool(depth)):
            yield from _mutable_addresses(item, depth - 1)


def _is_flat(container: Any) -> bool:
    """Whether a list, set or dict holds nothing that can change."""
    items = container.values() if type(container) is dict else container
    return set(map(type, items)) <= _IMMUTABLE or all(map(_is_immutable, items))


def _is_immutable(x: Any) -> bool:
    if type(x) in (tuple, frozenset):
        return all(map(_is_immutable, x))
    return type(x) in _IMMUTABLE or isinstance(x, np.number | np.bool_ | enum.Enum)
