"""A ledger as strict JSON, and back."""

from dataclasses import fields
from typing import Any

from dpaudit.storage.values import from_json, to_json
from dpaudit.tracing.ledger import Ledger, Line


def ledger_to_json(ledger: Ledger) -> dict[str, Any]:
    """Raises `UnstorableError` if JSON cannot hold an input; store it without its inputs then."""
    data = _fields(ledger) | {"lines": [_fields(line) for line in ledger.lines]}
    return {name: to_json(value) for name, value in data.items()}


def ledger_from_json(data: Any) -> Ledger:
    """Raises ValueError if the data is no stored ledger."""
    values = from_json(data)
    try:
        return Ledger(**values | {"lines": tuple(Line(**line) for line in values["lines"])})
    except (KeyError, TypeError) as error:
        raise ValueError(f"a stored ledger is malformed ({error!r})") from None


def _fields(record: Ledger | Line) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
