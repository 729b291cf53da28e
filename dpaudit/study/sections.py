"""What an experiment hands to the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd
from matplotlib.figure import Figure

Z_95 = 1.959964


@dataclass(frozen=True)
class CaptionedFigure:
    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class CaptionedTable:
    """A table as the page shows it, its cells already in words."""

    caption: str
    cells: pd.DataFrame
    folded: bool = False


@dataclass(frozen=True, kw_only=True)
class Section:
    question: str
    findings: Sequence[str]
    """Sentences computed from the measurements. The first also heads the page."""
    method: Sequence[str]
    figures: Sequence[CaptionedFigure]
    page_tables: Sequence[CaptionedTable]
    tables: Mapping[str, pd.DataFrame]
    """The measurements in full, saved as CSV under these names."""


def span(values: Iterable[float], spec: str = "z.2f") -> str:
    """`least to greatest`, or one figure if they print alike."""
    listed = list(values)
    low, high = format(min(listed), spec), format(max(listed), spec)
    return low if low == high else f"{low} to {high}"


def interval(estimate: float, low: float, high: float, spec: str = "z.2f") -> str:
    return f"{estimate:{spec}} [{low:{spec}}, {high:{spec}}]"


def listing(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def regime(epsilon_over_gap: float) -> str:
    """`ε = Δ/16`, `ε = Δ` or `ε = 4Δ`."""
    top, bottom = Fraction(epsilon_over_gap).as_integer_ratio()
    return f"ε = {top if top > 1 else ''}Δ" + (f"/{bottom}" if bottom > 1 else "")
