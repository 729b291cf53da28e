"""The user's CSV as a frame. The declared columns say how each cell is read; nothing is guessed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from dpaudit.neighbours.columns import Domain, check_column, dtype_holding
from dtol.spelling import suggestion
from dtol.table_files import number, read_table, shown

_HEADER_ROWS = 20
"""The header is sought in so many rows, since a title may stand above it."""
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_frame(
    path: str, columns: Mapping[Any, Domain], dirty: bool, notify: Callable[[str], None]
) -> pd.DataFrame:
    """The named columns of a file, from below the first row that holds their names."""
    names = list(map(str, columns))
    try:
        cells = read_table(path).cells
        top = [[cell.strip() for cell in row] for row in cells.to_numpy()[:_HEADER_ROWS]]
        header = max(top, key=lambda row: sum(bool(_places(name, row)) for name in names))
        places = [_place(name, header) for name in names]
        rows = cells.iloc[top.index(header) + 1 :]
        if rows.empty:
            raise ValueError("there are no rows below the names of the columns")
        frame = {
            name: _column(name, rows.iloc[:, place], domain, dirty)
            for (name, domain), place in zip(columns.items(), places, strict=True)
        }
    except ValueError as error:
        raise ValueError(f"{shown(path)}: {error}") from None
    if unused := [name for place, name in enumerate(header) if name and place not in places]:
        notify(f"{shown(path)}: skipped {', '.join(map(repr, unused))}, which columns leaves out")
    return pd.DataFrame(frame)


def _places(name: str, row: list[str]) -> list[int]:
    """Where the name stands: as it is spelt, or failing that in another case."""
    alike = [place for place, cell in enumerate(row) if cell.casefold() == name.casefold()]
    return [place for place in alike if row[place] == name] or alike


def _place(name: str, header: list[str]) -> int:
    places = _places(name, header)
    if len(places) != 1:
        hint = "" if places else suggestion(name, header)
        raise ValueError(f"the header has {len(places) or 'no'} columns named {name!r}{hint}")
    return places[0]


def _column(name: Any, texts: pd.Series[Any], domain: Domain, dirty: bool) -> pd.Series[Any]:
    """Indexed by the rows of the file, so that an error names one of those."""
    distinct = texts.drop_duplicates()
    with_commas = distinct[distinct.str.contains(",", regex=False)].str.strip()
    by_text = {str(value): value for value in domain} if isinstance(domain, list) else {}
    # A decimal comma shows itself in some cell that no separator of thousands would give.
    is_ambiguous = all(map(_THOUSANDS.fullmatch, with_commas))
    read = {}
    for row, text in distinct.items():
        try:
            listed = by_text.get(text, by_text.get(text.strip()))
            read[text] = _value(text.strip(), domain, is_ambiguous) if listed is None else listed
        except ValueError as error:
            raise ValueError(f"in row {row} of column {name!r}, {text!r} {error}") from None
    values = [read[text] for text in texts]
    check_column(name, pd.Series(values, index=texts.index, dtype=object), domain, dirty)
    usual = pd.Series(domain, dtype=float if isinstance(domain, tuple) else None).dtype
    return pd.Series(values, index=texts.index, dtype=dtype_holding(usual, list(read.values())))


def _value(text: str, domain: Domain, commas_are_ambiguous: bool) -> Any:
    """What a cell holds that is not spelt exactly as a listed value."""
    if text.lower() in _MISSING:
        return None
    if "\ufffd" in text:
        raise ValueError("is not UTF-8; save the file as CSV in UTF-8")
    numbers = [value for value in domain if isinstance(value, int | float)]
    value = float(text) if _INFINITE.fullmatch(text) else number(text)
    if not numbers or math.isnan(value):
        return text
    if "," in text and commas_are_ambiguous:
        raise ValueError("may have a decimal comma, or one between thousands; save it without")
    if isinstance(domain, tuple):
        return value
    return next((listed for listed in numbers if listed == value), value)
