"""Repeats each call that symbols enter on real arrays, in which no two symbols are alike.

A plain run checks a model of NumPy only on the values that it happens to have, and a term that is 0
on nearly every input hides any fault. Here a term takes any value in its range, on its own.
"""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from random import Random
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from gmpy2 import mpq

from dpaudit.tracing.intercept.reach import ATOMS
from dpaudit.tracing.record.deciding import Deciding
from dpaudit.tracing.record.outputs import is_close
from dpaudit.tracing.record.path import Affine
from dpaudit.tracing.record.replays import MISMATCH
from dpaudit.tracing.record.symbols import ONE, ZERO, Symbols, on_floats
from dpaudit.tracing.sites import here
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.arrays import Flat, TracedArray, layout
from dpaudit.tracing.symbolic.forms import Form, belies_zero
from dpaudit.tracing.symbolic.kinds import NUMBERS, options_of, stand_in_kind
from dpaudit.tracing.symbolic.ordering import SortedArray

_INERT: Any = (*ATOMS, np.generic, np.dtype, np.ufunc, type(np.sum), type, type(...))
"""Arguments that no call edits or uses up."""
_NAMED: Any = (np.ufunc, type(np.sum), BuiltinFunctionType, FunctionType, type)
_WIDTH, _GRID = 8, 2**16
"""A symbol takes one of so many values, in a stretch of its range that is at most so wide."""
_MOST_TOTALS = 512


class _NoImage(Exception):
    """A value has no like in plain numbers here."""


class _Image:
    """Plain values for the arguments of one call, in which each symbol takes one of its own."""

    def __init__(self, run: Deciding, shares: _Shares, turn: int) -> None:
        self._run, self._shares, self._turn = run, shares, turn
        self.free: set[int] = set()
        """The symbols in the arguments."""
        self._current: dict[int, Affine] = {}
        """What earlier decisions have made of those."""
        self._memory: dict[tuple[int, Any], Any] = {}

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind is Form:
            return stand_in_kind(value.kind)(self._number(value))
        if kind is Flat:
            return self._array(value).flat
        if kind is np.ndarray or _is_open_array(value):
            return self._array(value)
        if kind in (list, tuple):
            return kind(map(self.of, value))
        if kind is slice:
            return slice(*self.of([value.start, value.stop, value.step]))
        if kind is dict:
            return {name: self.of(item) for name, item in value.items()}
        if not issubclass(kind, _INERT):
            raise _NoImage
        return value

    def _array(self, array: Any) -> Any:
        """It has the strides of the original, and shares memory with the same others."""
        cells, dtype = array if type(array) is np.ndarray else array.cells, array.dtype
        owner = cells if cells.base is None else cells.base
        if dtype.kind not in "biuf" or type(owner) is not np.ndarray or owner.base is not None:
            raise _NoImage
        if (id(owner), dtype) not in self._memory:
            self._memory[id(owner), dtype] = np.zeros(owner.nbytes // cells.itemsize, dtype)
        offset = cells.ctypes.data - owner.ctypes.data
        offset, *strides = (n // cells.itemsize * dtype.itemsize for n in (offset, *cells.strides))
        image = np.ndarray(cells.shape, dtype, self._memory[id(owner), dtype], offset, strides)
        image.flat[:] = list(map(self._number, cells.flat)) if cells is not array else array
        image.flags.writeable = cells.flags.writeable
        return image

    def _number(self, cell: Any) -> Any:
        if type(cell) is not Form:
            return self.of(cell)
        if (form := self._run.affine(cell)).terms is not cell.terms:
            for i in cell.terms.keys() - self._current.keys():
                self._current[i] = self._run.affine(Form(self._run, ZERO, {i: ONE}))
        self.free.update(new := form.terms.keys() - self.free)
        self._shares.choose(new)
        if not (number := self._value(form)) and cell.origin:
            return -0.0
        return int(number) if number.denominator == 1 else float(number)

    def _form(self, cell: Form) -> Affine:
        """A result that was decided before is worked out anew, since the free values are others."""
        return Affine(cell.constant, cell.terms).replaced(self._current)

    def _value(self, form: Affine) -> Any:
        """In fractions, so that rounding breaks no tie."""
        free, terms = self.free, form.terms
        if terms.keys() <= free:
            return form.constant + self._shares.total(terms, self._turn)
        given = {i: a for i, a in terms.items() if i in free}
        parts = (a * self._term(i) for i, a in terms.items() if i not in free)
        return sum(parts, self._value(Affine(form.constant, given)))

    def _term(self, index: int) -> Any:
        if not (term := self._run.symbols.term(index)):
            raise _NoImage
        return mpq(float(on_floats(term)(*(float(self._value(a)) for a in term.arguments))))

    def agrees(self, own: Any, real: Any) -> bool:
        """Whether a traced value comes to the real one, as far as both are finite."""
        if type(own) in (list, tuple) and type(real) is type(own):
            return len(own) == len(real) and all(map(self.agrees, own, real))
        if type(own) is dict:
            return all(map(self.agrees, own.values(), real.values()))
        real = real.base if type(real) is np.flatiter else real
        if (type(own) in (Flat, np.ndarray) or _is_open_array(own)) and type(real) is np.ndarray:
            cells = own if type(own) is np.ndarray else own.cells
            if (own.shape, own.dtype, layout(cells)) != (real.shape, real.dtype, layout(real)):
                return False
            return all(map(self.agrees, cells.flat, real.flat))
        if issubclass(type(own), (Form, *NUMBERS)):
            with suppress(_NoImage, ArithmeticError, ValueError):
                value = float(self._value(self._form(own)) if type(own) is Form else own)
                is_equal = not math.isfinite(value + real) or is_close(value, float(real), 1)
                return is_equal and not (value == 0 and belies_zero(own, real))
        return True


class _Shares:
    """How far along its range each symbol is, for a whole run."""

    def __init__(self, symbols: Symbols, rng: Random) -> None:
        self._symbols, self._random = symbols, rng
        self._values: dict[int, tuple[Any, ...]] = {}
        self._totals: dict[tuple[int, int], tuple[Any, Any]] = {}

    def choose(self, indices: set[int]) -> None:
        """The second is as far from the other end, so a flag is seen both ways.

        The third is the nearest to 0, where values tie and have signs. Real noise is never there.
        """
        for index in sorted(indices.difference(self._values)):
            low, high = self._symbols.ranges[index]
            low = max(low, min(high - _WIDTH, -mpq(_WIDTH, 2)))
            high = min(high, low + _WIDTH)
            step = (high - low) * mpq(2 * self._random.randrange(_GRID) + 1, 2 * _GRID)
            is_whole = index in self._symbols.whole
            is_real_noise = self._symbols.law(index) and not is_whole
            own = (
                low + step,
                high - step,
                low + step if is_real_noise else min(max(low, ZERO), high),
            )
            self._values[index] = tuple(mpq(round(v)) for v in own) if is_whole else own

    def total(self, terms: Mapping[int, Any], turn: int) -> Any:
        """A running sum is long, and one call's result is the next one's argument."""
        if len(self._totals) > _MOST_TOTALS:
            self._totals.clear()
        if (key := (id(terms), turn)) not in self._totals:
            parts = [a * self._values[i][turn] for i, a in terms.items()]
            self._totals[key] = sum(parts, ZERO), terms  # It keeps the id taken.
        return self._totals[key][0]


class Mirror:
    """Repeats so many calls of each outline: `counts` has those that have been, in any run."""

    def __init__(self, run: Deciding, rng: Random, counts: Counter[Hashable], most: int) -> None:
        self._run, self._shares = run, _Shares(run.symbols, rng)
        self._counts, self._most = counts, most

    def call(self, model: Callable[..., Any], real: Callable[..., Any], *given: Any) -> Any:
        """`model` of the arguments and the options. It stops the run if `real` gives otherwise."""
        run, (arguments, options) = self._run, given
        is_done = self._counts[key := outline((real, *given))] >= self._most
        images = [] if is_done else list(self._images(given))
        self._counts[key] += bool(images)
        n_looks, n_decisions = run.n_looks, run.n_decisions
        run.mirror = None if images or is_done else self
        try:
            result = model(*arguments, **options)
        finally:
            run.mirror = self
        for image, plain in images if run.n_decisions == n_decisions else ():
            if run.n_looks > n_looks and _are_related(image.free, run.symbols):
                break
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected = real(*plain[0], **plain[1])
            except (ArithmeticError, ValueError):
                continue  # The subject may have made sure of a domain that these values leave.
            if not image.agrees((result, given), (expected, plain)):
                run.stop(Untraceable(MISMATCH, (here(), "has a model that NumPy belies")))
        return result

    def _images(self, given: Any) -> Iterator[tuple[_Image, Any]]:
        with suppress(_NoImage, OverflowError):
            for turn in range(3):
                image = _Image(self._run, self._shares, turn)
                plain = image.of(given)
                if image.free:
                    yield image, plain


def _is_open_array(value: Any) -> bool:
    """Whether its cells can be read, without revealing an order or deciding a type."""
    return type(value) is TracedArray or (type(value) is SortedArray and value._places is None)


def outline(call: Any) -> Hashable:
    """What may lead a function another way: its arguments' types, layouts and shared memory."""
    owners: dict[int, int] = {}

    def of(value: Any) -> Hashable:
        kind: Any = type(value)
        if kind is Form:
            return options_of(value.kind)
        if kind in (tuple, list, dict):
            return tuple(map(of, value.items() if kind is dict else value))
        if kind is slice:
            return kind, *map(of, (value.start, value.stop, value.step))
        if issubclass(kind, (TracedArray, np.ndarray)):
            cells = getattr(value, "_cells", value)
            owner = owners.setdefault(id(cells if cells.base is None else cells.base), len(owners))
            return kind, getattr(value, "_dtype", cells.dtype), cells.shape, cells.strides, owner
        if issubclass(kind, NUMBERS):
            return kind, value if kind is int and abs(value) < 4 else bool(value > 0)
        name: Hashable = value.__name__ if issubclass(kind, _NAMED) else kind
        return value if kind is str else name

    return of(call)


def _are_related(free: set[int], symbols: Symbols) -> bool:
    """Whether a rule may use that these are not free: one holds another, or is a weight."""
    held = (i for form in symbols.arguments_in(Affine(0, dict.fromkeys(free))) for i in form.terms)
    return not free.isdisjoint(held) or any(symbols.term(i, "exp") for i in free)
