"""Whether an event tells two inputs apart only because one of them raises."""

from __future__ import annotations

import math

from dpaudit.core.counting import Count
from dpaudit.events.wording import listing
from dpaudit.neighbours.wording import Words


def raising_words(count: Count) -> Words:
    """A row for the witness, if exceptions explain most of a refutation.

    An event such as "the output is a number" would otherwise hide the cause.
    """
    counts, (first, second) = count.counts, count.raised
    if not count.refutes or not (counts.first_runs and counts.second_runs):
        return ()
    # The event holds the first input's exceptions of some kind.
    gap = counts.first_hits / counts.first_runs - counts.second_hits / counts.second_runs
    for name, runs in first.items():
        other = second.get(name, 0)
        holds_them = counts.first_hits >= runs and counts.second_hits >= other
        if holds_them and runs / counts.first_runs - other / counts.second_runs >= gap / 2:
            return _words("first", [name], bool(other))
    # Or it holds outputs, of which the second input gives few.
    returned = counts.first_runs - sum(first.values()), counts.second_runs - sum(second.values())
    by_raising = _log_ratio(*returned) - _log_ratio(counts.first_runs, counts.second_runs)
    loss = _log_ratio(counts.first_hits, counts.second_hits)
    loss -= _log_ratio(counts.first_runs, counts.second_runs)
    if second and counts.first_hits <= returned[0] and by_raising >= loss / 2:
        return _words("second", sorted(second), bool(first))
    return ()


def _log_ratio(one: int, other: int) -> float:
    return math.log((one + 0.5) / (other + 0.5))


def _words(side: str, names: list[str], both_raise: bool) -> Words:
    other = "second" if side == "first" else "first"
    against = f" more often than the {other}" if both_raise else f", and the {other} does not"
    text = f"the {side} input raises {listing(names, 'or')}{against}; the event comes down to that"
    return (("Raises", text),)
