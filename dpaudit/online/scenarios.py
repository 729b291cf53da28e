"""Recipes for neighbouring loss matrices: one changed round, against a background."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dpaudit.online.loss_sequences import Matrix

Row = tuple[float, ...]


@dataclass(frozen=True)
class Scenario:
    """Round `round` is `first` on one input and `second` on the other; all else is shared."""

    horizon: int
    round: int
    action: int
    """The action that the change singles out."""
    first: Row
    second: Row
    fill: Row | int | None = None
    """The losses of all other rounds: one row, or the seed of random ones."""
    nearby: Row | None = None
    """The losses of the `before` rounds before the changed one, and of the `after` after it."""
    before: int = 0
    after: int = 0

    def matrices(self, around: Matrix | None) -> tuple[Matrix, Matrix]:
        shape = (self.horizon, len(self.first))
        first = np.zeros(shape) if around is None else around.copy()
        if isinstance(self.fill, int):
            draws = np.random.default_rng(self.fill).random(shape)
            first[:] = draws.round(2 * (self.fill % 2))
        elif self.fill is not None:
            first[:] = self.fill
        if self.nearby is not None:
            first[self.round - self.before : self.round + self.after + 1] = self.nearby
        second = first.copy()
        first[self.round], second[self.round] = self.first, self.second
        return first, second

    def with_nearby(self, nearby: Row | None, before: int = 0, after: int = 0) -> Scenario:
        """With this row in nearby rounds, as many of them as there are."""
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

        return replace(
            self,
            action=action,
            first=traded(self.first),
            second=traded(self.second),
            fill=traded(self.fill) if isinstance(self.fill, tuple) else self.fill,
            nearby=None if self.nearby is None else traded(self.nearby),
        )


def singling_out(n_actions: int, action: int, own: float, others: float) -> Row:
    """A row in which one action loses `own`, and every other `others`."""
    return (others,) * action + (own,) + (others,) * (n_actions - action - 1)
