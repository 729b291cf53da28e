"""What a simulation returns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dtol.protocols import Floats

PSEUDO_REGRET = "pseudo-regret"
HINDSIGHT_REGRET = "regret against the best action in hindsight"


@dataclass(frozen=True, eq=False)
class Simulation:
    """The regret of one learner in one environment, over `n_replicas` independent runs."""

    regret: float
    """The mean regret after the last round."""
    standard_error: float
    """Of `regret`; NaN for a single replica."""
    regret_name: str
    """Pseudo-regret or, on a replayed matrix, regret against the best action in hindsight."""
    horizon: int
    n_replicas: int
    seed: int
    """As `rng`, it repeats this simulation, or gives another learner the same losses."""
    rounds: NDArray[np.int64] = field(repr=False)
    """Where the curves are measured: numbers of rounds played, from 1 to the horizon."""
    regret_curve: Floats = field(repr=False)
    standard_error_curve: Floats = field(repr=False)
    final_regrets: Floats = field(repr=False)
    """The final regret of each of the first 10,000 replicas, in the same order for any learner."""
    play_shares: Floats = field(repr=False)
    """`[r, j]` is the share of doubling epoch `r` (from round `2**r - 1`) spent on action `j`."""
