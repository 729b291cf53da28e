"""The methods of NumPy's generators, within a run."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState

from dpaudit.tracing import laws
from dpaudit.tracing.arrays import TracedArray, buffered, is_traced, plain
from dpaudit.tracing.laws import Law
from dpaudit.tracing.runs import WIDE, Run, Weights

# A binomial of more trials is not tabulated, so its parameters may not depend on the data.
_MOST_TRIALS = 10_000
# Longer arrays of integers are left to chance, and are not taken for seeds.
_MOST_STEERED = 1_000
_SUM_TOLERANCE = 1.5e-8  # NumPy's own, on the sum of a choice's probabilities


def _shape(size: Any, *parameters: Any) -> tuple[int, ...] | None:
    """None for a single number."""
    if type(size) is int:
        return (size,)
    if size is not None:
        return tuple(map(operator.index, size)) if np.iterable(size) else (operator.index(size),)
    shapes = [np.shape(p) for p in parameters if type(p) not in (float, int)]
    return np.broadcast_shapes(*shapes) or None if shapes else None


@cache
def _parameters(name: str, legacy: bool) -> list[str]:
    try:
        return [*inspect.signature(getattr(RandomState if legacy else Generator, name)).parameters][
            1:
        ]
    except ValueError:  # older NumPy
        return []


def _frozen(value: Any) -> Any:
    """A parameter in a form that can be hashed and compared."""
    if isinstance(value, np.ndarray | list | tuple):
        return np.shape(value), tuple(np.ravel(value).tolist())
    return value


class Samplers:
    """Each method takes what the generator's method of that name does."""

    def __init__(self, run: Run, bits: BitGenerator, *, legacy: bool = False) -> None:
        self._run, self._bits, self._legacy = run, bits, legacy

    def _words(self, shape: tuple[int, ...] | None) -> list[int]:
        self._run.make_room(count := math.prod(shape or ()))
        words: list[int] = self._bits.random_raw(count).tolist()
        return words

    def _array(self, cells: list[Any], shape: tuple[int, ...] | None) -> Any:
        if shape is None:
            return cells[0]
        if self._run.is_symbolic and cells:
            return TracedArray(np.fromiter(cells, object, len(cells)).reshape(shape))
        return np.array(cells).reshape(shape)

    def _noise(self, law: Law, loc: Any, scale: Any, size: Any, out: Any = None) -> Any:
        scale = plain(scale)
        is_number = type(scale) in (float, int)
        scale = scale if is_number else np.asarray(scale, dtype=float)
        if law is not laws.UNIFORM and (scale < 0 if is_number else (scale < 0).any()):
            raise ValueError("scale < 0")
        shape = _shape(size, loc, scale) if out is None else out.shape
        noted = float(scale) if is_number or scale.size == 1 == scale.ndim + 1 else 1.0
        drawn = self._array(self._run.noise(law, self._words(shape), noted), shape)
        if not is_number or scale != 1:
            drawn = drawn * scale
        if type(loc) not in (float, int) or loc != 0:
            drawn = drawn + (np.asarray(loc) if hasattr(type(loc), "iloc") else loc)
        return drawn if out is None else np.positive(drawn, out=out)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.LAPLACE, loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.LOGISTIC, loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.GUMBEL, loc, scale, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.GAUSSIAN, loc, scale, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.EXPONENTIAL, 0, scale, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._noise(laws.UNIFORM, low, np.subtract(high, low), size)

    def standard_normal(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return self._noise(laws.GAUSSIAN, 0, 1, size, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = None, method: Any = None, out: Any = None
    ) -> Any:
        return self._noise(laws.EXPONENTIAL, 0, 1, size, out)

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return self._noise(laws.UNIFORM, 0, 1, size, out)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, *_: Any, **__: Any) -> Any:
        variances, axes = np.linalg.eigh(plain(cov))
        root = axes * np.sqrt(variances.clip(0))
        return self.standard_normal((*(_shape(size) or ()), len(root))) @ root.T + mean

    def _each(self, draw: Callable[..., Any], size: Any, *parameters: Any) -> Any:
        """One draw for each place, from a word and that place's parameters."""
        parameters = plain(parameters)
        shape = _shape(size, *parameters)
        words = self._words(shape)
        columns = [np.broadcast_to(p, shape or ()).ravel().tolist() for p in parameters]
        cells = list(map(draw, words, *columns))
        if shape is None or any(map(is_traced, cells)):
            return self._array(cells, shape)
        return np.array(cells, dtype=np.int64).reshape(shape)

    def geometric(self, p: Any, size: Any = None) -> Any:
        def draw(word: int, p: float) -> Any:
            if not 0 < p <= 1:
                raise ValueError("p <= 0, p > 1 or p contains NaNs")
            return 1 if p == 1 else self._run.noise(laws.geometric(p), [word], 1.0)[0]

        return self._each(draw, size, p)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        if np.max(plain(n), initial=0) > _MOST_TRIALS:
            return self.other("binomial", n, p, size)
        return self._each(lambda word, n, p: self._run.choice(word, _binomial(n, p)), size, n, p)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if size is not None or np.ndim(n) or np.ndim(pvals) > 1 or n != 1:
            return self.other("multinomial", n, pvals, size)
        weights = np.array(plain(pvals), dtype=float)
        weights[-1] += (left := 1 - weights.sum()) * (left > _SUM_TOLERANCE)
        return 1 * (np.arange(len(weights)) == self.choice(len(weights), p=weights))

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> Any:
        low, high = plain((0, low) if high is None else (low, high))
        shape = _shape(size, low, high)
        if (
            not all(isinstance(end, int | np.integer) for end in (low, high))
            or math.prod(shape or ()) > _MOST_STEERED
        ):
            high = high + 1 if endpoint else high
            return self.other("randint" if self._legacy else "integers", low, high, size, dtype)
        low, high, count = int(low), int(high) + endpoint, math.prod(shape or ())
        if low >= high and count:
            raise ValueError("low >= high")
        drawn = self.whole_numbers(low, high, count)
        if shape is None:
            return drawn[0] if self._legacy and dtype is int else np.dtype(dtype).type(drawn[0])
        return np.array(drawn, dtype=dtype).reshape(shape)

    randint = integers

    def whole_numbers(self, low: int, high: int, count: int) -> list[int]:
        law, word = Law("integers", (low, high, count)), self._words(None)[0]
        drawn: list[int] = self._run.other(
            word, law, lambda steer: steer.integers(low, high, count)
        )
        if high - low >= WIDE:
            self._run.allow_seeds(drawn)
        return drawn

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        is_count = np.ndim(a) == 0
        count, shape = operator.index(a) if is_count else np.shape(a)[axis], _shape(size)
        if p is not None:
            picks = np.array(self._weighted(count, shape, replace, p), int).reshape(shape or ())
        elif replace:
            picks = np.asarray(self.integers(count, size=size))
        else:
            picks = np.asarray(self.other("choice", count, size, False))
        if is_count:
            return int(picks) if shape is None else picks
        return np.take(a if is_traced(a) else np.asarray(a), picks[()], axis=axis)

    def _weighted(self, count: int, shape: Any, replace: bool, p: Any) -> list[int]:
        weights = np.array(plain(p), dtype=float)
        is_coarse = getattr(p, "dtype", None) == np.float32
        tolerance = math.sqrt(_SUM_TOLERANCE) if is_coarse else _SUM_TOLERANCE
        if (
            weights.shape != (count,)
            or not (weights >= 0).all()
            or abs(weights.sum() - 1) > tolerance
        ):
            raise ValueError("p must hold one probability for each entry of a, and sum to 1")
        picks = []
        for word in self._words(shape):
            if not weights.any():
                raise ValueError("Fewer non-zero entries in p than size")
            picks.append(self._run.choice(word, weights / weights.sum()))
            weights[picks[-1]] *= replace
        return picks

    def permutation(self, x: Any, axis: int = 0) -> Any:
        if np.ndim(x) == 0:
            return self.other("permutation", x)
        return np.take(x, self.other("permutation", np.shape(x)[axis]), axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if hasattr(x, "ndim"):
            x[...] = self.permutation(x, axis)
        else:
            x[:] = [x[i] for i in self.other("permutation", len(x))]

    def other(self, name: str, *arguments: Any, **options: Any) -> Any:
        """A draw of any other law is free only if both inputs give it the same parameters."""
        arguments, options = plain(arguments), plain(options)
        given = dict(zip(_parameters(name, self._legacy), arguments, strict=False)) | options
        self._run.make_room(math.prod(_shape(given.get("size")) or ()))

        def sample(steering: Any) -> Any:
            bits = steering.rng.bit_generator
            real = RandomState(bits) if self._legacy else Generator(bits)
            return getattr(real, name)(*arguments, **options)

        parameters = tuple(map(_frozen, (*arguments, *options, *options.values())))
        return buffered(self._run.other(self._words(None)[0], Law(name, parameters), sample))


def _binomial(n: int, p: float) -> Weights:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError("n < 0, p < 0, p > 1 or p is NaN")
    if n == 1:
        return np.array([1 - p, p], dtype=float)
    from scipy.stats import binom

    return binom.pmf(np.arange(n + 1), n, p)
