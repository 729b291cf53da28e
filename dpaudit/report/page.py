"""One audit as HTML: a self-contained page, or a fragment for a notebook."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from dpaudit.events.event import Binned
from dpaudit.report import summary
from dpaudit.report.ledgers import finding, ledger_rows
from dpaudit.report.recipes import recipe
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
    """Verdict, witness, plots, counts, and what a pass does not mean."""
    from dpaudit.report.curves import curve_plot

    return render(
        "report.html",
        report=report,
        claim=result.claim,
        kind=report.guarantee["kind"],
        curve=curve_plot(result),
        measurement=result.measurement,
        bins=_bin_rows(result),
        ledger=result.ledger,
        finding=result.ledger and finding(result.ledger, result),
        witness_words=result.witness.words,
        stem=stem,
        replay=replay,
        headline=summary.headline(result, symbols=True),
        warnings=summary.warnings_of(result),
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
        warnings=summary.warnings_of(result),
        witness=summary.witness_rows(result),
        rows=summary.evidence_rows(result) + ledger_rows(result) + summary.search_rows(result),
    )


def _bin_rows(result: AuditResult) -> list[tuple[str, float, int, int]]:
    """For each bin behind the bound: its range, its weight, and its runs on either input."""
    event, bins = result.witness.event, result.measurement.bins
    if not bins or not isinstance(event, Binned):
        return []
    ranges = [f"below {event.edges[0]:.4g}"] if event.edges else ["any"]
    ranges += [f"from {edge:.4g}" for edge in event.edges]
    top = max(event.log_ratios)
    return [
        (
            text,
            math.exp(log_weight - top),
            round(first * result.spread),
            round(second * result.spread),
        )
        for text, (log_weight, first, second) in zip(ranges, bins, strict=True)
    ]


def _ratios(table: pd.DataFrame, epsilon: float) -> dict[str, Any]:
    from dpaudit.report import plots
    from dpaudit.report.ratios import MOST_ROWS_KEPT, farthest_rows, least_size

    rows = farthest_rows(table, len(table) if len(table) <= _MOST_ROWS else _ROWS_OF_A_LONG_TABLE)
    if len(table) > _MOST_ROWS:
        # Of the intervals that hold 1, the "farthest" are only the narrowest.
        rows = rows[least_size(rows) > 0]
    return {
        "has_triangles": bool(table["log_ratio"].abs().eq(math.inf).any()),
        "plot": plots.ratio_plot(table, epsilon),
        "plots_all": plots.shows_every_action(table),
        "rows": rows.assign(least=least_size(rows)).to_dict("records"),
        "kept": min(len(table), MOST_ROWS_KEPT),
        "size": len(table),
        "span": plots.span_label,
    }
