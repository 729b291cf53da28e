"""Where a command's audits run: here, on local workers, or on a Dask cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from dpaudit.cli.terminal import progress_bar
from dpaudit.neighbours.custom import relation_of
from dpaudit.online.mechanisms import mechanism_of
from dpaudit.subjects.forms import Factory
from dpaudit.subjects.functions import Failures
from dtol import parallel

# Rough costs in seconds. They only choose between one process and many, which give one result.
_WORTH_WORKERS, _CALL, _BATCHED_RUN = 3.0, 5e-6, 3e-7


@dataclass(frozen=True)
class Machines:
    """The options that `check`, `run` and `replay` share."""

    workers: int | None
    scheduler: str | None
    timeout: float | None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise ValueError("give --workers or --scheduler, not both")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"--timeout must be positive, not {self.timeout}")

    def connect(self) -> contextlib.AbstractContextManager[Executor | None]:
        if self.scheduler is None:
            return contextlib.nullcontext()
        return parallel.dask_executor(self.scheduler)

    @contextlib.contextmanager
    def keywords(
        self, executor: Executor | None, title: str, subject: Factory, neighbours: Any, samples: int
    ) -> Iterator[dict[str, Any]]:
        """The keywords of `audit` that do not change its result."""
        workers = self.workers or (1 if executor else default_workers(subject, neighbours, samples))
        with progress_bar(title) as progress:
            yield {
                "workers": workers,
                "executor": executor,
                "timeout": self.timeout,
                "progress": progress,
            }


def default_workers(subject: Factory, neighbours: Any, samples: int) -> int:
    """All cores if the job outweighs starting them, judged without running the subject."""
    relation = relation_of(neighbours)
    for x, _ in islice(relation.propose(np.random.default_rng(0)), 1):
        mechanism = mechanism_of(subject.make(), relation, x, Failures())
        _, effort = mechanism.cost(mechanism.known_width or getattr(neighbours, "horizon", 1))
        if samples * effort * (_BATCHED_RUN if mechanism.is_batched else _CALL) > _WORTH_WORKERS:
            return parallel.available_cores()
    return 1
