"""Group small jobs into tasks that are worth sending. No result depends on the grouping."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dpaudit.core.protocols import Job

# Bounds the results that one task holds, however cheap its jobs are.
MOST_JOBS = 256


@dataclass
class Grouper:
    """Aims at tasks of `longest` seconds, and at down to `shortest` to keep all workers busy."""

    shortest: float
    longest: float
    seconds_per_run: float | None = None

    def record(self, runs: int, seconds: float) -> None:
        """Believe a slow task at once and a fast one by halves: too long is the worse slip."""
        latest = seconds / max(runs, 1)
        self.seconds_per_run = max(latest, (latest + (self.seconds_per_run or latest)) / 2)

    def groups(self, jobs: Iterable[Job[Any]], width: int) -> Iterator[list[Job[Any]]]:
        unread = iter(jobs)
        waiting: deque[Job[Any]] = deque()
        waiting_runs = 0
        while True:
            # Read a task ahead for each worker, so that the last jobs are shared out evenly.
            while not waiting or (
                len(waiting) < width * MOST_JOBS
                and waiting_runs < width * self._runs_in(self.longest)
            ):
                if (job := next(unread, None)) is None:
                    break
                waiting.append(job)
                waiting_runs += job.runs
            if not waiting:
                return
            share = max(waiting_runs / width, self._runs_in(self.shortest))
            wanted = min(share, self._runs_in(self.longest))
            group = [waiting.popleft()]
            runs = group[0].runs
            while waiting and len(group) < MOST_JOBS and runs + waiting[0].runs <= wanted:
                group.append(waiting.popleft())
                runs += group[-1].runs
            waiting_runs -= runs
            yield group

    def _runs_in(self, seconds: float) -> float:
        return seconds / self.seconds_per_run if self.seconds_per_run else 0.0
