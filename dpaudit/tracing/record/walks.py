"""Values for the data and the draws, aimed at a leaf or at a kink, and the leaves they lead to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

import numpy as np
from gmpy2 import mpq

from dpaudit.tracing.laws import UNIFORM
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Constraint, Piece
from dpaudit.tracing.record.regions import Demand, Rows
from dpaudit.tracing.record.symbols import KINKED, ONE, PIECEWISE, ROUNDINGS, Symbols, symbol
from dpaudit.tracing.record.tree import Leaf, Node, Repeat, Stage, SymbolicInput, Tree
from dpaudit.tracing.stops import TooLarge, Untraceable

_NEAR = 1e-9
"""A walk so close to an edge, relative to the numbers in it, may cross it by rounding."""
_WIDE_MARGIN, _MARGIN = 0.1, 1e-7
_EDGES = 16
_MOST_KINKED, _MOST_NESTED, _MOST_CASES = 16, 8, 8


def kinks(tree: Tree, rng: Random) -> Iterator[Rows]:
    """Regions in which some term is linear, each with one of its edges first.

    A narrow window of the data shows there, whether or not the paths know that it matters.
    """
    symbols, is_symbolic = tree.symbols, type(tree.x) is SymbolicInput
    terms = [i for i in range(len(symbols)) if symbols.term(i, *PIECEWISE, "product")]
    terms = [i for i in terms if is_symbolic or not symbols.data[i]]
    rng.shuffle(terms)
    terms.sort(key=lambda i: bool(symbols.draws[i]))
    found: dict[Rows, None] = {}
    for index in terms[:_MOST_KINKED]:
        if product := symbols.term(index, "product"):  # A smooth window is most often a square.
            zeros = (
                Constraint(form, ">=") for form in product.arguments if not symbols.terms_in(form)
            )
            found |= {(row,): None for row in zeros if row.form.terms}
        elif len(symbols.terms_in(symbol(index))) <= _MOST_NESTED:
            with suppress(TooLarge):
                split = regions.cases(
                    (), [symbol(index)], symbols, lambda i: not symbols.term(i, *ROUNDINGS)
                )
                for rows, _ in islice(split, _MOST_CASES):
                    found |= {(row, *rows): None for row in rows}
    yield from rng.sample(list(found), len(found))


def edges(tree: Tree, rng: Random) -> Iterator[Rows]:
    """The regions of some leaves, each with one of its edges first.

    A compared value that is a little off shows there, however much noise it holds.
    """
    found = [(row, leaf.path.constraints) for leaf in tree.leaves for row in leaf.path.constraints]
    for row, rows in rng.sample(found, min(len(found), _EDGES)):
        yield row, *rows


class _Values(dict[int, float]):
    """The data and the draws, each made up when it is first needed."""

    def __init__(self, symbols: Symbols, rng: Random, spread: float) -> None:
        self._symbols, self._random, self._spread = symbols, rng, spread

    def __missing__(self, index: int) -> float:
        draw: Any = self._symbols[index]
        u, spread = min(max(self._random.random(), 1e-12), 1 - 1e-12), self._spread
        if draw.parent is not None:
            value = -math.log(1 - self[draw.parent] if draw.mirrored else self[draw.parent])
        elif draw.law is UNIFORM:
            # On a grid, so that the subject's own sums with it are exact.
            end = max(round(min(u, 1 - u) ** max(spread, 1) * 2**40), 1) / 2**40
            value = end if u < 0.5 else 1 - end
        else:
            value = draw.law.quantile(u)
            most = max(spread, 36)
            value = value if draw.law.whole else max(min(value * spread, most), -most)
        self[index] = value
        return value

    def move(self, index: int, value: float) -> None:
        draw: Any = self._symbols[index]
        self[index] = round(value) if draw.law.whole else value
        if draw.parent is not None:
            parent = -math.expm1(-value) if draw.mirrored else math.exp(min(-value, 700))
            self.move(draw.parent, parent)


class Walk:
    """`spread` is a factor on the size of the draws."""

    def __init__(self, tree: Tree, rng: Random, x: Any, spread: float) -> None:
        self._tree, self._random, self.x = tree, rng, x
        self.symbols, self.values = tree.symbols, _Values(tree.symbols, rng, spread)
        self.size = 1.0
        """The largest number that was summed, by which rounding is judged."""
        if type(tree.x) is SymbolicInput:
            self.values.update(enumerate(np.ravel(x).tolist()))

    def go_to(self, kink: Rows) -> None:
        """Just inside the first of these rows, and inside the others."""
        any(self._approach(kink, margin, moves_data=True, is_tight=True) for margin in (_MARGIN, 0))

    def route(self, visits: Counter[Leaf] | None) -> list[Leaf]:
        """With `visits`, it aims at the leaves that have had the fewest. Empty if in doubt."""
        route: list[Leaf] = []
        stage: Stage | None = self._tree.stages[0]
        while stage is not None:
            aim = self._aim(stage, visits) if visits is not None and stage.leaves else None
            leaf = self._descend(stage, aim)
            if leaf is None or leaf.repeat or leaf.cut is not None or leaf not in stage.leaves:
                return []
            route.append(leaf)
            stage = leaf.following
        return route

    def around(self, leaf: Leaf, repeat: Repeat) -> Walk | None:
        """A walk that takes the leaf's last pass, and is this one before it. None if in doubt."""
        other = Walk(self._tree, self._random, self.x, 1)
        earlier = (entry for entry in leaf.log[: repeat.n_logged] if type(entry) is int)
        other.values.update({i: self.values[i] for i in earlier})
        rows = leaf.path.constraints[repeat.n_constraints :]
        other._approach(rows, _MARGIN, moves_data=False)
        chances = (other.value(c.weights[c.outcome]) for c in leaf.path.choices.values())
        return other if other._holds(rows) and all(p > 0 for p in chances) else None

    def _aim(self, stage: Stage, visits: Counter[Leaf]) -> Leaf:
        def turn(leaf: Leaf) -> float:
            need = 2.5 * bool(leaf.unconfirmed) + 0.5 * leaf.has_new_code
            return visits[leaf] - need + self._random.random() / 2

        visits[aim := min(stage.leaves, key=turn)] += 1
        rows, is_alone = aim.path.constraints, len(self._tree.stages) == 1
        if aim.has_new_code and len(self.symbols.terms_in(*(r.form for r in rows))) <= _MOST_NESTED:
            with suppress(TooLarge):  # Only what is linear can be aimed at.
                rows = next(regions.cases(rows, (), self.symbols, self._is_a_kink), (rows,))[0]
        tries = ((_WIDE_MARGIN, False), (_MARGIN, False), (_MARGIN, is_alone))
        any(self._approach(rows, margin, moves_data=data) for margin, data in tries)
        return aim

    def _is_a_kink(self, index: int) -> bool:
        return bool(self.symbols.draws[index] and self.symbols.term(index, *KINKED))

    def _approach(
        self, rows: Sequence[Constraint], margin: float, *, moves_data: bool, is_tight: bool = False
    ) -> bool:
        """Move into a region, as far as it is linear. Says whether there is a way."""
        symbols, forms = self.symbols, [row.form for row in rows]
        free = {i for form in forms for i in form.terms if not symbols.term(i)}
        free = {i for i in free if moves_data or symbols.law(i)}
        for i in free:
            ends = zip((1, -1), symbols.ranges[i], strict=True)
            forms += [(symbol(i) - end) * sign for sign, end in ends if abs(end) < math.inf]
        demands = []
        for place, form in enumerate(forms):
            if not math.isfinite(value := self.value(form)):
                return False
            if terms := {i: a for i, a in form.terms.items() if i in free}:
                is_data_end = place >= len(rows) and not symbols.draws_in(form)
                # Real noise is never just on an edge, where rounding would choose the side.
                least = _MARGIN if symbols.draws_in(form) else 0
                room = max(margin, least) * max(map(abs, terms.values()))
                room = 0 if symbols.is_whole(form) or is_data_end else room
                demands.append(Demand(terms, mpq(float(room - value)), is_tight and not place))
        prices = dict.fromkeys(free, ONE)
        if (shift := regions.cheapest(demands, prices, prices)) is None:
            return False
        for i, step in shift.items():
            if symbols.law(i):
                self.values.move(i, self.values[i] + float(step))
            else:
                self.x, (low, high) = np.array(self.x), map(float, symbols.ranges[i])
                self.x.flat[i] = self.values[i] = min(max(self.values[i] + float(step), low), high)
        for i in [i for i in self.values if symbols.term(i)] if shift else ():
            del self.values[i]
        return True

    def _descend(self, stage: Stage, aim: Leaf | None) -> Leaf | None:
        node, taken = stage.root[0], list[int]()
        while type(node) is Node:
            if choices := [option.choice for option in node.options if option.choice]:
                weights = [max(self.value(c.weights[c.outcome]), 0) for c in choices]
                if not math.isfinite(sum(weights)) or not any(weights):
                    return None
                (i,) = self._random.choices(range(len(choices)), weights)
                if (
                    aim
                    and len(taken) < len(aim.decisions)
                    and aim.decisions[len(taken)] < len(choices)
                ):
                    i = aim.decisions[len(taken)]
                holding = [i] if weights[i] and self._holds(node.options[i].constraints) else []
            else:
                verdicts = [self._holds(option.constraints) for option in node.options]
                holding = [i for i, verdict in enumerate(verdicts) if verdict]
                if None not in verdicts and len(holding) != 1:
                    raise Untraceable("The paths that were listed do not cover each draw once.")
            if len(holding) != 1:
                return None
            taken += holding
            node = node.children[holding[0]]
        return node  # type: ignore[return-value]

    def _holds(self, rows: Sequence[Constraint]) -> bool | None:
        """None if rounding could decide."""
        verdict: bool | None = True
        for form, relation, _ in rows:
            value, symbols = self.value(form), self.symbols
            sizes = (abs(float(a) * self.values[i]) for i, a in form.terms.items())
            is_exact = symbols.is_whole(form) and (
                len(form.terms) == 1 or not symbols.terms_in(form)
            )
            size = max(*sizes, abs(float(form.constant)), 0)
            is_exact |= not size and all(symbols.term(i, *PIECEWISE) for i in form.terms)
            if not is_exact and not abs(value) > _NEAR * max(size, 1e-200):
                verdict = None
            elif value < 0 or (value == 0 and relation == ">"):
                return False
        return verdict

    def value(self, form: Affine) -> float:
        try:
            with np.errstate(all="ignore"):
                return self.symbols.value(form, self.values)
        except (ArithmeticError, ValueError):
            return math.nan

    def piece(self, piece: Piece) -> Piece:
        """With a number in the place of its form."""
        if type(form := piece.value) is not Affine:
            return piece
        value, self.size = self.value(form), max(self.size, self.size_of(form))
        return piece._replace(value=value if value == value else "NaN")

    def size_of(self, form: Affine) -> float:
        """That by which the rounding of one form is judged. Ask for its value first."""
        forms = form, *self.symbols.arguments_in(form)
        parts = (abs(float(a) * self.values.get(i, 0)) for f in forms for i, a in f.terms.items())
        return max(1.0, 1e-3 * max(filter(math.isfinite, parts), default=0))
