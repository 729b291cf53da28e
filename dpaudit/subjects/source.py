"""How a replay finds what an audit ran."""

from dataclasses import dataclass, field
from typing import Any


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
