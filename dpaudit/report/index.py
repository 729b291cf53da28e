"""The page that lists a folder's reports, with a plot for each sweep."""

import itertools
from typing import Any

from dpaudit.report.outcomes import Outcome, conclusions, tally
from dpaudit.report.rendering import render


def index_html(outcomes: list[Outcome], others: list[Outcome], *, plots: bool = True) -> str:
    """`others` are reports that lie in the folder and have no part in the tally."""
    sweeps_first = sorted(outcomes, key=lambda outcome: _sweep_of(outcome) is None)
    sections = [
        _section(list(group), is_sweep=sweep is not None, plots=plots)
        for sweep, group in itertools.groupby(sweeps_first, _sweep_of)
    ]
    return render(
        "index.html",
        conclusions=conclusions(outcomes),
        tally=tally(outcomes),
        troubled=any(outcome.unexpected or outcome.report is None for outcome in outcomes),
        holds_user_data=any(o.report and o.report.holds_user_data for o in outcomes + others),
        sections=sections,
        others=others,
    )


def _sweep_of(outcome: Outcome) -> tuple[str, str] | None:
    claim = outcome.claim
    return (claim.name, claim.fingerprint) if claim and claim.point else None


def _section(outcomes: list[Outcome], is_sweep: bool, plots: bool) -> dict[str, Any]:
    plot = None
    reports = [outcome.report for outcome in outcomes if outcome.report]
    if is_sweep and plots and reports:
        from dpaudit.report.plots import sweep_plot

        plot = sweep_plot(reports)
    return {"sweep": outcomes[0].claim if is_sweep else None, "outcomes": outcomes, "plot": plot}
