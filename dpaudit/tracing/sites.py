"""Where in the subject's code something happened."""

import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

Place = tuple[str, int]
"""A file and a line."""
Site = tuple[Place, ...]
"""The calls that led somewhere, the innermost first. Empty after the subject has returned."""

_PACKAGE = Path(__file__).parents[1]
_AUDITOR = str(_PACKAGE / "_")[:-1]
_LEARNERS = str(_PACKAGE.with_name("dtol") / "learners")
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    _AUDITOR,
    str(_PACKAGE.with_name("dtol") / "_")[:-1],
    "<frozen ",
)
_TOOLKITS = ("numpy", "scipy", "pandas", "sklearn", "joblib", "dtol")
_OWNED: list[str] = []


@cache
def is_users(filename: str) -> bool:
    """Whether a file is the user's own, and no part of Python or of an installed library."""
    is_installed = filename.startswith(_LIBRARIES) or "site-packages" in filename
    return not is_installed or filename.startswith(tuple(_OWNED))


@contextmanager
def owning(folder: str | None) -> Iterator[None]:
    """Take the subject's package for the user's own, even if it is installed."""
    before = len(_OWNED)
    _OWNED.extend([folder] if folder else [])
    is_users.cache_clear()
    try:
        yield
    finally:
        del _OWNED[before:]
        is_users.cache_clear()


def is_subjects(filename: str) -> bool:
    """Whether a file is the user's, or holds the built-in learners."""
    return (is_users(filename) and filename != "<string>") or filename.startswith(_LEARNERS)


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


def caller() -> FrameType:
    """The nearest frame that is not the auditor's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_auditors(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def named_numbers() -> list[int]:
    """The whole numbers that the nearest function of the user's has as constants, or by name."""
    frame = caller()
    while frame.f_back is not None and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
    return [value for value in (*frame.f_code.co_consts, *named) if type(value) is int]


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
    """The user's own lines of a site, or all its lines if none is theirs."""
    own = [place for place in where if is_users(place[0])]
    # Such a file is most often a method that `dataclass` wrote.
    return tuple([place for place in own if place[0] != "<string>"] or own or where)


def library_place(where: Site) -> Place | None:
    """The line of a library that the user called: the first outside the folder of its sampler."""
    below = takewhile(lambda place: not is_users(place[0]), where if shown(where) != where else ())
    packages = ((place, place[0].partition(f"site-packages{os.sep}")[2]) for place in below)
    places = [place for place, path in packages if path and not path.startswith(_TOOLKITS)]
    outer = (
        place for place in places if os.path.dirname(place[0]) != os.path.dirname(places[0][0])
    )
    return next(outer, places[0] if places else None)
