"""Where in the subject's code something happened."""

import os
import site
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from itertools import groupby
from pathlib import Path
from types import FrameType
from typing import Any

Place = tuple[str, int]
"""A file and a line."""
Site = tuple[Place, ...]
"""The calls that led somewhere, the innermost first. Empty after the subject has returned."""

_PACKAGE = Path(__file__).parents[1]
_AUDITOR = os.path.join(_PACKAGE, "")
_DTOL = os.path.join(_PACKAGE.with_name("dtol"), "")
_LEARNERS = os.path.join(_DTOL, "learners", "")
_SAMPLERS = os.path.join(_LEARNERS, "noise.py")
ADAPTERS = os.path.join(_AUDITOR, "subjects", "adapters")
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    _AUDITOR,
    _DTOL,
    "<frozen ",
)
_OWNED: list[str] = []
DECORATORS = "pandas.util._decorators"
_OVERRIDES = os.path.join(_AUDITOR, "tracing", "intercept", "overrides.py")


@cache
def is_users(filename: str) -> bool:
    """Whether a file is the user's own, and no part of Python or of an installed library."""
    is_installed = filename.startswith(_LIBRARIES) or "site-packages" in filename
    return not is_installed or filename.startswith(tuple(_OWNED))


def own(folder: str) -> None:
    """Take the subject's package for the user's own, even if it is installed."""
    if not is_users(folder):
        _OWNED.append(folder)
        is_users.cache_clear()


def owned() -> tuple[str, ...]:
    return tuple(_OWNED)


def is_subjects(filename: str) -> bool:
    """Whether a file is the user's, or holds the built-in learners."""
    return is_users(filename) or filename.startswith(_LEARNERS)


def is_auditors(filename: str) -> bool:
    return filename.startswith(_AUDITOR)


def enter(subject: Callable[..., Any], *arguments: Any) -> Any:
    """Call the subject. A site holds only the calls made below this one."""
    return subject(*arguments)


def here() -> Site:
    """The calls that are under way in the subject."""
    places = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (code := frame.f_code) is not enter.__code__:
        if not code.co_filename.startswith(_AUDITOR):
            places.append((code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(places)


def is_importing() -> bool:
    """Whether the subject is in the middle of an import."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not enter.__code__:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def caller(start: FrameType | None = None) -> FrameType:
    """The nearest frame that is not the auditor's."""
    frame = start or sys._getframe(1)
    while frame.f_back is not None and is_auditors(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def asker(frame: FrameType) -> FrameType:
    """The frame that called this one. An override such as `sum` may run a `map` that calls it."""
    frame = frame.f_back or frame
    while frame.f_back is not None and frame.f_globals.get("__name__") == DECORATORS:
        frame = frame.f_back
    return caller(frame) if frame.f_code.co_filename == _OVERRIDES else frame


def site_of(error: BaseException) -> Site:
    """Where an exception was raised."""
    places = []
    step = error.__traceback__
    while step is not None:
        if not is_auditors(filename := step.tb_frame.f_code.co_filename):
            places.append((filename, step.tb_lineno))
        step = step.tb_next
    return tuple(reversed(places))


def shown(where: Site) -> Site:
    """The user's own lines of a site, or if none is theirs, those from where the scale is set."""
    own = [place for place in where if is_users(place[0])]
    own = own or [place for place in where if is_subjects(place[0]) and place[0] != _SAMPLERS]
    # Such a file is most often a method that `dataclass` wrote.
    places = [place for place in own if place[0] != "<string>"] or own or where
    return tuple(place for place, _ in groupby(places))  # A comprehension is a call on its line.
