"""Where the code is that an audit ran."""

import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dtol

_OURS = Path(__file__).resolve().parents[1], Path(dtol.__file__).resolve().parent
_DEEPEST = 3


@dataclass(frozen=True)
class Source:
    """References to an audit's code, with file paths relative to the working directory."""

    subject: str | None = None
    """A built-in name, `module:name` or `file.py:name`; None if the subject has no such name."""
    settings: dict[str, Any] = field(default_factory=dict)
    batched: bool = False
    """Whether `subject` names a plain function that the audit wrapped in `batched`."""
    neighbours: dict[str, Any] | None = None
    """The relation, as a claim file's table; None where the witness's own pair is enough."""
    event: str | None = None
    """A reference to the user's own event."""

    @property
    def references(self) -> list[str]:
        """The user's own code among these: each `module:name` and `file.py:name`."""
        named = [self.subject, (self.neighbours or {}).get("kind"), self.event]
        return [name for name in named if isinstance(name, str) and ":" in name]


def defining_files(subject: Any) -> tuple[Path, ...]:
    """The files that define a subject, and the parts that it was put together from."""
    files = {Path(file).resolve() for file in _files(subject, _DEEPEST) if os.path.isfile(file)}
    # A wrapper of ours is no part of what it wraps, and dtol matters only where it is all there is.
    theirs = {file for file in files if not any(map(file.is_relative_to, _OURS))}
    return tuple(sorted(theirs or (file for file in files if file.is_relative_to(_OURS[1]))))


def _files(part: Any, depth: int) -> Iterator[str]:
    if isinstance(part, functools.partial):
        part = part.func
    if code := getattr(part, "__code__", None):
        yield code.co_filename
        inner = [part.__wrapped__] if hasattr(part, "__wrapped__") else []
    else:
        module = (part if isinstance(part, type) else type(part)).__module__
        if module.partition(".")[0] not in sys.stdlib_module_names:
            yield getattr(sys.modules.get(module), "__file__", None) or ""
        is_ours = module.partition(".")[0] in ("dpaudit", "dtol") and not isinstance(part, type)
        inner = list(getattr(part, "__dict__", {}).values()) if is_ours else []
    for held in inner if depth else ():
        yield from _files(held, depth - 1)
