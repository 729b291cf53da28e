"""The table of rules for NumPy's samplers, within a run.

A rule first calls NumPy's own sampler on a spare generator. That gives the errors, the shape and
the type of whichever version is installed, so that the rule has only the law to get right.
"""

from __future__ import annotations

import array
import copy
import math
import operator
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.random import PCG64, BitGenerator, Generator, RandomState
from scipy import special

from dpaudit.tracing import laws
from dpaudit.tracing.intercept.runs import Run
from dpaudit.tracing.laws import Law
from dpaudit.tracing.sites import here
from dpaudit.tracing.stops import Unsupported
from dpaudit.tracing.symbolic.arrays import (
    FLOAT,
    INT,
    TracedArray,
    buffered,
    cells_of,
    floats,
    has_forms,
    holds_traced,
    is_traced,
    laid_out,
    layout,
    plain,
)
from dpaudit.tracing.symbolic.forms import Form, typed
from dpaudit.tracing.symbolic.ordering import SortedList
from dpaudit.tracing.symbolic.ufuncs import stand_in, store

_MOST_TRIALS = 10_000
"""A binomial of more trials is not tabulated, so its parameters may not depend on the data."""
_FLATTEST = 1e-6
"""A variance that is this share of the largest is known to a relative 1e-9."""
_NO_COV = "has a covariance that is not symmetric and positive semi-definite"
_SUM_TOLERANCE = math.sqrt(np.finfo(float).eps)
"""By so much NumPy lets the weights of a choice miss 1, before it scales them."""
_SPARE = {False: Generator(PCG64(0)), True: RandomState(0)}
_POSITIVE = {
    "beta": ("a", "b"),
    "chisquare": ("df",),
    "gamma": ("shape", "scale"),
    "standard_gamma": ("shape",),
    "standard_t": ("df",),
}
"""Laws that an exact run takes for opaque terms, and their parameters, which must be positive."""


_STREAMS: dict[BitGenerator, tuple[int, ...]] = {}


def held(bits: BitGenerator) -> BitGenerator:
    """Notes how the stream of a subject's own generator starts. Runs may put two out of step."""
    if bits not in _STREAMS:
        _STREAMS[bits] = tuple(copy.deepcopy(bits).random_raw(4))
    return bits


class Source:
    """A generator's bits, in a run. `is_legacy` if the generator is a `RandomState`."""

    def __init__(self, run: Run, bits: BitGenerator, is_legacy: bool = False) -> None:
        self.run, self._bits, self.is_legacy = run, bits, is_legacy

    def words(self, count: int) -> list[int]:
        """Each is made of two, since those of a Mersenne Twister have only 32 bits and collide."""
        self.run.make_room(count)
        raw = self._bits.random_raw(2 * count).tolist()
        if self.run.is_exact and self.run.is_symbolic:  # Names can be out of step by one word.
            first = self.run.streams.setdefault(_STREAMS.get(self._bits, self._bits), self._bits)
            wide = {word for word in raw if word >> 32}
            if first is not self._bits or not self.run.raw_words.isdisjoint(wide):
                self.run.suspect("draws from two generators of one stream")
            self.run.raw_words |= wide
        return [high << 64 | low for high, low in zip(raw[::2], raw[1::2], strict=True)]

    def real(self, name: str, *arguments: Any, **options: Any) -> Any:
        """What NumPy's own sampler returns."""
        if "size" in options:
            options["size"] = plain(options["size"])
            self.make_room(options["size"])
        model = getattr(_SPARE[self.is_legacy], name)(*arguments, **options)
        self.run.sampling(np.shape(model))
        return model

    def make_room(self, size: Any) -> None:
        """Refuse a vast size before NumPy allocates it. What is no size is NumPy's to refuse."""
        with suppress(TypeError):
            self.run.make_room(
                math.prod(map(operator.index, size if np.iterable(size) else [size]))
            )

    def like(self, model: Any, cells: list[Any]) -> Any:
        """Cells in the shape and the type of what NumPy's own sampler returned."""
        if type(model) is np.ndarray and Form not in map(type, cells):
            return buffered(np.array(cells, model.dtype).reshape(model.shape))
        if Form not in map(type, cells):
            return type(model)(cells[0])
        dtype = np.asarray(model).dtype
        if dtype not in (FLOAT, INT):
            self.run.narrowed(dtype)
            model = np.array(model, dtype := FLOAT if dtype.kind == "f" else INT)[()]
        if type(model) is not np.ndarray:
            return typed(cells[0], type(model))
        return TracedArray(np.fromiter(cells, object, len(cells)).reshape(model.shape), dtype)

    def parameter(self, value: Any) -> Any:
        """A sampler's parameter, in which only an exact run can keep symbols."""
        if not holds_traced(value):
            return value
        if not self.run.is_exact:
            return plain(value)
        return np.positive(value if is_traced(value) else _as_operand(floats(value)))

    def picks(self, size: int, count: int) -> list[int]:
        """So many of `range(size)`, without replacement and in a random order."""
        if not self.run.is_exact:
            law = Law("permutation", (size, count))
            (word,) = self.words(1)
            return list(self.run.other(word, law, lambda bits: _picks(bits, size, count)))
        left = list(range(size))
        ranks = (self.run.integers([w], 0, size - i)[0] for i, w in enumerate(self.words(count)))
        return [left.pop(operator.index(rank)) for rank in ranks]


def _picks(bits: BitGenerator, size: int, count: int) -> Any:
    return Generator(bits).choice(size, count, replace=False).tolist()


def _has_symbols(value: Any) -> bool:
    return is_traced(value) and has_forms(cells_of(value))


def _tried(value: Any, legal: float = 1.0) -> Any:
    """A parameter for NumPy's own sampler: a `legal` number where it holds symbols."""
    if holds_traced(value) and has_forms(cells_of(value)):
        return stand_in(value) * legal
    return plain(value)


def _noise(law: Law, source: Source, model: Any, loc: Any = 0, scale: Any = 1) -> Any:
    is_number = type(scale) in (float, int, np.float64)
    words = source.words(model.size if type(model) is np.ndarray else 1)
    drawn = source.like(model, source.run.noise(law, words, float(scale) if is_number else 1.0))
    if not is_number or scale != 1:
        drawn = drawn * _as_operand(scale)
    if type(loc) not in (float, int) or loc != 0 or not (is_number and scale):  # It may be -0.0.
        drawn = drawn + _as_operand(loc)
    return _retyped(source, model, drawn)


def _retyped(source: Source, model: Any, drawn: Any) -> Any:
    """Arithmetic makes NumPy's scalar of a float, and of an array of no axes."""
    if type(model) is np.ndarray and not model.ndim:
        return source.like(model, [cells_of(drawn).item()])
    return typed(drawn, float) if type(model) is float else drawn


def _as_operand(value: Any) -> Any:
    """NumPy's samplers read any parameter as float64, and drop its labels."""
    if type(value) in (float, int) or is_traced(value):
        return value
    return TracedArray(cells_of(value)) if holds_traced(value) else np.asarray(value, float)[()]


def _scaled(
    law: Law, name: str, source: Source, loc: Any = 0.0, scale: Any = 1.0, size: Any = None
) -> Any:
    loc, scale = floats(loc), source.parameter(floats(scale))
    model = source.real(name, _tried(loc), _tried(scale), size=size)
    if _has_symbols(scale) and np.any(scale <= 0):
        if np.any(scale < 0):
            raise ValueError("scale < 0")
        source.run.suspect("has a scale that may be -0.0, for which NumPy raises")
    return _noise(law, source, model, loc, scale)


def _exponential(source: Source, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(laws.EXPONENTIAL, "laplace", source, 0, scale, size)


def _standard(
    law: Law, name: str, source: Source, size: Any = None, *more: Any, **rest: Any
) -> Any:
    source.make_room(size := plain(size))
    given = [stand_in(value) for value in more]
    model = source.real(name, size, *given, **{k: stand_in(v) for k, v in rest.items()})
    out = next(
        (value for value in (*more, *rest.values()) if isinstance(value, np.ndarray | TracedArray)),
        None,
    )
    drawn = _noise(law, source, model)
    return drawn if out is None else store(out, drawn)


def _uniform(source: Source, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = source.parameter(np.subtract(_as_operand(high), _as_operand(low)))
    if not _has_symbols(width):
        model = source.real("uniform", 0, plain(width), size=size)
    else:
        model = source.real("uniform", 0, _tried(width), size=size)
        if np.any(width < 0):
            source.real("uniform", 1, 0)  # Some generators raise for this.
        if np.any(width == 0):
            source.run.suspect("has a width that may be -0.0, for which NumPy raises")
    if source.run.is_exact and not _has_symbols(width):  # A width in floats would miss `high`.
        u, low, high = _noise(laws.UNIFORM, source, model), _as_operand(low), _as_operand(high)
        return _retyped(source, model, u * high - u * low + low)
    return _noise(laws.UNIFORM, source, model, low, width)


def _multivariate_normal(
    source: Source, mean: Any, cov: Any, size: Any = None, *more: Any, **options: Any
) -> Any:
    options |= dict(zip(("check_valid", "tol"), more, strict=False))
    model = source.real("multivariate_normal", _tried(mean), plain(cov), size=size, **options)
    variances, axes = np.linalg.eigh(cov := np.asarray(plain(cov), float))
    if not np.allclose(cov, cov.T, 1e-12, 0) or variances[0] < -1e-12 * variances[-1]:
        source.run.stop(Unsupported("There is no model of this law of noise.", (here(), _NO_COV)))
    is_diagonal = np.count_nonzero(cov) == np.count_nonzero(cov.diagonal())
    if variances[0] < _FLATTEST * variances[-1] and not is_diagonal:
        source.run.suspect("has a covariance so nearly singular that rounding could pass for noise")
    root = axes * np.sqrt(np.abs(variances))
    return _noise(laws.GAUSSIAN, source, model) @ root.T + _as_operand(mean)


def _each(source: Source, model: Any, draw: Callable[..., Any], *parameters: Any) -> Any:
    """One draw for each place, from a word and that place's parameters."""
    columns = [np.broadcast_to(cells_of(p), np.shape(model)).ravel().tolist() for p in parameters]
    return source.like(model, list(map(draw, source.words(np.size(model)), *columns)))


def _geometric(source: Source, p: Any, size: Any = None) -> Any:
    def draw(word: int, p: float) -> Any:
        return 1 if p == 1 else source.run.noise(laws.geometric(p), [word], 1.0)[0]

    return _each(source, source.real("geometric", p := plain(p), size=size), draw, p)


def _binomial(source: Source, n: Any, p: Any, size: Any = None) -> Any:
    n, p, run = plain(n), source.parameter(p), source.run
    model = source.real("binomial", n, _tried(p), size=size)
    if np.asarray(n).max(initial=0) > _MOST_TRIALS:
        return _other("binomial", source, n, p, size=size)
    if _has_symbols(p) and not np.all((p >= 0) & (p <= 1)):
        source.real("binomial", n, _tried(p, 2), size=size)  # It raises, in its own words.

    def draw(word: int, n: int, p: Any) -> Any:
        if run.is_exact and (n == 1 or type(p) is Form):  # Coins are tossed once they are seen.
            words = [word, *source.words(n - 1)] if n else []
            return sum(u < p for u in run.noise(laws.UNIFORM, words, 1.0))
        if n == 1:
            return run.choice(word, np.array([1 - p, p], dtype=float))
        hits, misses = np.arange(n + 1), np.arange(n, -1, -1)
        ways = special.gammaln(n + 1) - special.gammaln(hits + 1) - special.gammaln(misses + 1)
        weights = np.exp(ways + special.xlogy(hits, p) + special.xlog1py(misses, -p))
        if run.is_exact and 0 < p < 1 and not weights.all():
            run.suspect("draws a binomial whose rarest counts have a chance that no float holds")
        return run.choice(word, weights)

    return _each(source, model, draw, np.asarray(n).astype(int), p)


def _multinomial(source: Source, n: Any, pvals: Any, size: Any = None) -> Any:
    n, pvals = plain(n), source.parameter(pvals)
    if np.ndim(n) or np.ndim(pvals) != 1 or n != 1:
        return _other("multinomial", source, n, pvals, size=size)
    model = source.real("multinomial", n, _tried(pvals, 1 / len(pvals)), size=size)
    if _has_symbols(pvals):
        if not (np.all(pvals >= 0) and pvals[-1] > 0 and source.run.sums_to_one(pvals)):
            source.run.suspect("gives `multinomial` weights that may not sum to 1")
    else:
        # The last outcome gets what is left, unless that is only rounding.
        rounding = math.sqrt(np.finfo(np.result_type(np.asarray(pvals := plain(pvals)), 1.0)).eps)
        rounding = len(pvals) * np.finfo(float).eps if source.run.is_exact else rounding
        pvals = np.array(pvals, dtype=float)
        if abs(left := 1 - pvals.sum()) > rounding:
            room = (1 - np.append(0, pvals[:-1]).cumsum()).clip(0)
            pvals = np.append(np.minimum(pvals, room)[:-1], room[-1])
        elif left > 0 == pvals[-1]:
            source.run.suspect("gives `multinomial` a last weight of 0, which rounding may raise")
        pvals /= pvals.sum()
    picks = [source.run.choice(word, pvals) for word in source.words(model.size // len(pvals))]
    return np.eye(len(pvals), dtype=model.dtype)[picks].reshape(model.shape)


def _integers(
    source: Source, low: Any, high: Any = None, size: Any = None, *more: Any, **rest: Any
) -> Any:
    low, high = plain((0, low) if high is None else (low, high))
    options = dict(zip(("dtype", "endpoint"), more, strict=False)) | rest
    name = "randint" if source.is_legacy else "integers"
    model = source.real(name, low, high, size=size, **options)
    extra = bool(options.get("endpoint"))
    if any(np.any(end % 1) for end in map(np.asarray, (low, high))):
        source.run.suspect("draws integers between ends that are not whole")
    if np.ndim(low) or np.ndim(high):

        def draw(word: int, low: int, high: int) -> Any:
            return source.run.integers([word], int(low), int(high) + extra)[0]

        return _each(source, model, draw, low, high)
    drawn = source.run.integers(source.words(np.size(model)), int(low), int(high) + extra)
    if type(model) is not np.ndarray or Form in map(type, drawn):
        return source.like(model, drawn)
    return np.array(drawn, model.dtype).reshape(model.shape)


def _choice(
    source: Source,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    *more: Any,
    **rest: Any,
) -> Any:
    options = dict(zip(("axis", "shuffle"), more, strict=False)) | rest
    source.real("choice", stand_in(a), size=0, **options)  # It may refuse `a` or the axis.
    is_count, axis = np.ndim(stand_in(a)) == 0, options.pop("axis", 0)
    count = operator.index(a) if is_count else np.shape(stand_in(a))[axis]
    p = source.parameter(p)
    tried = None if p is None else _tried(p, 1 / max(count, 1))
    model = source.real("choice", count, size=size, replace=replace, p=tried, **options)
    if p is not None:
        picks = _weighted(source, np.size(model), replace, p)
    elif replace:
        picks = source.run.integers(source.words(np.size(model)), 0, count)
    else:
        picks = source.picks(count, np.size(model))
        if not options.get("shuffle", True):
            source.run.suspect("draws a sample whose order is NumPy's own")
    if is_count:
        return source.like(model, picks)
    return np.take(_as_array(a), np.reshape(plain(picks), np.shape(model)).astype(int)[()], axis)


def _weighted(source: Source, count: int, replace: bool, p: Any) -> list[int]:
    if not _has_symbols(p):
        p = np.array(plain(p), dtype=float)
        p /= p.sum()
    # Each fault has a message of its own, which NumPy is left to word.
    elif np.isnan(p).any():
        with source.run.modelling():  # No plain run need overflow to confirm this.
            source.real("choice", 1, p=[np.nan])
    elif np.any(p < 0):
        source.real("choice", 2, p=[-1, 2])
    elif not source.run.sums_to_one(p):
        if not abs(np.sum(p) - 1) <= _SUM_TOLERANCE:
            source.real("choice", 1, p=[2])
        p = p / np.sum(p)
    picks, weights, is_left = list[int](), p, np.ones(len(p), dtype=bool)
    for word in source.words(count):
        if picks and not replace:
            is_left[picks[-1]] = False
            if not np.sum(weights := np.where(is_left, p, 0.0)) > 0:
                raise ValueError("Fewer non-zero entries in p than size")
            weights = weights / np.sum(weights)
        picks.append(source.run.choice(word, weights))
    return picks


def _as_array(x: Any) -> Any:
    if is_traced(x) or not holds_traced(x):
        return x if is_traced(x) else np.asarray(x)
    return np.positive(np.stack(x))


def _permutation(source: Source, x: Any, *arguments: Any, **options: Any) -> Any:
    if np.ndim(stand_in(x)) == 0:
        source.make_room(x := plain(x))
        size = len(source.real("permutation", x, *arguments, **options))
        return np.array(source.picks(size, size), dtype=int)
    model = source.real("permutation", stand_in(x), *arguments, **options)
    (axis,) = (*arguments, *options.values()) or (0,)
    size = (values := _as_array(x)).shape[axis]
    taken = np.take(values, np.array(source.picks(size, size), dtype=int), axis=axis)
    if is_traced(taken):
        return laid_out(cells_of(taken), model, taken.dtype)
    model[...] = taken
    return model


def _shuffle(source: Source, x: Any, *arguments: Any, **options: Any) -> None:
    if type(x) is np.ndarray or issubclass(type(x), TracedArray):
        x[...] = _permutation(source, x, *arguments, **options)
        return
    source.real("shuffle", [0] * len(x), *arguments, **options)
    if type(x) not in (list, SortedList, deque, bytearray, array.array):
        source.run.suspect(f"shuffles a {type(x).__name__} in place, whose items may be views")
    items = x.copy() if isinstance(x, np.ndarray) else x
    for place, item in enumerate([items[i] for i in source.picks(len(x), len(x))]):
        x[place] = item


def _frozen(value: Any) -> Any:
    """A parameter in a form that can be hashed and compared."""
    if hasattr(value, "__len__") and not isinstance(value, str):
        return np.shape(value), tuple(np.ravel(value).tolist())
    return value


def _other(name: str, source: Source, *arguments: Any, **options: Any) -> Any:
    """A draw of any other law is free only if both inputs give it the same parameters."""
    if source.run.is_exact:
        return _opaque_draw(name, source, *arguments, **options)
    arguments, options = plain(arguments), plain(options)
    # Which argument is the size, only NumPy knows. A whole number that comes last may be.
    if len(arguments) > 1 and name not in ("binomial", "hypergeometric", "multinomial"):
        source.make_room(arguments[-1])
    source.real(name, *arguments, **options)  # An error must come before the draw is recorded.

    def sample(bits: BitGenerator) -> Any:
        real = RandomState(bits) if source.is_legacy else Generator(bits)
        return getattr(real, name)(*arguments, **options)

    law = Law(name, tuple(map(_frozen, (*arguments, *options, *options.values()))))
    return buffered(source.run.other(source.words(1)[0], law, sample))


def _opaque_draw(name: str, source: Source, *arguments: Any, size: Any = None, **more: Any) -> Any:
    """Some function of the parameters and of a uniform draw that nothing else holds."""
    run, count = source.run, len(names := _POSITIVE.get(name, ()))
    while len(arguments) < count and names[len(arguments)] in more:
        arguments += (more.pop(names[len(arguments)]),)
    if not count or more or len(arguments) > count + 1:
        note = f"draws from the law `{name}`"
        run.stop(Unsupported("There is no model of this law of noise.", (here(), note)))
    given = [source.parameter(p) for p in arguments[:count]]
    model = source.real(name, *map(_tried, given), size=(*arguments[count:], size)[0])
    if not all(np.all(p > 0) for p in given if _has_symbols(p)):
        run.suspect(f"gives `{name}` a parameter that may not be positive")

    def compute(u: float, *parameters: float) -> Any:
        return getattr(Generator(PCG64(int(u * 2**53))), name)(*parameters)

    def draw(word: int, *parameters: Any) -> Any:
        return run.opaque(name, [*run.noise(laws.UNIFORM, [word], 1.0), *parameters], compute)

    return _each(source, model, draw, *given)


def _of_shape(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda source, *shape: rule(source, shape or None)


_random = partial(_standard, laws.UNIFORM, "random")
_standard_normal = partial(_standard, laws.GAUSSIAN, "standard_normal")
_RULES: dict[str, Callable[..., Any]] = {
    "laplace": partial(_scaled, laws.LAPLACE, "laplace"),
    "logistic": partial(_scaled, laws.LOGISTIC, "logistic"),
    "gumbel": partial(_scaled, laws.GUMBEL, "gumbel"),
    "normal": partial(_scaled, laws.GAUSSIAN, "normal"),
    "exponential": _exponential,
    "standard_exponential": partial(_standard, laws.EXPONENTIAL, "standard_exponential"),
    "standard_normal": _standard_normal,
    "randn": _of_shape(_standard_normal),
    "multivariate_normal": _multivariate_normal,
    "uniform": _uniform,
    "random": _random,
    "random_sample": _random,
    "rand": _of_shape(_random),
    "geometric": _geometric,
    "binomial": _binomial,
    "multinomial": _multinomial,
    "integers": _integers,
    "randint": _integers,
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}


def sample(name: str, source: Source, *arguments: Any, **options: Any) -> Any:
    """What the generator's method of this name gives in a run."""
    rule, run = _RULES.get(name, partial(_other, name)), source.run
    if run.is_symbolic or not run.is_exact or name == "shuffle":
        return rule(source, *arguments, **options)
    # The plain runs that check a tree draw by these rules too, so here NumPy checks the rule.
    real = getattr(_SPARE[source.is_legacy], name)(*arguments, **options)
    if _layout(drawn := rule(source, *arguments, **options), name) != _layout(real, name):
        run.stop(Unsupported("There is no model of this draw.", (here(), f"calls `{name}`")))
    return drawn


def _layout(drawn: Any, name: str) -> Any:
    if isinstance(drawn, np.ndarray):
        return type(drawn), drawn.dtype, drawn.shape, layout(drawn)
    return name == "choice" or type(drawn)  # The objects to choose from may be of any types.
