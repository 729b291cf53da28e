"""An audit's order: count a little, look inside, count. Who decides, and what it may spend."""

import os

import numpy as np
import pytest

import dpaudit
from dpaudit.auditing import retest
from dpaudit.inside import looking

BITS, SCORES = dpaudit.Pairs([(0, 1)]), dpaudit.Vectors(2, "linf")


def argmin(scale):
    def noisy(x, rng, size):
        return (x + rng.laplace(scale=scale, size=(size, len(x)))).argmin(axis=1)

    return dpaudit.batched(noisy)


SOUND, FAINT, GROSS = argmin(2.0), argmin(1.5), argmin(0.01)
DRAW = SOUND.function.__code__.co_firstlineno + 1


def audit(subject, neighbours=SCORES, **options):
    return dpaudit.audit(subject, neighbours, 1.0, **{"alpha": 1e-6, "rng": 0} | options)


def response(bit, rng):
    """It loses 1.0005."""
    return bit if rng.random() < 0.73116 else 1 - bit


def test_a_proof_ends_an_audit_that_stops_early_and_no_other():
    early, whole = audit(SOUND, stop_early=True), audit(SOUND, samples=30_000)
    assert (early.verdict, early.stopped_early, early.evidence) == ("proved", True, None)
    assert early.proof.samples < early.samples <= early.proof.samples + 30_000
    assert (whole.verdict, whole.stopped_early, whole.samples) == ("proved", False, 30_000)
    assert 0 < whole.epsilon_lower <= whole.proof.upper
    counted = audit(SOUND, samples=3000, trace=False)
    assert (counted.verdict, counted.proof, counted.ledger) == ("no violation found", None, None)


@pytest.mark.parametrize("stop_early", [True, False])
def test_a_leak_too_faint_to_count_is_calculated(stop_early):
    result = audit(response, BITS, samples=10_000, stop_early=stop_early)
    assert (result.verdict, result.evidence) == ("violation", "calculated")
    assert result.bound == result.epsilon_lower == pytest.approx(np.log(0.73116 / 0.26884))
    assert result.counted_bound < 1
    assert result.counts.runs > 100
    assert (result.samples < 5000) == result.stopped_early == stop_early


def test_a_calculated_witness_is_calculated_again_and_not_counted():
    found = audit(response, BITS, stop_early=True)
    again = audit(response, BITS, stop_early=True, stored=found.witness)
    assert (again.evidence, again.from_stored) == ("calculated", True)
    assert again.samples < found.samples
    options = {"samples": 2000, "alpha": 1e-6, "rng": 0}
    assert retest(response, BITS, found.witness, 1.0, trace=None, **options).violated
    assert not retest(response, BITS, found.witness, 1.001, trace=None, **options).violated


def test_a_gross_leak_falls_before_any_look_and_names_its_line():
    result, counted = (audit(GROSS, stop_early=True, trace=trace) for trace in (None, False))
    assert (result.evidence, result.proof, result.counts) == ("counted", None, counted.counts)
    assert counted.samples < result.samples <= 1.25 * counted.samples
    assert f"test_order.py:{DRAW}" in str(result)


def test_the_bound_stays_the_counts_if_the_count_refutes():
    result = audit(argmin(0.5), samples=20_000)
    assert (result.evidence, result.proof.status) == ("counted", "refuted")
    assert 1 < result.bound == result.counted_bound < result.proof.lower
    assert f"test_order.py:{DRAW}" in str(result)


@pytest.mark.parametrize("stop_early", [True, False])
def test_a_count_outranks_a_proof(monkeypatch, stop_early):
    look, proved = looking.look_inside, argmin(2.0)
    monkeypatch.setattr(
        looking, "look_inside", lambda _, *rest, **keys: look(proved, *rest, **keys)
    )
    result = audit(argmin(0.5), samples=20_000, stop_early=stop_early, trace=True)
    assert (result.verdict, result.evidence, result.contradicts_proof) == (
        "violation",
        "counted",
        True,
    )


def test_a_proof_does_not_skip_the_test_of_the_arithmetic(monkeypatch):
    def own_noise(x, rng, size):
        return x + np.log(rng.random(size) / rng.random(size))

    look, ideal = looking.look_inside, lambda x, rng: x + rng.laplace()
    monkeypatch.setattr(looking, "look_inside", lambda _, *rest, **keys: look(ideal, *rest, **keys))
    result = audit(dpaudit.batched(own_noise), BITS, samples=50_000, stop_early=True)
    assert (result.fault, result.proof.status) == ("arithmetic", "proved")
    assert not result.contradicts_proof
    assert "The algorithm is proved" in str(result)


def test_what_cannot_be_seen_into_is_counted_and_says_why():
    result = audit(lambda bit, rng: bit ^ (os.urandom(1)[0] < 100), BITS, samples=3000)
    assert (result.verdict, result.proof.status) == ("no violation found", "undecided")
    assert result.proof.samples < 100
    assert result.proof.reason.split()[:4] == str(result).partition("No proof")[2].split()[:4]


def test_a_given_event_is_only_counted():
    result = audit(response, BITS, samples=3000, event={1})
    assert (result.verdict, result.proof) == ("no violation found", None)


@pytest.mark.parametrize("samples", [100, 1000])
@pytest.mark.parametrize("subject", [SOUND, FAINT, GROSS])
def test_runs_on_symbols_come_out_of_the_budget(subject, samples, tmp_path):
    def logged(x, rng, size):
        with (tmp_path / "runs").open("a") as log:
            log.write(f"{size}\n")
        return subject(x, rng, size)

    result = audit(dpaudit.batched(logged), samples=samples)
    assert sum(map(int, (tmp_path / "runs").read_text().split())) <= result.samples <= samples


def test_an_executor_looks_inside_where_it_runs_the_subject(dask_client, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "1")  # The cluster's workers have started without it.

    def make():
        assert os.environ.get("ONLY_HERE") is None
        return argmin(2.0)

    local = audit(SOUND, stop_early=True)
    remote = audit(dpaudit.factory(make), stop_early=True, executor=dask_client.get_executor())
    assert (remote.verdict, remote.counts) == ("proved", local.counts)


def test_an_uncaught_error_does_not_quote_the_users_data():
    people = dpaudit.Pairs([(["Ann"], ["Ann", "Bo"])])
    with pytest.raises(dpaudit.SubjectError) as caught:
        audit(lambda names, rng: int(names[0]), people, samples=200)
    assert "Ann" not in str(caught.value)
    assert caught.value.__suppress_context__
    assert "Ann" in str(caught.value.with_data)


def test_a_look_that_runs_out_of_steps_points_to_prove():
    def ranking(x, rng):
        return np.argsort(x + rng.laplace(scale=20, size=len(x))).tolist()

    reason = audit(ranking, dpaudit.Vectors(6), samples=1000).proof.reason
    assert "steps" in reason
    assert "`prove` has far more room" in reason
