import pytest

import dtol
from dpaudit.testing import assert_regret_at_most

LEARNER = dtol.RNMFTNL(epsilon=1.0)
INSTANCE = dtol.Bernoulli([0.3, 0.5])
HORIZON = 1023


@pytest.fixture(scope="module")
def truth():
    return dtol.expected_regret(LEARNER, INSTANCE, horizon=HORIZON)


def test_a_generous_budget_passes(truth):
    run = assert_regret_at_most(LEARNER, INSTANCE, 1.3 * truth, horizon=HORIZON)
    assert run.regret == pytest.approx(truth, abs=4.9 * run.standard_error)  # Wrong at 1e-6.


def test_a_tight_budget_fails(truth):
    with pytest.raises(AssertionError, match="OVER BUDGET"):
        assert_regret_at_most(LEARNER, INSTANCE, 0.7 * truth, horizon=HORIZON)


def test_too_few_replicas_do_not_pass_a_budget_that_holds(truth):
    with pytest.raises(AssertionError, match=r"(?s)UNDECIDED.*raise n_replicas"):
        assert_regret_at_most(LEARNER, INSTANCE, 1.05 * truth, horizon=HORIZON, n_replicas=100)
    assert_regret_at_most(LEARNER, INSTANCE, 1.05 * truth, horizon=HORIZON, n_replicas=50_000)


@pytest.mark.parametrize("keywords", [{"budget": float("nan")}, {"alpha": 0}, {"n_replicas": 1}])
def test_bad_arguments_are_named(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        assert_regret_at_most(LEARNER, INSTANCE, **{"budget": 9, "horizon": 7, **keywords})
