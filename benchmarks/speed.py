"""What an audit costs in time and memory, as ratios from one run.

python -m benchmarks.speed            every table
python -m benchmarks.speed overhead   only the tables whose name holds this

Run it with OMP_NUM_THREADS=1 on an idle machine. Times are CPU time.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

import dpaudit
import dtol
from benchmarks import workers
from benchmarks.tables import chosen, parser_for, print_header, print_row

LEARNER = dtol.RNMFTNL(epsilon=1.0)
BLOCK = 20_000


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def audit_seconds(subject: Any, neighbours: Any, samples: int, seed: int = 0) -> float:
    return cpu_seconds(partial(dpaudit.audit, subject, neighbours, 1.0, samples=samples, rng=seed))


def beside(
    baseline: Callable[[], object], subject: Any, neighbours: Any, samples: int
) -> tuple[float, float]:
    """Mean times of the baseline and of three audits, taken in turns since a machine drifts."""
    baselines, audits = [cpu_seconds(baseline)], []
    for seed in range(3):
        audits.append(audit_seconds(subject, neighbours, samples, seed))
        baselines.append(cpu_seconds(baseline))
    return float(np.mean(baselines)), float(np.mean(audits))


def call_often(once: Callable[[], object], calls: int) -> None:
    for _ in range(calls):
        once()


def laplace(x: float, rng: Generator, size: int | None = None) -> Any:
    return x + rng.laplace(size=size)


def noisy_argmin(x: ndarray, rng: Generator, size: int) -> ndarray:
    return (x + rng.laplace(size=(size, len(x)))).argmin(axis=1)


def noisy_histogram(x: ndarray, rng: Generator, size: int) -> ndarray:
    return x + rng.laplace(size=(size, len(x)))


def batched_learner(losses: ndarray, rng: Generator, size: int) -> ndarray:
    horizon, n_actions = losses.shape
    actions = np.empty((size, horizon), dtype=int)
    actions[:, 0] = rng.integers(n_actions, size=size)
    for start in (1, 3, 7):
        noise = rng.laplace(scale=2, size=(size, n_actions))
        leader = (noise - losses[start // 2 : start].sum(axis=0)).argmax(axis=1)
        actions[:, start : 2 * start + 1] = leader[:, None]
    return actions


def one_argmin(x: ndarray, rng: Generator) -> int:
    return int((x + rng.laplace(size=len(x))).argmin())


def one_histogram(x: ndarray, rng: Generator) -> ndarray:
    return x + rng.laplace(size=len(x))


def one_record(x: float, rng: Generator) -> dict[str, Any]:
    return {"count": x + rng.laplace(), "unit": "visits"}


def whole_audit() -> None:
    samples, rng = 4_000_000, np.random.default_rng(0)

    def plain_numpy() -> None:
        for _ in range(3 * samples // BLOCK):
            rng.laplace(size=(BLOCK, 8)).argmax(axis=1)

    theirs, ours = beside(plain_numpy, LEARNER, dpaudit.LossSequences(8, 15), samples)
    print_header("RNM-FTNL, K = 8, T = 15", "Whole audit", "NumPy, sampling only", "Ratio", "Goal")
    print_row(f"{samples:,} runs", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}", "1")


def overhead() -> None:
    scalars, losses = dpaudit.Pairs([(0.0, 1.0)]), dpaudit.LossSequences(8, 15)
    scores, counts = dpaudit.Vectors(8, "linf"), dpaudit.Vectors(5, "l1")
    print_header("Subject", "Runs", "Its own time a run", "Ours a run", "Allowed")
    for function, neighbours, is_batched in [
        (laplace, scalars, True),
        (noisy_argmin, scores, True),
        (noisy_histogram, counts, True),
        (batched_learner, losses, True),
        (laplace, scalars, False),
        (one_argmin, scores, False),
        (one_histogram, counts, False),
        (one_record, scalars, False),
    ]:
        samples, rng = 4_000_000 if is_batched else 1_000_000, np.random.default_rng(0)
        x = next(neighbours.propose(rng))[0]
        rows = (BLOCK,) if is_batched else ()
        calls = samples // 4 // (BLOCK if is_batched else 1)
        baseline = partial(call_often, partial(function, x, rng, *rows), calls)
        subject = dpaudit.batched(function) if is_batched else function
        quarter, whole = beside(baseline, subject, neighbours, samples)
        own, ours = 4 * quarter / samples, (whole - 4 * quarter) / samples
        allowed = max(own / 2, 150e-9) if is_batched else 1e-6
        name = f"`{function.__name__}`, {'batched' if is_batched else 'one output'}"
        print_row(name, f"{samples:,}", *(f"{t * 1e9:,.0f} ns" for t in (own, ours, allowed)))


def time_to_bound() -> None:
    """Noisy argmin of 8, whose true loss is from 1.905 to 2, without being told the pair."""
    subject, neighbours = dpaudit.batched(noisy_argmin), dpaudit.Vectors(8, "linf")
    print_header("Noisy argmin, K = 8", "Seeds at 1.85 or more", "Median bound", "Mean time")
    for samples in (100_000, 200_000):
        start = time.process_time()
        results = [
            dpaudit.audit(subject, neighbours, 1.0, samples=samples, rng=s) for s in range(20)
        ]
        seconds = (time.process_time() - start) / len(results)
        bounds = np.array([result.epsilon_lower for result in results])
        reached = f"{np.count_nonzero(bounds >= 1.85)} of {len(bounds)}"
        print_row(f"{samples:,} runs", reached, f"{np.median(bounds):.3f}", f"{seconds:.3f} s")


def start_up() -> None:
    command = Path(sys.executable).with_name("dpaudit")
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([command, "--help"], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    print_header("Command", "Median wall time", "Goal")
    print_row("`dpaudit --help`", f"{np.median(times):.2f} s", "0.5 s")


def _peak_megabytes(name: str, samples: int) -> float:
    if name == "RNM-FTNL":
        dpaudit.audit(LEARNER, dpaudit.LossSequences(8, 15), 1.0, samples=samples, rng=0)
    else:
        subject = dpaudit.batched(noisy_histogram)
        dpaudit.audit(subject, dpaudit.Vectors(10, "l1"), 1.0, samples=samples, rng=0)
    # Linux keeps ru_maxrss across exec, so there it would be at least the parent's.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory() -> None:
    print_header("Peak memory", "3 million runs", "30 million runs", "Ratio", "Goal")
    for name in ("RNM-FTNL", "Noisy histogram of 10"):
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            small, large = fresh.map(_peak_megabytes, [name, name], [3_000_000, 30_000_000])
        print_row(name, f"{small:.0f} MB", f"{large:.0f} MB", f"{large / small:.2f}", "1.25")


def growth() -> None:
    print_header("Time of an audit", "K = 8, T = 15", "Ten times K", "Ten times T")
    for name, learner, samples in (
        ("RNM-FTNL", LEARNER, 1_000_000),
        ("Hedge", dtol.Hedge(), 300_000),
    ):
        base, wide, long = (
            audit_seconds(learner, dpaudit.LossSequences(*shape), samples)
            for shape in ((8, 15), (80, 15), (8, 150))
        )
        print_row(name, f"{base:.1f} s", f"{wide / base:.1f} times", f"{long / base:.1f} times")


def main() -> None:
    args = parser_for(__doc__).parse_args()
    tables = [whole_audit, overhead, time_to_bound, start_up, memory, growth]
    by_name = {table.__name__: table for table in tables} | {"workers": workers.main}
    dpaudit.audit(LEARNER, dpaudit.LossSequences(8, 15), 1.0, samples=20_000)  # loads every module
    for name in chosen(by_name, args.names):
        by_name[name]()


if __name__ == "__main__":
    main()
