"""Whole audits under Gaussian, concentrated and Rényi DP, and under accountants' profiles."""

import math

import numpy as np
import pytest

import dpaudit
from dpaudit import ZCDP, GaussianDP, PrivacyProfile, RenyiDP
from dpaudit.report.recipes import recipe

BITS = dpaudit.Pairs([(0, 1)])
CLAIMS = [GaussianDP(1), ZCDP(0.5), RenyiDP(2, 1), PrivacyProfile(GaussianDP(1).delta_at)]
each_claim = pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: type(claim).__name__)


def audit(scale, **options):
    """Each audit that should pass fails with probability at most 1e-4."""
    subject = dpaudit.batched(lambda x, rng, size: x + rng.normal(scale=scale, size=size))
    return dpaudit.audit(subject, BITS, **{"samples": 40_000, "alpha": 1e-4, "rng": 0} | options)


@each_claim
@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("scale", [1.0, 0.6])
def test_the_verdict_follows_a_bound_that_a_reader_can_recompute(capsys, claim, scale, stop_early):
    result = audit(scale, claim=claim, stop_early=stop_early)
    assert result.claim == claim
    assert result.violated == (scale < 1) == (result.bound > claim.limit)
    assert f"claims {claim}" in str(result)
    exec(recipe(result), {})
    assert float(capsys.readouterr().out) == pytest.approx(result.bound, abs=1e-6)


@pytest.mark.parametrize("delta", [0, 0.01])
def test_a_reader_can_recompute_a_bound_that_stopped_early(capsys, delta):
    result = audit(0.3, epsilon=1, delta=delta, stop_early=True)
    assert result.violated
    assert result.count_alpha <= result.measurement.alpha
    exec(recipe(result), {})
    assert float(capsys.readouterr().out) == pytest.approx(result.bound, abs=1e-6)


@each_claim
def test_the_measured_curve_is_below_the_true_one_and_near_it(claim):
    curve = audit(1.0, claim=claim).privacy_curve()
    true = GaussianDP(1).delta_at(curve.epsilon)
    assert list(curve) == ["epsilon", "delta_claimed", "delta_lower"]
    assert (curve.delta_lower <= true).all()
    assert (true - curve.delta_lower).max() < 0.08


def test_a_bound_on_mu_is_never_turned_into_one_on_epsilon():
    """Randomized response loses 1, though a Gaussian of its mu would lose far more."""
    subject = dpaudit.batched(lambda x, rng, size: (rng.random(size) < math.e / (1 + math.e)) == x)
    result = dpaudit.audit(subject, BITS, claim=GaussianDP(1), alpha=1e-4, samples=40_000, rng=0)
    assert result.violated
    assert 0.85 < result.epsilon_lower <= 1


def test_a_witness_with_bins_is_stored_and_replayed():
    from dpaudit.events.codec import event_from_json, event_to_json

    witness = audit(0.8, claim=ZCDP(0.5), samples=100_000).witness
    event = event_from_json(event_to_json(witness.event))
    assert "bins" in str(event)
    assert event == witness.event
    assert audit(
        0.5, claim=ZCDP(0.5), stored=dpaudit.Witness(witness.first, witness.second, event)
    ).from_stored


def test_a_profile_from_dp_accounting():
    pld = pytest.importorskip("dp_accounting.pld.privacy_loss_distribution")
    accountant = pld.from_gaussian_mechanism(1.0, value_discretization_interval=1e-2)
    claim = PrivacyProfile(accountant.get_delta_for_epsilon)
    assert [audit(scale, claim=claim).violated for scale in (1.0, 0.8)] == [False, True]


def test_a_profile_from_opendp():
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    space = dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float)
    claim = PrivacyProfile(
        dp.c.make_zCDP_to_approxDP(dp.m.make_gaussian(*space, 1.0)).map(1.0).delta
    )
    assert np.all(claim.delta_at([0.5, 1, 2]) >= GaussianDP(1).delta_at([0.5, 1, 2]))
    assert [audit(scale, claim=claim).violated for scale in (1.0, 0.5)] == [False, True]
