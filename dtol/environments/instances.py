"""The two constructions of Hu and Mehta's note, as mean losses for any distribution."""

import math

import numpy as np

from dtol.limits import MAX_ACTIONS
from dtol.protocols import Floats, as_count, check_positive

# Beyond this many doublings no float is small enough for the first gap.
_MAX_GROUPS = 1000


def equal_gaps(n_actions: int, gap: float, *, best_mean: float = 0.25) -> Floats:
    """Means for a best action 0, and `n_actions - 1` actions that are each worse by `gap`.

    >>> equal_gaps(3, 0.5)
    array([0.25, 0.75, 0.75])
    """
    if as_count("n_actions", n_actions, MAX_ACTIONS) < 2:
        raise ValueError(f"n_actions must be at least 2, got {n_actions}")
    return doubling_gaps(1, gap, group_size=n_actions - 1, best_mean=best_mean)


def doubling_gaps(
    n_groups: int, gap: float, *, group_size: int | None = None, best_mean: float = 0.25
) -> Floats:
    """Means for a best action 0, then groups of actions with gaps `gap`, `2 * gap`, `4 * gap`...

    A group has `group_size` actions: by default `n_groups`, as in the note.

    >>> doubling_gaps(2, 0.125)
    array([0.25 , 0.375, 0.375, 0.5  , 0.5  ])
    """
    n_groups = as_count("n_groups", n_groups, _MAX_GROUPS)
    size = n_groups if group_size is None else as_count("group_size", group_size, MAX_ACTIONS)
    as_count("the number of actions", 1 + n_groups * size, MAX_ACTIONS)
    check_positive("gap", gap)
    if not 0 <= best_mean <= 1:
        raise ValueError(f"best_mean must lie in [0, 1], got {best_mean}")
    largest_gap = gap * 2.0 ** (n_groups - 1)
    if best_mean + largest_gap > 1:
        raise ValueError(
            f"the largest mean, {best_mean} + {largest_gap}, leaves [0, 1]; lower gap or best_mean"
        )
    if not math.isclose((best_mean + gap) - best_mean, gap, rel_tol=1e-3):
        raise ValueError(f"a gap of {gap} is lost to rounding beside a best_mean of {best_mean}")
    gaps = np.repeat(gap * 2.0 ** np.arange(n_groups), size)
    return np.append(best_mean, best_mean + gaps)
