"""A worker's copy of the bench, and the tasks that run on it."""

import os
import socket
import threading
import time
from dataclasses import dataclass
from typing import Any

from dpaudit.errors import SubjectError
from dpaudit.workers.fingerprints import Fingerprint, Recipe
from dpaudit.workers.generators import reseed_carried, reseed_global
from dpaudit.workers.grouping import Job

Process = tuple[str, int]

# Threads that drew from one library at once would each see only parts of its stream.
_ONE_FINGERPRINT_AT_A_TIME = threading.Lock()


@dataclass
class Copy:
    bench: Any
    unused: bool = True


@dataclass(frozen=True)
class Task:
    jobs: list[Job]
    recipe: Recipe | None = None
    """If given, a copy that has not run yet first takes its fingerprint."""


@dataclass(frozen=True)
class Done:
    results: list[Any]
    runs: int
    seconds: float
    process: Process
    fingerprint: Fingerprint | None
    error: SubjectError | None
    """What the job after the last result raised. The results before it count, as in one process."""


def this_process() -> Process:
    return socket.gethostname(), os.getpid()


def prepare_copy(parent: Process, bench: Any) -> Copy:
    """Build the subject, and then undo any seeding that came with it."""
    reseed_carried(bench.subject)
    if this_process() != parent:
        reseed_global()
    return Copy(bench)


def run_task(copy: Copy, task: Task) -> Done:
    fingerprint = None
    if copy.unused and task.recipe is not None:
        # With a limit, since a subject that hung in an earlier audit may hold the lock for good.
        locked = _ONE_FINGERPRINT_AT_A_TIME.acquire(timeout=1.0)
        try:
            fingerprint = task.recipe.take(copy.bench)
        finally:
            if locked:
                _ONE_FINGERPRINT_AT_A_TIME.release()
    copy.unused = False
    start = time.perf_counter()
    results, runs, error = [], 0, None
    try:
        for job in task.jobs:
            runs += job.runs
            results.append(job.run(copy.bench))
    except SubjectError as raised:
        error = raised
    return Done(results, runs, time.perf_counter() - start, this_process(), fingerprint, error)
