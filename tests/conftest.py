"""Audits that only count, and fixtures for the tests that need other processes."""

import compileall
import contextlib
import gc
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

_ABOUT_COUNTING = {
    *("audits", "benchmarks", "claims", "core", "events", "neighbours", "online", "outputs"),
    *("running", "search", "subjects", "adapters"),
}


def pytest_sessionstart(session):
    """Where Python is told to write no bytecode, each command and worker would compile us anew."""
    for package in ("dpaudit", "dtol"):
        compileall.compile_dir(session.config.rootpath / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lasts, so the garbage collector need not walk it again and again.

    It also runs less often afterwards, which saves about a twentieth of the time.
    """
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """A run on symbols patches each module of the user's, and all of ours would double its cost."""
    for item in items:
        sys.modules.pop(item.module.__name__, None)


@pytest.fixture(scope="module", autouse=True)
def _imported_while_it_runs(request):
    sys.modules[request.module.__name__] = request.module
    yield
    del sys.modules[request.module.__name__]


@pytest.fixture(autouse=True)
def _only_counting(request, monkeypatch):
    """In these folders `trace` is False unless stated, or a proof could hide a broken count."""
    if request.path.parent.name in _ABOUT_COUNTING:
        from dpaudit import audit

        monkeypatch.setitem(audit.__kwdefaults__, "trace", False)


@pytest.fixture(scope="session")
def _cluster_client():
    dask = pytest.importorskip("dask")
    distributed = pytest.importorskip("distributed")
    # Each restart of a worker costs a second, so Dask gives up on a task after two deaths.
    settings = {
        "distributed.scheduler.allowed-failures": 1,
        # Dask would set these in this process too, for every later test's commands.
        "distributed.nanny.pre-spawn-environ": {},
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dask_client(_cluster_client):
    """A client of a real scheduler with two worker processes, on loopback."""
    _cluster_client.wait_for_workers(2, timeout=120)
    return _cluster_client


def _wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def _has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def interrupt(tmp_path):
    """Start a command, signal it once two workers are busy, and wait for all its processes to end.

    A busy worker says so by creating `busy-<its pid>` in the working folder.
    """
    family = []

    def run(command, signal_number):
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        family.append(psutil.Process(process.pid))
        _wait_until(lambda: len(list(tmp_path.glob("busy-*"))) == 2 or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        family.extend(family[0].children(recursive=True))
        busy = {int(path.name.removeprefix("busy-")) for path in tmp_path.glob("busy-*")}
        assert busy <= {child.pid for child in family[1:]}
        # A terminal sends Ctrl-C to the whole group; a kill reaches the parent alone.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        stdout, stderr = process.communicate(timeout=60)
        _wait_until(lambda: all(map(_has_ended, family)))
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    yield run
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
