"""The draws of an exact run: noise as symbols, and few outcomes as decisions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from gmpy2 import mpq
from numpy.random import PCG64, BitGenerator

from dpaudit.tracing import laws
from dpaudit.tracing.intercept.runs import Sample
from dpaudit.tracing.laws import Draw, Law
from dpaudit.tracing.record.deciding import Deciding
from dpaudit.tracing.record.path import Affine, Choice, Constraint
from dpaudit.tracing.record.symbols import (
    ONE,
    ZERO,
    constant,
)
from dpaudit.tracing.record.tree import Option
from dpaudit.tracing.sites import here
from dpaudit.tracing.stops import Unsupported
from dpaudit.tracing.symbolic.arrays import has_wild
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import Cell

_LISTED_AT_ONCE = 256
"""Whole numbers with so few outcomes together are chosen as they are drawn."""
_SEEDS = 2**31 - 1
"""A generator is taken for an ideal one if its seed is drawn from so many values."""


class Drawing(Deciding):
    """What the traced generators call."""

    is_truncated = False

    def noise(self, law: Law, words: list[int], scale: float) -> list[Cell]:
        draw, forms = Draw(law, here(), scale), []
        for word in words:
            self._name(word, draw)
            self._ordinal += 1
            self.log.append(index := self.symbols.draw((self._round, self._ordinal), draw))
            forms.append(Form(self, ZERO, {index: ONE}, int if law.whole else float))
        self.n_coins += len(words) * (law is laws.UNIFORM)
        return forms

    def _name(self, word: int, draw: Draw) -> None:
        if not self._indexed(word, draw)[1]:
            self._refuse("Two generators give the same numbers.", "draws from a reseeded generator")

    def truncated_laplace(self, word: int, scale: float, low: float, high: float) -> Cell:
        draw, site = super().truncated_laplace(word, scale, low, high), here()
        (form,) = self._looked_at([self.affine(draw)])
        sides = ((side, end) for side, end in ((1, low), (-1, high)) if math.isfinite(end))
        ends = tuple(Constraint((form - mpq(end)) * side, ">=", site) for side, end in sides)
        factor = Choice((constant(-2 / (math.expm1(low) + math.expm1(-high))),), 0, site)
        self.decide(ends, lambda: [Option(None, ends, factor)])
        self.is_truncated = True
        return draw

    def choice(self, word: int, weights: Any) -> int:
        self._name(word, Draw(laws.CHOICE, ()))
        self.n_coins += 1
        cells = weights.cells.tolist() if hasattr(weights, "cells") else weights.tolist()
        return self._choose(tuple(self._looked_at([self.affine(cell) for cell in cells])))

    def _choose(self, weights: tuple[Affine, ...]) -> int:
        def options() -> list[Option]:
            possible = (i for i, weight in enumerate(weights) if weight.terms or weight.constant)
            return [Option(i, (), Choice(weights, i, site)) for i in possible]

        if not any(weight.terms or weight.constant for weight in weights):
            self.suspect("chooses by weights that are all 0")
        site = here()
        outcome: int = self.decide(weights, options)
        self.log.append(Choice(weights, outcome, site))
        return outcome

    def integers(self, words: list[int], low: int, high: int) -> list[Cell]:
        if len(words) * math.log(max(high - low, 1)) > math.log(_LISTED_AT_ONCE):
            return self.noise(laws.integers(low, high), words, 1.0)
        for word in words:
            self._name(word, Draw(laws.CHOICE, ()))
        return [low + self._choose((Affine(mpq(1, high - low)),) * (high - low)) for _ in words]

    def other(self, word: int, law: Law, sample: Sample) -> Any:
        note = f"draws from the law `{law.name}`"
        self.stop(Unsupported("There is no model of this law of noise.", (here(), note)))

    def sums_to_one(self, weights: Any) -> bool:
        if has_wild(weights.cells):
            return False
        forms = [self.affine(cell) for cell in weights.cells.flat]
        parts = [self.symbols.quotients.get(form, (form, constant(1))) for form in forms]
        if {sum((part for part, _ in parts), constant(0))} == {divisor for _, divisor in parts}:
            return True
        if self.symbols.is_positive(summed := self.symbols.without_ones(sum(forms, constant(0)))):
            factor, exponent = self.symbols.as_exponential(summed)
            if not exponent.terms:
                return math.isclose(factor * math.exp(exponent.constant), 1, rel_tol=1e-15)
        return False

    def bits_for(self, seed: Any, real: Callable[[Any], Any]) -> BitGenerator | None:
        """A wide draw that is seen nowhere else seeds a generator of fresh noise."""
        if type(seed) is Form and len((form := self.affine(seed)).terms) == 1:
            ((index, a),), law = form.terms.items(), self.symbols.law(next(iter(form.terms)))
            if (
                law
                and law.name == "integers"
                and law.support[1] - law.support[0] >= _SEEDS - 1
                and a == 1
            ):
                if form in self.seeds or index in self._used:
                    self._refuse("A seed is used for more than its generator.", "uses a seed again")
                try:
                    for end in self.symbols.range(form):
                        real(seed.known_kind()(end))
                except (ValueError, TypeError, OverflowError):
                    self.suspect("gives a generator a seed that it may refuse")
                self.seeds.add(form)
                return PCG64(self.entropy())
        return super().bits_for(seed, real)
