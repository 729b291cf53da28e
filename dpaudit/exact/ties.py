"""Atoms that only rounding keeps off an edge.

A float counts as the binary fraction that it is, while `/ 10` is exact. So `0.3 + k / 10` misses
0.5 at k = 2, though it meets it both in floats and in the decimals that were meant. A quotient or a
logarithm is rounded too. No chance that such a near tie decides may refute a claim, or clear a
pair. A tie that is exact is the subject's own, and stands.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from gmpy2 import mpq

from dpaudit.exact.integrals.rewriting import PLACES
from dpaudit.exact.integrals.work import spend
from dpaudit.tracing.record.path import Affine, Term
from dpaudit.tracing.record.symbols import (
    HALF,
    INDICATORS,
    ONE,
    PIECEWISE,
    ROUNDINGS,
    ZERO,
    Symbols,
)

_SLIP = ONE / 2**44
"""How far, relative to the numbers in it, a few operations in floats may move an atom."""
_MOST_OFFSETS = 256


class _Atoms(NamedTuple):
    """Each atom is an offset plus a whole multiple of the step. Not all of those are atoms."""

    offsets: frozenset[Any]
    step: Any


def slip(form: Affine, symbols: Symbols, size: int, spacing: Any = ZERO) -> Any:
    """How far rounding may move an atom that it keeps off 0, or off a multiple of `spacing`.

    It is 0 if the form surely has no such atom. The input's numbers add up to less than `size`.
    """
    if not form.terms or symbols.is_whole(form) or not _has_atoms(form, symbols):
        return ZERO
    reach = abs(form.constant) + max(map(abs, form.terms.values())) * size
    if (atoms := _atoms(form, symbols, {})) is None:
        return _SLIP * reach
    room, step = _SLIP * (reach + max(map(abs, atoms.offsets))), _gcd(atoms.step, spacing)
    gaps = (min(x % step, -x % step) if step else abs(x) for x in atoms.offsets)
    return room if any(0 < gap <= room for gap in (step, *gaps)) else ZERO


def may_tie(edges: list[Affine], values: list[Affine], symbols: Symbols) -> bool:
    """Whether rounding may decide the sign of an edge, or a jump within any of these forms."""
    is_near = any(slip(form, symbols, 1) for form in edges)
    return is_near or unclear_jump([*edges, *values], symbols, 1) is not None


def unclear_jump(forms: list[Affine], symbols: Symbols, size: int) -> Term | None:
    """A term within these forms of which rounding may decide on which side of its jump it falls."""
    for term in filter(None, map(symbols.term, symbols.terms_in(*forms))):
        if any(slip(form, symbols, size, spacing) for form, spacing in _jumps(term)):
            return term
    return None


def _jumps(term: Any) -> Iterator[tuple[Affine, Any]]:
    """The forms at whose zeros it jumps, each with the spacing of further jumps."""
    if term.function in INDICATORS:
        yield term.arguments[0], ZERO
    elif term.function in ROUNDINGS:
        yield term.arguments[0] + HALF * (term.function == "rint"), ONE
    elif term.function in PLACES:
        yield from ((one - other, ZERO) for one, other in combinations(term.arguments, 2))


def _has_atoms(form: Affine, symbols: Symbols) -> bool:
    """A smooth function of real draws is taken to have none."""
    if symbols.is_atomless(form):
        return False
    held = (*symbols.terms_in(form), *symbols.draws_in(form))
    return any(i in symbols.whole or symbols.term(i, *PIECEWISE) for i in held)


def _atoms(form: Affine, symbols: Symbols, known: dict[int, _Atoms | None]) -> _Atoms | None:
    """None if they could be anywhere. A real draw counts as 0, since it may cancel."""
    offsets, step = frozenset([form.constant]), ZERO
    for i, a in form.terms.items():
        if i not in known:
            known[i] = _of_symbol(i, symbols, known)
        if (own := known[i]) is None:
            return None
        spend(len(offsets) * len(own.offsets) / 100)
        offsets = frozenset(x + a * y for x in offsets for y in own.offsets)
        step = _gcd(step, a * own.step)
        if len(offsets) > _MOST_OFFSETS:
            return None
    return _Atoms(offsets, step)


def _of_symbol(index: int, symbols: Symbols, known: dict[int, _Atoms | None]) -> _Atoms | None:
    term, zero = symbols.term(index), frozenset([ZERO])
    if index in symbols.whole or not term:
        return _Atoms(zero, ONE * (index in symbols.whole))
    if term.function not in PIECEWISE:
        is_smooth = not any(_has_atoms(form, symbols) for form in term.arguments)
        return _Atoms(zero, ZERO) if is_smooth else None
    first, *others = term.arguments
    offsets, step = frozenset[Any](), ZERO
    for form in {"abs": [first, -first], "where": others}.get(term.function, [first, *others]):
        if (own := _atoms(form, symbols, known)) is None:
            return None
        offsets, step = offsets | own.offsets, _gcd(step, own.step)
    return _Atoms(offsets, step)


def _gcd(a: Any, b: Any) -> Any:
    return mpq(math.gcd(a.numerator, b.numerator), math.lcm(a.denominator, b.denominator))
