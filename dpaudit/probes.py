"""A first few runs of a subject: how large its outputs are, and whether its noise is fresh."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dpaudit.bench import Bench, Pair
from dpaudit.errors import SubjectError
from dpaudit.independence import refuse_repeated_calls
from dpaudit.mechanisms import Setting
from dpaudit.outputs.digests import digest_each
from dpaudit.outputs.parts import Batch
from dpaudit.subjects import Batched

MAX_OUTPUT_SIZE = 2_000_000
_MEASURING_RUNS = 2
_OBJECT_CELLS = 64
"""An output that is a Python object of its own takes the room of about this many numbers."""


@dataclass(frozen=True)
class Size:
    """What one run of a subject amounts to, told from its form and never from a clock."""

    width: int
    """The numbers in one output."""
    cells: int
    """Those that one run may hold while it works."""
    effort: float
    """Its cost, where 1 is that of a mechanism without rounds."""
    is_batched: bool
    """Whether one call makes many runs."""
    runs: int
    """How many runs it took to find out."""


@dataclass(frozen=True)
class Measure:
    """A job that finds the size of a run, and compares two batches of `rows` runs an input."""

    recipe: Hashable
    rows: int

    @property
    def runs(self) -> int:
        return _MEASURING_RUNS + 4 * self.rows

    def run(self, bench: Bench) -> Size:
        pair = bench.pair(self.recipe)
        batch = pair.draw(0, _MEASURING_RUNS, Setting(np.random.default_rng(0)))
        _refuse_oversized(batch)
        width = max(batch.width, 1)
        is_batched = pair.for_learner or isinstance(bench.subject, Batched)
        for side in (0, 1) if is_batched else ():
            calls = (digests(self.recipe, bench, seed, self.rows, side) for seed in (1, 2))
            refuse_repeated_calls(*calls)
        cells, effort = _cells_and_effort(pair, width)
        if is_batched:
            return Size(width, cells, effort, True, self.runs)
        return Size(width, max(cells, _OBJECT_CELLS), effort, False, _MEASURING_RUNS)


def _cells_and_effort(pair: Pair, width: int) -> tuple[int, float]:
    if pair.losses_shape is None:
        return max(width, pair.input_cells // 8), 1.0
    horizon, n_actions = pair.losses_shape
    if pair.for_learner:
        # Actions are stored a byte each, and many replicas a call repay the loop over rounds.
        return max(4 * n_actions, width // 32), max(1, width / 4)
    return max(width, horizon * min(n_actions, 16) // 8, n_actions), max(1, width / 15)


def digests(recipe: Hashable, bench: Bench, seed: int, size: int, side: int = 0) -> list[bytes]:
    """A short fingerprint of each of `size` outputs on one input."""
    pair, setting = bench.pair(recipe), Setting(np.random.default_rng(seed))
    found: list[bytes] = []
    # Nothing is known yet of the size of a function's outputs, so two come first.
    piece = size if pair.for_learner else 2
    while len(found) < size:
        batch = pair.draw(side, min(piece, size - len(found)), setting)
        _refuse_oversized(batch)
        found += digest_each(batch)
        piece = max(1, MAX_OUTPUT_SIZE // max(batch.width, 1))
    return found


def _refuse_oversized(batch: Batch) -> None:
    if batch.width > MAX_OUTPUT_SIZE:
        raise SubjectError(
            f"One output holds {batch.width:,} numbers, past the limit of {MAX_OUTPUT_SIZE:,}."
        )
