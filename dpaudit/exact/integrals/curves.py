"""Constraints with non-linear terms, brought to linear ones where that can be done.

A function of one draw becomes a variable of another law, which covers clipping, rounding and
inverse CDFs. What is left may depend on one draw, over which a quadrature then runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gmpy2 import mpq

from dpaudit.exact.integrals import linear, rewriting
from dpaudit.exact.integrals.balls import is_smooth
from dpaudit.exact.integrals.linear import System
from dpaudit.exact.integrals.rewriting import PLACES, part_of
from dpaudit.exact.integrals.variables import (
    Variable,
    drawn,
    mixture,
    moved,
    summed,
    variable,
    within,
)
from dpaudit.exact.integrals.work import spend
from dpaudit.tracing.laws import UNIFORM, Draw, Law
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Constraint
from dpaudit.tracing.record.regions import Rows
from dpaudit.tracing.record.symbols import HALF, PIECEWISE, ROUNDINGS, Symbols, symbol
from dpaudit.tracing.stops import TooLarge

MOST_TERMS = 20_000
"""In all the cases of one region together."""
MOST_PIECES = 256
"""Of a function of one draw."""
_TOO_MANY = "A function of noise has too many cases to integrate. Try a smaller size."


@dataclass(frozen=True)
class Case:
    """Its rows are linear in the variables, and may hold smooth terms of the draw `hub`."""

    system: System
    hub: int | None = None


def cases(rows: Rows, forms: Sequence[Affine], symbols: Symbols) -> Iterator[Case]:
    """Parts of a region that do not overlap. It adds to the symbols."""
    for i in symbols.terms_in(*(row.form for row in rows), *forms):
        is_known = is_smooth(i, symbols) or symbols.term(i, *PIECEWISE, *PLACES)
        if not is_known or i in symbols.wild or not symbols.draws[i]:
            raise rewriting.refusal(i, symbols, "There is no rule to integrate `{}` of noise.")
    stack, count = [(rows, tuple(forms))], 0
    while stack:
        if (merged := _with_sums(*stack.pop(), symbols)) is None:
            continue
        rows, forms = merged
        held = symbols.terms_in(*(row.form for row in rows), *forms)
        spend(2 + len(rows) / 2 + len(held))
        if (count := count + len(held) + 1) > MOST_TERMS:
            raise TooLarge(_TOO_MANY)
        joint = [i for i in held if len(symbols.draws[i]) > 1]
        images = {} if joint else _images(rows, forms, symbols)
        curved = [i for i, image in images.items() if image is None]
        stuck = joint or [i for i in held if not symbols.draws[i].isdisjoint(curved)]
        # Comparisons of draws are split first, which may leave each draw one function of its own.
        inner = (*joint, *symbols.terms_in(*map(symbol, stuck)))
        index = next((i for i in inner if symbols.term(i, *PIECEWISE, *PLACES)), None)
        if index is not None:
            stack += _split(index, rows, forms, symbols)
        elif joint:
            stack += [(new, forms) for new in _without_product(rows, joint[0], symbols)]
        elif len(curved) > 1:
            stack.append((rewriting.solved(rows, curved, symbols), forms))
        else:
            yield _case(rows, forms, images, symbols)


def kinked_cases(
    rows: Rows, form: Affine, symbols: Symbols
) -> Iterator[tuple[Rows, tuple[Affine, ...]]]:
    """The parts of a region in which a form has no kink or jump, but for those of roundings."""
    size = 2 + (len(rows) + len(symbols.terms_in(form, *(row.form for row in rows)))) / 2

    def splits(index: int) -> bool:
        spend(size)
        return not symbols.term(index, *ROUNDINGS)

    return regions.cases(rows, [form], symbols, splits)


def _split(
    index: int, rows: Rows, forms: Sequence[Affine], symbols: Symbols
) -> Iterator[tuple[Rows, tuple[Affine, ...]]]:
    if term := symbols.term(index, *PLACES):
        keys = [-form if term.function == "argmax" else form for form in term.arguments]
        pieces = [
            (regions.ranked(keys, i, (), symbols, ()), Affine(mpq(i))) for i in range(len(keys))
        ]
    else:
        pieces = regions.pieces(index, rows, symbols)
    for more, value in pieces:
        spend(2 + (len(rows) + len(more)) / 2)
        values = {index: value}
        new = regions.restated((*rows, *more), values, symbols)
        if new is not None and not regions.is_empty(new, symbols):
            yield new, tuple(symbols.substituted(form, values) for form in forms)


def _without_product(rows: Rows, joint: int, symbols: Symbols) -> list[Rows]:
    for row in rows:
        if signs := rewriting.divided(row, symbols):
            others = [other for other in rows if other != row]
            found = (regions.restated((*others, *more), {}, symbols) for more in signs)
            return [new for new in found if new is not None and not regions.is_empty(new, symbols)]
    raise rewriting.refusal(joint, symbols, "`{}` of several draws cannot be integrated.")


def _with_sums(
    rows: Rows, forms: Sequence[Affine], symbols: Symbols
) -> tuple[Rows, tuple[Affine, ...]] | None:
    """Draws that occur only as one sum, and within a term, become one draw."""
    new: Rows | None = tuple(rewriting.plainer(row, symbols) for row in rows)
    while new is not None:
        tops = [*(row.form for row in new), *forms]
        inner = [a for i in symbols.terms_in(*tops) for a in symbols.term(i).arguments]  # type: ignore[union-attr]
        for i, j, factor in linear.proportional([*inner, *tops], symbols.draws_in(*inner)):
            form = symbol(i) + symbol(j) * factor
            if (is_whole := symbols.is_whole(form)) or symbols.is_atomless(form):
                both = summed(drawn(symbols.law(i)), drawn(symbols.law(j)), factor)
                law = Law("sum", both, whole=is_whole, support=symbols.range(form))
                values = {i: symbol(symbols.draw(form, Draw(law, ()))), j: Affine(mpq(0))}
                new = regions.restated(new, values, symbols)
                forms = [symbols.substituted(form, values) for form in forms]
                break
        else:
            return new, tuple(forms)
    return None


def _images(
    rows: Rows, forms: Sequence[Affine], symbols: Symbols
) -> dict[int, tuple[Variable, list[Constraint]] | None]:
    """For each draw, the law of the one function of it that matters, and the rows that it meets."""
    images: dict[int, tuple[Variable, list[Constraint]] | None] = {}
    for draw in sorted(symbols.draws_in(*(row.form for row in rows), *forms)):
        own = [row for row in rows if symbols.draws_in(row.form) == {draw}]
        shared = [*(row.form for row in rows if row not in own), *forms]
        curved = [
            row.form
            for row in own
            if not all(symbols.term(i, *PIECEWISE) for i in symbols.terms_in(row.form))
        ]
        parts = {part_of(form, draw, symbols)[1] for form in shared + curved} - {Affine(mpq(0))}
        part = next(iter(parts), symbol(draw))
        own = [row for row in own if part_of(row.form, draw, symbols)[1] != part]
        image = _image(draw, part, tuple(own), symbols) if len(parts) <= 1 else None
        images[draw] = (image, own) if image else None
    return images


def _image(draw: int, form: Affine, rows: Rows, symbols: Symbols) -> Variable | None:
    parts = []
    for region, (piece,) in kinked_cases(rows, form, symbols):
        if any(row.form.terms.keys() != {draw} for row in region):
            return None
        base = within(drawn(symbols.law(draw)), linear.bounds_on(draw, region))
        if (part := _mapped(base, piece, symbols)) is None:
            return None
        parts.append(part)
        if len(parts) > MOST_PIECES:
            raise TooLarge(_TOO_MANY)
    image = mixture(parts)
    is_plain = image.operation in ("law", "within")
    return image if is_plain or image.laws.isdisjoint(("Gumbel", "logistic")) else None


def _mapped(base: Variable, form: Affine, symbols: Symbols) -> Variable | None:
    """The law of a form in one draw, of which `base` is a part."""
    if not form.terms:
        return variable("atom", base, form.constant)
    (index, a), *others = form.terms.items()
    term = symbols.term(index)
    inner = None if others else _mapped(base, term.arguments[0], symbols) if term else base
    if term and inner:
        if term.function == "log" and list(map(symbols.law, term.arguments[0].terms)) == [UNIFORM]:
            inner = variable("log", inner)
        elif term.function == "floor":
            inner = variable("floor", inner)
        elif term.function == "rint" and inner.is_atomless:
            inner = variable("floor", moved(inner, mpq(1), HALF))
        else:
            return None
    return inner and moved(inner, a, form.constant)


def _case(
    rows: Rows,
    forms: Sequence[Affine],
    images: dict[int, tuple[Variable, list[Constraint]] | None],
    symbols: Symbols,
) -> Case:
    hub = next((draw for draw, image in images.items() if image is None), None)
    met = {row for image in images.values() if image for row in image[1]}

    def linear_form(form: Affine) -> Affine:
        factors = {i: part_of(form, i, symbols)[0] for i in symbols.draws_in(form) if i != hub}
        curve = form.only(lambda i: hub in symbols.draws[i])
        quotients = {i: rewriting.as_quotient(i, symbols) for i in curve.terms}
        return curve.replaced(quotients) + Affine(mpq(0), factors)

    system = System(
        {draw: image[0] for draw, image in images.items() if image},
        [row._replace(form=linear_form(row.form)) for row in rows if row not in met],
        [linear_form(form) for form in forms],
    )
    return Case(system, hub)
