"""Where the losses stand in a text table, judged from its first rows.

A row or column is set aside only on positive evidence that it holds no losses. Whatever is in
doubt stays among the losses, where a bad value is reported.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from dtol.loss_files.cells import is_loss, is_stamp, is_word, names_labels, number, quoted

# Years, 20240131, spreadsheet day numbers and Unix times are all above this.
_SMALLEST_NUMERIC_DATE = 1900


class Row(NamedTuple):
    line: int
    """Counted from 1, as an editor or a spreadsheet shows it."""
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, trailing empty ones aside."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""


class LabelColumn(NamedTuple):
    kind: str
    accepts: Callable[[str], bool]


@dataclass(frozen=True)
class Layout:
    titles: Sequence[Row]
    header: Row | None
    labels: Sequence[LabelColumn]
    """The leading columns that hold no losses."""
    width: int

    @property
    def rows_above_losses(self) -> int:
        return len(self.titles) + (self.header is not None)

    def place(self, row: Row, column: int) -> str:
        name = self.header.cell(column) if self.header else ""
        return f"row {row.line}, column {column + 1}" + (f" ({quoted(name)})" if name else "")


def find_layout(rows: Sequence[Row], *, spaces_separate: bool) -> Layout:
    """Read the layout off the first non-empty rows."""
    titles, header = _titles_and_header(rows, spaces_separate)
    body = rows[len(titles) + (header is not None) :]
    if not body:
        last = rows[-1]
        raise ValueError(
            f"no losses: the file ends at row {last.line}, "
            f"where column 1 holds {quoted(last.cell(0))}"
        )
    width = _usual_width(body)
    if header and header.width == width - 1 and _label_column("", body, 0):
        header = Row(header.line, ["", *header.cells])  # R leaves its row names out of the header
    if header and (header.width > width or not spaces_separate):
        width = header.width
    labels: list[LabelColumn] = []
    while len(labels) < width - 1:
        name = header.cell(len(labels)) if header else None
        label = _label_column(name, body, len(labels), spare=width - len(labels) > 2)
        if label is None:
            break
        labels.append(label)
    return Layout(titles, header, labels, width)


def _usual_width(body: Sequence[Row]) -> int:
    length = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    return max(row.width for row in body if len(row.cells) == length)


def _titles_and_header(rows: Sequence[Row], spaces_separate: bool) -> tuple[list[Row], Row | None]:
    above = list(takewhile(_is_text, rows))
    body = rows[len(above) :]
    if not body:
        return above[:-1], above[-1]
    width = _usual_width(body)

    def fits_the_table(row: Row) -> bool:
        return row.width == width and (not _is_prose(row) or _is_prose(body[0]))

    for index, row in enumerate(above):
        if not _could_be_header(row):
            if row is above[-1] and fits_the_table(row):
                return above[:index], None  # the first round, and a bad one
            continue
        if row is above[-1]:
            if row.width == width or not (spaces_separate or _is_prose(row)):
                return above[:index], row
        elif fits_the_table(row) and not spaces_separate and above[index + 1].line == row.line + 1:
            return above[:index], row  # further text below the header is a bad round
    if _numbers_the_columns(body[0], body[1:]):
        return above, body[0]
    return above, None


def _is_text(row: Row) -> bool:
    filled = [cell for cell in row.cells if cell.strip()]
    if any(map(is_loss, filled)):
        return False
    if len(filled) == 1 and row.width == 1 and (is_stamp(filled[0]) or set(filled[0]) <= set("#=")):
        return True
    return is_word(filled[0]) or _could_be_header(row)


def _could_be_header(row: Row) -> bool:
    filled = [cell for cell in row.cells if cell.strip()]
    if len(filled) < 2 or any(number(cell) is not None for cell in filled):
        return False
    return 2 * sum(is_word(cell) or cell == "#" for cell in filled) > len(filled)


def _is_prose(row: Row) -> bool:
    """Whether this is a sentence that happens to hold the separator, a comment or a caption."""
    first = row.cell(0)
    return (
        row.width == 1
        or first.startswith("# ")
        or first.endswith(":")
        or all(cell.startswith(" ") for cell in row.cells[1 : row.width])
    )


def _numbers_the_columns(row: Row, body: Sequence[Row]) -> bool:
    """Whether this is a header such as `0,1,2` or `,0,1`, which pandas writes by default."""
    if not body:
        return False
    cells = [row.cell(column) for column in range(row.width)]
    labelled = names_labels(cells[0])
    names = cells[labelled:]
    counts = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    if labelled:
        return counts and len(names) >= 2 and _label_column(cells[0], body, 0) is not None
    return counts and len(names) >= 3


def _label_column(
    name: str | None, body: Sequence[Row], column: int, *, spare: bool = True
) -> LabelColumn | None:
    """What labels this column holds, if any. `spare`: whether two columns remain without it."""
    cells = [row.cell(column) for row in body]
    named = name is not None and names_labels(name)
    if name == "" and not any(cells):
        return LabelColumn("empty", lambda cell: not cell.strip())
    if 2 * sum(map(is_stamp, cells)) > len(cells) and not any(map(is_loss, cells)):
        return LabelColumn("a date or label", is_stamp)
    if named and all(map(is_word, cells)):
        return LabelColumn("a label", lambda cell: not is_loss(cell))
    values = [value for value in map(number, cells) if value is not None]
    if 2 * len(values) <= len(cells):
        return None
    if _could_be_index(values) if named else spare and _counts_rounds(values):
        return LabelColumn("an index", lambda cell: number(cell) is not None)
    return None


def _could_be_index(values: Sequence[float]) -> bool:
    whole = all(value.is_integer() for value in values)
    mostly_not_losses = 2 * sum(value > 1 for value in values) > len(values)
    return mostly_not_losses or (whole and len(set(values)) == len(values))


def _counts_rounds(values: Sequence[float]) -> bool:
    """Whether a column with no telling name is an index. `0, 1` and `0, 1, 7` are not."""
    if len(values) < 3 or not all(value.is_integer() and value >= 0 for value in values):
        return False
    if min(values) >= _SMALLEST_NUMERIC_DATE:
        return True
    steps = [after - before for before, after in pairwise(values)]
    one_way = min(steps) > 0 or max(steps) < 0
    return one_way and 2 * sum(abs(step) == 1 for step in steps) > len(steps)
