"""`dpaudit trace`: one ledger, printed."""

import contextlib
import operator
from functools import partial
from pathlib import Path
from typing import Any

import typer

import dpaudit
from dpaudit.claim_files.relations import build_relation
from dpaudit.cli.check import load_claim, load_named
from dpaudit.cli.terminal import progress_bar, show
from dpaudit.cli.workers import WorkerOptions
from dpaudit.errors import SubjectError
from dpaudit.storage.documents import document_text
from dpaudit.storage.ledgers import FORMAT_VERSION, ledger_to_json
from dpaudit.subjects.source import Source
from dtol.cli.conventions import NO_RESULT, note, running_user_code
from dtol.parallel import PoolError, open_pool

_STATUSES = {"within": 0, "over": 1, "untraceable": NO_RESULT}


def trace(
    asked: Source, stated: dict[str, Any], where: WorkerOptions, as_json: bool, **keywords: Any
) -> int:
    """Trace one subject against the claim that flags have `stated`. `keywords` go to `trace`."""
    home = Path.cwd()
    with running_user_code():
        where.try_building(asked, stated)
        claim = load_claim(stated)
        _, subject = load_named(asked, claim, home)
        with contextlib.chdir(home):
            neighbours = build_relation(asked.neighbours or {}, note)
        task = partial(dpaudit.trace, neighbours=neighbours, claim=claim, **keywords)
        try:
            with (
                progress_bar(str(subject.name), None, keywords["seconds"]),
                open_pool(task, timeout=where.timeout) as pool,
            ):
                (ledger,) = pool.map(operator.call, [subject])
        except PoolError as error:
            raise SubjectError(f"The trace did not end: {error}.") from None
    if as_json:
        stored = {"format_version": FORMAT_VERSION, **ledger_to_json(ledger)}
        typer.echo(document_text(stored), nl=False)
    else:
        show(str(ledger))
    return _STATUSES[ledger.status]
