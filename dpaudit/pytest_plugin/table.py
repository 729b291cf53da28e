"""The closing table: one line an audit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from dpaudit.results import AuditResult

Row: TypeAlias = Sequence[str]

NO_VERDICT = "NO VERDICT"
_HEADER = ("outcome", "claim", "at least", "would show", "runs", "test")


def row_of(name: str, outcome: str, result: AuditResult) -> Row:
    from dpaudit.report.claim_words import as_cell, brief, shown
    from dpaudit.report.wording import upper_bound

    would_show = ""
    if result.blind:
        would_show = "blind"
    elif not result.violated:
        detectable = result.detectable_epsilon
        least = as_cell(result.claim, upper_bound(detectable))
        would_show = least if math.isfinite(detectable) else "nothing"
    claim, lower = brief(result.claim), shown(result.claim, result.bound)
    return [str(outcome), claim, lower, would_show, f"{result.samples:,}", name]


def row_without_verdict(name: str) -> Row:
    return [NO_VERDICT, *[""] * (len(_HEADER) - 2), name]


def table_lines(rows: Sequence[Row]) -> list[str]:
    """Sorted by test, since workers finish in any order."""
    table = [_HEADER, *sorted(rows, key=lambda row: row[-1])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([outcome.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), name])
        for outcome, *numbers, name in table
    ]
