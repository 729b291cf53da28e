"""Array steps over many replicas at once, laid out for speed."""

import numpy as np

from dtol.protocols import Actions, Floats

# NumPy's argmax pays for each row, so it loses to whole-array passes on short rows.
_FEW_ACTIONS = 64
_FEW_REPLICAS = 200
_LABELS = np.arange(_FEW_ACTIONS, dtype=np.uint8)[:, None]


def distinct_rows(array: Floats) -> Floats:
    """`array`, or one row of it if it is that row broadcast, as all losses are in an audit."""
    return array[:1] if array.strides[0] == 0 else array


def best_actions(scores: Floats) -> Actions:
    """The action with the highest score in each column of `(n_actions, n_replicas)` scores."""
    n_actions, n_replicas = scores.shape
    if n_actions > _FEW_ACTIONS or n_replicas < _FEW_REPLICAS:
        return np.asarray(scores.argmax(axis=0))
    labels = (scores == scores.max(axis=0)).view(np.uint8)
    labels *= _LABELS[:n_actions]
    return np.asarray(labels.max(axis=0), dtype=np.intp)
