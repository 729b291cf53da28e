"""What the commands show, and on which stream."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

import typer

from dpaudit.report.wording import NO_VERDICT, NO_VIOLATION, VIOLATION, banner
from dtol.escaping import printable

_COLOURS = {VIOLATION: "red", NO_VIOLATION: "green", NO_VERDICT: "yellow"}


def show(text: str) -> None:
    """Print text that starts with a verdict, which is coloured on a terminal."""
    for verdict, colour in _COLOURS.items():
        if text.startswith(banner(verdict)):
            text = typer.style(banner(verdict), fg=colour, bold=True) + text[len(verdict) :]
    typer.echo(text)


@contextlib.contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Send what a subject prints to standard error, also from C code and from workers."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for `audit` that draws a bar, or None if no one is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} runs"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(printable(title), total=None)
        yield lambda done, cap: bar.update(task, completed=done, total=cap)
