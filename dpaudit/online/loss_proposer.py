"""Neighbouring loss matrices as the search sees them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence

from numpy.random import Generator

from dpaudit.online.loss_proposals import ScenarioMaker
from dpaudit.online.loss_sequences import LossSequences, Matrix
from dpaudit.online.scenarios import Scenario
from dpaudit.search import constants as const
from dpaudit.search.proposals.proposer import Proposer


class LossProposer(Proposer[Scenario]):
    """The pairs of a `LossSequences`."""

    def __init__(self, relation: LossSequences) -> None:
        self._maker = ScenarioMaker(
            relation.n_actions, relation.horizon, relation.allows, relation.around
        )

    @property
    def breadth(self) -> int:
        return max(self._maker.horizon, 2 * self._maker.n_actions)

    @property
    def difficulty(self) -> float:
        return max(1.0, self._maker.n_actions / 10)

    @property
    def runs_per_pair(self) -> int:
        return const.RUNS_PER_LOSS_PAIR

    def recipes(self, rng: Generator) -> Iterator[Scenario]:
        return self._maker.scenarios(rng)

    def build(self, recipe: Scenario) -> tuple[Matrix, Matrix]:
        return recipe.matrices(self._maker.around)

    def variations(
        self, recipe: Scenario, watched: Sequence[int], rng: Generator
    ) -> Iterator[Scenario]:
        return self._maker.variations(recipe, watched, rng)

    def simplifications(
        self, recipe: Scenario, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, Scenario]]:
        return self._maker.simplifications(recipe, watched)

    def can_show(self, recipe: Scenario, watched: Sequence[int]) -> bool:
        return all(t < recipe.horizon for t in watched)

    def penalty(self, recipe: Scenario) -> float:
        depth = math.log2(max(recipe.before + recipe.after, 1))
        return (
            const.FILL_PENALTY * (recipe.fill is not None)
            + const.NEARBY_PENALTY * depth
            + const.ROUND_PENALTY * math.log2(1 + recipe.round)
            + const.LATE_ROUND_PENALTY * math.log2(max(recipe.round / 8, 1))
        )

    def room(self, recipe: Scenario) -> int:
        return recipe.round

    def focus(self, recipe: Scenario) -> Sequence[int]:
        return (recipe.round,)

    def suspect(self, recipe: Scenario) -> tuple[int, int]:
        return recipe.round, recipe.action
