"""Pairs under trial, and what their events promise."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dpaudit.confirmation import Exhibit
from dpaudit.events.event import Event
from dpaudit.events.evidence import Evidence, Finding
from dpaudit.events.goal import Goal
from dpaudit.events.learning import even_split
from dpaudit.outputs.parts import Column
from dpaudit.outputs.table import Table

_MAX_LEADS = 10
_ALIKE = 2.5
"""Candidates whose rates are within this many standard errors look alike."""
_MOST_HANDICAP = 2


@dataclass(eq=False)
class Lead:
    """An event for a pair, with its hits on the runs made after it was chosen: a fair measure."""

    event: Event
    swapped: bool
    learned: Finding | None = None
    more: int = 0
    fewer: int = 0
    each: int = 0

    @cached_property
    def intricacy(self) -> float:
        """Standard errors held against it: a pair has many intricate events, and one gets lucky."""
        return min(1.25, 1.5 * max(self.event.complexity - 1, 0))

    @property
    def watched(self) -> list[int]:
        """The rounds or coordinates that the event reads."""
        paths = (part.path for feature in self.event.features for part in feature.parts)
        return sorted({path[0] for path in paths if path and isinstance(path[0], int)})

    def runs_to_refute(self, goal: Goal, caution: float) -> float:
        return goal.runs_to_refute(self.more, self.fewer, self.each, caution)


@dataclass(eq=False)
class Candidate:
    """A pair, its leads, and the runs kept for learning better ones."""

    recipe: Hashable
    leads: list[Lead] = field(default_factory=list)
    clutter: float = 0.0
    """Standard errors held against it, so that the plainer of two equal pairs wins."""
    each: int = 0
    """Runs so far on each input."""
    rows: list[Table] = field(default_factory=list)
    evidence: Evidence | None = None

    @property
    def kept(self) -> int:
        return self.rows[0].size if self.rows else 0

    def release(self) -> None:
        """Free the kept runs. What was measured stays."""
        self.rows, self.evidence = [], None

    def adopt(self, findings: Sequence[Finding], goal: Goal) -> None:
        """Take on new events, at the expense of the least hopeful old ones."""
        known = {(lead.event, lead.swapped): lead for lead in self.leads}
        new: dict[tuple[Event, bool], Lead] = {}
        for finding in findings:
            key = finding.event, finding.swapped
            new.setdefault(key, known.pop(key, None) or Lead(*key)).learned = finding
        old = list(known.values())
        self.leads = [
            *_best(old, goal, _MAX_LEADS // 3),
            *_best(list(new.values()), goal, _MAX_LEADS),
        ]

    def best_lead(self, goal: Goal, caution: float) -> Lead:
        """The most promising lead, or a plainer one that is about as strong."""
        values = promises(self.leads, goal, caution)
        best = self.leads[int(values.argmax())]
        scale = values.max() - promises([best], goal, caution + 0.5)[0]
        margin = min(scale, 0.02 * abs(values.max()))
        close = np.flatnonzero(values >= values.max() - margin)
        return self.leads[min(close, key=lambda i: (self.leads[i].event.complexity, -values[i]))]

    def exhibit(self, lead: Lead) -> Exhibit:
        sentinel = even_split(self.evidence, lead.event) if self.evidence else None
        return Exhibit(self.recipe, lead.swapped, lead.event, sentinel)


def promises(leads: Sequence[Lead], goal: Goal, caution: float) -> Column:
    """What each lead promises: by its fair measure, or by the runs it came from less their bias."""
    return _assess(leads, goal, caution)[0]


def appraise(candidates: Sequence[Candidate], goal: Goal, caution: float) -> Column:
    """The promise of each candidate's best lead."""
    return _assess_best(candidates, goal, caution)[0]


def choose(
    candidates: Sequence[Candidate], count: int, goal: Goal, caution: float
) -> list[Candidate]:
    """The `count` most promising candidates, best first, with a handicap for looking alike.

    Many pairs are one leak in several guises. The luckiest of them would otherwise crowd out a
    pair that is truly different, and better.
    """
    values, rows = _assess_best(candidates, goal, caution)
    error = values - goal.promise(*rows[:, :3].T, rows[:, 3] + 1)
    values = values - error * [candidate.clutter for candidate in candidates]
    rates, variances = rows[:, :2] / rows[:, 2:3], (rows[:, :2] + 1) / rows[:, 2:3] ** 2
    likes, chosen = np.zeros(len(values)), []
    for _ in range(min(count, len(values))):
        best = int((values - error * np.minimum(likes, _MOST_HANDICAP)).argmax())
        likes += ((rates - rates[best]) ** 2 < _ALIKE**2 * (variances + variances[best])).all(
            axis=1
        )
        values[best] = -np.inf
        chosen.append(candidates[best])
    return chosen


def _assess(leads: Sequence[Lead], goal: Goal, caution: float) -> tuple[Column, Column]:
    """Each lead's promise, and the hits, runs and caution behind it."""
    rows = []
    for lead in leads:
        doubt, learned = caution + lead.intricacy, lead.learned
        rows.append((lead.more, lead.fewer, lead.each, doubt))
        if learned and learned.each > lead.each:
            rows.append((learned.more, learned.fewer, learned.each, doubt + learned.bias - 0.5))
        else:
            rows.append(rows[-1])
    table = np.array(rows)
    values = np.where(table[:, 2] > 0, goal.promise(*table.T), -1e6)
    better = np.arange(0, len(rows), 2) + (values[1::2] > values[::2])
    return values[better], table[better]


def _assess_best(
    candidates: Sequence[Candidate], goal: Goal, caution: float
) -> tuple[Column, Column]:
    values, rows = _assess([lead for c in candidates for lead in c.leads], goal, caution)
    sizes = [len(candidate.leads) for candidate in candidates]
    by_owner = np.lexsort((values, np.repeat(np.arange(len(sizes)), sizes)))
    best = by_owner[np.cumsum(sizes) - 1]
    rows[:, 2] = np.maximum(rows[:, 2], 1)
    return values[best], rows[best]


def _best(leads: list[Lead], goal: Goal, count: int) -> list[Lead]:
    if len(leads) <= count:
        return leads
    return [leads[i] for i in np.argsort(-promises(leads, goal, 0.0), kind="stable")[:count]]
