"""Why a traced run ends early, and the sizes past which it does.

These are no `Exception`s, so that a subject's own `except Exception` lets them through.
"""

from typing import Any

from dpaudit.tracing.sites import Site

Note = tuple[Site, str]
"""A site, and what it has to do with a stop."""

MAX_INPUT = 100_000
"""Numbers or records in one input."""
MAX_DRAWS = 100_000
"""Random numbers in one run."""
MAX_TERMS = 2_000_000
"""Draws in the values that one run looks at, a draw counting once for each value it is in."""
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


class Bypassed(Unpaid):
    """The data changed the run without passing through noise, at a line that is not yet known."""


class Uncovered(Unpaid):
    """The data decides a comparison that holds no noise. No other coupling would mend that."""


class Untraceable(Stop):
    """What the tracer saw is not all that the subject does."""


class OutOfSight(Stop):
    """The input `x` gave two results on the draws of `run`."""

    def __init__(self, x: Any, run: Any) -> None:
        super().__init__(
            "The same input and draws gave two results, so some noise is out of sight: compiled "
            "code (as OpenDP's), the operating system, a thread, or state kept between runs."
        )
        self.x, self.run = x, run


class TooLarge(Untraceable):
    """The run is past one of the limits."""


class OutOfBudget(BaseException):
    """The time or the runs of the trace are spent."""
