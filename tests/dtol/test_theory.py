"""Every expected value here was worked out on paper."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import dtol
from dtol import theory

# K = 5, gaps 0.1, 0.15, 0.2 and 0.8.
MEANS = [0.2, 0.1, 0.25, 0.3, 0.9]
LN5 = math.log(5)


def test_gaps_are_measured_from_the_best_action_wherever_it_stands():
    assert theory.gaps(MEANS) == pytest.approx([0.1, 0, 0.15, 0.2, 0.8])
    assert theory.smallest_gap(MEANS) == pytest.approx(0.1)
    assert theory.smallest_gap([0.5, 0.5, 0.75]) == 0.25


def test_a_gap_on_a_bracket_edge_opens_that_bracket_despite_rounding():
    assert 0.3 - 0.1 < 2 * (0.2 - 0.1)
    assert theory.brackets(MEANS) == {1: [0, 2], 2: [3], 4: [4]}
    assert theory.brackets([0.1, 0.2, 0.2999999]) == {1: [1, 2]}


@pytest.mark.parametrize(
    ("rate", "arguments", "expected"),
    [
        (theory.nonprivate_rate, (), 10 * LN5),
        (theory.upper_bound, (0.5, 100), 10 * LN5 + 2 * LN5 * math.log(100)),
        (theory.lower_bound, (0.5,), 10 * LN5),
        (theory.lower_bound, (0.01,), 100 * LN5),
        (theory.bracket_bound, (1.0,), 10 * LN5),
        (theory.bracket_bound, (0.5,), 10 * LN5 + 2),
        (theory.bracket_bound, (0.2,), 10 * LN5 + 5),  # the bracket that starts at ε is out
        (theory.bracket_bound, (0.01,), 10 * LN5 + 100 * (3 + math.log(2))),
        (theory.worst_case_rate, (0.5, 100), 10 * math.sqrt(LN5) + 2 * LN5 * math.log(100)),
        (theory.resampling_rate, (0.5,), 10 * LN5 + 2 * LN5**2),
        (theory.deterministic_rate, (0.5,), 2 * LN5),
        (theory.additive_rate, (0.5,), 12 * LN5),
    ],
)
def test_rates(rate, arguments, expected):
    assert rate(MEANS, *arguments) == pytest.approx(expected)


def test_sufficient_rounds_take_the_slower_of_sampling_and_privacy():
    expected = LN5 * np.array([100, np.inf, 1 / 0.0225, 25, 6.25])
    assert theory.sufficient_rounds(MEANS, 0.2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("noise", "law"),
    [("laplace", stats.laplace), ("exponential", stats.expon), ("gumbel", stats.gumbel_r)],
)
@pytest.mark.parametrize("n_actions", [2, 7])
def test_the_closed_form_holds_the_expected_maximum(noise, law, n_actions):
    x = np.linspace(-30, 40, 140_001)
    expected_maximum = 40 - integrate.trapezoid(law.cdf(x) ** n_actions, x)
    expected = 2 / math.log(2) * 3.0 * (expected_maximum - law.mean())
    assert theory.small_epsilon_regret(n_actions, 3.0, noise) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("noise", ["laplace", "exponential", "gumbel"])
@pytest.mark.parametrize("n_groups", [2, 12])
def test_for_small_epsilon_exact_regret_is_the_closed_form_whatever_the_gaps(noise, n_groups):
    # The sum over epochs wobbles around the integral with log2 ε, so average over one period.
    learners = [dtol.RNMFTNL(epsilon=1e-6 * 2 ** (step / 4), noise=noise) for step in range(4)]
    doubling = dtol.doubling_gaps(n_groups, 0.5 / 2 ** (n_groups - 1))
    for means in (doubling, dtol.equal_gaps(len(doubling), 0.5)):
        ratios = [
            dtol.expected_regret(learner, dtol.Constant(means), 2**45 - 1)
            / theory.small_epsilon_regret(len(means), learner.scale, noise)
            for learner in learners
        ]
        assert np.mean(ratios) == pytest.approx(1, rel=1e-4)


def test_for_small_epsilon_simulated_bernoulli_regret_is_the_closed_form():
    learner, losses = dtol.RNMFTNL(epsilon=1e-6), dtol.Bernoulli(dtol.doubling_gaps(4, 1 / 16))
    run = dtol.simulate(learner, losses, 2**45 - 1, n_replicas=2000, rng=0)
    # A correct sampler is 4 standard errors away with probability 6e-5.
    assert abs(run.regret - theory.small_epsilon_regret(17, 2e6)) < 4 * run.standard_error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.gaps([0.5]), "two actions"),
        (lambda: theory.gaps([0.5, 1.5]), "1.5"),
        (lambda: theory.gaps([0.5, math.nan]), "nan"),
        (lambda: theory.smallest_gap([0.5, 0.5]), "no gap"),
        (lambda: theory.lower_bound(MEANS, 0), "epsilon"),
        (lambda: theory.upper_bound(MEANS, 1, 0), "horizon"),
        (lambda: theory.small_epsilon_regret(2, 1.0, "normal"), "normal"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
