"""A stored witness accuses only under the size and the options of today's claim."""

from types import SimpleNamespace

import numpy as np
import pytest

import dpaudit
from dpaudit.auditing import retest
from dpaudit.events.event import Interval
from dpaudit.outputs.parts import Part
from dpaudit.running import plan, runner

BITS, LOSSES = dpaudit.Pairs([(0.0, 1.0)]), dpaudit.LossSequences(2, 15)
SHORT = dpaudit.Witness(np.array([[1.0, 0.0]]), np.zeros((1, 2)), Interval(Part(), 0.5, None))
OPTIONS = {"samples": 20_000, "alpha": 1e-4, "rng": 0}


def noisy(statistic, scale):
    def subject(losses, rng, size):
        return statistic(losses[:, 0]) + rng.laplace(scale=scale, size=size)

    return dpaudit.batched(subject)


def stored(subject):
    return dpaudit.audit(subject, LOSSES, 1.0, stored=SHORT, **OPTIONS)


def replayed(subject):
    return retest(subject, LOSSES, SHORT, 1.0, **OPTIONS)


@pytest.mark.parametrize("test", [stored, replayed])
def test_a_short_witness_does_not_accuse_a_subject_calibrated_to_the_horizon(test):
    assert not test(noisy(np.mean, 1 / 15)).violated


@pytest.mark.parametrize("test", [stored, replayed])
def test_a_short_witness_is_reported_once_the_claim_falls_at_full_size(test):
    result = test(noisy(np.sum, 0.2))
    assert result.violated
    assert result.from_stored
    assert len(result.witness.first) == 1


@pytest.mark.parametrize("test", [stored, replayed])
def test_a_leak_is_still_found_where_the_short_event_says_nothing_at_full_size(test):
    assert test(noisy(np.mean, 0.01)).violated


def test_a_witness_on_float_bits_needs_that_option():
    subject = dpaudit.batched(lambda x, rng, size: x + rng.laplace(size=size))
    found = dpaudit.audit(subject, BITS, 1.0, float_bits=True, **OPTIONS)
    assert found.violated
    assert not dpaudit.audit(subject, BITS, 1.0, stored=found.witness, **OPTIONS).violated
    assert dpaudit.audit(
        subject, BITS, 1.0, stored=found.witness, float_bits=True, **OPTIONS
    ).from_stored
    assert dpaudit.audit(subject, BITS, 1.0, event=found.witness.event, **OPTIONS).float_bits


@pytest.mark.parametrize("witnesses", [1, 3])
def test_witnesses_of_a_mended_leak_leave_time_to_find_a_new_one(monkeypatch, witnesses):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (plan, runner):
        monkeypatch.setattr(module, "time", clock)

    def subject(x, rng):
        clock.now += 0.01
        return x + rng.laplace(scale=1.0 if x < 5 else 0.1)

    pairs = dpaudit.Pairs([(0, 1), (5, 6)])
    old = [dpaudit.Witness(1, 0, Interval(Part(), 1 + i / 10, None)) for i in range(witnesses)]
    options = {**OPTIONS, "samples": 10**9, "seconds": 20}
    result = dpaudit.audit(subject, pairs, 1.0, stored=old, **options)
    assert result.violated
    assert not result.from_stored
    assert result.counts.runs > result.samples / 8


def test_a_given_event_that_has_no_hash_can_be_stored():
    def subject(x, rng):
        return {"count": x}

    found = dpaudit.audit(subject, BITS, 1.0, event=[{"count": 1.0}], samples=1000, rng=0)
    assert dpaudit.audit(subject, BITS, 1.0, stored=found.witness, samples=1000, rng=0).from_stored
