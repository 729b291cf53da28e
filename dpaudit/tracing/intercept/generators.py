"""Generators that draw through the run under way, and are ordinary ones outside a run.

Each has a source: a bit generator, whose words name its draws, or a real generator, if its seed was
a constant or came from the data. What such a generator gives is no noise.
"""

from __future__ import annotations

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.random import MT19937, PCG64, BitGenerator, Generator, RandomState, default_rng

from dpaudit.tracing.intercept.samplers import Source, held, sample
from dpaudit.tracing.sites import here, is_auditors
from dpaudit.tracing.symbolic.arrays import (
    FLOAT,
    INT,
    TracedArray,
    cells_of,
    dtype_of,
    holds_traced,
    plain,
)
from dpaudit.tracing.symbolic.interpreter import active, suspect
from dpaudit.tracing.symbolic.ufuncs import stand_in

_Random = random.Random
_MOST_HELD = 1_000
_NO_DRAWS = ("seed", "get_state", "set_state", "spawn")


def _noise_bits(seed: Any, real: Callable[[Any], Any] = default_rng) -> BitGenerator | None:
    """The bit generator for a seed that is random, in the run under way. Otherwise None."""
    return None if (run := active()) is None else run.bits_for(seed, real)


def _copied(source: Any) -> Any:
    """Two generators in one state share their draws, which a tree of paths cannot show."""
    if (run := active()) is not None and run.is_exact:
        run.suspect("copies a generator, or saves its state")
    return copy.deepcopy(source)


class _StandsFor(type):
    """While a traced class has the name of the real one, it must own the real one's instances."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls in (TracedGenerator, TracedRandomState, TracedRandom):
            return isinstance(instance, cls.__mro__[1])
        return super().__instancecheck__(instance)


def _source_of(generator: Any, run: Any) -> Source:
    """NumPy builds some methods on others, which a subclass may replace. The rules do not."""
    is_usual = type(generator) in TRACED or generator is NUMPY_GLOBAL
    if not is_usual or any(map(callable, vars(generator).values())):
        suspect("draws from a generator with methods of its own")
    return Source(run, generator._source, issubclass(type(generator), RandomState))


def _with_samplers(cls: type, real: type) -> None:
    def forwarding(name: str) -> Callable[..., Any]:
        def method(self: Any, /, *arguments: Any, **options: Any) -> Any:
            run, source = active(), self._source
            if run is None or not isinstance(source, BitGenerator):
                ordinary = real(source) if isinstance(source, BitGenerator) else source
                return getattr(ordinary, name)(*plain(arguments), **plain(options))
            return sample(name, _source_of(self, run), *arguments, **options)

        return method

    for name, _ in inspect.getmembers(real, callable):
        if not name.startswith("_") and name not in _NO_DRAWS:
            setattr(cls, name, forwarding(name))


def named_as(new: Any, real: Any) -> Any:
    """A subject may choose a scale by the name of its sampler."""
    for name in ("__name__", "__qualname__", "__doc__") if type(new) is FunctionType else ():
        setattr(new, name, getattr(real, name, None) or getattr(new, name))
    return new


class TracedGenerator(Generator, metaclass=_StandsFor):
    """Takes the place of `np.random.Generator`."""

    def __init__(self, bit_generator: BitGenerator) -> None:
        super().__init__(bit_generator)
        self._source = _noise_bits(bit_generator) or Generator(bit_generator)

    def __reduce__(self) -> Any:
        if isinstance(self._source, BitGenerator):
            return noise_generator, (_copied(self._source),)
        return self._source.__reduce__()

    def spawn(self, n_children: int) -> list[Generator]:
        make = noise_generator if isinstance(self._source, BitGenerator) else Generator
        return [make(bits) for bits in self.bit_generator.spawn(n_children)]


def _guarding_bits(cls: type, name: str) -> None:
    """Compiled code draws from these bits directly, out of sight."""
    real = getattr(cls.__mro__[1], name)

    def bits(self: Any) -> Any:
        if not is_auditors(sys._getframe(1).f_code.co_filename):
            suspect("hands a generator's bits to other code")
        return real.__get__(self)

    setattr(cls, name, property(bits))


def noise_generator(bits: BitGenerator) -> Generator:
    """A traced generator whose bits are known to be random."""
    generator = Generator.__new__(TracedGenerator)
    Generator.__init__(generator, bits)
    generator._source = bits
    return generator


def traced_default_rng(seed: Any = None) -> Generator:
    if type(seed) is TracedRandomState:
        seed._is_shared, source = True, seed._source
        return noise_generator(source) if isinstance(source, BitGenerator) else default_rng(source)
    bits = None if isinstance(seed, Generator | RandomState) else _noise_bits(seed)
    return default_rng(plain(seed)) if bits is None else noise_generator(bits)


def truncated_laplace(generator: Any, scale: float, low: float, high: float) -> Any:
    """For a stand-in: a Laplace draw, given that it lies in a range that holds 0."""
    run, source = active(), getattr(generator, "_source", None)
    if run is not None and isinstance(source, BitGenerator):
        (word,) = _source_of(generator, run).words(1)
        return scale * run.truncated_laplace(word, scale, low / scale, high / scale)
    while not low <= (draw := generator.laplace(scale=scale)) <= high:
        pass
    return draw


class _Saved(tuple[Any, ...]):
    """The state of a traced generator: its source, as it was."""


def _fixed(source: Any) -> Any:
    """A generator in a given state draws no noise, and counts its draws out of sight."""
    if (run := active()) is not None:
        run.fixed_seeds.append(here())
    return source


class TracedRandomState(RandomState, metaclass=_StandsFor):
    """Takes the place of `np.random.RandomState`."""

    _source: Any
    _is_shared = False

    def __init__(self, seed: Any = None) -> None:
        super().__init__(seed if isinstance(seed, BitGenerator) else PCG64(0))
        self._is_shared = isinstance(seed, BitGenerator)
        self._source = _noise_bits(seed, RandomState) or RandomState(plain(seed))

    def seed(self, seed: Any = None) -> None:
        self._restart(_noise_bits(seed, RandomState) or RandomState(plain(seed)))

    def _restart(self, source: Any) -> None:
        if self._is_shared:
            suspect("restarts a generator whose bits another one shares")
        self._source = source

    def get_state(self, legacy: bool = True) -> Any:
        if isinstance(self._source, BitGenerator):
            return _Saved([_copied(self._source)])
        return self._source.get_state(legacy)

    def set_state(self, state: Any) -> None:
        if isinstance(state, _Saved):
            self._restart(copy.deepcopy(state[0]))
        else:
            (source := RandomState()).set_state(state)
            self._restart(_fixed(source))

    def __reduce__(self) -> Any:
        return with_source, (TracedRandomState, _copied(self._source))


def with_source(cls: type, source: Any) -> Any:
    generator = cls()
    generator._source = source
    return generator


def _is_altered(generator: Any) -> bool:
    """Python's generator builds its methods on each other, and any of them can be replaced."""
    return not {"_source", "gauss_next"}.issuperset(vars(generator))


class TracedRandom(_Random, metaclass=_StandsFor):
    """Takes the place of `random.Random`, whose other methods are built on these."""

    _source: Any

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._source = _noise_bits(a, _Random) or _Random(plain(a))

    def getstate(self) -> Any:
        if isinstance(self._source, BitGenerator):
            return _Saved([_copied(self._source)])
        return self._source.getstate()

    def setstate(self, state: Any) -> None:
        if isinstance(state, _Saved):
            self._source = copy.deepcopy(state[0])
        else:
            (source := _Random()).setstate(state)
            self._source = _fixed(source)

    def __reduce__(self) -> Any:
        return with_source, (TracedRandom, _copied(self._source))

    def _draw(self, name: str, traced: Callable[[Source], Any], *args: Any, **more: Any) -> Any:
        run, source = active(), self._source
        is_global = self is PYTHON_GLOBAL
        is_usual = vars(self).get("gauss_next") is None and (
            is_global or type(self) is TracedRandom
        )
        if not is_usual or _is_altered(REAL_PYTHON_GLOBAL if is_global else self):
            suspect("draws from a generator with methods of its own")
        if not isinstance(source, BitGenerator):
            return getattr(source, name)(*args, **more)
        if run is None:
            return getattr(_Random(source.random_raw()), name)(*args, **more)
        return traced(Source(run, source))

    def _randbelow(self, n: int) -> Any:
        return self._draw("_randbelow", lambda s: s.run.integers(s.words(1), 0, n)[0], n)

    def getrandbits(self, k: int, /) -> Any:
        return self._draw("getrandbits", lambda s: s.run.integers(s.words(1), 0, 2**k)[0], k)

    def random(self) -> Any:
        return self._draw("random", partial(sample, "random"))

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return self._normal("gauss", mu, sigma)

    def _normal(self, name: str, mu: Any, sigma: Any) -> Any:
        def traced(source: Source) -> Any:
            """One draw, though the parameters be arrays."""
            if type(sigma) in (float, int):
                return mu + sample("normal", source, 0, abs(sigma))
            return mu + sample("normal", source) * sigma

        return self._draw(name, traced, mu, sigma)

    def normalvariate(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return self._normal("normalvariate", mu, sigma)

    def expovariate(self, lambd: float = 1.0) -> Any:
        return self._draw("expovariate", lambda s: sample("exponential", s) / lambd, lambd)

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> Any:
        def traced(source: Source) -> list[Any]:
            tried = [None if w is None else plain(stand_in(w)) for w in (weights, cum_weights)]
            _Random(0).choices(range(len(population)), tried[0], cum_weights=tried[1], k=0)
            if hasattr(cum_weights, "keys"):
                source.run.suspect("gives `choices` running totals that it reads by their labels")
            steps = () if cum_weights is None else (b - a for a, b in pairwise([0, *cum_weights]))
            if shares := list(steps if weights is None else weights):
                if not all(dtype_of(w) in (FLOAT, INT) or type(w) is bool for w in shares):
                    source.run.suspect("gives `choices` weights that may not add up as numbers do")
                p = (
                    TracedArray(cells_of(shares))
                    if holds_traced(shares)
                    else np.array(shares, float)
                )
                if np.any(p < 0):
                    source.run.suspect("gives `choices` a negative weight")
                if not np.sum(p) > 0:
                    raise ValueError("Total of weights must be greater than zero")
            picks = sample("choice", source, len(population), k, p=p / p.sum() if shares else None)
            return [population[i] for i in plain(picks).tolist()]

        if isinstance(weights, Iterator):
            weights = list(weights)
        return self._draw("choices", traced, population, weights, cum_weights=cum_weights, k=k)


_with_samplers(TracedGenerator, Generator)
_with_samplers(TracedRandomState, RandomState)
_guarding_bits(TracedGenerator, "bit_generator")
_guarding_bits(TracedRandomState, "_bit_generator")
for _traced in (TracedGenerator, TracedRandomState, TracedRandom):
    _traced.__name__ = _traced.__name__.removeprefix("Traced")
    for _name, _method in vars(_traced).items():
        named_as(_method, getattr(_traced.__mro__[1], _name, None))


def _global(cls: type, real: Any) -> Any:
    """A module's hidden generator. Each run has its own, and outside a run it is the real one."""

    def get(self: Any) -> Any:
        if (run := active()) is None:
            return real
        if cls.__name__ not in run.global_sources:
            run.global_sources[cls.__name__] = PCG64(run.entropy())
        return run.global_sources[cls.__name__]

    def put(self: Any, source: Any) -> None:
        if (run := active()) is not None:
            run.global_sources[cls.__name__] = source
        elif hasattr(self, "_is_built") and not isinstance(source, BitGenerator):
            if isinstance(real, RandomState):
                real.set_state(source.get_state())
            else:
                real.setstate(source.getstate())

    generator = type(cls)(cls.__name__, (cls,), {"_source": property(get, put)})(0)
    generator._is_built = True
    return generator


REAL_NUMPY_GLOBAL = np.random.mtrand._rand
REAL_PYTHON_GLOBAL = random.random.__self__  # type: ignore[attr-defined]
NUMPY_GLOBAL = _global(TracedRandomState, REAL_NUMPY_GLOBAL)
PYTHON_GLOBAL = _global(TracedRandom, REAL_PYTHON_GLOBAL)


TRACED = (TracedGenerator, TracedRandomState, TracedRandom)


def real_generator_like(traced: Any) -> Any:
    if issubclass(type(traced), TracedGenerator):
        return default_rng(0)
    return REAL_PYTHON_GLOBAL if issubclass(type(traced), TracedRandom) else REAL_NUMPY_GLOBAL


def traced_twin(value: Any) -> Any:
    """What takes the place of a generator that was made before the run, or of its method.

    One that outlives a run goes on to new numbers in the next, so it is noise whatever its seed.
    """
    kind = type(value)
    if kind is tuple and len(value) <= _MOST_HELD:
        twins = [traced_twin(item) for item in value]
        return tuple(map(lambda twin, item: twin or item, twins, value)) if any(twins) else None
    # Compiled methods are of either kind, by the version of NumPy.
    if kind in (BuiltinMethodType, MethodType) and type(value.__self__) is not tuple:
        owner = traced_twin(value.__self__)
        return None if owner is None else getattr(owner, value.__name__)
    if value is REAL_NUMPY_GLOBAL or value is REAL_PYTHON_GLOBAL:
        return NUMPY_GLOBAL if kind is RandomState else PYTHON_GLOBAL
    if kind is Generator:
        return noise_generator(held(value.bit_generator))
    if kind is RandomState:
        return with_source(TracedRandomState, held(value._bit_generator))
    if kind is _Random and not _is_altered(value):
        return with_source(TracedRandom, held(_twister_of(value)))
    return None


@cache
def _twister_of(generator: random.Random) -> BitGenerator:
    """With its own stream, which a `RandomState` may share."""
    *key, position = generator.getstate()[1]
    bits = MT19937(0)
    bits.state = {**bits.state, "state": {"key": np.array(key, np.uint32), "pos": position}}
    return bits
