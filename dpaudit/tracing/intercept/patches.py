"""Puts traced generators in the place of the real ones, and overrides in the subject's modules.

Nothing is put back: this happens only in a process that ends with its task. Outside a run, and in
other threads, each replacement does what the original does.
"""

from __future__ import annotations

import os
import random
import sys
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.random import bit_generator

from dpaudit.tracing.intercept import generators, overrides
from dpaudit.tracing.intercept.reach import (
    Reach,
    namespaces_of,
    package_of,
    replace_within,
    subjects_modules,
)
from dpaudit.tracing.sites import is_auditors, own
from dpaudit.tracing.symbolic.interpreter import active

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_OUT_OF_SIGHT = {
    os: ("urandom", "getrandom", "getpid"),
    random: ("_urandom",),
    time: (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS)),
}


class Patches:
    """All replacements for one subject."""

    def __init__(self, subject: Any, stand_ins: Mapping[str, Callable[..., None]]) -> None:
        self._subject, self._waiting = subject, dict(stand_ins)
        self._replacements: dict[int, tuple[Any, Any]] = {}
        self._overridden: list[tuple[dict[str, Any], str, Any, Any]] = []
        self._state: Any = None
        self._n_modules, self._modules = 0, list[ModuleType]()
        if package := package_of(Reach(subject)):
            own(package)
        self._patch_generators()
        for module, names in _OUT_OF_SIGHT.items():
            for name in vars(module).keys() & names:
                self.replace(module, name, _noticed(getattr(module, name)))

    def replace(self, owner: Any, name: str, new: Any) -> None:
        """Set an attribute of a module or a class, and of whatever imported it by name."""
        if callable(old := vars(owner).get(name)):
            self._replacements[id(old)] = old, generators.named_as(new, old)
        setattr(owner, name, new)

    def use(self, hooks: frozenset[str]) -> bool:
        """Catch up with these hooks, and with new imports. Says whether anything changed."""
        if len(sys.modules) == self._n_modules and self._state[0] == hooks:
            return False
        imported = [name for name in self._waiting if name in sys.modules]
        for name in imported:
            self._waiting.pop(name)(sys.modules[name], self.replace)
        for namespace, name, old, new in self._overridden:
            if namespace.get(name) is new:  # unless the subject has bound the name anew
                namespace.pop(name) if old is None else namespace.update({name: old})
        if has_imported := len(sys.modules) != self._n_modules:
            self._modules = subjects_modules()
        self._overridden, self._n_modules = [], len(sys.modules)
        reach = Reach(self._subject)
        namespaces = namespaces_of(reach, self._modules)
        for holder in (*namespaces_of(reach, self._modules * has_imported), *reach.objects):
            replace_within(holder, self._replacement)
        for namespace in namespaces if "overrides" in hooks else ():
            self._override(namespace, hooks)
        before, self._state = self._state, (hooks, len(namespaces))
        return bool(imported) or before != self._state

    def _replacement(self, value: Any) -> Any:
        if id(value) in self._replacements:
            return self._replacements[id(value)][1]
        if type(value) is tuple and any(id(item) in self._replacements for item in value):
            return tuple(self._replacement(item) or item for item in value)
        return generators.traced_twin(value)

    def _override(self, namespace: dict[str, Any], hooks: frozenset[str]) -> None:
        found = {name: overrides.of(value, hooks) for name, value in namespace.items()}
        for name, new in (overrides.builtins_for(hooks) | found).items():
            if new is not None:
                self._overridden.append((namespace, name, namespace.get(name), new))
                namespace[name] = new

    def _patch_generators(self) -> None:
        for module, real, traced in (
            (np.random, generators.REAL_NUMPY_GLOBAL, generators.NUMPY_GLOBAL),
            (random, generators.REAL_PYTHON_GLOBAL, generators.PYTHON_GLOBAL),
        ):
            for name in module.__all__:
                if getattr(getattr(module, name), "__self__", None) is real:
                    self.replace(module, name, getattr(traced, name))
        for name in ("seed", "get_state", "set_state"):
            self.replace(np.random, name, getattr(generators.NUMPY_GLOBAL, name))
        for name in ("ranf", "sample"):
            self.replace(np.random, name, generators.NUMPY_GLOBAL.random_sample)
        # SciPy and scikit-learn hand out this one where they are given no generator.
        self.replace(np.random.mtrand, "_rand", generators.NUMPY_GLOBAL)
        self.replace(np.random, "default_rng", generators.traced_default_rng)
        self.replace(np.random, "Generator", generators.TracedGenerator)
        self.replace(np.random, "RandomState", generators.TracedRandomState)
        self.replace(random.Random, "seed", _seeding_subclasses(random.Random))
        self.replace(random, "Random", generators.TracedRandom)
        system_entropy = vars(bit_generator)["randbits"]

        def entropy(n_bits: int) -> Any:
            """What `PCG64()` and `SeedSequence()` start from."""
            if (run := active()) is None:
                return system_entropy(n_bits)
            if run.is_exact and not is_auditors(sys._getframe(1).f_code.co_filename):
                run.suspect("asks for entropy that it can read; call `default_rng()` instead")
            return run.entropy()

        self.replace(bit_generator, "randbits", entropy)


def _seeding_subclasses(real: type[random.Random]) -> Callable[..., None]:
    """A subclass that was defined before the patch goes on drawing real numbers."""
    original = real.seed

    def seed(self: Any, *arguments: Any, **options: Any) -> None:
        if type(self) is not real and (run := active()) is not None:
            run.out_of_sight("makes a generator of its own class, which the tracer cannot follow")
        original(self, *arguments, **options)

    return seed


def _noticed(function: Callable[..., Any]) -> Callable[..., Any]:
    def noticed(*arguments: Any) -> Any:
        frame = sys._getframe(1)
        is_harmless = frame.f_globals.get("__name__") in ("logging", "warnings")
        if (run := active()) and not is_auditors(frame.f_code.co_filename) and not is_harmless:
            run.out_of_sight(f"calls `{function.__name__}`, which the tracer cannot follow")
        return function(*arguments)

    return noticed
