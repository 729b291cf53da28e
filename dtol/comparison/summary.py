"""A comparison's ranking as plain text."""

from collections.abc import Iterator
from typing import NamedTuple

from dtol.comparison.records import Point, Results
from dtol.comparison.tables import ranking_rows


class RankingLine(NamedTuple):
    """A learner's line in a printed ranking, with its numbers rounded."""

    rank: str
    learner: str
    epsilon: str | None
    regret: str
    interval: tuple[str, str]
    behind: tuple[str, str] | None
    """None for the first."""
    too_close: bool


def summary_text(results: Results) -> str:
    blocks = [_ranking(results, point) for point in results.points]
    return "\n\n".join([*blocks, footer(results)])


def title(point: Point) -> str:
    return (
        f"{point.regret_name.capitalize()} after {point.horizon:,} rounds: "
        f"{point.environment}, {len(point.means):,} actions"
    ) + (f" ({point.caption})" if point.swept else "")


def footer(results: Results) -> str:
    return f"{results.n_replicas:,} replicas on the same draws; 95% intervals; seed {results.seed}"


def ranking_lines(results: Results, point: Point) -> Iterator[RankingLine]:
    epsilons = {run.learner: run.epsilon for run in point.runs}
    for place, row in enumerate(ranking_rows(results, point)):
        epsilon = epsilons[row["learner"]]
        yield RankingLine(
            str(row["rank"]),
            row["learner"],
            None if epsilon is None else f"{epsilon:g}",
            _figure(row["regret"]),
            (_figure(row["low"]), _figure(row["high"])),
            (_figure(row["behind_low"]), _figure(row["behind_high"])) if place else None,
            too_close=place > 0 and row["behind_low"] <= 0,
        )


def _ranking(results: Results, point: Point) -> str:
    lines = [("", "learner", "epsilon", "regret", "interval", "behind the first")]
    for line in ranking_lines(results, point):
        behind = " to ".join(line.behind or ()) + " (too close to call)" * line.too_close
        interval = " to ".join(line.interval)
        lines.append((line.rank, line.learner, line.epsilon or "-", line.regret, interval, behind))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([title(point), *table])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
