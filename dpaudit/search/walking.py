"""Walking from one input to a distant one, to find the step that changes the outputs most.

If the two ends give different outputs, some step between them carries the change. The stretch whose
ends differ by the largest ratio is split first. That finds a threshold where there is one, and else
leads into the tail, where an event dies out. All points of a walk share one seed, so a stretch that
changes nothing is seen to change nothing at all, and is dropped.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dpaudit.outputs.parts import Part
from dpaudit.outputs.table import Table, join
from dpaudit.search import constants as const
from dpaudit.search.candidates import Candidate
from dpaudit.search.choosing import adopt
from dpaudit.search.goal import Goal
from dpaudit.search.jobs import SearchJob, are_equal
from dpaudit.search.learning.evidence import LearnedEvent
from dpaudit.search.proposals.proposer import InputPath
from dpaudit.search.racing import Racer


def walk(racer: Racer, path: InputPath, runs: int, most: int, goal: Goal) -> Iterator[Candidate]:
    """The steps of a path that stand out, after about `runs` runs and at most `most`."""
    splits = min(path.length // 2, const.SPLITS_PER_BIT * path.length.bit_length())
    each = max(runs // (2 * splits + 2), const.FEWEST_WALK_RUNS)
    each = min(each, racer.runner.chunk // 2, const.MOST_WALK_RUNS)
    return _Walk(racer, path, each, goal).steps(min(splits, most // (2 * each) - 1))


class _Stretch(NamedTuple):
    """Two points of a path, and the events that tell them apart. The least `rank` is the best."""

    rank: float
    start: int
    stop: int
    events: list[LearnedEvent]


class _Walk:
    """One path, with `each` runs at every point that is visited."""

    def __init__(self, racer: Racer, path: InputPath, each: int, goal: Goal) -> None:
        self._racer, self._path, self._each, self._goal = racer, path, each, goal
        self._seed = racer.seeds.next()
        self._tables: dict[int, Table] = {}
        self._hits: dict[int, int] = {}
        """At each point: the runs to learn events from, or the hits of the user's own event."""
        self._parts: tuple[Part, ...] | None = None

    def steps(self, splits: int) -> Iterator[Candidate]:
        """The pairs that stand out after so many splits, or once one outdoes all stretches."""
        self._visit(0, self._path.length)
        # Ends that look alike may still have a threshold between them.
        stretches = [_Stretch(0.0, 0, self._path.length, [])]
        for _ in range(splits):
            if not stretches or stretches[0].stop - stretches[0].start == 1:
                break
            _, start, stop, _ = heapq.heappop(stretches)
            third = max((stop - start) // 3, 1)
            left, right = start + third, max(stop - third, start + 2)
            self._visit(left, right)
            for ends in pairwise(sorted({start, left, right, stop})):
                if stretch := self._compare(*ends):
                    heapq.heappush(stretches, stretch)
        steps = sorted(stretch for stretch in stretches if stretch.stop - stretch.start == 1)
        for step in steps[: const.STEPS_KEPT]:
            candidate = self._racer.enter(self._path.step(step.start))
            if step.events and not self._racer.given and not candidate.estimates:
                adopt(candidate, step.events, self._goal)
            yield candidate

    def _visit(self, left: int, right: int) -> None:
        step, given = self._path.step, self._racer.given
        job = SearchJob.looking_at(step(left), given, self._seed, self._each)
        (sample,) = self._racer.runner.run([replace(job, parts=self._parts, until=step(right - 1))])
        if given:
            (self._hits[left],), (self._hits[right],) = sample.hits
            return
        self._tables[left], self._tables[right] = sample.tables
        if sample.contrast:  # of a wide output, all points must keep the same parts
            self._parts = sample.tables[0].parts

    def _events(self, start: int, stop: int) -> list[LearnedEvent]:
        """Events that tell two points apart; none if their runs are the same."""
        if given := self._racer.given:
            fewer, more = sorted([self._hits[start], self._hits[stop]])
            return [LearnedEvent(given, False, more, fewer, self._each, 0.0)] * (more > fewer)
        tables = self._tables[start], self._tables[stop]
        return [] if are_equal(*tables) else self._racer.events_of(join(tables), self._goal)

    def _compare(self, start: int, stop: int) -> _Stretch | None:
        if not (events := self._events(start, stop)):
            return None
        self._racer.saw_difference = True
        self._racer.saw_clear_difference |= any(event.is_beyond_chance for event in events)
        more, fewer = np.array([(event.more, event.fewer) for event in events]).T
        forecast = self._goal.forecast(more, fewer, self._each, const.WALK_CAUTION).max()
        # A long stretch gathers a large ratio from many small steps.
        rank = const.LENGTH_PENALTY * math.log(stop - start) - forecast
        return _Stretch(rank, start, stop, events)
