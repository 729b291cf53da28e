"""What the `dtol` and `dpaudit` commands have in common: exit statuses, errors and settings."""

import math
import os
import sys
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from dtol.escaping import printable

NO_RESULT = 2
"""The exit status for bad input and for crashes. Python's own 1 would read as a verdict."""

Setting = bool | int | float | str | None


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"{context.info_name} {version('dpaudit')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
]


def run_command(app: typer.Typer, name: str) -> NoReturn:
    """Run `app` and exit. Any exception becomes one line on standard error, and status 2."""
    try:
        typer.main.get_command(app).main(prog_name=name)
    except SystemExit as stop:
        # Typer answers a closed pipe or an end of input with status 1.
        if isinstance(stop.__context__, BrokenPipeError | typer.Abort):
            sys.exit(NO_RESULT)
        raise
    except Exception as error:
        if os.environ.get("DTOL_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        print(f"{name}: {printable(_describe(error))}", file=sys.stderr)
    sys.exit(NO_RESULT)


def _describe(error: Exception) -> str:
    if isinstance(error, ValueError | OSError):
        return f"error: {error}"
    return f"error: {type(error).__name__}: {error} (DTOL_TRACEBACK=1 shows where)"


def parse_settings(assignments: Iterable[str]) -> dict[str, Setting]:
    """Read NAME=VALUE options.

    >>> parse_settings(["noise=gumbel", "noise_scale=0.5"])
    {'noise': 'gumbel', 'noise_scale': 0.5}
    """
    settings: dict[str, Setting] = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals and value):
            raise ValueError(f"expected NAME=VALUE, not {assignment!r}")
        name = name.replace("-", "_")
        if name in settings:
            raise ValueError(f"{name} is set twice")
        settings[name] = parse_value(value)
    return settings


def parse_value(text: str) -> Setting:
    """A whole number, a number, true, false or none in any letter case; else the text itself."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for number in (int, float):
        try:
            value = number(text)
        except ValueError:
            continue
        return text if isinstance(value, float) and math.isnan(value) else value
    return text
