"""Which features are worth deriving from the parts of some outputs."""

from __future__ import annotations

import numpy as np

from dpaudit.events.features import Feature, Pattern
from dpaudit.outputs.parts import Column, Part
from dpaudit.outputs.table import Table
from dpaudit.search import constants as const
from dpaudit.search.learning import arithmetic, discrete


def features_of(table: Table, thorough: bool, float_bits: bool) -> list[Feature]:
    """The table's parts, and what may tell its first half of runs from its second."""
    parts, is_float = table.parts, table.columns.dtype.kind == "f"
    whole = list(range(len(parts)))
    if is_float:
        sample = table.columns[:, :: max(1, table.size // const.SAMPLED_RUNS)]
        whole = np.flatnonzero(~(sample > np.floor(sample)).any(axis=1)).tolist()
    levels = [row for row in whole if parts[row].aspect in ("value", "action")]
    numbers = [row for row, part in enumerate(parts) if part.aspect == "value"]

    features: list[Feature] = list(parts)
    if len(levels) > 1:
        features += discrete.windows(*_select(table, levels))
        features += discrete.agreement(*_select(table, levels))
    if is_float:
        wide = [row for row in whole if parts[row].aspect in ("value", "last digits")]
        features += discrete.remainders(*_select(table, wide[: const.MOST_REMAINDERS]))
    if len(numbers) > 1 or (numbers and not whole):
        with np.errstate(all="ignore"):
            are_whole = set(numbers) <= set(whole)
            features += arithmetic.features(*_select(table, numbers), are_whole, thorough)
    if 1 < len(whole) <= const.MOST_PATTERN_PARTS and (thorough or not table.spans):
        features.append(Pattern(tuple(parts[row] for row in whole)))
    if float_bits:
        features += [Part(parts[row].path, "grain") for row in numbers[: const.MOST_GRAINS]]
    return features


def _select(table: Table, rows: list[int]) -> tuple[tuple[Part, ...], Column]:
    parts = tuple(table.parts[row] for row in rows)
    return parts, table.read_all(parts)
