"""`dpaudit check`: one audit, printed and perhaps kept."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import dpaudit
from dpaudit.claim_files.claims import build_claim
from dpaudit.claim_files.planning import load_event
from dpaudit.claim_files.relations import build_relation
from dpaudit.claims import Claim
from dpaudit.cli.output import OutputOptions
from dpaudit.cli.workers import WorkerOptions
from dpaudit.locating import with_leak_located
from dpaudit.results import AuditResult
from dpaudit.storage.describing import relation_table
from dpaudit.storage.provenance import code_files, provenance_of
from dpaudit.subjects.forms import Factory
from dpaudit.subjects.loading import load_subject, name_subject
from dpaudit.subjects.source import Source
from dtol.cli.conventions import note, running_user_code


def check(
    asked: Source,
    stated: dict[str, Any],
    where: WorkerOptions,
    output: OutputOptions,
    **keywords: Any,
) -> int:
    """Audit one subject against the claim that flags have `stated`. `keywords` go to `audit`."""
    question = asked, stated, keywords["float_bits"]
    with (
        output.showing_interruption(),
        output.answering(*question) as output,
        running_user_code(),
        where.connected() as where,
    ):
        where.try_building(asked, stated)
        result, records = audit_source(asked, None, where, claim=load_claim(stated), **keywords)
    return output.deliver(result, result.subject, **records)


def audit_source(
    source: Source,
    title: str | None,
    where: WorkerOptions,
    traces_a_pass: bool = False,
    **keywords: Any,
) -> tuple[AuditResult, dict[str, Any]]:
    """Audit what `source` names, and return with the result what its report records."""
    home = Path.cwd()
    source, subject = load_named(source, keywords["claim"], home)
    with contextlib.chdir(home):
        provenance = provenance_of(code_files(str(source.subject)))
        neighbours = build_relation(source.neighbours or {}, note)
        os.chdir(home)
        event = load_event(source.event)
    title = title or str(subject.name)
    with where.keywords(title, subject, neighbours, keywords) as placed:
        result = dpaudit.audit(subject, neighbours, event=event, **keywords, **placed)
    result = with_leak_located(
        result, subject, neighbours, where.timeout, keywords["seconds"], traces_a_pass
    )
    if ":" not in (source.neighbours or {}).get("kind", ""):
        source = dataclasses.replace(source, neighbours=relation_table(neighbours))
    return result, {"source": source, "provenance": provenance}


def load_claim(stated: dict[str, Any]) -> Claim:
    """The claim of a command's flags. Its profile may import code that changes the directory."""
    with contextlib.chdir(os.curdir):
        return build_claim(stated, "--")


def load_named(source: Source, claim: Claim, home: Path) -> tuple[Source, Factory]:
    """The source with the settings that the claim implies, and its subject.

    A script may change the working directory as it is imported, and then rely on that. So it
    stays changed, and the command's own paths are read from `home`.
    """
    named = name_subject(str(source.subject), source.settings, claim)
    source = dataclasses.replace(source, subject=named.subject, settings=named.settings)
    return source, load_subject(source, claim, home)
