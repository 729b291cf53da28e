"""Confirm each finding of the sweep without dpaudit: two inputs, one event, and a count.

    python -m benchmarks.libraries.confirm [NAME ...]

Inputs and events are fixed here, so no search can bias a count. The libraries draw from their own
unseeded sources. The exit status is 1 if a finding is not confirmed, as when a release mends it.
"""

import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import opendp.prelude as dp
from diffprivlib import BudgetAccountant, models, tools
from scipy.stats import binomtest

from benchmarks.tables import chosen, parser_for, print_header, print_row

CONFIDENCE = 1 - 1e-6
NAN = math.nan


class Finding(NamedTuple):
    """The event is likelier on the first input than the claim allows."""

    event: Callable[[Any], bool]
    first: Any
    second: Any
    runs: int = 200
    epsilon: float = 1.0
    delta: float = 0.0


def tool(name, *arguments, **options):
    return getattr(tools, name)(*arguments, epsilon=1.0, accountant=BudgetAccountant(), **options)


def statistic(name, values, *level):
    return tool(name, np.array(values, float), *level, bounds=(50, 100))


def fitted(name, *data, **options):
    return getattr(models, name)(epsilon=1.0, accountant=BudgetAccountant(), **options).fit(*data)


def column(values):
    return np.array(values, float).reshape(-1, 1)


def raises(kind, call, data):
    try:
        call(data)
    except kind:
        return True
    return False


def above(name, limit):
    return lambda values: statistic(name, values) > limit


def is_nan(name, *level):
    return lambda values: np.isnan(statistic(name, values, *level))


def leans_right(name):
    """Whether the counts lean towards the last bin, which one row has moved to from the first."""

    def event(values):
        data = {"histogram": [values], "histogram2d": [values] * 2}.get(
            name, [np.c_[values, values]]
        )
        span = (0, 1) if name == "histogram" else [(0, 1)] * 2
        cells = tool(name, *data, bins=2, range=span)[0].ravel()
        return cells[0] <= 3 and cells[-1] >= 4

    return event


def weighted(values):
    return tool("histogram", values, bins=2, range=(0, 1), weights=[5] * len(values))[0][1] >= 5


def median_raises(values):
    return raises(RuntimeError, partial(statistic, "median"), values)


def k_means(rows):
    return fitted("KMeans", np.array(rows, float), n_clusters=2, bounds=([50, 0], [100, 1]))


def has_unmoved_centre(rows):
    """Within these bounds, every centre starts with a second coordinate of exactly 0.5."""
    return (k_means(rows).cluster_centers_[:, 1] == 0.5).any()


def regression(rows, bounds=(1, 10), **options):
    x, y = np.array(rows, float).T
    return fitted("LinearRegression", column(x), y, bounds_X=bounds, bounds_y=(50, 100), **options)


def has_exact_squares(rows):
    """The noisy mean is often the lower bound. The sum of squares about it then gets no noise."""
    return regression(rows)._obj_coefs[2].item() == 9**2


def classifier(name, labels, **options):
    return fitted(name, column([0.5] * len(labels)), labels, **options)


def tree_predicts_0(name, labels, **options):
    model = classifier(name, labels, bounds=(0, 1), classes=[0, 1], max_depth=1, **options)
    return model.predict([[0.5]])[0] == 0


def last_tree_predicts_0(labels):
    options = {"bounds": (0, 1), "classes": [0, 1], "max_depth": 1, "n_estimators": 2}
    tree = classifier("RandomForestClassifier", labels, **options).estimators_[-1]
    return tree.predict([[0.5]])[0] == 0


def has_three_classes(name, labels, **options):
    return len(classifier(name, labels, **options).classes_) == 3


def takes_six_steps(rows):
    """Whether the optimiser takes six steps for at least two of the three classes."""
    x, labels = zip(*rows, strict=True)
    return (fitted("LogisticRegression", column(x), labels, data_norm=1).n_iter_ >= 6).sum() >= 2


def differs_from_refit(labels):
    """Whether a forest's tree is not what its own seed makes of the labels 0 and 1."""
    options = {"bounds": (0, 1), "classes": [0, 1], "max_depth": 1}
    (tree,) = classifier("RandomForestClassifier", labels, n_estimators=1, **options).estimators_
    refit = classifier("DecisionTreeClassifier", [0, 1], random_state=tree.random_state, **options)
    return not np.array_equal(tree.tree_.value, refit.tree_.value)


def thresholded_counts():
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=str)), dp.symmetric_distance()
    return space >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(scale=1.0, threshold=3)


THRESHOLDED = thresholded_counts()
LOW, HIGH = (50, 0), (100, 1)
ALL_LABELS = [(0, 0), (0, 1), (0, 2)]
FINDINGS = {
    "sum, add-remove": Finding(above("sum", 200), [100] * 3, [100] * 2),
    "nansum, add-remove": Finding(above("nansum", 200), [100] * 3, [100] * 2),
    "count_nonzero, add-remove": Finding(lambda x: tool("count_nonzero", x) == 3, [1] * 3, [1] * 2),
    **{
        f"{name}, a NaN": Finding(is_nan(name), [50, NAN], [50, 50])
        for name in ("sum", "mean", "var", "std", "median")
    },
    **{
        f"{name}, a NaN": Finding(is_nan(name, level), [50, NAN], [50, 50])
        for name, level in [("quantile", 0.25), ("percentile", 10)]
    },
    **{
        f"{name}, add-remove, one row": Finding(above(name, 0), [50, 50], [50])
        for name in ("var", "nanvar", "std", "nanstd")
    },
    "nansum, replace, a NaN": Finding(above("nansum", 350), [100] * 4, [100] * 3 + [NAN], 3_000),
    "nanmean, replace, mostly NaN": Finding(
        above("nanmean", 75), [100] + [NAN] * 11, [50] + [NAN] * 11
    ),
    **{
        f"{name}, replace, mostly NaN": Finding(
            above(name, limit), [50, 100] + [NAN] * 38, [50, 50] + [NAN] * 38
        )
        for name, limit in [("nanvar", 400), ("nanstd", 20)]
    },
    "median, 2,982 ties": Finding(median_raises, [75] * 2_982, [75] * 2_981, 100),
    **{
        f"{name}, replace": Finding(leans_right(name), [0] * 3 + [1] * 4, [0] * 4 + [1] * 3, 2_000)
        for name in ("histogram", "histogram2d", "histogramdd")
    },
    "histogram, add-remove, weights": Finding(weighted, [0, 1], [0]),
    "KMeans, replace, labels_": Finding(
        lambda rows: len(set(k_means(rows).labels_)) == 2, [LOW, LOW, HIGH], [LOW] * 3
    ),
    "KMeans, replace, an empty cluster": Finding(
        has_unmoved_centre, [LOW] * 3, [LOW, LOW, HIGH], 500
    ),
    "KMeans, add-remove, an empty cluster": Finding(
        has_unmoved_centre, [LOW] * 2, [LOW, LOW, HIGH], 500
    ),
    "LinearRegression, replace": Finding(
        has_exact_squares, [(1, 50), (10, 50)], [(1, 50), (5, 50)], 600
    ),
    "LinearRegression, add-remove": Finding(has_exact_squares, [(1, 50), (10, 50)], [(1, 50)], 600),
    "LinearRegression, replace, no intercept": Finding(
        lambda rows: abs(regression(rows, fit_intercept=False).coef_[0]) > 300,
        [(1, 50), (1, 50)],
        [(1, 50), (10, 50)],
        500,
    ),
    "LinearRegression, replace, no intercept, out of range": Finding(
        lambda rows: regression(rows, (-1, 1), fit_intercept=False).coef_[0] > 1e4,
        [(1, 50), (1, 1e7)],
        [(1, 50), (1, 50)],
    ),
    **{
        f"{name}, {change}, a rare label": Finding(
            partial(has_three_classes, name, **options), [0, 1, 2], other, 100
        )
        for name, options in [
            ("LogisticRegression", {"data_norm": 1}),
            ("GaussianNB", {"bounds": (0, 1)}),
        ]
        for change, other in [("add-remove", [0, 1]), ("replace", [0, 1, 1])]
    },
    "LogisticRegression, add-remove, n_iter_": Finding(
        takes_six_steps, [(0.5, 0), *ALL_LABELS], ALL_LABELS, 40_000
    ),
    "StandardScaler, add-remove": Finding(
        lambda x: fitted("StandardScaler", column(x), bounds=(50, 100)).n_samples_seen_ == 3,
        [50] * 3,
        [50] * 2,
        100,
    ),
    "PCA, add-remove": Finding(
        lambda x: fitted("PCA", column(x), bounds=(50, 100), data_norm=50).n_samples_ == 3,
        [50] * 3,
        [50] * 2,
        100,
    ),
    "DecisionTreeClassifier, replace": Finding(
        partial(tree_predicts_0, "DecisionTreeClassifier"), [0, 1], [1, 1], 3_000
    ),
    "RandomForestClassifier, replace": Finding(
        partial(tree_predicts_0, "RandomForestClassifier", n_estimators=1), [0, 1], [1, 1], 3_000
    ),
    "RandomForestClassifier, add-remove": Finding(last_tree_predicts_0, [0, 1, 0], [0, 1], 3_000),
    "RandomForestClassifier, replace, its seeds": Finding(differs_from_refit, [0, 0], [0, 1], 500),
    "OpenDP laplace_threshold, add-remove": Finding(
        lambda labels: "a" in THRESHOLDED(labels), ["a"], [], 5_000, *THRESHOLDED.map(1)
    ),
}


def counts(finding: Finding) -> tuple[int, int]:
    inputs = finding.first, finding.second
    first, second = (sum(bool(finding.event(x)) for _ in range(finding.runs)) for x in inputs)
    return first, second


def epsilon_lower(first_hits: int, second_hits: int, runs: int, delta: float = 0.0) -> float:
    """From a Clopper-Pearson interval for each count."""
    low = binomtest(first_hits, runs).proportion_ci(CONFIDENCE).low
    high = binomtest(second_hits, runs).proportion_ci(CONFIDENCE).high
    return math.log(max((low - delta) / high, 1.0))


def main() -> None:
    names = chosen(FINDINGS, parser_for(__doc__).parse_args().names)
    warnings.simplefilter("ignore")
    print_header("Finding", "Runs an input", "Hits", "Claim", "Lower bound", "Confirmed")
    unconfirmed = []
    for name in names:
        finding = FINDINGS[name]
        first, second = counts(finding)
        bound = epsilon_lower(first, second, finding.runs, finding.delta)
        is_confirmed = bound > finding.epsilon
        hits = f"{first:,} against {second:,}"
        verdict = "yes" if is_confirmed else "NO"
        print_row(name, f"{finding.runs:,}", hits, f"{finding.epsilon:g}", f"{bound:.2f}", verdict)
        unconfirmed += [] if is_confirmed else [name]
    if unconfirmed:
        sys.exit(f"not confirmed: {'; '.join(unconfirmed)}")


if __name__ == "__main__":
    main()
