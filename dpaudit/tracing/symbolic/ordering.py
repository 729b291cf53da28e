"""Maxima and sorting, which reveal only the ranks that the subject goes on to read.

`np.argsort(noisy)[-3:]` thus costs what a top three costs, and not what the whole order would.
"""

from __future__ import annotations

import dis
import math
import sys
from bisect import bisect_right
from collections import UserList
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpaudit.tracing.symbolic.arrays import INT, Cells, DType, TracedArray, plain, wrapped
from dpaudit.tracing.symbolic.forms import Form, multiply, untyped
from dpaudit.tracing.symbolic.interpreter import Cell, active

_REVEALED_IN_TURN = 8
"""So many ranks at an end are revealed one by one, which makes the fewest paths of each step."""
_PLUS = bytes([dis.opmap["BINARY_OP"], 0])
_MOST_RAW = 32
"""A network of so many values has a thousand terms."""


def is_raw(cells: Sequence[Cell]) -> bool:
    """Whether these are a few values of symbolic data, with no noise. To rank them would branch."""
    return 1 < len(cells) <= _MOST_RAW and all(
        type(cell) is Form
        and "lazy scalars" in cell.run.hooks
        and not (cell.is_wild or cell.run.is_noisy(cell))
        for cell in cells
    )


def by_network(values: Iterable[Any], lesser: Any, greater: Any) -> list[Any]:
    """The values in order, as minima and maxima of them, which decide nothing."""
    order = list(values)
    for last in range(1, len(order)):
        for i in range(last, 0, -1):
            order[i - 1 : i + 1] = lesser(*order[i - 1 : i + 1]), greater(*order[i - 1 : i + 1])
    return order


def _split(cells: Sequence[Cell], rank: int) -> tuple[int, Sequence[int]]:
    form = next((cell for cell in cells if type(cell) is Form), None)
    if form is not None and len(cells) > 1:
        return form.run.select(cells, rank)
    order = sorted(range(len(cells)), key=cells.__getitem__)
    return order[rank], order[:rank]


def _is_nan(cell: Cell) -> bool:
    """Asked of a wild form, this is a decision."""
    if type(cell) is Form:
        return cell.is_wild and bool(cell.run.bind(np.isnan, [cell]))
    return bool(cell != cell)


def winner(cells: Sequence[Cell], *, largest: bool) -> int:
    """The index of the largest or least cell: the first of equals, or the first NaN."""
    if not cells:
        raise ValueError("attempt to get the extreme of an empty sequence")
    if wild := [cell for cell in cells if type(cell) is Form and cell.is_wild]:
        return int(wild[0].run.bind(np.argmax if largest else np.argmin, cells))
    for index, cell in enumerate(cells):
        if _is_nan(cell):
            return index
    last = len(cells) - 1
    return last - _split(cells[::-1], last)[0] if largest else _split(cells, 0)[0]


def along(rule: Callable[[list[Cell]], Cell], cells: Cells, axis: Any, keepdims: bool) -> Cells:
    """The rule of the cells along some axes, or along all."""
    given = range(cells.ndim) if axis is None else axis if type(axis) is tuple else (axis,)
    axes = [a % max(cells.ndim, 1) for a in given if cells.ndim]
    others = [a for a in range(cells.ndim) if a not in axes]
    shape, size = [cells.shape[a] for a in others], math.prod(cells.shape[a] for a in axes)
    rows = cells.transpose(others + axes).reshape(-1, size).tolist()
    if keepdims:
        shape = [1 if a in axes else n for a, n in enumerate(cells.shape)]
    return np.fromiter(map(rule, rows), object, len(rows)).reshape(shape)


class Ranking:
    """The order of some cells, from the least up, as far as it has been revealed.

    Among equals the earlier comes first. With `refuses_ties`, a rank that hangs on this is refused.
    """

    def __init__(self, cells: Sequence[Cell], *, refuses_ties: bool = False) -> None:
        self.cells, self._refuses_ties = cells, refuses_ties
        numbers = [i for i, cell in enumerate(cells) if not _is_nan(cell)]
        if refuses_ties and len(cells) - len(numbers) > 1:
            active().refuse_tie()
        blocks = [numbers, *([i] for i in sorted(set(range(len(cells))) - set(numbers)))]
        # Each block holds the cells of consecutive ranks, in an order that is not yet known.
        self._blocks = [block for block in blocks if block]
        self._starts = [0, *np.cumsum([len(block) for block in self._blocks])[:-1].tolist()]

    def at(self, rank: int) -> int:
        """The index of the cell that has this rank."""
        place = bisect_right(self._starts, rank) - 1
        block, start = self._blocks[place], self._starts[place]
        if len(block) == 1:
            return block[0]
        pivot, before = _split([self.cells[i] for i in block], rank - start)
        others = (self.cells[i] for i in block if i != block[pivot])
        if self._refuses_ties and any(cell == self.cells[block[pivot]] for cell in others):
            active().refuse_tie()
        after = sorted(set(range(len(block))) - {pivot, *before})
        parts = [(start, sorted(before)), (rank, [pivot]), (rank + 1, after)]
        self._starts[place : place + 1] = [first for first, part in parts if part]
        self._blocks[place : place + 1] = [[block[i] for i in part] for _, part in parts if part]
        return block[pivot]

    def reveal(self, ranks: Sequence[int]) -> None:
        """The ends first, where a path can be steered. Then by halves, as quicksort would."""
        size = len(self.cells)
        for found, ends in ((ranks[::-1], range(size - 1, -1, -1)), (ranks, range(size))):
            for rank, end in zip(found[:_REVEALED_IN_TURN], ends, strict=False):
                if rank == end:
                    self.at(rank)
        queue = [ranks]
        for part in queue:
            if part:
                self.at(part[middle := len(part) // 2])
                queue += [part[:middle], part[middle + 1 :]]


class SortedArray(TracedArray):
    """The result of `sort` or `argsort`. Slicing it reveals nothing; any other use reveals it.

    A cell is None until it is revealed. A slice is a view, so it may have been filled or edited.
    """

    __slots__ = ("_indices", "_places", "_rankings")

    def __init__(
        self,
        cells: Cells,
        dtype: DType,
        rankings: list[Ranking],
        places: NDArray[np.intp],
        indices: bool,
    ) -> None:
        super().__init__(cells, dtype)
        self._rankings, self._indices = rankings, indices
        self._places: NDArray[np.intp] | None = places

    @property
    def cells(self) -> Cells:
        if self._places is not None:
            places, self._places = self._places, None
            size = len(self._rankings[0].cells)
            rows, ranks = np.divmod(places.ravel(), size)
            for row in np.unique(rows).tolist():
                self._rankings[row].reveal(np.unique(ranks[rows == row]).tolist())
            flat = self._cells.flat
            for i, (row, rank) in enumerate(zip(rows.tolist(), ranks.tolist(), strict=True)):
                if flat[i] is None:
                    index = self._rankings[row].at(rank)
                    flat[i] = index if self._indices else self._rankings[row].cells[index]
        return self._cells

    def __getitem__(self, index: Any) -> Any:
        if self._places is None:
            return super().__getitem__(index)
        places, cells = np.asarray(self._places[index := plain(index)]), self._cells[index]
        if is_scalar := type(cells) is not np.ndarray:
            cells = np.fromiter([cells], object).reshape(())
        part = SortedArray(cells, self.dtype, self._rankings, places, self._indices)
        return wrapped(part.cells.item(), self.dtype) if is_scalar else part


def sorted_array(
    cells: Cells, dtype: DType, axis: int | None, *, indices: bool, is_stable: bool
) -> SortedArray:
    if axis is None:
        cells, axis = cells.ravel(), 0
    moved = np.moveaxis(cells, axis, -1)
    refuses_ties = indices and not is_stable and (run := active()) is not None and run.is_exact
    rows = moved.reshape(-1, moved.shape[-1]).tolist()
    rankings = [Ranking(row, refuses_ties=refuses_ties) for row in rows]
    places = np.moveaxis(np.arange(cells.size).reshape(moved.shape), -1, axis)
    blank = np.empty(places.shape, dtype=object)
    return SortedArray(blank, INT if indices else dtype, rankings, places, indices)


class SortedList(UserList[Any]):
    """The result of `sorted`, which is revealed in the same way."""

    def __init__(self, items: Any = None, read: Callable[[range], list[Any]] | None = None) -> None:
        self._items, self._read = list(items or ()), read

    @property
    def data(self) -> list[Any]:
        if self._read is not None:
            self._items, self._read = self._read(range(len(self))), None
        return self._items

    @data.setter
    def data(self, items: list[Any]) -> None:
        self._items = items

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self.data)

    def __add__(self, other: Any) -> Any:
        return self.data + other

    def __radd__(self, other: Any) -> Any:
        """Python asks this before it lets `+=` extend a list, which other names may hold."""
        frame = sys._getframe(1)
        is_plus = frame.f_code.co_code[frame.f_lasti :].startswith(_PLUS)
        return other + self.data if is_plus else NotImplemented

    def copy(self) -> Any:
        return self.data.copy()

    __copy__ = copy

    def __getitem__(self, index: Any) -> Any:
        if self._read is None:
            return self._items[index]
        ranks = range(len(self))[index]
        if isinstance(ranks, range):
            return self._read(ranks)
        return self._read(range(ranks, ranks + 1))[0]


def sorted_list(items: list[Any], keys: list[Cell], *, reverse: bool) -> SortedList:
    ranking = Ranking([multiply(untyped(key), -1) for key in keys] if reverse else keys)

    def read(ranks: range) -> list[Any]:
        ranking.reveal(sorted(ranks))
        return [items[ranking.at(rank)] for rank in ranks]

    return SortedList(items, read)
