"""`dtol simulate` and `dtol plot`."""

import json
import math
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from dtol.cli.arguments import split_list
from dtol.comparison import Comparison
from dtol.comparison.planning import Schedule
from dtol.comparison.result import checked_formats
from dtol.comparison.running import estimate_seconds, run_schedule
from dtol.escaping import printable
from dtol.parallel import available_cores, dask_executor
from dtol.simulation import as_seed

FORMAT_VERSION = 1
_WORTH_WORKERS_SECONDS = 10
_WORTH_A_WARNING_SECONDS = 120


def prepare_output(out: Path | None, formats: str) -> list[str]:
    """The figure formats. Whatever would stop the results being saved stops the run now."""
    suffixes = checked_formats(split_list(formats))
    if out is not None:
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise ValueError(f"cannot write to the folder {out}: {error.strerror}") from None
    return suffixes


def run(
    schedule: Schedule,
    seed: int | None,
    workers: int | None,
    scheduler: str | None,
    allow_long: bool,
) -> Comparison:
    try:
        seconds = math.inf if allow_long else estimate_seconds(schedule)
    except ValueError as error:
        raise ValueError(str(error).replace("allow_long=True", "--allow-long")) from None
    if _WORTH_A_WARNING_SECONDS < seconds < math.inf:
        print(f"dtol: this takes roughly {seconds / 60:.0f} minutes of one core", file=sys.stderr)
    if workers is None:
        workers = available_cores() if seconds > _WORTH_WORKERS_SECONDS and not scheduler else 1
    with (
        dask_executor(scheduler) if scheduler else nullcontext() as executor,
        Progress(
            console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        ) as bar,
    ):
        task = bar.add_task("Simulating", total=len(schedule.jobs))
        return run_schedule(
            schedule,
            as_seed(seed),
            workers,
            executor,
            lambda done: bar.update(task, completed=done),
        )


def report(comparison: Comparison, as_json: bool, out: Path | None, suffixes: list[str]) -> None:
    """Print first, so that a disk that has filled up meanwhile does not lose the ranking."""
    if as_json:
        ranking = comparison.ranking().astype(object)
        rows = ranking.where(ranking.notna(), None).to_dict("records")
        summary = {"format_version": FORMAT_VERSION, "seed": comparison.seed, "ranking": rows}
        print(json.dumps(summary, allow_nan=False))
    else:
        print(comparison)
    if out is not None:
        comparison.save(out)
        comparison.save_figures(out, suffixes)
        print(f"dtol: results, tables and figures are in {printable(str(out))}", file=sys.stderr)


def replot(results: Path, out: Path | None, formats: str) -> None:
    comparison = Comparison.load(results)
    folder = out or (results if results.is_dir() else results.parent)
    comparison.save_figures(folder, prepare_output(folder, formats))
    print(comparison)
    print(f"dtol: the figures are in {printable(str(folder))}", file=sys.stderr)
