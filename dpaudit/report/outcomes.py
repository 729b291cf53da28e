"""How each audit of a suite came out: what the index, JUnit XML and Markdown all list."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dpaudit.errors import AuditError
from dpaudit.report import wording

if TYPE_CHECKING:
    from dpaudit.report.schema import ClaimRecord, Report


@dataclass(frozen=True)
class Outcome:
    """An audit's report, or else the reason that it has none."""

    name: str
    stem: str
    claim: ClaimRecord | None
    report: Report | None = None
    problem: str = "not finished"
    seconds: float = 0.0

    @property
    def verdict(self) -> str:
        return wording.verdict(self.report.violated) if self.report else wording.NO_VERDICT

    @property
    def unexpected(self) -> bool:
        """Whether there is a verdict, and it is not what the claim file or the test asks for."""
        if self.report and self.report.assertion:
            return self.report.assertion.failed
        if self.report is None or self.claim is None:
            return False
        return self.report.violated != (self.claim.expect == "violation")

    @property
    def details(self) -> list[str]:
        """The lines of the summary, or of the reason that there is none."""
        return self.report.summary if self.report else self.problem.splitlines()

    @property
    def expectation(self) -> str:
        if self.report and self.report.assertion:
            return self.report.assertion.remark
        if self.report is None or self.claim is None:
            return ""
        return f"UNEXPECTED: expected {self.claim.expect}" if self.unexpected else "as expected"


def explained(error: BaseException) -> str:
    """Why there is no verdict: our own message if we foresaw the error, or else its traceback."""
    if isinstance(error, AuditError | ValueError | TypeError | OSError | ImportError):
        return str(error) or repr(error)
    if isinstance(error, SystemExit):
        return f"the subject called sys.exit({error.code!r})"
    return "".join(traceback.format_exception(error)).rstrip()


def tally(outcomes: list[Outcome]) -> str:
    """One sentence on all the outcomes."""
    verdicts = [outcome.verdict for outcome in outcomes]
    parts = [
        f"{verdicts.count(verdict):,} with {article}{verdict}"
        for article, verdict in [
            ("a ", wording.VIOLATION),
            ("", wording.NO_VIOLATION),
            ("", wording.NO_VERDICT),
        ]
        if verdict in verdicts
    ]
    sentence = wording.counted(len(outcomes), "audit") + (
        f": {', '.join(parts)}." if parts else "."
    )
    if blind := sum(bool(outcome.report and outcome.report.blind) for outcome in outcomes):
        sentence += f" {blind:,} {'was' if blind == 1 else 'were'} blind, which shows nothing."
    if unexpected := sum(outcome.unexpected for outcome in outcomes):
        return f"{sentence} {unexpected:,} did not come out as expected."
    if outcomes and all(outcome.expectation for outcome in outcomes):
        return f"{sentence} Each came out as expected."
    return sentence


def conclusions(outcomes: list[Outcome]) -> list[str]:
    """Each claim file's conclusion, stated only if all its audits have borne it out."""
    borne_out: dict[str, bool] = {}
    for outcome in outcomes:
        if sentence := outcome.claim and outcome.claim.conclusion:
            holds = outcome.report is not None and not (outcome.unexpected or outcome.report.blind)
            borne_out[sentence] = holds and borne_out.get(sentence, True)
    return [text if holds else f"Not borne out: “{text}”" for text, holds in borne_out.items()]
