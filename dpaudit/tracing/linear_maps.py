"""Products of a plain array with a traced one, such as `matrix @ noise`.

The product is taken of the constants and of each draw's coefficients, all in compiled code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpaudit.tracing.arrays import Cells, TracedArray, buffered, has_forms, plain, wrapped
from dpaudit.tracing.forms import Form
from dpaudit.tracing.stops import MAX_TERMS, TooLarge


def bilinear(function: Callable[[Any, Any], Any], left: Cells, right: Cells) -> Any:
    """`function` must be linear in each argument. If both hold forms, the earlier are pinned."""
    if _newest(left) > _newest(right):
        factor = plain(TracedArray(right))
        return linear(lambda values: function(values, factor), left)
    factor = plain(TracedArray(left))
    return linear(lambda values: function(factor, values), right)


def _newest(cells: Cells) -> int:
    return max((max(cell.terms) for cell in cells.flat if type(cell) is Form), default=-1)


def linear(function: Callable[[Any], Any], cells: Cells) -> Any:
    """`function` must be linear."""
    if not has_forms(cells):
        return buffered(function(plain(TracedArray(cells))))
    held = [(place, cell) for place, cell in enumerate(cells.flat) if type(cell) is Form]
    run = held[0][1].run
    numbers = [cell.constant if type(cell) is Form else cell for cell in cells.flat]
    constants = np.asarray(function(np.reshape(numbers, cells.shape)))
    columns: dict[int, dict[int, float]] = {}
    for place, form in held:
        for index, a in form.terms.items():
            columns.setdefault(index, {})[place] = a
    is_whole = constants.dtype.kind == "i" and all(form.is_whole for _, form in held)
    terms: list[dict[int, float]] = [{} for _ in range(constants.size)]
    n_terms = 0
    for index, column in columns.items():
        coefficients = np.zeros(cells.size, dtype=int if is_whole else float)
        coefficients[list(column)] = list(column.values())
        mapped = np.ravel(function(coefficients.reshape(cells.shape)))
        places = mapped.nonzero()[0]
        if (n_terms := n_terms + len(places)) > MAX_TERMS:
            run.stop(TooLarge(f"A product of arrays holds over {MAX_TERMS:,} draws."))
        for place, a in zip(places.tolist(), mapped[places].tolist(), strict=True):
            terms[place][index] = a
    results = (
        Form(run, constant, own) if own and math.isfinite(constant) else constant
        for constant, own in zip(constants.ravel().tolist(), terms, strict=True)
    )
    return wrapped(np.fromiter(results, object, len(terms)).reshape(constants.shape)[()])
