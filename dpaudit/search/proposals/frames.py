"""Which neighbouring frames are worth trying.

Most moves change every column at once, and the others one column each, so the time to touch every
place grows with the number of columns and not with their product. Shrinking then finds which
columns matter.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, cycle, islice, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from dpaudit.neighbours.columns import cells
from dpaudit.neighbours.frames import DataFrames
from dpaudit.search import constants as const
from dpaudit.search.proposals.columns import DIRT, Column, Dirt, Listed, Range, column_of
from dpaudit.search.proposals.frame_edits import (
    Assorted,
    Fill,
    Row,
    RowEdit,
    coming_in,
    joining,
    taking_over,
)
from dpaudit.search.proposals.proposer import InputPath, Proposer, left_out


class FrameProposer(Proposer[RowEdit]):
    def __init__(self, relation: DataFrames) -> None:
        self.size, self.dirty, self.around = relation.size, relation.dirty, relation.around
        self.replacing = relation.change == "replace"
        self._named = {
            name: column_of(domain, None if self.around is None else self.around[name].dtype)
            for name, domain in relation.columns.items()
        }
        self.columns = list(self._named.values())
        self.low = tuple(column.low for column in self.columns)
        self.high = tuple(column.high for column in self.columns)

    @property
    def breadth(self) -> int:
        most_values = max(len(self._values(column)) for column in self.columns)
        return const.FRAME_BREADTH + 2 * (most_values + len(self.columns))

    def build(self, recipe: RowEdit) -> tuple[pd.DataFrame, pd.DataFrame]:
        return recipe.frames(self._named, self.around)

    def _values(self, column: Column) -> list[Any]:
        """Those that a column should take in the changed row, at least once."""
        dirt = [value for kind in DIRT if self.dirty for value in column.dirty(kind)]
        return list(dict.fromkeys([*dirt[:1], *column.notable[:2], *dirt, *column.notable]))

    def recipes(self, rng: Generator) -> Iterator[RowEdit]:
        extremes, corners = self._extremes(rng), self._corners(rng)
        labels, singles = self._each_label(rng), self._single_columns(rng)
        others = [self._dirty_rows(rng)] if self.dirty else []
        if self.around is not None:
            others.append(self._own_rows(self.around, rng))
        for _ in range(const.OPENING_TURNS):
            yield from (next(source) for source in (extremes, *others, labels))
        # The opening has tried the usual suspects. What is left is mostly labels and columns.
        yield from map(next, cycle([*[labels, corners, singles] * 2, extremes, *others]))

    def _edit(
        self, row: Row, other: Row, fills: Sequence[Fill], length: int, rng: Generator
    ) -> RowEdit:
        """A pair in which `row` is added, or takes the place of `other`."""
        first = other if self.replacing else None
        if self.around is not None:
            length = min(len(self.around), self.size - 1)
            return RowEdit(first, row, int(rng.integers(length + 1)), length)
        length = self.size - 1 if self.replacing else min(length, self.size - 1)
        position = int(rng.choice([length, length, 0, int(rng.integers(length + 1))]))
        return RowEdit(first, row, position, length, tuple(fills))

    def _length(self, rng: Generator) -> int:
        """The most shared rows, or few more often than many."""
        return self.size if rng.random() < 0.4 else int((self.size + 1) ** rng.random()) - 1

    def _assorted(self, rng: Generator) -> list[Fill]:
        return [Assorted(int(rng.integers(1 << 30)))] * len(self.columns)

    def _without(self, row: Row, rng: Generator) -> list[Fill]:
        """Assorted rows that have every label but this row's, which is then rare."""
        fills = self._assorted(rng)
        for index, (column, own) in enumerate(zip(self.columns, row, strict=True)):
            if isinstance(column, Listed) and len(column.values) > 1:
                fills[index] = tuple(v for v in column.values if v != own)[: self.size]
        return fills

    def _opposite(self, row: Row) -> Row:
        return tuple(
            column.high if value == column.low else column.low
            for column, value in zip(self.columns, row, strict=True)
        )

    def _extremes(self, rng: Generator) -> Iterator[RowEdit]:
        """A row at one end of every range: among assorted rows, far from tied ones, or one more."""
        low, high, most = self.low, self.high, self.size
        both_ends: list[Fill] = list(zip(low, high, strict=True))
        middle = _tied(tuple(column.middle for column in self.columns))
        for lap in count():
            for row, other, fills, length in [
                (high, low, _tied(low), most),
                (high, low, self._without(high, rng), most),
                (low, high, _tied(high), 1),
                (low, high, self._assorted(rng), most),
                (high, low, _tied(low), 0),
                (high, low, _tied(high), most),
                (high, low, both_ends, 2),
                (low, high, self._without(low, rng), most),
                (low, high, _tied(low), 0),
                (low, high, middle, most),
            ]:
                yield self._edit(row, other, fills, self._length(rng) if lap else length, rng)

    def _each_label(self, rng: Generator) -> Iterator[RowEdit]:
        """Every label, with all ranges at one end, as in the largest row of a group."""
        listed = {i: c.values for i, c in enumerate(self.columns) if isinstance(c, Listed)}
        if not listed:
            yield from self._corners(rng)
        draws = {index: _shuffled_for_ever(values, rng) for index, values in listed.items()}
        lap = max(map(len, listed.values()))
        for turn in count():
            ends = self.low if turn // lap % 3 == 1 else self.high
            row = tuple(next(draws[i]) if i in draws else end for i, end in enumerate(ends))
            other = self._opposite(row)
            # Against a row that differs in its labels alone, two groups change by the most.
            other = _with(row, list(listed), other) if turn % 2 else other
            fills = self._without(row, rng) if turn % 3 else self._assorted(rng)
            yield self._edit(row, other, fills, self._length(rng) if turn % 2 else self.size, rng)

    def _corners(self, rng: Generator) -> Iterator[RowEdit]:
        """Each column at an end or a label of its own, so that any two columns soon meet."""
        draws = [_shuffled_for_ever(_ends(column), rng) for column in self.columns]
        for turn in count():
            row = tuple(map(next, draws))
            other = self._opposite(row)
            fills = [self._assorted(rng), _tied(other), self._without(row, rng)][turn % 3]
            edit = self._edit(row, other, fills, self._length(rng) if turn else self.size, rng)
            if turn % 5 == 4 and self.around is None:
                edit = replace(edit, copies=int((edit.length + 1) ** rng.random()) - 1)
            yield edit

    def _dirtied(self, clean: Row, kind: Dirt, sort: type[Column]) -> Row:
        """The row with this kind of dirt in each column of one sort that has any."""
        return tuple(
            (*column.dirty(kind), value)[0] if isinstance(column, sort) else value
            for column, value in zip(self.columns, clean, strict=True)
        )

    def _dirty_rows(self, rng: Generator) -> Iterator[RowEdit]:
        """One kind of dirt in all ranges, or in all labels: together, one could hide the other."""
        for lap in count():
            clean, opposite = (self.low, self.high) if lap % 2 else (self.high, self.low)
            for kind, sort in product(DIRT, (Range, Listed)):
                if (row := self._dirtied(clean, kind, sort)) == clean:
                    continue
                fills = [self._assorted(rng), _tied(clean), _tied(row)][lap % 3]
                length = self._length(rng) if lap else self.size
                yield self._edit(row, clean, fills, length, rng)
                if kind == "missing" and sort is Range and self.around is None:
                    # The only number in a column moves its mean most, and ends its being empty.
                    for other in (row, opposite) if self.replacing else (row,):
                        yield self._edit(clean, other, _tied(row), length, rng)

    def _single_columns(self, rng: Generator) -> Iterator[RowEdit]:
        """One column at each of its values in turn, in a row that is otherwise ordinary."""
        values = [cycle(self._values(column)) for column in self.columns]
        for turn, index in enumerate(_shuffled_for_ever(range(len(self.columns)), rng)):
            value = next(values[index])
            shares = rng.random(len(self.columns)).round(2).tolist()
            ordinary = tuple(c.at(share) for c, share in zip(self.columns, shares, strict=True))
            row = _with(ordinary, [index], [value] * len(ordinary))
            other = _with(row, [index], self._opposite(row))
            fills = [self._without(row, rng), _tied(other), self._assorted(rng)][turn % 3]
            yield self._edit(row, other, fills, self._length(rng), rng)

    def _own_rows(self, around: pd.DataFrame, rng: Generator) -> Iterator[RowEdit]:
        """The user's frame without a row: first those with an extreme or a rare value."""
        telling = [row for name in around for row in _telling_rows(around[name], self._named[name])]
        positions = [*dict.fromkeys(telling), *rng.permutation(len(around))[:1000].tolist()]
        for position in cycle(positions):
            row = tuple(cells(around[name].iloc[[position]])[0] for name in around)
            far = self.high if rng.random() < 0.5 else self._opposite(row)
            yield RowEdit(far if self.replacing else None, row, position, len(around) - 1)
        yield from self._corners(rng)  # An empty frame has no row to lose.

    def paths(self, rng: Generator) -> Iterator[InputPath]:
        """A row at a time: rows of every kind, or a group of equal ones, come in or take over."""
        if self.around is not None:
            return  # No legal input is far from the user's frame.
        rows = [self.high, self.low]
        if self.dirty:
            rows.insert(1, self._dirtied(self.high, "missing", Range))
        corners = (edit.second for edit in self._each_label(rng))
        for turn, row in enumerate(chain(dict.fromkeys(rows), corners)):
            other = self._opposite(row)
            mixed = tuple(_mixed(column, self.size, rng) for column in self.columns)
            if self.replacing:
                for fills in (mixed, tuple((value,) for value in other)):
                    yield InputPath(self.size, partial(taking_over, row, fills, self.size))
                continue
            if turn % 3 == 0:
                yield InputPath(self.size, partial(coming_in, mixed))
            others = self.size // 2 * (turn % 2)
            yield InputPath(self.size - others, partial(joining, row, mixed, others))

    def untouched(self, recipes: Collection[RowEdit]) -> str:
        rows = [row for recipe in recipes for row in (recipe.first, recipe.second) if row]
        wanted = [set(self._values(column)) for column in self.columns]
        tried = sum(len(values & {row[i] for row in rows}) for i, values in enumerate(wanted))
        return left_out(tried, sum(map(len, wanted)), "values that are worth trying in a column")

    def variations(
        self, recipe: RowEdit, watched: Sequence[int], rng: Generator
    ) -> Iterator[RowEdit]:
        for _ in range(const.FRAME_VARIATIONS):
            index = int(rng.integers(len(self.columns)))
            chosen = [index] if rng.random() < 0.7 else range(len(self.columns))
            row = tuple(self._any_value(column, rng) for column in self.columns)
            match rng.integers(3 if self.around is not None else 8):
                case 0 | 1:
                    yield replace(recipe, second=_with(recipe.second, chosen, row))
                case 2 if recipe.first is not None:
                    yield replace(recipe, first=_with(recipe.first, chosen, row))
                case 2:
                    yield replace(recipe, position=int(rng.choice([0, recipe.length])))
                case 3 | 4:
                    fills = [_tied(row), _tied(recipe.second), self._assorted(rng)][rng.integers(3)]
                    yield replace(recipe, fills=_with(recipe.fills, chosen, fills))
                case 5 | 6 if not self.replacing:
                    yield recipe.sized(_resized(recipe.length, self.size - 1, rng))
                case _:
                    yield replace(recipe, copies=_resized(recipe.copies, recipe.length, rng))

    def _any_value(self, column: Column, rng: Generator) -> Any:
        if rng.random() < 0.2:
            return column.at(round(rng.random(), 2))
        values = self._values(column) if rng.random() < 0.5 else column.notable
        return values[rng.integers(len(values))]

    def simplifications(
        self, recipe: RowEdit, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, RowEdit]]:
        if self.around is None:
            if not self.replacing:
                few = {*const.FEW_ROWS, recipe.length // 2, recipe.length - 1}
                for length in sorted(few & set(range(recipe.length))):
                    yield ("rows", length), recipe.sized(length)
            yield "last", replace(recipe, position=recipe.length)
            yield "no copies", replace(recipe, copies=0)
        usual = recipe.first or self.low
        for group in _halvings(len(self.columns)):
            if self.around is None:
                tied = _with(recipe.fills, group, _tied(usual))
                yield ("tied", group), replace(recipe, fills=tied)
            if recipe.first is not None and len(group) == len(self.columns):
                continue  # The two inputs would be equal.
            yield ("usual", group), replace(recipe, second=_with(recipe.second, group, usual))

    def penalty(self, recipe: RowEdit) -> float:
        is_assorted = any(isinstance(fill, Assorted) for fill in recipe.fills)
        return const.FILL_PENALTY * is_assorted + const.ROW_PENALTY * math.log2(1 + recipe.length)


def _tied(row: Row) -> list[Fill]:
    return [(value,) for value in row]


def _ends(column: Column) -> list[Any]:
    """The values of a corner. A range takes its ends more often than what lies between."""
    return (
        column.values if isinstance(column, Listed) else [column.low, column.high, *column.notable]
    )


def _mixed(column: Column, size: int, rng: Generator) -> tuple[Any, ...]:
    """A cycle with each label equally often, short enough for a recipe."""
    ends = _ends(column)
    return tuple(islice(_shuffled_for_ever(ends, rng), min(size, const.MIXED_LAPS * len(ends))))


def _with(old: tuple[Any, ...], chosen: Sequence[int], new: Sequence[Any]) -> tuple[Any, ...]:
    """`old`, with the chosen columns taken from `new`."""
    return tuple(new[index] if index in chosen else value for index, value in enumerate(old))


def _resized(number: int, most: int, rng: Generator) -> int:
    choices = [number - 1, number + 1, number // 2, 2 * number + 1, 0, most]
    return min(max(choices[rng.integers(len(choices))], 0), most)


def _shuffled_for_ever(values: Sequence[Any], rng: Generator) -> Iterator[Any]:
    while True:
        yield from (values[index] for index in rng.permutation(len(values)))


def _halvings(width: int) -> Iterator[range]:
    """All columns, then halves, quarters, and so on down to single ones."""
    size = 1 << (width - 1).bit_length()
    while size:
        yield from (range(start, min(start + size, width)) for start in range(0, width, size))
        size //= 2


def _telling_rows(values: pd.Series[Any], column: Column) -> list[int]:
    """Where the column has its rarest label, or its least and greatest number; and a gap."""
    present, rows = values.dropna(), np.flatnonzero(values.isna())[:1].tolist()
    if present.empty:
        return list(rows)
    if isinstance(column, Listed):
        codes = pd.factorize(present)[0]
        return [int(present.index[int(np.bincount(codes)[codes].argmin())]), *rows]
    numbers = present.to_numpy(float)
    return [*present.index[[int(numbers.argmax()), int(numbers.argmin())]], *rows]
