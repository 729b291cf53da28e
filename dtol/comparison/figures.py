"""A comparison's figures: regret curves, final regret's distribution, and regret over a sweep."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from dtol import theory
from dtol.comparison.records import Point, Results, caption
from dtol.comparison.tables import critical_value
from dtol.plots import add_legend, literal, panels, rate_style, series_style
from dtol.simulation.result import PSEUDO_REGRET

_MAX_TICKS = 8


def draw_figures(results: Results) -> dict[str, Figure]:
    figures = {"curves": _curves(results), "distribution": _distribution(results)}
    if len(results.points) > 1:
        figures["sweep"] = _sweep(results)
    return figures


def _curves(results: Results) -> Figure:
    figure, grid = panels(len(results.points))
    critical = critical_value(results.n_replicas)
    for axes, point in zip(grid, results.points, strict=True):
        for index, run in enumerate(point.runs):
            style = series_style(index)
            regret, margin = (
                np.array(run.regret_curve),
                np.array(run.standard_error_curve) * critical,
            )
            axes.plot(point.rounds, regret, label=literal(run.learner), markevery=[-1], **style)
            axes.fill_between(
                point.rounds,
                regret - margin,
                regret + margin,
                color=style["color"],
                alpha=0.2,
                lw=0,
            )
        _draw_rates(axes, point.rounds, [_rates(point, rounds) for rounds in point.rounds])
        axes.set(xscale="log", xlabel="round")
        _finish(axes, point, point.caption, min(min(run.regret_curve) for run in point.runs))
    add_legend(figure, grid)
    return figure


def _distribution(results: Results) -> Figure:
    figure, grid = panels(len(results.points))
    for axes, point in zip(grid, results.points, strict=True):
        for index, run in enumerate(point.runs):
            colour = series_style(index)["color"]
            axes.ecdf(run.final_regrets, label=literal(run.learner), color=colour)
        regrets = np.concatenate([run.final_regrets for run in point.runs])
        if regrets.min() >= 0 and regrets.max() > 0:
            # Tails are long, and a replica that never errs has a regret of exactly 0.
            floor = 10 ** np.floor(np.log10(np.quantile(regrets[regrets > 0], 0.02)))
            axes.set_xscale("symlog", linthresh=floor, linscale=0.3)
            axes.set_xlim(left=0)
        axes.set(xlabel=f"final {_short_name(point)}", ylabel="share of replicas at or below")
        axes.set_title(literal(point.caption), fontsize=10)
    add_legend(figure, grid)
    return figure


def _sweep(results: Results) -> Figure:
    """The first parameter that varies runs along the axis; the others make the panels."""
    points = results.points
    along = next(name for name in points[0].swept if len({p.swept[name] for p in points}) > 1)
    groups = defaultdict(list)
    for point in sorted(points, key=lambda point: point.swept[along]):
        groups[caption({k: v for k, v in point.swept.items() if k != along})].append(point)
    figure, grid = panels(len(groups), share_y=True)
    critical = critical_value(results.n_replicas)
    least = min(run.regret for point in points for run in point.runs)
    for axes, (title, group) in zip(grid, groups.items(), strict=True):
        values = [point.swept[along] for point in group]
        for index, runs in enumerate(zip(*(point.runs for point in group), strict=True)):
            axes.errorbar(
                values,
                [run.regret for run in runs],
                [critical * run.standard_error for run in runs],
                label=literal(runs[0].learner),
                **series_style(index),
            )
        _draw_rates(axes, values, [_rates(point, point.horizon) for point in group])
        axes.set(xscale="log" if values[0] > 0 else "linear", xlabel=literal(along))
        if len(values) <= _MAX_TICKS:
            axes.set_xticks(values, [f"{value:.4g}" for value in values])
            axes.xaxis.set_minor_locator(NullLocator())
        _finish(axes, group[0], title, least)
    add_legend(figure, grid)
    return figure


def _rates(point: Point, horizon: int) -> dict[str, float]:
    """The rates that speak of this point: none without i.i.d. losses and a gap."""
    if point.regret_name != PSEUDO_REGRET or len(set(point.means)) < 2:
        return {}
    means = np.array(point.means)
    epsilons = {run.epsilon for run in point.runs} - {None}
    epsilon = epsilons.pop() if len(epsilons) == 1 else None
    if epsilon is None:
        return {"rate log K / Δ": theory.nonprivate_rate(means)}
    return {
        "rate of lower bound (2)": theory.lower_bound(means, epsilon),
        "rate of bound (4)": theory.bracket_bound(means, epsilon),
        "rate of bound (1)": theory.upper_bound(means, epsilon, horizon),
        "worst-case rate": theory.worst_case_rate(means, epsilon, horizon),
    }


def _draw_rates(axes: Axes, xs: list[int] | list[float], rates: list[dict[str, float]]) -> None:
    for index, name in enumerate(rates[0]):
        axes.plot(xs, [at.get(name, np.nan) for at in rates], label=name, **rate_style(index))


def _finish(axes: Axes, point: Point, title: str, least_regret: float) -> None:
    logarithmic = point.regret_name == PSEUDO_REGRET and least_regret > 0
    axes.set(ylabel=_short_name(point), yscale="log" if logarithmic else "linear")
    axes.set_title(literal(title), fontsize=10)


def _short_name(point: Point) -> str:
    return PSEUDO_REGRET if point.regret_name == PSEUDO_REGRET else "regret in hindsight"
