"""Where a command's audits run: here, on local workers, or on a Dask cluster."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from dpaudit.neighbours.custom import relation_of
from dpaudit.online.mechanisms import mechanism_of
from dpaudit.subjects.forms import Factory
from dpaudit.subjects.functions import Failures
from dtol import parallel

# Rough costs in seconds. They only choose between one process and many, which give one result.
_WORTH_WORKERS, _CALL, _BATCHED_RUN = 3.0, 5e-6, 3e-7


@dataclass(frozen=True)
class WorkerOptions:
    """The options that `check`, `run` and `replay` share."""

    workers: int | None
    scheduler: str | None
    timeout: float | None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise ValueError("give --workers or --scheduler, not both")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"--timeout must be positive, not {self.timeout}")

    @contextlib.contextmanager
    def connected(self) -> Iterator[Self]:
        """These options, with the executor of their scheduler if they name one."""
        if self.scheduler is None:
            yield self
            return
        with parallel.dask_executor(self.scheduler) as executor:
            yield replace(self, executor=executor)

    def keywords(self, subject: Factory, neighbours: Any, samples: float) -> dict[str, Any]:
        """The keywords of `audit` that say where it runs. They do not change its result."""
        workers = self.workers or (
            1 if self.executor else default_workers(subject, neighbours, samples)
        )
        return {"workers": workers, "executor": self.executor, "timeout": self.timeout}


def default_workers(subject: Factory, neighbours: Any, samples: float) -> int:
    """All cores if the job outweighs starting them, judged without running the subject."""
    relation = relation_of(neighbours)
    for x, _ in islice(relation.propose(np.random.default_rng(0)), 1):
        mechanism = mechanism_of(subject.make(), relation, x, Failures())
        _, effort = mechanism.cost(mechanism.known_width or getattr(neighbours, "horizon", 1))
        if samples * effort * (_BATCHED_RUN if mechanism.is_batched else _CALL) > _WORTH_WORKERS:
            return parallel.available_cores()
    return 1
