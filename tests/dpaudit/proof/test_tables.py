"""pandas holds symbols as objects. What it then does otherwise is modelled, or ends the run."""

import math
from collections import deque
from fractions import Fraction
from functools import partial
from operator import call, itemgetter

import numpy as np
import pandas as pd
import pytest

from dpaudit import Pairs, Vectors


def hill(x):
    """1 at one point that no plain run aims at, and 0 a little away."""
    return np.exp(-1e8 * (np.sin(x) - 0.61) ** 2)


def written_from_a_series(cells):
    np.add(cells, pd.Series([0.0]), out=(total := np.zeros(1)))
    return total[0]


def scaled_by_a_series(cells):
    first, kept = cells[0], cells
    cells *= pd.Series([2.0])
    return kept[0] - first


def seen_through_a_frame(wrap):
    def leak(cells):
        first = cells[0]
        frame = pd.DataFrame(wrap(cells), copy=False)
        cells *= 2
        return frame.iloc[0, 0] - first

    return leak


def summed_within_map(cells):
    totals = map(partial(pd.DataFrame.sum, numeric_only=True), [pd.DataFrame(cells)])
    return sum(map(pd.Series.sum, totals))


def summed_after_a_store(cells):
    frame = pd.DataFrame({"base": [0.0]})
    frame["extra"] = cells
    return frame.sum(axis=1, numeric_only=True).iloc[0]


def summed_by_assign(cells):
    frame = pd.DataFrame({"a": cells, "b": [0.0]})
    return frame.assign(total=partial(pd.DataFrame.sum, axis=1, numeric_only=True))["total"].iloc[0]


def summed_by_a_nested_partial(cells):
    total = partial(call, partial(pd.DataFrame.sum, axis=1, numeric_only=True))
    return pd.DataFrame({"a": cells, "b": [0.0]}).assign(total=total)["total"].iloc[0]


def summed_from_labels(cells):
    frame = pd.Series([0.0], index=[cells[0]]).reset_index()
    return frame.sum(axis=1, numeric_only=True).iloc[0]


@pytest.mark.parametrize(
    "leak",
    [
        written_from_a_series,
        scaled_by_a_series,
        seen_through_a_frame(lambda cells: cells),
        seen_through_a_frame(lambda cells: {"a": cells}),
        summed_within_map,
        summed_after_a_store,
        summed_by_assign,
        summed_by_a_nested_partial,
        summed_from_labels,
    ],
)
def test_a_table_loses_no_symbol(leak, bound):
    assert leak(np.ones(1)) == 1
    value, _ = bound(lambda x, rng: x[0] + rng.laplace() + 100 * leak(hill(x)), Vectors(1))
    assert value > 2


@pytest.mark.parametrize("one", [Fraction(1), np.array([1.0], dtype=object)])
def test_other_objects_are_not_taken_for_floats(one, bound):
    def subject(x, rng):
        deque(map(np.divide, [one], [np.maximum(0.5 - hill(x), 0)]), 0)
        return x[0] + rng.laplace()

    with pytest.raises(ZeroDivisionError):
        subject(np.arcsin([0.61]), np.random.default_rng(0))
    assert bound(subject, Vectors(1))[0] == math.inf


def stored_as_a_column(y):
    frame = pd.DataFrame({"name": ["a", "b"]})
    frame["count"] = y
    return frame.assign(twice=lambda own: 2 * own["count"]).round()


@pytest.mark.parametrize(
    "process",
    [
        lambda y: pd.Series(y).clip(lower=0).round(),
        lambda y: pd.Series(y).map(abs).apply(math.tanh).map(lambda v: v + 1).round(2),
        stored_as_a_column,
        lambda y: pd.DataFrame({"name": ["a", "b"], "share": [0.25, 0.75], "count": y}).round(1),
    ],
)
def test_noisy_columns_may_be_rounded(process, bound):
    value, reason = bound(lambda x, rng: process(x + rng.laplace(size=2)), Vectors(2))
    assert value == pytest.approx(1), reason


def grouped(bit):
    """Groups of one length make two axes, though the odd group is not returned."""
    return np.array([[1, 2], [3, 4], [5, 6][: 1 + bit]], dtype=object)[:2]


def with_true(bit):
    axes = [pd.Index([label], dtype=object) for label in (True, 1)]
    return pd.DataFrame([[1.0]], axes[bit], axes[1 - bit])


@pytest.mark.parametrize(
    "release",
    [
        grouped,
        with_true,
        lambda bit: pd.Series([1.0], pd.CategoricalIndex(["a"], ordered=bool(bit))),
    ],
)
def test_the_axes_of_an_output_are_read_in_full(release, bound):
    def subject(bit, rng):
        return bit + rng.laplace(), release(bit % 2)

    assert bound(subject, Pairs([(0, 2)]))[0] == pytest.approx(2)
    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


class Shift:
    def __call__(self, value, by=1):
        return value + by


@pytest.mark.parametrize(
    "process",
    [
        lambda y: pd.Series(y).apply(Shift()),
        lambda y: pd.Series(y).map(partial(Shift(), by=2)),
        lambda y: pd.DataFrame({"a": y}).assign(b=itemgetter("a")),
        lambda y: pd.Series(y, name="a").to_frame().assign(b="text").drop(columns="b").head(1),
    ],
)
def test_a_table_takes_ordinary_callables_and_loses_columns(process, bound):
    value, reason = bound(lambda x, rng: process(x + rng.laplace(size=2)), Vectors(2))
    assert value == pytest.approx(1), reason


def window(x):
    """Like `hill`, and with no square at whose zero a plain run would aim."""
    return (np.tanh(1e5 * (x - 0.6099)) - np.tanh(1e5 * (x - 0.6101))) / 2


def outcome(tell, value):
    try:
        return repr(tell(np.float64(value)))
    except ZeroDivisionError:
        return "raises"


def by_a_key(h):
    try:
        return pd.Series([1.0])[np.maximum(0.5 - h, 0)]
    except KeyError:
        return 0.0


@pytest.mark.parametrize(
    "tell",
    [
        lambda h: pd.Series([0.0]).equals(pd.Series([np.maximum(0.5 - h, 0)])),
        lambda h: pd.Series([1]).get(np.maximum(0.5 - h, 0)),
        by_a_key,
        lambda h: pd.Series([1, max(0, h - 0.5)]).tolist()[0],
        lambda h: pd.DataFrame({"a": [1], "b": [max(0, h - 0.5)]}).iloc[0]["a"],
        lambda h: pd.Series([0.0, h - 0.5]).map(lambda v: max(0, v)).tolist()[0],
        lambda h: pd.Series([1, -int(h > 0.5)]).clip(lower=-0.5).tolist()[0],
        lambda h: (pd.Series([1, 1]) % np.array([1, (h < 0.5).astype(int)])).tolist()[0],
        lambda h: np.floor_divide(pd.Series([1, 1]), np.array([1, (h < 0.5).astype(int)])).iloc[0],
        lambda h: [1 / pd.Series([np.maximum(0.5 - h, 0)]).tolist()[0], 0][1],
    ],
)
def test_what_pandas_does_by_the_type_of_a_number_is_refused(tell, bound):
    assert outcome(tell, 0) != outcome(tell, 1)

    def subject(x, rng):
        return x[0] + rng.laplace(), tell(window(x[0]))

    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_floor_under_a_sum_of_a_table_tells_by_its_type(bound):
    def subject(x, rng):
        error = ((pd.Series(x) - [2.0, 3.0, 7.0]) ** 2).sum()
        return max(error, 0.01) + rng.laplace(scale=200)

    outputs = [subject(np.array([first, 3, 7]), np.random.default_rng(0)) for first in (2.0, 2.5)]
    assert list(map(type, outputs)) == [float, np.float64]
    assert bound(subject, Vectors(3))[0] == math.inf
