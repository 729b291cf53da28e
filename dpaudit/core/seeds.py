"""Fresh seeds: each chunk of runs has its own, fixed by its stream and its index there."""

from __future__ import annotations

from enum import Enum
from hashlib import blake2b

import numpy as np


class SeedUse(Enum):
    """A witness is never tested on the stream that found it."""

    SEARCH = "search"
    TEST = "test"
    STORED = "stored"
    REPLAY = "replay"


class SeedStream:
    """Hands out each seed once. It keeps a hash of the root, which leads to no other stream."""

    def __init__(self, root: int, use: SeedUse) -> None:
        digest = blake2b(f"{root} {use.value}".encode(), digest_size=16).digest()
        self._key, self._index = int.from_bytes(digest), 0

    def next(self) -> np.random.SeedSequence:
        self._index += 1
        return np.random.SeedSequence(self._key, spawn_key=(self._index,))


def generators_of(seed: np.random.SeedSequence, count: int) -> list[np.random.Generator]:
    """Independent generators. Unlike `seed.spawn`, a second call gives the same ones."""
    keys = ((*seed.spawn_key, index) for index in range(count))
    return [np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=k)) for k in keys]
