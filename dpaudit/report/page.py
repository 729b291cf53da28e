"""One audit as HTML: a self-contained page, or a fragment for a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dpaudit.report import summary
from dpaudit.report.rendering import render
from dpaudit.results import AuditResult

if TYPE_CHECKING:
    import pandas as pd

    from dpaudit.report.schema import Report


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


def summary_html(result: AuditResult) -> str:
    """The summary as an HTML fragment, styled inline so that it leaves a notebook's own alone."""
    return render(
        "notebook.html",
        result=result,
        headline=summary.headline(result),
        witness=summary.witness_rows(result),
        rows=summary.evidence_rows(result) + summary.search_rows(result),
    )


def recipe(result: AuditResult) -> str:
    """A few lines of Python, on SciPy alone, that print the bound."""
    counts = result.counts.thinned(result.spread)
    lines = ["from math import log", "from scipy.stats import beta", ""]
    if result.spread != 1:
        lines.append(f"# The counts are those above, divided by {result.spread:.4g}.")
    lines += [
        f"first, second = {counts.first_hits}, {counts.second_hits}  # runs in the event",
        f"alpha = {float(result.count_alpha)!r}",
    ]
    if counts.first_hits == 0:
        lines.append("print(0.0)  # with no hit on the first input, nothing is shown")
    else:
        lines += result.claim.recipe(counts)
    return "\n".join(lines)


def _ratios(table: pd.DataFrame, epsilon: float) -> dict[str, Any]:
    from dpaudit.report import plots
    from dpaudit.report.ratios import MOST_ROWS_KEPT, farthest_rows, least_size

    rows = farthest_rows(table, len(table) if len(table) <= _MOST_ROWS else _ROWS_OF_A_LONG_TABLE)
    return {
        "plot": plots.ratio_plot(table, epsilon),
        "plots_all": plots.shows_every_action(table),
        "rows": rows.assign(least=least_size(rows)).to_dict("records"),
        "kept": min(len(table), MOST_ROWS_KEPT),
        "size": len(table),
        "span": plots.span_label,
    }
