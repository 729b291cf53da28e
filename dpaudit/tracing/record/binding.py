"""Functions of symbols in an exact run: as terms, or as decisions where Python may raise."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from gmpy2 import mpq
from scipy import special

from dpaudit.tracing import laws
from dpaudit.tracing.laws import Draw
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.deciding import CONCRETE, TIED, Deciding
from dpaudit.tracing.record.mirroring import outline
from dpaudit.tracing.record.path import Affine, Term
from dpaudit.tracing.record.symbols import HALF, ONE, ZERO, is_tame, symbol
from dpaudit.tracing.record.terms import OutsideDomain, Terms
from dpaudit.tracing.sites import here
from dpaudit.tracing.stops import Unsupported
from dpaudit.tracing.symbolic.forms import Form, kind_of, signed, typed
from dpaudit.tracing.symbolic.interpreter import Cell
from dpaudit.tracing.symbolic.kinds import OpenKind, stand_in_kind

_LARGEST_EXPONENT = math.log(np.finfo(float).max)
_FLAGS = ("greater", "less", "equal", "not_equal", "logical", "is", "signbit")
"""The names of ufuncs that give a bool start so."""
_COMPARING = ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal")
_ROUNDING = ("floor", "ceil", "trunc", "rint", "floor_divide", "remainder")
_SIGNING = ("rint", "ceil", "trunc", "multiply", "divide", "floor_divide", "copysign")
"""These can make -0.0 of a negative number."""
_OVERFLOWING = ("expm1", "float_power", "power")
"""Python raises for these, where a product gives infinity."""
_UNSIGNED = ("absolute", "fabs", "square", "exp", "sign")
_EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_MINUS_LOG = {laws.UNIFORM: laws.EXPONENTIAL, laws.EXPONENTIAL: laws.GUMBEL}


class Binding(Deciding):
    """What forms call for all but linear arithmetic."""

    def bind(
        self, function: Any, cells: Sequence[Cell], python: Callable[..., Any] | None = None
    ) -> Cell:
        name, site = function.__name__, here()
        self.step(1)
        self._require_quiet(np if name in vars(np) else special)
        cells = self.capped(cells) if name == "minimum" else cells
        are_tame = all(not c.is_wild if type(c) is Form else is_tame(c) for c in cells)
        if not are_tame or (name == "reciprocal" and _kind(cells[0]) is int):
            return self._bind_wild(function, cells, python)
        forms = [self.affine(cell) for cell in cells]
        if (logarithm := self._minus_log(name, forms[0])) is not None:
            return self._cell(logarithm)
        forms = self._in_logarithms(name, forms)
        if name in (*_COMPARING, *_ROUNDING) and self._nearly_ties(name, *forms):
            self._refuse(TIED, f"calls `{name}`")
        if name == "exp" and python and self._is(forms[0] - mpq(_LARGEST_EXPONENT), "above"):
            self._raise(python, cells, 1000)
        rule = Terms(self.symbols, site, self._is_known).rule(name)
        outside = None
        try:
            result = rule and rule(*self._looked_at(forms))
        except OutsideDomain as error:
            result, outside = None, error
        except Unsupported as stop:
            self.stop(Unsupported(stop.reason, (site, f"calls `{name}`")))
        if outside and python:
            if not self._is(outside.form, outside.needs):
                self._raise(python, cells, *([1, 0] if len(cells) == 2 else [-2]))
            result = Terms(self.symbols, site, lambda *_: True).rule(name)(*forms)  # type: ignore[misc]
        if result is None:
            wild = self._bind_wild(function, cells, python)
            if name == "divide" and type(wild) is Form and self._is_pole(*cells):
                self.poles[Affine(wild.constant, wild.terms)] = forms
            return wild
        if python and name in _OVERFLOWING and self.symbols.size(result) > np.finfo(float).max:
            self._refuse(
                "Use `np.exp`, which never raises.", f"calls Python's `{name}`, which may overflow"
            )
        return self._signed(name, cells, forms, result)

    def _require_quiet(self, library: ModuleType) -> None:
        modes = {mode for error, mode in library.geterr().items() if error != "memory"}
        if not modes <= {"ignore", "warn", "print"}:
            reason = "NumPy or SciPy is set to raise on NaN."
            self._refuse(reason, "calls a function that may raise")

    def _require_unheard(self) -> None:
        """For a function that may warn."""
        self._require_quiet(np)
        raised = (kind for action, _, kind, *_ in warnings.filters if action == "error")
        if sys.stderr is not self.stderr or any(issubclass(RuntimeWarning, k) for k in raised):
            self._refuse("NumPy's warnings are raised or caught.", "calls a function that may warn")

    def _signed(
        self, name: str, cells: Sequence[Cell], forms: Sequence[Affine], result: Affine
    ) -> Cell:
        """Marks a result that may be -0.0."""
        is_signed = any(map(self._may_be_minus_zero, cells)) or (
            name in _SIGNING and any(self.symbols.range(form)[0] < 0 for form in forms)
        )
        if not is_signed or name in _UNSIGNED or name.startswith(_FLAGS):
            return self._cell(result)
        return signed(self._cell(result), self, (name, self._tie_break(name)), *cells)

    def _tie_break(self, name: str) -> Hashable:
        """Which of 0.0 and -0.0 is the greater hangs on the function, and on the arrays' layout."""
        return name in _EXTREMES and (here(), outline(self.calls))

    def _is_pole(self, dividend: Cell, divisor: Cell) -> bool:
        """Whether a quotient is positive, and at worst infinite."""
        if type(dividend) is Form or dividend <= 0 or divisor.origin:
            return False
        return bool(self.symbols.range(self.affine(divisor))[0] >= 0)

    def capped(self, cells: Sequence[Cell]) -> Sequence[Cell]:
        """Beside `k`, `c / norm` may as well be `c / max(norm, c / 2k)`, which is finite."""
        if not self.poles or not {Form, int, float}.issuperset(map(type, cells)):
            return cells
        if not (caps := [c for c in cells if type(c) is not Form and 0 < c < math.inf]):
            return cells

        def finite(cell: Cell) -> Cell:
            key = Affine(cell.constant, cell.terms) if type(cell) is Form else None
            if key not in self.poles:
                return cell
            dividend, divisor = map(self._current, self.poles[key])
            terms, least = Terms(self.symbols, here(), self._is_known), dividend * HALF
            raised = terms.maximum(divisor, least * (1 / mpq(caps[0])))
            return typed(self._cell(terms.divide(dividend, raised)), cell.kind)

        return list(map(finite, cells))

    def open_kind(self, cells: Sequence[Cell]) -> OpenKind:
        self.has_open_kinds = True
        if self.symbols.draws_in(*(forms := tuple(map(self.affine, cells)))):
            return OpenKind(frozenset(), contenders=forms)
        return OpenKind(frozenset(), raw_site=here())

    def _nearly_ties(self, name: str, form: Affine, other: Affine | None = None) -> bool:
        if name in _COMPARING:
            return regions.nearly_ties(form - other, self.symbols)
        step = ONE if other is None else other.constant
        return regions.nearly_ties(form - HALF * (name == "rint"), self.symbols, step)

    def _raise(self, python: Callable[..., Any], cells: Sequence[Cell], *values: int) -> NoReturn:
        """With values of the cells' own types, on which the message may depend."""
        if self.has_tables:
            reason = "A number from a table may be Python's, which raises here, or NumPy's."
            self._refuse(f"{reason} Do this step on an array.", "may be undefined here")
        kinds = [cell.known_kind() if type(cell) is Form else type(cell) for cell in cells]
        with self.modelling():
            python(*(kind(value) for kind, value in zip(kinds, values, strict=True)))
        self._refuse("A function is taken outside its domain.", "may be undefined here")

    def _is(self, form: Affine, needs: str) -> bool:
        flag = self.symbols.make("equal" if needs == "not zero" else needs, [form], here())
        return bool(self._listed(flag)) != (needs == "not zero")

    def _is_known(self, form: Affine, needs: str) -> bool:
        """Whether the subject has itself made sure that a form is in a function's domain."""
        low, high = regions.bounds(form, self.constraints, self.symbols) if form.terms else (0, 0)
        return bool(low > 0 or (needs == "at least" and low == 0 < high))

    def _bind_wild(self, function: Any, cells: Sequence[Cell], python: Any) -> Cell:
        name, is_flag = function.__name__, function.__name__.startswith(_FLAGS)
        if all(type(cell) is not Form or not cell.is_wild for cell in cells):
            if (result := self._beside_infinity(function, cells)) is not None:
                return result
            if all(type(c) is not Form or self._is_listable(self.affine(c)) for c in cells):
                return self._on_listed(python or _on_floats(function), cells)
        if python and not is_flag and name not in ("absolute", "fabs", "copysign"):
            self._refuse(CONCRETE, f"calls Python's `{python.__name__}`, which may raise here")
        most = 1 if is_flag else len(cells) - 1 if name.startswith("arg") else None
        kinds, on_numbers = list(map(_kind, cells)), _on_floats(function)

        def compute(*values: float) -> Any:
            numbers = (int(v) if kind is int else v for kind, v in zip(kinds, values, strict=True))
            return on_numbers(*numbers)

        if all(kind is int for kind in kinds):  # It is another function than that of floats.
            name += "(integers)"
        if call := self._tie_break(function.__name__):
            name += f"{{{call}}}"
        return self._opaque(name, cells, compute, most)

    def _on_listed(self, compute: Callable[..., Any], cells: Sequence[Cell]) -> Cell:
        self._require_unheard()
        with self.modelling():
            result = compute(
                *(_kind(c)(self.concretize(c)) if type(c) is Form else c for c in cells)
            )
        return result.item() if isinstance(result, np.generic) else result

    def _beside_infinity(self, function: Any, cells: Sequence[Cell]) -> Cell | None:
        """A comparison, a maximum or a `where` of tame forms and of numbers that are not."""
        name = function.__name__
        if name == "where":
            return cells[1 if self._is(self.affine(cells[0]), "not zero") else 2]
        if all(type(cell) is Form or math.isfinite(cell) for cell in cells):
            if name.startswith(_FLAGS) and any(
                type(c) is not Form and not is_tame(c) for c in cells
            ):
                return self.bind(function, [c if type(c) is Form else c + 0.0 for c in cells])
            return None
        if name.startswith(("greater", "less", "equal", "not_equal")):
            return function(*(0.0 if type(cell) is Form else cell for cell in cells)).item()
        if name in ("maximum", "minimum"):
            best = function.reduce([0.0 if type(cell) is Form else cell for cell in cells]).item()
            finite = [cell for cell in cells if type(cell) is Form or math.isfinite(cell)]
            return self.bind(function, finite) if math.isfinite(best) else best
        return None

    def opaque(self, name: str, cells: Sequence[Cell], compute: Callable[..., Any]) -> Cell:
        return self._opaque(name, cells, compute, None)

    def _opaque(
        self, name: str, cells: Sequence[Cell], compute: Callable[..., Any], most: int | None
    ) -> Cell:
        """A wild term, or a whole one from 0 to `most`. What is no fraction goes in its name."""
        self._require_unheard()
        fixed = {i: c for i, c in enumerate(cells) if type(c) is not Form and not is_tame(c)}
        forms = [self.affine(c) for i, c in enumerate(cells) if i not in fixed]

        def computed(*values: float) -> Any:
            given = iter(values)
            return compute(*(fixed[i] if i in fixed else next(given) for i in range(count)))

        signs = {i: (number, math.copysign(1, number)) for i, number in fixed.items()}  # NaN's too
        count, name = len(cells), f"{name}{signs or ''}"
        if not name.startswith(_COMPARING) and (sign := self.sign_of(*cells)):
            name, forms = f"{name}{{{sign.history}}}", [*forms, *sign.forms]
            term = Term(name, tuple(forms), here(), partial(_with_either_zero, computed))
        else:
            term = Term(name, tuple(forms), here(), computed)
        self._looked_at(forms)
        ends = None if most is None else (ZERO, mpq(most))
        self.has_wild |= ends is None
        return self._cell(self.symbols.opaque(term, ends, whole=most is not None))

    def _minus_log(self, name: str, form: Affine) -> Affine | None:
        """The logarithm of an unseen uniform or exponential draw is noise of a known law."""
        form = form + 1 if name == "log1p" else form
        if name not in ("log", "log1p") or len(form.terms) != 1:
            return None
        ((index, a),), symbols = form.terms.items(), self.symbols
        mirrored = symbols.law(index) is laws.UNIFORM and form.constant == -a > 0
        if symbols.law(index) not in _MINUS_LOG or index in self._used:
            return None
        if not mirrored and not form.constant == 0 < a:
            return None
        draw = Draw(_MINUS_LOG[symbols.law(index)], symbols[index].site, 1.0, index, mirrored)  # type: ignore[union-attr]
        child = symbol(symbols.draw(None, draw))
        parent = symbols.make("exp", [-child])
        self._settle(index, -parent + 1 if mirrored else parent)
        self.n_coins -= symbols.law(index) is laws.UNIFORM
        return symbols.make("log", [Affine(abs(a))]) - child

    def _in_logarithms(self, name: str, forms: list[Affine]) -> list[Affine]:
        """Unseen draws that are scaled by a weight, or by each other, are exponentials of noise."""
        symbols = self.symbols
        if name not in ("multiply", "divide"):
            return forms
        drawn = [symbols.law(min(f.terms)) if len(f.terms) == 1 else None for f in forms]
        is_weighted = any(len(symbols.exponentials(f)) == 1 and symbols.data_in(f) for f in forms)
        is_race = is_weighted and laws.EXPONENTIAL in drawn
        if is_race or (name == "divide" and drawn == [laws.UNIFORM] * 2):
            for form in forms:
                self._minus_log("log", self._current(form))
        return list(map(self._current, forms))


def _kind(cell: Cell) -> type:
    """Whether a function is given the cell as an `int` or as a `float`."""
    kind = stand_in_kind(kind_of(cell))
    return int if issubclass(kind, int | np.integer | np.bool_) else float


def _with_either_zero(compute: Callable[..., Any], *values: float) -> Any:
    """NaN if the sign of a zero changes the result, and -0.0 for any zero. Neither is folded."""
    result = compute(*values)
    return (result or -0.0) if result == compute(*(v or -0.0 for v in values)) else math.nan


def _on_floats(function: Any) -> Callable[..., Any]:
    if function in (np.maximum, np.minimum):
        return lambda *values: function.reduce(values)
    if function in (np.argmax, np.argmin):
        return lambda *values: function(values)
    return lambda *values: np.asarray(function(*values))[()]
