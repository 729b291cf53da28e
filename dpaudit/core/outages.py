"""The guard against a subject that stops working.

An exception is an outcome like any other. But once a subject raises on every input, it looks
perfectly private, and what did not run is no evidence.
"""

from __future__ import annotations

import math

from dpaudit.errors import SubjectError

_FALSE_ALARM = 1e-12
"""The chance that one stretch of independent runs is taken for an outage."""
_FEWEST_OUTPUTS = 8


class OutageGuard:
    """Watches the chunks of one count, in order."""

    def __init__(self) -> None:
        self._runs = self._outputs = self._streak = self._longest = 0
        self._traceback = ""

    def add(self, runs: int, raised: int, traceback: str) -> None:
        """Raise SubjectError if the exceptions come in a streak that chance cannot explain."""
        self._runs, self._outputs = self._runs + runs, self._outputs + runs - raised
        self._streak = self._streak + runs if raised == runs else 0
        if self._streak > self._longest or not self._traceback:
            self._longest, self._traceback = max(self._streak, self._longest), traceback
        # Independent runs put their outputs anywhere, so each would have had to miss the streak.
        log_chance = self._outputs and self._outputs * math.log1p(-self._longest / self._runs)
        if log_chance < math.log(_FALSE_ALARM):
            raise SubjectError(
                f"The subject stopped working: {self._longest:,} runs in a row raised an "
                f"exception, on inputs that it had taken before or took later:\n{self._traceback}"
            )

    def require_outputs(self) -> None:
        """Raise SubjectError if next to nothing but exceptions was counted."""
        if self._outputs < min(_FEWEST_OUTPUTS, self._runs / 2):
            raise SubjectError(
                f"The subject stopped working, or refuses these inputs: of the last {self._runs:,} "
                f"runs, {self._runs - self._outputs:,} raised an exception:\n{self._traceback}"
            )
