"""The table of rules by which an exact run turns a ufunc of symbols into terms.

A function that has no rule, or an argument outside its domain, gives a wild term: one that may be
NaN, and that is known only as some function of its arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from dpaudit.tracing.record.path import Affine, Term
from dpaudit.tracing.record.symbols import HALF, ONE, RISING, Symbols, constant
from dpaudit.tracing.sites import Site

_LARGEST_POWER = 4


class OutsideDomain(Exception):
    """The function is defined only where `form` is above 0, at least 0, or not 0."""

    def __init__(self, form: Affine, needs: str) -> None:
        self.form, self.needs = form, needs


class Terms:
    """Each method is named after a ufunc, and takes tame forms. It may return None for no rule."""

    def __init__(self, symbols: Symbols, site: Site, known: Callable[[Affine, str], bool]) -> None:
        self._symbols, self._site, self._known = symbols, site, known

    def rule(self, name: str) -> Callable[..., Affine | None] | None:
        name = _SAME.get(name, name)
        if name in RISING and name not in ("log", "sqrt"):
            return lambda form: self._make(name, form)
        return None if name.startswith("_") or name == "rule" else getattr(self, name, None)

    def _make(self, function: str, *arguments: Affine) -> Affine:
        return self._symbols.make(function, arguments, self._site)

    def _require(self, form: Affine, needs: str) -> None:
        symbols = self._symbols
        is_met = symbols.is_positive(form) or (needs == "at least" and symbols.range(form)[0] >= 0)
        if needs == "not zero":
            is_met = is_met or symbols.is_positive(-form) or symbols.is_atomless(form)
        elif needs == "above" and not is_met:
            is_met = symbols.range(form)[0] >= 0 and self._is_never_zero(form)
        if not is_met and not self._known(form, needs):
            raise OutsideDomain(form, needs)

    def _is_never_zero(self, form: Affine) -> bool:
        """Of a form that may also be a constant plus a multiple of `abs` of an atomless one."""
        terms = [self._symbols.term(i, "abs") for i in form.terms]
        inner = terms[0].arguments[0] if len(terms) == 1 and terms[0] else form
        return self._symbols.is_atomless(inner)

    def greater(self, one: Affine, other: Affine) -> Affine:
        return self._make("above", one - other)

    def greater_equal(self, one: Affine, other: Affine) -> Affine:
        return self._make("at least", one - other)

    def less(self, one: Affine, other: Affine) -> Affine:
        return self.greater(other, one)

    def less_equal(self, one: Affine, other: Affine) -> Affine:
        return self.greater_equal(other, one)

    def equal(self, one: Affine, other: Affine) -> Affine:
        return self._make("equal", one - other)

    def not_equal(self, one: Affine, other: Affine) -> Affine:
        return -self.equal(one, other) + 1

    def _flag(self, form: Affine) -> Affine:
        return self.not_equal(form, constant(0))

    def logical_not(self, form: Affine) -> Affine:
        return -self._flag(form) + 1

    def logical_and(self, one: Affine, other: Affine) -> Affine:
        return self._make("min", self._flag(one), self._flag(other))

    def logical_or(self, one: Affine, other: Affine) -> Affine:
        return self._make("max", self._flag(one), self._flag(other))

    def logical_xor(self, one: Affine, other: Affine) -> Affine:
        return self._make("abs", self._flag(one) - self._flag(other))

    def where(self, condition: Affine, one: Affine, other: Affine) -> Affine:
        return self._make("where", self._flag(condition), one, other)

    def maximum(self, *forms: Affine) -> Affine:
        return self._make("max", *forms)

    def minimum(self, *forms: Affine) -> Affine:
        return self._make("min", *forms)

    def absolute(self, form: Affine) -> Affine:
        return self._make("abs", form)

    def sign(self, form: Affine) -> Affine:
        if self._symbols.is_atomless(form):
            return self._make("above", form) * 2 - 1
        return self._make("above", form) - self._make("above", -form)

    def copysign(self, size: Affine, sign: Affine) -> Affine | None:
        if self._make("equal", sign) != constant(0):
            return None  # The sign of a zero is not kept.
        return self.where(self._make("above", sign), self.absolute(size), -self.absolute(size))

    def floor(self, form: Affine) -> Affine:
        return self._make("floor", form)

    def ceil(self, form: Affine) -> Affine:
        return -self.floor(-form)

    def trunc(self, form: Affine) -> Affine:
        return self.where(self._make("at least", form), self.floor(form), self.ceil(form))

    def rint(self, form: Affine) -> Affine:
        return self._make("rint", form)

    def multiply(self, one: Affine, other: Affine) -> Affine:
        return self._make("product", one, other)

    def square(self, form: Affine) -> Affine:
        return self.multiply(form, form)

    def reciprocal(self, form: Affine) -> Affine:
        return self.divide(constant(1), form)

    def divide(self, one: Affine, other: Affine) -> Affine:
        self._require(other, "not zero")
        quotient = self.multiply(one, self._make("reciprocal", other))
        self._symbols.quotients[quotient] = one, other
        return quotient

    def floor_divide(self, one: Affine, other: Affine) -> Affine:
        return self.floor(self.divide(one, other))

    def remainder(self, one: Affine, other: Affine) -> Affine | None:
        if other.terms or other.constant <= 0:
            return None
        rest = one - self.floor_divide(one, other) * other.constant
        top = other - int(self._symbols.is_whole(one) and self._symbols.is_whole(other))
        return self.minimum(self.maximum(rest, constant(0)), top)  # which gives it a range

    def sqrt(self, form: Affine) -> Affine:
        self._require(form, "at least")
        return self._make("sqrt", form)

    def log(self, form: Affine) -> Affine:
        self._require(form := self._symbols.as_sum_of_weights(form), "above")
        return self._make("log", form)

    def log1p(self, form: Affine) -> Affine:
        return self.log(form + 1)

    def log2(self, form: Affine) -> Affine:
        return self.multiply(self.log(form), self._make("reciprocal", self.log(constant(2))))

    def log10(self, form: Affine) -> Affine:
        return self.multiply(self.log(form), self._make("reciprocal", self.log(constant(10))))

    def expm1(self, form: Affine) -> Affine:
        return self._make("exp", form) - 1

    def exp2(self, form: Affine) -> Affine:
        return self._make("exp", self.multiply(form, self.log(constant(2))))

    def logaddexp(self, one: Affine, other: Affine) -> Affine:
        return self.log(self._make("exp", one) + self._make("exp", other))

    def expit(self, form: Affine) -> Affine:
        return self.divide(constant(1), self._make("exp", -form) + 1)

    def logit(self, form: Affine) -> Affine:
        return self.log(form) - self.log(-form + 1)

    def power(self, base: Affine, exponent: Affine) -> Affine | None:
        power: Any = None if exponent.terms else exponent.constant
        if power in range(1, _LARGEST_POWER + 1):
            return base if power == 1 else self.multiply(base, self.power(base, exponent - 1))  # type: ignore[arg-type]
        if power == HALF and self._symbols.range(base)[0] >= 0:
            return self.sqrt(base)
        if not base.terms and base.constant > 0:
            return self._make("exp", exponent * self.log(base).constant)
        if self._symbols.is_positive(base) and not self._symbols.is_whole(base):
            return self._make("exp", self.multiply(self.log(base), exponent))
        return None

    def _bounded(self, name: str, form: Affine) -> Affine:
        return self._symbols.opaque(
            Term(name, (form,), self._site, getattr(math, name)), (-ONE, ONE)
        )

    def sin(self, form: Affine) -> Affine:
        return self._bounded("sin", form)

    def cos(self, form: Affine) -> Affine:
        return self._bounded("cos", form)

    def tan(self, form: Affine) -> Affine:
        ends = (-math.inf, math.inf)
        return self._symbols.opaque(Term("tan", (form,), self._site, math.tan), ends)

    def _is_a_float(self, form: Affine) -> bool:
        """Whether no term of it can overflow, so that it is finite in floats as well."""
        growing = ("exp", "product", "reciprocal")
        terms = (i for i in self._symbols.terms_in(form) if self._symbols.term(i, *growing))
        sizes = (abs(end) for i in terms for end in self._symbols.ranges[i])
        return all(size < 1e100 for size in (*sizes, *map(abs, form.terms.values())))

    def isfinite(self, form: Affine) -> Affine | None:
        return constant(1) if self._is_a_float(form) else None

    def isnan(self, form: Affine) -> Affine | None:
        return constant(0) if self._is_a_float(form) else None


_SAME = {
    "fabs": "absolute",
    "float_power": "power",
    "fmax": "maximum",
    "fmin": "minimum",
    "isinf": "isnan",
    "true_divide": "divide",
}
