"""A trace as its user meets it: the ledger, its words and its limits."""

import itertools
import json
import linecache
import math
import multiprocessing
import os
import random
import subprocess
import sys
import time
from dataclasses import fields

import numpy as np
import pytest

import dpaudit
import dtol
from dpaudit.claims import claim_of
from dpaudit.inside.examination import Examination
from dpaudit.inside.tracing import trace_pair, trace_within
from dpaudit.storage.ledgers import ledger_from_json, ledger_to_json
from dpaudit.tracing.intercept import runs
from dpaudit.tracing.isolation import isolated
from dpaudit.tracing.record import calls

pytestmark = pytest.mark.usefixtures("shifts_only")

BIT = dpaudit.Pairs([(0, 1)])
LOSSES = dpaudit.LossSequences(4, 15)


def traced(subject, relation=BIT, epsilon=1.0, **options):
    return dpaudit.trace(subject, relation, epsilon, **{"pairs": 10, "rng": 0, **options})


def source(line):
    return linecache.getline(line.file, line.line).strip()


def noisy(value, scale, rng):
    return value + rng.laplace(scale=scale)


def two_queries(x, rng):
    count = noisy(x, 2, rng)
    total = noisy(3 * x, 2, rng)
    return count, total


def test_a_shared_function_has_a_line_for_each_caller():
    ledger = traced(two_queries)
    assert (ledger.status, ledger.epsilon, ledger.mu, ledger.pairs) == ("over", 2.0, 0.0, 1)
    assert ledger.factor == pytest.approx(2)
    assert [(line.spent, line.moved, line.scale) for line in ledger.lines] == [
        (1.5, 3, 2),
        (0.5, 1, 2),
    ]
    assert {source(line) for line in ledger.lines} == {"return value + rng.laplace(scale=scale)"}
    callers = [linecache.getline(*line.callers[0]).split()[0] for line in ledger.lines]
    assert callers == ["total", "count"]
    text = " ".join(str(ledger).split())
    assert text.startswith("OVER two_queries claims epsilon = 1, but the costliest path spends")
    for words in ("falls short by a factor of 2.", "Laplace noise of scale 2", "called from"):
        assert words in text
    assert "could shrink by a factor of 2." in str(traced(two_queries, epsilon=4.0))


def test_gaussian_noise_gives_mu_and_meets_a_tiny_delta():
    def subject(x, rng):
        return x + rng.normal(scale=5)

    # By the Gaussian's profile, mu = 0.2 has epsilon = 1.107 at delta = 1e-9.
    assert traced(subject, epsilon=1.12, delta=1e-9).status == "within"
    ledger = traced(subject, epsilon=1.09, delta=1e-9)
    assert (ledger.status, ledger.epsilon, ledger.mu) == ("over", 0, pytest.approx(0.2))
    assert (ledger.lines[0].unit, ledger.lines[0].spent) == ("mu", pytest.approx(0.2))
    assert "Gaussian noise cannot pay under a pure claim" in traced(subject).reason


def branching(x, rng):
    if x > 0.5:
        return noisy(x, 1, rng) + noisy(0, 1, rng)
    return noisy(x, 1, rng)


def masking(x, rng):
    is_small = np.array([x]) < 0.5
    return np.where(is_small, 0, np.argmax(rng.laplace(size=50) + x))


def scaling(x, rng):
    noise = rng.laplace(scale=1 + x)
    return x + noise


def clipping(x, rng):
    noise = rng.laplace()
    noise = np.clip(noise, -3, 3)
    return x + noise


def seeding(x, rng):
    own = np.random.default_rng(1)
    return x + own.laplace()


def dividing(x, rng):
    mean = np.float64(0) / x
    return mean + rng.laplace()


def raising(x, rng):
    share = 1 / x
    return noisy(share, 1, rng)


@pytest.mark.parametrize(
    ("subject", "line", "why"),
    [
        (branching, "if x > 0.5:", "has no noise"),
        (masking, "is_small = np.array([x]) < 0.5", "went round the noise"),
        (scaling, "noise = rng.laplace(scale=1 + x)", "scale of the noise depends on the data"),
        (clipping, "noise = np.clip(noise, -3, 3)", "noise"),
        (seeding, "own = np.random.default_rng(1)", "went round the noise"),
        (dividing, "return mean + rng.laplace()", "has no noise"),
        (raising, "share = 1 / x", "One input raises"),
    ],
)
def test_where_nothing_pays_the_ledger_says_why_and_where(subject, line, why):
    ledger = traced(subject)
    assert (ledger.status, ledger.epsilon) == ("over", math.inf)
    assert (source(ledger.lines[0]), ledger.lines[0].spent) == (line, math.inf)
    assert why in ledger.reason


def from_the_system(x, rng):
    noise = random.SystemRandom().gauss(0, 1)
    return x + noise


def hidden_coin(x, rng):
    flip = os.urandom(1)[0] < 128
    return x ^ flip


CALLS = itertools.count()


def counting(x, rng):
    calls = next(CALLS)
    return noisy(x, 1, rng) + calls


def picky(x, rng):
    noise = float.__neg__(rng.laplace())
    return x + noise


@pytest.mark.parametrize(
    ("subject", "start", "why"),
    [
        (from_the_system, "noise =", "out of sight"),
        (hidden_coin, "flip =", "out of sight"),
        (counting, "calls =", "out of sight"),
        (picky, "noise =", "cannot run on traced values"),
    ],
)
def test_an_untraceable_subject_is_never_within(subject, start, why):
    ledger = traced(subject)
    assert (ledger.status, ledger.epsilon) == ("untraceable", math.inf)
    assert why in ledger.reason
    assert source(ledger.lines[0]).startswith(start)


def test_compiled_noise_is_untraceable():
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    laplace = dp.m.make_laplace(
        dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float), 1.0
    )
    ledger = traced(lambda x, rng: laplace(float(x)))
    assert ledger.status == "untraceable"
    assert "compiled" in ledger.reason


def test_a_library_that_the_subject_imports_gets_its_stand_in():
    pytest.importorskip("diffprivlib")
    code = """
import dpaudit
def subject(x, rng):
    from diffprivlib.mechanisms import Laplace
    return Laplace(epsilon=0.5, sensitivity=1).randomise(x)
print(dpaudit.trace(subject, dpaudit.Pairs([(0, 1)]), 1.0, pairs=1).epsilon)
from diffprivlib.mechanisms import Laplace
print(Laplace._laplace_sampler.__module__, type(Laplace(epsilon=1, sensitivity=1)._rng).__name__)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["0.5", "diffprivlib.mechanisms.laplace", "SystemRandom"]


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("name", ["Laplace", "Geometric"])
@pytest.mark.parametrize("form", ["", "Truncated", "Folded"])
def test_diffprivlibs_mechanisms_read_their_epsilon(name, form, seeded):
    mechanism = getattr(pytest.importorskip("diffprivlib.mechanisms"), name + form)
    bounds = {"lower": -1, "upper": 4} if form else {}

    def subject(x, rng):
        seed = int(rng.integers(2**32)) if seeded else None
        return mechanism(epsilon=0.5, sensitivity=1, random_state=seed, **bounds).randomise(x)

    assert traced(subject, pairs=1).epsilon == pytest.approx(0.5)


def test_a_laplace_draw_within_bounds_pays_for_its_normaliser():
    mechanisms = pytest.importorskip("diffprivlib.mechanisms")
    bounded = mechanisms.LaplaceBoundedDomain(epsilon=1, sensitivity=1, lower=0, upper=5)
    ledger = traced(lambda x, rng: bounded.randomise(x))
    # The library solves for the scale at which a value on the bound has exactly this loss.
    assert ledger.epsilon == pytest.approx(1)
    assert 1 / ledger.lines[0].scale < 0.7


def test_a_note_names_the_line_of_the_library():
    tools = pytest.importorskip("diffprivlib.tools")
    ledger = traced(lambda x, rng: tools.sum(np.array([x, 0.5]), bounds=(0, 1)), pairs=1)
    assert ledger.lines[0].file == __file__
    assert "tools" in ledger.lines[0].note
    assert "randomise(" in ledger.lines[0].note


@pytest.mark.parametrize("name", ["Gaussian", "GaussianAnalytic"])
def test_diffprivlibs_gaussian_mechanisms_meet_their_claim(name):
    mechanism = getattr(pytest.importorskip("diffprivlib.mechanisms"), name)(
        epsilon=0.5, delta=1e-6, sensitivity=1
    )
    ledger = traced(lambda x, rng: mechanism.randomise(x), epsilon=0.5001, delta=1e-6, pairs=1)
    assert (ledger.status, ledger.mu) == ("within", pytest.approx(1 / mechanism._scale))


@pytest.mark.parametrize(("scale", "epsilon"), [(2, 1), (1, 2)])
def test_rnm_ftnl_reads_its_loss_on_a_plain_pair_of_full_size(scale, epsilon):
    ledger = traced(dtol.RNMFTNL(noise_scale=scale), LOSSES, pairs=30)
    assert ledger.epsilon == pytest.approx(epsilon, abs=1e-7)
    assert (ledger.pairs, ledger.first.shape) == (30, (15, 4))
    LOSSES.check(ledger.first, ledger.second)
    assert np.count_nonzero(ledger.first.any(axis=1) | ledger.second.any(axis=1)) == 1


def test_a_built_in_learners_lines_do_not_say_where_it_is_installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ledger = dpaudit.trace(dtol.RNMFTNL(epsilon=1), dpaudit.LossSequences(2, 3), 1, pairs=5, rng=0)
    assert f" {os.path.join('dtol', 'learners', 'selection.py')}:" in str(ledger)
    assert os.path.dirname(dtol.__file__) not in str(ledger)


def test_the_dartboard_is_within_its_claim():
    assert 0.5 < traced(dtol.Dartboard(1.0), dpaudit.LossSequences(2, 16)).epsilon <= 1


@pytest.mark.parametrize("subject", [dtol.RNMFTNL(noise_scale=1), dtol.FollowTheLeader()])
def test_a_seed_repeats_a_ledger_and_json_keeps_it(subject):
    ledger = traced(subject, LOSSES, rng=None)
    data = ledger_to_json(ledger)
    assert ledger_to_json(traced(subject, LOSSES, rng=ledger.seed)) == data
    again = ledger_from_json(json.loads(json.dumps(data, allow_nan=False)))
    for field in fields(ledger):
        np.testing.assert_equal(getattr(again, field.name), getattr(ledger, field.name))
    with pytest.raises(ValueError, match="malformed"):
        ledger_from_json({**data, "lines": [{"file": "a"}]})


def sifted(subject, relation, runs):
    def task(_):
        examination = Examination(subject, (), 0, runs=runs)
        return trace_within(examination, relation, claim_of(1.0), sifts=True)

    return isolated(task)


@pytest.mark.parametrize("runs", [1, 10, 400])
def test_a_trace_keeps_to_its_runs(runs):
    calls = multiprocessing.RawValue("i")

    def subject(losses, rng):
        calls.value += 1
        return np.argmax(rng.laplace(size=4) - losses.sum(axis=0))

    found = sifted(subject, LOSSES, runs)
    assert found.runs == calls.value <= runs
    assert (found.ledger.status == "over") == (runs > 1)
    assert [np.ptp(pair.first - pair.second) for pair in found.pairs[:1]] == [2] * (runs > 1)


def test_where_nothing_pays_every_pair_that_is_over_is_a_lead():
    def subject(x, rng):
        return x + rng.laplace() if x < 10 else x

    pairs = dpaudit.Pairs([(0, 1), (10, 11), (2, 3), (20, 21), (4, 7), (5, 6)])
    found = sifted(subject, pairs, 1000)
    assert found.ledger.epsilon == math.inf
    leads = {pair[1:] for pair in found.pairs}
    assert leads >= {(10, 11), (20, 21), (4, 7)}
    assert not leads & {(2, 3), (5, 6)}


def test_one_pair_is_traced_even_if_it_is_short():
    first, second = np.array([[0, 1, 1, 1], [0] * 4]), np.array([[1, 0, 0, 0], [0] * 4])
    ledger = trace_pair(dtol.RNMFTNL(noise_scale=1), LOSSES, first, second, claim_of(1.0)).ledger
    assert (ledger.epsilon, ledger.pairs) == (pytest.approx(2), 1)


def test_a_trace_ends_with_its_time(monkeypatch):
    clock = (tick / 100 for tick in itertools.count()).__next__
    for owner in (time, calls, runs):
        monkeypatch.setattr(owner, "monotonic", clock)
    ledger = traced(dtol.RNMFTNL(1.0), LOSSES, pairs=10**6, seconds=5)
    assert ledger.status == "within"
    assert 1 < ledger.pairs < 100


@pytest.mark.parametrize(
    ("subject", "relation"),
    [
        (dtol.RNMFTNL(1.0), dpaudit.LossSequences(10, 100_000)),
        (lambda x, rng: x + rng.laplace(size=10**10), BIT),
        (lambda x, rng: (x + rng.laplace(size=2_100)).cumsum(), BIT),
        (lambda x, rng: rng.poisson(1, 10**10), BIT),
    ],
)
def test_too_large_a_trace_is_refused(subject, relation):
    with pytest.raises(ValueError, match="0,000"):
        traced(subject, relation)


@pytest.mark.parametrize(
    "options", [{"pairs": 0}, {"pairs": 1.5}, {"seconds": 0}, {"epsilon": None}, {"rng": "a"}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        traced(two_queries, **options)


def test_a_drawn_number_that_is_only_near_the_seed_may_be_released():
    def subject(x, rng):
        seed, label = rng.integers(10**6, size=2)
        own = np.random.default_rng(seed)
        return x + own.laplace(), label

    assert traced(subject, pairs=300).status == "within"
