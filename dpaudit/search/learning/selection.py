"""Which parts of a wide output to learn from: first, those that differ between the inputs."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dpaudit.outputs.batch import Batch, Block
from dpaudit.outputs.parts import MAX_PARTS, Column, Part
from dpaudit.search import constants as const


@dataclass
class Contrast:
    """How each part differs between the inputs, in sums that add up over any number of jobs.

    Each run of one input is set against one of the other, on three counts: which is larger, which
    is farther from another run of its own input, and which is absent. Only the signs are summed, so
    that no scale or heavy tail matters.
    """

    blocks: dict[Hashable, Block] = field(default_factory=dict)
    """Their rows hold, for each part and count, the sum of the signs and of their squares."""
    is_wide: bool = False
    """Whether some job saw more parts than are learned from."""

    @staticmethod
    def of(both: Batch) -> Contrast:
        """From a batch whose first half is of one input, and second half of the other."""
        contrast = Contrast(is_wide=is_wide(both))
        for block in both.blocks():
            contrast._add(block._replace(rows=_sign_sums(block.rows)))
        return contrast

    def absorb(self, other: Contrast) -> None:
        self.is_wide |= other.is_wide
        for block in other.blocks.values():
            self._add(block)

    def choose(self, focus: Sequence[int]) -> tuple[Part, ...]:
        """The parts to learn from, in their order. `focus` holds where the inputs differ."""
        blocks = list(self.blocks.values())
        starts = np.cumsum([0, *(len(block.rows) for block in blocks)])
        sums, squares = np.concatenate([block.rows for block in blocks]).transpose(1, 0, 2)
        scores = (np.abs(sums) / np.sqrt(squares + 1.0)).max(axis=1)
        varied = np.flatnonzero(squares.any(axis=1))
        best = varied[np.argsort(-scores[varied], kind="stable")[: const.DIFFERING_PARTS]]
        largest = int(np.diff(starts).argmax())
        chosen = np.union1d(best, starts[largest] + _near(blocks[largest], focus))
        room = min(MAX_PARTS - len(chosen), len(varied))
        chosen = np.union1d(chosen, varied[np.linspace(0, len(varied) - 1, room).astype(int)])
        owners = starts.searchsorted(chosen, side="right") - 1
        parts = (blocks[b].part(row - starts[b]) for b, row in zip(owners, chosen, strict=True))
        # Jobs may divide the same rounds into other spans, and so into other blocks.
        found = tuple(dict.fromkeys(parts))
        are_rounds = all(part.aspect == "action" for part in found)
        return tuple(sorted(found, key=lambda part: part.path)) if are_rounds else found

    def _add(self, block: Block) -> None:
        # Ragged lists reach further in some jobs than in others.
        is_ragged = block.axes and isinstance(block.axes[0], range)
        key = block.path, block.aspect, bool(is_ragged), block.axes[1 if is_ragged else 0 :]
        if (known := self.blocks.get(key)) is not None:
            shorter, block = sorted((known, block), key=lambda each: len(each.rows))
            block.rows[: len(shorter.rows)] += shorter.rows
        self.blocks[key] = block


def is_wide(batch: Batch) -> bool:
    """Whether the outputs have more parts than are learned from."""
    return sum(len(block.rows) for block in batch.blocks()) > MAX_PARTS


def _sign_sums(rows: Column) -> Column:
    """Of shape (parts, 2, 3): the sums of the signs and of their squares, on each count."""
    sides = np.hsplit(rows.astype(np.float32 if rows.dtype.itemsize == 1 else np.float64), 2)
    sums = np.empty((len(rows), 2, 3), dtype=np.int32)
    with np.errstate(invalid="ignore", over="ignore"):
        distances = [np.abs(side - np.roll(side, 1, axis=1)) for side in sides]
        for count, (one, other) in enumerate((sides, distances, map(np.isnan, sides))):
            above, below = (one > other).sum(axis=1), (one < other).sum(axis=1)
            sums[:, 0, count], sums[:, 1, count] = above - below, above + below
    return sums


def _near(block: Block, focus: Sequence[int]) -> Column:
    """The rows at and mostly after each changed position; with none, the first rows."""
    positions = block.axes[0] if block.axes else ()
    stride = len(block.rows) // max(len(positions), 1)
    places = (bisect_right(positions, position) - 1 for position in focus[: const.MOST_CHANGES])
    centres = np.array([place * stride for place in places] or [0])
    reach = const.NEARBY_PARTS // len(centres)
    near: Column = centres[:, None] + np.arange(reach) - reach // 8
    return near.ravel().clip(0, len(block.rows) - 1)
