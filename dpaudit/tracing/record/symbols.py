"""The symbols of a tree of paths: what each is, its range, and the algebra of terms.

Equal terms are one symbol, so that they cancel. Products and quotients of positive values are kept
as exponentials of linear forms, which makes a softmax the same term however it is spelt.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cmp_to_key
from typing import Any, overload

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from dpaudit.tracing.laws import Draw
from dpaudit.tracing.record.path import Affine, Datum, Symbol, Term
from dpaudit.tracing.sites import Site
from dpaudit.tracing.stops import Unsupported

Range = tuple[Any, Any]
"""Its ends are fractions, or infinite."""

ZERO, ONE, HALF = mpq(0), mpq(1), mpq(1, 2)
ALL: Range = (-math.inf, math.inf)
INDICATORS = ("above", "at least", "equal")
"""1 if the argument is above, at least or equal to 0, and else 0."""
ROUNDINGS = ("floor", "rint")
KINKED = ("max", "min", "abs")
PIECEWISE = (*INDICATORS, *ROUNDINGS, *KINKED, "where")

SLIP = mpq(1, 10**12)
"""The float 0.1 is not a tenth. So what misses an edge by this little, relatively, may meet it."""
FEW_FLAGS = 8
_PRECISE = gmpy2.context(precision=256)
_DOWN, _UP = (gmpy2.ieee(64) for _ in range(2))
_DOWN.round, _UP.round = gmpy2.RoundDown, gmpy2.RoundUp
_VAST, _STEEP = 2**31, ("exp", "reciprocal", "tan")
_LARGEST_EXPONENT = 100_000
RISING: dict[str, Callable[[Any], Any]] = {
    "exp": _PRECISE.exp,
    "log": _PRECISE.log,
    "sqrt": _PRECISE.sqrt,
    "tanh": _PRECISE.tanh,
    "arctan": _PRECISE.atan,
    "erf": _PRECISE.erf,
}
"""Rising functions of one argument, which must lie in their domain."""
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "above": lambda g: g > 0,
    "at least": lambda g: g >= 0,
    "equal": lambda g: g == 0,
    "max": max,
    "min": min,
    "where": lambda condition, one, other: one if condition else other,
    "product": np.multiply,
    "erf": math.erf,
}


def constant(value: Any) -> Affine:
    return Affine(mpq(value))


def symbol(index: int) -> Affine:
    return Affine(ZERO, {index: ONE})


def is_tame(number: Any) -> bool:
    """Whether a fraction can stand for it."""
    return bool(math.isfinite(number) and (number or math.copysign(1, number) > 0))


def on_floats(term: Term) -> Any:
    """The term's function."""
    return term.compute or _ON_FLOATS.get(term.function) or getattr(np, term.function)


def _rounded(function: str, value: Any) -> Any:
    return mpq(math.floor(value) if function == "floor" else round(value))


def nudged(value: Any, side: int) -> Any:
    """Just past the half or whole number that it nearly is, if that lies to this side of it."""
    gap = (round(2 * value) * HALF - value) * side
    return value + 2 * gap * side if 0 < gap < SLIP * max(abs(value), ONE) else value


class Symbols(Sequence[Symbol]):
    """Grows as a tree is explored. No entry ever changes."""

    def __init__(self) -> None:
        self._entries: list[Symbol] = []
        self._indices: dict[Hashable, int] = {}
        self._sizes: dict[int, Any] = {}
        self.ranges: list[Range] = []
        self.draws: list[frozenset[int]] = []
        """For each symbol, the draws that it is a function of;"""
        self.data: list[frozenset[int]] = []
        """and the entries of the input."""
        self.whole: set[int] = set()
        self.wild: set[int] = set()
        """Terms that may be NaN or infinite."""
        self.quotients: dict[Affine, tuple[Affine, Affine]] = {}
        """The dividend and the divisor that some forms were made of."""

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Symbol: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Symbol]: ...
    def __getitem__(self, index: Any) -> Any:
        return self._entries[index]

    def term(self, index: int, *functions: str) -> Term | None:
        """The symbol, if it is a term: of one of these functions, if any is given."""
        entry = self._entries[index]
        is_wanted = type(entry) is Term and (not functions or entry.function in functions)
        return entry if is_wanted else None  # type: ignore[return-value]

    def law(self, index: int) -> Any:
        """None, unless the symbol is a draw."""
        return entry.law if type(entry := self._entries[index]) is Draw else None

    def datum(self, low: Any, high: Any) -> int:
        ends = (mpq(low) if math.isfinite(low) else low, mpq(high) if math.isfinite(high) else high)
        return self._add(len(self), Datum(*ends), ends, (), (len(self),))

    def draw(self, key: Hashable, draw: Draw) -> int:
        """The same key and draw give the same symbol, on any path."""
        if (index := self._indices.get((key, draw))) is None:
            ends = tuple(mpq(end) if abs(end) < math.inf else end for end in draw.law.support)
            index = self._add((key, draw), draw, ends, (len(self),), (), draw.law.whole)
        return index

    def _add(
        self, key: Hashable, entry: Symbol, ends: Any, draws: Any, data: Any, whole: bool = False
    ) -> int:
        self._indices[key] = index = len(self)
        self._entries.append(entry)
        self.ranges.append(ends)
        self.draws.append(frozenset(draws))
        self.data.append(frozenset(data))
        self.whole.update([index] * whole)
        return index

    def _term(
        self,
        function: str,
        arguments: Sequence[Affine],
        site: Site,
        ends: Range,
        whole: bool = False,
    ) -> Affine:
        return self.opaque(Term(function, tuple(arguments), site), ends, whole)

    def opaque(self, term: Term, ends: Range | None = None, whole: bool = False) -> Affine:
        """A term as it stands. With no `ends`, it may be NaN."""
        if term.compute and term.function in (*PIECEWISE, *RISING, "reciprocal"):
            term = term._replace(function=f"np.{term.function}")  # No rule for that name holds.
        if (index := self._indices.get(key := (*term[:2], ends is None))) is None:
            draws, data = self.draws_in(*term.arguments), self.data_in(*term.arguments)
            index = self._add(key, term, ends or ALL, draws, data, whole)
            self.wild.update([index] * (ends is None))
        return symbol(index)

    def draws_in(self, *forms: Affine) -> frozenset[int]:
        return frozenset().union(*[self.draws[i] for form in forms for i in form.terms])

    def data_in(self, *forms: Affine) -> frozenset[int]:
        return frozenset().union(*[self.data[i] for form in forms for i in form.terms])

    def terms_in(self, *forms: Affine) -> list[int]:
        """The terms at any depth, each after those that it holds."""
        found, queue = set[int](), [i for form in forms for i in form.terms]
        for i in queue:
            if i not in found and (term := self.term(i)):
                found.add(i)
                queue += [j for argument in term.arguments for j in argument.terms]
        return sorted(found)

    def arguments_in(self, *forms: Affine) -> list[Affine]:
        """Those of the terms at any depth, the innermost first."""
        terms: list[Any] = [self[i] for i in self.terms_in(*forms)]
        return [argument for term in terms for argument in term.arguments]

    def flags_behind(self, form: Affine) -> list[int] | None:
        """The few indicators that a form is a function of; None if there is more to it."""
        flags, queue = [], list(form.terms)
        for i in queue:
            if self.term(i, *INDICATORS):
                flags.append(i)
            elif (term := self.term(i)) and term.compute is None:
                queue += {j for a in term.arguments for j in a.terms}.difference(queue)
            else:
                return None
            if len(flags) > FEW_FLAGS or len(queue) > 8 * FEW_FLAGS:
                return None
        return flags

    def range(self, form: Affine) -> Range:
        low = high = form.constant
        for i, a in form.terms.items():
            least, most = self.ranges[i] if a > 0 else self.ranges[i][::-1]
            low, high = low + a * least, high + a * most
            if type(low) is mpfr and type(high) is mpfr:
                break
        low = -math.inf if type(low) is mpfr else low
        high = math.inf if type(high) is mpfr else high
        if 0 < low < ONE and low < self.slip(form):
            low = -low
        if -ONE < high < 0 and -high < self.slip(form):
            high = -high
        return low, high

    def size(self, form: Affine) -> Any:
        """About the most that a form can be, if what has no bound is not vast."""
        for i in form.terms.keys() - self._sizes.keys():
            if (far := max(map(abs, self.ranges[i]))) == math.inf and not self.term(i, *_STEEP):
                far = max(map(self.size, term.arguments)) if (term := self.term(i)) else _VAST
            self._sizes[i] = far
        return abs(form.constant) + sum(abs(a) * self._sizes[i] for i, a in form.terms.items())

    def slip(self, form: Affine) -> Any:
        """How far the rounding of its numbers may move a form, at the ends of its symbols."""
        if form.constant or len(form.terms) < 2:
            return SLIP * abs(form.constant)
        ends = (a * end for i, a in form.terms.items() for end in self.ranges[i])
        return SLIP * min((abs(end) for end in ends if end and type(end) is mpq), default=ZERO)

    def _tight_range(self, form: Affine) -> Range:
        """By each argument of its one extreme: a total less the least is never negative."""
        extremes = [(i, term) for i in form.terms if (term := self.term(i, "max", "min"))]
        if len(extremes) != 1:
            return self.range(form)
        ((i, term),) = extremes
        pick = max if (term.function == "max") == (form.terms[i] > 0) else min
        lows, highs = zip(*(self.range(form.replaced({i: a})) for a in term.arguments), strict=True)
        return pick(lows), pick(highs)

    def is_whole(self, form: Affine) -> bool:
        """Whether it takes whole values only."""
        return form.constant.denominator == 1 and all(
            i in self.whole and a.denominator == 1 for i, a in form.terms.items()
        )

    def is_flag(self, form: Affine) -> bool:
        """Whether it is 0 or 1."""
        return self.is_whole(form) and 0 <= (ends := self.range(form))[0] <= ends[1] <= 1

    def is_atomless(self, form: Affine) -> bool:
        """Whether it holds a real draw on which none of its terms depends."""
        held = frozenset().union(*[self.draws[i] for i in form.terms if self.term(i)])
        return any(self.law(i) and i not in self.whole and i not in held for i in form.terms)

    def may_be_zero(self, form: Affine) -> bool:
        """With a chance above 0."""
        low, high = self.range(form)
        return bool(low <= 0 <= high) and not self.is_atomless(form)

    def is_positive(self, form: Affine) -> bool:
        return bool(self.exponentials(form)) or bool(self.range(form)[0] > 0)

    def make(self, function: str, arguments: Sequence[Affine], site: Site = ()) -> Affine:
        """A function of tame forms, in its simplest spelling."""
        first = arguments[0]
        if function in INDICATORS:
            return self._indicator(function, self.without_ones(first), site)
        if function in ("max", "min"):
            return self._extreme(function, arguments, site)
        if function == "where":
            if not first.terms or arguments[1] == arguments[2]:
                return arguments[1 if first.constant else 2]
            ends = _hull(map(self.range, arguments[1:]))
            return self._term(function, arguments, site, ends, all(map(self.is_whole, arguments)))
        if function == "product":
            return self._product(first, arguments[1], site)
        if function == "reciprocal":
            return self._reciprocal(first, site)
        low, high = self.range(first)
        if function == "abs":
            if low >= 0 or high <= 0:
                return first if low >= 0 else -first
            return self._term(
                function, [first], site, (ZERO, max(-low, high)), self.is_whole(first)
            )
        if function in ROUNDINGS:
            sides = zip((low, high), (-1, 1) if first.terms else (0, 0), strict=True)
            ends = tuple(
                _rounded(function, nudged(e, side)) if abs(e) < math.inf else e for e, side in sides
            )
            if self.is_whole(first) or ends[0] == ends[1]:
                return first if self.is_whole(first) else Affine(ends[0])
            return self._term(function, [first], site, ends, whole=True)
        if function == "log" and first.terms and self.exponentials(first):
            factor, exponent = self.as_exponential(first, site)
            return exponent + self.make("log", [Affine(factor)])
        return self._rising(function, first, site)

    def _indicator(self, function: str, form: Affine, site: Site) -> Affine:
        low, high = self._tight_range(form)
        if function == "equal":
            for flag, zero in ((form, 0), (-form, 0), (form + 1, 1), (-form + 1, 1)):
                if form.terms and self.is_flag(flag):
                    return flag if zero else -flag + 1
            if low > 0 or high < 0 or low == high or self.is_atomless(form):
                return constant(low == high == 0)
        elif low > 0 or high < 0 or (high == 0 if function == "above" else low == 0):
            return constant(low > 0 or (low == 0 and function == "at least"))
        return self._term(function, [form], site, (ZERO, ONE), whole=True)

    def _extreme(self, function: str, arguments: Sequence[Affine], site: Site) -> Affine:
        sign, pick = (1, max) if function == "max" else (-1, min)
        ranges: dict[Affine, Any] = {form: self.range(form)[::sign] for form in arguments}
        # One that can never pass the best of the worst cases plays no part.
        best = pick(ranges, key=ranges.__getitem__)
        left = [
            f for f, (_, far) in ranges.items() if f is best or sign * far > sign * ranges[best][0]
        ]
        if len(left) == 1:
            return best
        ends: Any = (ranges[best][0], pick(far for _, far in ranges.values()))[::sign]
        return self._term(function, left, site, ends, all(map(self.is_whole, left)))

    def _rising(self, function: str, form: Affine, site: Site) -> Affine:
        if not form.terms:
            if function == "exp" and abs(form.constant) > _LARGEST_EXPONENT:
                raise Unsupported("A weight is too far from 1 to calculate with.")
            if not gmpy2.is_finite(value := RISING[function](mpfr(form.constant, 256))):
                raise Unsupported(f"`{function}` is taken outside its domain.")
            return Affine(mpq(value))
        low, high = self.range(form)
        low = max(low, ZERO) if function in ("log", "sqrt") else low
        ends = _end(function, low, _DOWN), _end(function, max(high, low), _UP)
        if function == "exp":
            ends = ends[0], min([ends[1], *self._most_weights(form)])
        return self._term(function, [form], site, ends)

    def _weight(self, factor: Any, exponent: Affine, site: Site) -> Affine:
        return self._rising("exp", exponent, site).__mul__(factor)

    def _most_weights(self, exponent: Affine) -> Iterator[Any]:
        """A weight of a softmax is at most 1."""
        for j, power in exponent.terms.items():
            if power == -1 and (total := self.term(j, "log")):
                parts = self.exponentials(total.arguments[0])
                yield from (1 / a for a, g in parts if g - symbol(j) == exponent)

    def exponentials(self, form: Affine) -> list[tuple[Any, Affine]]:
        """Each factor and exponent, if the form is a sum of positive multiples of exponentials."""
        parts = [(form.constant, constant(0))] if form.constant else []
        for i, a in form.terms.items():
            if not (term := self.term(i, "exp")):
                return []
            parts.append((a, term.arguments[0]))
        return parts if all(a > 0 for a, _ in parts) else []

    def as_exponential(self, form: Affine, site: Site = ()) -> tuple[Any, Affine]:
        """`a` and `g` such that a positive form is `a * exp(g)`."""
        if not (parts := self.exponentials(form)):
            return ONE, self._rising("log", form, site)
        # Divided by one of its parts, a sum is the same term whatever factor all its parts share.
        factor, exponent = min(parts, key=cmp_to_key(_by_exponents))
        rest = [self._rising("exp", g - exponent, site) * (a / factor) for a, g in parts]
        if not (summed := sum(rest[1:], rest[0])).terms:
            return factor * summed.constant, exponent
        return factor, exponent + self._rising("log", summed, site)

    def as_sum_of_weights(self, form: Affine) -> Affine:
        """With its constant as a softmax's sum, so that 1 less some weights is the others."""
        for one in self._ones(form) if form.constant else ():
            rewritten: Affine = (one - 1) * form.constant + form
            if not rewritten.terms or self.exponentials(rewritten):
                return rewritten
        return form

    def without_ones(self, form: Affine) -> Affine:
        """With the sum of all weights of a softmax as 1."""
        for one in self._ones(form):
            i, a = next(iter(one.terms.items()))
            rewritten = form - (one - 1) * (form.terms.get(i, 0) / a)
            form = rewritten if rewritten.terms.keys().isdisjoint(one.terms) else form
        return form

    def _ones(self, form: Affine) -> Iterator[Affine]:
        """The sum of each softmax that the form holds a weight of."""
        exponents = (t.arguments[0] for i in form.terms if (t := self.term(i, "exp")))
        totals = {j for g in exponents for j, a in g.terms.items() if a == -1}
        for j in sorted(totals, reverse=True):
            if (total := self.term(j, "log")) and (parts := self.exponentials(total.arguments[0])):
                weights = (self._rising("exp", g - symbol(j), ()) * a for a, g in parts)
                yield sum(weights, constant(0))

    def _product(self, one: Affine, other: Affine, site: Site) -> Affine:
        for form, factor in ((one, other), (other, one)):
            if not factor.terms:
                return form.__mul__(factor.constant)
        for form, factor in ((one, other), (other, one)):
            if len(single := self.exponentials(factor)) == 1:
                b, h = single[0]
                if all(self.term(i, "exp") for i in form.terms):
                    own: Any = [(a, self[i]) for i, a in form.terms.items()]
                    parts = (self._weight(a * b, t.arguments[0] + h, site) for a, t in own)
                    return sum(parts, self._weight(b * form.constant, h, site))
        if not self.draws_in(one, other) and self.is_positive(one) and self.is_positive(other):
            (a, g), (b, h) = self.as_exponential(one, site), self.as_exponential(other, site)
            return self._weight(a * b, g + h, site)
        corners = [a * b if a and b else ZERO for a in self.range(one) for b in self.range(other)]
        ends = [float(e) if type(e) is mpfr else e for e in (min(corners), max(corners))]
        low = max(ends[0], ZERO) if one == other else ends[0]
        is_whole = self.is_whole(one) and self.is_whole(other)
        return self._term("product", [one, other], site, (low, ends[1]), is_whole)

    def _reciprocal(self, form: Affine, site: Site) -> Affine:
        if not form.terms:
            if not form.constant:
                raise Unsupported("The subject divides by zero.")
            return Affine(1 / form.constant)
        for sign in (1, -1):
            if self.is_positive(form * sign):
                factor, exponent = self.as_exponential(form * sign, site)
                return self._weight(sign / factor, -exponent, site)
        return self._term("reciprocal", [form], site, ALL)

    def substituted(self, form: Affine, values: dict[int, Affine], *, once: bool = False) -> Affine:
        """With `values` in the place of some symbols, within terms too. It adds to `values`.

        What a term becomes may have a value too, which is put in unless this is done `once`.
        """
        for i in [i for i in form.terms if i not in values and self.term(i)]:
            for j in self.terms_in(symbol(i)) if i not in values else ():
                if j not in values:
                    new = self._remade(j, values)
                    values[j] = new if once else new.replaced(values)
        return form.replaced(values)

    def _remade(self, index: int, values: Mapping[int, Affine]) -> Affine:
        term: Any = self[index]
        arguments = tuple(argument.replaced(values) for argument in term.arguments)
        if arguments == term.arguments:
            return symbol(index)
        if term.compute is None:
            return self.make(term.function, arguments, term.site)
        if not any(argument.terms for argument in arguments):
            with np.errstate(all="ignore"):
                value = float(term.compute(*(float(argument.constant) for argument in arguments)))
            if is_tame(value):
                return constant(value)
        ends = None if index in self.wild else self.ranges[index]
        return self.opaque(term._replace(arguments=arguments), ends, index in self.whole)

    def value(self, form: Affine, values: dict[int, float]) -> float:
        """In floats, given the data and the draws. It adds the terms to `values`."""
        unknown = [i for i in form.terms if i not in values and self.term(i)]
        for i in self.terms_in(*map(symbol, unknown)) if unknown else ():
            if i not in values:
                term: Any = self[i]
                given = [self.value(argument, values) for argument in term.arguments]
                if term.function in (*INDICATORS, *ROUNDINGS) and math.isfinite(given[0]):
                    given = [float(self._unrounded(term.arguments[0], values))]
                values[i] = float(on_floats(term)(*given))
        return float(form.constant) + sum(float(a) * values[i] for i, a in form.terms.items())

    def _unrounded(self, form: Affine, values: dict[int, float]) -> Any:
        """In floats, `5 / 3 - 5 / 3` and `y - max(y, z)` could miss the jump at 0."""
        total = form.constant
        for i, a in form.terms.items():
            contenders = term.arguments if (term := self.term(i, "max", "min")) else ()
            winner = next((g for g in contenders if self.value(g, values) == values[i]), None)
            total += a * (mpq(values[i]) if winner is None else self._unrounded(winner, values))
        return total


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _end(function: str, argument: Any, context: Any) -> Any:
    """A rising function's value as a short fraction, rounded the context's way; or infinite."""
    end = getattr(context, RISING[function].__name__)(mpfr(argument, 0, context))
    return mpq(end) if gmpy2.is_finite(end) else float(end)


def _by_exponents(one: tuple[Any, Affine], other: tuple[Any, Affine]) -> int:
    form = one[1] - other[1]
    leading = form.terms[min(form.terms)] if form.terms else form.constant
    return int(leading > 0) - int(leading < 0)
