"""Running planned audits in turn, so that what is finished is kept whatever happens next."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

from dpaudit.claim_files.planning import PlannedAudit
from dpaudit.report.files import save_report, without_inputs, write_overviews
from dpaudit.report.outcomes import Outcome, explained
from dpaudit.report.schema import Report, read_report, report_of
from dpaudit.results import AuditResult
from dpaudit.subjects.source import Source

Auditor = Callable[[PlannedAudit], tuple[AuditResult, Source]]


def run_suite(
    audits: list[PlannedAudit],
    folder: Path,
    auditor: Auditor,
    *,
    resume: bool,
    announce: Callable[[Outcome, bool], None],
) -> list[Outcome]:
    """Write a report on each audit, then the folder's overviews.

    `announce` hears each outcome, and whether it was kept from an earlier run.
    """
    outcomes = [
        Outcome(audit.name, audit.stem, audit.record, _finished(audit, folder) if resume else None)
        for audit in audits
    ]
    # Should this run be killed, no earlier run's overview may stay behind and speak for it.
    write_overviews(folder, [dataclasses.replace(outcome, report=None) for outcome in outcomes])
    try:
        for index, audit in enumerate(audits):
            kept = outcomes[index].report is not None
            if not kept:
                outcomes[index] = _attempted(audit, outcomes[index], folder, auditor)
            announce(outcomes[index], kept)
    except (KeyboardInterrupt, BrokenPipeError):
        with contextlib.suppress(OSError):
            write_overviews(folder, outcomes, plots=False)
        raise
    write_overviews(folder, outcomes)
    return outcomes


def _finished(audit: PlannedAudit, folder: Path) -> Report | None:
    try:
        report = read_report(folder / f"{audit.stem}.json")
    except (OSError, ValueError):
        return None
    unchanged = report.claim is not None and report.claim.fingerprint == audit.record.fingerprint
    has_page = (folder / f"{audit.stem}.html").is_file()
    return without_inputs(report) if unchanged and has_page else None


def _attempted(audit: PlannedAudit, outcome: Outcome, folder: Path, auditor: Auditor) -> Outcome:
    start = time.perf_counter()
    try:
        result, source = auditor(audit)
        report = report_of(result, audit.name, folder=folder, source=source, claim=audit.record)
        save_report(result, report, folder)
        outcome = dataclasses.replace(outcome, report=without_inputs(report))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A subject may call sys.exit, and a Rust library may panic.
        outcome = dataclasses.replace(outcome, problem=explained(error))
    return dataclasses.replace(outcome, seconds=time.perf_counter() - start)
