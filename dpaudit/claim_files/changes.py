"""A digest of all that a claim's result depends on, so that a resumed run sees what changed."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import dtol
from dpaudit.report.schema import versions
from dtol.references import is_file, package_root, split_reference


def fingerprint(text: bytes, files: Iterable[Path]) -> str:
    """A digest of a claim's text, the content of `files`, and our own release."""
    digests = []
    for path in files:
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return hashlib.sha256(repr((text, sorted(digests), versions())).encode()).hexdigest()


def code_files(reference: str) -> set[Path]:
    """The source behind a loaded reference: its module, and what that imports from nearby."""
    if ":" not in reference:
        return set(Path(dtol.__file__).parent.rglob("*.py"))
    location, _ = split_reference(reference)
    file = location if is_file(location) else getattr(sys.modules.get(location), "__file__", None)
    if file is None:
        return set()
    start = Path(file).resolve()
    roots = {start.parent, package_root(start), Path.cwd()}
    found, waiting = {start}, [start]
    while waiting:
        imported = set(_imported_files(waiting.pop(), roots)) - found
        found |= imported
        waiting += imported
    return found


def _imported_files(path: Path, roots: set[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # A compiled module, or a broken one that is never imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, folders = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            folders = set(path.parents[node.level - 1 : node.level]) if node.level else roots
        else:
            continue
        for folder in folders:
            for name in names:
                yield from _files_along(folder, name.strip(".").split("."))


def _files_along(folder: Path, parts: list[str]) -> Iterator[Path]:
    for depth in range(1, len(parts) + 1):
        stem = folder.joinpath(*parts[:depth])
        yield from filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"])
