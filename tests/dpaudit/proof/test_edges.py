"""Two spellings that differ on rare values alone: a NaN, a lone cell or a wrong argument."""

import heapq
import math
import numbers
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from dpaudit import Pairs, Vectors, batched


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


def is_whole(value):
    match value:
        case numbers.Integral():
            return True
    return False


@pytest.mark.parametrize(
    "tell", [is_whole, lambda value, check=isinstance: check(value, numbers.Integral)]
)
def test_an_abstract_class_is_not_asked_of_a_symbol(tell, bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), tell(max(0.5, int(np.sin(1000 * x[0]) > 1 - 1e-12)))

    assert subject(np.array([math.pi / 2000]), np.random.default_rng(0))[1]
    assert bound(subject, Vectors(1, high=1.0))[0] == math.inf


@pytest.mark.parametrize(
    ("step", "usual", "refused"),
    [
        (lambda z, v: v.sum(), lambda z: z, lambda z: z.flat),
        (lambda z, v: v + 1, lambda z: z, lambda z: z.flat),
        (lambda z, v: z.fill(v), lambda z: 1.0, lambda z: np.ones(2)),
        (lambda z, v: round(z[0], v), lambda z: 1, lambda z: 1.5),
        (lambda z, v: float(z[0], **v), lambda z: {}, lambda z: {"a": 1}),
        (lambda z, v: v**-1, lambda z: 1, lambda z: pd.Series([(z[0] > 0) + 1, 2]).iloc[0]),
        (
            lambda z, v: 1 / (not isinstance(v, np.floating)),
            lambda z: 1.0,
            lambda z: pd.Series(z).iloc[0],
        ),
        (lambda z, v: (z > 0).sum() % v, lambda z: 2, lambda z: 2**63),
    ],
)
def test_what_numpy_refuses_is_not_followed_on_a_rare_path(step, usual, refused, bound):
    def subject(x, rng):
        z, output = rng.laplace(size=2), x[0]
        value = (usual(z), refused(z))[1 if np.sin(1000 * rng.laplace()) > 1 - 1e-11 else 0]
        with suppress(Exception):
            step(z, value)
            output = x[0] + rng.laplace()
        return output

    with pytest.raises((ArithmeticError, AttributeError, TypeError, ValueError)):
        step(np.ones(2), refused(np.ones(2)))
    assert bound(subject, Vectors(1))[0] == math.inf


class Result(dict):
    __slots__ = ()
    __getattr__ = dict.__getitem__


@batched
def rarely_a_frame(x, rng, size):
    is_shown = x + rng.laplace(size=size) > 14
    if not is_shown.any():
        return np.zeros((size, 2))
    return pd.DataFrame({"shown": is_shown * 1.0, "value": is_shown * 1.0 * x})


@pytest.mark.parametrize(
    "subject", [rarely_a_frame, lambda x, rng: Result(value=x) if x + rng.laplace() > 10 else None]
)
def test_an_error_in_reading_an_output_is_no_output(subject, bound):
    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf
