"""A result as a notebook shows it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dpaudit.report import summary
from dpaudit.report.rendering import render

if TYPE_CHECKING:
    from dpaudit.results import AuditResult


def summary_html(result: AuditResult) -> str:
    """The summary as an HTML fragment, styled inline so that it leaves the notebook's own alone."""
    return render(
        "notebook.html",
        result=result,
        headline=summary.headline(result),
        witness=summary.witness_rows(result),
        rows=summary.evidence_rows(result) + summary.search_rows(result),
    )
