"""All that a subject returned, as a flat list that two runs can be compared by.

An output is read as an audit reads it. Reading a traced value pins it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from dpaudit.errors import SubjectError
from dpaudit.outputs.nodes import NUMBER_IN_TEXT, Instance, Keyed, Legacy, Node
from dpaudit.outputs.plain import Reader
from dpaudit.tracing.arrays import is_traced, plain
from dpaudit.tracing.stops import Untraceable

# Relative. Traced values add up in another order than plain ones, which may also be float32.
_ROUNDING = 1e-6


class Part(NamedTuple):
    """A number or a text, and where in the output it is."""

    name: str
    value: Any


Release = list[Part]


class _PinningReader(Reader):
    def read(self, value: Any, is_item: bool = False) -> Node:
        if issubclass(type(value), Generator | RandomState | Random):
            return None  # an estimator may hold the generator that it was given
        return super().read(plain(value) if is_traced(value) else value, is_item)


def read(output: Any) -> Release:
    try:
        return list(_parts(_PinningReader().read(output), "output"))
    except SubjectError as error:
        raise Untraceable(str(error)) from None


def _parts(node: Node, name: str) -> Iterator[Part]:
    if type(node) in (list, np.ndarray):
        yield Part(f"length of the {name}", len(node))
        for place, item in enumerate(node if type(node) is list else node.tolist()):
            yield from _parts(item, f"{name}[{place}]")
    elif type(node) is Keyed:
        yield from _parts(node.keys, f"{name}'s keys")
        for key, place in node.places.items():
            yield from _parts(node.values[place], f"{name}[{key}]")
    elif type(node) is Instance:
        yield Part(f"type of the {name}", (node.kind, *node.attributes))
        yield from _parts(node.content, name)
        for attribute, item in node.attributes.items():
            yield from _parts(item, f"{name}.{attribute}")
    else:
        yield Part(name, node.text if type(node) is Legacy else node)


def difference(one: Release, other: Release, slack: float | None = None) -> str | None:
    """The name of the first part that differs. With `slack`, real numbers need only be close."""
    for mine, theirs in zip(one, other, strict=False):
        if mine.value != theirs.value and not _is_close(mine.value, theirs.value, slack):
            return mine.name
    return None if len(one) == len(other) else "output"


def _is_close(one: Any, other: Any, slack: float | None) -> bool:
    if slack is None or one != one:
        return bool(one != one and other != other)
    if type(one) is type(other) is str:
        mine, theirs = (map(float, NUMBER_IN_TEXT.findall(text)) for text in (one, other))
        return NUMBER_IN_TEXT.split(one) == NUMBER_IN_TEXT.split(other) and all(
            _is_close(a, b, slack) for a, b in zip(mine, theirs, strict=True)
        )
    if {type(one), type(other)} == {int} or not (isinstance(one, Real) and isinstance(other, Real)):
        return False
    return math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=_ROUNDING * slack)
