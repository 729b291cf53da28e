"""A traced number: a constant plus a weighted sum of draws.

Linear arithmetic gives another form. A comparison is recorded as a decision. Anything else pins the
form: its value becomes part of the path, and the subject goes on with a plain number. A form is no
subclass of `float`, whose value compiled code could read unseen.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dpaudit.tracing.sites import is_users
from dpaudit.tracing.stops import MAX_SUMMED, TooLarge

if TYPE_CHECKING:
    from dpaudit.tracing.recording import Recording

Terms: TypeAlias = dict[int, float]
"""The coefficient of each draw, by its index in the run. Shared between forms, so never edited."""
Cell: TypeAlias = Any
"""A form or a plain Python number."""

_PLAIN = (float, int, bool)
_NUMPY = (np.floating, np.integer, np.bool_)


def _binary(
    ufunc: np.ufunc, rule: Callable[[Any, Any], Any], *, reflected: bool = False
) -> Callable[[Form, Any], Any]:
    def method(self: Form, other: Any) -> Any:
        kind = type(other)
        if kind is not Form and kind not in _PLAIN:
            if issubclass(kind, _NUMPY):
                result = method(self, other.item())
                return np.float64(result) if type(result) is float else result
            elif hasattr(other, "__array__") or kind in (list, tuple):
                return ufunc(other, self) if reflected else ufunc(self, other)
            elif isinstance(other, Real):
                other = float(other)
            else:
                return NotImplemented
        return rule(other, self) if reflected else rule(self, other)

    return method


def add(one: Cell, other: Cell, sign: int = 1) -> Cell:
    """`one + sign * other`. Noise that cancels, or meets an infinity or NaN, is gone."""
    if type(other) is not Form:
        if type(one) is not Form:
            return one + sign * other
        run, constant, terms = one.run, one.constant + sign * other, one.terms
    elif type(one) is not Form:
        run, constant = other.run, one + sign * other.constant
        terms = other.terms if sign == 1 else {i: -a for i, a in other.terms.items()}
    else:
        run, constant, terms = one.run, one.constant + sign * other.constant, one.terms.copy()
        if other.run is not run:
            return add(one.pinned(), other.pinned(), sign)
        run.n_summed += len(terms)
        if run.n_summed > MAX_SUMMED and run.is_open:
            run.stop(TooLarge(f"The sums that a run makes hold over {MAX_SUMMED:,} draws."))
        for i, a in other.terms.items():
            if total := terms.get(i, 0) + sign * a:
                terms[i] = total
            else:
                del terms[i]
    return Form(run, constant, terms) if terms and math.isfinite(constant) else constant


def subtract(one: Cell, other: Cell) -> Cell:
    return add(one, other, -1)


def _sum(sign: int, one: Cell, other: Cell) -> Cell:
    """An addition that the subject makes, which may be where its noise meets the data."""
    total, run = add(one, other, sign), (one if type(one) is Form else other).run
    return run.summed(total, one, other) if run.watches_sums else total


def multiply(one: Cell, other: Cell) -> Cell:
    # Of two forms the earlier is pinned: it is more often a noisy scale than the noise itself.
    if type(one) is not Form or (type(other) is Form and max(one.terms) < max(other.terms)):
        one, other = other, one
    factor = pinned(other)
    if not math.isfinite(factor):
        return one.sign() * factor
    terms = {i: product for i, a in one.terms.items() if (product := a * factor)}
    return Form(one.run, one.constant * factor, terms) if terms else one.constant * factor


def divide(one: Cell, other: Cell) -> Cell:
    divisor = pinned(other)
    if type(one) is not Form or divisor == 0 or not math.isfinite(divisor):
        return float(np.divide(pinned(one), divisor))
    terms = {i: ratio for i, a in one.terms.items() if (ratio := a / divisor)}
    return Form(one.run, one.constant / divisor, terms) if terms else one.constant / divisor


def pinned(cell: Cell) -> Any:
    return cell.pinned() if type(cell) is Form else cell


def _exceeds(one: Cell, other: Cell, *, strictly: bool = True) -> bool:
    form, rest = (one, other) if type(one) is Form else (other, one)
    if type(rest) is not Form and not math.isfinite(rest):
        return bool(rest < 0 if rest is other else rest > 0)
    return bool(form.run.is_positive(subtract(one, other), strictly))


def _reaches(one: Cell, other: Cell) -> bool:
    return _exceeds(one, other, strictly=False)


def _equals(one: Form, other: Cell) -> bool:
    if type(other) is not Form and not math.isfinite(other):
        return False
    return one.run.is_zero(subtract(one, other))


def _pinning(function: Callable[[Any, Any], Any]) -> Callable[[Cell, Cell], Any]:
    return lambda one, other: function(pinned(one), pinned(other))


def _both_ways(ufunc: np.ufunc, rule: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _binary(ufunc, rule), _binary(ufunc, rule, reflected=True)


class Form:
    """`constant + sum(terms[i] * draw i)`. It is an integer if all those numbers are."""

    __slots__ = ("constant", "run", "terms")

    def __init__(self, run: Recording, constant: float, terms: Terms) -> None:
        self.run = run
        self.constant = constant
        self.terms = terms

    @property
    def is_whole(self) -> bool:
        return type(self.constant) is int and all(type(a) is int for a in self.terms.values())

    def pinned(self) -> Any:
        """The plain value, which both inputs must now share."""
        return self.run.pin(self)

    def sign(self) -> int:
        return self.run.sign(self)

    __add__, __radd__ = _both_ways(np.add, partial(_sum, 1))
    __sub__, __rsub__ = _both_ways(np.subtract, partial(_sum, -1))
    __mul__, __rmul__ = _both_ways(np.multiply, multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide, divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide, _pinning(operator.floordiv))
    __mod__, __rmod__ = _both_ways(np.mod, _pinning(operator.mod))
    __divmod__, __rdivmod__ = _both_ways(np.divmod, _pinning(divmod))
    __pow__, __rpow__ = _both_ways(np.power, _pinning(operator.pow))
    __and__, __rand__ = _both_ways(np.bitwise_and, _pinning(operator.and_))
    __gt__, __lt__ = _both_ways(np.greater, _exceeds)
    __ge__, __le__ = _both_ways(np.greater_equal, _reaches)
    __eq__: Any = _binary(np.equal, _equals)
    __ne__: Any = _binary(np.not_equal, lambda one, other: not _equals(one, other))

    def __neg__(self) -> Cell:
        return multiply(self, -1)

    def __pos__(self) -> Form:
        return self

    def __abs__(self) -> Cell:
        return self if self.run.is_positive(self, False) else -self

    def __bool__(self) -> bool:
        return not self.run.is_zero(self)

    def __floor__(self) -> int:
        return self.run.floor(self)

    def __ceil__(self) -> int:
        return -self.run.floor(-self)

    def __trunc__(self) -> int:
        if self.run.is_coin(self.terms):
            return math.floor(self) if self >= 0 else math.ceil(self)
        return int(self.pinned())

    def __round__(self, ndigits: int | None = None) -> Any:
        return self if self.is_whole and not ndigits else round(self.pinned(), ndigits)

    def __int__(self) -> int:
        if self.is_whole:
            self.run.escaping()
        return self.__trunc__()

    def __index__(self) -> int:
        if not self.is_whole:
            raise TypeError("'float' object cannot be interpreted as an integer")
        return int(self.pinned())

    def __float__(self) -> float:
        self.run.escaping()
        return float(self.pinned())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.run.escaping() and (dtype is None or dtype == np.object_):
            return np.fromiter([self], object).reshape(())
        return np.array(self.pinned(), dtype=dtype)

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __format__(self, spec: str) -> str:
        return format(self.pinned(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        value = self.pinned()
        return type(value), (value,)

    def __deepcopy__(self, memo: Any = None) -> Form:
        return self

    __copy__ = item = tolist = __deepcopy__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance`, a plain number. A library might hand it to compiled code."""
        if not is_users(sys._getframe(1).f_code.co_filename):
            return Form
        return int if self.is_whole else float

    # As a NumPy scalar does, a form has the methods of an array. The arrays are built on forms.

    def __getattr__(self, name: str) -> Any:
        from dpaudit.tracing.arrays import TracedArray, cells_of

        if name.startswith("_") or not hasattr(np.float64, name):
            if type(getattr(np, name, None)) is np.ufunc:  # how NumPy treats an array of objects
                return lambda *others: getattr(np, name)(self, *others)
            raise AttributeError(f"'float' object has no attribute {name!r}")
        if not hasattr(np.ndarray, name):
            return getattr(np.float64(self.pinned()), name)
        return getattr(TracedArray(cells_of(self)), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from dpaudit.tracing.ufuncs import apply_ufunc

        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from dpaudit.tracing.functions import apply_function

        return apply_function(function, arguments, options)


Real.register(Form)
