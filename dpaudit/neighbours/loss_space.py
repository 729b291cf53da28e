"""Neighbouring loss matrices as the search sees them, and as a witness says them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.loss_proposals import Proposer
from dpaudit.neighbours.protocol import Neighbours
from dpaudit.neighbours.scenarios import Matrix, Scenario, differing_rounds
from dpaudit.neighbours.space import PairSpace, Words, vector_text

_MAX_PHRASES = 4


class LossSpace(PairSpace[Scenario]):
    """The pairs of a `LossSequences`."""

    def __init__(self, relation: Neighbours, proposer: Proposer) -> None:
        super().__init__(relation)
        self._proposer = proposer

    @property
    def breadth(self) -> int:
        return max(self._proposer.horizon, 2 * self._proposer.n_actions)

    @property
    def faintness(self) -> float:
        return max(1.0, self._proposer.n_actions / 10)

    @property
    def runs_per_pair(self) -> int:
        return 4_000

    def recipes(self, rng: Generator) -> Iterator[Scenario]:
        return self._proposer.scenarios(rng)

    def build(self, recipe: Scenario) -> tuple[Matrix, Matrix]:
        return recipe.matrices(self._proposer.around)

    def variations(
        self, recipe: Scenario, watched: Sequence[int], rng: Generator
    ) -> Iterator[Scenario]:
        return self._proposer.variations(recipe, watched, rng)

    def simplifications(
        self, recipe: Scenario, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, Scenario]]:
        return self._proposer.simplifications(recipe, watched)

    def can_show(self, recipe: Scenario, watched: Sequence[int]) -> bool:
        return all(t < recipe.horizon for t in watched)

    def clutter(self, recipe: Scenario) -> float:
        leaning = math.log2(max(recipe.before + recipe.after, 1))
        return (
            0.4 * (recipe.fill is not None)
            + 0.08 * leaning
            + 0.03 * math.log2(1 + recipe.round)
            + 0.2 * math.log2(max(recipe.round / 8, 1))
        )

    def room(self, recipe: Scenario) -> int:
        return recipe.round

    def focus(self, recipe: Scenario) -> Sequence[int]:
        return (recipe.round,)

    def suspect(self, recipe: Scenario) -> tuple[int, int]:
        return recipe.round, recipe.action

    def words(self, first: Any, second: Any) -> Words:
        first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
        t = int(np.append(differing_rounds(first, second), 0)[0])
        shared = (
            "the given loss matrix" if self._proposer.around is not None else _background(first, t)
        )
        return (
            (f"Round {t} differs", f"first  {vector_text(first[t])}"),
            ("", f"second {vector_text(second[t])}"),
            ("Both inputs", f"{len(first):,} round{'s' * (len(first) > 1)}; {shared}"),
        )


def _background(losses: Matrix, changed: int) -> str:
    """The unchanged rounds, as runs of equal rows."""
    rounds = np.delete(np.arange(len(losses)), changed)
    if not len(rounds):
        return "no other losses"
    rows, which, counts = np.unique(losses[rounds], axis=0, return_inverse=True, return_counts=True)
    usual = int(counts.argmax()) if rows[0].any() else 0
    runs = np.split(
        np.arange(len(rounds)), np.flatnonzero((np.diff(which) != 0) | (np.diff(rounds) > 1)) + 1
    )
    runs = [run for run in runs if which[run[0]] != usual]
    if len(runs) > _MAX_PHRASES:
        return "the other rounds hold assorted losses, given in full in the witness"
    phrases = [
        (
            f"rounds {rounds[run[0]]} to {rounds[run[-1]]} are"
            if len(run) > 1
            else f"round {rounds[run[0]]} is"
        )
        + f" {vector_text(rows[which[run[0]]])}"
        for run in runs
    ]
    if np.ptp(rows[usual]) == 0:
        return "; ".join([*phrases, f"all other losses are {rows[usual, 0]:g}"])
    return "; ".join([*phrases, f"all other rounds are {vector_text(rows[usual])}"])
