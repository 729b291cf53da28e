"""Paths that differ in their coins alone, as one path whose chance is the sum of theirs.

Randomized response on a rounded value has two ways to each answer. The data may bring the chance of
either to 0, but not their sum. And the two signs of an exponential draw are one Laplace draw.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dpaudit.proof.needs import coin_rows, widths
from dpaudit.tracing.laws import EXPONENTIAL, LAPLACE, UNIFORM, Draw
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Choice, Constraint, Path, Piece
from dpaudit.tracing.record.symbols import ONE, ZERO, Symbols, constant, symbol
from dpaudit.tracing.record.tree import Leaf, Stage
from dpaudit.tracing.stops import Unsupported

_MOST_CASES = 64


class _Way(NamedTuple):
    """What a path asks of its noise, and what it gives. Sites are left out, so that ways match."""

    rows: regions.Rows
    output: tuple[Piece, ...]
    following: Stage | None

    @property
    def forms(self) -> list[Affine]:
        values = (piece.value for piece in self.output if type(piece.value) is Affine)
        return [*(row.form for row in self.rows), *values]

    def with_forms(self, forms: Sequence[Affine]) -> _Way:
        new = iter(forms)
        rows = tuple(Constraint(next(new), row.relation) for row in self.rows)
        output = (
            p._replace(value=next(new)) if type(p.value) is Affine else p for p in self.output
        )
        return _Way(rows, tuple(map(_plainest, output)), self.following)

    def substituted(self, index: int, value: Affine, symbols: Symbols) -> _Way:
        values = {index: value}
        return self.with_forms([symbols.substituted(f, values, once=True) for f in self.forms])


def _plainest(piece: Piece) -> Piece:
    is_number = type(piece.value) is Affine and not piece.value.terms
    return piece._replace(value=piece.value.constant) if is_number else piece


def pooled(leaves: Sequence[Leaf], symbols: Symbols, on_program: Callable[[], None]) -> list[Leaf]:
    """Leaves with the same law, together, as those of one stage; or these, if none are pooled."""
    if not all(_is_poolable(leaf, symbols) for leaf in leaves):
        return list(leaves)
    chances: dict[_Way, Affine] = defaultdict(lambda: constant(0))
    origins: dict[_Way, Leaf] = {}
    n_ways = 0
    try:
        for leaf in leaves:
            for way, chance in _ways(leaf, symbols, on_program):
                chances[way], origins[way], n_ways = chances[way] + chance, leaf, n_ways + 1
        for index in [i for i in range(len(symbols)) if symbols.law(i) == EXPONENTIAL]:
            on_program()
            _join_signs(index, chances, origins, symbols)
    except Unsupported:
        return list(leaves)

    def new_leaf(way: _Way) -> Leaf:
        old = origins[way].path
        sites = [c.site for c in old.choices.values()] + [row.site for row in old.constraints]
        site = sites[-1] if sites else ()
        rows = tuple(row._replace(site=site) for row in way.rows)
        choices = {0: Choice((chances[way],), 0, site)}
        return replace(origins[way], path=Path(symbols, rows, choices, way.output))

    return list(map(new_leaf, chances)) if len(chances) < n_ways else list(leaves)


def _is_poolable(leaf: Leaf, symbols: Symbols) -> bool:
    """Its coins must be apart from its noise, and its output must be all that a caller can tell."""
    weights = (choice.weights[choice.outcome] for choice in leaf.path.choices.values())
    is_whole = not leaf.hides_details and not leaf.repeat and leaf.cut is None
    return is_whole and not symbols.draws_in(*weights)


def _ways(
    leaf: Leaf, symbols: Symbols, on_program: Callable[[], None]
) -> Iterator[tuple[_Way, Affine]]:
    """The leaf for each fall of the coins that it has not looked at, with their chance."""

    def is_coin(index: int) -> bool:
        on_program()
        laws = set(map(symbols.law, symbols.draws[index]))
        return laws == {UNIFORM} and symbols.is_flag(symbol(index))

    path = leaf.path
    values = _Way((), path.output, None).forms
    cases = list(islice(regions.cases(path.constraints, values, symbols, is_coin), _MOST_CASES + 1))
    for rows, forms in cases if len(cases) <= _MOST_CASES else [(path.constraints, values)]:
        on_program()
        way = _Way(rows, path.output, leaf.following)
        way = way.with_forms([*(row.form for row in rows), *forms])
        factors = [choice.weights[choice.outcome] for choice in path.choices.values()]
        for u, own in coin_rows(way.rows, symbols).items():
            rest = way._replace(rows=tuple(row for row in way.rows if row not in own))
            if u in symbols.draws_in(*rest.forms):
                rest = _with_exponential(rest, u, own, symbols)
            if u not in symbols.draws_in(*rest.forms):
                least = symbols.make("min", widths(u, [row.form for row in own]))
                way, factors = rest, [*factors, symbols.make("max", [least, constant(0)])]
        chance = constant(1)
        for factor in factors:
            chance = symbols.make("product", [chance, factor])
        yield way, chance


def _with_exponential(way: _Way, u: int, own: Sequence[Constraint], symbols: Symbols) -> _Way:
    """With an exponential draw for `-log(w)`, if `w` goes from 0 to 1 where `own` lets `u` go."""
    logs = [i for i in symbols.terms_in(*way.forms) if symbols.term(i, "log")]
    logs = [i for i in logs if symbols[i].arguments[0].terms.keys() == {u}]  # type: ignore[union-attr]
    if len(logs) != 1 or any(row.form.terms.keys() != {u} for row in own):
        return way
    w: Affine = symbols[logs[0]].arguments[0]  # type: ignore[union-attr]
    low, high = regions.bounds(symbol(u), own, symbols)
    if low >= high or {w.constant + w.terms[u] * end for end in (low, high)} != {ZERO, ONE}:
        return way
    draw = symbols.draw(("log", u), Draw(EXPONENTIAL, symbols[u].site))  # type: ignore[union-attr]
    return way.substituted(logs[0], -symbol(draw), symbols)


def _join_signs(
    index: int, chances: dict[_Way, Affine], origins: dict[_Way, Leaf], symbols: Symbols
) -> None:
    """Two ways of one chance that mirror each other in an exponential draw become one."""
    laplace = symbols.draw(("sign", index), Draw(LAPLACE, symbols[index].site))  # type: ignore[union-attr]
    for way in [way for way in chances if index in symbols.draws_in(*way.forms)]:
        mirror = way.substituted(index, -symbol(index), symbols)
        if mirror != way and way in chances and chances.get(mirror) == chances[way]:
            both = way.substituted(index, symbol(laplace), symbols)
            chances[both] += chances.pop(way) + chances.pop(mirror)
            origins[both] = origins[way]
