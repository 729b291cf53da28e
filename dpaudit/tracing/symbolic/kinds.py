"""The type that a form would have on plain numbers.

Python's `max(0, z)` is an `int` or a `float`, by which argument wins. A run that keeps the maximum
as a term leaves its type open. Whatever would act otherwise for one of the types starts the tree
anew, with each maximum decided.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from dpaudit.tracing.sites import Site
from dpaudit.tracing.symbolic.interpreter import unknown_type

PYTHON_KINDS: dict[type, type] = {np.float64: float, np.int64: int, np.bool_: bool}
"""The scalars of NumPy that a form can stand for, and Python's own like them."""
BOOLS, INTS = frozenset({bool, np.bool_}), frozenset({int, np.int64})
FLOATS = frozenset({float, np.float64})
NUMBERS = (int, float, np.bool_, np.integer, np.floating)


@dataclass(frozen=True)
class OpenKind:
    """One of several types. With equal histories and contenders, two have the same."""

    options: frozenset[type]
    history: int = 0
    contenders: tuple[Any, ...] = ()
    """The affine forms of which the greatest or the least decides it."""
    raw_site: Site = ()
    """Where data without noise decides it, if it does. Such data is no contender."""


def history(*step: Hashable) -> int:
    """A digest of a step, and of the histories of what it took. It is never 0."""
    return hash(step) or 1


def options_of(kind: Any) -> frozenset[type]:
    return kind.options if type(kind) is OpenKind else frozenset([kind])


def derived(options: Iterable[type], step: Hashable, *sources: Any) -> Any:
    """The kind of what a step makes of values of these kinds."""
    if len(options := frozenset(options)) == 1:
        return next(iter(options))
    opened = [kind for kind in sources if type(kind) is OpenKind]
    places: dict[Any, int] = {}
    steps = [
        (kind.history, *(places.setdefault(form, len(places)) for form in kind.contenders))
        if type(kind) is OpenKind
        else kind
        for kind in sources
    ]
    raw_site = next((kind.raw_site for kind in opened if kind.raw_site), ())
    return OpenKind(options, history(step, *steps), tuple(places), raw_site)


def in_python(kind: Any) -> Any:
    """With Python's scalars in the place of NumPy's."""
    if type(kind) is not OpenKind:
        return PYTHON_KINDS.get(kind, kind)
    return derived(map(in_python, kind.options), in_python, kind)


def stand_in_kind(kind: Any) -> Any:
    """A type that holds any value of this kind, for a use in which the type does not count."""
    if type(kind) is not OpenKind:
        return kind
    return bool if kind.options <= BOOLS else float if kind.options & FLOATS else int


def result_kind(python: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """That of an operator or a function of scalars. It raises what plain numbers would."""
    if OpenKind not in map(type, kinds):
        return _tried(python, kinds)
    try:
        options = {_tried(python, each) for each in product(*map(options_of, kinds))}
    except TypeError:
        options = {object}
    # Python's bools count, where NumPy's do logic.
    if not (options <= BOOLS or options <= INTS | FLOATS):
        unknown_type()
    return derived(options, python, *kinds)


@cache
def _tried(python: Callable[..., Any], kinds: tuple[type, ...]) -> type:
    return type(python(*(kind(1) for kind in kinds)))
