"""Hypothesis strategies for loss matrices, neighbouring pairs and stochastic instances.

Each size is a number, or a strategy that draws one.
"""

from typing import Literal, TypeAlias, get_args

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray

import dtol

__all__ = ["gap_instances", "loss_matrices", "neighbouring_pairs"]

_Size: TypeAlias = int | st.SearchStrategy[int]
_Matrix: TypeAlias = NDArray[np.float64]
_Change: TypeAlias = Literal["round", "entry", "monotone"]

_FEW_ACTIONS = st.integers(2, 6)
_FEW_ROUNDS = st.integers(1, 20)
# Privacy is lost fastest at the ends of the range, so they come up more than their share.
_LOSSES = st.sampled_from([0.0, 1.0]) | st.floats(0, 1, allow_subnormal=False)


def loss_matrices(
    n_actions: _Size = _FEW_ACTIONS, horizon: _Size = _FEW_ROUNDS
) -> st.SearchStrategy[_Matrix]:
    """Arrays of shape (horizon, n_actions) in [0, 1]. They shrink towards few rounds of zeros."""
    shapes = st.tuples(_sizes("horizon", horizon, 1), _sizes("n_actions", n_actions, 2))
    return arrays(np.float64, shapes, elements=_LOSSES)


def neighbouring_pairs(
    n_actions: _Size = _FEW_ACTIONS, horizon: _Size = _FEW_ROUNDS, *, change: _Change = "round"
) -> st.SearchStrategy[tuple[_Matrix, _Matrix]]:
    """Two loss matrices that differ in exactly one round, as `LossSequences` allows."""
    if change not in get_args(_Change):
        raise ValueError(f"change must be one of {get_args(_Change)}, got {change!r}")
    return _pairs(loss_matrices(n_actions, horizon), change)


def gap_instances(
    n_actions: _Size = _FEW_ACTIONS, *, min_gap: float = 0.01
) -> st.SearchStrategy[dtol.Bernoulli]:
    """Bernoulli environments with one best action, ahead of every other by at least `min_gap`."""
    if not 0 < min_gap < 1:
        raise ValueError(f"min_gap must lie strictly between 0 and 1, got {min_gap!r}")
    return _instances(_sizes("n_actions", n_actions, 2), min_gap)


@st.composite
def _pairs(
    draw: st.DrawFn, matrices: st.SearchStrategy[_Matrix], change: _Change
) -> tuple[_Matrix, _Matrix]:
    first = draw(matrices)
    horizon, n_actions = first.shape
    changed = draw(st.integers(0, horizon - 1))
    action = draw(st.integers(0, n_actions - 1))
    old = first[changed]
    new = old.copy()
    if change != "entry":
        new = draw(arrays(np.float64, n_actions, elements=_LOSSES, fill=st.nothing()))
    loss = draw(_LOSSES)
    new[action] = loss if loss != old[action] else float(loss < 0.5)
    if change == "monotone":
        new = np.maximum(old, new) if new[action] > old[action] else np.minimum(old, new)
    second = first.copy()
    second[changed] = new
    return first, second


@st.composite
def _instances(draw: st.DrawFn, sizes: st.SearchStrategy[int], min_gap: float) -> dtol.Bernoulli:
    n_actions = draw(sizes)
    best = draw(st.floats(0, 1 - min_gap, allow_subnormal=False))
    means = [draw(st.floats(min(best + min_gap, 1), 1)) for _ in range(n_actions - 1)]
    means.insert(draw(st.integers(0, n_actions - 1)), best)
    return dtol.Bernoulli(means)


def _sizes(name: str, size: _Size, least: int) -> st.SearchStrategy[int]:
    if isinstance(size, st.SearchStrategy):
        return size
    if not isinstance(size, int | np.integer) or size < least:
        raise ValueError(f"{name} must be a strategy or an integer >= {least}, got {size!r}")
    return st.just(int(size))
