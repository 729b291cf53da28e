"""Writing reports into a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dpaudit.report.ci import junit_xml, markdown_summary
from dpaudit.report.index import index_html
from dpaudit.report.names import file_stem, replay_line
from dpaudit.report.outcomes import Outcome
from dpaudit.report.page import page_html
from dpaudit.report.schema import Report, read_report, report_of
from dtol.files import write_atomically

if TYPE_CHECKING:
    from dpaudit.results import AuditResult
    from dpaudit.subjects.source import Source

INDEX = "index.html"


def write_report(
    result: AuditResult, folder: str | os.PathLike[str], name: str, *, source: Source | None = None
) -> Path:
    """Write the result's JSON, its page and any ratio table, and return the JSON's path.

    `source` tells `dpaudit replay` how to find the subject and its relation.
    """
    folder = Path(folder)
    return save_report(result, report_of(result, name, folder=folder, source=source), folder)


def save_report(result: AuditResult, report: Report, folder: Path) -> Path:
    """`write_report`, for a caller that holds the report on `result` already."""
    stem = file_stem(report.name)
    path = folder / f"{stem}.json"
    table = None
    if result.actions is not None:
        from dpaudit.report.ratios import ratio_table

        table = ratio_table(result)
    page, text = page_html(result, report, table, stem, replay_line(path)), report.text()
    csv = folder / f"{stem}.ratios.csv"
    if table is None:
        csv.unlink(missing_ok=True)
    else:
        write_atomically(csv, table.to_csv(index=False))
    write_atomically(folder / f"{stem}.html", page)
    # The JSON goes last: it is what marks an audit as finished.
    write_atomically(path, text)
    return path


def write_index(folder: str | os.PathLike[str]) -> Path:
    """Write index.html, which lists the reports in `folder`, and return its path."""
    folder = Path(folder)
    write_atomically(folder / INDEX, index_html(_outcomes_in(folder, set()), []))
    return folder / INDEX


def write_index_of_run(folder: Path, names: list[str]) -> Path:
    """Write an index that counts only the named reports, and lists earlier runs' apart."""
    stems = set(map(file_stem, names))
    found = _outcomes_in(folder, set())
    ours = [outcome for outcome in found if outcome.stem in stems]
    others = [outcome for outcome in found if outcome.stem not in stems]
    write_atomically(folder / INDEX, index_html(ours, others))
    return folder / INDEX


def write_overviews(folder: Path, outcomes: list[Outcome], *, plots: bool = True) -> None:
    """Write the index, JUnit XML and Markdown summary of one run of a suite. Plots take time."""
    write_atomically(folder / "junit.xml", junit_xml(outcomes))
    write_atomically(folder / "summary.md", markdown_summary(outcomes))
    others = _outcomes_in(folder, {outcome.stem for outcome in outcomes})
    write_atomically(folder / INDEX, index_html(outcomes, others, plots=plots))


def without_inputs(report: Report) -> Report:
    """The report less its bulk, so that a list of many takes little memory."""
    return report.model_copy(update={"witness": {}, "actions": None})


def _outcomes_in(folder: Path, skipped: set[str]) -> list[Outcome]:
    outcomes = []
    for path in sorted(folder.glob("*.json")):
        if path.stem in skipped or not path.with_suffix(".html").is_file():
            continue
        try:
            report = without_inputs(read_report(path))
        except (OSError, ValueError):
            continue  # The folder may hold other things than our reports.
        outcomes.append(Outcome(report.name, path.stem, report.claim, report))
    return outcomes
