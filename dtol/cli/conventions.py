"""What the `dtol` and `dpaudit` commands have in common: exit statuses, errors and settings."""

import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, NoReturn

import typer

from dtol.escaping import printable

NO_RESULT = 2
"""The exit status for bad input and for crashes. Python's own 1 would read as a verdict."""
INTERRUPTED = 130

Setting = bool | int | float | str | None


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"{context.info_name} {version('dpaudit')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
]


def describe_error(error: BaseException) -> str:
    """One line on an error."""
    if isinstance(error, ValueError | OSError):
        return printable(str(error))
    return printable(f"{type(error).__name__}: {error} (DTOL_TRACEBACK=1 shows where)")


def run_command(
    app: typer.Typer, name: str, describe: Callable[[BaseException], str] = describe_error
) -> NoReturn:
    """Run `app`, and exit with the status that its command returns, or with 2 if it raised."""
    try:
        status = typer.main.get_command(app).main(prog_name=name, standalone_mode=False)
    except BaseException as error:  # The user's code may call sys.exit, or panic in Rust.
        status = NO_RESULT
        if os.environ.get("DTOL_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        # Typer does not export the class of its usage errors.
        if isinstance(error, typer.BadParameter.__mro__[1]):
            error.show()  # type: ignore[attr-defined]
        elif not isinstance(error.__context__, BrokenPipeError):
            note(f"{name}: error: {describe(error)}")
    if status == INTERRUPTED:
        note(f"{name}: interrupted")
    sys.exit(status or 0)


def note(message: str) -> None:
    """Tell the user something that is not the result."""
    typer.echo("\n".join(map(printable, message.split("\n"))), err=True)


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
