"""`compare`: run the simulations of a comparison, and collect them."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from importlib.metadata import version

import numpy as np

from dtol.comparison.planning import (
    AnyEnvironment,
    Entrants,
    Schedule,
    SimulationJob,
    Sweep,
    Swept,
    claimed,
    schedule_jobs,
)
from dtol.comparison.records import FORMAT_VERSION, Point, Results, Run
from dtol.comparison.result import Comparison
from dtol.limits import LONG_RUN_HOURS
from dtol.parallel import open_pool
from dtol.protocols import Seed
from dtol.simulation import Simulation, as_seed, check_duration, simulate
from dtol.simulation.chunks import SimulationPlan


def compare(
    learners: Entrants,
    environment: AnyEnvironment | Callable[..., AnyEnvironment],
    horizon: int | None = None,
    *,
    epsilon: float | None = None,
    sweep: Sweep | None = None,
    n_replicas: int = 1000,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    allow_long: bool = False,
) -> Comparison:
    """Simulate several learners on the same draws of the losses.

    `learners` is a list, or a dict by label, of learners, built-in names, or functions from
    epsilon to a learner. Names and functions get `epsilon`; a learner keeps its own, unless
    epsilon is swept.

    `sweep` maps names to lists of values, and every combination is run. "epsilon" and "horizon"
    stand for those arguments. Any other name, such as "n_actions" or "gap", is a keyword of
    `environment`, which is then a function that returns an environment.

    >>> import dtol
    >>> result = compare(["rnm-ftnl", "ftl"], dtol.Bernoulli([0.2, 0.8]), 255, epsilon=0.1, rng=0)
    >>> result.ranking()["learner"].tolist()
    ['ftl', 'rnm-ftnl']
    """
    schedule = schedule_jobs(learners, environment, horizon, epsilon, sweep or {}, n_replicas)
    if not allow_long:
        estimate_seconds(schedule)
    return run_schedule(schedule, as_seed(rng), workers, executor)


def estimate_seconds(schedule: Schedule) -> float:
    """Roughly how long one core takes; a ValueError if that is past the limit on long runs."""
    seconds = sum(
        check_duration(job.learner, job.environment, job.horizon, schedule.n_replicas)
        for job in schedule.jobs
    )
    if seconds > LONG_RUN_HOURS * 3600:
        raise ValueError(
            f"the comparison would take about {seconds / 3600:,.0f} hours on one core, above the "
            f"limit of {LONG_RUN_HOURS} hours. Make it smaller, or pass allow_long=True"
        )
    return seconds


def run_schedule(
    schedule: Schedule,
    seed: int,
    workers: int,
    executor: Executor | None,
    progress: Callable[[int], None] = lambda jobs_done: None,
) -> Comparison:
    done = {}
    simulations = _simulations(schedule, seed, workers, executor)
    for job, simulation in zip(schedule.jobs, simulations, strict=True):
        done[job] = simulation
        progress(len(done))
    return Comparison(
        Results(
            format_version=FORMAT_VERSION,
            versions={name: version(name) for name in ("dpaudit", "numpy")},
            seed=seed,
            n_replicas=schedule.n_replicas,
            points=[_point(swept, jobs, done) for swept, jobs in schedule.points],
        )
    )


def _simulations(
    schedule: Schedule, seed: int, workers: int, executor: Executor | None
) -> Iterator[Simulation]:
    """Workers share out the jobs or each job's chunks, whichever there are more of."""
    jobs = schedule.jobs
    run = partial(simulate, n_replicas=schedule.n_replicas, rng=seed, allow_long=True)
    first = jobs[0]
    plan = SimulationPlan(
        first.learner, first.environment, first.horizon, schedule.n_replicas, seed, False
    )
    if len(jobs) < plan.n_chunks:
        for job in jobs:
            yield run(job.learner, job.environment, job.horizon, workers=workers, executor=executor)
        return
    with open_pool((run, jobs), workers=workers, executor=executor) as pool:
        yield from pool.map(_run_job, range(len(jobs)))


def _run_job(
    shared: tuple[Callable[..., Simulation], list[SimulationJob]], index: int
) -> Simulation:
    run, jobs = shared
    return run(jobs[index].learner, jobs[index].environment, jobs[index].horizon)


def _point(
    swept: Swept, jobs: dict[str, SimulationJob], done: dict[SimulationJob, Simulation]
) -> Point:
    first = next(iter(jobs.values()))
    return Point(
        swept=swept,
        environment=type(first.environment).__name__,
        means=np.asarray(first.environment.means, dtype=float).tolist(),
        regret_name=done[first].regret_name,
        rounds=done[first].rounds.tolist(),
        runs=[
            Run(
                learner=label,
                parameters="".join(c if c.isprintable() else " " for c in repr(job.learner)),
                epsilon=claimed(job.learner),
                regret_curve=done[job].regret_curve.tolist(),
                standard_error_curve=done[job].standard_error_curve.tolist(),
                final_regrets=done[job].final_regrets.tolist(),
            )
            for label, job in jobs.items()
        ],
    )
