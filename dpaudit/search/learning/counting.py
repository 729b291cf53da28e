"""Counting steps that event learning repeats for every pair, in their quickest forms."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from dpaudit.outputs.parts import Column

CLEAR = 3.5
"""Standard errors by which a costly feature must differ between the inputs, to be derived."""
BLOCK_CELLS = 1 << 16
"""So many cells stay in the processor's cache."""


def count_places(places: Column, n_places: int) -> Column:
    """How often each number below `n_places` occurs."""
    return np.bincount(places.ravel(), minlength=n_places)


@lru_cache(maxsize=64)
def pairs_below(count: int, apart: int = 1) -> tuple[Column, Column]:
    """All pairs of numbers below `count` of which the second is at least `apart` higher."""
    firsts, seconds = np.triu_indices(count, apart)
    firsts.flags.writeable = seconds.flags.writeable = False
    return firsts, seconds
