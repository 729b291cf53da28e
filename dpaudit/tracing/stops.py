"""Why a run on symbols ends early, and the sizes past which it does.

These are no `Exception`s, so that a subject's own `except Exception` lets them through.
"""

from dpaudit.tracing.sites import Site

Note = tuple[Site, str]
"""A site, and what it has to do with a stop."""

MAX_INPUT = 100_000
"""Numbers or records in one input."""
MAX_DRAWS = 100_000
"""Random numbers in one run."""
MAX_TERMS = 2_000_000
"""Symbols in the values that one run looks at, each counting once for each value that it is in."""
MAX_SUMMED = 10_000_000
"""The like in the sums that it makes on the way."""


class Stop(BaseException):
    """`reason` is a sentence. Each note says what a site has to do with it, the chief one first."""

    def __init__(self, reason: str, *notes: Note) -> None:
        super().__init__(reason)
        self.reason = reason
        self.notes = notes


class Unpaid(Stop):
    """No shift of the noise makes the second input take the first one's path."""


class Untraceable(Stop):
    """What was recorded is not all that the subject does."""


class Unsupported(Untraceable):
    """The subject was seen in full, but does what cannot be calculated."""


class TooLarge(Unsupported):
    """The run, or the tree of all runs, is past one of the limits."""


class OutOfSteps(TooLarge):
    """Listing the paths takes more steps than the budget has."""


class Endless(TooLarge):
    """A run did not return."""


class OutOfBudget(BaseException):
    """The time or the runs are spent."""
