"""What an audit may spend, checked once."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpaudit.claims.claim import as_number
from dtol.protocols import as_count

MIN_SAMPLES = 100
MAX_SAMPLES = 10**13
# Seeds below this pass through any JSON reader unchanged.
_SEED_LIMIT = 2**53

Seed = int | np.random.Generator | np.random.SeedSequence | None


@dataclass(frozen=True)
class Plan:
    alpha: float
    samples: int
    seed: int
    """The one integer from which all of an audit's randomness follows."""

    @staticmethod
    def checked(alpha: Any, samples: Any, rng: Seed = 0) -> Plan:
        """The plan, or an error that quotes the bad value."""
        if not 0 < as_number("alpha", alpha) < 1:
            raise ValueError(f"alpha must be above 0 and below 1, got {alpha}")
        if isinstance(samples, float) and samples.is_integer():
            samples = int(samples)  # as in samples=1e6
        runs = as_count("samples", samples, MAX_SAMPLES, least=MIN_SAMPLES)
        return Plan(float(alpha), runs, root_seed(rng))


def root_seed(rng: Seed) -> int:
    """An integer that repeats what `rng` would seed."""
    if rng is None:
        return secrets.randbelow(_SEED_LIMIT)
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
    return as_count("rng (a seed or a numpy Generator)", rng, 2**128, least=0)
