"""What the assertions and the pytest plugin tell each other about the running test."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dpaudit.testing.profiles import DEFAULT_PROFILE, DEFAULT_SEED, Profile

if TYPE_CHECKING:
    from dpaudit.results import AuditResult
    from dpaudit.subjects.source import Source
    from dpaudit.testing.memory import WitnessFiles

Rng = TypeVar("Rng")


class AssertionOutcome(StrEnum):
    PASSED = "no violation found"
    CONTROL = "violation, as expected"
    CAUGHT = "violation, tolerated"
    VIOLATED = "VIOLATION"
    UNDERPOWERED = "UNDERPOWERED"
    MISSED = "VIOLATION MISSED"

    @property
    def failed(self) -> bool:
        return self in (self.VIOLATED, self.UNDERPOWERED, self.MISSED)


@dataclass(frozen=True)
class AuditRecord:
    """One audit that an assertion made."""

    number: int
    """Its place among the test's audits, from 1."""
    outcome: AssertionOutcome
    result: AuditResult
    error: AssertionError | None = None
    memory: WitnessFiles | None = None
    """Where its witness belongs, should the test fail."""
    source: Source | None = None


@dataclass
class RunningTest:
    """The defaults are those of a call outside pytest."""

    profile: Profile = DEFAULT_PROFILE
    seed: int = DEFAULT_SEED
    name: str = ""
    replay: str | None = None
    """The shell line that runs this test again."""
    witness_folder: Path | None = None
    writes_reports: bool = False
    audits: int = 0
    finished: set[int] = field(default_factory=set)
    """The numbers of the audits that came to a verdict."""
    records: list[AuditRecord] = field(default_factory=list)

    def next_audit(self) -> int:
        self.audits += 1
        return self.audits

    def forward(self, caught: Collection[Exception], raised: AssertionError) -> None:
        """Note that these failures were not swallowed: `raised` carries them on."""
        self.records = [
            replace(record, error=raised) if record.error in caught else record
            for record in self.records
        ]

    def seeded(self, rng: Rng | None) -> Rng | int:
        return self.seed if rng is None else rng


_running: ContextVar[RunningTest] = ContextVar("dpaudit_running_test")


def current_test() -> RunningTest:
    return _running.get(RunningTest())


@contextmanager
def running(test: RunningTest) -> Iterator[None]:
    token = _running.set(test)
    try:
        yield
    finally:
        _running.reset(token)


def audit_name(test_name: str, number: int) -> str:
    return test_name if number == 1 else f"{test_name} audit {number}"
