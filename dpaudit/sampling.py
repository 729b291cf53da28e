"""Spending an audit's runs: the budget, the seeds, and the size of a chunk."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial

from dpaudit.errors import SubjectError
from dpaudit.jobs import Bench, Harvest, Job, Measure, digests
from dpaudit.mechanisms import Failures
from dpaudit.workers import Workers
from dtol.parallel import PoolError

_CHUNK_CELLS = 1 << 20
_LARGEST_CHUNK = 1 << 15
_SEEDS_AFTER_REFUSAL = 1 << 40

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
        ((width, cells),) = workers.map([Measure(first_recipe, runs=2)])
        self._measuring_runs, self._job_runs = 2, 0
        self.chunk = 2 * max(1, min(_LARGEST_CHUNK, _CHUNK_CELLS // max(cells, 1)) // 2)
        """The most runs in one job; an even number."""
        self.width = max(width, 1)

    @property
    def spent(self) -> int:
        return self._workers.spent + self._measuring_runs + self._job_runs

    @property
    def left(self) -> int:
        return self._samples - self._workers.reserved - self._measuring_runs - self._job_runs

    def seed(self, stream: Stream) -> tuple[int, int, int]:
        """A seed for the stream's next job."""
        self._next_index[stream] += 1
        return self._seed, int(stream), self._next_index[stream]

    def run(self, jobs: Iterable[Job]) -> Iterator[Harvest]:
        """The harvest of each job, in order."""
        for harvest in self._workers.map(jobs):
            self._job_runs += sum(harvest.runs)
            self.failures.absorb(harvest.failures)
            if self._progress:
                self._progress(self.spent, self._samples)
            yield harvest

    @contextmanager
    def tolerating_refusal(self) -> Iterator[None]:
        """Leave the block, and go on with the audit, if the subject fails but its worker lives."""
        failures, self.failures = self.failures, Failures()
        indices = self._next_index.copy()
        try:
            yield
        except SubjectError as error:
            if isinstance(error.__cause__, PoolError):
                raise
            # Workers take seeds ahead of the failed job, so go on from where none has reached.
            self._next_index = indices + Counter(dict.fromkeys(Stream, _SEEDS_AFTER_REFUSAL))
        finally:
            self.failures = failures

    def require_some_output(self) -> None:
        """Refuse a subject whose every run so far has raised."""
        if 0 < self._job_runs == self.failures.counts.total():
            raise SubjectError(
                f"Every run of the subject raised an exception:\n{self.failures.first_traceback}"
            )


def split_runs(runs: int, chunk: int) -> Iterator[int]:
    """Sizes of at most `chunk`, as equal as can be, that add up to `runs`."""
    count = -(-runs // chunk)
    return (runs // count + (index < runs % count) for index in range(count))
