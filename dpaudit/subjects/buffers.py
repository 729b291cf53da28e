"""Outputs that a later run overwrites, as when a subject refills one buffer."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from dpaudit.errors import SubjectError
from dpaudit.neighbours.copying import is_flat, is_immutable
from dpaudit.outputs.objects import as_batch

_WATCHED_DEPTH, _WATCHED_ITEMS = 3, 32


def refills(watched: list[tuple[Any, Any]]) -> bool:
    """Whether outputs, each given with its snapshot, share anything that may yet be overwritten."""
    addresses: list[int] = []
    for output, before in watched:
        if type(output).__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
            addresses += set(_mutable_addresses(output))
        # What is compared by identity, such as a chosen candidate, is copied only if it changed.
        elif _has_changed(output, before):
            return True
    return len(set(addresses)) < len(addresses)


def snapshot(output: Any) -> Any:
    """A copy of the output as it is now."""
    if is_immutable(output):
        return output
    try:
        return output.copy() if is_flat(output) else copy.deepcopy(output)
    except Exception:  # no failure to copy is the subject's own
        return output


def _has_changed(output: Any, before: Any) -> bool:
    if before is output:
        return False
    try:
        # Copies are read, since reading uses up an iterator.
        now, then = as_batch([snapshot(output), snapshot(before)]).digests()
    except SubjectError:
        return False
    return bool(now != then)


def _mutable_addresses(output: Any, depth: int = _WATCHED_DEPTH) -> Iterator[int]:
    if isinstance(output, np.ndarray):
        if output.size:
            yield id(output) if output.flags.owndata else output.ctypes.data
    elif not is_immutable(output):
        if not isinstance(output, tuple):
            yield id(output)
        held = (
            output if isinstance(output, dict | list | tuple) else getattr(output, "__dict__", ())
        )
        items = held.values() if isinstance(held, dict) else held
        for item in islice(items, _WATCHED_ITEMS if depth else 0):
            yield from _mutable_addresses(item, depth - 1)
