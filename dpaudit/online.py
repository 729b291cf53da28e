"""A learner as a mechanism from a loss matrix to an action sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpaudit.mechanisms import Draw, Setting, blaming_subject
from dpaudit.outputs.arrays import ActionBatch, ArrayBatch, is_within
from dpaudit.outputs.parts import Batch, Column
from dpaudit.results import ActionCounts
from dtol.protocols import Learner, as_losses
from dtol.protocols import is_learner as is_learner
from dtol.sampling import action_sampler

_MAX_COUNTED_CELLS = 1 << 20


def exact_epsilon(learner: Learner[Any], first: ArrayLike, second: ArrayLike) -> float:
    """The exact privacy loss of one pair of loss matrices.

    It is the largest log-ratio, either way, of the probabilities of a whole action sequence.
    A learner whose law is not known is refused.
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


def learner_input(x: Any) -> Column:
    """`x` as a loss matrix, from a relation that does not vouch for that."""
    try:
        return as_losses(x)
    except ValueError as error:
        hint = "a learner's neighbours are loss matrices, such as those of LossSequences"
        raise ValueError(f"{hint}; {error}") from None


def learner_draw(learner: Learner[Any], x: Any) -> Draw:
    """Runs of a learner on `x`, a loss matrix that has been checked."""
    losses = np.asarray(x, dtype=float).view()
    losses.flags.writeable = False
    with blaming_subject("The learner failed"):
        sampler = action_sampler(learner, losses)

    def draw(size: int, setting: Setting) -> Batch:
        with blaming_subject("The learner failed"):
            return ActionBatch(sampler.draw(size, setting.rng).T, sampler.starts, len(losses))

    return draw


def as_actions(batch: Batch, horizon: int, n_actions: int) -> Batch:
    """A function's outputs as action sequences, if that is what they all are."""
    if not isinstance(batch, ArrayBatch) or batch.array.shape[1:] != (horizon,):
        return batch
    array = batch.array
    if not is_within(array, n_actions - 1):
        return batch
    actions = array.astype(np.min_scalar_type(n_actions - 1))
    if array.dtype.kind == "f" and not np.array_equal(actions, array):
        return batch
    return ActionBatch(np.ascontiguousarray(actions.T), range(horizon), horizon)


def count_actions(batches: Sequence[tuple[int, Batch]], n_actions: int) -> ActionCounts | None:
    """Plays of each action in each span, on either input; None unless all batches are actions."""
    total = None
    for side, batch in batches:
        if not isinstance(batch, ActionBatch):
            return None
        spans = batch.merged()
        if spans.width * n_actions > _MAX_COUNTED_CELLS:
            return None
        plays = np.zeros((2, spans.width, n_actions), dtype=np.int64)
        plays[side] = [np.bincount(row, minlength=n_actions) for row in spans.actions]
        runs = (0, batch.size) if side else (batch.size, 0)
        counts = ActionCounts(tuple(spans.starts), batch.horizon, plays[0], plays[1], *runs)
        total = counts if total is None else add_action_counts(total, counts)
    return total


def add_action_counts(one: ActionCounts, other: ActionCounts) -> ActionCounts:
    """The counts of both, on spans that are split wherever either splits them."""
    starts = (
        one.starts if one.starts == other.starts else tuple(sorted({*one.starts, *other.starts}))
    )

    def rows(counts: ActionCounts) -> Column | slice:
        if counts.starts == starts:
            return slice(None)
        return np.searchsorted(counts.starts, starts, side="right") - 1

    mine, theirs = rows(one), rows(other)
    return ActionCounts(
        starts,
        one.stop,
        one.first[mine] + other.first[theirs],
        one.second[mine] + other.second[theirs],
        one.first_runs + other.first_runs,
        one.second_runs + other.second_runs,
    )
