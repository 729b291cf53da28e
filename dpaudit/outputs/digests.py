"""A short name for one output, the same in every process."""

import hashlib
from typing import Any

import numpy as np

from dpaudit.outputs.arrays import ArrayBatch
from dpaudit.outputs.objects import as_batch
from dpaudit.outputs.parts import Batch, Column


def digest(output: Any) -> bytes:
    """Reads the output alone: were other runs to sway it, one rare output would count as many."""
    alone = as_batch([output])
    if isinstance(alone, ArrayBatch):
        return _hashed(alone.array.shape[1:], alone.array)[0]
    table = alone.table(None)
    return _hashed(table.parts, table.columns.T)[0]


def digest_each(batch: Batch) -> list[bytes]:
    """A digest of each output, which is as little swayed by the others."""
    if isinstance(batch, ArrayBatch):
        return _hashed(batch.array.shape[1:], batch.array)
    return list(map(digest, batch.each()))


def _hashed(layout: object, runs: Column) -> list[bytes]:
    prefix = repr(layout).encode()
    rows = runs.astype(np.float64).reshape(len(runs), runs.size // len(runs))
    return [hashlib.sha256(prefix + row.tobytes()).digest() for row in rows]
