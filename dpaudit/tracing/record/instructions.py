"""What the instructions of a function show: its loops, expressions, stores and uses of `is`."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

EXPRESSIONS = (
    *("BINARY_", "CALL", "COMPARE_OP", "CONTAINS_OP", "FORMAT_", "IS_OP", "LOAD_ATTR"),
    *("LOAD_DEREF", "LOAD_FAST", "LOAD_GLOBAL", "STORE_FAST_LOAD_FAST", "UNARY_"),
)
"""The names of the instructions that give the value of an expression start so."""
_ENDS = ("RETURN", "RAISE", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
_SETTERS = ("__dict__", "__setattr__", "delattr", "setattr")


class Loop(NamedTuple):
    end: int
    live: frozenset[str] | None
    """The variables whose value at the head may still be read. None for all."""


class Identity(NamedTuple):
    """What stands after an `is`."""

    line: int
    kind: type | None
    """Its type, if it is a constant."""
    names: list[str]
    """The `b` and `c` of `a is b.c`."""


def expressions_in(code: CodeType) -> set[int]:
    """Their offsets, but for those on the lines of a `raise` or an `assert`."""
    steps = [(step, step.positions or dis.Positions()) for step in dis.get_instructions(code)]
    ends = (at for step, at in steps if step.opname == "RAISE_VARARGS")
    raising = {n for at in ends for n in range(at.lineno or 0, (at.end_lineno or 0) + 1)}
    own = ((step, at) for step, at in steps if step.opname.startswith(EXPRESSIONS))
    return {step.offset for step, at in own if at.lineno not in raising}


def identities_in(code: CodeType) -> Iterator[tuple[int, Identity]]:
    """Each `is` by its offset, but for `is None`.

    `(z > 0) is True` and `max(a, b) is a` fail on a term, so none may stand for these.
    """
    steps = list(dis.get_instructions(code))
    for place, (before, step) in enumerate(pairwise(steps), 1):
        is_constant = before.opname == "LOAD_CONST" and not step.is_jump_target
        if step.opname == "IS_OP" and not (is_constant and before.argval is None):
            line = (step.positions and step.positions.lineno) or code.co_firstlineno
            kind = type(before.argval) if is_constant else None
            yield step.offset, Identity(line, kind, _dotted_name(steps[: place + 1]))


def loops_in(code: CodeType) -> dict[int, Loop]:
    """The `while` loops, by the offset of their head. A `for` loop's state is out of sight."""
    steps = list(dis.get_instructions(code))
    places = {step.offset: place for place, step in enumerate(steps)}
    ends = {s.argval: s.offset for s in steps if s.opcode in dis.hasjrel and s.argval <= s.offset}

    def is_live(name: str, head: int) -> bool:
        queue, done = [places[head]], set[int]()
        for place in queue:
            if place in done or place >= len(steps):
                continue
            done.add(place)
            step = steps[place]
            names = step.argval if type(step.argval) is tuple else (step.argval,)
            if "FAST" in step.opname and name in names:
                if step.opname.startswith("STORE") and (
                    names[0] == name or "LOAD" not in step.opname
                ):
                    continue
                return True
            queue += [places[step.argval]] if step.opcode in dis.hasjrel else []
            queue += [] if step.opname.startswith(_ENDS) else [place + 1]
        return False

    def loop(head: int) -> Loop:
        live = (name for name in code.co_varnames if is_live(name, head))
        shared = (*code.co_cellvars, *code.co_freevars)
        # `super()` reads the first argument unseen, and a class body's names are no variables.
        shared += code.co_varnames[: "__class__" in code.co_freevars]
        is_known = code.co_flags & inspect.CO_OPTIMIZED and not code.co_exceptiontable
        return Loop(ends[head], frozenset((*live, *shared)) if is_known else None)

    first = {h: next(s for s in steps[places[h] :] if s.opname != "EXTENDED_ARG") for h in ends}
    return {head: loop(head) for head in ends if first[head].opname not in ("FOR_ITER", "SEND")}


def stores_in(code: CodeType) -> Iterator[tuple[int, list[str]]]:
    """The offsets at which an attribute may be set, each with the `a` and `b` of `a.b.c = ...`.

    There are no names if the target is found in any other way.
    """
    steps = list(dis.get_instructions(code))
    for place, step in enumerate(steps):
        # The event of an instruction with a long argument comes at its prefix.
        start = place - (steps[place - 1].opname == "EXTENDED_ARG")
        if step.opname in ("STORE_ATTR", "DELETE_ATTR"):
            end = start
            if steps[end - 1].opname == "SWAP":  # `a.b += c` copies `a`, and then reads `b`.
                pairs = enumerate(pairwise(steps[:end]))
                read = (i for i, (a, b) in pairs if a.opname == "COPY" and b.argval == step.argval)
                end = max(read, default=0)
            yield steps[start].offset, _dotted_name(steps[: end + 1])
        elif step.argval in _SETTERS:
            yield steps[start].offset, []


def _dotted_name(steps: list[dis.Instruction]) -> list[str]:
    """The one that the last of these instructions is given."""
    names: list[str] = []
    for after, step in pairwise(reversed(steps)):
        if after.is_jump_target:
            break
        names[:0] = step.argval[-1:] if type(step.argval) is tuple else [step.argval]
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "STORE_FAST_LOAD")):
            return names
        if step.opname != "LOAD_ATTR":
            break
    return []
