"""Find the generators that a subject carries, and give those of a copy fresh entropy.

A generator is copied with its state, by a pickle, by a fork, or by each worker running the same
seeding line. Every copy would then draw the same noise.
"""

import gc
import logging
import random
import sys
from collections import deque
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np


def reseed_carried(subject: object) -> None:
    """Reseed, in place, each generator of NumPy or of `random` that the subject can reach."""
    for found in generators_in(subject, through_code=True):
        if isinstance(found, random.Random):
            found.seed()
        else:
            found.state = type(found)().state


def reseed_global() -> None:
    """Reseed the two process-wide generators, which compiled code reaches unseen."""
    reseed_carried([np.random.random, random.random])  # Each is a method of its generator.


def generators_in(root: object, through_code: bool, most: int = sys.maxsize) -> Iterator[Any]:
    """The generators among the `most` objects nearest to `root`.

    `through_code` follows classes, functions and the globals that they name.
    """
    seen, unvisited = {id(root): root}, deque([root])
    while unvisited:
        holder = unvisited.popleft()
        # Not isinstance, which would wake lazy proxies by asking for their __class__.
        if issubclass(type(holder), np.random.BitGenerator | random.Random):
            yield holder
        is_code = issubclass(type(holder), type | FunctionType | BuiltinFunctionType)
        for held in _held_by(holder) if len(seen) < most and (through_code or not is_code) else ():
            if id(held) not in seen and type(held) not in (int, float, str, bytes):
                seen[id(held)] = held
                unvisited.append(held)


def _held_by(holder: Any) -> list[Any]:
    if issubclass(type(holder), ModuleType | FrameType | logging.Logger):
        return []  # Each leads to the whole process.
    if type(holder) is not FunctionType:
        return gc.get_referents(holder)
    own = [holder.__closure__, holder.__defaults__, holder.__kwdefaults__, holder.__dict__]
    package = str(holder.__globals__.get("__name__")).partition(".")[0]
    return own if package in sys.stdlib_module_names else own + _globals_named_by(holder)


def _globals_named_by(function: FunctionType) -> list[Any]:
    """Follows `module.attribute` too, and modules that the function imports in its body."""
    names = _names_in(function.__code__)
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    found += [sys.modules[name] for name in names if name in sys.modules]
    opened = set()
    for value in found:  # Grows while it is read.
        if type(value) is ModuleType and value not in opened:
            opened.add(value)
            found += [vars(value)[name] for name in names if name in vars(value)]
    return found


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
