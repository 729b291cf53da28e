"""The account of alpha.

Every count is a test, and is given its share before its first run, out of what is left. The shares
add up to at most alpha whatever happens, so a sound subject is accused with at most that chance.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

FEWEST_RUNS = 400
"""The guard on independence can tell nothing from a shorter look."""
_EARLY_LOOKS, _EARLY_SHARE = 4, 0.2
"""A last count that may stop early spends this share on so many looks before its end."""


class Purpose(Enum):
    """What a count is for. The value is its share of the alpha that is left."""

    STORED = 0.2
    """All stored witnesses together."""
    GATE = 0.02
    """To refute the claim at full size, after which the witness may be shrunk."""
    EARLY = 0.08
    """To stop the audit, after a stage of the search that found something promising."""
    SHRUNK = 0.5
    """To refute the claim again, with a plainer witness."""
    LAST = 1.0


class AlphaAccount:
    """The one source of alpha in an audit."""

    def __init__(self, alpha: float) -> None:
        self.left = alpha

    def take(self, purpose: Purpose, among: int = 1) -> float:
        """The share of one count, of `among` that have this purpose together."""
        taken = self.left * (purpose.value / among)
        self.left -= taken
        return taken


@dataclass(frozen=True)
class Look:
    """A point at which a count may stop: after `runs` in all, with its own share of alpha."""

    runs: int
    alpha: float


def doubling_looks(first: int, most: int, alpha: float, count: int) -> list[Look]:
    """Up to `count` looks from `first` runs to at most `most`, with equal shares of alpha."""
    sizes = sorted({min(max(first, FEWEST_RUNS) << step, most) for step in range(count)})
    return [Look(runs, alpha / len(sizes)) for runs in sizes]


def final_looks(runs: int, alpha: float, stop_early: bool) -> list[Look]:
    """A look at the end; for early stopping a few before it, which leave it most of alpha."""
    sizes = [runs >> step for step in range(_EARLY_LOOKS * stop_early, 0, -1)]
    share = alpha * _EARLY_SHARE / _EARLY_LOOKS
    looks = [Look(size, share) for size in sizes if size >= FEWEST_RUNS]
    return [*looks, Look(runs, alpha - sum(look.alpha for look in looks))]
