"""Losses out of delimited text."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dtol.loss_files.cells import complaint, is_loss, names_labels, number, quoted
from dtol.loss_files.layout import Layout, Row, find_layout

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;|, "  # ties go to the earlier
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_HEAD_ROWS = 100


def parse_text(text: str) -> tuple[NDArray[np.float64], list[str]]:
    """The losses in `text`, and in words what else was there."""
    if "\0" in text:
        raise ValueError("this is not a text file; save it as CSV, TSV or .npy")
    separator = _find_separator(text)
    rows = _rows(text, separator)
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise ValueError("the file is empty: row 1, column 1 has no value")
    layout = find_layout(head, spaces_separate=separator == " ")
    body = head[layout.rows_above_losses :]

    values = array("d")
    for row in chain(body, rows):
        values.extend(_losses_of(row, layout))
    losses = np.frombuffer(values).reshape(-1, layout.width - len(layout.labels))
    _refuse_doubtful_labels(layout, body[0], losses)
    return losses, _skipped(layout, body[0], empty_rows=row.line - body[0].line + 1 - len(losses))


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in _LINE.finditer(text))


def _find_separator(text: str) -> str:
    """The separator that best cuts the first lines into numbers.

    csv.Sniffer goes by how regular a character is, and decimal commas are as regular as any.
    """
    sample = [line[:2000] for line in islice(filter(str.strip, _lines(text)), _HEAD_ROWS)]

    def merit(separator: str) -> tuple[int, bool]:
        total = 0
        for line in sample:
            filled = [cell for cell in next(_reader([line], separator)) if cell.strip()]
            numbers = sum(number(cell) is not None for cell in filled)
            if len(filled) > 1:
                total += max(0, 3 * numbers - len(filled))
        return total, separator != " " and any(separator in line for line in sample)

    return max(_SEPARATORS, key=merit)


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        return csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)
    return csv.reader(lines, delimiter=separator)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = _reader(_lines(text), separator)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {line} cannot be cut into columns: {error}") from None


def _losses_of(row: Row, layout: Layout) -> list[float]:
    first, width = len(layout.labels), layout.width
    if len(row.cells) != width:
        _refuse_ragged(row, layout)
    for column, label in enumerate(layout.labels):
        if not label.accepts(row.cells[column]):
            raise ValueError(
                f"{layout.place(row, column)}: {quoted(row.cells[column])} "
                f"is not {label.kind}, as the column's other values are"
            )
    cells = row.cells[first:width]
    joined = "\0".join(cells)
    # float() is several times faster than number(), but it also takes 0_1 and NaN.
    try:
        values = list(map(float, joined.replace(",", ".").split("\0")))
        if "_" not in joined and all(0 <= value <= 1 for value in values):
            return values
    except ValueError:
        pass
    for column, cell in enumerate(cells, first):
        if not is_loss(cell):
            raise ValueError(f"{layout.place(row, column)}: {complaint(cell)}")
    return [value for value in map(number, cells) if value is not None]


def _refuse_ragged(row: Row, layout: Layout) -> None:
    width = layout.width
    expected = f"{'the header has' if layout.header else 'other rows have'} {width}"
    if len(row.cells) < width:
        raise ValueError(
            f"{layout.place(row, len(row.cells))}: the value is missing; the row ends at "
            f"{quoted(row.cells[-1])}, column {len(row.cells)}, but {expected} columns"
        )
    for column in range(width, row.width):
        if row.cell(column):
            raise ValueError(
                f"{layout.place(row, column)}: {quoted(row.cells[column])} is an extra value; "
                f"the row has {row.width} columns, but {expected}"
            )


def _refuse_doubtful_labels(layout: Layout, row: Row, losses: NDArray[np.float64]) -> None:
    """A column called `time` that rises through [0, 1] could be an action's or the clock's."""
    column = len(layout.labels)
    named = layout.header is not None and names_labels(layout.header.cell(column))
    if named and len(losses) > 2 and (np.diff(losses[:, 0]) > 0).all():
        raise ValueError(
            f"{layout.place(row, column)}: {quoted(row.cells[column])} could be a loss or an "
            "index; give the column an action's name, or remove it"
        )


def _skipped(layout: Layout, first: Row, empty_rows: int) -> list[str]:
    notes = [f"row {row.line} (a title)" for row in layout.titles]
    if layout.header:
        notes.append(f"row {layout.header.line} (the header)")
    notes += [f"column {index} ({label.kind})" for index, label in enumerate(layout.labels, 1)]
    if len(first.cells) > layout.width:
        notes.append(f"all after column {layout.width} (empty)")
    if empty_rows:
        notes.append(f"{empty_rows} empty row{'s' * (empty_rows > 1)} between rounds")
    return notes
