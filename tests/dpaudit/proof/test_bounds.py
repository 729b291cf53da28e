"""Each bound is the subject's true epsilon, or the figure of its usual proof."""

import math
import random
import statistics

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dpaudit
import dtol
from dpaudit import GaussianDP, LossSequences, Pairs, Records, Streams, Vectors

EACH, ONE = Vectors(3, "linf"), Vectors(3)


def noisy_max_as_a_loop(x, rng):
    best, winner = -math.inf, 0
    for i, value in enumerate(x):
        if (noisy := value + rng.laplace(scale=2)) > best:
            best, winner = noisy, i
    return winner


def sparse_vector_with_gap(x, rng):
    threshold = rng.laplace(scale=2)
    for i, value in enumerate(x):
        if (gap := value + rng.laplace(scale=4) - threshold) >= 0:
            return i, gap
    return None


def softmax_by_a_running_sum(x, rng):
    weights = [math.exp(value / 2) for value in x]
    left = random.random() * sum(weights)
    for i, weight in enumerate(weights):
        if (left := left - weight) < 0:
            return i
    raise AssertionError


def softmax(x, rng):
    weights = np.exp(x / 2 - x.max() / 2)
    return rng.choice(3, p=weights / weights.sum())


def inverse_cdf(x, rng):
    u = rng.random() - 0.5
    return x.sum() - 2 * np.sign(u) * np.log(1 - 2 * abs(u))


def redrawn_coin(x, rng):
    while (die := rng.integers(4)) == 3:
        pass
    return die, x[0] + rng.laplace()


def two_sided(rng, rate):
    return rng.geometric(-math.expm1(-rate)) - rng.geometric(-math.expm1(-rate))


def halves_of_a_uniform(x, rng):
    u = rng.random()
    return x[0] + (math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u))


def rounded_response(x, rng):
    bit = int(rng.random() < x[0] / 10)
    return bit if rng.random() < 0.75 else 1 - bit


def clipped_gradients(x, rng):
    clipped = x / np.maximum(1, np.linalg.norm(x, axis=1, keepdims=True) / 0.5)
    return clipped.sum(axis=0) + rng.normal(size=2)


PURE = {
    "noisy max as a loop": (noisy_max_as_a_loop, EACH, 1),
    "one-sided noise": (lambda x, rng: (x + rng.exponential(size=3)).argmax(), EACH, 2),
    "sparse vector with its gap": (sparse_vector_with_gap, Vectors(5, "linf"), 1),
    "softmax": (softmax, EACH, 1),
    "softmax by a running sum": (softmax_by_a_running_sum, EACH, 1),
    "a counter, l1": (lambda x, rng: (x + rng.laplace(size=3)).cumsum(), ONE, 1),
    "a counter, l2": (lambda x, rng: (x + rng.laplace(size=3)).cumsum(), Vectors(3, "l2"), 3**0.5),
    "a clip of each": (lambda x, rng: x.clip(0, 0.5).sum() + rng.laplace(), EACH, 1.5),
    "a quartile": (lambda x, rng: np.percentile(x, 25) + rng.laplace(), EACH, 1),
    "quartiles": (lambda x, rng: np.quantile(x, [0.25, 0.75]) + rng.laplace(size=2), EACH, 2),
    "a clip of one": (lambda x, rng: x.clip(0, 5).sum() + rng.laplace(), ONE, 1),
    "every indicator flips": (lambda x, rng: (x > 5).sum() + two_sided(rng, 0.5), ONE, 1.5),
    "a half rounds to even": (lambda x, rng: np.rint(x[0]) + rng.laplace(), ONE, 2),
    "a linear coin": (lambda x, rng: rng.random() < 0.1 + x[0] / 20, ONE, math.log(1.5)),
    "a response": (lambda x, rng: (x[0] > 5) != (rng.random() < 0.25), ONE, math.log(3)),
    "flags": (lambda x, rng: np.append(x + rng.laplace(size=3) > 5, True)[None], ONE, 1),
    "whole counts": (
        lambda x, rng: x.round().astype(int)[0] - two_sided(rng, 0.5),
        Vectors(1, low=-5),
        1,
    ),
    "a floor at 0": (lambda x, rng: [max(0, v + rng.laplace()) for v in x], ONE, 1),
    "post-processing": (lambda x, rng: np.sqrt(x[0] + rng.laplace()), ONE, 1),
    "inverse CDF": (inverse_cdf, ONE, 0.5),
    "its two halves": (halves_of_a_uniform, ONE, 1),
    "a ratio of uniforms": (lambda x, rng: x[0] + np.log(rng.random() / rng.random()), ONE, 1),
    "signed exponentials": (
        lambda x, rng: (x + rng.choice([-2, 2], 3) * rng.exponential(size=3)).argmax(),
        EACH,
        1,
    ),
    "a sign that is not looked at": (
        lambda x, rng: np.maximum(x[0] + np.sign(rng.random() - 0.5) * rng.exponential(), 0),
        ONE,
        1,
    ),
    "a race": (lambda x, rng: rng.exponential(np.exp(-x / 2)).argmin(), EACH, 1),
    "a response to a rounding": (rounded_response, ONE, math.log(1.2)),
    "a median": (lambda x, rng: np.median(x) + rng.laplace(), EACH, 1),
    "an order": (lambda x, rng: np.sort(x)[1] - sorted(x)[0] + rng.laplace(), EACH, 2),
    "a square": (lambda x, rng: x[0] * x[0] + rng.laplace(scale=20), ONE, 1),
    "least squares": (
        lambda x, rng: np.linalg.lstsq(np.eye(4, 3), np.append(x, 0) + rng.laplace(size=4))[0],
        ONE,
        1,
    ),
    "a rejection loop": (redrawn_coin, ONE, 1),
    "a tiny coefficient": (lambda x, rng: 1e-20 * x[0] + rng.laplace(scale=1e-21), ONE, 10),
    "listed pairs": (lambda x, rng: (x + rng.laplace()) ** 2, Pairs([(0, 1), (5, 2)]), 3),
    "records": (lambda x, rng: sum(x) + two_sided(rng, 0.5), Records([0, 1, 3], 2), 1.5),
    "replaced records": (
        lambda x, rng: sum(x) + rng.laplace(),
        Records([-1, 3], 2, change="replace"),
        4,
    ),
}


@pytest.mark.parametrize("name", PURE)
def test_the_bound_is_the_known_epsilon(name, bound):
    subject, relation, epsilon = PURE[name]
    assert bound(subject, relation) == (pytest.approx(epsilon, rel=1e-9), "")


@pytest.mark.parametrize(
    ("subject", "relation", "mu"),
    [
        (lambda x, rng: x + rng.normal(size=3), Vectors(3, "l2"), 1),
        (lambda x, rng: x + rng.normal(size=3), EACH, 3**0.5),
        (lambda x, rng: x.cumsum() + rng.normal(size=2), Vectors(2, "l2"), (1 + 5**0.5) / 2),
        (clipped_gradients, Streams(2, 2, radius=3), 1),
        # Shifting the winner alone would give 2, which many rivals show to be false.
        (lambda x, rng: (x + rng.normal(size=6)).argmax(), Vectors(6, "linf"), 6**0.5),
    ],
)
def test_the_bound_is_the_known_mu(subject, relation, mu, bound):
    assert bound(subject, relation, GaussianDP(1)) == (pytest.approx(mu, rel=1e-9), "")


@pytest.mark.parametrize(
    ("options", "epsilon"),
    [({}, 2), ({"change": "monotone"}, 1), ({"change": "entry"}, 1), ({"rounds": 2}, 4)],
)
def test_each_kind_of_change_has_its_epsilon(options, epsilon, bound):
    assert bound(dtol.RNMFTNL(noise_scale=1), LossSequences(3, 4, **options)) == (epsilon, "")


class Hedge:
    """It keeps its weights on itself."""

    def init(self, n_replicas, n_actions, horizon, rng):
        self.weights = np.ones((n_replicas, n_actions))

    def act(self, state, t, rng):
        edges = (self.weights / self.weights.sum(axis=1, keepdims=True)).cumsum(axis=1)
        return (rng.random((len(edges), 1)) > edges).sum(axis=1)

    def update(self, state, t, actions, losses, rng):
        self.weights = self.weights * np.exp(-losses / 8)


def test_a_round_pays_for_every_later_stage(bound):
    # Too many paths, were they not merged.
    assert bound(Hedge(), LossSequences(2, 14))[0] == pytest.approx(13 / 4)


def test_noise_that_stays_in_the_state_is_not_merged_away(bound):
    assert bound(dtol.TreeAggregation(1.0), LossSequences(2, 4))[0] == pytest.approx(2 / 3)


def test_a_pure_step_composes_with_a_gaussian_one(bound):
    def both(x, rng):
        return x + rng.laplace(), x + rng.normal(scale=2)

    epsilon, _ = bound(both, Pairs([(0, 1)]), dpaudit.claims.claim_of(3, 1e-3))
    assert epsilon == pytest.approx(2.2465, abs=1e-4)  # as dp-accounting gives


def test_a_gaussian_claim_is_not_told_to_claim_a_delta(bound):
    def two_steps(x, rng):
        point = np.clip(x, -1, 1).sum() + rng.normal()
        return (x * point).sum() + rng.normal()

    assert "Clip it" in bound(two_steps, Vectors(2), GaussianDP(2))[1]
    assert "delta" in bound(lambda x, rng: x + rng.normal(), Vectors(1))[1]


def scaled_by(factor):
    return lambda x, rng: x[0] * factor(np.linalg.norm(x[0], 2)) + rng.normal(size=2)


@pytest.mark.parametrize(
    ("factor", "mu"),
    [
        (lambda n: 0.5 / np.maximum(n, 0.5), 1),
        (lambda n: np.minimum(1, 0.5 / n), 1),
        (lambda n: min(1, 0.6 / n), 1.2),
        (lambda n: min(0.5 / n, 0.1), 0.6),
    ],
)
def test_a_clip_to_a_norm_is_proved_however_it_is_spelt(factor, mu, bound):
    assert bound(scaled_by(factor), Streams(2, 1, radius=3), GaussianDP(1))[0] == pytest.approx(mu)


def test_a_quotient_that_may_be_infinite_gets_advice(bound):
    reason = bound(scaled_by(lambda n: 0.5 / n), Streams(2, 1), GaussianDP(1))[1]
    assert "np.maximum(norm, c)" in reason


def test_noise_without_a_rule_is_not_called_no_noise(bound):
    def release(x, rng):
        return x[0] + rng.gamma(shape=1, scale=1) - rng.gamma(1, scale=1)

    assert "hand-made noise" in bound(release, Vectors(1))[1]


def test_a_softmax_that_is_mixed_with_uniform_play_is_proved(bound):
    def mixed(x, rng):
        weights = np.exp(-x / 2)
        return rng.choice(3, p=0.9 * weights / weights.sum() + 0.1 / 3)

    assert bound(mixed, Vectors(3, norm="linf"))[0] <= 1 + 1e-9


def test_a_weighted_logsumexp_moves_as_its_arguments_do(bound):
    def release(x, rng):
        return special.logsumexp(x, b=np.array([0.25, 0.75])) + rng.laplace()

    assert bound(release, Vectors(2, norm="linf"))[0] == pytest.approx(1)


@pytest.mark.parametrize(
    "cast", [lambda a: float(a), lambda a: int(a), lambda a: np.float64(a), lambda a: np.int64(a)]
)
def test_a_constant_among_symbols_can_be_cast(cast, bound):
    def release(x, rng):
        scale = np.concatenate([x, [2.0]])[1:].reshape(())
        return x[0] + rng.laplace() * cast(scale)

    assert bound(release, Vectors(1))[0] == pytest.approx(0.5)


class Exp3OnNoisyLosses:
    """Its weights have no bound, so their softmax may be NaN in floats."""

    def __init__(self, n_actions, rng):
        self.scores, self.rng = np.zeros(n_actions), rng

    def choose(self):
        self.chances = special.softmax(self.scores)
        return self.rng.choice(len(self.scores), p=self.chances)

    def observe(self, action, loss):
        self.scores[action] -= 0.1 * (loss + self.rng.laplace()) / self.chances[action]


def test_an_overflow_that_no_plain_run_meets_does_not_stop_a_proof(bound):
    learner = dpaudit.from_object(Exp3OnNoisyLosses, feedback="bandit")
    assert bound(learner, LossSequences(2, 3)) == (1, "")


@pytest.mark.parametrize(
    "release",
    [
        lambda x, rng: stats.laplace(loc=x.sum(), scale=1).rvs(random_state=rng),
        lambda x, rng: statistics.mean(x) + rng.laplace(scale=0.5),
        lambda x, rng: statistics.fmean(2 * value for value in x) + rng.laplace(),
        lambda x, rng: pd.Series(x).clip(0, 5).sum() + rng.laplace(),
        lambda x, rng: (pd.Series(x) + rng.laplace(size=2)).clip(lower=0),
        lambda x, rng: pd.Series(x).mean() + rng.laplace(scale=0.5),
        lambda x, rng: pd.Series([*x, np.nan]).mean() + rng.laplace(scale=0.5),
    ],
)
def test_the_laws_and_means_of_libraries_are_followed(release, bound):
    assert bound(release, Vectors(2))[0] == pytest.approx(1)


def test_the_advice_fits_raw_data(bound):
    reason = bound(lambda x, rng: np.histogram(x, [0, 5, 10])[0] + rng.laplace(size=2), Vectors(2))[
        1
    ]
    assert reason.startswith("Raw data becomes a plain value")


def test_a_capped_count_of_raw_data_makes_no_branch(bound):
    def release(x, rng):
        return float(min(np.sum(x > 5), 2) + rng.laplace(scale=3))

    assert bound(release, Vectors(3))[0] <= 1


def test_the_weights_of_a_softmax_may_be_a_list(bound):
    def subject(x, rng):
        weights = [math.exp(score / 2) for score in x]
        return rng.choice(3, p=[weight / sum(weights) for weight in weights])

    assert bound(subject, Vectors(3, "linf")) == (pytest.approx(1), "")


class LaplaceRule:
    def select(self, totals, rng):
        totals += rng.laplace(scale=2, size=totals.shape)
        return totals.argmin(axis=1)


def test_an_epoch_learner_is_proved_with_a_users_own_rule(bound):
    value, reason = bound(dtol.EpochLearner(LaplaceRule()), LossSequences(3, 7))
    assert value == pytest.approx(1), reason
