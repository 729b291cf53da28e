"""Directions in which a vector is worth moving, each of length 1 in a norm."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.distances import Norm, Vector, lengths

_GRID = 2.0**40


def unit(vector: Vector, norm: Norm) -> Vector:
    """The vector at length 1, or 0 if it has none. Cut short, since rounding may add to it."""
    return np.asarray(np.trunc(vector / (lengths(vector, norm) or 1) * _GRID) / _GRID + 0.0)


def axis(size: int, index: int) -> Vector:
    return np.eye(1, size, index).ravel()


def directions(size: int, index: int, norm: Norm, rng: Generator) -> list[Vector]:
    """The usual worst cases of the norm, the likeliest first. Some single out the entry `index`."""
    one, ones = axis(size, index), np.ones(size)
    if size == 1:
        return [one]
    position = np.arange(size)
    signs = rng.choice([-1.0, 1.0], size)
    halves = np.where(position < size // 2, 1.0, -1.0)
    if norm == "linf":
        split = np.where(position <= min(index, size - 2), 1.0, -1.0)
        return [2 * one - 1, ones, halves, one, split, signs, 1 - one]
    other = np.roll(one, int(rng.integers(1, size)))
    if norm == "l1":
        shapes = [one, one, one - other, one, one + other, ones, one]
    else:
        # A sum is moved most by an even change, and running sums by one that tapers.
        tapering = (size - position).astype(float)
        shapes = [one, ones, one - other, tapering, signs, tapering[::-1], halves]
        shapes += [rng.normal(size=size), one + other]
    return [unit(shape, norm) for shape in shapes]


def turned(direction: Vector, index: int, norm: Norm, rng: Generator) -> Iterator[Vector]:
    """Directions that differ from this one in the entry `index`."""
    one = axis(len(direction), index)
    if norm == "linf":
        yield np.where(one, -1.0 if direction[index] > 0 else 1.0, np.sign(direction))
        return
    yield one
    if norm == "l2":
        # On a sphere the best direction may be any, so it is approached by small turns.
        turn = one * rng.uniform(0.3, 1)
        yield from (unit(direction + turn, norm), unit(direction - turn, norm))
