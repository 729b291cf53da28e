"""`dpaudit check`: one audit, printed and perhaps kept."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import typer

import dpaudit
from dpaudit import report
from dpaudit.claim_files.planning import load_event
from dpaudit.claim_files.relations import build_relation
from dpaudit.cli.terminal import progress_bar, show, stdout_kept_clean
from dpaudit.cli.workers import WorkerOptions
from dpaudit.report.names import replay_line
from dpaudit.report.schema import report_of
from dpaudit.results import AuditResult
from dpaudit.storage.describing import relation_table
from dpaudit.subjects.loading import load_subject, name_subject
from dpaudit.subjects.source import Source
from dtol.cli.conventions import note


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    """How the user wants the result."""

    as_json: bool
    folder: Path | None

    def prepare(self) -> None:
        """Fail now, not after the audit, if the folder cannot take a report."""
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()

    def deliver(self, result: AuditResult, name: str, source: Source) -> int:
        """Keep and print the result, and return its exit status."""
        replay = None
        try:
            if self.folder is not None:
                replay = replay_line(report.write_report(result, self.folder, name, source=source))
                report.write_index(self.folder)
        finally:  # A full disk must not lose the result as well.
            if self.as_json:
                typer.echo(report_of(result, name, source=source).text(), nl=False)
            else:
                show(report.summary_text(result, replay=replay))
        return int(result.violated)


def check(
    reference: str,
    settings: dict[str, Any],
    neighbours: dict[str, Any],
    event: str | None,
    where: WorkerOptions,
    output: OutputOptions,
    **keywords: Any,
) -> int:
    """Audit one subject. `keywords` go to `audit`."""
    with stdout_kept_clean(), where.connected() as where:
        source = name_subject(reference, settings, keywords["epsilon"])
        source = dataclasses.replace(source, neighbours=neighbours, event=event)
        output.prepare()
        result, source = audit_source(source, None, where, **keywords)
    return output.deliver(result, result.subject, source)


def audit_source(
    source: Source,
    title: str | None,
    where: WorkerOptions,
    **keywords: Any,
) -> tuple[AuditResult, Source]:
    """Audit what `source` names, and return with the result the source that a replay needs."""
    neighbours = build_relation(source.neighbours or {}, note)
    event = load_event(source.event)
    subject = load_subject(source, keywords["epsilon"])
    keywords |= where.keywords(subject, neighbours, keywords["samples"])
    with progress_bar(title or str(subject.name)) as progress:
        result = dpaudit.audit(subject, neighbours, event=event, progress=progress, **keywords)
    if ":" not in (source.neighbours or {}).get("kind", ""):
        source = dataclasses.replace(source, neighbours=relation_table(neighbours))
    return result, source
