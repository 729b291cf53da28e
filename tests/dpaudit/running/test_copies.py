"""Copies of a subject must not replay one another, and honest ones must not be accused."""

import functools
import itertools
import random
import sys
import types

import numpy as np
import pytest
from scipy import stats

from dpaudit.running.fingerprints import DECISIVE_BITS, Fingerprint, FingerprintPlan
from dpaudit.subjects.generators import reseed_carried


def in_closure():
    own = np.random.default_rng(0)
    return lambda: own.random()


def in_default():
    return lambda own=random.Random(0): own.random()  # noqa: B008


def in_attribute():
    class Subject:
        def __init__(self):
            self.parts = {"noise": [np.random.RandomState(0)]}

        def __call__(self):
            return self.parts["noise"][0].rand()

    return Subject()


def in_class():
    class Subject:
        own = np.random.Generator(np.random.Philox(0))

        def draw(self):
            return self.own.random()

    return Subject().draw


def in_frozen_distribution():
    law = stats.laplace()
    law.random_state = 0
    return functools.partial(law.rvs)


def in_module(code):
    library = types.ModuleType("seeded_library")
    source = "import numpy\nOWN = numpy.random.default_rng(0)\ndef draw(): return OWN.random()"
    exec(source, vars(library))
    sys.modules["seeded_library"] = library
    scope = {"library": library, "np": np}
    exec(code, scope)
    return scope["subject"]


CARRIERS = {
    "closure": in_closure,
    "default": in_default,
    "attribute": in_attribute,
    "class": in_class,
    "scipy": in_frozen_distribution,
    "module": lambda: in_module("def subject(): return [library.draw() for _ in 'x'][0]"),
    "late import": lambda: in_module(
        "def subject():\n from seeded_library import draw\n return draw()"
    ),
    "global": lambda: in_module("np.random.seed(0)\ndef subject(): return np.random.laplace()"),
}


@pytest.mark.parametrize("make", CARRIERS.values(), ids=CARRIERS)
def test_a_carried_generator_is_reseeded(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "seeded_library", None)
    assert make()() == make()()
    draws = set()
    for _ in range(2):
        subject = make()
        reseed_carried(subject)
        draws.add(subject())
    assert len(draws) == 2


def test_a_generator_that_the_subject_never_names_is_left_alone():
    scope = {"bystander": np.random.default_rng(0)}
    exec("def subject(x, rng): return x + rng.random()", scope)
    reseed_carried(scope["subject"])
    assert scope["bystander"].random() == np.random.default_rng(0).random()


def fingerprint(draw, most_runs=2048):
    def probe(_, seed, size):
        rng = np.random.default_rng(seed)
        return [repr(draw(rng)).encode() for _ in range(size)]

    return FingerprintPlan(probe, 64, most_runs).take(None)


def coin(seed, heads):
    own = random.Random(seed)
    return lambda rng: own.random() < heads


@pytest.mark.parametrize("draw", [lambda rng: rng.random(), lambda rng: 7])
def test_a_subject_without_noise_of_its_own_costs_one_pair_of_blocks(draw):
    taken = fingerprint(draw)
    assert (taken.runs, taken.bits) == (128, 0)
    assert not taken.is_replayed_by(fingerprint(draw))


@pytest.mark.parametrize("heads", [0.5, 0.75, 0.95])
def test_a_replayed_coin_is_caught_and_independent_ones_are_not(heads):
    first = fingerprint(coin(0, heads))
    assert first.is_replayed_by(fingerprint(coin(0, heads)))
    assert not any(first.is_replayed_by(fingerprint(coin(seed, heads))) for seed in range(1, 50))


def test_a_shared_buffer_is_caught_though_it_runs_out():
    def buffered(seed):
        stream = itertools.chain(range(40), iter(random.Random(seed).random, None))
        return lambda rng: next(stream)

    assert fingerprint(buffered(1)).is_replayed_by(fingerprint(buffered(2)))


@pytest.mark.parametrize("heads", [0.5, 0.7, 0.9, 0.99])
@pytest.mark.parametrize("bits", [1, 2, 3, 4])
def test_the_chance_of_a_false_match_halves_with_each_bit(heads, bits, monkeypatch):
    """Summed over all outcomes of two independent copies, with blocks of two runs."""
    monkeypatch.setattr("dpaudit.running.fingerprints.DECISIVE_BITS", bits)
    outcomes = {}
    for flips in itertools.product([b"h", b"t"], repeat=4):
        taken = Fingerprint(flips, 2 * (flips[0] != flips[2], flips[1] != flips[3]))
        outcomes[taken] = heads ** flips.count(b"h") * (1 - heads) ** flips.count(b"t")
    accused = sum(
        outcomes[one] * outcomes[other]
        for one, other in itertools.product(outcomes, repeat=2)
        if one.is_replayed_by(other)
    )
    assert 0 < accused <= 2.0**-bits
    assert 2.0**-DECISIVE_BITS < 1e-9
