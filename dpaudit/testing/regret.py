"""An assertion about pseudo-regret."""

import math
from typing import Any

from scipy import special

import dtol
from dpaudit.errors import name_of
from dpaudit.testing.context import current_test
from dpaudit.testing.profiles import DEFAULT_ALPHA

__unittest = True
_LEAST_REPLICAS = 30


def assert_regret_at_most(
    learner: Any,
    environment: Any,
    budget: float,
    *,
    horizon: int,
    n_replicas: int = 2_000,
    alpha: float = DEFAULT_ALPHA,
    rng: Any = None,
) -> dtol.Simulation:
    """Raise AssertionError unless expected pseudo-regret is shown to be at most `budget`.

    It is the upper confidence bound that must be within the budget, so too few replicas fail the
    test and never pass it. The bound is Student's, which takes the mean of the replicas as normal.

    >>> run = assert_regret_at_most(dtol.Hedge(), dtol.Bernoulli([0.1, 0.9]), 20, horizon=100)
    >>> run.regret < 20
    True
    """
    __tracebackhide__ = True
    if not math.isfinite(budget):
        raise ValueError(f"budget must be a finite number, got {budget!r}")
    if not 0 < alpha < 0.5:
        raise ValueError(f"alpha must lie strictly between 0 and 0.5, got {alpha!r}")
    if n_replicas < _LEAST_REPLICAS:
        raise ValueError(
            f"n_replicas must be at least {_LEAST_REPLICAS} for a confidence bound, "
            f"got {n_replicas!r}"
        )
    seed = current_test().seeded(rng)
    run = dtol.simulate(learner, environment, horizon=horizon, n_replicas=n_replicas, rng=seed)
    margin = -float(special.stdtrit(n_replicas - 1, alpha)) * run.standard_error
    if run.regret + margin <= budget:
        return run
    if run.regret - margin > budget:
        verdict, remedy = "OVER BUDGET", ""
    else:
        verdict, remedy = "UNDECIDED", "\nThe budget lies between the bounds: raise n_replicas."
    raise AssertionError(
        f"{verdict}  {name_of(learner)} has pseudo-regret {run.regret:.5g} after {horizon:,} "
        f"rounds; the budget is {budget:g}.\n"
        f"It is at least {max(run.regret - margin, 0):.5g} and at most {run.regret + margin:.5g}, "
        f"each at alpha = {alpha:g}, from {n_replicas:,} replicas with rng={seed!r}.{remedy}"
    )
