"""JSON files that a person can read and a diff can follow, each with its format's version."""

import json
from pathlib import Path
from typing import Any

_WIDTH = 100


def document_text(data: Any) -> str:
    """Strict JSON, indented, except that a flat list (a row of a matrix) takes one line."""
    return _layout(data, "") + "\n"


def read_document(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """The JSON object in `path`, which must be a `kind` in a format that this release knows."""
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a dpaudit {kind}: it is not JSON ({error})") from None
    version = data.get("format_version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is not a dpaudit {kind}: it has no valid format_version")
    check_version(version, newest, path)
    return dict(data)


def check_version(version: int, newest: int, path: Path) -> None:
    """Refuse a file from a later release, whose keys may mean something else."""
    if version > newest:
        raise ValueError(
            f"{path} has format_version {version}, newer than the {newest} that this release "
            "reads; upgrade dpaudit"
        )


def _layout(data: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(data, dict) and data:
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(data, list) and _needs_lines(data):
        lines = [inner + _layout(item, inner) for item in data]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    is_long = isinstance(data, list) and 3 * len(data) > _WIDTH
    return json.dumps(data, allow_nan=False, separators=("," if is_long else ", ", ": "))


def _needs_lines(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    if kinds == {str}:
        return sum(map(len, items)) > 2 * _WIDTH
    return list in kinds or dict in kinds
