"""The cost of a tree: that of its costliest route through the stages, for any block that moves.

A path has many prices, each sound, and some slow to find. Only the paths of routes that are still
too costly get another.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dpaudit.proof.differences import Ball, Differences
from dpaudit.proof.merging import merged
from dpaudit.proof.moves import Blocks, Moves, root
from dpaudit.proof.needs import Need, Origin, forms_of
from dpaudit.proof.pooling import pooled
from dpaudit.proof.prices import OutOfPrograms, Prices
from dpaudit.proof.shifts import (
    Cost,
    least,
    scaled,
    total,
)
from dpaudit.tracing.record.path import Path
from dpaudit.tracing.record.symbols import ZERO, Symbols
from dpaudit.tracing.record.tree import Leaf, Stage, Tree
from dpaudit.tracing.stops import TooLarge

Stages = Mapping[Stage, Sequence[Leaf]]


class Bound(NamedTuple):
    """A cost that holds for all neighbours, and the route and move that come closest to it."""

    cost: Cost
    route: tuple[Leaf, ...] = ()
    block: int = 0
    ball: Ball | None = None


class _Estimate:
    """The least of the prices that a path has been given so far."""

    def __init__(self, prices: Iterator[Cost]) -> None:
        self._prices, self.cost = prices, next(prices)

    def refine(self) -> bool:
        """Whether there was another price to try."""
        with suppress(OutOfPrograms):
            if self.cost.value and (price := next(self._prices, None)) is not None:
                self.cost = least([self.cost, price])
                return True
        return False


_Pricing = Callable[[Path, Moves], Iterator[Cost]]


class Prover:
    """Bounds trees that share their symbols. `on_work` is called often, and may raise."""

    def __init__(
        self, symbols: Symbols, differences: Differences, on_work: Callable[[], None]
    ) -> None:
        self._symbols, self.differences, self._on_work = symbols, differences, on_work
        self._blocks, self.prices = Blocks(symbols, differences.width), Prices(symbols, on_work)
        self._moves: dict[tuple[int, Ball], Moves] = {}

    def pure(self, tree: Tree, enough: Any = ZERO) -> Bound:
        """A bound on epsilon. It is made no tighter once it is down to `enough`."""
        stages = {stage: stage.leaves for stage in tree.stages}
        bound = self._bound(stages, self.prices.pure, enough)
        for join in (merged, pooled):
            if bound.cost.value <= enough:
                break
            with suppress(OutOfPrograms):
                fewer = {s: join(s.leaves, self._symbols, self.prices.spend) for s in stages}
                if fewer != stages:
                    other = self._bound(fewer, self.prices.pure, enough)
                    # Of equal bounds, a pooled one has the worse lines.
                    is_equal = join is merged and other.cost.value == bound.cost.value
                    bound = other if is_equal or other.cost.value < bound.cost.value else bound
        return bound

    def with_gaussians(self, tree: Tree) -> tuple[Bound, Bound]:
        """Bounds on the epsilon and on the mu of two interleaved steps, which make the output."""

        stages = {stage: stage.leaves for stage in tree.stages}
        pure = self._bound(stages, self.prices.beside_gaussians, ZERO)
        return pure, self._bound(stages, self.prices.of_gaussians, ZERO, root)

    def _bound(
        self,
        stages: Stages,
        prices: _Pricing,
        enough: Any,
        unit: Callable[[Any], Any] = lambda v: v,
    ) -> Bound:
        balls, at_once = self.differences.balls, self.differences.at_once
        # Blocks that enter a path alike share its price; if they enter all alike, a route too.
        entries: dict[int, dict[Leaf, int]] = defaultdict(dict)
        numbers: dict[Hashable, int] = {}
        signatures: dict[Hashable, dict[int, int]] = {}
        for leaf in (leaf for leaves in stages.values() for leaf in leaves):
            if leaf.cut is not None:
                raise TooLarge(_ENDLESS, (leaf.cut, "may loop on, in a new state each time"))
            if (key := _identity(leaf)) not in signatures:
                self._on_work()
                found = self._signatures(leaf.path).items()
                signatures[key] = {
                    b: numbers.setdefault((len(signatures), s), len(numbers)) for b, s in found
                }
            for block, number in signatures[key].items():
                entries[block][leaf] = number
        classes = defaultdict(list)
        for block in sorted(entries):
            classes[tuple(entries[block].items())].append(block)
        estimates: dict[Hashable, _Estimate] = {}
        bounds = []
        for blocks in classes.values():
            each = []
            for ball in balls:
                moves = self._moves.setdefault(
                    (blocks[0], ball), Moves(self._blocks, blocks[0], ball)
                )
                for leaf, number in entries[blocks[0]].items():
                    if (number, ball) not in estimates:
                        estimates[number, ball] = _Estimate(self._of_leaf(leaf, moves, prices))
                own = {leaf: estimates[n, ball] for leaf, n in entries[blocks[0]].items()}
                cost, route = _costliest(stages, own, enough if at_once == 1 else ZERO)
                enough = max(enough, cost.value)
                each.append(Bound(scaled(cost, unit(cost.value)), route, blocks[0], ball))
            bounds += [max(each, key=lambda bound: bound.cost.value)] * min(len(blocks), at_once)
            if enough == math.inf:
                break
        # Several blocks move one after another, through inputs that are legal too.
        worst = sorted(bounds, key=lambda bound: bound.cost.value)[::-1][:at_once]
        return worst[0]._replace(cost=total(b.cost for b in worst)) if worst else Bound(Cost())

    def _signatures(self, path: Path) -> dict[int, Hashable]:
        """For each block that the path depends on, how."""
        width, found = self.differences.width, defaultdict(list)
        for place, form in enumerate(forms_of(path)):
            for block, part in self._blocks.parts(form).items():
                for i, a in part.terms.items():
                    found[block].append(
                        (place, (block, i) if self._symbols.term(i) else i % width, a)
                    )
        return {block: frozenset(entries) for block, entries in found.items()}

    def _of_leaf(self, leaf: Leaf, moves: Moves, prices: _Pricing) -> Iterator[Cost]:
        if leaf.repeat:  # Its last pass may come any number of times, so it must cost nothing.
            choices = list(leaf.path.choices.values())[leaf.repeat.n_choices :]
            looked = [
                (row.form, row.site) for row in leaf.path.constraints[leaf.repeat.n_constraints :]
            ]
            for form, site in (*looked, *((c.weights[c.outcome], c.site) for c in choices)):
                if moves.part(form).terms:
                    need = Need(form, False, Origin(site, "repeats", frozenset()))
                    return iter([Cost(math.inf, unmet=(need,))])
        return prices(leaf.path, moves)


_ENDLESS = (
    "A loop may go on without end, and could leak on any pass. Draw its outcome at once, as "
    "`rng.geometric` or `rng.choice` does."
)


def _identity(leaf: Leaf) -> Hashable:
    """The same for leaves that have the same price, as those of one round in many states do."""
    path, repeat = leaf.path, leaf.repeat
    kinds = tuple(row.relation for row in path.constraints), len(path.choices)
    return tuple(forms_of(path)), kinds, repeat and (repeat.n_constraints, repeat.n_choices)


def _costliest(
    stages: Stages, estimates: Mapping[Leaf, _Estimate], enough: Any
) -> tuple[Cost, tuple[Leaf, ...]]:
    """The longest route, once no price on it can be bettered or it is down to `enough`."""

    def cost(leaf: Leaf) -> Any:
        return estimates[leaf].cost.value if leaf in estimates else ZERO

    def onward(leaf: Leaf) -> Any:
        return cost(leaf) + after[leaf.following]

    while True:
        after: dict[Stage | None, Any] = {None: ZERO}
        for stage in reversed(list(stages)):
            after[stage] = max(map(onward, stages[stage]), default=ZERO)
        route, at = list[Leaf](), next(iter(stages), None)
        while at is not None and stages[at]:
            route.append(max(stages[at], key=onward))
            at = route[-1].following
        priced = [estimates[leaf] for leaf in route if leaf in estimates]
        if (worst := total(estimate.cost for estimate in priced)).value <= enough:
            return worst, tuple(route)
        while sum(map(cost, route)) > enough and any([e.refine() for e in priced]):  # noqa: C419
            pass
        enough = max(enough, sum(map(cost, route)))
        before: dict[Stage | None, Any] = defaultdict(int)
        for stage, leaves in stages.items():
            for leaf in leaves:
                if leaf in estimates and before[stage] + onward(leaf) > enough:
                    estimates[leaf].refine()
                before[leaf.following] = max(before[leaf.following], before[stage] + cost(leaf))
