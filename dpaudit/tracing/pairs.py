"""The pairs that a trace tries. This is all that the tracer knows of a relation's proposer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dpaudit.neighbours.custom import CustomRelation, GivenPair
from dpaudit.neighbours.relation import Relation
from dpaudit.tracing.stops import MAX_INPUT

_MOST_VARIATIONS = 400
_MOST_SHORT_PAIRS = 1_000


class Pair(NamedTuple):
    """Two neighbours, and the recipe by which an audit can name them."""

    recipe: Hashable
    first: Any
    second: Any

    @staticmethod
    def given(first: Any, second: Any) -> Pair:
        _check_size(first, second)
        return Pair(GivenPair.of((first, second)), first, second)


class Chain(NamedTuple):
    """Pairs that lead from one input to a far one, each beginning where the last one ends."""

    length: int
    link: Callable[[int], Pair | None]


class PairSource:
    """Legal pairs of the full size: noise calibrated to a size may be too little below it."""

    def __init__(self, relation: Relation, only: Pair | None = None) -> None:
        self.relation, self._only = relation, only
        self._proposer = relation.proposer()
        self._is_custom = isinstance(relation, CustomRelation)
        self.can_vary = only is None and self._proposer.has_variations

    def fresh(self, rng: Generator) -> Iterator[Pair]:
        if self._only is not None:
            yield self._only
            return
        n_short = 0
        for recipe in self._proposer.recipes(rng):
            if (pair := self._built(recipe)) is not None:
                n_short = 0
                yield pair
            elif (n_short := n_short + 1) > _MOST_SHORT_PAIRS:
                return

    def variations(self, pair: Pair, watched: Sequence[int], rng: Generator) -> Iterator[Pair]:
        """In an order that favours the proposer's first ones, and yet reaches its last."""
        if not self.can_vary or not self._is_proposed(pair):
            return iter(())
        recipes = [*islice(self._proposer.variations(pair.recipe, watched, rng), _MOST_VARIATIONS)]
        order = np.argsort(rng.exponential(size=len(recipes)) * (8 + np.arange(len(recipes))))
        return filter(None, (self._built(recipes[i]) for i in order))

    def simplifications(self, pair: Pair) -> Iterator[tuple[Hashable, Pair]]:
        if self._only is None and self._is_proposed(pair):
            for move, recipe in self._proposer.simplifications(pair.recipe, ()):
                if recipe != pair.recipe and (simpler := self._built(recipe)) is not None:
                    yield move, simpler

    def chains(self, rng: Generator) -> Iterator[Chain]:
        for chain in self._proposer.paths(rng) if self.can_vary else ():
            yield Chain(chain.length, partial(self._link, chain.step))

    def _link(self, step: Callable[[int], Hashable], index: int) -> Pair | None:
        return self._built(step(index))

    def _is_proposed(self, pair: Pair) -> bool:
        return self._is_custom or not isinstance(pair.recipe, GivenPair)

    def _built(self, recipe: Hashable) -> Pair | None:
        inputs = recipe.inputs if isinstance(recipe, GivenPair) else self._proposer.build(recipe)
        _check_size(*inputs)
        self.relation.check(*inputs)
        return Pair(recipe, *inputs) if self.relation.is_full_size(*inputs) else None


def size_of(x: Any) -> int:
    size = len(x) if isinstance(x, list | tuple | dict) else getattr(x, "size", 1)
    return size if isinstance(size, int) else 1


def _check_size(*inputs: Any) -> None:
    for x in inputs:
        if (size := size_of(x)) > MAX_INPUT:
            raise ValueError(
                f"an input holds {size:,} values, above the limit of {MAX_INPUT:,} for a trace; "
                "trace a smaller size"
            )
