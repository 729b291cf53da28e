"""The price of a path's needs, as a bound on the log-ratio of its chances.

The price of the cheapest shift is convex in what it has to make up for, and grows in proportion
to it. So it peaks at a corner of any box of moves, and is at most the sum over a move's components.
Neither holds for draws of whole numbers, which shift only where every case is listed.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

from gmpy2 import mpq

from dpaudit.proof.moves import Moves, dual_norm
from dpaudit.proof.needs import Coin, Need
from dpaudit.tracing.laws import CHOICE, Draw
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine
from dpaudit.tracing.record.regions import Demand
from dpaudit.tracing.record.symbols import ZERO, Symbols

MOST_CORNERS = 256


class Cost(NamedTuple):
    """A fraction, with what each draw spends of it; or infinite, with what nothing pays for."""

    value: Any = ZERO
    spent: tuple[tuple[Draw, Any], ...] = ()
    unmet: tuple[Need | Coin, ...] = ()


def total(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    if unpaid := [cost for cost in costs if cost.value == math.inf]:
        return unpaid[0]
    spent = tuple(entry for cost in costs for entry in cost.spent)
    return Cost(sum((cost.value for cost in costs), ZERO), spent)


def least(costs: Iterable[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.value)


def greatest(costs: Iterable[Cost]) -> Cost:
    return max(costs, key=lambda cost: cost.value, default=Cost())


def scaled(cost: Cost, value: Any) -> Cost:
    """With its shares as they are, and another sum."""
    if not 0 < cost.value < math.inf:
        return cost
    return Cost(value, tuple((draw, spent * value / cost.value) for draw, spent in cost.spent))


def coin_cost(coin: Coin, moves: Moves) -> Cost:
    """The most by which the logarithm of one of its chances falls."""
    symbols, falls = moves.symbols, [ZERO]
    for chance in coin.chances:
        if moves.part(chance := symbols.as_sum_of_weights(chance)).terms:
            if not symbols.is_positive(chance):
                return Cost(math.inf, unmet=(coin,))
            falls.append(-moves.lowest(moves.part(symbols.make("log", [chance], coin.site))))
    if (fall := max(falls)) == math.inf:
        return Cost(math.inf, unmet=(coin,))
    return Cost(fall, ((Draw(CHOICE, coin.site), fall),) * bool(fall))


def corners(parts: Sequence[Affine], moves: Moves) -> list[list[Any]] | None:
    """Moves of all the parts, of which any other is a mixture. None if they are too many."""
    edges: dict[tuple[Any, ...], list[Any]] = {}
    for i in {i for part in parts for i in part.terms}:
        if any(ends := moves.interval(i)):
            if ends[1] - ends[0] == math.inf:
                return None
            column = [part.terms.get(i, 0) for part in parts]
            lead = next(filter(None, column))
            # Symbols that enter all parts alike move as one.
            sums = edges.setdefault(tuple(a / lead for a in column), [ZERO, ZERO])
            sums[:] = map(sum, zip(sums, sorted(lead * end for end in ends), strict=True))
            if 2 ** len(edges) > MOST_CORNERS:
                return None
    return [
        [
            sum(step * column[j] for step, column in zip(steps, edges, strict=True))
            for j in range(len(parts))
        ]
        for steps in product(*map(set, edges.values()))
    ]


def by_entries(
    items: Sequence[tuple[Any, Sequence[Affine]]],
    moves: Moves,
    price: Callable[[list[Any], Moves], Cost],
) -> Cost:
    """Bounds the price of some items, each with its forms, by that of each component of a move."""
    holders = defaultdict(list)
    for item, forms in items:
        for entry in moves.entries(*map(moves.part, forms)):
            holders[entry].append(item)
    costs = [price(own, moves.of_entry(entry)) for entry, own in holders.items()]
    summed = greatest(costs) if moves.ball.norm == "l1" else total(costs)
    if summed.value < math.inf:
        summed = scaled(summed, dual_norm(moves.ball.norm, [cost.value for cost in costs]))
    return total([summed, price([item for item, _ in items], moves.of_jumps())])


class Shifts:
    """Prices groups of needs that share no draw with any other."""

    def __init__(self, symbols: Symbols, on_program: Callable[[], None]) -> None:
        self._symbols, self._on_program = symbols, on_program
        self._solved: dict[Hashable, dict[int, Any] | None] = {}

    def at_own_worst(self, group: Sequence[Need], moves: Moves) -> Cost:
        """As if each need's form could move to its worst, whatever the others do."""
        symbols, cases, shifts_whole = self._symbols, list[Sequence[Any]](), moves.is_whole
        has_whole = any(i in symbols.whole for need in group for i in self._draws(need))
        for need in group:
            low, high = moves.bounds(part := moves.part(need.form))
            if low == -math.inf or (need.exact and high == math.inf) or self._is_bare(need, part):
                return Cost(math.inf, unmet=(need,))
            if not need.exact or low == high:
                cases.append([low])
            elif has_whole and symbols.is_whole(part) and high - low < MOST_CORNERS:
                cases.append(range(math.floor(low), math.ceil(high) + 1))
            else:
                cases.append([low, high])
                shifts_whole = False
        if math.prod(map(len, cases)) > MOST_CORNERS:
            return Cost(math.inf, unmet=tuple(group))
        return self._costliest(group, product(*cases), shifts_whole)

    def at_corners(self, group: Sequence[Need], moves: Moves) -> Cost:
        """With the same move of the data in every need."""
        parts = [moves.part(need.form) for need in group]
        if any(map(self._is_bare, group, parts)) or (listed := corners(parts, moves)) is None:
            return Cost(math.inf, unmet=tuple(group))
        return self._costliest(group, listed, moves.is_whole and len(listed) == 1)

    def _is_bare(self, need: Need, part: Affine) -> bool:
        """A value without noise may not depend on what moves."""
        return need.exact and bool(part.terms) and not self._draws(need)

    def _draws(self, need: Need) -> list[int]:
        return [i for i in need.form.terms if self._symbols.law(i)]

    def _costliest(
        self, group: Sequence[Need], cases: Iterable[Sequence[Any]], shifts_whole: bool
    ) -> Cost:
        symbols, worst = self._symbols, Cost()
        draws = sorted({i for need in group for i in self._draws(need)})
        draws = [i for i in draws if shifts_whole or i not in symbols.whole]
        rows = [
            {j: n.form.terms[i] for j, i in enumerate(draws) if i in n.form.terms} for n in group
        ]
        laws = [symbols.law(i) for i in draws]
        shape = (
            tuple(laws),
            *((frozenset(row.items()), n.exact) for row, n in zip(rows, group, strict=True)),
        )
        for moved in cases:
            demands = [
                Demand(row, -mpq(m), n.exact) for row, m, n in zip(rows, moved, group, strict=True)
            ]
            if (key := (shape, tuple(moved))) not in self._solved:
                self._on_program()
                self._solved[key] = _proposed(demands, laws)
            if (shift := self._solved[key]) is None or not _meets(shift, demands, laws):
                return Cost(math.inf, unmet=tuple(group))
            spent = [(symbols[draws[j]], abs(d) * mpq(laws[j].rate)) for j, d in shift.items()]
            worst = greatest([worst, Cost(sum((cost for _, cost in spent), ZERO), tuple(spent))])  # type: ignore[arg-type]
        return worst


def _proposed(demands: Sequence[Demand], laws: Sequence[Any]) -> dict[int, Any] | None:
    up = {j: mpq(law.rate) for j, law in enumerate(laws)}
    shift = regions.cheapest(demands, up, {j: up[j] for j in up if not laws[j].upward})
    return shift and {j: mpq(math.ceil(d)) if laws[j].whole else d for j, d in shift.items()}


def _meets(shift: dict[int, Any], demands: Sequence[Demand], laws: Sequence[Any]) -> bool:
    """The check of a proposed shift."""
    for j, step in shift.items():
        if (laws[j].upward and step < 0) or (laws[j].whole and step.denominator != 1):
            return False
    for terms, gap, exact in demands:
        made = sum(a * shift.get(j, 0) for j, a in terms.items())
        if made < gap or (exact and made != gap):
            return False
    return True
