"""Generators that draw through the run under way, and are ordinary ones outside a run.

Each has a source: a bit generator, whose words name its draws, or a real generator, if its seed was
a constant or came from the data. What such a generator gives is no noise.
"""

from __future__ import annotations

import copy
import inspect
import random
from collections.abc import Callable
from itertools import pairwise
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np
from numpy.random import PCG64, BitGenerator, Generator, RandomState, SeedSequence, default_rng

from dpaudit.tracing.arrays import plain
from dpaudit.tracing.runs import active
from dpaudit.tracing.samplers import Samplers
from dpaudit.tracing.sites import here

_Random = random.Random
_MOST_HELD = 1_000
_NO_DRAWS = ("seed", "get_state", "set_state", "spawn")


def _noise_bits(seed: Any) -> BitGenerator | None:
    """The bit generator for a seed that is random, in the run under way. Otherwise None."""
    if (run := active()) is None:
        return None
    if seed is None:
        return PCG64(run.entropy())
    source = seed.seed_seq if isinstance(seed, BitGenerator) else seed
    entropy = source.entropy if isinstance(source, SeedSequence) else source
    if not isinstance(entropy, str | bytes | bytearray | float | None) and run.is_random(entropy):
        return seed if isinstance(seed, BitGenerator) else PCG64(seed)
    run.fixed_seeds.append(here())
    return None


class _StandsFor(type):
    """While a traced class has the name of the real one, it must own the real one's instances."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls in (TracedGenerator, TracedRandomState, TracedRandom):
            return isinstance(instance, cls.__mro__[1])
        return super().__instancecheck__(instance)


def _with_samplers(cls: type, real: type) -> None:
    def forwarding(name: str) -> Callable[..., Any]:
        def method(self: Any, /, *arguments: Any, **options: Any) -> Any:
            run, source = active(), self._source
            if run is None or not isinstance(source, BitGenerator):
                ordinary = real(source) if isinstance(source, BitGenerator) else source
                return getattr(ordinary, name)(*plain(arguments), **plain(options))
            samplers = Samplers(run, source, legacy=real is RandomState)
            if hasattr(samplers, name):
                return getattr(samplers, name)(*arguments, **options)
            return samplers.other(name, *arguments, **options)

        return method

    for name, _ in inspect.getmembers(real, callable):
        if not name.startswith("_") and name not in _NO_DRAWS:
            setattr(cls, name, forwarding(name))


class TracedGenerator(Generator, metaclass=_StandsFor):
    """Takes the place of `np.random.Generator`."""

    def __init__(self, bit_generator: BitGenerator) -> None:
        super().__init__(bit_generator)
        self._source = _noise_bits(bit_generator) or Generator(bit_generator)

    def __reduce__(self) -> Any:
        if isinstance(self._source, BitGenerator):
            return noise_generator, (self._source,)
        return self._source.__reduce__()

    def spawn(self, n_children: int) -> list[Generator]:
        make = noise_generator if isinstance(self._source, BitGenerator) else Generator
        return [make(bits) for bits in self.bit_generator.spawn(n_children)]


def noise_generator(bits: BitGenerator) -> Generator:
    """A traced generator whose bits are known to be random."""
    generator = Generator.__new__(TracedGenerator)
    Generator.__init__(generator, bits)
    generator._source = bits
    return generator


def traced_default_rng(seed: Any = None) -> Generator:
    if type(seed) is TracedRandomState and isinstance(seed._source, BitGenerator):
        return noise_generator(seed._source)
    bits = None if isinstance(seed, Generator | RandomState) else _noise_bits(plain(seed))
    return default_rng(plain(seed)) if bits is None else noise_generator(bits)


def truncated_laplace(generator: Any, scale: float, low: float, high: float) -> Any:
    """For a stand-in: a Laplace draw, given that it lies in a range that holds 0."""
    run, source = active(), getattr(generator, "_source", None)
    if run is not None and isinstance(source, BitGenerator):
        return scale * run.truncated_laplace(source.random_raw(), scale, low / scale, high / scale)
    while not low <= (draw := generator.laplace(scale=scale)) <= high:
        pass
    return draw


class _Saved(tuple[Any, ...]):
    """The state of a traced generator: its source, as it was."""


class TracedRandomState(RandomState, metaclass=_StandsFor):
    """Takes the place of `np.random.RandomState`."""

    _source: Any

    def __init__(self, seed: Any = None) -> None:
        super().__init__(seed if isinstance(seed, BitGenerator) else PCG64(0))
        self._source = _noise_bits(plain(seed)) or RandomState(plain(seed))

    def seed(self, seed: Any = None) -> None:
        self._source = _noise_bits(plain(seed)) or RandomState(plain(seed))

    def get_state(self, legacy: bool = True) -> Any:
        if isinstance(self._source, BitGenerator):
            return _Saved([copy.deepcopy(self._source)])
        return self._source.get_state(legacy)

    def set_state(self, state: Any) -> None:
        if isinstance(state, _Saved):
            self._source = copy.deepcopy(state[0])
        else:
            (source := RandomState()).set_state(state)
            self._source = source

    def __reduce__(self) -> Any:
        return with_source, (TracedRandomState, self._source)


def with_source(cls: type, source: Any) -> Any:
    generator = cls()
    generator._source = source
    return generator


class TracedRandom(_Random, metaclass=_StandsFor):
    """Takes the place of `random.Random`, whose other methods are built on these."""

    _source: Any

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._source = _noise_bits(plain(a)) or _Random(plain(a))

    def getstate(self) -> Any:
        if isinstance(self._source, BitGenerator):
            return _Saved([copy.deepcopy(self._source)])
        return self._source.getstate()

    def setstate(self, state: Any) -> None:
        if isinstance(state, _Saved):
            self._source = copy.deepcopy(state[0])
        else:
            (source := _Random()).setstate(state)
            self._source = source

    def __reduce__(self) -> Any:
        return with_source, (TracedRandom, self._source)

    def _draw(self, name: str, traced: Callable[[Samplers], Any], *args: Any, **more: Any) -> Any:
        run, source = active(), self._source
        if not isinstance(source, BitGenerator):
            return getattr(source, name)(*args, **more)
        if run is None:
            return getattr(_Random(source.random_raw()), name)(*args, **more)
        return traced(Samplers(run, source))

    def _randbelow(self, n: int) -> Any:
        return self._draw("_randbelow", lambda draws: draws.whole_numbers(0, n, 1)[0], n)

    def getrandbits(self, k: int, /) -> Any:
        return self._draw("getrandbits", lambda draws: draws.whole_numbers(0, 2**k, 1)[0], k)

    def random(self) -> Any:
        return self._draw("random", Samplers.random)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return self._draw("gauss", lambda draws: draws.normal(mu, abs(sigma)), mu, sigma)

    def normalvariate(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return self._draw("normalvariate", lambda draws: draws.normal(mu, abs(sigma)), mu, sigma)

    def expovariate(self, lambd: float = 1.0) -> Any:
        return self._draw("expovariate", lambda draws: draws.exponential() / lambd, lambd)

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> Any:
        def traced(draws: Samplers) -> list[Any]:
            shares = (
                weights if cum_weights is None else [b - a for a, b in pairwise([0, *cum_weights])]
            )
            p = None if shares is None else np.array(plain(list(shares)), dtype=float)
            picks = draws.choice(len(population), k, p=None if p is None else p / p.sum())
            return [population[i] for i in picks.tolist()]

        return self._draw("choices", traced, population, weights, cum_weights=cum_weights, k=k)


_with_samplers(TracedGenerator, Generator)
_with_samplers(TracedRandomState, RandomState)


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


def traced_twin(value: Any) -> Any:
    """What takes the place of a generator that was made before the trace, or of its method."""
    kind = type(value)
    if kind in (tuple, list) and len(value) <= _MOST_HELD:
        twins = [None if type(item) in (tuple, list) else traced_twin(item) for item in value]
        return kind(map(lambda twin, item: twin or item, twins, value)) if any(twins) else None
    if kind in (BuiltinMethodType, MethodType):
        owner = traced_twin(value.__self__)
        return None if owner is None else getattr(owner, value.__name__)
    if value is REAL_NUMPY_GLOBAL or value is REAL_PYTHON_GLOBAL:
        return NUMPY_GLOBAL if kind is RandomState else PYTHON_GLOBAL
    if kind is Generator:
        return noise_generator(value.bit_generator)
    if kind is RandomState:
        return with_source(TracedRandomState, value._bit_generator)
    return with_source(TracedRandom, PCG64()) if kind is _Random else None
