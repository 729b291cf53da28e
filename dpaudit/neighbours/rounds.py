"""Two matrices with a row a round: where they differ, and that in words."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpaudit.events.wording import listing
from dpaudit.neighbours.wording import Words, vector_text

_MAX_PHRASES = 4

Matrix = NDArray[np.float64]


def differing_rounds(first: Matrix, second: Matrix) -> NDArray[np.intp]:
    """The rounds in which two matrices differ."""
    return np.flatnonzero((first != second).any(axis=1))


def round_words(first: Any, second: Any, entries: str, shared: str | None = None) -> Words:
    """The rounds that differ, then the others. `entries` names the numbers, in the plural."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    changed = differing_rounds(first, second).tolist() or [0]
    alike: dict[tuple[bytes, bytes], list[int]] = {}
    for t in changed:
        alike.setdefault((first[t].tobytes(), second[t].tobytes()), []).append(t)
    groups = list(alike.values())
    words = []
    for rounds in groups[:_MAX_PHRASES]:
        t = rounds[0]
        if len(rounds) == 1:
            words.append((f"Round {t} differs", f"first  {vector_text(first[t])}"))
        else:
            words.append((f"{len(rounds):,} rounds differ", f"each of rounds {_named(rounds)}"))
            words.append(("", f"first  {vector_text(first[t])}"))
        words.append(("", f"second {vector_text(second[t])}"))
    if others := sorted(t for rounds in groups[_MAX_PHRASES:] for t in rounds):
        words.append(("Also changed", f"round{'s' * (len(others) > 1)} {_named(others)}"))
    shared = shared or _background(first, changed, entries)
    return (*words, ("Both inputs", f"{len(first):,} round{'s' * (len(first) > 1)}; {shared}"))


def _named(rounds: list[int]) -> str:
    if rounds[-1] - rounds[0] + 1 == len(rounds) > 2:
        return f"{rounds[0]} to {rounds[-1]}"
    return listing(list(map(str, rounds)))


def _background(matrix: Matrix, changed: list[int], entries: str) -> str:
    """The unchanged rounds, as runs of equal rows."""
    rounds = np.delete(np.arange(len(matrix)), changed)
    if not len(rounds):
        return f"no other {entries}"
    rows, which, counts = np.unique(matrix[rounds], axis=0, return_inverse=True, return_counts=True)
    zeros = np.flatnonzero(~rows.any(axis=1))
    usual = int(zeros[0] if len(zeros) else counts.argmax())
    runs = np.split(
        np.arange(len(rounds)), np.flatnonzero((np.diff(which) != 0) | (np.diff(rounds) > 1)) + 1
    )
    runs = [run for run in runs if which[run[0]] != usual]
    if len(runs) > _MAX_PHRASES:
        return f"the other rounds hold assorted {entries}, given in full in the witness"
    phrases = [
        (
            f"rounds {rounds[run[0]]} to {rounds[run[-1]]} are"
            if len(run) > 1
            else f"round {rounds[run[0]]} is"
        )
        + f" {vector_text(rows[which[run[0]]])}"
        for run in runs
    ]
    if np.ptp(rows[usual]) == 0:
        return "; ".join([*phrases, f"all other {entries} are {rows[usual, 0]:g}"])
    return "; ".join([*phrases, f"all other rounds are {vector_text(rows[usual])}"])
