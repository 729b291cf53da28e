"""A run in exact arithmetic, in which each decision is a node of the tree of paths.

Nothing is decided until the subject needs a plain value: till then a comparison, a maximum or a
rounding is a term. Whatever cannot be kept as a term, nor listed, ends the run.
"""

from __future__ import annotations

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from hashlib import blake2b
from itertools import combinations, islice
from typing import Any, NamedTuple, NoReturn

from gmpy2 import mpq

from dpaudit.tracing.intercept.runs import EXACT_SEED, Run
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Choice, Constraint
from dpaudit.tracing.record.symbols import (
    HALF,
    INDICATORS,
    KINKED,
    ONE,
    PIECEWISE,
    ROUNDINGS,
    Symbols,
    constant,
    symbol,
)
from dpaudit.tracing.record.tree import Option
from dpaudit.tracing.sites import Site, here
from dpaudit.tracing.stops import TooLarge, Untraceable
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.interpreter import Cell, Split, unknown_type
from dpaudit.tracing.symbolic.kinds import INTS, OpenKind

CONCRETE = (
    "A symbol becomes a plain value: by `int`, an index, a hash, text, compiled code, a library "
    "or an array of floats. Do that to the output instead, outside the subject."
)
_RAW = (
    "Raw data becomes a plain value: by `int`, an index, a hash, text, compiled code or a library. "
    "Write that step with NumPy's sums and comparisons, or list the inputs in Pairs or Records."
)
TIED = (
    "Noise meets an edge or misses it as 0.1, a quotient or the like is rounded. Compare or round "
    "whole numbers, and scale them afterwards."
)


Operands = dict[int, tuple[int, Form]]
"""The number of each, by its id. The form keeps that id taken."""


class Sign(NamedTuple):
    """What decides whether a zero is -0.0: the steps that made it, and the forms that they took."""

    history: str
    forms: tuple[Affine, ...]


class Deciding(Run):
    """Turns the need for a plain value into decisions. Its subclass takes them."""

    is_symbolic = is_exact = True

    def __init__(self, symbols: Symbols, hooks: frozenset[str], most_outputs: int) -> None:
        super().__init__(EXACT_SEED)
        self.symbols, self.hooks, self._most_outputs = symbols, hooks, most_outputs
        self.constraints: list[Constraint] = []
        self.choices: list[Choice] = []
        self.log: list[int | Choice] = []
        """The symbols of the draws and the choices, in the order in which they were made."""
        self.has_listed = False
        self.n_released, self.unseen = 0, dict[tuple[int, str], Hashable]()
        """What may tell two outputs apart, though their forms be the same."""
        self.behind_unseen: list[Affine] = []
        """The forms that decide the types of the outputs, and the signs of their zeros."""
        self.told_operands: Operands = {}
        self.stderr = sys.stderr
        self.n_looks = self.n_decisions = 0
        """By these a mirror tells whether a call was linear, and whether it decided anything."""
        self.n_coins = 0
        """The chances that the subject computed in floats."""
        self.decided: dict[int, Affine] = {}
        """The symbols whose value has since been decided."""
        self.poles: dict[Affine | None, Sequence[Affine]] = {}
        """The dividend and the divisor of each quotient that is positive, but may be infinite."""
        self.seeds: set[Affine] = set()
        self._values: dict[int, Affine] = {}
        self._open: list[int] = []
        self._used: set[int] = set()
        self._round = self._ordinal = 0

    @abstractmethod
    def decide(self, key: Hashable, options: Callable[[], list[Option]]) -> Any:
        """The result of one of the options that have a chance."""

    @abstractmethod
    def step(self, count: int) -> None:
        """Count work, in units of about a tenth of a millisecond."""

    def _refuse(self, reason: str, note: str) -> NoReturn:
        self.stop(Untraceable(reason, (here(), note)))

    def suspect(self, what: str) -> None:
        # Once the subject has returned, there is no line to bear the note.
        told = "does something that symbols cannot follow" if here() else what
        self._refuse(f"The subject {told}.", what)

    def narrowed(self, dtype: Any) -> None:
        self._refuse("Proofs are for real numbers. Use float64 or int64.", f"computes in {dtype}")

    def require_fit(self, form: Any) -> None:
        if not form.is_wild and self.symbols.size(form) >= 2**63:
            form.known_kind()  # It may be so large only where it is a float.
            self._refuse("An int64 may wrap around. Use floats.", "may overflow")

    def number(self, value: Any) -> Any:
        return mpq(value)

    def affine(self, cell: Cell) -> Affine:
        """A finite cell, with all that has been decided put in."""
        if type(cell) is not Form:
            return constant(cell)
        if cell.run is not self:
            cell.run.is_over()
        return self._current(Affine(cell.constant, cell.terms))

    def _current(self, form: Affine) -> Affine:
        return self._substituted(form, self._values) if self.decided else form

    def _substituted(self, form: Affine, values: dict[int, Affine]) -> Affine:
        """What is put in may bring a comparison or a rounding to a near tie."""
        symbols, n_known = self.symbols, len(values)
        form = symbols.substituted(form, values)
        for i in islice(reversed(values), len(values) - n_known):
            if term := symbols.term(i, *INDICATORS, *ROUNDINGS):
                edge = term.arguments[0].replaced(values) - HALF * (term.function == "rint")
                if regions.nearly_ties(edge, symbols, ONE * (term.function in ROUNDINGS)):
                    self.stop(Untraceable(TIED, (term.site, "compares or rounds noise")))
        return form

    def _settle(self, index: int, value: Affine) -> None:
        for i in self._open:
            self.decided[i] = self._substituted(self.decided[i], {index: value})
        self.decided[index] = value
        self._open = [i for i in (*self._open, index) if self.decided[i].terms]
        self._values = dict(self.decided)

    def _cell(self, form: Affine) -> Cell:
        if not form.terms:
            return int(form.constant) if form.constant.denominator == 1 else float(form.constant)
        is_wild = not self.symbols.wild.isdisjoint(form.terms)
        return Form(self, form.constant, form.terms, float, is_wild)  # type: ignore[arg-type]

    def _looked_at(self, forms: Sequence[Affine]) -> Sequence[Affine]:
        self.n_looks += 1
        self._used.update(self.symbols.draws_in(*forms))
        if self.seeds and not self._used.isdisjoint(self.symbols.draws_in(*self.seeds)):
            self._refuse("A seed is used for more than its generator.", "looks at a seed")
        return forms

    def begin_round(self, t: int) -> None:
        self._round, self._ordinal = t, 0

    def is_atomless(self, cell: Cell) -> bool:
        return (
            type(cell) is Form and not cell.is_wild and self.symbols.is_atomless(self.affine(cell))
        )

    def _may_be_minus_zero(self, cell: Cell) -> bool:
        if type(cell) is not Form or not cell.origin:
            return False
        return self.symbols.may_be_zero(self.affine(cell))

    def sign_of(self, *cells: Cell, told: Operands | None = None) -> Sign | None:
        """None if no cell can be -0.0. Operands that earlier signs have `told` are only named."""
        if not any(map(self._may_be_minus_zero, cells)):
            return None
        queue, places, steps = list(cells), {} if told is None else told, list[Hashable]()

        def place(operand: Cell) -> Hashable:
            if type(operand) is not Form:
                return repr(operand)
            if id(operand) not in places:
                places[id(operand)] = len(places), operand
                queue.append(operand)
            return places[id(operand)][0]

        for cell in queue:
            step, *operands = cell.origin if self._may_be_minus_zero(cell) else [None]
            steps.append((step, *map(place, operands)))
        forms = list(map(self.affine, operands := queue[len(cells) :]))
        # A whole 0 has no sign, so the type of an operand counts too.
        for number, kind in enumerate(operand.kind for operand in operands):
            if type(kind) is OpenKind and kind.options & INTS:
                if kind.raw_site:
                    unknown_type()
                steps.append((number, kind.history))
                forms += map(self._current, kind.contenders)
        self.step(len(queue) // 8)
        history = blake2b(repr(steps).encode(), digest_size=16).hexdigest()
        return Sign(history, tuple(forms))

    def _is_listable(self, form: Affine) -> bool:
        return regions.is_discrete(form, self.symbols) and self._count(form) <= regions.MOST_VALUES

    def _count(self, form: Affine) -> Any:
        """At most how many values a discrete form has."""
        if not form.terms:
            return 1
        if self.symbols.is_whole(whole := form - form.constant):
            low, high = regions.bounds(whole, self.constraints, self.symbols)
            flags = self.symbols.flags_behind(form)
            return min(high - low + 1, math.inf if flags is None else 2 ** len(flags))
        counts: list[Any] = []
        for i in form.terms:
            term = None if i in self.symbols.whole else self.symbols.term(i)
            counts += map(self._count, term.arguments if term else [symbol(i)])
        return math.prod(counts)

    def concretize(self, form: Cell) -> Any:
        if type(form) is not Form or self.is_over():
            return form if type(form) is not Form else 0.0
        (value,) = self._looked_at([self.affine(form)])
        if value.terms and not regions.is_discrete(value, self.symbols):
            reason = CONCRETE if self.symbols.draws_in(value) else _RAW
            self._refuse(reason, "needs the value of a real number")
        if (number := self._listed(value)) == 0 and form.origin:
            self._refuse("A 0 that may be -0.0 becomes a plain value. Add 0.0 first.", "needs it")
        return number

    def _listed(self, form: Affine) -> Any:
        """Decide one symbol after another, until the form has a value."""
        while (form := self._current(form)).terms:
            index = self._undecided(form)
            if self.symbols.term(index, *PIECEWISE):
                self._decide_term(index)
                continue
            whole = form - form.constant
            if not self.symbols.is_whole(whole) or any(map(self.symbols.term, whole.terms)):
                whole = symbol(index)
            value = self._decide_whole(whole, here())
            if len(whole.terms) > 1:
                return self._cell(constant(value) + form.constant)
            self._settle(index, Affine(value / whole.terms[index]))
        return self._cell(form)

    def _undecided(self, form: Affine) -> int:
        """The first symbol to decide. Flags go one at a time, so that `any` stops at the first."""
        index = next((i for i in form.terms if self.symbols.term(i)), min(form.terms))
        term = self.symbols.term(index)
        if term is None or term.compute is not None:
            return index
        if flags := self.symbols.flags_behind(symbol(index)):
            return flags[0]
        are_flags = all(self.symbols.is_whole(a) and self._count(a) <= 2 for a in term.arguments)
        if (
            term.function not in PIECEWISE
            or (term.function in KINKED and are_flags)
            or term.function == "where"
        ):
            return self._undecided(next(a for a in term.arguments if a.terms))
        # Both ends of a clip then bound the value within it.
        inner = (i for a in term.arguments for i in a.terms if self.symbols.term(i, *KINKED))
        first = next(inner, None) if term.function in KINKED else None
        return index if first is None else self._undecided(symbol(first))

    def _decide_term(self, index: int) -> None:
        if (inner := self._noisy_extreme(self.symbols[index].arguments)) is not None:  # type: ignore[union-attr]
            return self._decide_term(inner)

        def options() -> list[Option]:
            pieces = regions.pieces(index, self.constraints, self.symbols)
            return [Option(value, rows) for rows, value in pieces]

        self._settle(index, self.decide(index, options))
        return None

    def _noisy_extreme(self, forms: Sequence[Affine]) -> int | None:
        """A maximum of several noisy values is decided first, so that constraints stay linear."""
        for index in (i for form in forms for i in form.terms):
            if term := self.symbols.term(index, "max", "min"):
                noisy = [a for a in term.arguments if any(map(self.symbols.law, a.terms))]
                if len(noisy) > 1:
                    return index
        return None

    def _decide_whole(self, form: Affine, site: Site) -> Any:
        def options() -> list[Option]:
            ends = regions.bounds(form, self.constraints, self.symbols)
            values = regions.values_between(*ends, site)
            return [Option(mpq(v), regions.equal_to(form, v, self.symbols, site)) for v in values]

        return self.decide(form, options)

    def select(self, cells: Sequence[Cell], rank: int) -> Split:
        below = [i for i, c in enumerate(cells) if type(c) is not Form and c == -math.inf]
        above = [i for i, c in enumerate(cells) if type(c) is not Form and c == math.inf]
        finite = [i for i in range(len(cells)) if i not in below and i not in above]
        if not len(below) <= rank < len(below) + len(finite):
            order = below + finite + above
            return order[rank], tuple(sorted(order[:rank]))
        if any(type(cell) is Form and cell.is_wild for cell in cells):
            self._refuse("Values that may be NaN are sorted.", "orders a function of symbols")
        forms, place = self._looked_at([self.affine(cells[i]) for i in finite]), rank - len(below)
        if all(self.symbols.is_flag(form) for form in forms):
            pivot, before = self._select_flag(forms, place)
            return finite[pivot], tuple(sorted(below + [finite[i] for i in before]))

        def options() -> list[Option]:
            if len(forms) * math.comb(len(forms) - 1, place) > regions.MOST_VALUES:
                raise TooLarge("There are too many orders to list.", (site, "orders these values"))
            whole = [form for form in forms if self.symbols.whole.issuperset(form.terms)]
            if any(regions.nearly_ties(a - b, self.symbols) for a, b in combinations(whole, 2)):
                raise Untraceable(TIED, (site, "orders these values"))
            return [
                Option((pivot, before), regions.ranked(forms, pivot, before, self.symbols, site))
                for pivot in range(len(forms))
                for before in combinations([i for i in range(len(forms)) if i != pivot], place)
            ]

        site = here()
        pivot, before = self.decide((place, *forms), options)
        return finite[pivot], tuple(sorted(below + [finite[i] for i in before]))

    def _select_flag(self, flags: Sequence[Affine], rank: int) -> Split:
        """The first 0 and the last 1 are found as a loop would, which looks at no more."""
        places = range(len(flags))
        if rank == 0:
            return next((i for i in places if not self._listed(flags[i])), 0), ()
        if rank == places[-1]:
            pivot = next((i for i in reversed(places) if self._listed(flags[i])), rank)
            return pivot, tuple(i for i in places if i != pivot)
        order = sorted(places, key=lambda i: self._listed(flags[i]))
        return order[rank], tuple(order[:rank])

    def is_noisy(self, cell: Cell) -> bool:
        return type(cell) is Form and bool(self.symbols.draws_in(self.affine(cell)))
