import gc
import importlib
import math
import sys
import textwrap
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import dpaudit
import dtol
from dpaudit import LossSequences, Pairs, Vectors
from dpaudit.tracing.isolation import isolated
from dpaudit.tracing.record import calls, exploring
from dpaudit.tracing.sites import enter
from dpaudit.tracing.stops import Endless
from dpaudit.tracing.symbolic.interpreter import Interpreter

BIT = Pairs([(0, 1)])


def noisy_max(scale):
    return lambda x, rng: (x + rng.laplace(scale=scale, size=len(x))).argmax()


def test_a_proof_has_both_ends_and_the_line_that_spends():
    proof = dpaudit.prove(noisy_max(2 / 0.3), Vectors(3, "linf", high=200), 0.3, rng=0)
    assert proof.status == "proved"
    assert 0.29 < proof.lower <= proof.upper == pytest.approx(0.3)
    assert "rng.laplace" in proof.lines[0].source
    assert proof.plain_runs > 100


@pytest.mark.parametrize(
    ("excess", "status"), [(1.9e-7, "refuted"), (3e-9, "refuted"), (5e-10, "proved")]
)
def test_the_tolerance_is_applied_once(excess, status):
    def release(x, rng):
        return x * (1 + excess) + rng.laplace()

    assert dpaudit.prove(release, Vectors(1), 1.0, rng=0).status == status


def test_with_no_claim_it_measures():
    proof = dpaudit.prove(dtol.RNMFTNL(noise_scale=1), LossSequences(4, 15), rng=0)
    assert proof.status == "measured"
    assert 1.998 < proof.lower <= proof.upper == 2


def test_a_refutation_says_what_noise_would_mend_it():
    proof = dpaudit.prove(noisy_max(1.998), Vectors(3, "linf", low=-30, high=30), 1.0, rng=0)
    assert proof.status == "refuted"
    assert proof.factor == pytest.approx(2 / 1.998)


def test_a_branch_on_raw_data_is_solved_for():
    def narrow(x, rng):
        return x[0] if abs(x[0] - 0.61) < 0.001 else x[0] + rng.laplace()

    proof = dpaudit.prove(narrow, Vectors(1), 1.0, rng=0)
    assert proof.status == "refuted"
    assert min(abs(proof.witness.first[0] - 0.61), abs(proof.witness.second[0] - 0.61)) < 0.001


def test_an_undecided_answer_names_the_line_and_a_way_out(monkeypatch):
    monkeypatch.setattr("dpaudit.inside.looking.DEFAULT_PAIRS", 4)
    monkeypatch.setattr("dpaudit.inside.looking._RUNS_OF_A_TRACE", 10)

    def clipped_by_a_branch(x, rng):
        return (5.0 if x[0] > 5 else x[0]) + rng.laplace()

    proof = dpaudit.prove(clipped_by_a_branch, Vectors(1), 1.0, rng=0)
    assert (proof.status, proof.upper) == ("undecided", math.inf)
    assert "np.clip" in proof.reason
    assert "x[0] > 5" in proof.lines[0].source


def test_listed_pairs_that_no_shift_keeps_are_settled_by_their_laws():
    def response(bit, rng):
        return bit if rng.random() < 0.75 else 1 - bit

    proof = dpaudit.prove(response, BIT, math.log(3), rng=0)
    assert proof.status == "proved"
    assert proof.upper == pytest.approx(math.log(3))


def test_a_subject_that_ignores_its_data_is_inconclusive_unless_that_is_meant():
    relation = LossSequences(2, 1)
    assert dpaudit.prove(dtol.RNMFTNL(1.0), relation, 1.0, rng=0).status == "inconclusive"
    assert dpaudit.prove(dtol.RNMFTNL(1.0), relation, 1.0, ignores_data=True).status == "proved"


def test_a_relation_of_the_users_is_undecided():
    class Close:
        def propose(self, rng):
            yield 0.0, 1.0

        def check(self, first, second):
            assert abs(first - second) <= 1

    proof = dpaudit.prove(lambda x, rng: x + rng.laplace(), Close(), 1.0, rng=0)
    assert proof.status == "undecided"
    assert "can only propose" in proof.reason


def test_too_many_paths_is_an_answer_after_few_runs(monkeypatch):
    monkeypatch.setattr(exploring, "MAX_PATHS", 100)
    monkeypatch.setattr("dpaudit.inside.looking._RUNS_OF_A_TRACE", 10)

    def signs(x, rng):
        return [bool(value > 0) for value in x + rng.laplace(size=30)]

    proof = dpaudit.prove(signs, Vectors(30), 1.0, rng=0)
    assert proof.status == "undecided"
    assert "smaller size" in proof.reason
    assert proof.samples < 100


def test_a_vast_input_is_refused_without_a_run():
    proof = dpaudit.prove(dtol.RNMFTNL(1.0), LossSequences(100, 1000), 1.0, rng=0)
    assert (proof.status, proof.samples) == ("undecided", 0)


def test_a_subject_that_always_raises_is_an_error():
    with pytest.raises(dpaudit.SubjectError, match="ZeroDivisionError"):
        dpaudit.prove(lambda x, rng: 1 / 0, Vectors(1), 1.0, rng=0)


def test_a_callback_of_the_collector_is_no_call_of_the_subjects():
    def collecting(x, rng):
        _ = [[] for _ in range(5_000)]
        return x + rng.laplace()

    def callback(phase, info):
        textwrap.dedent(phase)

    gc.callbacks.append(callback)
    try:
        assert dpaudit.prove(collecting, BIT, 1.0, rng=0).status == "proved"
    finally:
        gc.callbacks.remove(callback)


def test_a_proof_leaves_the_callers_generators_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    dpaudit.prove(lambda x: x + np.random.laplace(), BIT, 1.0, rng=0)  # noqa: NPY002
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


class ExploresThenLeaks:
    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions)), np.zeros(n_replicas, int)

    def act(self, state, t, rng):
        return state[1] if t > 1 else rng.integers(2, size=len(state[1]))

    def update(self, state, t, actions, losses, rng):
        totals = state[0] + losses
        return totals, totals.argmin(axis=1) if t == 1 else state[1]


@pytest.mark.parametrize("relation", [LossSequences(2, 2), Pairs([(np.eye(2), np.tri(2))])])
def test_a_decision_that_no_action_follows_is_no_dependence_on_the_data(relation):
    assert dpaudit.prove(ExploresThenLeaks(), relation, 1.0, rng=0).status == "inconclusive"


flip = iter(())


class Flipping:
    flip = 0.25

    def __call__(self, x, rng):
        return x != (rng.random() < self.flip)


def test_a_global_is_not_taken_for_an_attribute_of_the_same_name():
    assert dpaudit.prove(Flipping(), BIT, 1.1, rng=0).status == "proved"


def test_numbers_beyond_floats_are_undecided():
    def huge(x, rng):
        return (x + rng.laplace()) * 1e300 * 1e300 + x * 1e300 * 1e300

    assert dpaudit.prove(huge, dpaudit.Vectors(1), 1.0, rng=0).status == "undecided"


@pytest.mark.parametrize("look", [dpaudit.prove, dpaudit.trace])
def test_an_error_does_not_quote_the_users_data(look):
    def failing(names, rng):
        raise ValueError(names[0])

    with pytest.raises(dpaudit.SubjectError) as caught:
        look(failing, Pairs([(["Ada"], ["Ada", "Bo"])]), 1.0, rng=0)
    assert "Ada" not in str(caught.value)
    assert "Ada" in str(caught.value.with_data)


def test_a_scale_that_scipy_applies_afterwards_is_told():
    def release(x, rng):
        return x + stats.laplace.rvs(scale=0.25, size=1, random_state=rng)

    (line,) = dpaudit.prove(release, Vectors(1), 1.0, rng=0).lines
    assert line.note == "Laplace noise of scale 1, later multiplied by 0.25"


def test_a_softmax_is_not_told_to_add_noise():
    def choose(x, rng):
        return rng.choice(2, p=special.softmax(x))

    text = str(dpaudit.prove(choose, Vectors(2, "linf"), 1.0, rng=0))
    assert "the cost is 2 times what the claim allows" in text
    assert "noise" not in text


@pytest.mark.parametrize(
    ("second", "told"),
    [((0.0, 1e-15), "against at most 1e-15: at least 5e+14"), ((0.125, 0.125), "against 0.125: 4")],
)
def test_a_chance_that_is_only_bounded_says_so(second, told):
    proof = dpaudit.prove(noisy_max(1), Vectors(2, "linf"), 1.0, rng=0)
    proof = replace(proof, calculation=replace(proof.calculation, first=(0.5, 0.5), second=second))
    assert told in str(proof).replace("5.000e", "5e")


def test_an_import_within_a_run_is_not_cut_short(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text(
        "import time\nstart = time.process_time()\nwhile time.process_time() < start + 0.3: pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(calls, "LONGEST_RUN", 0.05)

    def task(report):
        with suppress(Endless), calls.Caller(None).timed(), Interpreter().running():
            enter(importlib.import_module, "slow_to_import")
        return "slow_to_import" in sys.modules

    assert isolated(task)
