"""One local worker: a fresh interpreter at the end of a pipe, replaced if it dies.

loky starts it, with neither a fork nor a second import of the main script. loky's executor is
not used. There one death fails every task, and even with an executor for each worker, a worker
that is killed halfway through its answer hangs both the task and the shutdown. So this file uses
loky's backend, which is not public, and pyproject.toml caps loky's version.
"""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import psutil
from loky.backend import resource_tracker as loky_resource_tracker
from loky.backend.process import LokyProcess
from loky.backend.utils import kill_process_tree

from dtol.parallel.errors import LoadingError, PoolError, WorkerDiedError
from dtol.parallel.packing import PickledShared, Reply, ReplyStatus
from dtol.parallel.serving import loading_limit, serve

ATTEMPTS = 4
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_PR_SET_PDEATHSIG = 1
# The system's poll takes its milliseconds as a 32-bit number.
_LONGEST_WAIT_SECONDS = 2_000_000.0
_STARTED = "started"


class WorkerProcess:
    """`run` is for one thread at a time; `close` may come from any other."""

    def __init__(self, threads: int) -> None:
        self._environment = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS}
        self._lock = threading.Lock()
        self._closed = False
        self._process: Any = None
        self._pipe: Connection

    def start(self) -> None:
        """Start the process, unless it is running."""
        with self._lock:
            if self._closed:
                raise PoolError("the pool is closed")
            if self._process is not None:
                return
            try:
                self._pipe, theirs = Pipe()
                with theirs, _interrupts_held():
                    process = LokyProcess(
                        target=_work, args=(theirs, os.getpid()), env=self._environment
                    )
                    process.start()
                    self._process = process
            except OSError as error:
                raise PoolError(f"a worker process cannot be started ({error})") from error

    def run(self, pickled: PickledShared, call: bytes | None, timeout: float | None) -> Reply:
        for _ in range(ATTEMPTS if call else 1):
            self.start()
            is_loading = call is None
            try:
                reply = self._ask(pickled.token, None, call, timeout)
                if reply.status is ReplyStatus.NEEDS_PAYLOAD:
                    is_loading = True
                    reply = self._ask(pickled.token, pickled.payload, None, timeout)
                    if call and reply.status is ReplyStatus.RETURNED:
                        is_loading = False
                        reply = self._ask(pickled.token, None, call, timeout)
            except (EOFError, OSError):
                exit_code = self._kill(grace=1.0)
            else:
                return reply
        cause = _cause_of_death(exit_code)
        if is_loading:
            raise LoadingError(f"importing and building it killed the worker ({cause})")
        raise WorkerDiedError(
            f"a task killed its worker each of the {ATTEMPTS} times that it was run ({cause})"
        )

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _ask(
        self, token: str, payload: bytes | None, call: bytes | None, timeout: float | None
    ) -> Reply:
        self._pipe.send((token, payload, call, timeout is not None))
        limit = None if timeout is None else loading_limit(timeout)
        late = ReplyStatus.LOADING_TIMED_OUT
        while limit is None or self._pipe.poll(min(limit, _LONGEST_WAIT_SECONDS)):
            message = self._pipe.recv()
            if isinstance(message, Reply):
                return message
            limit, late = timeout, ReplyStatus.TIMED_OUT
        self._kill()
        return Reply(late)

    def _kill(self, grace: float = 0.0) -> int | None:
        """End the process and its children, and give its exit code."""
        with self._lock:
            if self._process is None:
                return None
            self._process.join(grace)
            if self._process.is_alive():
                kill_process_tree(self._process)
            exit_code: int | None = self._process.exitcode
            self._process = None
            return exit_code


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"exit status {exit_code}"
    return f"signal {-exit_code}: {signal.strsignal(-exit_code)}"


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot make it print a traceback while it starts."""
    if sys.platform == "win32":
        yield
        return
    # Each of these clears the mask when it first starts.
    resource_tracker.ensure_running()
    loky_resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _work(pipe: Connection, parent: int) -> None:
    """The worker's main loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    _die_with(parent)
    # The parent's standard output may be JSON, which a task's prints would spoil.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform != "win32":
        # A program that a task starts would hold the pipe open, and so hide this worker's death.
        os.set_inheritable(pipe.fileno(), False)
    copies: dict[str, Any] = {}
    while True:
        try:
            token, payload, call, timed = pipe.recv()
        except (EOFError, OSError):
            return
        on_start = (lambda: pipe.send(_STARTED)) if timed else (lambda: None)
        pipe.send(serve(copies, token, payload, call, on_start))


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        # The kernel does it, so it works even while a task holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        return

    def watch() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
