"""One call of a library, as a subject on tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

Subject = Callable[[pd.DataFrame, np.random.Generator], Any]
Columns = dict[str, Any]

# One range lies away from 0 and one starts there, since sensitivities go wrong in both ways.
X, Y, LABELS = (50.0, 100.0), (0.0, 1.0), [0, 1, 2]
CHANGES = ("add-remove", "replace")


@dataclass(frozen=True)
class Case:
    columns: Columns
    build: Callable[[str, int], tuple[Subject, dict[str, Any]]]
    """From the relation's `change` and `size`: the subject, and its claim as `audit` takes it."""
    samples: int
    """The most runs of one audit. Slow calls get fewer, so that each takes a few seconds."""
    size: int = 12


def padded(subject: Subject, columns: Columns) -> Subject:
    """The subject on a table with two fixed rows added, so that it is never empty or of one class.

    They hold the first two labels and the low end of each range: more would hide the leaks of a
    rare label or an empty group. Neighbours stay neighbours.
    """
    fixed = {
        name: values[:2] if isinstance(values, list) else [values[0]] * 2
        for name, values in columns.items()
    }
    return _by_column(subject, lambda name, cells: np.concatenate([fixed[name], cells]))


def repaired(subject: Subject, columns: Columns) -> Subject:
    """The subject on a table whose unknown labels, NaNs and infinities are replaced, row by row."""

    def repair(name: str, cells: np.ndarray) -> np.ndarray:
        values = columns[name]
        if isinstance(values, list):
            return np.where(np.isin(cells, values), cells, values[0]).astype(int)
        # Numbers far outside the range stay, unless they would overflow a float32.
        return np.where(np.abs(cells) < 1e30, cells, values[0])

    return _by_column(subject, repair)


def _by_column(subject: Subject, edit: Callable[[str, np.ndarray], np.ndarray]) -> Subject:
    def edited(table: pd.DataFrame, rng: np.random.Generator) -> Any:
        cells = {name: edit(name, column.to_numpy()) for name, column in table.items()}
        return subject(pd.DataFrame(cells, copy=False), rng)

    return edited
