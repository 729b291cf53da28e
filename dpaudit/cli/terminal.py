"""What the commands show, and on which stream."""

import contextlib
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
def progress_bar(
    title: str, seconds: float | None, limit: float | None
) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for `audit` that draws a bar, or None if no one is watching.

    `seconds` is the time that all the runs are expected to take, and `limit` the most allowed.
    """
    if not sys.stderr.isatty():
        yield None
        return
    from dpaudit.cli.progress import AuditProgress

    with AuditProgress(printable(title), seconds, limit) as bar:
        yield bar.record
