"""An executor from the address of a Dask scheduler."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

CONNECT_SECONDS = 10.0


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a running scheduler, such as "tcp://127.0.0.1:8786". The cluster is left running.

    Raises ValueError if Dask is not installed, or nothing answers at the address.
    """
    if not address.strip():
        raise ValueError("the scheduler's address is empty; it looks like tcp://HOST:8786")
    try:
        import distributed
    except ImportError as error:
        raise ValueError("a scheduler needs Dask: pip install 'dpaudit[dask]'") from error
    connect: Any = distributed.Client
    try:
        client = connect(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address!r} ({error})") from error
    with client:
        yield client.get_executor(pure=False)
