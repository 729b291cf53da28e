"""One audit as a self-contained HTML page."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dpaudit.report import summary
from dpaudit.report.arithmetic import recipe
from dpaudit.report.rendering import render

if TYPE_CHECKING:
    import pandas as pd

    from dpaudit.report.schema import Report
    from dpaudit.results import AuditResult

_MOST_ROWS = 64
_ROWS_OF_A_LONG_TABLE = 20


def page_html(
    result: AuditResult, report: Report, table: pd.DataFrame | None, stem: str, replay: str
) -> str:
    """Verdict, witness, ratio plot, counts, and what a pass does not mean."""
    return render(
        "report.html",
        report=report,
        stem=stem,
        replay=replay,
        headline=summary.headline(result, symbols=True),
        witness=summary.witness_rows(result),
        evidence=summary.evidence_rows(result),
        recipe=recipe(result),
        ratios=None if table is None else _ratios(table, result.epsilon),
    )


def _ratios(table: pd.DataFrame, epsilon: float) -> dict[str, Any]:
    from dpaudit.report import plots
    from dpaudit.report.ratios import least_size

    rows = table.assign(least=least_size(table))
    if len(rows) > _MOST_ROWS:
        rows = rows.nlargest(_ROWS_OF_A_LONG_TABLE, "least")
    return {
        "plot": plots.ratio_plot(table, epsilon),
        "plots_all": plots.shows_every_action(table),
        "rows": rows.to_dict("records"),
        "size": len(table),
        "span": plots.span_label,
    }
