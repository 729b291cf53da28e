"""A caller can tell 0.0 from -0.0, so a proof keeps whatever decides between them."""

import math

import numpy as np
import pandas as pd
import pytest

from dpaudit import Pairs, Vectors
from dpaudit.inside.examination import Examination
from dpaudit.tracing.isolation import isolated
from dpaudit.tracing.record import binding, mirroring, probes


def whole_noise(rng):
    return np.array([rng.geometric(0.5) - rng.geometric(0.5)])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda g: (-g).astype(float), lambda g: -g.astype(float)),
        (lambda g: np.outer(g, [-1]) * 1.0, lambda g: np.outer(g.astype(float), [-1])),
        (lambda g: np.outer(g, [0]) * 1.0, lambda g: np.outer(g, [0.0])),
        (lambda g: -(g - 1.0) + -(1.0 - g), lambda g: -(g - 0.5) + -(0.5 - g)),
        (
            lambda g: np.maximum(-(g * 1.0), np.zeros(1)),
            lambda g: np.maximum(np.zeros(1), -(g * 1.0)),
        ),
    ],
)
def test_equal_values_differ_by_the_steps_that_made_them(one, other, bound):
    def subject(bit, rng):
        return bit + rng.laplace(), [one, other][bit](whole_noise(rng))

    signs = [[np.signbit(f(np.array([g]))).item() for g in (-1, 0, 1)] for f in (one, other)]
    assert signs[0] != signs[1]
    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


@pytest.mark.parametrize(
    "calls",
    [
        [(np.maximum, 0.0), (max, 0.0)],
        [(np.clip, 0.0, 9), (np.clip, np.zeros(1), 9)],
    ],
)
def test_one_line_may_break_a_tie_of_zeros_in_two_ways(calls, bound):
    def subject(bit, rng):
        function, *others = calls[bit]
        return bit + rng.laplace(), np.ravel(function(np.rint(rng.laplace()), *others))

    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


def test_a_sampler_of_no_spread_adds_its_location(bound):
    def subject(bit, rng):
        return bit + rng.laplace(), rng.normal([0.0, -0.0][bit], 0)

    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


def test_stochastic_rounding_tells_the_data_by_its_minus_zero(bound):
    def rounded(x, rng):
        return np.round(0.3 + 0.4 * x + rng.uniform(-0.5, 0.5, 1))

    unit = Vectors(1, low=0, high=1)
    value, reason = bound(rounded, unit)
    assert value == math.inf
    assert "Add 0.0" in reason
    assert bound(lambda x, rng: rounded(x, rng) + 0.0, unit)[0] == pytest.approx(math.log(7 / 3))


@pytest.mark.parametrize(
    "process",
    [
        lambda x, y: y + 0 * (x - 5),
        lambda x, y: np.round(y) + 0.0 + 0 * (x - 5),
        lambda x, y: 0 * y,
        lambda x, y: (kept := np.maximum(np.round(y), 0)) / kept.sum(),
        lambda x, y: np.sign(y) * np.maximum(np.abs(y) - 1, 0),
    ],
)
def test_a_sign_that_noisy_values_decide_costs_nothing_more(process, bound):
    value, reason = bound(lambda x, rng: process(x, x + rng.laplace(size=2)), Vectors(2))
    assert value == pytest.approx(1), reason


def rarely_negative(x):
    return 0.01 - np.tanh(1e6 * (x - 0.61)) + np.tanh(1e6 * (x - 0.6101))


@pytest.mark.parametrize(
    ("zero", "check"),
    [
        (lambda x: np.multiply(rarely_negative(x[0]), np.zeros(1)), mirroring),
        (lambda x: float(x[0] - 9) * max(float(x[0] - 8), 0.0), probes),
    ],
)
def test_a_sign_that_the_model_misses_is_seen(zero, check, bound, monkeypatch):
    def subject(x, rng):
        zero(x)
        return x[0] + rng.laplace()

    monkeypatch.setattr(binding, "_SIGNING", ())
    value, reason = bound(subject, Vectors(1))
    assert value == math.inf
    assert "another on plain numbers" in reason
    monkeypatch.setattr(check, "belies_zero", lambda cell, real: False)
    assert bound(subject, Vectors(1)) == (pytest.approx(1), "")


def test_running_sums_release_each_operand_once():
    def n_pieces(size):
        def task(report):
            examination = Examination(
                lambda x, rng: np.cumsum(np.round(x + rng.laplace(size=size))), [np.zeros(size)], 0
            )
            (leaf,) = examination.tree(np.zeros(size)).leaves
            return len(leaf.path.output)

        return isolated(task)

    assert n_pieces(20) <= 2.2 * n_pieces(10)


def root(y):
    return np.array([np.cbrt(np.rint(y))])


@pytest.mark.parametrize(
    "releases",
    [
        (lambda y: float(-max(0, y)), lambda y: float(-max(0.0, y))),
        (lambda y: root(y)[0] + 0, lambda y: root(y)[0] - 0),
        (lambda y: np.clip(root(y), 0, 1), lambda y: np.minimum(np.maximum(root(y), 0), 1)),
        (lambda y: float(pd.Series([np.rint(y)]).sum()), lambda y: float(np.rint(y))),
        (lambda y: float(pd.Series([np.rint(y)]).mean()), lambda y: float(np.rint(y))),
    ],
)
def test_a_sign_may_hang_on_a_type_or_a_library(releases, bound):
    def subject(bit, rng):
        return (y := bit + rng.laplace()), releases[bit](y)

    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


def test_the_type_that_raw_data_gives_a_zero_shows_in_its_sign(bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), float(-max(np.minimum(x[0] - 5, 0), 0, rng.laplace()))

    assert bound(subject, Vectors(1))[0] == math.inf
