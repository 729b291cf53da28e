"""Puts traced generators in the place of the global ones, for as long as a trace lasts.

Outside a run, and in other threads, each replacement does just what the original does.
"""

from __future__ import annotations

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.random import bit_generator

from dpaudit.tracing import generators, shadows
from dpaudit.tracing.reach import package_of, reach_of
from dpaudit.tracing.runs import active
from dpaudit.tracing.sites import owning
from dpaudit.tracing.standins import STAND_INS

_ABSENT = object()
# Two traces at once would undo each other's patches.
_ONE_TRACE = threading.RLock()


class Patches:
    """Replacements, each of which is undone when the trace ends."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject
        self._undo: list[Callable[[], object]] = []
        self._replacements: dict[int, Any] = {}
        self._waiting = dict(STAND_INS)
        self._shadowing: list[Callable[[], object]] = []
        self._shadowed: Any = None
        self._n_modules = 0

    def replace(self, owner: Any, name: str, new: Any) -> None:
        """Set an attribute of a module or a class."""
        old = vars(owner).get(name, _ABSENT)
        setattr(owner, name, new)
        if callable(old):
            self._replacements[id(old)] = new
        undo = (
            partial(delattr, owner, name) if old is _ABSENT else partial(setattr, owner, name, old)
        )
        self._undo.append(undo)

    def refresh(self, aids: frozenset[str]) -> bool:
        """Catch up with these aids, and with new imports. Says whether anything changed."""
        if len(sys.modules) == self._n_modules and self._shadowed[0] == aids:
            return False
        imported = [name for name in self._waiting if name in sys.modules]
        for name in imported:
            self._waiting.pop(name)(sys.modules[name], self.replace)
        self._n_modules = len(sys.modules)
        _run_backwards(self._shadowing)
        namespaces, holders = reach_of(self._subject)
        for namespace in namespaces:
            self._shadow(namespace, aids)
        for holder in (*namespaces, *holders):
            self._trace_generators(holder)
        before, self._shadowed = self._shadowed, (aids, len(namespaces))
        return bool(imported) or before != self._shadowed

    def undo(self) -> None:
        _run_backwards(self._shadowing)
        _run_backwards(self._undo)

    def _shadow(self, namespace: dict[str, Any], aids: frozenset[str]) -> None:
        """In the globals of a user's module, replace builtins, and what was imported by name."""
        for name, value in list(namespace.items()):
            new = self._replacements.get(id(value))
            if new is None and "shadows" in aids:
                new = shadows.of(value, aids)
            if new is not None:
                self._bind(namespace, name, new)
        for name, shadow in shadows.builtins_for(aids).items():
            if name not in namespace:
                self._bind(namespace, name, shadow)

    def _trace_generators(self, holder: Any) -> None:
        """A generator that outlives a run goes on to new numbers in the next, so it is noise."""
        for key, value in list(holder.items()):
            if (traced := generators.traced_twin(value)) is not None:
                self._bind(holder, key, traced)

    def _bind(self, holder: Any, key: Any, new: Any) -> None:
        old, holder[key] = holder.get(key, _ABSENT), new

        def undo() -> None:
            if holder.get(key) is new:  # unless the subject has bound the name anew
                holder.pop(key) if old is _ABSENT else holder.__setitem__(key, old)

        self._shadowing.append(undo)


def _run_backwards(steps: list[Callable[[], object]]) -> None:
    while steps:
        steps.pop()()


@contextmanager
def patched(subject: Any) -> Iterator[Patches]:
    with _ONE_TRACE, owning(package_of(subject)):
        patches = Patches(subject)
        try:
            _patch_generators(patches)
            yield patches
        finally:
            patches.undo()


def _patch_generators(patches: Patches) -> None:
    for module, real, traced in (
        (np.random, generators.REAL_NUMPY_GLOBAL, generators.NUMPY_GLOBAL),
        (random, generators.REAL_PYTHON_GLOBAL, generators.PYTHON_GLOBAL),
    ):
        for name in module.__all__:
            if getattr(getattr(module, name), "__self__", None) is real:
                patches.replace(module, name, getattr(traced, name))
    for name in ("seed", "get_state", "set_state"):
        patches.replace(np.random, name, getattr(generators.NUMPY_GLOBAL, name))
    for name in ("ranf", "sample"):
        patches.replace(np.random, name, generators.NUMPY_GLOBAL.random_sample)
    patches.replace(np.random, "default_rng", generators.traced_default_rng)
    patches.replace(np.random, "Generator", generators.TracedGenerator)
    patches.replace(np.random, "RandomState", generators.TracedRandomState)
    patches.replace(random, "Random", generators.TracedRandom)
    system_entropy = vars(bit_generator)["randbits"]

    def entropy(n_bits: int) -> Any:
        """What `PCG64()` and `SeedSequence()` start from."""
        return system_entropy(n_bits) if (run := active()) is None else run.entropy()

    patches.replace(bit_generator, "randbits", entropy)
