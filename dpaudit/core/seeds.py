"""Fresh seeds: each chunk of runs has its own, fixed by its stream and its index there."""

from __future__ import annotations

from enum import IntEnum

import numpy as np


class SeedUse(IntEnum):
    """A witness is never tested again on the stream that found it."""

    PLANNING = 0
    AUDIT = 1
    STORED = 2
    REPLAY = 3


class SeedStream:
    """Hands out each seed once."""

    def __init__(self, root: int, use: SeedUse) -> None:
        self._root, self._use, self._index = root, int(use), 0

    def next(self) -> np.random.SeedSequence:
        self._index += 1
        return np.random.SeedSequence(self._root, spawn_key=(self._use, self._index))
