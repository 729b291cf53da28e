"""A run on traced values: each look at one is a step of the path, and adds constraints."""

from __future__ import annotations

import dis
import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, Literal, NamedTuple

import numpy as np

from dpaudit.tracing.couplings import Coupling, Meeting
from dpaudit.tracing.forms import Cell, Form, Terms, subtract
from dpaudit.tracing.laws import CHOICE, MINUS_LOG, UNIFORM, Law
from dpaudit.tracing.runs import WIDE, Draw, Run, Weights, active, outcome_at
from dpaudit.tracing.sites import Site, caller, here, is_users
from dpaudit.tracing.stops import MAX_TERMS, TooLarge, Untraceable

Relation = Literal[">", ">=", "=="]
Split = tuple[int, tuple[int, ...]]
"""The cell that has some rank, and the cells that come before it."""

_NO_TERMS: Terms = {}


class Constraint(NamedTuple):
    """`constant + terms . draws` is above 0, at least 0, or equal to its value in the first run."""

    constant: float
    terms: Terms
    relation: Relation
    site: Site


class Step(NamedTuple):
    """One look at traced values. `seen` is the part of them that the data may move."""

    kind: Hashable
    outcome: Any
    site: Site
    seen: Any = None


class Recording(Run):
    """What the runs on the two inputs share. The first decides each step; the second follows it."""

    is_symbolic = True

    def __init__(self, seed: int, coupling: Coupling, aids: frozenset[str]) -> None:
        super().__init__(seed)
        self.coupling, self.aids = coupling, aids
        self.watches_sums = bool(coupling.released)
        self.meetings: dict[Meeting, None] = {}
        """While sums are watched: those at which bare noise met a number that was not 0;"""
        self.met: set[int] = set()
        """the draws that were added to any number;"""
        self.lost: list[Site] = []
        """and where noise was added to NaN or an infinity."""
        self.values: list[Any] = []
        self.steps: list[Step] = []
        self.constraints: list[Constraint] = []
        self.weights: dict[int, Weights] = {}
        self.cuts: dict[int, list[float]] = {}
        """The thresholds that each kept draw met."""
        self.log_masses: dict[int, float] = {}
        """For each truncated draw, the log of the chance of its range."""
        self.children: dict[int, int] = {}
        self._looked_at: set[int] = set()
        self._pinned: set[int] = set()
        self._n_terms = self.n_summed = 0

    @abstractmethod
    def _admit(self, word: int, sample: Callable[[Any], Any] | None = None) -> None:
        """Give the newest draw its value."""

    @abstractmethod
    def _decide(self, kind: Hashable, site: Site, *about: Any) -> Any:
        """The outcome of the next step."""

    def _fit(self, index: int, low: float, high: float) -> None:
        """Bring the newest draw's value into a range."""

    @abstractmethod
    def _added(self, constraint: Constraint) -> None: ...

    @abstractmethod
    def _compare_kept(self, form: Form, site: Site) -> bool: ...

    def value(self, cell: Cell) -> Any:
        """For the tracer's own use: the subject must never see this."""
        if type(cell) is not Form:
            return cell
        total, values = cell.constant, self.values
        for i, a in cell.terms.items():
            total += a * values[i]
        return total

    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        draw, forms = Draw(law, here(), scale), []
        zero, one = (0, 1) if law.whole else (0.0, 1.0)
        for word in words:
            index, is_new = self._indexed(word, draw)
            if is_new:
                self._admit(word)
            forms.append(Form(self, zero, {index: one}))
        return forms

    def truncated_laplace(self, word: int, scale: float, low: float, high: float) -> Any:
        index, draw = len(self.draws), super().truncated_laplace(word, scale, low, high)
        self._fit(index, low, high)
        for room in (subtract(draw, low), subtract(high, draw)):
            self._constrain(room, ">=", here())
        self.log_masses[index] = math.log(-(math.expm1(low) + math.expm1(-high)) / 2)
        return draw

    def choice(self, word: int, weights: Weights) -> int:
        site = here()
        index, is_new = self._indexed(word, Draw(CHOICE, site))
        if is_new:
            self.weights[index] = weights
            self._admit(word)
        elif not np.array_equal(weights, self.weights[index]):
            self._refuse_shared(site, self.draws[index].site)
        if self.draws[index].kept:
            self.cuts[index] = weights.cumsum()[:-1].tolist()
            return outcome_at(weights, self.values[index])
        return int(self.values[index])

    def other(self, word: int, law: Law, sample: Callable[[Any], Any]) -> Any:
        index, is_new = self._indexed(word, Draw(law, here()))
        if is_new:
            self._admit(word, sample)
        return copy(self.values[index])

    def summed(self, total: Cell, *parts: Cell) -> Cell:
        """The sum, or its value if the coupling takes it as released."""
        forms = [part for part in parts if type(part) is Form]
        if not self.is_open:
            return total
        if type(total) is not Form:
            self.lost += [] if math.isfinite(total) else [here()]
            return total
        if len(forms) == 1 or total.constant:
            self.met.update(i for i in total.terms if self.draws[i].law is not UNIFORM)
        if self._is_one_sided(total):
            return total
        meeting = here(), caller().f_lasti
        if meeting in self.coupling.released:
            return self.pin(total)
        if total.constant and any(not f.constant or self._is_one_sided(f) for f in forms):
            self.meetings[meeting] = None
        return total

    def _is_one_sided(self, form: Form) -> bool:
        """Whether no shift could move it both up and down, so that it could not be released."""
        directions = set()
        for index, a in form.terms.items():
            law = self.draws[index].law
            if law.upward:
                directions.add(a > 0)
            elif law is not UNIFORM:
                return False
        return len(directions) < 2

    def is_coin(self, terms: Terms) -> bool:
        """Whether the terms are one uniform draw, which a comparison makes into a coin."""
        return len(terms) == 1 and self.draws[next(iter(terms))].law is UNIFORM

    def is_positive(self, cell: Cell, strictly: bool) -> bool:
        if self._is_over():
            return bool(self.value(cell) > 0 if strictly else self.value(cell) >= 0)
        site, seen = here(), cell
        if type(cell) is Form:
            seen = cell.constant
            if self.is_coin(cell.terms):
                ((index, a),) = cell.terms.items()
                if self.draws[index].kept:
                    self.cuts.setdefault(index, []).append(-seen / a)
                    self._looked_at.add(index)
                    return self._compare_kept(cell, site)
                seen /= abs(a)
        outcome: bool = self._step("compare", site, seen, cell, strictly)
        self._constrain(cell if outcome else -cell, ">" if outcome == strictly else ">=", site)
        return outcome

    def sign(self, cell: Cell) -> int:
        if self._is_over():
            return int(np.sign(self.value(cell)))
        site = here()
        outcome: int = self._step("sign", site, None, cell)
        self._constrain(-cell if outcome < 0 else cell, ">" if outcome else "==", site)
        return outcome

    def is_zero(self, cell: Cell) -> bool:
        """A sum with a real draw that no pin holds is never 0, so the answer tells nothing."""
        for index in cell.terms if type(cell) is Form and self.is_open else ():
            draw = self.draws[index]
            is_derived = draw.parent is not None or index in self.children
            if not (draw.law.whole or is_derived or index in self._pinned):
                return False
        return self.sign(cell) == 0

    def pin(self, form: Form) -> Any:
        if self._is_over():
            return self.value(form)
        site = here()
        value = self._step("pin", site, None, form)
        self._constrain(form, "==", site)
        return value if form.is_whole else float(value)

    def floor(self, form: Form) -> int:
        """Rounding a uniform draw down only tells its interval. Any other form is pinned."""
        if self._is_over() or not self.is_coin(form.terms):
            return math.floor(float(self.pin(form))) if not form.is_whole else int(self.pin(form))
        ((index, a),) = form.terms.items()
        if self.draws[index].kept:
            whole: int = math.floor(self.value(form))
            self.cuts.setdefault(index, []).append((whole - form.constant) / a)
            self._constrain(Form(self, 0.0, {index: 1.0}), "==", here())
        else:
            whole = self._step("floor", site := here(), None, form)
            self._constrain(form - whole, ">=", site)
            self._constrain(whole + 1 - form, ">", site)
        if abs(a) >= WIDE:
            self.allow_seeds([whole])
        return whole

    def select(self, cells: Sequence[Cell], rank: int) -> Split:
        """Which cell has this rank, from the least up; among equals the earlier comes first.

        Only that cell is compared with each other one, as the proof of report noisy max needs.
        """
        if self._is_over():
            return self._split(cells, rank)
        site = here()
        seen = [cell.constant if type(cell) is Form else cell for cell in cells]
        split: Split = self._step(("select", len(cells), rank), site, seen, cells, rank)
        pivot, before = split[0], set(split[1])
        for other in range(len(cells)):
            if other != pivot:
                low, high = (other, pivot) if other in before else (pivot, other)
                gap = subtract(cells[high], cells[low])
                if type(gap) is not Form and gap != gap:  # two equal infinities
                    gap = 0.0
                self._constrain(gap, ">" if high < low else ">=", site)
        return split

    def log(self, form: Form) -> Cell:
        """The logarithm of an unseen uniform or exponential draw is noise of a known law."""
        if not self._is_over() and len(form.terms) == 1:
            ((index, a),) = form.terms.items()
            law = self.draws[index].law
            mirrored = law is UNIFORM and form.constant == -a > 0
            unseen = index not in self._looked_at and index not in self.children
            if law in MINUS_LOG and unseen and (mirrored or form.constant == 0 < a):
                self.children[index] = child = len(self.draws)
                site = self.draws[index].site
                self.draws.append(Draw(MINUS_LOG[law], site, parent=index, mirrored=mirrored))
                self._admit(0)
                return Form(self, math.log(abs(a)), {child: -1.0})
        return float(np.log(self.pin(form)))

    def escaping(self) -> bool:
        """Note which aid would spare a conversion to plain numbers. True if forms may pass."""
        code = (frame := caller()).f_code
        if frame.f_globals.get("__name__", "").startswith("pandas."):
            self.wanted_aids.add("frames")
            return "frames" in self.aids
        if is_users(code.co_filename):
            stores = dis.opname[code.co_code[frame.f_lasti]].startswith("STORE")
            if stores or "searchsorted" in code.co_names:
                self.want_buffers()
            elif not {"float", "int", "float32", "float64"}.isdisjoint(code.co_names):
                self.wanted_aids.add("casts")
        return False

    def _split(self, cells: Sequence[Cell], rank: int) -> Split:
        values = [self.value(cell) for cell in cells]
        order = sorted(range(len(cells)), key=values.__getitem__)
        return order[rank], tuple(sorted(order[:rank]))

    def _is_over(self) -> bool:
        """Values that a subject stores outlive their run, and are then plain numbers."""
        if self.is_open:
            return False
        if (current := active()) is not None:
            reason = "The subject keeps noise from one run to the next."
            current.stop(Untraceable(reason, (here(), "uses a value from an earlier run")))
        return True

    def _step(self, kind: Hashable, site: Site, seen: Any, *about: Any) -> Any:
        outcome = self._decide(kind, site, *about)
        self.steps.append(Step(kind, outcome, site, seen))
        return outcome

    def _constrain(self, cell: Cell, relation: Relation, site: Site) -> None:
        if type(cell) is Form:
            if cell.run is not self:
                cell.run._is_over()
            constraint = Constraint(cell.constant, cell.terms, relation, site)
        else:
            constraint = Constraint(cell, _NO_TERMS, relation, site)
        self._looked_at.update(constraint.terms)
        if relation == "==":
            self._pinned.update(constraint.terms)
        self._n_terms += len(constraint.terms) + 1
        if self._n_terms > MAX_TERMS:
            self.stop(TooLarge(f"The values that a run looks at hold over {MAX_TERMS:,} draws."))
        if len(self.constraints) % 1024 == 1023:
            self.make_room(0)
        self.constraints.append(constraint)
        self._added(constraint)
