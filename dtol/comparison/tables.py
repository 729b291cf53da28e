"""Tidy tables of a comparison."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dtol import theory
from dtol.comparison.records import Point, Results, Run

ALPHA = 0.05


def critical_value(n_replicas: int, n_intervals: int = 1) -> float:
    """Standard errors to either side, for `n_intervals` intervals that hold together."""
    return float(stdtrit(n_replicas - 1, 1 - ALPHA / 2 / n_intervals))


def summary_table(results: Results) -> pd.DataFrame:
    return pd.DataFrame(
        _identity(point, run) | _estimate(results, point, run)
        for point in results.points
        for run in point.runs
    )


def curve_table(results: Results) -> pd.DataFrame:
    return pd.concat(
        [
            pd.DataFrame(
                _identity(point, run)
                | {
                    "round": point.rounds,
                    "regret": run.regret_curve,
                    "standard_error": run.standard_error_curve,
                }
            )
            for point in results.points
            for run in point.runs
        ],
        ignore_index=True,
    )


def ranking_table(results: Results) -> pd.DataFrame:
    return pd.DataFrame(row for point in results.points for row in ranking_rows(results, point))


def ranking_rows(results: Results, point: Point) -> Iterator[dict[str, Any]]:
    runs = sorted(point.runs, key=lambda run: run.regret)
    leader = runs[0]
    # The data chose the leader, so the intervals must hold for every pair at once.
    n_pairs = max(1, math.comb(len(runs), 2))
    critical = critical_value(len(leader.final_regrets), n_pairs)
    for run in runs:
        # Replicas pair up across learners, since they met the same losses.
        spread = float(np.subtract(run.final_regrets, leader.final_regrets).std(ddof=1))
        margin = critical * spread / math.sqrt(results.n_replicas)
        behind = run.regret - leader.regret
        yield (
            {"rank": 1 + sum(other.regret < run.regret for other in runs)}
            | _identity(point, run)
            | _estimate(results, point, run)
            | {"behind": behind, "behind_low": behind - margin, "behind_high": behind + margin}
        )


def to_csv(table: pd.DataFrame) -> str:
    """The table as CSV, in which a spreadsheet takes no label for a formula."""
    return table.replace(r"^(\s*[=+\-@])", r"'\1", regex=True).to_csv(index=False)


def _identity(point: Point, run: Run) -> dict[str, Any]:
    has_gap = len(set(point.means)) > 1
    return {
        "learner": run.learner,
        "epsilon": math.nan if run.epsilon is None else run.epsilon,
        "n_actions": len(point.means),
        "gap": float(f"{theory.smallest_gap(point.means):.12g}") if has_gap else math.nan,
        "horizon": point.horizon,
    } | point.swept


def _estimate(results: Results, point: Point, run: Run) -> dict[str, Any]:
    margin = critical_value(results.n_replicas) * run.standard_error
    return {
        "regret": run.regret,
        "standard_error": run.standard_error,
        "low": run.regret - margin,
        "high": run.regret + margin,
        "n_replicas": results.n_replicas,
        "regret_name": point.regret_name,
    }
