"""A traced number: a constant plus a weighted sum of symbols.

Linear arithmetic gives another form, and the run decides what anything else gives. A form is no
subclass of `float`, whose value compiled code could read unseen.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, partial
from numbers import Number, Real
from typing import Any, TypeAlias

import numpy as np

from dpaudit.tracing.sites import caller
from dpaudit.tracing.stops import MAX_SUMMED, TooLarge
from dpaudit.tracing.symbolic.interpreter import Cell, Interpreter, sees_plain_types, unknown_type
from dpaudit.tracing.symbolic.kinds import (
    BOOLS,
    FLOATS,
    INTS,
    PYTHON_KINDS,
    OpenKind,
    in_python,
    options_of,
    result_kind,
    stand_in_kind,
)

Terms: TypeAlias = dict[int, Any]
"""The coefficient of each symbol, by its index. Shared between forms, so never edited."""

_PLAIN = (float, int, bool)
_COMPARING = (operator.eq, operator.ne, operator.gt, operator.ge)
_NUMPY = (np.floating, np.integer, np.bool_)


def _made(run: Interpreter, constant: Any, terms: Terms) -> Cell:
    if terms:
        return Form(run, constant, terms)
    if type(constant) in _PLAIN:
        return constant
    return int(constant) if constant.denominator == 1 else float(constant)


def signed(cell: Cell, run: Interpreter, *origin: Any) -> Cell:
    """A new result, which may be -0.0 by this step and these operands."""
    if not run.is_exact or (type(cell) is not Form and cell):
        return cell
    form = cell if type(cell) is Form else Form(run, run.number(0), {})
    form.origin = origin
    return form


def belies_zero(cell: Cell, real: Any) -> bool:
    """Whether the plain value for which a cell stands is a zero of a sign that it cannot have."""
    if type(cell) is Form:
        return not (cell.origin or cell.is_wild) and belies_zero(0.0, real)
    return bool(cell == real == 0) and math.copysign(1, cell) != math.copysign(1, real)


def _count_summed(run: Interpreter, size: int) -> None:
    run.n_summed += size
    if run.n_summed > MAX_SUMMED and run.is_open:
        run.stop(TooLarge(f"The sums that a run makes hold over {MAX_SUMMED:,} symbols."))


def add(one: Cell, other: Cell, sign: int = 1) -> Cell:
    """`one + sign * other`. A symbol that cancels, or meets an infinity or NaN, is gone."""
    if type(other) is not Form:
        if type(one) is not Form:
            return one + other if sign == 1 else one - other
        if one.is_wild:
            return one.run.bind(np.add if sign == 1 else np.subtract, (one, other))
        if not math.isfinite(other):
            return sign * other
        form = Form(one.run, one.constant + sign * one.run.number(other), one.terms)
        if not other and math.copysign(1, other) != sign:  # Only a sum of two -0.0 is -0.0.
            form.origin = one.origin
        return form
    if type(one) is not Form:
        return add(other if sign == 1 else multiply(other, -1), one)
    if (run := one.run) is not other.run:
        return add(run.concretize(one), other.run.concretize(other), sign)
    if one.is_wild or other.is_wild:
        return run.bind(np.add if sign == 1 else np.subtract, (one, other))
    terms = one.terms.copy()
    _count_summed(run, len(other.terms) + len(terms) // 4)  # A copy is that much cheaper.
    for i, a in other.terms.items():
        if sign != 1:
            a = -a
        if i not in terms:
            terms[i] = a
        elif summed := terms[i] + a:
            terms[i] = summed
        else:
            del terms[i]
    summed = _made(run, one.constant + sign * other.constant, terms)
    is_signed = one.origin and (other.origin if sign == 1 else other.origin is not one.origin)
    is_signed = is_signed and not run.is_atomless(one)
    return signed(summed, run, sign, one, other) if is_signed else summed


def unsigned(cell: Cell) -> Cell:
    """With 0.0 in the place of -0.0, as a sum that starts from 0 gives."""
    return add(cell, 0)


def subtract(one: Cell, other: Cell) -> Cell:
    return add(one, other, -1)


def total(cells: Iterable[Cell]) -> Cell:
    """The sum, taken by halves so that no long form is copied often."""
    parts = list(cells) or [0]
    while len(parts) > 1:
        parts = [*map(_watched(1), parts[::2], parts[1::2]), *parts[len(parts) & ~1 :]]
    return parts[0]


@cache
def _watched(sign: int) -> Callable[[Cell, Cell], Cell]:
    """An addition that the subject makes, which may be where its noise meets the data."""

    def rule(one: Cell, other: Cell) -> Cell:
        result, form = add(one, other, sign), one if type(one) is Form else other
        if type(form) is Form and form.run.watches_sums:
            return form.run.summed(result, one, other)
        return result

    return rule


def _is_factor(form: Cell, number: Cell) -> bool:
    """Whether a product is linear. With 0 it is not: the sign of a zero can be read."""
    is_number = type(number) is not Form and number != 0 and math.isfinite(number)
    return is_number and type(form) is Form and not form.is_wild


def _scaled(form: Form, factor: Any) -> Cell:
    terms = {i: product for i, a in form.terms.items() if (product := a * factor)}
    scaled = _made(form.run, form.constant * factor, terms)
    origin = ("negative", form) if factor < 0 else form.origin
    return signed(scaled, form.run, *origin) if origin else scaled


def multiply(one: Cell, other: Cell) -> Cell:
    if type(one) is not Form:
        if type(other) is not Form:
            return one * other
        one, other = other, one
    if _is_factor(one, other):
        return _scaled(one, one.run.number(other))
    return one.run.bind(np.multiply, (one, other))


_LINEAR: dict[Any, Callable[..., Cell]] = {
    np.add: _watched(1),
    np.subtract: _watched(-1),
    np.multiply: multiply,
    np.negative: lambda cell: multiply(cell, -1),
    np.positive: lambda cell: cell,
    np.conjugate: lambda cell: cell,
}
ON_BOOLS: dict[Any, Any] = {
    **dict.fromkeys([np.add, np.bitwise_or], np.logical_or),
    **dict.fromkeys([np.multiply, np.bitwise_and], np.logical_and),
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
"""What a ufunc does if its result is a bool."""


def apply(function: Any, cells: Sequence[Cell], python: Callable[..., Any] | None = None) -> Cell:
    """A ufunc of some cells. See `Interpreter.bind`."""
    if (rule := _LINEAR.get(function)) is not None:
        return rule(*cells)
    form = next((cell for cell in cells if type(cell) is Form), None)
    if form is None:
        return function(*cells).item()
    if function is np.divide and _is_factor(*cells):
        return _scaled(form, 1 / form.run.number(cells[1]))
    return form.run.bind(function, cells, python)


def concrete(cell: Cell) -> Any:
    return cell.run.concretize(cell) if type(cell) is Form else cell


def require_fit(*cells: Cell) -> None:
    """NumPy holds these as `int64`s, which wrap around or raise where a form goes on."""
    for cell in cells:
        if type(cell) is Form:
            cell.run.require_fit(cell)


def kind_of(value: Any) -> Any:
    return value.kind if type(value) is Form else type(value)


def typed(cell: Cell, kind: Any) -> Any:
    """A cell as a scalar of the type that the subject would have on plain numbers."""
    if type(cell) is Form:
        if (kind is bool or kind is np.bool_) and "lazy scalars" not in cell.run.hooks:
            return kind(cell.run.concretize(cell))  # `is True` would fail on a form.
        if cell.kind is kind and not cell.is_wild:  # Lists tell two NaNs apart by identity.
            return cell
        form = Form(cell.run, cell.constant, cell.terms, kind, cell.is_wild)
        form.origin = () if kind is int or kind is np.int64 else cell.origin
        return form
    if type(kind) is OpenKind:
        unknown_type()
    return stand_in_kind(kind)(cell)


def untyped(value: Any) -> Cell:
    """A scalar as a cell. NumPy's loops over objects use its operators, which must be Python's."""
    if type(value) is Form:
        return typed(value, in_python(value.kind))
    return value.item() if isinstance(value, np.generic) else value


def operate(function: Any, python: Callable[..., Any], *operands: Any) -> Any:
    """A Python operator or function, of scalars."""
    run = next(o for o in operands if type(o) is Form).run
    kinds = tuple([o.kind if type(o) is Form else type(o) for o in operands])
    kind = result_kind(python, kinds)
    if type(kind) is not OpenKind and kind not in _PLAIN and kind not in PYTHON_KINDS:
        if not issubclass(kind, np.floating):  # A narrow integer may wrap around.
            return python(*(o.concretized() if type(o) is Form else o for o in operands))
        run.narrowed(np.dtype(kind))
        kind = np.float64
    if np.float16 in kinds and np.float64 not in kinds:  # A comparison rounds to three digits too.
        run.narrowed(np.dtype(np.float16))
    if run.has_tables and kind is bool:
        kind = OpenKind(BOOLS)
    options = options_of(kind)
    if options <= BOOLS:
        function = ON_BOOLS.get(function, function)
    if not options.issubset(_PLAIN) and np.float64 not in kinds:
        require_fit(*(o for o, own in zip(operands, kinds, strict=True) if int in options_of(own)))
        if np.int64 in kinds and any(type(o) is int and abs(o) >= 2**63 for o in operands):
            run.suspect("mixes an `int64` with a number that it cannot hold")
    cells = [o.item() if issubclass(type(o), np.generic) else o for o in operands]
    if function is np.power and options & INTS and cells[1] < 0:
        if run.has_tables:  # NumPy's whole numbers raise here.
            unknown_type()
        return python(*(o.concretized() if type(o) is Form else o for o in operands))
    is_numpys = options <= PYTHON_KINDS.keys() and not run.has_tables
    result = apply(function, cells, None if is_numpys else python)
    if type(result) is not Form:
        if type(kind) is OpenKind and options <= BOOLS:
            return Form(run, run.number(int(result)), {}, kind)
        return result if function is np.power and kind in _PLAIN else typed(result, kind)
    if np.int64 in options or (run.has_tables and int in options):
        run.require_fit(typed(result, kind))
    if result.is_wild and options & INTS and options & FLOATS:
        unknown_type()  # Whole numbers have no NaN, and give 0 in its place.
    return typed(result, kind)


def _is_array_like(value: Any) -> bool:
    """Whether a NumPy scalar reads numbers from it, and so does not leave the operator to it."""
    if type(value) in (bytes, list, str, tuple):
        return False
    return bool((array := np.asarray(value)).ndim or array.dtype != object)


def _binary(function: Any, python: Callable[..., Any], *, reflected: bool = False) -> Any:
    def method(self: Form, other: Any) -> Any:
        kind = type(other)
        # A list finds a NaN equal if it is the same object.
        may_be_twin = python is operator.eq and kind is Form and self.is_wild and other is not self
        if may_be_twin and other.terms == self.terms:
            self.run.suspect("compares two copies of what may be NaN: use `np.isnan`")
        if kind is not Form and kind not in _PLAIN and not issubclass(kind, _NUMPY):
            if type(self.kind) is OpenKind and kind in (list, tuple):
                unknown_type()
            # A NumPy scalar takes a list for an array, but leaves `*` to repeat it.
            is_list = kind in (list, tuple) and function is not np.multiply
            if hasattr(kind, "__array__") or (is_list and self.kind in PYTHON_KINDS):
                return function(other, self) if reflected else function(self, other)
            if not issubclass(kind, Number):
                may_be_numpys = self.run.has_tables or options_of(self.kind) - {*_PLAIN}
                if may_be_numpys and _is_array_like(other):
                    self.run.suspect(f"mixes a symbol with a {kind.__name__}")
                return NotImplemented
            # Arithmetic rounds a fraction, and a comparison does not.
            is_float = kind is Fraction and (python not in _COMPARING or float(other) == other)
            if not is_float or self.kind not in (float, np.float64):
                self.run.suspect(f"mixes a symbol with a {kind.__name__}")
            if not issubclass(kind, Real):
                pair = self.concretized(), other
                return python(*(pair[::-1] if reflected else pair))
            other = int(other) if issubclass(kind, int) else float(other)
        return operate(function, python, *((other, self) if reflected else (self, other)))

    return method


def _both_ways(function: Any, python: Callable[..., Any]) -> tuple[Any, Any]:
    return _binary(function, python), _binary(function, python, reflected=True)


def _ordering(method: Any) -> Any:
    """pandas sorts objects in one way and floats in another, which differ among equals."""

    def checked(self: Form, other: Any) -> Any:
        if self.run.is_exact and "frames" in self.run.hooks:
            frame = caller()
            is_pandas = frame.f_globals.get("__name__", "").startswith("pandas.")
            if is_pandas and frame.f_locals.get("kind") in ("quicksort", "heapsort"):
                self.run.refuse_tie()
        return method(self, other)

    return checked


def _unary(function: Any, python: Callable[..., Any]) -> Any:
    return lambda self: operate(function, python, self)


_round_to_a_digit = partial(round, ndigits=1)


class Form:
    """`constant + sum(terms[i] * symbol i)`.

    `kind` is the type that it would have on plain numbers, which may be an `OpenKind`.
    One that `is_wild` may be NaN or infinite, so that no rule of arithmetic holds for it.

    Equal forms may still differ in the sign of a zero. So one that may be -0.0 has an `origin`:
    the step that made it, and the operands of that step.
    """

    __slots__ = ("constant", "is_wild", "kind", "origin", "run", "terms")

    def __init__(
        self, run: Any, constant: Any, terms: Terms, kind: Any = float, is_wild: bool = False
    ) -> None:
        self.run: Interpreter = run
        self.constant = constant
        self.terms = terms
        self.kind = kind
        self.is_wild = is_wild
        self.origin: tuple[Any, ...] = ()
        if kind is int:
            run.has_ints = True

    def concretized(self) -> Any:
        """The plain value, of its own type."""
        return self.known_kind()(self.run.concretize(self))

    __add__, __radd__ = _both_ways(np.add, operator.add)
    __sub__, __rsub__ = _both_ways(np.subtract, operator.sub)
    __mul__, __rmul__ = _both_ways(np.multiply, operator.mul)
    __truediv__, __rtruediv__ = _both_ways(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide, operator.floordiv)
    __mod__, __rmod__ = _both_ways(np.remainder, operator.mod)
    __pow__, __rpow__ = _both_ways(np.power, operator.pow)
    __and__, __rand__ = _both_ways(np.bitwise_and, operator.and_)
    __or__, __ror__ = _both_ways(np.bitwise_or, operator.or_)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__ = _both_ways(np.left_shift, operator.lshift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift, operator.rshift)
    __gt__, __lt__ = map(_ordering, _both_ways(np.greater, operator.gt))
    __ge__, __le__ = _both_ways(np.greater_equal, operator.ge)
    __eq__ = _binary(np.equal, operator.eq)
    __ne__ = _binary(np.not_equal, operator.ne)
    __neg__ = _unary(np.negative, operator.neg)
    __pos__ = _unary(np.positive, operator.pos)
    __abs__ = _unary(np.absolute, abs)
    __invert__ = _unary(np.invert, operator.invert)
    __floor__ = _unary(np.floor, math.floor)
    __ceil__ = _unary(np.ceil, math.ceil)

    def __trunc__(self) -> Any:
        return operate(np.trunc, int, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None:
            return operate(np.rint, round, self)
        if not self.run.is_exact:
            return round(self.concretized(), ndigits)
        rounded = apply(np.rint, [self * (unit := 10.0 ** operator.index(ndigits))]) / unit
        return typed(rounded, result_kind(_round_to_a_digit, (self.kind,)))

    def __bool__(self) -> bool:
        is_bool = options_of(self.kind) <= BOOLS
        return bool(concrete(self if is_bool else apply(np.not_equal, (self, 0))))

    def __int__(self) -> int:
        self.run.escaping()
        return int(concrete(self.__trunc__()))

    def __index__(self) -> int:
        if not options_of(self.kind) <= {bool, *INTS}:
            name = self.known_kind().__name__
            raise TypeError(f"{name!r} object cannot be interpreted as an integer")
        return int(concrete(self))

    def __float__(self) -> float:
        self.run.escaping()
        return float(concrete(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.run.escaping() and (dtype is None or dtype == np.object_):
            return np.fromiter([self], object).reshape(())
        return np.array(self.concretized(), dtype=dtype)

    def __hash__(self) -> int:
        return hash(concrete(unsigned(self)))  # Neither a type nor the sign of a zero shows in it.

    def __repr__(self) -> str:
        return repr(self.concretized())

    def __str__(self) -> str:
        return str(self.concretized())

    def __format__(self, spec: str) -> str:
        return format(self.concretized(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        value = self.concretized()
        return type(value), (value,)

    def __deepcopy__(self, memo: Any = None) -> Form:
        return self

    __copy__ = __deepcopy__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the subject's `isinstance`, a plain number. A library might pass it to C code."""
        return self.known_kind() if sees_plain_types(sys._getframe(1)) else Form

    def known_kind(self) -> type:
        if type(self.kind) is OpenKind:
            unknown_type()
        return stand_in_kind(self.kind)  # type: ignore[no-any-return]


Real.register(Form)
