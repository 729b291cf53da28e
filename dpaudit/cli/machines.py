"""Where a command's audits run: here, on local workers, or on a Dask cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpaudit.cli.terminal import progress_bar
from dpaudit.subjects import Batched, Factory
from dtol import parallel
from dtol.sampling import action_sampler, is_learner

# Rough costs in seconds. They only choose between one process and many, which give one result.
_WORTH_WORKERS = 3.0
_PER_CALL = 5e-6
_PER_NUMBER = 1e-8
_NUMBERS_IN_A_BATCHED_RUN = 20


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
    seconds = samples * _seconds_a_run(subject.make(), neighbours)
    return parallel.available_cores() if seconds > _WORTH_WORKERS else 1


def _seconds_a_run(subject: Any, neighbours: Any) -> float:
    shape = getattr(neighbours, "horizon", 1), getattr(neighbours, "n_actions", 1)
    if is_learner(subject) and shape[1] > 1:
        steps = len(action_sampler(subject, np.broadcast_to(0.0, shape)).starts)
        return float(_PER_NUMBER * steps * shape[1])
    if isinstance(subject, Batched):
        return float(_PER_NUMBER * max(_NUMBERS_IN_A_BATCHED_RUN, shape[0] * shape[1]))
    return float(_PER_CALL * shape[0])
