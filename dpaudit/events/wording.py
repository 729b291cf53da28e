"""Numbers, ranges and lists as an event's sentence says them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpaudit.outputs.parts import Part

_LONGEST_LIST = 8


def number(value: float) -> str:
    """The shortest text that gives `value` back."""
    return repr(float(value)).removesuffix(".0")


def rounded(value: float, digits: int = 3) -> str:
    """A measured figure, to a few digits."""
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def listing(items: Sequence[str], last: str = "and") -> str:
    """'a, b and c', with the tail of a long list counted rather than named."""
    if len(items) > _LONGEST_LIST:
        items = [*items[: _LONGEST_LIST - 2], f"{len(items) - _LONGEST_LIST + 2} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {last} {items[-1]}"


def bounds(low: float | None, high: float | None) -> str:
    """The closed range from `low` to `high`, either of which may be missing."""
    if low is not None and low in (high, math.inf):
        return number(low)
    sides = []
    if low is not None:
        sides.append(_side(low, -math.inf, "at least", "above"))
    if high is not None:
        sides.append(_side(high, math.inf, "at most", "below"))
    return " and ".join(sides) or "a number"


def group(parts: Sequence[Part]) -> str:
    """Several parts of an output: 'rounds 3 to 9', 'output[0] and output[4]'."""
    rounds = all(part.aspect == "action" for part in parts)
    names = [str(part.path[0] if rounds else part) for part in parts]
    prefix = ("rounds " if len(parts) > 1 else "round ") if rounds else ""
    if len(parts) > 2 and _is_consecutive(parts):
        return f"{prefix}{names[0]} to {names[-1]}"
    return prefix + listing(names)


def _side(end: float, outward: float, closed: str, opened: str) -> str:
    # An open end is kept as the float next to it, which has many more digits.
    beyond = math.nextafter(end, outward)
    if len(number(beyond)) + 3 < len(number(end)):
        return f"{opened} {number(beyond + 0.0)}"
    return f"{closed} {number(end)}"


def _is_consecutive(parts: Sequence[Part]) -> bool:
    path = parts[0].path
    if not path or not isinstance(path[-1], int):
        return False
    start = path[-1]
    return all(part.path == (*path[:-1], start + i) for i, part in enumerate(parts))
