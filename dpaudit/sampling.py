"""Spending an audit's runs: the budget, the seeds, and the size of a chunk."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial

from dpaudit.bench import Bench
from dpaudit.errors import SubjectError
from dpaudit.jobs import ChunkSeed, Job, Result
from dpaudit.mechanisms import Failures
from dpaudit.probes import Measure, digests
from dpaudit.workers import Workers
from dtol.parallel import PoolError

_CHUNK_CELLS = 1 << 19
_LARGEST_CHUNK = 1 << 15
_MOST_SHARING = 8

Progress = Callable[[int, int], object]


class Stream(IntEnum):
    """Seed streams. A witness is never tested again on the stream that found it."""

    PLANNING = 0
    AUDIT = 1
    STORED = 2
    REPLAY = 3


class Sampler:
    """Hands out seeds in order, runs jobs, and keeps the account of runs."""

    def __init__(
        self,
        bench: Bench,
        workers: Workers,
        first_recipe: Hashable,
        samples: int,
        seed: int,
        progress: Progress | None,
    ) -> None:
        self.bench = bench
        self.failures = Failures()
        self._workers = workers
        self._samples = samples
        self._seed = seed
        self._progress = progress
        self._next_index: Counter[Stream] = Counter()

        workers.check_copies(partial(digests, first_recipe))
        (size,) = workers.map([Measure(first_recipe, rows=min(64, samples // 100))])
        self._measuring_runs: int = size.runs
        self._job_runs = self._charge_on_failure = 0
        self._tolerant = self._any_output = False
        self.chunk = 2 * max(1, min(_LARGEST_CHUNK, _CHUNK_CELLS // size.cells) // 2)
        """The most runs in one chunk; an even number."""
        self.width, self.effort = size.width, size.effort
        self._is_batched = size.is_batched

    @property
    def spent(self) -> int:
        return self._workers.spent + self._measuring_runs + self._job_runs

    @property
    def left(self) -> int:
        return self._samples - self._workers.reserved - self._measuring_runs - self._job_runs

    def chunks_a_job(self, size: int) -> int:
        """Small batches of a cheap subject share a job, which would else cost more than they do."""
        fitting = min(_MOST_SHARING / self.effort, self.chunk / _MOST_SHARING / size)
        return max(1, int(fitting)) if self._is_batched else 1

    def seed(self, stream: Stream) -> ChunkSeed:
        """A seed for the stream's next chunk."""
        self._next_index[stream] += 1
        return self._seed, int(stream), self._next_index[stream]

    def run(self, jobs: Iterable[Job[Result]]) -> Iterator[Result]:
        """The harvest of each job, in order."""
        if self._tolerant:
            # Should one fail, there is no telling how many workers have run, so all are charged.
            jobs = list(jobs)
            self._charge_on_failure = self._job_runs + sum(job.runs for job in jobs)
        for harvest in self._workers.map(jobs):
            self._job_runs += harvest.runs
            self._any_output |= harvest.failures.counts.total() < harvest.runs
            self.failures.absorb(harvest.failures)
            if self._progress:
                self._progress(self.spent, self._samples)
            yield harvest

    @contextmanager
    def tolerating_refusal(self, report_exceptions: bool) -> Iterator[None]:
        """Leave the block, and go on with the audit, if the subject fails but its worker lives."""
        before, self._tolerant = copy.deepcopy(self.failures), True
        try:
            yield
        except SubjectError as error:
            if isinstance(error.__cause__, PoolError):
                raise
            self._job_runs = self._charge_on_failure
        finally:
            self._tolerant = False
            if not report_exceptions:
                self.failures = before

    def require_some_output(self) -> None:
        """Refuse a subject whose every run so far has raised."""
        if self._job_runs and not self._any_output:
            raise SubjectError(
                f"Every run of the subject raised an exception:\n{self.failures.first_traceback}"
            )


def split_runs(runs: int, chunk: int) -> Iterator[int]:
    """Sizes of at most `chunk`, as equal as can be, that add up to `runs`."""
    count = -(-runs // chunk)
    return (runs // count + (index < runs % count) for index in range(count))
