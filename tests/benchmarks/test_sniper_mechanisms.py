"""The benchmark's mechanisms have the laws that their definitions give them."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.sniper_mechanisms import MECHANISMS, all_entry_pairs

RUNS = 100_000
# Each comparison fails by chance with probability below 1e-6.
Z = 5


def draw(name, a, seed=0):
    return MECHANISMS[name].sample(np.asarray(a, dtype=float), np.random.default_rng(seed), RUNS)


def assert_rates(hits, chances):
    assert np.all(np.abs(hits.mean(axis=0) - chances) <= Z * np.sqrt(chances / RUNS))


def largest_loss(law, pairs):
    return max(np.abs(np.log(law(first) / law(second))).max() for first, second in pairs)


def test_the_pairs_are_the_eight_patterns():
    pairs = [["".join(f"{v:.0f}" for v in side) for side in pair] for pair in all_entry_pairs(5)]
    others = ["01111", "21111", "20000", "02222", "22000", "22222", "00000"]
    assert pairs == [*(["11111", other] for other in others), ["11000", "00111"]]


@pytest.mark.parametrize("name", MECHANISMS)
def test_every_input_gives_one_row_a_run(name):
    mechanism = MECHANISMS[name]
    for pair in mechanism.pairs:
        assert np.abs(pair[0] - pair[1]).max() == 1
        assert [len(mechanism.sample(a, np.random.default_rng(0), 7)) for a in pair] == [7, 7]


@pytest.mark.parametrize(
    ("name", "first", "second", "event"),
    [
        ("Laplace", [1], [0], lambda out: out > 1),
        ("TruncatedGeometric", [2], [1], lambda out: out >= 2),
        ("NoisyHist1", [2, 1, 1, 1, 1], [1] * 5, lambda out: out[:, 0] > 2),
        ("ReportNoisyMax2", [1] * 5, [0, 2, 2, 2, 2], lambda out: out == 0),
        ("ReportNoisyMax3", [0] * 5, [1] * 5, lambda out: out < 0),
    ],
)
def test_the_worst_event_has_the_exact_loss(name, first, second, event):
    rng = np.random.default_rng(0)
    sample = MECHANISMS[name].sample
    hits = np.array([event(sample(np.array(a), rng, 1_000_000)).sum() for a in (first, second)])
    error = np.sqrt((1 / hits - 1e-6).sum())
    assert np.log(hits[0] / hits[1]) == pytest.approx(MECHANISMS[name].exact, abs=Z * error)


@pytest.mark.parametrize(
    ("name", "threshold", "threshold_scale", "query_scale"),
    [("SVT1", 0.5, 20, 40), ("SVT2", 1, 20, 40), ("SVT4", 1, 40, 40 / 3)],
)
def test_sparse_vectors_stop_where_quadrature_says(name, threshold, threshold_scale, query_scale):
    shifts = np.linspace(-600, 600, 4801)
    weights = stats.laplace.pdf(shifts, scale=threshold_scale)

    def law(a):
        below = stats.laplace.cdf(threshold + shifts - a[:, None], scale=query_scale)
        running = np.r_[1, below.cumprod(axis=0) @ weights / weights.sum(), 0]
        return -np.diff(running)

    mechanism = MECHANISMS[name]
    assert largest_loss(law, mechanism.pairs) == pytest.approx(mechanism.exact, abs=1e-4)
    a = 10.0 * np.arange(-5, 5)
    answers = draw(name, a)
    belows = (answers == 0).sum(axis=1, keepdims=True)
    assert np.array_equal(answers, np.select([belows > range(10), belows == range(10)], [0, 1], -1))
    assert_rates(belows == range(11), law(a))


@pytest.mark.parametrize(("name", "lean"), [("RAPPOR", 0.0125), ("OneTimeRAPPOR", 0.025)])
def test_rappor_bits_lean_by_what_gives_the_exact_loss(name, lean):
    assert 6 * np.log((0.5 + lean) / (0.5 - lean)) == pytest.approx(
        MECHANISMS[name].exact, abs=1e-4
    )
    assert_rates(draw(name, [1]), 0.5 + np.where(np.isin(range(20), [3, 10, 13]), lean, -lean))


def test_numeric_sparse_vectors_abort_after_their_cutoff():
    a = [-1e6, 1e6, -1e6, 1e6, 1e6, 0, 0, 0, 0, 0]
    nan = [np.nan]
    for name, expected in [
        ("SVT3", [-np.inf, 1, *nan * 8]),
        ("NumericalSVT", [0, 1, 0, 1, *nan * 6]),
        ("SVT34Parallel", [-np.inf, 1, -np.inf, 1, *nan * 6, 0, 1, 0, 1, *[-1] * 6]),
    ]:
        np.testing.assert_array_equal(np.minimum(draw(name, a)[0], 1), expected)
