"""Noise that does not come from `rng`, generators in outputs, and calls that never return."""

import functools
import pickle
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import dpaudit
from dpaudit.running import plan
from dpaudit.subjects.functions import as_called
from dpaudit.subjects.generators import reseed_carried

BITS = dpaudit.Pairs([(0, 1)])
HELD = np.random.default_rng(0)


def audit(subject, neighbours=BITS, **options):
    defaults = {"alpha": 1e-4, "samples": 1500, "rng": 0}
    return dpaudit.audit(subject, neighbours, 1.0, **(defaults | options))


@pytest.mark.parametrize(
    ("function", "gets"),
    [
        (lambda x: None, None),
        (lambda x, epsilon=0.5: epsilon, 0.5),
        (lambda x, bounds=None, **more: bounds, None),
        (lambda x, source: source, "rng"),
        (lambda x, random_state=None: random_state, "rng"),
        (lambda x, gender=None: gender, None),
        (lambda x, state=None: state, None),
        (lambda x, is_random=False: is_random, False),
        (lambda x, noise_gen=None: noise_gen, "rng"),
        (lambda x, max_gen=3: max_gen, 3),
        (lambda x, noise_seed=0: noise_seed, "rng"),
        (lambda x, source=np.random: source, "rng"),
        (lambda x, add_random=0: add_random, 0),
        (functools.partial(lambda x, rng: rng, rng=0), 0),
        (lambda x, *, rng: rng, "rng"),
        (lambda x, scale=1, rng=None: rng, "rng"),
        (functools.partial(lambda x, scale, rng: rng, scale=1), "rng"),
        (lambda *arguments: arguments[1], "rng"),
    ],
)
def test_a_function_gets_the_generator_only_where_it_asks_for_one(function, gets):
    assert as_called(function)(0, "rng") == gets


def global_states():
    return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002


def test_a_function_of_x_alone_repeats_with_the_seed_and_leaves_the_globals_as_they_were():
    def subject(x, scale=0.25):
        return x + np.random.laplace(scale=scale) + random.gauss(0, 0.01)  # noqa: NPY002

    before = global_states()
    result = audit(subject)
    assert result.violated
    assert global_states() == before
    np.random.random()  # noqa: NPY002
    assert audit(subject).counts == result.counts != audit(subject, rng=1).counts
    assert not audit(functools.partial(subject, scale=1.0)).violated


def test_pytorch_is_seeded_if_it_is_imported(monkeypatch):
    source = random.Random()
    generator = SimpleNamespace(
        get_state=source.getstate, set_state=source.setstate, manual_seed=source.seed
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(default_generator=generator))
    subject = dpaudit.batched(lambda x, rng, size: [source.gauss(x, 3) for _ in range(size)])
    before, result = source.getstate(), audit(subject)
    assert source.getstate() == before
    source.random()
    assert audit(subject).counts == result.counts


@pytest.mark.parametrize("held", [np.random.default_rng(0), np.random.SeedSequence(0)])
def test_reseeded_copies_spawn_different_children(held):
    def first_child_draws(copy):
        reseed_carried(copy)
        return np.random.default_rng(copy.spawn(1)[0]).random()

    assert len({first_child_draws(pickle.loads(pickle.dumps(held))) for _ in range(3)}) == 3


def model(x, source):
    return SimpleNamespace(fitted=x + source.laplace(), source=source)


@pytest.mark.parametrize(
    "subject",
    [
        model,
        lambda x, rng: model(x, np.random.RandomState(rng.bit_generator)),
        lambda x, rng: model(x, rng.spawn(1)[0]),
        lambda x, rng: model(x, np.random.RandomState(rng.integers(2**32))),
        lambda x, rng: model(x, HELD),
        lambda x, rng: SimpleNamespace(source=(r := random.Random()), fitted=r.gauss(x, 9)),
    ],
)
def test_an_output_that_holds_the_generator_of_its_noise_never_passes(subject):
    with pytest.raises(dpaudit.SubjectError, match="holds the generator that made its noise"):
        audit(subject, samples=300)


@pytest.mark.parametrize(
    "other", [np.random.default_rng, random.Random, random.SystemRandom, lambda: HELD]
)
def test_an_output_may_hold_a_generator_that_made_none_of_its_noise(other):
    def subject(x, rng):
        return SimpleNamespace(fitted=x + rng.laplace(), source=other())

    assert not audit(subject, samples=300).violated


def test_a_violation_is_reported_though_the_output_holds_its_generator():
    assert audit(lambda x, rng: model(9 * x, rng)).violated


def spin():
    while True:
        try:
            stats.norm.cdf(0)
        except Exception:
            continue


@pytest.mark.parametrize(
    ("hang", "in_a_thread"), [(spin, False), (spin, True), (lambda: time.sleep(1e6), False)]
)
def test_a_call_that_never_returns_ends_a_timed_audit_and_names_its_input(
    hang, in_a_thread, monkeypatch
):
    monkeypatch.setattr(plan, "_LEAST_PATIENCE", 0.2)
    pairs = dpaudit.Pairs([([1, 0], [0, 0])])
    threads = threading.active_count()
    with (
        ThreadPoolExecutor(1) as executor,
        pytest.raises(dpaudit.SubjectError, match=r"did not return .* on the input \[0, 0\]"),
    ):
        audit(
            lambda x, rng: rng.random() if any(x) else hang(),
            pairs,
            seconds=0.2,
            executor=executor if in_a_thread else None,
        )
    assert threading.active_count() <= threads


def test_a_hang_on_the_users_data_does_not_show_it(monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_PATIENCE", 0.2)
    with pytest.raises(dpaudit.SubjectError, match="the first input of this pair") as raised:
        audit(lambda x, rng: spin(), dpaudit.Pairs([(["Ann", "Bo"], ["Bo"])]), seconds=0.2)
    assert "Ann" not in str(raised.value)
