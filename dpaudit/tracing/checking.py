"""Checks a traced path against the subject on plain numbers.

The first input must give the path's output on its draws, and the second on the shifted ones. These
runs get other bits behind the same draws, so any noise that the tracer does not see changes them.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from numpy.random import Generator

from dpaudit.tracing.costs import shifted
from dpaudit.tracing.paths import TracedPath, Tracer
from dpaudit.tracing.plans import natural_plan, repeating
from dpaudit.tracing.releases import Part, Release, difference
from dpaudit.tracing.runs import Replay
from dpaudit.tracing.sites import site_of
from dpaudit.tracing.stops import OutOfSight, Stop, Unpaid, Untraceable

_FIRST_CHECKED = 4
_CHECKED_EVERY = 16
_RETRIES = 3
# Noise that must move further than this may be lost in the rounding of the data.
_LARGEST_CHECKED = 1e9
# A hidden coin that falls one way in 20 runs is missed once in 27 times; one in 10, once in 850.
_REPEATS = 32


class Checker:
    """Checks the first paths, those that reach new code or set a record, and some of the rest."""

    def __init__(self, tracer: Tracer, rng: Generator) -> None:
        self._tracer, self._rng = tracer, rng
        self._offered = 0
        self._seen: set[Any] = set()

    def check(self, path: TracedPath, *, is_record: bool) -> None:
        """Raise `Untraceable` if the path is not the subject's. May find it to be unpaid."""
        leader = path.leader
        self._offered += 1
        sites = {draw.site for draw in leader.draws} | {step.site for step in leader.steps}
        is_due = self._offered <= _FIRST_CHECKED or self._offered % _CHECKED_EVERY == 0
        is_odd = any(run.is_suspect or run.error for run in (leader, path.follower))
        if leader.stopped or not (is_record or is_due or is_odd or not sites <= self._seen):
            return
        self._seen |= sites
        if (fault := self._fault(path)) is None:
            return
        self.require_repeatable(path)
        # A draw that was steered close to an edge may cross it by rounding. A real fault recurs.
        for _ in range(_RETRIES):
            plan = replace(repeating(leader), seed=self._seed(), spread=1.0)
            again = self._tracer.trace(path.first, path.second, plan, leader.coupling)
            if leader.error or leader.is_suspect or self._fault(again):
                raise fault

    def require_repeatable(self, path: TracedPath) -> None:
        """Raise `OutOfSight` if either input gives two results on the path's draws."""
        leader = path.leader
        for x in (path.first, path.second):
            _, once = self._replay(path, x, leader.values)
            for _ in range(_REPEATS):
                if difference(once, self._replay(path, x, leader.values)[1]) is not None:
                    raise OutOfSight(x, leader)

    def _seed(self) -> int:
        return natural_plan(self._rng).seed

    def _replay(self, path: TracedPath, x: Any, values: list[Any]) -> tuple[Replay, Release]:
        run = Replay(self._seed(), path.leader.draws, values)
        try:
            return run, self._tracer.caller.call(run, x)
        except Stop as stop:
            return run, [Part("stop", stop.reason)]

    def _fault(self, path: TracedPath) -> Untraceable | None:
        leader = path.leader
        pins = [abs(step.outcome) for step in leader.steps if step.kind == "pin"]
        slack = max((*pins, *(abs(c.constant) for c in leader.constraints if c.terms)), default=0.0)
        run, release = self._replay(path, path.first, leader.values)
        if _LARGEST_CHECKED < path.total < math.inf:
            return None
        if difference(path.release, release, slack) is not None:
            return _mismatch(run, leader.error)
        if path.unpaid:
            return self._false_exception(path)
        _refuse_rewound(path, run)
        values = leader.values
        for x, cost in zip((path.second, path.first), path.costs, strict=True):
            values = shifted(leader.draws, values, cost)
            logarithms = ((leader.draws[i].law, values[i]) for i in leader.children.values())
            if not all(law.low <= value <= law.high for law, value in logarithms):
                break  # No float holds the draw that this is the logarithm of.
            run, release = self._replay(path, x, values)
            if difference(path.release, release, slack) is not None:
                return _mismatch(run, None)
            if path.costs[0].epsilon >= path.costs[1].epsilon:
                break
        return None

    def _false_exception(self, path: TracedPath) -> Untraceable | None:
        """Whether the second input raised only because its values were traced."""
        if path.follower.error is None or path.leader.error is not None:
            return None
        other = self._tracer.trace(path.second, path.first, path.leader.plan, path.leader.coupling)
        return self._fault(other) if other.leader.error else None


def _mismatch(run: Replay, error: BaseException | None) -> Untraceable:
    if error is not None:
        return Untraceable(
            "The subject cannot run on traced values.",
            (site_of(error), f"raises {type(error).__name__} on traced values only: {error}"),
        )
    if isinstance(run.stopped, Untraceable):
        return run.stopped
    return Untraceable("The subject gives one result on traced values, and another on plain ones.")


def _refuse_rewound(path: TracedPath, run: Replay) -> None:
    """A draw that has the same word under another seed is a constant, and pays for nothing."""
    leader = path.leader
    if leader.used_seeds:
        return
    paying = {index for cost in path.costs for index in (*cost.shifts, *cost.ratios)}
    paying |= {parent for index in paying if (parent := leader.draws[index].parent) is not None}
    for word in leader.words.keys() & run.words.keys():
        if (index := leader.words[word]) in paying:
            path.unpaid = Unpaid(
                "A generator is put in the same state on every run, so it gives no noise.",
                (leader.draws[index].site, "draws the same numbers on every run"),
            )
