"""The steps from a result's counts to its bound, for a reader to check by hand."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpaudit.results import AuditResult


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
