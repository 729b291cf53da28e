"""Pairs under trial, and what their events promise."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dpaudit.confirmation import Exhibit
from dpaudit.events.event import Event
from dpaudit.events.evidence import Evidence, Finding
from dpaudit.events.goal import Goal
from dpaudit.events.learning import even_split
from dpaudit.outputs.parts import Column
from dpaudit.outputs.table import Table

_MAX_LEADS = 10


@dataclass(eq=False)
class Lead:
    """An event for a pair, with its hits on the runs made after it was chosen: a fair measure."""

    event: Event
    swapped: bool
    learned: Finding | None = None
    more: int = 0
    fewer: int = 0
    each: int = 0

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
    """What each lead promises: by its fair measure or, allowing for bias, by the runs it came from."""
    rows = np.zeros((2, len(leads), 4))
    for index, lead in enumerate(leads):
        rows[0, index] = lead.more, lead.fewer, lead.each, caution
        if (learned := lead.learned) and learned.each > lead.each:
            bias = max(learned.bias - 0.5, 0)
            rows[1, index] = learned.more, learned.fewer, learned.each, caution + bias
    values = goal.promise(*np.moveaxis(rows, 2, 0))
    best: Column = np.where(rows[..., 2] > 0, values, -1e6).max(axis=0)
    return best


def appraise(candidates: Sequence[Candidate], goal: Goal, caution: float) -> Column:
    """The promise of each candidate's best lead."""
    leads = [lead for candidate in candidates for lead in candidate.leads]
    owners = np.repeat(np.arange(len(candidates)), [len(c.leads) for c in candidates])
    values = np.full(len(candidates), -np.inf)
    np.maximum.at(values, owners, promises(leads, goal, caution))
    return values


def ranked(candidates: Sequence[Candidate], goal: Goal, caution: float) -> list[Candidate]:
    """The candidates, the most promising first."""
    return [candidates[i] for i in np.argsort(-appraise(candidates, goal, caution), kind="stable")]


def _best(leads: list[Lead], goal: Goal, count: int) -> list[Lead]:
    if len(leads) <= count:
        return leads
    return [leads[i] for i in np.argsort(-promises(leads, goal, 0.0), kind="stable")[:count]]
