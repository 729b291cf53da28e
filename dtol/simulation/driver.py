"""`simulate`: check the request, run its chunks, and merge them in order."""

from concurrent.futures import Executor
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from dtol.environments.checks import checked_horizon
from dtol.environments.matrices import Replay
from dtol.environments.streams import stream_type
from dtol.learners.epochs import epoch_starts, has_epoch_path
from dtol.limits import LONG_RUN_HOURS, MAX_EPOCHS, MAX_REPLICAS
from dtol.parallel import open_pool
from dtol.protocols import Environment, Learner, Seed, as_count, check_learner_type
from dtol.simulation.chunks import SimulationPlan, run_chunk
from dtol.simulation.result import HINDSIGHT_REGRET, PSEUDO_REGRET, Simulation
from dtol.simulation.tally import RegretTally, curve_rounds

# Rough costs on one core. They only have to tell minutes from days.
_SECONDS_A_STEP = 50e-6
_SECONDS_A_LOSS = 25e-9
_SECONDS_A_TOTAL = 80e-9


def simulate(
    learner: Learner[Any],
    environment: Environment | Replay,
    horizon: int | None = None,
    *,
    n_replicas: int = 1000,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    round_by_round: bool = False,
    allow_long: bool = False,
) -> Simulation:
    """Estimate the regret of `learner` over `horizon` rounds from independent replicas.

    For one seed, different learners meet the same losses, and the result is the same on any
    `workers` or `executor`. Epoch learners go an epoch at a time unless `round_by_round` is set.
    A run that would take hours raises ValueError before it starts, unless `allow_long` is set.
    `horizon` may be left out for a `Replay`.

    >>> import dtol
    >>> run = simulate(dtol.RNMFTNL(epsilon=1.0), dtol.Bernoulli([0.4, 0.5]), horizon=16383, rng=0)
    >>> abs(run.regret - 9.34) < 4 * run.standard_error
    True
    """
    plan = _plan(learner, environment, horizon, n_replicas, as_seed(rng), round_by_round)
    if not allow_long:
        _refuse_long(plan)
    with open_pool(plan, workers=workers, executor=executor) as pool:
        tally = reduce(RegretTally.merge, pool.map(run_chunk, range(plan.n_chunks)))
    errors = np.full_like(tally.means, np.nan)
    if plan.n_replicas > 1:
        errors = np.sqrt(tally.squared_deviations / (plan.n_replicas - 1) / plan.n_replicas)
    return Simulation(
        regret=float(tally.means[-1]),
        standard_error=float(errors[-1]),
        regret_name=HINDSIGHT_REGRET if isinstance(environment, Replay) else PSEUDO_REGRET,
        horizon=plan.horizon,
        n_replicas=plan.n_replicas,
        seed=plan.seed,
        rounds=curve_rounds(plan.horizon),
        regret_curve=tally.means,
        standard_error_curve=errors,
        final_regrets=tally.final_regrets,
        play_shares=tally.plays / tally.plays.sum(axis=1, keepdims=True),
    )


def check_duration(
    learner: Learner[Any],
    environment: Environment | Replay,
    horizon: int | None,
    n_replicas: int,
    *,
    round_by_round: bool = False,
) -> float:
    """Refuse what `simulate` would refuse, without running; else its rough cost in seconds."""
    return _refuse_long(_plan(learner, environment, horizon, n_replicas, 0, round_by_round))


def as_seed(rng: Seed) -> int:
    """An integer from which all of a simulation's seeds derive: `rng` itself, if it is one."""
    generator = np.random.default_rng(rng)
    return int(rng if isinstance(rng, int | np.integer) else generator.integers(2**63))


def _plan(
    learner: Learner[Any],
    environment: Environment | Replay,
    horizon: int | None,
    n_replicas: int,
    seed: int,
    round_by_round: bool,
) -> SimulationPlan:
    check_learner_type(learner)
    horizon = checked_horizon(environment, horizon)
    n_replicas = as_count("n_replicas", n_replicas, MAX_REPLICAS)
    return SimulationPlan(learner, environment, horizon, n_replicas, seed, round_by_round)


def _refuse_long(plan: SimulationPlan) -> float:
    cells = plan.n_replicas * plan.n_actions
    seconds = plan.horizon * (plan.n_chunks * _SECONDS_A_STEP + cells * _SECONDS_A_LOSS)
    how = "round by round"
    learner, environment = plan.learner, plan.environment
    if has_epoch_path(learner) and not plan.round_by_round:
        starts = list(islice(epoch_starts(learner.schedule, plan.horizon), MAX_EPOCHS))
        # A schedule too long to walk through is taken to go on at its pace so far.
        n_epochs = len(starts) * (plan.horizon / starts[-1] if len(starts) == MAX_EPOCHS else 1)
        seconds = n_epochs * (plan.n_chunks * _SECONDS_A_STEP + cells * _SECONDS_A_TOTAL)
        if stream_type(environment).draws_totals(environment, learner.window == "resampled"):
            how = "an epoch at a time"
        else:
            seconds += plan.horizon * cells * _SECONDS_A_LOSS
    if seconds > LONG_RUN_HOURS * 3600:
        hours = seconds / 3600
        duration = f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
        raise ValueError(
            f"{type(learner).__name__} runs {how} on {type(environment).__name__} losses: "
            f"{plan.horizon:,} rounds of {plan.n_replicas:,} replicas would take about {duration} "
            f"on one core, above the limit of {LONG_RUN_HOURS} hours. Lower the horizon or the "
            "replicas, or pass allow_long=True"
        )
    return seconds
