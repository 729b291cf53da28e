"""The account of alpha.

Every count is a test, and is given its share before its first run, out of what is left. The shares
add up to at most alpha whatever happens, so a sound subject is accused with at most that chance.
"""

from __future__ import annotations

from enum import Enum


class Purpose(Enum):
    """What a count is for. The value is its share of the alpha that is left."""

    STORED = 0.2
    """All stored witnesses together."""
    GATE = 0.02
    """To refute the claim at full size, after which the witness may be shrunk."""
    EARLY = 0.4
    """To stop the audit on what the search has found so far. The k-th gets a k-th of this."""
    SHRUNK = 0.5
    """To refute the claim again, with a plainer witness."""
    LAST = 1.0


class AlphaAccount:
    """The one source of alpha in an audit."""

    def __init__(self, alpha: float) -> None:
        self.left = alpha
        self._early_counts = 0

    def take(self, purpose: Purpose, among: int = 1) -> float:
        """The share of one count, of `among` that have this purpose together."""
        if purpose is Purpose.EARLY:
            among = self._early_counts = self._early_counts + 1
        taken = self.left * (purpose.value / among)
        self.left -= taken
        return taken
