"""Python's `max(0, z)` is an `int` or a `float`. No proof may miss what that tells."""

import math

import numpy as np
import pytest

import dpaudit
from dpaudit import Pairs, Vectors
from dpaudit.tracing.symbolic.kinds import OpenKind, result_kind

RELATIONS = [Vectors(2), Pairs([(np.array([0.5, 0.0]), np.array([-0.5, 0.0]))])]


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize(
    "release",
    [
        lambda faint, hidden, noise: (faint + hidden) - faint,
        lambda faint, hidden, noise: np.sum([faint, hidden]) - faint,
        lambda faint, hidden, noise: (faint + hidden + noise) - faint,
        lambda faint, hidden, noise: hidden + 0 * faint,
    ],
)
def test_a_maximum_that_cancels_still_decides_the_type(release, relation, bound):
    def subject(x, rng):
        faint = max(0, x[0] + rng.laplace(scale=0.01))
        return release(faint, max(0, x[1] + rng.laplace()), rng.laplace())

    def kinds(first):
        rng = np.random.default_rng(0)
        return {type(subject(np.array([first, -50]), rng)) for _ in range(20)}

    assert kinds(0.5).isdisjoint(kinds(-0.5))
    assert bound(subject, relation)[0] >= 50


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize(
    "release",
    [
        lambda y: [max(0, v) for v in y],
        lambda y: [min(1, max(0, v)) / 2 for v in y],
        lambda y: max(0, y[0]) / max(1, y[1]),
        lambda y: sum(max(0, v) > 0.5 for v in y),
        lambda y: np.sum([max(0, v) for v in y]),
        lambda y: max(1, y[0]) ** -1,
        lambda y: y * min(1, 1 / y[0]),
        lambda y: np.sum([max(1, np.exp(v)) for v in y]),
    ],
)
def test_a_type_that_noisy_values_decide_costs_nothing_more(release, relation, bound):
    def subject(x, rng):
        return release(x + rng.laplace(size=2))

    assert bound(subject, relation)[0] == pytest.approx(1)


def test_a_bool_that_may_be_numpys_is_not_taken_for_a_number(bound):
    def subject(x, rng):
        flag = max(0, abs(x[0] - 3.21875)) > -1
        return x[0] + rng.laplace(), int(flag + flag)

    told = [subject(np.array([v]), np.random.default_rng(0))[1] for v in (3.21875, 0)]
    assert told == [2, 1]
    assert bound(subject, Vectors(1))[0] == math.inf


def test_an_operator_is_tried_on_each_type():
    either = OpenKind(frozenset({int, np.float64}))
    assert result_kind(lambda a, b: a + b, (either, np.float64)) is np.float64
    assert result_kind(lambda a, b: a / b, (either, int)).options == {float, np.float64}
    assert result_kind(lambda a, b: a < b, (either, int)).options == {bool, np.bool_}


def by_a_coin(x, rng):
    return abs(max(rng.random() - x[0], 0) + rng.laplace())


def by_the_sign_of_an_inverse_cdf(x, rng):
    sign = 4 * max(np.float64((u := rng.random()) > 0.5), 0.5) - 3
    return float(x[0]) + sign * math.log(1 - 2 * abs(u - 0.5))


def by_a_flag(x, rng):
    return abs(max(np.float64(rng.laplace() < 0), float(x[0] > 0.5)) + rng.laplace())


def by_a_clip_within_another(x, rng):
    inner = max(0, x[0] + rng.random() - 1)
    return (max(1, inner + rng.laplace()) + inner) - inner


@pytest.mark.parametrize(
    "subject", [by_a_coin, by_the_sign_of_an_inverse_cdf, by_a_flag, by_a_clip_within_another]
)
def test_a_proof_that_keeps_the_value_need_not_keep_the_winner(subject, bound):
    assert bound(subject, Vectors(1, low=0, high=1))[0] == math.inf


def test_many_clips_are_not_decided_one_by_one(bound):
    def subject(x, rng):
        return [min(9, max(0, count)) for count in x + rng.laplace(size=25)]

    assert bound(subject, Vectors(25))[0] == pytest.approx(1)


@pytest.mark.parametrize("join", [sum, lambda counts: [c / max(sum(counts), 1) for c in counts]])
def test_nor_are_clips_that_are_summed(join, bound):
    def subject(x, rng):
        return join([max(0, count) for count in x + rng.laplace(size=25)])

    assert bound(subject, Vectors(25))[0] == pytest.approx(1)


def test_a_law_has_no_output_for_what_decides_a_type():
    def subject(bit, rng):
        return max(0, bit - 3 + rng.laplace(scale=0.5))

    proof = dpaudit.prove(subject, Pairs([(0, 1)]), 1, rng=0)
    assert (proof.status, proof.lower) == ("refuted", pytest.approx(2))


def edited_through(convert):
    def tell(h, rng):
        array = np.array([value := max(0, h - 0.5)])
        converted = convert(array)
        converted += 100
        return np.round(array.astype(float)[0] - value) + 0.0

    return tell


def either_zero(h, rng):
    return max(0.0 - float(h > 0.5), 0, float(rng.laplace() > 0))


@pytest.mark.parametrize(
    "tell",
    [
        edited_through(lambda array: np.asarray(array, dtype=float)),
        edited_through(lambda array: array.astype(float, copy=False)),
        lambda h, rng: np.array([either_zero(h, rng)]).astype(str),
        lambda h, rng: np.array([either_zero(h, rng)], dtype=object),
        lambda h, rng: np.zeros_like(
            np.maximum(np.ones(1, np.float32), max(0.5 - h, 0.0) + math.exp(-h))
        ),
    ],
)
def test_an_open_type_is_not_taken_for_float64(tell, bound):
    def subject(x, rng):
        window = (np.tanh(1e5 * (x[0] - 0.6099)) - np.tanh(1e5 * (x[0] - 0.6101))) / 2
        return x[0] + rng.laplace(), tell(window, rng)

    assert bound(subject, Vectors(1))[0] == math.inf
