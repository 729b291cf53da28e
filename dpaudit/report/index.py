"""The page that lists a folder's reports, with a plot for each sweep."""

from __future__ import annotations

from typing import Any

from dpaudit.report.outcomes import Outcome, tally
from dpaudit.report.rendering import render


def index_html(outcomes: list[Outcome], others: list[Outcome], *, plots: bool = True) -> str:
    """`others` are reports that lie in the folder and have no part in the tally."""
    single: list[Outcome] = []
    sweeps: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.claim and outcome.claim.point:
            sweeps.setdefault(outcome.claim.name, []).append(outcome)
        else:
            single.append(outcome)
    return render(
        "index.html",
        tally=tally(outcomes),
        troubled=any(outcome.unexpected or outcome.report is None for outcome in outcomes),
        holds_user_data=any(o.report and o.report.holds_user_data for o in outcomes + others),
        single=single,
        sweeps=[_sweep(points, plots) for points in sweeps.values()],
        others=others,
    )


def _sweep(points: list[Outcome], plots: bool) -> dict[str, Any]:
    plot = None
    if plots and (reports := [point.report for point in points if point.report]):
        from dpaudit.report.plots import sweep_plot

        plot = sweep_plot(reports)
    return {"claim": points[0].claim, "outcomes": points, "plot": plot}
