"""Whether two vectors are within a distance, decided without rounding.

In floats 1 - (-1e-20) is 1. Yet the floors of the two are 2 apart, so a subject that adds noise to
a floor would be accused on that pair. A close call is therefore made in whole numbers.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Norm = Literal["l1", "l2", "linf"]
Vector = NDArray[np.float64]

NORMS = ("l1", "l2", "linf")
_ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}
_CLOSE_CALL = 1e-8
"""Far above the relative rounding error of a norm of ten million terms."""


def as_floats(x: Any, shape: tuple[int, ...]) -> Vector:
    """An input as an array of finite floats, none of which was rounded on the way."""
    given, floats = np.asarray(x), np.asarray(x, dtype=float)
    if floats.shape != shape:
        raise ValueError(f"an input must have shape {shape}, got {floats.shape}")
    if not np.isfinite(floats).all():
        raise ValueError("an input has entries that are not finite")
    if given.dtype != floats.dtype and given.tolist() != floats.tolist():
        raise ValueError("an input has entries that a float cannot hold")
    return floats


def lengths(rows: Vector, norm: Norm) -> Vector:
    """The norms along the last axis, as floats give them."""
    return np.asarray(np.linalg.norm(rows, _ORDERS[norm], axis=-1))


def are_within(rows: Vector, centre: Vector, norm: Norm, limit: float) -> NDArray[np.bool_]:
    """For each row, whether its distance from `centre` is at most `limit`."""
    with np.errstate(over="ignore", under="ignore"):
        shares = lengths((rows - centre) / limit, norm)
    within = shares <= 1
    decided: dict[bytes, bool] = {}
    for index in np.flatnonzero(np.abs(shares - 1) < _CLOSE_CALL):
        key = rows[index].tobytes()
        if key not in decided:
            decided[key] = _is_exactly_within(rows[index], centre, norm, limit)
        within[index] = decided[key]
    return within


def is_within(one: Vector, other: Vector, norm: Norm, limit: float) -> bool:
    """Whether the distance between two vectors is at most `limit`."""
    return bool(are_within(one[None], other, norm, limit)[0])


def _is_exactly_within(one: Vector, other: Vector, norm: Norm, limit: float) -> bool:
    differ = one != other
    whole = _as_whole_numbers(np.concatenate([one[differ], other[differ], [limit]]))
    ones, others = np.split(whole[:-1], 2)
    gaps = np.abs(ones - others)
    if norm == "l2":
        return bool((gaps * gaps).sum() <= whole[-1] ** 2)
    return bool((gaps.sum() if norm == "l1" else gaps.max()) <= whole[-1])


def _as_whole_numbers(values: Vector) -> NDArray[np.object_]:
    """The values times one power of two, as Python's unbounded integers."""
    fractions, exponents = np.frexp(values)
    mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return np.asarray(mantissas << (exponents - exponents.min()).astype(object))


def drawn_within(point: Vector, centre: Vector, norm: Norm, limit: float) -> Vector:
    """A point that only rounding has put too far from `centre`, moved in by as little.

    It is then within `limit` in floats too, as a subject that checks its input would find.
    """
    while lengths((point - centre) / limit, norm) > 1 or not is_within(point, centre, norm, limit):
        gaps = centre - point
        least = np.spacing(np.maximum(np.abs(point), np.abs(gaps)))
        point = np.where(np.abs(gaps) <= least, centre, point + np.sign(gaps) * least)
    return point
