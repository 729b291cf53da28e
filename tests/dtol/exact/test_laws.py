"""Exact laws on a fixed matrix: reference values, properties, and who is refused."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

import dtol
from dtol.exact import has_exact_law, privacy_loss

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
unit = st.sampled_from([0.0, 1.0]) | st.floats(0, 1)
matrices = arrays(float, st.tuples(st.integers(2, 16), st.integers(2, 5)), elements=unit)
noises = st.sampled_from(["laplace", "exponential", "gumbel"])
scales = st.sampled_from([0.01, 0.3, 1.0, 2.0, 50.0])
epoch_learners = st.one_of(
    st.builds(dtol.RNMFTNL, noise_scale=scales, noise=noises),
    st.builds(dtol.Resampled, noise_scale=scales, noise=noises),
    st.builds(dtol.RandomPrefix, noise_scale=scales),
)
learners = epoch_learners | st.sampled_from(
    [dtol.FollowTheLeader(), dtol.Hedge(), dtol.AdaHedge(), dtol.FollowThePerturbedLeader()]
)

# From 70-digit quadrature. Action 0 loses 1 in every round of the epoch and the others 0
# (`second`), or the reverse in one round (`first`).
REFERENCE = [
    ("laplace", 1, 2, 1, 0.72409041912, 0.27590958088, 0.9648430663),
    ("laplace", 1, 2, 64, 1.8961037828e-26, 2.6462879694e-27, 1.969228341),
    ("laplace", 1, 3, 4, 0.054863398108, 0.0076035609846, 1.976229737),
    ("laplace", 1, 4, 64, 3.1478285456e-28, 4.260122678e-29, 2.0),
    ("laplace", 1, 8, 1, 0.30949721806, 0.046044657939, 1.905337353),
    ("laplace", 1, 32, 64, 3.7033277008e-29, 5.011909033e-30, 2.0),
    ("laplace", 2, 8, 2, 0.125, 0.046044657939, 0.998701987),
    ("laplace", 10, 2, 64, 0.0041603328044, 0.0034892702737, 0.1759024484),
    ("exponential", 1, 3, 1, 0.67723231991, 0.12262648039, 1.708871385),
    ("exponential", 2, 32, 4, 0.011496232537, 0.0042292276011, 1.0),
    ("gumbel", 1, 4, 4, 0.04316453298, 0.0060681655201, 1.961962824),
    ("gumbel", 2, 32, 1, 0.050498800766, 0.019190042281, 0.9675580755),
]


def reversed_round(n_actions, length):
    second = np.zeros((2 * length, n_actions))
    second[:, 0] = 1
    first = second.copy()
    first[length - 1] = 1 - first[length - 1]
    return first, second


@pytest.mark.parametrize("row", REFERENCE, ids=lambda row: "-".join(map(str, row[:4])))
def test_reference_probabilities_and_losses(row):
    noise, scale, n_actions, length, p_first, p_second, log_ratio = row
    learner = dtol.RNMFTNL(noise_scale=scale, noise=noise)
    pair = reversed_round(n_actions, length)
    found = [dtol.action_probabilities(learner, losses)[-1, 0] for losses in pair]
    np.testing.assert_allclose(found, [p_first, p_second], rtol=1e-8)
    assert privacy_loss(learner, *pair) == pytest.approx(log_ratio, rel=1e-8)


def test_privacy_loss_is_right_where_the_probabilities_underflow():
    # Two actions a distance d apart: the one behind wins with probability e^-d (2 + d) / 4.
    expected = 2 + math.log((2 + 8190) / (2 + 8192))
    found = privacy_loss(dtol.RNMFTNL(noise_scale=1), *reversed_round(2, 8192))
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("noise", ["laplace", "exponential", "gumbel"])
def test_many_actions_with_distinct_totals_have_their_exact_ratios(noise):
    # Among thousands of close totals the winning noise is far out, where all three tails are e^-x.
    totals = np.linspace(0, 1, 2000)
    logs = dtol.NoisyLeader(1.0, noise).log_probabilities(totals[None, :])[0]
    np.testing.assert_allclose(np.exp(logs), softmax(-totals), rtol=1e-3)


@quick
@given(learners, matrices, st.data())
def test_relabelling_actions_permutes_the_law(learner, losses, data):
    order = data.draw(st.permutations(range(losses.shape[1])))
    law = dtol.action_probabilities(learner, losses)
    np.testing.assert_allclose(law.sum(axis=1), 1)
    relabelled = dtol.action_probabilities(learner, losses[:, order])
    np.testing.assert_allclose(relabelled, law[:, order], atol=1e-9)


@quick
@given(epoch_learners, matrices)
def test_only_the_previous_epoch_matters(learner, losses):
    stop = 2 ** (len(losses).bit_length() - 1) - 1
    altered = 1 - losses
    altered[stop // 2 : stop] = losses[stop // 2 : stop]
    laws = [dtol.action_probabilities(learner, matrix)[-1] for matrix in (losses, altered)]
    np.testing.assert_array_equal(*laws)


def test_privacy_loss_is_that_of_the_joint_law():
    first = np.random.default_rng(0).random((5, 3))
    second = first.copy()
    second[1] = [1, 0, 0.5]
    learner = dtol.Hedge()
    ratios = np.log(dtol.action_probabilities(learner, first))
    ratios -= np.log(dtol.action_probabilities(learner, second))
    sequences = itertools.product(range(3), repeat=5)
    expected = max(abs(ratios[range(5), sequence].sum()) for sequence in sequences)
    assert privacy_loss(learner, first, second) == pytest.approx(expected)


def test_follow_the_leader_leaks_without_bound_unless_the_leader_stays():
    learner = dtol.FollowTheLeader()
    assert privacy_loss(learner, [[0, 1], [0, 0]], [[1, 0], [0, 0]]) == math.inf
    assert privacy_loss(learner, [[0, 1], [0, 0]], [[0, 0.5], [0, 0]]) == 0


class Softmax:
    def select(self, totals, rng):
        return (rng.gumbel(size=totals.shape) - totals).argmax(axis=1)

    def probabilities(self, totals):
        return softmax(-totals, axis=1)


@pytest.mark.parametrize("window", ["previous-epoch", "resampled", "random-prefix", "all-epochs"])
def test_a_rule_that_gives_its_probabilities_has_an_exact_law(window):
    losses = np.random.default_rng(1).random((9, 3))
    laws = [
        dtol.action_probabilities(dtol.EpochLearner(rule, window=window), losses)
        for rule in (Softmax(), dtol.NoisyLeader(1.0, "gumbel"))
    ]
    np.testing.assert_allclose(*laws, rtol=1e-7)


class Greedy(Softmax):
    def select(self, totals, rng):
        return totals.argmin(axis=1)


class GreedyNoisyLeader(dtol.NoisyLeader):
    select = Greedy.select


@dataclass(frozen=True)
class Stubborn(dtol.RNMFTNL):
    def act(self, state, t, rng):
        return np.zeros_like(state.actions)


class ForgetfulHedge(dtol.Hedge):
    def update(self, state, t, actions, losses, rng):
        return losses


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (dtol.TreeAggregation(epsilon=1), "TreeAggregation"),
        (Stubborn(epsilon=1), "Stubborn"),
        (ForgetfulHedge(), "ForgetfulHedge"),
        (dtol.EpochLearner(Greedy()), "Greedy"),
        (dtol.EpochLearner(GreedyNoisyLeader(1.0)), "GreedyNoisyLeader"),
    ],
)
def test_learners_without_a_known_law_are_refused_by_name(learner, name):
    assert not has_exact_law(learner)
    with pytest.raises(ValueError, match=name):
        dtol.action_probabilities(learner, np.zeros((3, 2)))
    with pytest.raises(ValueError, match=name):
        dtol.expected_regret(learner, dtol.Bernoulli([0.4, 0.5]), horizon=3)


def test_probabilities_that_are_no_distribution_are_refused():
    class Unnormalised(Softmax):
        def probabilities(self, totals):
            return np.exp(-totals)

    with pytest.raises(ValueError, match="must give a distribution"):
        dtol.action_probabilities(dtol.EpochLearner(Unnormalised()), np.zeros((3, 2)))


def test_resampling_a_long_fractional_matrix_names_the_limit():
    first = np.full((8192, 2), 0.5)
    second = first.copy()
    second[5000] = 0
    with pytest.raises(ValueError, match="limit of 2,000"):
        privacy_loss(dtol.Resampled(epsilon=1), first, second)
