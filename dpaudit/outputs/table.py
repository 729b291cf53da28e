"""Runs kept for learning events: the parts of their outputs, as one matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dpaudit.outputs.parts import MAX_PARTS, Column, Outputs, Part


@dataclass(eq=False)
class Table(Outputs):
    """One row of `columns` a part, and one column a run."""

    parts: tuple[Part, ...]
    columns: Column
    constants: Mapping[Part, float] = field(default_factory=dict)
    """Parts that are the same in every run."""
    labels: Mapping[float, str] = field(default_factory=dict)
    """What the codes of symbols stand for."""
    spans: bool = False
    """Whether the parts are rounds, each standing for all rounds up to the next."""

    def __post_init__(self) -> None:
        self.size = self.columns.shape[1]

    @cached_property
    def _rows(self) -> dict[Part, int]:
        return {part: row for row, part in enumerate(self.parts)}

    @cached_property
    def _starts(self) -> Column:
        return np.array([part.path[0] for part in self.parts])

    def read(self, part: Part) -> Column:
        row = self._rows.get(part)
        # One input may give actions where the other gives mere numbers, and they read alike.
        if row is None and part.aspect in ("value", "action"):
            row = self._rows.get(Part(part.path, "value" if part.aspect == "action" else "action"))
            if row is None and self.spans and len(part.path) == 1 and isinstance(part.path[0], int):
                row = int(self._starts.searchsorted(part.path[0], side="right")) - 1
        if row is None:
            return np.full(self.size, self.constants.get(part, np.nan))
        column: Column = self.columns[row]
        return column

    def halves(self) -> list[Table]:
        """The first half of the runs, and the second."""
        sides = self.columns[:, : self.size // 2], self.columns[:, self.size // 2 :]
        return [replace(self, columns=columns) for columns in sides]

    def read_all(self, parts: tuple[Part, ...]) -> Column:
        start = self._rows.get(parts[0], 0) if parts else 0
        if self.parts[start : start + len(parts)] == parts:
            return self.columns[start : start + len(parts)]
        return super().read_all(parts)


def join(tables: Sequence[Table]) -> Table:
    """The runs of all tables, in order."""
    first = tables[0]
    labels = {code: text for table in tables for code, text in table.labels.items()}
    if all(t.parts == first.parts and t.constants == first.constants for t in tables):
        columns = np.concatenate([table.columns for table in tables], axis=1)
        return Table(first.parts, columns, first.constants, labels, first.spans)
    spans = all(table.spans for table in tables)
    found = Counter(part for table in tables for part in (*table.constants, *table.parts))
    if spans:
        rounds = (part for part in found if part.aspect == "action")
        parts = tuple(sorted(rounds, key=lambda part: part.path))
    else:
        common = dict(found.most_common(2 * MAX_PARTS))
        parts = tuple(
            part
            for part in found
            if part in common and (part.aspect != "value" or Part(part.path, "action") not in found)
        )
    columns = np.concatenate([table.read_all(parts) for table in tables], axis=1)
    return Table(parts, columns, first.constants if spans else {}, labels, spans)
