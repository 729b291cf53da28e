"""Two spellings that differ on rare values alone: a NaN, a lone cell or a rounded fraction."""

import heapq
import math
from fractions import Fraction

import numpy as np
import pytest

from dpaudit import Vectors


def rarely_nan(z):
    return np.sqrt((z - 0.61) ** 2 - 1e-8)


def heap_or_sort(z):
    keys = [1.0, rarely_nan(z) + 2, 0.0]
    least = heapq.nsmallest(1, range(3), key=keys.__getitem__)
    return least != sorted(range(3), key=keys.__getitem__)[:1]


def equal_or_identical(z):
    value = float(rarely_nan(z))
    return ([float(value)] == [value]) != bool(value == value)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("differ", "rare"),
    [
        (heap_or_sort, 0.61),
        (equal_or_identical, 0.61),
        (lambda z: np.hypot.reduce(np.array([z + 30])) != z + 30, -31.0),
    ],
)
def test_rare_noise_parts_them(differ, rare, bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), 1e-9 * x[0] * differ(rng.laplace()) + 0.0

    assert [bool(differ(z)) for z in (0.0, rare)] == [False, True]
    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_fraction_is_compared_unrounded(bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), int(float(x[0]) >= Fraction(1, 3)) - int(x[0] >= 1 / 3)

    assert subject(np.array([1 / 3]), np.random.default_rng(0))[1] == -1
    assert bound(subject, Vectors(1))[0] == math.inf
