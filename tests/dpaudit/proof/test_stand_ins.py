"""A stand-in for a sampler is used only where it has that law. Some hold a draw to a range."""

import math

import numpy as np
import pytest

from dpaudit import GaussianDP, Pairs, Vectors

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


def test_permute_and_flip_is_not_a_noisy_max_of_nan(bound):
    def subject(utility, rng):
        return mechanisms.PermuteAndFlip(epsilon=1, sensitivity=1, utility=utility).randomise()

    assert bound(subject, Pairs([([1.0, 0.0], [0.0, 0.0])]))[0] <= 1
    value, reason = bound(subject, Pairs([([5.0, 0.0, math.nan], [0.0, 5.0, math.nan])]))
    assert value == math.inf
    assert "cannot follow" in reason


def test_a_sampler_that_a_subclass_replaces_is_not_passed_over(bound):
    class Upward(mechanisms.LaplaceBoundedDomain):
        _laplace_sampler = staticmethod(np.clip)

    def subject(bit, rng):
        mechanism = [mechanisms.LaplaceBoundedDomain, Upward][bit]
        noise = mechanism(epsilon=1, sensitivity=1, lower=-9, upper=9).randomise(0.0)
        return bit + rng.laplace(), noise

    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


def test_a_method_that_numpy_builds_on_another_is_not_passed_over(bound):
    def subject(x, rng):
        class Clipped(np.random.RandomState):
            def standard_normal(self, size=None):
                return np.clip(super().standard_normal(size), -2.5, 2.5)

        return x[0] + Clipped(rng.integers(2**32)).randn()

    assert bound(subject, Vectors(1), GaussianDP(1))[0] == math.inf
