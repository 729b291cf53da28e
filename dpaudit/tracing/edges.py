"""Finds draws at which an output is about to change, where the tracer cannot see the decision.

Noise that became a plain number too early cannot be steered. If it is large, two neighbours then
nearly always give one output, and the path would seem free. At an edge they do not.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dpaudit.tracing.paths import TracedPath, Tracer
from dpaudit.tracing.plans import Plan, replaying
from dpaudit.tracing.releases import difference
from dpaudit.tracing.runs import Replay
from dpaudit.tracing.stops import Stop

_HALVINGS = 20
_NEAR = 0.01


def plans_at_an_edge(tracer: Tracer, path: TracedPath, other_plan: Plan) -> list[Plan]:
    """Bisect between the path's draws and another plan's, and give a plan for either side."""
    leader = path.leader
    bent = {index for constraint in leader.bends() for index in constraint.terms}
    bent |= {i for i, draw in enumerate(leader.draws) if draw.law.parameters is not None}
    if path.unpaid or not (bent := {i for i in bent if _is_real(leader.values[i])}):
        return []
    other = tracer.lead(path.first, other_plan)
    shared = [
        i for i in bent if i < len(other.values) and leader.draws[i].law == other.draws[i].law
    ]

    def between(share: float) -> list[Any]:
        values = leader.values.copy()
        for i in shared:
            values[i] = values[i] + share * (other.values[i] - values[i])
        return values

    def is_same(share: float) -> bool:
        try:
            run = Replay(leader.seed, leader.draws, between(share))
            return difference(path.release, tracer.caller.call(run, path.first), 0.0) is None
        except Stop:
            return False

    # An output that changes at once has no edges: it is a real number.
    low, high = _NEAR, 1.0
    if is_same(high) or not is_same(low):
        return []
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_same(middle) else (low, middle)
    laws, plan = [draw.law for draw in leader.draws], replaying(leader)
    return [replace(plan, values=list(zip(laws, between(s), strict=True))) for s in (low, high)]


def _is_real(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is np.ndarray and value.dtype.kind == "f")
