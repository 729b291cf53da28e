"""Ranking pairs and events by what they promise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dpaudit.events.evidence import Finding
from dpaudit.events.goal import Goal
from dpaudit.outputs.parts import Column
from dpaudit.search.candidates import Candidate, Lead

_MAX_LEADS = 10
_ALIKE = 2.5
"""Candidates whose rates are within this many standard errors look alike."""
_MOST_HANDICAP = 2
_SMALL_FIELD = 8
_MOST_BORROWED = 2
"""How many times its own runs a candidate may borrow from those that look like it."""


@dataclass
class _Appraisal:
    """One row a lead: the hits and runs by which it is judged, and the caution that they call for."""

    more: Column
    fewer: Column
    each: Column
    doubt: Column
    fair: Column
    """Whether the runs were made after the event was chosen."""

    def promise(self, goal: Goal, caution: Column | float = 0.0) -> Column:
        values = goal.promise(self.more, self.fewer, self.each, self.doubt + caution)
        return np.where(self.each > 0, values, -1e6)

    def error(self, goal: Goal) -> Column:
        """What one more standard error of caution would cost."""
        return np.asarray(self.promise(goal) - self.promise(goal, 1.0))

    def wariness(self, goal: Goal) -> Column:
        """More caution where the error is large beside the claim: few leaks are that much larger."""
        ratio_error = np.sqrt(1 / (self.more + 1) + 1 / (self.fewer + 1))
        return np.asarray(np.minimum(2, ratio_error / (0.15 * max(goal.epsilon, 0.1))))

    def take(self, rows: Column) -> _Appraisal:
        return _Appraisal(*(column[rows] for column in vars(self).values()))

    def alike(self, other: _Appraisal) -> Column:
        """Which of these rows have the rates of which of the others."""
        same = np.ones((len(self.each), len(other.each)), dtype=bool)
        mine, theirs = np.maximum(self.each, 1)[:, None], np.maximum(other.each, 1)
        for my_hits, their_hits in ((self.more, other.more), (self.fewer, other.fewer)):
            pooled = (my_hits[:, None] + their_hits + 1) / (mine + theirs)
            gap = my_hits[:, None] / mine - their_hits / theirs
            same &= gap**2 < _ALIKE**2 * pooled * (1 / mine + 1 / theirs)
        return same


def promises(candidates: Sequence[Candidate], goal: Goal, caution: float) -> Column:
    """The promise of each candidate's best lead."""
    return _best_leads(candidates, goal, caution).promise(goal, caution)


def choose(
    field: Sequence[Candidate],
    count: int,
    goal: Goal,
    tried: Collection[Candidate],
    optimism: float,
) -> list[Candidate]:
    """The `count` most promising of the field, best first. `optimism` is in standard errors.

    Many pairs are one leak in several guises, and the luckiest of them would crowd out a pair that
    is truly different and better. So a pair is judged partly on the runs of all `tried` pairs that
    look like it, and is handicapped for looking like one already chosen.
    """
    rows = _best_leads(field, goal, 0.25)
    # Among the last few, a look-alike is all but ruled out: its runs would tell nothing new.
    handicap = rows.error(goal) * (3 if len(field) <= _SMALL_FIELD else 1)
    alike = rows.alike(rows) if len(field) <= 1000 else np.eye(len(field), dtype=bool)
    if len(field) <= 100:
        rows = _with_borrowed_runs(rows, field, tried, goal)
    caution = rows.wariness(goal) if len(field) <= _SMALL_FIELD else 0.0
    clutter = np.array([candidate.clutter for candidate in field])
    values = rows.promise(goal, caution) + rows.error(goal) * (optimism - clutter)
    likes, chosen = np.zeros(len(field)), []
    for _ in range(min(count, len(field))):
        best = int((values - handicap * np.minimum(likes, _MOST_HANDICAP)).argmax())
        likes += alike[best]
        values[best] = -np.inf
        chosen.append(field[best])
    return chosen


def contenders(ranked: Sequence[Candidate], goal: Goal) -> list[Candidate]:
    """The first candidate, and those that differ from it and could yet prove better."""
    rows = _best_leads(ranked, goal, 0.25)
    values, errors = rows.promise(goal), rows.error(goal)
    open_ = values[0] - values < 1.5 * np.hypot(errors, errors[0])
    open_ &= ~rows.alike(rows)[0]
    return [ranked[0], *(ranked[i] for i in np.flatnonzero(open_) if i)]


def best_lead(leads: Sequence[Lead], goal: Goal) -> Lead:
    """The most promising lead, or a plainer one that is about as strong."""
    rows = _appraise(leads, goal, 0.5)
    values = rows.promise(goal, 0.5 + rows.wariness(goal))
    top = values.max()
    spare = max(0.01 * abs(top), 0.25 * (top - goal.claimed))
    close = np.flatnonzero(values >= top - min(rows.error(goal)[values.argmax()] / 2, spare))
    return leads[min(close, key=lambda i: (leads[i].event.complexity, -values[i]))]


def adopt(candidate: Candidate, findings: Sequence[Finding], goal: Goal) -> None:
    """Give the candidate new events, at the expense of its least hopeful old ones."""
    old = {(lead.event, lead.swapped): lead for lead in candidate.leads}
    new: dict[tuple[object, bool], Lead] = {}
    for finding in findings:
        key = finding.event, finding.swapped
        if key not in new:
            new[key] = old.pop(key, None) or Lead(*key)
            new[key].learned = finding
    candidate.leads = [
        *_top(list(old.values()), goal, _MAX_LEADS // 3),
        *_top(list(new.values()), goal, _MAX_LEADS),
    ]


def _top(leads: list[Lead], goal: Goal, count: int) -> list[Lead]:
    if len(leads) <= count:
        return leads
    values = _appraise(leads, goal, 0.0).promise(goal)
    values[[lead.hunch > 0 for lead in leads]] = np.inf
    return [leads[i] for i in np.argsort(-values, kind="stable")[:count]]


def _appraise(leads: Sequence[Lead], goal: Goal, caution: float) -> _Appraisal:
    """Judge each lead by its fair measure, or by the runs it came from less their bias."""
    table = []
    for lead in leads:
        fair = lead.more, lead.fewer, lead.each, lead.intricacy, True
        table.append(fair)
        seen = lead.learned
        if seen and seen.each > lead.each:
            doubt = lead.intricacy + max(seen.bias - 0.5, 0)
            table.append((seen.more, seen.fewer, seen.each, doubt, False))
        else:
            table.append(fair)
    both = _Appraisal(*np.array(table, dtype=float).T)
    values = both.promise(goal, caution)
    return both.take(np.arange(0, len(table), 2) + (values[1::2] > values[::2]))


def _best_leads(candidates: Sequence[Candidate], goal: Goal, caution: float) -> _Appraisal:
    rows = _appraise([lead for candidate in candidates for lead in candidate.leads], goal, caution)
    sizes = [len(candidate.leads) for candidate in candidates]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return rows.take(np.lexsort((rows.promise(goal, caution), owners))[np.cumsum(sizes) - 1])


def _with_borrowed_runs(
    rows: _Appraisal, field: Sequence[Candidate], tried: Collection[Candidate], goal: Goal
) -> _Appraisal:
    # A pair of few runs looks like anything, so it has nothing to lend.
    least = max(rows.each.max() / 64, 1)
    lenders = [candidate for candidate in tried if candidate.each >= least and candidate.leads]
    if not lenders:
        return rows
    theirs = _best_leads(lenders, goal, 0.25)
    lends = rows.alike(theirs) & (theirs.fair > 0) & (theirs.more + theirs.fewer >= 100)
    lends &= np.array([id(c) for c in field])[:, None] != np.array([id(c) for c in lenders])
    more, fewer, each = (lends @ column for column in (theirs.more, theirs.fewer, theirs.each))
    # Together the lenders may differ clearly from a pair that none of them did alone.
    agree = np.diagonal(rows.alike(_Appraisal(more, fewer, each, each, each)))
    share = agree * np.minimum(1, _MOST_BORROWED * rows.each / np.maximum(each, 1))
    pooled = (rows.more + share * more, rows.fewer + share * fewer, rows.each + share * each)
    return _Appraisal(*pooled, rows.doubt, rows.fair)
