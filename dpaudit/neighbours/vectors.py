"""Vectors at distance at most 1."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dpaudit.neighbours.relation import Relation, one_of
from dtol.protocols import as_count

MAX_SIZE = 100_000

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Vectors(Relation):
    """Arrays of `size` floats in [low, high], at distance at most 1 in the given norm."""

    size: int
    norm: Literal["l1", "linf"] = "l1"
    _: KW_ONLY
    low: float = 0.0
    high: float = 10.0

    _proposer = "dpaudit.search.proposals.vectors:VectorProposer"

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", as_count("size", self.size, MAX_SIZE))
        one_of("norm", self.norm, ("l1", "linf"))
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))
        if not self.low < self.high:
            raise ValueError(f"low must be below high, got low={self.low!r} and high={self.high!r}")

    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless both vectors are in range and at distance at most 1."""
        first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
        for vector in (first, second):
            if vector.shape != (self.size,):
                raise ValueError(f"an input must have shape ({self.size},), got {vector.shape}")
            if not self.low <= vector.min() <= vector.max() <= self.high:
                raise ValueError(f"an input has entries outside [{self.low:g}, {self.high:g}]")
        apart = distance(first, second, self.norm)
        if not apart <= 1:
            raise ValueError(f"the inputs are at {self.norm} distance {apart:g}, more than 1")

    def __str__(self) -> str:
        numbers = f"{self.size} number{'s' * (self.size > 1)} in [{self.low:g}, {self.high:g}]"
        return f"vectors of {numbers}, at {self.norm} distance at most 1"


def distance(one: Vector, other: Vector, norm: str) -> float:
    gaps = np.abs(one - other)
    return float(gaps.sum() if norm == "l1" else gaps.max())
