"""The row in which two frames differ, and the two as one small table."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpaudit.events.wording import number
from dpaudit.neighbours.columns import cells
from dpaudit.neighbours.wording import Words

Codes = NDArray[np.intp]

_SHOWN_COLUMNS = 8
_SHOWN_RUNS = 8
"""Of the shared rows, the table shows so many runs of equal ones: those nearest to the change."""
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 24


def row_codes(frames: Sequence[pd.DataFrame], strictly: bool) -> list[Codes]:
    """Each frame as whole numbers, which are equal where its cells are. NaN equals NaN.

    `strictly` also tells 0.0 from -0.0, and 1 from True.
    """
    codes = []
    for name in frames[0].columns:
        column = pd.concat([frame[name] for frame in frames if len(frame)] or [frames[0][name]])
        codes.append(pd.factorize(column)[0])
        if strictly and column.dtype.kind == "f":
            codes.append(np.signbit(column.fillna(0).to_numpy(float)))
        elif strictly and column.dtype == object:
            codes.append(pd.factorize(column.map(repr))[0])
    return np.split(np.column_stack(codes), np.cumsum([len(frame) for frame in frames[:-1]]))


def differing_row(first: Codes, second: Codes, replacing: bool) -> int | None:
    """The row that is replaced, or that only one has; None if the two are equal."""
    short, long = sorted((first, second), key=len)
    unequal = np.flatnonzero((short != long[: len(short)]).any(axis=1))
    if len(short) == len(long) and not len(unequal):
        return None
    at = int(unequal[0]) if len(unequal) else len(short)
    if not np.array_equal(short[at + replacing :], long[at + 1 :]):
        change = "replaced" if replacing else "added or removed"
        raise ValueError(f"the inputs differ by more than one row {change}")
    return at


def table_words(first: pd.DataFrame, second: pd.DataFrame) -> Words:
    """Two neighbours as one table, in which `>` marks the row that differs."""
    frames = {"first": first, "second": second}
    codes = row_codes([first, second], strictly=True)
    long = max(first, second, key=len)
    at = differing_row(codes[0], codes[1], len(first) == len(second))
    own = {side: f for side, f in frames.items() if at is not None and len(f) == len(long)}
    names = _telling_columns(long, list(own.values()), at or 0)

    def line(label: str, frame: pd.DataFrame, row: int) -> list[str]:
        return [label, *(_cell_text(cells(frame[name].iloc[[row]])[0]) for name in names)]

    table = [["  row", *map(str, names)]]
    for start, stop, is_shown in _runs(max(codes, key=len), at):
        rows = str(start) if stop == start + 1 else f"{start} to {stop - 1}"
        if start == at:
            table += [line(f"> {at}, {side} only", frame, at) for side, frame in own.items()]
        elif is_shown:
            table.append(line(f"  {rows}", long, start))
        else:
            table.append([f"  {rows}", *["..."] * len(names)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    sizes = (
        f"{len(first):,} row{'s' * (len(first) != 1)} in the first, {len(second):,} in the second"
    )
    if hidden := len(long.columns) - len(names):
        sizes += f"; {hidden:,} more column{'s' * (hidden > 1)}, given in full in the witness"
    title = "No row differs" if at is None else f"Row {at} differs"
    return ((title, lines[0]), *(("", text) for text in lines[1:]), ("Inputs", sizes))


def _telling_columns(long: pd.DataFrame, own: list[pd.DataFrame], at: int) -> list[Any]:
    """The columns to show: of many, those in which the differing row stands out."""
    compared = [frame.iloc[[at]] for frame in own] + [long.iloc[at - 1 :][:1]] * (len(own) < 2)
    counts = pd.concat(compared).nunique(dropna=False)
    chosen = set(counts.sort_values(ascending=False, kind="stable").index[:_SHOWN_COLUMNS])
    return [name for name in long.columns if name in chosen]


def _runs(rows: Codes, at: int | None) -> Iterator[tuple[int, int, bool]]:
    """Stretches of equal rows, to be shown. Those far from `at` are joined, and are not."""
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
    edges = np.union1d(changes, [0, len(rows), *([] if at is None else [at, at + 1])]).tolist()
    first = max(min(edges.index(at or 0) - _SHOWN_RUNS // 2, len(edges) - _SHOWN_RUNS - 2), 0)
    shown = edges[first : first + _SHOWN_RUNS + 2]
    if shown[0] > 0:
        yield 0, shown[0], False
    yield from ((start, stop, True) for start, stop in pairwise(shown))
    if shown[-1] < len(rows):
        yield shown[-1], len(rows), False


def _cell_text(value: Any) -> str:
    if value is None:
        return "NaN"
    if isinstance(value, float):
        return number(value)
    return _SHORT.repr(value) if isinstance(value, str | bytes) else str(value)
