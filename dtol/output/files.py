"""Writing files: only our own are replaced, and a reader never finds half of one."""

import os
import re
import secrets
import stat
from dataclasses import dataclass
from pathlib import Path

# Enough for the whole of a PDF, which names its maker last.
_BYTES_READ = 2**24


@dataclass(frozen=True)
class FileKind:
    r"""A kind of file that we write, known by its content.

    `signature` is a regular expression, with `.` for any byte, that matches the start of such a
    file from any release, and of nothing that a user would write. No list of our files is kept,
    so a folder may be copied, shared by several runs, or left by an earlier release.

    >>> notes = FileKind(rb"# Our notes\n")
    >>> notes.write(Path("notes.md"), "# Our notes\nThe first.")
    >>> notes.write(Path("notes.md"), "# Our notes\nThe second.")
    >>> _ = Path("notes.md").write_text("Shopping list")
    >>> notes.check(Path("notes.md"))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    FileExistsError: notes.md would be overwritten, and we did not write it; move it, or ...
    """

    signature: bytes

    def holds(self, path: Path) -> bool:
        """Whether `path` is such a file. We write no links, so a link is not."""
        start = _start_of(path)
        return bool(start and self._matches(start))

    def check(self, *paths: Path) -> None:
        """Raise FileExistsError if writing any of `paths` would lose something of the user's.

        Call it before any work, for every file that the work may write.
        """
        for path in paths:
            # One look, since another run may move or replace the file at any time.
            if (start := _start_of(path)) is None or (start and not self._matches(start)):
                raise FileExistsError(
                    f"{path} would be overwritten, and we did not write it; "
                    "move it, or write somewhere else"
                )

    def write(self, path: Path, content: str | bytes) -> None:
        """Create or replace `path` (text as UTF-8), and its folder if need be."""
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        # Otherwise the next run would refuse to replace it.
        assert self._matches(data), f"{path.name} lacks its signature, {self.signature!r}"
        self.check(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self, path: Path) -> None:
        """Delete `path` if it is such a file, and leave anything else."""
        if self.holds(path):
            path.unlink(missing_ok=True)

    def _matches(self, data: bytes) -> bool:
        # Git may have changed the line endings.
        text = data[:_BYTES_READ].replace(b"\r\n", b"\n")
        return re.match(self.signature, text, re.DOTALL) is not None


def _start_of(path: Path) -> bytes | None:
    """Empty if nothing is there, and None for a link, a folder or the like."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return None
        with path.open("rb") as stream:
            return stream.read(_BYTES_READ)
    except (FileNotFoundError, NotADirectoryError):
        return b""


# What `dtol.comparison.plots.render` makes, by suffix. Matplotlib's own defaults give a date,
# Type 3 fonts and 100 dots an inch, where ours have no date, TrueType and 130 (0x13fe a metre).
FIGURES = {
    "pdf": FileKind(rb"%PDF(?!.*/CreationDate)(?=.*/CIDFontType2).*/Creator \(Matplotlib"),
    "svg": FileKind(rb"<\?xml(?!.*<dc:date>).{,999}<dc:title>Matplotlib"),
    "png": FileKind(rb"\x89PNG.{,99}Software\0Matplotlib.{,99}pHYs\0\0\x13\xfe"),
}
