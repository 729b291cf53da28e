"""Chances as intervals, and the chance of a region of the draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from flint import arb

from dpaudit.exact import ties
from dpaudit.exact.integrals import ball, chance
from dpaudit.exact.integrals.rewriting import plainer
from dpaudit.exact.integrals.work import spend
from dpaudit.tracing.laws import UNIFORM
from dpaudit.tracing.record.deciding import TIED
from dpaudit.tracing.record.path import Affine, Constraint
from dpaudit.tracing.record.regions import Rows
from dpaudit.tracing.record.symbols import ONE, Symbols
from dpaudit.tracing.stops import Unsupported

ROUNDING = ONE / 2**50
"""How far, relative to the numbers in it, a result in floats is taken to be from the real one."""
SMALLEST = 1e-300
"""A smaller chance is reported as lying between 0 and this."""
_MOST_KEPT, _AS_GOOD_AS_EQUAL = 200_000, 1 + 1e-6


class Chance:
    """An interval that holds a chance. Each end keeps its own precision, however small it is.

    >>> (Chance.of(0.5) * Chance.of(0.5) + Chance.of(0)).middle
    0.25
    """

    __slots__ = ("high", "low")

    def __init__(self, low: arb, high: arb) -> None:
        self.low, self.high = low.lower() if low > 0 else arb(0), high.upper()

    @staticmethod
    def of(number: arb | float) -> Chance:
        value = number if isinstance(number, arb) else ball(number)
        return Chance(value, value) if value.is_finite() else UNKNOWN

    def __add__(self, other: Chance) -> Chance:
        return Chance(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Chance) -> Chance:
        return Chance(self.low * other.low, self.high * other.high)

    def widened(self, by: arb) -> Chance:
        return Chance(self.low - by, self.high + by)

    @property
    def is_possible(self) -> bool:
        return bool(self.high > 0)

    @property
    def middle(self) -> float:
        return min(float((self.low + self.high) / 2), 1.0)

    @property
    def floats(self) -> tuple[float, float]:
        """The ends, rounded outward. The upper one is 0 only if the chance is."""
        low, high = math.nextafter(float(self.low), 0), math.nextafter(float(self.high), 2)
        return min(low, 1.0) * (low >= SMALLEST), min(max(high, SMALLEST), 1.0) * self.is_possible

    @property
    def logs(self) -> tuple[float, float]:
        low = float(self.low.log().lower()) if self.low > 0 else -math.inf
        return low, float(self.high.log().upper()) if self.is_possible else -math.inf


NEVER, ALWAYS, UNKNOWN = Chance(arb(0), arb(0)), Chance(arb(1), arb(1)), Chance(arb(0), arb(1))


def total(chances: Iterable[Chance]) -> Chance:
    return sum(chances, NEVER)


class Region(NamedTuple):
    """Constraints on the draws; and the weights of choices, where those depend on the draws."""

    rows: Rows = ()
    factors: tuple[Affine, ...] = ()

    def within(self, rows: Iterable[Constraint]) -> Region:
        return Region((*self.rows, *rows), self.factors)


class Integrals:
    """The chances of regions of one set of symbols. None is calculated twice."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.stop: Unsupported | None = None
        """Why some region's chance is unknown."""
        self.watch: Callable[[], object] = lambda: None
        """Is called before each new integral, and may raise to end the work."""
        self._known: dict[Hashable, Chance] = {}

    def of(self, region: Region, side: int = 0, size: int = 1) -> Chance:
        """With a `side`, its edges move in (-1) or out (1) by what rounding could do to them.

        Their constants are taken for sums, in floats, of numbers whose sizes add up to `size`.
        """
        if not region.rows and not region.factors:
            return ALWAYS
        spend(0.5 + len(region.rows) / 8)
        key = frozenset(row[:2] for row in region.rows), region.factors, side, side and size
        if (found := self._known.get(key)) is None:
            self.watch()
            try:
                if not side and self.may_tie(region):
                    found = Chance(self.of(region, -1).low, self.of(region, 1).high)
                    if found.high > found.low * _AS_GOOD_AS_EQUAL:
                        self.stop = self.stop or Unsupported(TIED)
                else:
                    rows = self._moved(region, side, size) if side else region.rows
                    found = Chance.of(chance(rows, self.symbols, factors=region.factors))
            except Unsupported as stop:
                found, self.stop = UNKNOWN, self.stop or stop
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            self._known[key] = found
        return found

    def may_tie(self, region: Region, values: Iterable[Affine] = ()) -> bool:
        edges = [row.form for row in region.rows]
        return ties.may_tie(edges, [*region.factors, *values], self.symbols)

    def _moved(self, region: Region, side: int, size: int) -> Rows:
        """A constraint that atoms meet exactly or miss clearly stays where it is."""
        symbols, rows = self.symbols, list[Constraint]()
        forms = [*(row.form for row in region.rows), *region.factors]
        if term := ties.unclear_jump(forms, symbols, size):
            raise Unsupported(TIED, (term.site, "compares or rounds noise"))
        for row in region.rows:
            form, relation, site = row
            if relation != "==" and symbols.is_atomless(form):
                is_coin = all(symbols.law(i) is UNIFORM for i in form.terms)
                reach = max(map(abs, form.terms.values())) * (1 if is_coin else size)
                room = ROUNDING * (abs(form.constant) + reach)
            elif room := ties.slip(form, symbols, size):
                form = plainer(row, symbols).form  # With its edge moved, it would get no plainer.
                room = ties.slip(form, symbols, size)
            if relation == "==" and room:
                rows += [Constraint(own + side * room, ">=", site) for own in (form, -form)]
            else:
                rows.append(Constraint(form + side * room, relation, site))
        return tuple(rows)
