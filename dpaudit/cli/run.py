"""`dpaudit run`: a suite of claim files."""

from __future__ import annotations

import functools
from concurrent.futures import Executor
from pathlib import Path

import typer

from dpaudit.claim_files.planning import PlannedAudit, plan_audits
from dpaudit.claim_files.suite import run_suite
from dpaudit.cli.check import audit_source
from dpaudit.cli.machines import Machines
from dpaudit.cli.terminal import note, show, stdout_kept_clean
from dpaudit.report import wording
from dpaudit.report.files import INDEX
from dpaudit.report.names import replay_line
from dpaudit.report.outcomes import Outcome, tally
from dpaudit.report.summary import replay_row
from dpaudit.results import AuditResult
from dpaudit.subjects.source import Source
from dtol.cli.conventions import NO_RESULT
from dtol.escaping import printable
from dtol.parallel import keep_workers


def run(paths: list[Path], folder: Path, resume: bool, machines: Machines) -> int:
    """Run every claim, and return the suite's exit status."""
    with stdout_kept_clean():
        audits = plan_audits(paths)
    announce = functools.partial(_announce, folder, max(len(audit.name) for audit in audits))
    with machines.connect() as executor, keep_workers():
        auditor = functools.partial(_audit, machines, executor)
        try:
            outcomes = run_suite(audits, folder, auditor, resume=resume, announce=announce)
        except KeyboardInterrupt:
            note("Finished reports are kept; add --resume to run only the rest.")
            raise
    typer.echo(f"\n{tally(outcomes)}\nReport: {printable(str(folder / INDEX))}")
    if any(outcome.report is None for outcome in outcomes):
        return NO_RESULT
    return int(any(outcome.unexpected for outcome in outcomes))


def _audit(
    machines: Machines, executor: Executor | None, planned: PlannedAudit
) -> tuple[AuditResult, Source]:
    claim = planned.claim
    with stdout_kept_clean():
        return audit_source(
            planned.source,
            planned.name,
            machines,
            executor,
            epsilon=claim.epsilon,
            delta=claim.delta,
            alpha=planned.alpha,
            samples=claim.samples,
            stop_early=claim.stop_early,
            float_bits=claim.float_bits,
            rng=claim.seed,
        )


def _announce(folder: Path, width: int, outcome: Outcome, kept: bool) -> None:
    line = f"{wording.banner(outcome.verdict):<18}  {printable(outcome.name):<{min(width, 60)}}"
    report = outcome.report
    if report is None:
        show(line.rstrip())
        note(f"dpaudit: error: {printable(outcome.name)}: {outcome.problem}")
        return
    bound = wording.lower_bound(report.epsilon_lower, report.epsilon)
    line += f"  claims {report.epsilon:<4g} shown >= {bound:<6} {outcome.expectation}"
    show(line + (" (kept)" if kept else ""))
    if outcome.unexpected:
        replay = replay_row(replay_line(folder / f"{outcome.stem}.json"))
        rows = [*report.summary[2:], replay, ""]
        typer.echo("\n".join(map(printable, rows)))
