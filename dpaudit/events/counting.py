"""Counting steps that event learning repeats for every pair, in their quickest forms."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from dpaudit.outputs.parts import Column

BLOCK_CELLS = 1 << 16
"""So many cells stay in the processor's cache."""


def count_places(places: Column, n_places: int) -> Column:
    """How often each number below `n_places` occurs."""
    flat, step = places.ravel(), max(BLOCK_CELLS, 4 * n_places)
    counts = np.bincount(flat[:step], minlength=n_places)
    # In blocks, since bincount makes a copy in 64 bits.
    for start in range(step, len(flat), step):
        counts += np.bincount(flat[start : start + step], minlength=n_places)
    return counts


def count_flags(flags: Column, axis: int) -> Column:
    """How many flags are set along an axis, in the narrowest type that holds their number."""
    counts: Column = flags.view(np.uint8).sum(axis, np.min_scalar_type(flags.shape[axis]))
    return counts


@lru_cache(maxsize=64)
def pairs_below(count: int, apart: int = 1) -> tuple[Column, Column]:
    """All pairs of numbers below `count` of which the second is at least `apart` higher."""
    firsts, seconds = np.triu_indices(count, apart)
    firsts.flags.writeable = seconds.flags.writeable = False
    return firsts, seconds
