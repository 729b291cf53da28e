"""Pairs that the user lists, or that a relation of their own proposes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.random import Generator

from dpaudit.neighbours.custom import CustomRelation, GivenPair
from dpaudit.neighbours.listed import Pairs
from dpaudit.search.proposals.proposer import Proposer


class ListedProposer(Proposer[int]):
    def __init__(self, relation: Pairs) -> None:
        self.pairs = relation.pairs

    @property
    def breadth(self) -> int:
        return len(self.pairs)

    @property
    def has_variations(self) -> bool:
        return False

    def recipes(self, rng: Generator) -> Iterator[int]:
        # Shuffled, so that a budget too small for all of them favours none.
        return map(int, rng.permutation(len(self.pairs)))

    def build(self, recipe: int) -> tuple[Any, Any]:
        return self.pairs[recipe]

    def place(self, recipe: int) -> int:
        return recipe


class CustomProposer(Proposer[GivenPair]):
    def __init__(self, relation: CustomRelation) -> None:
        self.relation = relation.given

    @property
    def breadth(self) -> int:
        return 100

    @property
    def has_variations(self) -> bool:
        return hasattr(self.relation, "refine")

    def recipes(self, rng: Generator) -> Iterator[GivenPair]:
        return map(GivenPair.of, self.relation.propose(rng))

    def build(self, recipe: GivenPair) -> tuple[Any, Any]:
        return recipe.inputs

    def variations(
        self, recipe: GivenPair, watched: Sequence[int], rng: Generator
    ) -> Iterator[GivenPair]:
        refine = getattr(self.relation, "refine", None)
        spare = GivenPair.of(recipe.inputs)
        return map(GivenPair.of, refine(*spare.inputs, rng) if refine else ())
