"""What `check` and `replay` print, and where they keep it."""

import contextlib
import hashlib
import itertools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import typer

from dpaudit.cli.terminal import show
from dpaudit.report.names import file_stem, replay_line
from dpaudit.report.schema import report_of
from dpaudit.report.summary import interrupted_text, summary_text
from dpaudit.results import AuditResult
from dtol.cli.conventions import note


@dataclass(frozen=True)
class OutputOptions:
    """How the user wants the result. A report replaces only one that answers the same question."""

    as_json: bool
    folder: Path | None
    question: str | None = None

    @contextlib.contextmanager
    def answering(self, *question: object) -> Iterator[Self]:
        """Around an audit. If that ends without a verdict, its earlier reports are withdrawn."""
        if self.folder is None:
            yield self
            return
        from dpaudit.report.files import outcomes_in, withdraw, write_index

        place = os.path.relpath(Path.cwd(), self.folder)
        digest = hashlib.sha256(ascii((place, *question)).encode()).hexdigest()
        # Fail now, not after the audit, if the folder cannot take a report.
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()
        try:
            yield replace(self, question=digest)
        except (Exception, SystemExit):
            with contextlib.suppress(OSError):
                for outcome in outcomes_in(self.folder):
                    if outcome.report and outcome.report.question == digest:
                        withdraw(self.folder, outcome.stem)
                        write_index(self.folder)
            raise

    @contextlib.contextmanager
    def showing_interruption(self) -> Iterator[None]:
        """On Ctrl-C, print the strongest leak so far, if the search had seen any."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if result := getattr(interrupt, "result", None):
                # It is a violation if only the trace of its witness was cut short.
                text = summary_text(result) if result.violated else interrupted_text(result)
                # With --json, standard output holds a report or nothing.
                with contextlib.suppress(OSError):
                    (note if self.as_json else show)(text)
            raise

    def deliver(self, result: AuditResult, name: str, **records: Any) -> int:
        """Keep and print the result, and return its exit status. `records` go into its report."""
        replay = None
        try:
            if self.folder is not None:
                from dpaudit.report.files import save_report, write_index

                name = self._free_name(self.folder, name, result, records["provenance"])
                save_report(result, self.folder, name, question=self.question, **records)
                replay = replay_line(self.folder / f"{file_stem(name)}.json")
                write_index(self.folder)
        finally:  # A full disk must not lose the result as well.
            if self.as_json:
                typer.echo(report_of(result, name, **records).text(), nl=False)
            else:
                show(summary_text(result, replay=replay))
        return int(result.violated)

    def _free_name(self, folder: Path, name: str, result: AuditResult, provenance: Any) -> str:
        """That of the report which `result` outdates; or else NAME, NAME-2, NAME-3..."""
        from dpaudit.report.files import outcomes_in, withdraw

        outdated = []
        for outcome in outcomes_in(folder):
            if (old := outcome.report) and old.question == self.question:
                is_same_code = _digest(old.provenance) == _digest(provenance)
                # A pass, perhaps on fewer runs, does not undo a violation of the same code.
                if result.violated or not (old.violated and is_same_code):
                    outdated.append(outcome)
        for outcome in outdated[1:]:
            withdraw(folder, outcome.stem)
        if outdated:
            return outdated[0].name
        numbered = (f"{name}-{number}" for number in itertools.count(2))
        return next(free for free in itertools.chain([name], numbered) if _reserve(folder, free))


def _digest(provenance: Any) -> str | None:
    return provenance and str(provenance.sha256)


def _reserve(folder: Path, name: str) -> bool:
    """Take the name if it is free, in one step, since several commands may share the folder."""
    stem = file_stem(name)
    if (folder / f"{stem}.json").exists():
        return False
    try:
        (folder / f"{stem}.html").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
