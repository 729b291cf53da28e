"""Recipes for neighbouring loss matrices: one changed round, against a background."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dpaudit.online.loss_sequences import Matrix

Row = tuple[float, ...]
Background = tuple[Row, ...] | int
"""Rows that take turns; or the seed of random losses, which are 0 or 1 if it is even."""


@dataclass(frozen=True)
class Scenario:
    """Round `round` is `first` on one input and `second` on the other; all else is shared."""

    horizon: int
    round: int
    action: int
    """The action that the change singles out."""
    first: Row
    second: Row
    fill: Background | None = None
    """The losses of all other rounds."""
    nearby: Background | None = None
    """The losses of the `before` rounds before the changed one, and of the `after` after it."""
    before: int = 0
    after: int = 0

    def matrices(self, around: Matrix | None) -> tuple[Matrix, Matrix]:
        shape = (self.horizon, len(self.first))
        first = np.zeros(shape) if around is None else around.copy()
        if self.fill is not None:
            first[:] = losses_of(self.fill, shape)
        if self.nearby is not None:
            start, stop = self.round - self.before, self.round + self.after + 1
            first[start:stop] = losses_of(self.nearby, (stop, shape[1]))[start:]
        second = first.copy()
        first[self.round], second[self.round] = self.first, self.second
        return first, second

    def with_nearby(self, nearby: Background | None, before: int = 0, after: int = 0) -> Scenario:
        """With these losses in nearby rounds, as many of them as there are."""
        before = max(0, min(before, self.round))
        after = max(0, min(after, self.horizon - self.round - 1))
        if nearby is None or before + after == 0:
            return replace(self, nearby=None, before=0, after=0)
        return replace(self, nearby=nearby, before=before, after=after)

    def at(self, round_: int) -> Scenario:
        """With the change, and the nearby rounds, moved."""
        moved = replace(self, round=max(0, min(round_, self.horizon - 1)))
        return moved.with_nearby(self.nearby, self.before, self.after)

    def until(self, horizon: int) -> Scenario:
        """With the later rounds cut off."""
        return replace(self, horizon=horizon).at(self.round)

    def favouring(self, action: int) -> Scenario:
        """With another action in the part of the one singled out."""

        def traded(row: Row) -> Row:
            entries = list(row)
            entries[action], entries[self.action] = entries[self.action], entries[action]
            return tuple(entries)

        fill, nearby = (
            tuple(map(traded, rows)) if isinstance(rows, tuple) else rows
            for rows in (self.fill, self.nearby)
        )
        first, second = traded(self.first), traded(self.second)
        return replace(self, action=action, first=first, second=second, fill=fill, nearby=nearby)


def losses_of(background: Background, shape: tuple[int, int]) -> Matrix:
    """The background's first rounds."""
    if isinstance(background, int):
        return np.random.default_rng(background).random(shape).round(2 * (background % 2))
    return np.array(background)[np.arange(shape[0]) % len(background)]


def singling_out(n_actions: int, action: int, own: float, others: float) -> Row:
    """A row in which one action loses `own`, and every other `others`."""
    return (others,) * action + (own,) + (others,) * (n_actions - action - 1)
