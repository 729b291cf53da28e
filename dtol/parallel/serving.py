"""The worker's side: keep a copy of what is shared, run a task on it, and reply."""

import pickle
import threading
import traceback
from collections.abc import Callable
from typing import Any

from dtol.parallel.errors import PoolError, UnpicklableError
from dtol.parallel.packing import Reply, ReplyStatus, pack

# A user's executor may serve a few pools at once, and is never told that one has closed.
_COPIES_KEPT = 4
# Imports can be slow on a cold machine, so loading gets at least this long under any time limit.
LOADING_SECONDS = 30.0


class _Copies(threading.local):
    """Each thread has copies of its own, so what is shared need not be thread-safe."""

    def __init__(self) -> None:
        self.by_token: dict[str, Any] = {}


class _MissingModuleError(Exception):
    """The worker cannot import a module that a pickle refers to."""


def loading_limit(timeout: float) -> float:
    """The seconds that a worker has to import and build what is shared."""
    return max(timeout, LOADING_SECONDS)


def thread_copies() -> dict[str, Any]:
    return _COPIES.by_token


def serve(
    copies: dict[str, Any],
    token: str,
    payload: bytes | None,
    call: bytes | None,
    on_start: Callable[[], object],
) -> Reply:
    """Run the pickled `(function, task)` on this worker's copy; with no call, only load it."""
    if token not in copies and payload is None:
        return Reply(ReplyStatus.NEEDS_PAYLOAD)
    try:
        if payload is not None and token not in copies:
            shared, prepare = _unpack(payload)
            copies[token] = prepare(shared) if prepare else shared
            if len(copies) > _COPIES_KEPT:
                del copies[next(iter(copies))]
        if call is None:
            return Reply(ReplyStatus.RETURNED)
        function, task = _unpack(call)
        on_start()
        return Reply(ReplyStatus.RETURNED, pack(function(copies[token], task)))
    except _MissingModuleError as missing:
        return Reply(ReplyStatus.NEEDS_MODULE, str(missing).encode())
    except BaseException as error:  # SystemExit too: it is the caller's, and must not end a worker
        return Reply(ReplyStatus.RAISED, _pack_exception(error), traceback.format_exc())


def _unpack(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except ModuleNotFoundError as error:
        raise _MissingModuleError(error.name) from error
    except Exception as error:
        raise UnpicklableError(
            f"a worker cannot unpickle what it was sent ({type(error).__name__}: {error})"
        ) from error


def _pack_exception(error: BaseException) -> bytes:
    try:
        packed = pack(error)
        pickle.loads(packed)  # An exception whose __init__ differs from its args fails only here.
    except Exception:
        return pack(PoolError(f"a task raised {type(error).__name__}: {error}"))
    return packed


_COPIES = _Copies()
