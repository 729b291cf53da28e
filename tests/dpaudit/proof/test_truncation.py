"""A draw that is held to a range leaves noise that belongs to no path."""

import math

import numpy as np
import pytest

from dpaudit import Pairs, Vectors

mechanisms = pytest.importorskip("diffprivlib.mechanisms")


def within(lower, upper, value=0.0, sensitivity=1):
    options = {"epsilon": 1, "sensitivity": sensitivity, "lower": lower, "upper": upper}
    return mechanisms.LaplaceBoundedDomain(**options).randomise(value)


@pytest.mark.parametrize("ends", [(-1, 2), (0, 2), (-200, 300)])
def test_ranges_that_mirror_each_other_are_not_merged(ends, bound):
    def subject(x, rng):
        lower, upper = ends if abs(x[0] - 0.61) < 1e-3 else (-ends[1], -ends[0])
        return x[0] + rng.laplace(), within(lower, upper)

    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_coin_that_picks_the_range_is_paid_for(bound):
    def subject(bit, rng):
        ends = (0, 2) if rng.random() < [0.01, 0.99][bit] else (-2, 0)
        return bit + rng.laplace(), within(*ends)

    assert bound(subject, Pairs([(0, 1)]))[0] >= 1 + math.log(99) - 1e-9


def test_a_range_may_have_one_end(bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), within(0, math.inf)

    value, reason = bound(subject, Vectors(1))
    assert value == pytest.approx(1), reason


def test_a_value_past_the_end_is_a_float_as_in_the_library(bound):
    def subject(value, rng):
        return value + rng.laplace(), within(0, 5, value, sensitivity=0)

    assert {type(subject(value, np.random.default_rng(0))[1]) for value in (5.0, 6.0)} == {
        np.float64
    }
    assert bound(subject, Pairs([(5.0, 6.0)]))[0] == pytest.approx(1)
