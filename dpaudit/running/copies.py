"""A worker's copy of the experiment, and the tasks that run on it."""

import os
import socket
import threading
import time
from dataclasses import dataclass
from typing import Any

from dpaudit.core.protocols import Job
from dpaudit.errors import SubjectError
from dpaudit.running.fingerprints import Fingerprint, FingerprintPlan
from dpaudit.subjects.generators import reseed_carried, reseed_global

Process = tuple[str, int]

# Threads that drew from one library at once would each see only parts of its stream.
_ONE_FINGERPRINT_AT_A_TIME = threading.Lock()


@dataclass
class Copy:
    experiment: Any
    unused: bool = True


@dataclass(frozen=True)
class Task:
    jobs: list[Job[Any]]
    plan: FingerprintPlan | None = None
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


def prepare_copy(parent: Process, experiment: Any) -> Copy:
    """Build the subject, and then undo any seeding that came with it."""
    reseed_carried(experiment.subject)
    if this_process() != parent:
        reseed_global()
    return Copy(experiment)


def run_task(copy: Copy, task: Task) -> Done:
    fingerprint = None
    if copy.unused and task.plan is not None:
        # With a limit, since a subject that hung in an earlier audit may hold the lock for good.
        locked = _ONE_FINGERPRINT_AT_A_TIME.acquire(timeout=1.0)
        try:
            fingerprint = task.plan.take(copy.experiment)
        finally:
            if locked:
                _ONE_FINGERPRINT_AT_A_TIME.release()
    copy.unused = False
    start = time.perf_counter()
    results, runs, error = [], 0, None
    try:
        for job in task.jobs:
            runs += job.runs
            results.append(job.run(copy.experiment))
    except SubjectError as raised:
        error = raised
    return Done(results, runs, time.perf_counter() - start, this_process(), fingerprint, error)
