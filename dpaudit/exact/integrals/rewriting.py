"""Rules that give a non-linear constraint a spelling in which it is easier to integrate."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import permutations
from typing import Any

from gmpy2 import mpq

from dpaudit.exact.integrals.balls import is_smooth
from dpaudit.tracing.record.path import Affine, Constraint, Term
from dpaudit.tracing.record.regions import Rows
from dpaudit.tracing.record.symbols import RISING, Symbols, symbol
from dpaudit.tracing.record.terms import Terms
from dpaudit.tracing.stops import Unsupported

PLACES = ("argmax", "argmin")
_LINEAR: dict[str, Callable[..., Affine]] = {
    "add": Affine.__add__,
    "subtract": Affine.__sub__,
    "negative": Affine.__neg__,
}
_INVERSES = {"log": "exp", "tan": "arctan"}
"""Rising functions whose inverse is defined everywhere."""


def refusal(index: int, symbols: Symbols, reason: str) -> Unsupported:
    term: Any = symbols[index]
    advice = " Compare the noisy values themselves, or leave that step to the caller."
    return Unsupported(
        reason.format(term.function) + advice,
        (term.site, "is not linear in noise"),
    )


def tamed(rows: Rows, symbols: Symbols) -> tuple[Rows, list[Affine]]:
    """The rows without terms that may be NaN, and the forms that must be positive for that.

    The recorder cannot tell that `-log(u + 1e-20) + 1e-20` is positive, but an integral can.
    """
    values: dict[int, Affine] = {}
    needed: list[Affine] = []

    def assume(form: Affine, needs: str) -> bool:
        needed.append(symbols.make("abs", [form]) if needs == "not zero" else form)
        return True

    for i in symbols.terms_in(*(row.form for row in rows)):
        term: Any = symbols[i]
        if term.compute is None or term.function in PLACES or is_smooth(i, symbols):
            continue
        arguments = [symbols.substituted(form, values) for form in term.arguments]
        terms = Terms(symbols, term.site, assume)
        rule = _LINEAR.get(name := term.function.removeprefix("np.")) or terms.rule(name)
        value = rule(*arguments) if rule else None
        if value is None and name == "power":
            value = symbols.make("exp", [terms.multiply(terms.log(arguments[0]), arguments[1])])
        if value is None:
            raise refusal(i, symbols, "There is no rule to integrate `{}` of noise.")
        values[i] = value
    return tuple(r._replace(form=symbols.substituted(r.form, values)) for r in rows), needed


def finite(forms: list[Affine], symbols: Symbols) -> list[Affine]:
    """The forms without terms that may be NaN, if that needs no assumption."""
    if not symbols.wild.isdisjoint(symbols.terms_in(*forms)):
        with suppress(Unsupported):
            rows, needed = tamed(tuple(Constraint(form, ">") for form in forms), symbols)
            return forms if needed else [row.form for row in rows]
    return forms


def plainer(row: Constraint, symbols: Symbols) -> Constraint:
    """A rising function of one value is above that of another where the values are."""
    form = row.form
    sides = [(a, term) for i, a in form.terms.items() if (term := symbols.term(i, *RISING))]
    if len(sides) == len(form.terms) == 2 and not form.constant:
        (a, low), (b, high) = sorted(sides, key=lambda side: side[0])
        inner = high.arguments[0] - low.arguments[0]
        if low.function == high.function == "exp" and a < 0 < b != -a:
            inner, a = inner + symbols.make("log", [Affine(-b / a)]), -b
        if low.function == high.function and a == -b and inner.terms:
            return plainer(row._replace(form=inner), symbols)
    return row


def divided(row: Constraint, symbols: Symbols) -> list[Rows] | None:
    """The cases, by its sign, of a row that is divided by a factor of its one product of draws."""
    joint = [i for i in row.form.terms if len(symbols.draws[i]) > 1]
    if len(joint) != 1 or not (term := symbols.term(joint[0], "product")):
        return None
    rest = row.form.only(lambda i: i != joint[0])
    options = [
        (one, factor, _divisor(factor, symbols)) for one, factor in permutations(term.arguments)
    ]
    # The factor that stays should be linear.
    options.sort(key=lambda option: (option[2] is None, len(symbols.terms_in(option[0]))))
    for one, factor, divisor in options:
        held = symbols.draws_in(factor)
        is_alone = len(held) == 1 and symbols.draws_in(rest) <= held
        is_never_zero = divisor or symbols.is_atomless(factor) or symbols.is_positive(factor)
        if is_never_zero and (is_alone or (divisor and not rest.terms)):
            inverse = divisor or symbols.make("reciprocal", [factor], term.site)
            form = one * row.form.terms[joint[0]] + symbols.make("product", [rest, inverse])
            return [
                (row._replace(form=form * sign), Constraint((divisor or factor) * sign, ">"))
                for sign in (1, -1)
            ]
    return None


def _divisor(form: Affine, symbols: Symbols) -> Affine | None:
    """What a form is 1 over, if that is how it was made."""
    if form.constant or len(form.terms) != 1:
        return None
    ((index, a),) = form.terms.items()
    if term := symbols.term(index, "reciprocal"):
        return term.arguments[0] * (1 / a)  # type: ignore[no-any-return]
    exponent = term.arguments[0] if (term := symbols.term(index, "exp")) else form
    for i in exponent.terms if term else ():
        if exponent == -symbol(i) and (logarithm := symbols.term(i, "log")):
            return logarithm.arguments[0] * (1 / a)  # type: ignore[no-any-return]
    return None


def part_of(form: Affine, draw: int, symbols: Symbols) -> tuple[Any, Affine]:
    """What a form holds of a draw, as a factor times a form whose first coefficient is 1."""
    terms = {i: a for i, a in form.terms.items() if draw in symbols.draws[i]}
    factor = terms[min(terms)] if terms else mpq(0)
    return factor, Affine(mpq(0), {i: a / factor for i, a in terms.items()})


def solved(rows: Rows, curved: list[int], symbols: Symbols) -> Rows:
    """With the function undone that holds one of the draws, so that its rows are linear in it."""
    shared = Counter(i for row in rows for i in symbols.draws_in(row.form))
    hub = max(curved, key=shared.__getitem__)
    draw, result = next(i for i in curved if i != hub), []
    for row in rows:
        factor, part = part_of(row.form, draw, symbols)
        if part.terms and part != symbol(draw):
            index, *others = part.terms
            term = symbols.term(index, *_INVERSES)
            ends = symbols.range(term.arguments[0]) if term and term.function == "tan" else ()
            if others or not term or any(abs(end) > math.pi / 2 for end in ends):
                index = next(i for i in part.terms if symbols.term(i))
                raise refusal(index, symbols, "`{}` of each of several draws cannot be integrated.")
            bound = part - row.form * (1 / factor)
            edge = symbols.make(_INVERSES[term.function], [bound], term.site)
            row = row._replace(form=(term.arguments[0] - edge) * factor)
        result.append(row)
    if tuple(result) == rows:
        raise Unsupported("The output is a function of several draws whose law is not known.")
    return tuple(result)


def as_quotient(index: int, symbols: Symbols) -> Affine:
    """A softmax's weight as 1 over a sum, in which form balls can tell that it stays below 1."""
    term = symbols.term(index, "exp")
    for i, a in term.arguments[0].terms.items() if term else ():
        if term and a == -1 and (total := symbols.term(i, "log")):
            own, parts = term.arguments[0] + symbol(i), symbols.exponentials(total.arguments[0])
            if shares := [symbols.make("exp", [g - own]) * b for b, g in parts]:
                quotient = Term("reciprocal", (sum(shares[1:], shares[0]),), term.site)
                return symbols.opaque(quotient, symbols.ranges[index])
    return symbol(index)
