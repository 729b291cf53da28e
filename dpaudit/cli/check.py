"""`dpaudit check`: one audit, printed and perhaps kept."""

from __future__ import annotations

import dataclasses
import tempfile
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import typer

import dpaudit
from dpaudit.claim_files.planning import load_event
from dpaudit.claim_files.relations import build_relation
from dpaudit.cli.machines import Machines
from dpaudit.cli.terminal import note, show, stdout_kept_clean
from dpaudit.report import summary_text
from dpaudit.report.names import replay_line
from dpaudit.report.schema import report_of
from dpaudit.results import AuditResult
from dpaudit.storage.describing import relation_table
from dpaudit.subjects.loading import load_subject, name_subject
from dpaudit.subjects.source import Source


@dataclasses.dataclass(frozen=True)
class Output:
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
                from dpaudit.report import write_index, write_report

                replay = replay_line(write_report(result, self.folder, name, source=source))
                write_index(self.folder)
        finally:  # A full disk must not lose the result as well.
            if self.as_json:
                typer.echo(report_of(result, name, source=source).text(), nl=False)
            else:
                show(summary_text(result, replay=replay))
        return int(result.violated)


def check(
    reference: str,
    settings: dict[str, Any],
    neighbours: dict[str, Any],
    event: str | None,
    machines: Machines,
    output: Output,
    **claim: Any,
) -> int:
    """Audit one subject. `claim` holds keywords of `audit`."""
    with stdout_kept_clean(), machines.connect() as executor:
        source = name_subject(reference, settings, claim["epsilon"])
        source = dataclasses.replace(source, neighbours=neighbours, event=event)
        output.prepare()
        result, source = audit_source(source, None, machines, executor, **claim)
    return output.deliver(result, result.subject, source)


def audit_source(
    source: Source, title: str | None, machines: Machines, executor: Executor | None, **claim: Any
) -> tuple[AuditResult, Source]:
    """Audit what `source` names, and return with the result the source that a replay needs."""
    neighbours = build_relation(source.neighbours or {}, note)
    event = load_event(source.event)
    subject = load_subject(source, claim["epsilon"])
    title = title or str(subject.name)
    with machines.keywords(executor, title, subject, neighbours, claim["samples"]) as keywords:
        result = dpaudit.audit(subject, neighbours, event=event, **claim, **keywords)
    if ":" not in (source.neighbours or {}).get("kind", ""):
        source = dataclasses.replace(source, neighbours=relation_table(neighbours))
    return result, source
