"""A leak is found whatever type the output has, and a sound twin of that type is left alone."""

import enum
import math
from dataclasses import dataclass

import numpy as np
import pytest

import dpaudit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BITS = dpaudit.Pairs([(0, 1)])


class Side(enum.Enum):
    HEADS = 0
    TAILS = 1


@dataclass
class Release:
    count: int


# How a bit is released, and words of which the event's sentence must hold one.
TYPES = {
    "int": (lambda bit: 7 + bit, ["7", "8"]),
    "bool": (bool, ["the output is"]),
    "float32": (lambda bit: np.float32(bit / 2), ["the output is"]),
    "huge int": (lambda bit: 10**20 + bit, ["modulo", "exact(output)"]),
    "huge float": (lambda bit: [1.7e308, (-1) ** bit * 1.7e308], ["output[1]"]),
    "infinity": (lambda bit: math.inf if bit else 0.0, ["the output is"]),
    "NaN": (lambda bit: math.nan if bit else 1.0, ["the output is"]),
    "None": (lambda bit: None if bit else 1, ["None", "is 1"]),
    "text": (lambda bit: ["cat", "dog"][bit], ["'cat'", "'dog'"]),
    "bytes": (lambda bit: bytes([0, bit]), ["b'", "output[1]"]),
    "array": (lambda bit: np.array([3.0, bit, 3.0]), ["output[1]"]),
    "matrix": (lambda bit: np.array([[0, 0], [bit, 0]]), ["output[1][0]"]),
    "ragged list": (lambda bit: [True] * bit, ["length", "output[0]"]),
    "mixed tuple": (lambda bit: ("n", None, bit), ["output[2]"]),
    "dict value": (lambda bit: {"n": 3, "mean": bit}, ["'mean'"]),
    "dict key": (lambda bit: {"ab"[bit]: 1}, ["'a'", "'b'"]),
    "set": (lambda bit: {17} if bit else set(), ["17", "length", "keys"]),
    "enum": (Side, ["HEADS", "TAILS"]),
    "dataclass": (Release, ["count"]),
    "generator": (lambda bit: (value for value in (0, bit)), ["output[1]"]),
}


def audit(release, loss):
    """Audit randomized response with this true loss, against a claim of 1."""
    keep = 1 / (1 + math.exp(-loss))

    def subject(x, rng):
        return release(x if rng.random() < keep else 1 - x)

    return dpaudit.audit(subject, BITS, 1.0, alpha=1e-6, samples=2500, rng=0)


@pytest.mark.parametrize("name", TYPES)
def test_the_leak_is_found_and_said(name):
    release, words = TYPES[name]
    result = audit(release, loss=2.5)
    witness = result.witness
    assert 1 < result.epsilon_lower <= 2.5
    assert witness.event(release(witness.first))
    assert not witness.event(release(witness.second))
    assert any(word in str(witness.event) for word in words), str(witness.event)


@pytest.mark.parametrize("name", TYPES)
def test_the_sound_twin_is_not_accused(name):
    assert 0.3 < audit(TYPES[name][0], loss=1.0).epsilon_lower <= 1


@pytest.mark.parametrize(
    "constant", [0, None, "", [], {}, math.nan, math.inf, np.zeros(0), np.zeros((0, 3))], ids=repr
)
def test_a_constant_leaks_nothing(constant):
    result = dpaudit.audit(lambda x, rng: constant, BITS, 0.0, alpha=1e-6, samples=500, rng=0)
    assert not result.violated
    assert result.epsilon_lower == 0


def test_integer_vectors_that_go_below_zero_on_one_input_only():
    result = dpaudit.audit(
        lambda x, rng: x + rng.integers(-1, 2, size=3), BITS, 1.0, samples=4000, rng=0
    )
    assert result.violated
