"""A comparison's ranking as plain text."""

from dtol.comparison.records import Point, Results
from dtol.comparison.tables import ranking_rows


def summary_text(results: Results) -> str:
    blocks = [_ranking(results, point) for point in results.points]
    footer = (
        f"{results.n_replicas:,} replicas on the same draws; 95% intervals; seed {results.seed}"
    )
    return "\n\n".join([*blocks, footer])


def _ranking(results: Results, point: Point) -> str:
    title = (
        f"{point.regret_name.capitalize()} after {point.horizon:,} rounds: "
        f"{point.environment}, {len(point.means):,} actions"
    )
    epsilons = {run.learner: run.epsilon for run in point.runs}
    lines = [("", "learner", "epsilon", "regret", "interval", "behind the first")]
    for row in ranking_rows(results, point):
        epsilon = epsilons[row["learner"]]
        behind = f"{_figure(row['behind_low'])} to {_figure(row['behind_high'])}"
        lines.append(
            (
                str(row["rank"]),
                row["learner"],
                "-" if epsilon is None else f"{epsilon:g}",
                _figure(row["regret"]),
                f"{_figure(row['low'])} to {_figure(row['high'])}",
                ""
                if len(lines) == 1
                else behind + " (too close to call)" * (row["behind_low"] <= 0),
            )
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([title + (f" ({point.caption})" if point.swept else ""), *table])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
