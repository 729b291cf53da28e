"""Sets of linear constraints in exact arithmetic: the nearest point, emptiness, and cases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from dpaudit.tracing.laws import UNIFORM
from dpaudit.tracing.record.path import Affine, Constraint, Relation
from dpaudit.tracing.record.symbols import (
    HALF,
    INDICATORS,
    ONE,
    PIECEWISE,
    ROUNDINGS,
    SLIP,
    ZERO,
    Range,
    Symbols,
    constant,
    symbol,
)
from dpaudit.tracing.sites import Site
from dpaudit.tracing.stops import TooLarge

MOST_VALUES = 4096
"""No whole number of more values than this is listed."""
_SHORT, _LONGEST_EXACT = 1_000, 2**32
"""Denominators: of a fraction that a float is taken to mean, and of one that is no such float."""
_NEAR = ONE / 10**9
"""A sum that has been decided may be this far from an edge by rounding alone."""

Rows = tuple[Constraint, ...]
_Item = TypeVar("_Item")


class Demand(NamedTuple):
    """`terms . shift` must be at least `gap`, or exactly that."""

    terms: Mapping[int, Any]
    gap: Any
    exact: bool = False


def cheapest(
    demands: Sequence[Demand], up: Mapping[int, Any], down: Mapping[int, Any]
) -> dict[int, Any] | None:
    """The shift of least price that meets the demands, by the dual simplex method; or None.

    `up` and `down` hold the price of a step for the symbols that can move that way.
    Whoever relies on the result checks it.

    >>> cheapest([Demand({0: ONE, 1: -ONE}, 2 * ONE)], {0: 3 * ONE}, {1: ONE})
    {1: mpq(-2,1)}
    """
    prices = {2 * i: price for i, price in up.items()} | {2 * i + 1: p for i, p in down.items()}
    table: dict[int, list[Any]] = {}  # Each basic variable is a constant plus a sum of the others.
    for terms, gap, exact in demands:
        row = {2 * i + back: -a if back else a for i, a in terms.items() for back in (0, 1)}
        row = {j: a for j, a in row.items() if j in prices}
        table[~len(table)] = [-gap, row]
        if exact:
            table[~len(table)] = [gap, {j: -a for j, a in row.items()}]
    objective = [ZERO, prices]
    while (leaving := min((j for j, (c, _) in table.items() if c < 0), default=None)) is not None:
        value, row = table.pop(leaving)
        ratios = [(prices.get(j, 0) / a, j) for j, a in row.items() if a > 0]
        if not ratios:
            return None
        pivot = row.pop(entering := min(ratios)[1])
        solved = {j: -a / pivot for j, a in row.items()} | {leaving: 1 / pivot}
        for entry in (*table.values(), objective):
            if factor := (other := entry[1]).pop(entering, 0):
                entry[0] -= factor * value / pivot
                for j, a in solved.items():
                    if total := other.get(j, 0) + factor * a:
                        other[j] = total
                    else:
                        del other[j]
        table[entering] = [-value / pivot, solved]
    shift: dict[int, Any] = defaultdict(int)
    for j, (value, _) in table.items():
        if j >= 0:
            shift[j // 2] += -value if j % 2 else value
    return {i: d for i, d in shift.items() if d}


def groups(
    items: Sequence[_Item], keys: Callable[[_Item], Iterable[Hashable]]
) -> list[list[_Item]]:
    """The items, in groups that share no key."""
    holders, keyed = defaultdict(list), [list(keys(item)) for item in items]
    for place, own in enumerate(keyed):
        for key in own:
            holders[key].append(place)
    found, done = [], set[int]()
    for start in range(len(items)):
        queue = [] if start in done else [start]
        done.add(start)
        for place in queue:
            for key in keyed[place]:
                queue += (new := [other for other in holders.pop(key, ()) if other not in done])
                done.update(new)
        found += [[items[place] for place in sorted(queue)]] if queue else []
    return found


def holds(row: Constraint) -> bool:
    """Of a constraint that has no symbols."""
    value = row.form.constant
    return bool(
        value > 0 if row.relation == ">" else value >= 0 if row.relation == ">=" else not value
    )


def is_empty(rows: Iterable[Constraint], symbols: Symbols) -> bool:
    """Whether the constraints have no chance on any input. If in doubt, False.

    Each term counts as free within its range. True rests on weights that sum the constraints to a
    contradiction, which are checked here.
    """
    sides: list[tuple[Affine, bool]] = []
    with_atoms: list[Affine] = []
    for form, relation, _ in rows:
        forms = [form, -form] if relation == "==" else [form]
        is_atomless = symbols.is_atomless(form)
        sides += [(f, relation == ">" or (is_atomless and relation != "==")) for f in forms]
        with_atoms += [] if is_atomless else forms
    return _is_empty(sides, symbols) and not _nearly_meet(with_atoms, symbols)


def _nearly_meet(forms: Sequence[Affine], symbols: Symbols) -> bool:
    """Whether only the rounding of a float keeps them from all being at least 0."""
    if not any(map(_is_rounded, forms)):
        return False
    loose = [(form + symbols.slip(form), False) for form in forms]
    return not _is_empty(loose, symbols) and _is_empty([(form, False) for form in forms], symbols)


def _is_rounded(form: Affine) -> bool:
    """Whether it has a number of so many digits that it may stand for another."""
    return any(a.denominator > _LONGEST_EXACT for a in (form.constant, *form.terms.values()))


def nearly_ties(form: Affine, symbols: Symbols, step: Any = ZERO) -> bool:
    """Whether only a float's rounding keeps a sum of whole symbols off 0, or off each `step`."""
    if not form.terms:
        gap = min(form.constant % step, -form.constant % step) if step else abs(form.constant)
        return bool(0 < gap < _NEAR)
    if not symbols.whole.issuperset(form.terms):
        return False
    factors = [*form.terms.values(), *[step] * bool(step)]
    least = min(map(abs, factors))
    numbers = [a / least for a in (form.constant, *factors)]
    if all(a.denominator <= _LONGEST_EXACT for a in numbers):
        return False
    short = [Fraction(float(a)).limit_denominator(_SHORT) for a in numbers]
    is_near = all(abs(a - b) < SLIP * max(abs(a), ONE) for a, b in zip(numbers, short, strict=True))
    return is_near and math.lcm(*(a.denominator for a in short[1:])) % short[0].denominator == 0


def _is_empty(sides: list[tuple[Affine, bool]], symbols: Symbols) -> bool:
    sides = _peeled(sides, symbols)
    # Symbols that enter all constraints alike, as the losses of a total do, count as one.
    alike: dict[Hashable, dict[int, Any]] = defaultdict(dict)
    for i, column in _columns(sides).items():
        lead = next(iter(column.values()))
        alike[tuple((place, a / lead) for place, a in column.items())][i] = lead
    ranges = {}
    for leads in alike.values():
        first, lead = next(iter(leads.items()))
        ranges[first] = symbols.range(Affine(ZERO, leads) * (1 / lead))
    sides = [(form.only(ranges.__contains__), is_strict) for form, is_strict in sides]
    for i, (low, high) in ranges.items():
        sides += [(symbol(i) - low, False)] if low > -math.inf else []
        sides += [(-symbol(i) + high, False)] if high < math.inf else []
    return any(map(_is_contradictory, groups(sides, lambda side: side[0].terms)))


def _peeled(sides: list[tuple[Affine, bool]], symbols: Symbols) -> list[tuple[Affine, bool]]:
    """A symbol that helps every constraint in one direction goes to the end of its range."""
    while True:
        rising = {i for form, _ in sides for i, a in form.terms.items() if a > 0}
        falling = {i for form, _ in sides for i, a in form.terms.items() if a < 0}
        ends = {i: symbols.ranges[i][i in rising] for i in rising ^ falling}
        if not ends:
            return sides
        endless = {i for i, end in ends.items() if type(end) is float}
        if endless:
            sides = [side for side in sides if endless.isdisjoint(side[0].terms)]
        else:
            values = {i: Affine(end) for i, end in ends.items()}
            sides = [(form.replaced(values), is_strict) for form, is_strict in sides]


def _columns(sides: list[tuple[Affine, bool]]) -> dict[int, dict[int, Any]]:
    columns: dict[int, dict[int, Any]] = defaultdict(dict)
    for place, (form, _) in enumerate(sides):
        for i, a in form.terms.items():
            columns[i][place] = a
    return columns


def _is_contradictory(sides: list[tuple[Affine, bool]]) -> bool:
    deficits = {place: -form.constant for place, (form, _) in enumerate(sides) if form.constant}
    weighed = {place: ONE * strict - form.constant for place, (form, strict) in enumerate(sides)}
    demands = [Demand(column, ZERO, exact=True) for column in _columns(sides).values()]
    demands += [Demand(deficits, ZERO), Demand({p: a for p, a in weighed.items() if a}, ONE)]
    weights = cheapest(demands, dict.fromkeys(range(len(sides)), ONE), {})
    if not weights or min(weights.values()) <= 0:
        return False
    summed = sum((sides[place][0] * weight for place, weight in weights.items()), constant(0))
    is_strict = any(sides[place][1] for place in weights)
    return not summed.terms and bool(summed.constant < 0 or (is_strict and summed.constant == 0))


def implies(rows: Sequence[Constraint], row: Constraint, symbols: Symbols) -> bool:
    """Whether `row` holds wherever the others do."""
    return all(is_empty((*rows, other), symbols) for other in negation(row, symbols))


def negation(row: Constraint, symbols: Symbols) -> Rows:
    """The constraints of which one holds if `row` does not."""
    form, relation, site = row
    if relation == "==":
        return stated(form, ">", symbols, site), stated(-form, ">", symbols, site)
    return (stated(-form, ">=" if relation == ">" else ">", symbols, site),)


def stated(form: Affine, relation: Relation, symbols: Symbols, site: Site = ()) -> Constraint:
    """A constraint in its plainest spelling. On whole numbers it is never strict."""
    if relation == "==" or not form.terms:
        return Constraint(form, relation, site)
    if not (form := symbols.without_ones(_as_coin(_as_race(form, symbols), symbols))).terms:
        return Constraint(form, relation, site)
    if all(i in symbols.whole for i in form.terms):
        scaled = form * (1 / min(map(abs, form.terms.values())))
        if symbols.is_whole(whole := scaled - scaled.constant):
            least = (
                math.floor(-scaled.constant) + 1 if relation == ">" else math.ceil(-scaled.constant)
            )
            form, relation = whole - int(least), ">="
    (i, a), *others = form.terms.items()
    if not others and (term := symbols.term(i, *ROUNDINGS)):
        value = -form.constant / a
        edge = _cell(term.function, term.arguments[0], value, symbols, site)[int(a < 0)]
        return edge
    return Constraint(form, relation, site)


def _as_race(form: Affine, symbols: Symbols) -> Affine:
    """`a * exp(g) - b * exp(h)` of noisy exponents, as `g - h + log(a / b)`, of the same sign."""
    parts = [(a, term) for i, a in form.terms.items() if (term := symbols.term(i, "exp"))]
    if form.constant or len(form.terms) != 2 or len(parts) != 2 or not symbols.draws_in(form):
        return form
    (b, falling), (a, rising) = sorted(parts, key=lambda part: part[0])
    if not b < 0 < a:
        return form
    return rising.arguments[0] - falling.arguments[0] + symbols.make("log", [Affine(a / -b)])


def _as_coin(form: Affine, symbols: Symbols) -> Affine:
    """`weight - u * total` as `weight / total - u`, which has the same sign."""
    for index, a in form.terms.items():
        factors = term.arguments if (term := symbols.term(index, "product")) else ()
        for u, total in (factors, factors[::-1]) if factors else ():
            is_coin = [*map(symbols.law, u.terms)] == [UNIFORM]
            if is_coin and not symbols.draws_in(total) and symbols.is_positive(total):
                rest, inverse = form - symbol(index) * a, symbols.make("reciprocal", [total])
                if not symbols.draws_in(rest):
                    return u * a + symbols.make("product", [rest, inverse])  # type: ignore[no-any-return]
    return form


def _cell(function: str, form: Affine, value: Any, symbols: Symbols, site: Site) -> Rows:
    """Where a form rounds to this value or more, and where to this or less."""
    if function == "floor":
        ends: Any = ((form - value, ">="), (-form + (value + 1), ">"))
    else:
        relation = ">" if value % 2 else ">="  # A tie goes to the even number.
        ends = ((form - (value - HALF), relation), (-form + (value + HALF), relation))
    return tuple(stated(end, relation, symbols, site) for end, relation in ends)


def equal_to(form: Affine, value: Any, symbols: Symbols, site: Site = ()) -> Rows:
    """Where a form has this value."""
    return tuple(stated(side, ">=", symbols, site) for side in (form - value, -form + value))


def bounds(form: Affine, rows: Iterable[Constraint], symbols: Symbols) -> Range:
    """The range of a form, narrowed by the constraints on just that sum of symbols."""
    low, high = symbols.range(form)
    first, a = next(iter(form.terms.items()))
    for other, _, _ in rows:
        factor = other.terms.get(first, 0) / a
        if factor and not (rest := other * (1 / factor) - form).terms:
            low, high = (
                (max(low, -rest.constant), high) if factor > 0 else (low, min(high, -rest.constant))
            )
    return low, high


def values_between(low: Any, high: Any, site: Site) -> range:
    if high - low > MOST_VALUES:
        note = f"needs a plain whole number, which could be any of over {MOST_VALUES:,}"
        raise TooLarge("A symbol has too many values to list.", (site, note))
    return range(math.ceil(low), math.floor(high) + 1)


def ranked(
    forms: Sequence[Affine], pivot: int, before: Iterable[int], symbols: Symbols, site: Site
) -> Rows:
    """Where just the forms `before` come before the pivot; among equals the earlier comes first."""
    earlier = set(before)
    pairs = ((i, pivot) if i in earlier else (pivot, i) for i in range(len(forms)) if i != pivot)
    return tuple(
        stated(forms[high] - forms[low], ">" if high < low else ">=", symbols, site)
        for low, high in pairs
    )


def pieces(index: int, rows: Sequence[Constraint], symbols: Symbols) -> list[tuple[Rows, Affine]]:
    """The regions in which a piecewise term is linear in its arguments, and its value in each."""
    term: Any = symbols[index]
    function, forms, first, site = term.function, term.arguments, term.arguments[0], term.site

    def side(form: Affine, relation: Relation) -> Rows:
        return (stated(form, relation, symbols, site),)

    if function in ("max", "min"):
        signed = [-form for form in forms] if function == "max" else forms
        return [(ranked(signed, i, (), symbols, site), form) for i, form in enumerate(forms)]
    if function in ROUNDINGS:
        low, high = bounds(first, rows, symbols)
        values = values_between(low - 1, high + 1, site)
        return [(_cell(function, first, v, symbols, site), constant(v)) for v in values]
    if function == "equal":
        sides = [(side(form, ">"), constant(0)) for form in (first, -first)]
        return [(equal_to(first, 0, symbols, site), constant(1)), *sides]
    outcomes = {"abs": (first, -first), "where": forms[1:]}.get(
        function, (constant(1), constant(0))
    )
    if function in ("at least", "abs"):
        return list(zip((side(first, ">="), side(-first, ">")), outcomes, strict=True))
    return list(zip((side(first, ">"), side(-first, ">=")), outcomes, strict=True))


def restated(
    rows: Iterable[Constraint], values: dict[int, Affine], symbols: Symbols
) -> Rows | None:
    """With `values` for some symbols, and without what then always holds. None if one fails."""
    new = [
        stated(symbols.substituted(f, values), relation, symbols, site)
        for f, relation, site in rows
    ]
    if not all(row.form.terms or holds(row) for row in new):
        return None
    return tuple(row for row in new if row.form.terms)


def cases(
    rows: Rows,
    forms: Sequence[Affine],
    symbols: Symbols,
    splits: Callable[[int], bool] = lambda index: True,
) -> Iterator[tuple[Rows, tuple[Affine, ...]]]:
    """Split a region until no piecewise term is left in it, nor in the forms, that `splits`."""
    stack = [(rows, tuple(forms))]
    while stack:
        rows, forms = stack.pop()
        terms = symbols.terms_in(*(row.form for row in rows), *forms)
        index = next((i for i in terms if symbols.term(i, *PIECEWISE) and splits(i)), None)
        if index is None:
            yield rows, forms
            continue
        for more, value in pieces(index, rows, symbols):
            values = {index: value}
            if not is_empty((*rows, *more), symbols):
                new = restated((*rows, *more), values, symbols)
                if new is not None and not is_empty(new, symbols):
                    stack.append((new, tuple(symbols.substituted(f, values) for f in forms)))


def is_discrete(form: Affine, symbols: Symbols) -> bool:
    """Whether the form takes only separate values, so that they might be listed."""
    return all(
        i in symbols.whole
        or (
            (term := symbols.term(i)) is not None
            and term.function not in INDICATORS
            and term.compute is None
            and all(is_discrete(argument, symbols) for argument in term.arguments)
        )
        for i in form.terms
    )
