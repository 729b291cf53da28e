"""Finds the lines at which two runs part, when the noise cannot say.

Both runs are made again under `sys.settrace`. Data is bound to differ, so what counts most is a
decision: a branch, a mask or an index that differs. This is a guess, and enters no figure.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np

from dpaudit.tracing.sites import Place, is_subjects
from dpaudit.tracing.stops import Note, Stop
from dpaudit.tracing.symbolic.arrays import TracedArray
from dpaudit.tracing.symbolic.forms import Form

_MOST_EVENTS = 40_000
_MOST_ITEMS = 200
_DEPTH = 3
_MOST_NOTES = 3
_RETURNED = "<returned>"


@dataclass
class Execution:
    """One execution of one line: the numbers that it changed, and the line that came next."""

    changed: set[str] = field(default_factory=set)
    values: dict[str, tuple[bool, Hashable]] = field(default_factory=dict)
    """By name: whether it is discrete, and its value."""
    following: int | None = None


Log = dict[tuple[Place, int], Execution]
"""By the line, and by how often it had been executed."""


def logged(run: Callable[[], object]) -> Log:
    """The lines that the subject executes in `run`, in the order in which they end."""
    log: Log = {}
    counts: Counter[Place] = Counter()

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if (
            len(log) >= _MOST_EVENTS
            or not is_subjects(code.co_filename)
            or code.co_filename == "<string>"
        ):
            return None
        line, before = None, _numbers(frame.f_locals)

        def on_event(frame: FrameType, event: str, value: Any) -> Any:
            nonlocal line, before
            if event == "exception" or len(log) >= _MOST_EVENTS:
                return on_event
            is_return = event == "return"
            now = _numbers({**frame.f_locals, _RETURNED: value} if is_return else frame.f_locals)
            if line is not None:
                counts[place := (code.co_filename, line)] += 1
                changed = {name for name, value in now.items() if before.get(name) != value}
                log[place, counts[place]] = Execution(
                    changed, now, None if is_return else frame.f_lineno
                )
            line, before = frame.f_lineno, now
            return on_event

        return on_event

    outer = sys.gettrace()
    sys.settrace(on_call)
    try:
        with suppress(Stop):
            run()
    finally:
        sys.settrace(outer)
    return log


def partings(one: Log, other: Log) -> tuple[list[Note], list[Note]]:
    """Where runs on two inputs part: in decisions, and in real numbers. The likeliest first."""
    branches: dict[Place, str] = {}
    decisions: dict[Place, str] = {}
    numbers: dict[Place, str] = {}
    for place, names, is_discrete, has_branched in _differences(one, other):
        if has_branched:
            branches.pop(place, None)
            branches[place] = "branches on data that has no noise"
        elif names:
            (decisions if is_discrete else numbers).setdefault(place, _differs(names))
    found = [*list(branches.items())[::-1][:2], *islice(decisions.items(), _MOST_NOTES)]
    # The last numbers to differ are the nearest to the output.
    last = list(numbers.items())[::-1][: 1 if found else 2]
    return [((place,), note) for place, note in found], [((place,), note) for place, note in last]


def first_parting(one: Log, other: Log) -> list[Note]:
    """Where two runs on one input part."""
    note = "gives another result each time, though the tracer's draws are the same"
    return [((place,), note) for place, *_ in islice(_differences(one, other), 1)]


def _differences(one: Log, other: Log) -> Iterator[tuple[Place, list[str], bool, bool]]:
    for key, mine in one.items():
        if (theirs := other.get(key)) is not None:
            changed = sorted((mine.changed | theirs.changed) & mine.values.keys())
            names = [name for name in changed if mine.values[name] != theirs.values.get(name)]
            discrete = [name for name in names if mine.values[name][0]]
            # A run that was stopped leaves its functions early.
            is_whole = all(e.following or _RETURNED in str(e.changed) for e in (mine, theirs))
            has_branched = is_whole and mine.following != theirs.following
            if is_whole and (names or has_branched):
                yield key[0], discrete or names, bool(discrete), has_branched


def _differs(names: list[str]) -> str:
    name = min(names, key=len)
    if name.startswith(_RETURNED):
        return "returns a value that differs between the inputs, though the draws are the same"
    return f"sets `{name}`, which differs between the inputs, though the draws are the same"


def _numbers(names: dict[str, Any]) -> dict[str, tuple[bool, Hashable]]:
    return dict(part for name, value in names.items() for part in _parts(name, value, _DEPTH))


def _parts(name: str, value: Any, depth: int) -> Iterator[tuple[str, tuple[bool, Hashable]]]:
    """The plain numbers in a value. This must not look at any noise."""
    kind = type(value)
    if kind is TracedArray:
        cells = islice(value.cells.flat, _MOST_ITEMS)
        yield (
            name,
            (
                value.dtype.kind != "f",
                repr([None if type(cell) is Form else cell for cell in cells]),
            ),
        )
    elif kind is np.ndarray or issubclass(kind, np.generic):
        if not value.dtype.hasobject:
            yield name, (value.dtype.kind != "f", hash(value.tobytes()))
    elif kind in (bool, int, float, str):
        yield name, (kind is not float, repr(value))
    elif depth and kind in (list, tuple, dict):
        yield name, (True, len(value))
        items = value.items() if kind is dict else enumerate(value)
        for key, item in islice(items, _MOST_ITEMS):
            if type(key) in (int, str):
                yield from _parts(f"{name}[{key!r}]", item, depth - 1)
    elif (
        depth and not issubclass(kind, type | Form | TracedArray) and kind.__module__ != "builtins"
    ):
        with suppress(AttributeError):
            if not kind.__module__.startswith(("dpaudit.tracing", "numpy", "pandas")):
                for key, item in islice(
                    object.__getattribute__(value, "__dict__").items(), _MOST_ITEMS
                ):
                    yield from _parts(f"{name}.{key}", item, depth - 1)
