"""How long one run of a subject takes. It picks the workers and gives the first estimate."""

import time
from typing import Any

import numpy as np

from dpaudit.neighbours.custom import relation_of
from dpaudit.online.mechanisms import mechanism_of
from dpaudit.subjects.functions import Failures

_LONG_CALL, _MOST_SECONDS = 0.03, 0.6
_MOST_RUNS, _MOST_SINGLE_RUNS, _SHARE_OF_SAMPLES, _MOST_CELLS = 4096, 64, 0.01, 1 << 19


def seconds_per_run(subject: Any, neighbours: Any, samples: float) -> float:
    """From ever larger calls on the relation's first input. Their outputs are thrown away."""
    relation, rng = relation_of(neighbours), np.random.default_rng(0)
    x, _ = next(iter(relation.propose(rng)))
    mechanism = mechanism_of(subject, relation, x, Failures())

    def timed(size: int) -> tuple[float, int]:
        start = time.perf_counter()
        batch = mechanism.draw(size, rng)
        return time.perf_counter() - start, batch.width

    _, width = timed(1)  # The first call may import or compile.
    cells, _ = mechanism.cost(max(width, 1))
    most = _MOST_RUNS if mechanism.is_batched else _MOST_SINGLE_RUNS
    most = int(max(1, min(most, samples * _SHARE_OF_SAMPLES, _MOST_CELLS // cells)))
    size, (single, _) = 1, timed(1)
    seconds = spent = single
    # A batched subject pays for each call too, so go on until the runs outweigh the call.
    while size < most and spent < _MOST_SECONDS and seconds < max(_LONG_CALL, 3 * single):
        size = min(most, size * (16 if size > 1 and seconds < 1.5 * single else 4))
        seconds, _ = timed(size)
        spent += seconds
    return seconds / size
