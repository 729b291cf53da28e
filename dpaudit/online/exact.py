"""The exact privacy loss of a pair, for learners whose law is known."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from dtol.protocols import Learner, is_learner


def exact_epsilon(learner: Learner[Any], first: ArrayLike, second: ArrayLike) -> float:
    """The exact privacy loss of one pair of loss matrices.

    It is the largest log-ratio, either way, of the probabilities of a whole action sequence.
    A learner whose law is not known is refused.

    >>> import dtol
    >>> first, second = [[0, 1], [0, 0]], [[1, 0], [0, 0]]
    >>> round(exact_epsilon(dtol.RNMFTNL(epsilon=1.0, noise="gumbel"), first, second), 6)
    0.5
    """
    from dtol.exact import privacy_loss

    return privacy_loss(learner, first, second)


def exact_epsilon_if_known(subject: Any, first: Any, second: Any) -> float | None:
    """`exact_epsilon`, or None where the subject has no law that is known and within reach."""
    if not is_learner(subject):
        return None
    from dtol.exact import has_exact_law

    try:
        return exact_epsilon(subject, first, second) if has_exact_law(subject) else None
    except ValueError:
        return None
