"""A short name for one output, the same in every process."""

import hashlib
from typing import Any

import numpy as np

from dpaudit.outputs.arrays import ArrayBatch
from dpaudit.outputs.objects import as_batch


def digest(output: Any) -> bytes:
    """Reads the output alone: were other runs to sway it, one rare output would count as many."""
    alone = as_batch([output])
    if isinstance(alone, ArrayBatch):
        layout, numbers = repr(alone.array.shape), alone.array
    else:
        table = alone.table(None)
        layout, numbers = repr(table.parts), table.columns
    return hashlib.sha256(layout.encode() + numbers.astype(np.float64).tobytes()).digest()
