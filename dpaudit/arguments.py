"""Checks on the arguments of an audit."""

from __future__ import annotations

import math
import numbers
import secrets
from typing import Any

import numpy as np

from dpaudit.events.goal import Aim, Goal
from dpaudit.neighbours.relation import one_of
from dtol.protocols import as_count

MIN_SAMPLES = 100
MAX_SAMPLES = 10**13
# Seeds below this pass through any JSON reader unchanged.
_SEED_LIMIT = 2**53

Seed = int | np.random.Generator | np.random.SeedSequence | None


def checked_goal(epsilon: Any, delta: Any, alpha: Any, samples: Any, aim: Aim = "epsilon") -> Goal:
    """The claim and the budget, or an error that quotes the bad value."""
    for name, value in {"epsilon": epsilon, "delta": delta, "alpha": alpha}.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= epsilon < math.inf:
        raise ValueError(f"epsilon must be finite and at least 0, got {epsilon}")
    if not 0 <= delta < 1:
        raise ValueError(f"delta must be at least 0 and below 1, got {delta}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be above 0 and below 1, got {alpha}")
    if isinstance(samples, float) and samples.is_integer():
        samples = int(samples)  # as in samples=1e6
    one_of("aim", aim, ("epsilon", "delta"))
    runs = as_count("samples", samples, MAX_SAMPLES, least=MIN_SAMPLES)
    return Goal(float(epsilon), float(delta), float(alpha), runs, aim)


def root_seed(rng: Seed) -> int:
    """The one integer from which all of an audit's randomness follows."""
    if rng is None:
        return secrets.randbelow(_SEED_LIMIT)
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
    return as_count("rng (a seed or a numpy Generator)", rng, 2**128, least=0)
