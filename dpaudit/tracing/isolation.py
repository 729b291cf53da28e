"""Runs a task in a process of its own, with caps on its time and memory.

No patch, seed or hang of a run on symbols then reaches the user's process.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, TypeVar

import cloudpickle
import psutil

from dpaudit.tracing.intercept.reach import subjects_modules
from dtol.parallel import PoolError, open_pool

MAX_MEMORY = 4 * 2**30
"""The bytes that the process may take, beyond what it starts with."""
SILENCE = 120.0
"""The seconds without a sign of life after which it is ended."""
_GRACE, _BEAT = 2.0, 0.2
"""The seconds that it gets past its deadline, to report; and those between its signs of life."""

Result = TypeVar("Result")
Report = Callable[[int], None]
"""Is told the runs made so far."""


class Aborted(RuntimeError):
    """The process was ended, or died, before it had a result."""


def isolated(
    task: Callable[[Report], Result], seconds: float | None = None, progress: Report | None = None
) -> Result:
    """What the task returns or raises. It should call its argument now and then."""
    if not hasattr(os, "fork"):
        return _in_a_worker(task, seconds)
    subjects_modules()  # It is cached, so that no child has to look for them.
    receiving, sending = Pipe(duplex=False)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with warnings.catch_warnings(action="ignore"):  # Python warns of other threads.
        pid = os.fork()
    if not pid:
        receiving.close()
        _serve(task, sending)
    sending.close()
    try:
        return _result(receiving, seconds, progress)  # type: ignore[no-any-return]
    finally:
        receiving.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _result(receiving: Connection, seconds: float | None, progress: Report | None) -> Any:
    deadline = None if seconds is None else time.monotonic() + 1.2 * seconds + _GRACE
    while True:
        patience = SILENCE if deadline is None else min(SILENCE, deadline - time.monotonic())
        if not receiving.poll(max(patience, 0)):
            raise Aborted("A run on symbols did not return in time.")
        try:
            kind, value = pickle.loads(receiving.recv_bytes())
        except (EOFError, OSError):
            raise Aborted("The process that ran the subject on symbols died.") from None
        if kind == "error":
            raise value
        if kind == "result":
            return value
        if progress is not None:
            progress(value)


def _serve(task: Callable[[Report], Any], sending: Connection) -> NoReturn:
    last, clock = time.monotonic(), time.monotonic

    def report(runs: int) -> None:
        nonlocal last
        if clock() - last > _BEAT:
            last = clock()
            try:
                sending.send_bytes(pickle.dumps(("runs", runs)))
            except OSError:  # No one is waiting any more.
                os._exit(1)

    try:
        _confine()
        try:
            message = _sendable(task(report))
        except MemoryError:
            error = Aborted(f"A run on symbols needs over {MAX_MEMORY // 2**30} GB of memory.")
            message = pickle.dumps(("error", error))
        except BaseException as error:
            if not isinstance(error, ValueError | RuntimeError):
                error.add_note(traceback.format_exc())
            try:
                pickle.loads(message := cloudpickle.dumps(("error", error)))
            except Exception:
                message = pickle.dumps(("error", RuntimeError(f"{type(error).__name__}: {error}")))
        sending.send_bytes(message)
    finally:
        os._exit(0)


def _sendable(result: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(("result", result)))
    except (pickle.PicklingError, TypeError) as error:
        raise Aborted(f"The result holds an input that cannot be pickled: {error}.") from None


def _confine() -> None:
    import resource

    gc.freeze()  # A collection would touch, and so copy, all of the parent's memory.
    gc.callbacks.clear()  # Those of Hypothesis would seem to be calls of the subject.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets it too, and ends this process.
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    warnings.simplefilter("ignore")  # Draws that are steered far out make overflows.
    most = psutil.Process().memory_info().vms + MAX_MEMORY
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


def _in_a_worker(task: Callable[[Report], Result], seconds: float | None) -> Result:
    try:
        with open_pool(task, timeout=1.2 * seconds + 30 if seconds else 3600.0) as pool:
            (result,) = pool.map(_call, [None])
    except PoolError as error:
        raise Aborted(str(error)) from None
    return result  # type: ignore[no-any-return]


def _call(task: Callable[[Report], Result], _: None) -> Result:
    warnings.simplefilter("ignore")
    return task(lambda runs: None)
