"""Fractions and forms as balls: intervals that hold the true value through every operation."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, reduce
from typing import Any

from flint import acb, arb, ctx
from gmpy2 import mpq

from dpaudit.tracing.record.path import Affine
from dpaudit.tracing.record.symbols import Symbols
from dpaudit.tracing.stops import Unsupported

PRECISIONS = (256, 512, 1024, 4096, 16384)
"""The bits with which a calculation is tried, until its ball is narrow."""
ACCURACY = 50
"""A ball is narrow once this many of its leading bits are right."""

_DEPTH = ContextVar("depth", default=72)

SMOOTH: dict[str, Callable[..., Any]] = {
    "exp": lambda x: x.exp(),
    "log": lambda x: x.log(),
    "sqrt": lambda x: x.sqrt(),
    "tanh": lambda x: x.tanh(),
    "arctan": lambda x: x.atan(),
    "erf": lambda x: x.erf(),
    "sin": lambda x: x.sin(),
    "cos": lambda x: x.cos(),
    "tan": lambda x: x.tan(),
    "product": lambda x, y: x * y,
    "reciprocal": lambda x: 1 / x,
}
_CLEAR_OF_CUTS: dict[str, Callable[[acb], bool]] = {
    "log": lambda x: x.real > 0 or not x.imag.contains(0),
    "sqrt": lambda x: x.real > 0 or not x.imag.contains(0),
    "arctan": lambda x: abs(x.imag) < 1 or not x.real.contains(0),
}


def precision(bits: int) -> Any:
    """A context in which balls are rounded to so many bits."""
    return ctx.workprec(bits)


def bits() -> int:
    return int(ctx.prec)


def depth() -> int:
    """Whatever is cut off from a law has a mass of about `2 ** -depth()`."""
    return _DEPTH.get()


def ball(number: Any) -> arb:
    """Of a fraction, a whole number or a float."""
    if type(number) is int or isinstance(number, float):
        return arb(number)
    return arb(int(number.numerator)) / int(number.denominator)


def fraction(point: arb) -> Any:
    """The midpoint of a ball."""
    mantissa, exponent = point.mid().man_exp()
    return int(mantissa) * mpq(2) ** int(exponent)


def exp(number: Any) -> arb:
    return _exp(number, ctx.prec)


@lru_cache(maxsize=1 << 14)
def _exp(number: Any, bits: int) -> arb:
    return ball(number).exp()


def around(size: arb) -> arb:
    """The numbers that are at most `size` from 0."""
    return size.union(-size)


def evaluated(form: Affine, symbols: Symbols, values: dict[int, Any]) -> Any:
    """A form of smooth terms, on real or complex balls. It adds the terms to `values`.

    A complex ball on which the form may not be analytic gives a ball that is not finite.
    """
    total = ball(form.constant)
    for i, a in form.terms.items():
        if i not in values:
            term: Any = symbols[i]
            arguments = [evaluated(argument, symbols, values) for argument in term.arguments]
            is_clear = type(arguments[0]) is acb and _CLEAR_OF_CUTS.get(term.function)
            is_cut = is_clear and not is_clear(arguments[0])
            values[i] = acb(arb.nan()) if is_cut else SMOOTH[term.function](*arguments)
        total = total + values[i] * ball(a)
    return total


def is_smooth(index: int, symbols: Symbols) -> bool:
    return bool(symbols.term(index, *SMOOTH)) and index not in symbols.wild


def value(form: Affine, symbols: Symbols) -> arb:
    """A ball that holds the value of a form in which no draws and no data are left."""
    if symbols.draws_in(form) or symbols.data_in(form):
        raise ValueError("The form depends on draws or data, so it has no single value.")
    for i in symbols.terms_in(form):
        if not is_smooth(i, symbols):
            term: Any = symbols[i]
            raise Unsupported("A value cannot be calculated.", (term.site, "may not be finite"))
    return narrowed(lambda: evaluated(form, symbols, {}))


def narrowed(calculate: Callable[[], arb]) -> arb:
    """Raise the precision until the ball is narrow, or that takes too much work."""
    best = None
    for bits in PRECISIONS:
        token = _DEPTH.set(bits // 4 + 8)
        try:
            with precision(bits):
                found = calculate()
        except Unsupported:
            if best is None:
                raise
            break
        finally:
            _DEPTH.reset(token)
        if best is None or not best.rad() <= found.rad():
            best = found
        if best.rel_accuracy_bits() >= ACCURACY:
            break
    assert best is not None
    return best


def product(factors: Any) -> arb:
    return reduce(arb.__mul__, factors, arb(1))
