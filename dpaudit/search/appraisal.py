"""Ranking pairs and events by what they promise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpaudit.events.evidence import Finding
from dpaudit.events.goal import Goal
from dpaudit.outputs.parts import Column
from dpaudit.search.candidates import Candidate, Lead

_MAX_LEADS = 12
_ALIKE = 2.5
"""Candidates whose rates are within this many standard errors look alike."""
_SMALL_FIELD = 8
_SURE, _LONG_SHOTS, _FLUKE = 2.0, (1.0, 0.25), 5.0
"""The caution, in standard errors, behind the event that is counted and behind its rivals."""
_MOST_BORROWED = 2
"""How many times its own runs a candidate may borrow from those that look like it."""
_USUAL_GAIN = 0.15
"""By about this share the leaks of good pairs and events differ."""


@dataclass
class _Appraisal:
    """One row a lead: the hits and runs by which it is judged, and the caution that they need."""

    more: Column
    fewer: Column
    each: Column
    doubt: Column
    fair: Column
    """Whether its choice has not flattered the counts."""

    def promise(self, goal: Goal, wary: bool, caution: Column | float = 0.0) -> Column:
        doubt = self.doubt + caution + (self._wariness(goal) if wary else 0)
        return np.where(self.each > 0, goal.promise(self.more, self.fewer, self.each, doubt), -1e6)

    def sure_promise(self, goal: Goal) -> Column:
        """The promise of a lead even if it was the luckiest of its pair's dozen."""
        return self.promise(goal, False, np.maximum(self._wariness(goal) + 0.25, _SURE))

    def error(self, goal: Goal) -> Column:
        """What one more standard error of caution would cost."""
        return np.asarray(self.promise(goal, False) - self.promise(goal, False, 1.0))

    def _wariness(self, goal: Goal) -> Column:
        """Of many noisy estimates one is lucky: more caution, where noise outweighs gains."""
        error = np.sqrt(1 / (self.more + 1) + 1 / (self.fewer + 1))
        leak = np.log((self.more + 1) / (self.fewer + 1)) - 3 * error
        gain = _USUAL_GAIN * np.clip(leak, max(min(goal.epsilon, 1), 0.15), 1)
        return np.asarray(np.minimum(2, error / gain))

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


def promises(candidates: Sequence[Candidate], goal: Goal) -> Column:
    """What each candidate's best lead promises, warily."""
    return _best_leads(candidates, goal, wary=True).promise(goal, wary=True)


def choose(
    field: Sequence[Candidate],
    count: int,
    goal: Goal,
    tried: Collection[Candidate],
    optimism: float,
    kinds: int = 0,
) -> list[Candidate]:
    """The `count` most promising of the field, best first. `optimism` is in standard errors.

    Many pairs are one leak in several guises, and the luckiest of them would crowd out a pair that
    is truly different and better. So a pair is judged partly on the runs of all `tried` pairs that
    look like it; and up to `kinds` places go to the best pair at each rate of event, if it is still
    within reach of the best of all.
    """
    # In a wide field the aim is to lose no winner; in a small one, to pick no lucky loser.
    wary = len(field) <= _SMALL_FIELD
    own = rows = _best_leads(field, goal, wary)
    if len(field) <= 100:
        rows = _with_borrowed_runs(own, field, tried, goal)
    clutter = np.array([candidate.clutter for candidate in field]) * (len(field) <= 24)
    values = rows.promise(goal, wary) + rows.error(goal) * (optimism - clutter)
    order = np.argsort(-values, kind="stable")

    plain, errors = own.promise(goal, wary=False), own.error(goal)
    in_reach = plain[order[0]] - plain < 2.5 * np.hypot(errors, errors[order[0]])
    rates = own.more / np.maximum(own.each, 1)
    variances = (own.more + 1) / np.maximum(own.each, 1) ** 2
    chosen: list[int] = []
    while in_reach.any() and len(chosen) < min(count, kinds):
        best = int(order[in_reach[order].argmax()])
        in_reach &= (rates - rates[best]) ** 2 > 3**2 * (variances + variances[best])
        chosen.append(best)
    return [field[i] for i in list(dict.fromkeys([*chosen, *order.tolist()]))[:count]]


def contenders(
    field: Sequence[Candidate], goal: Goal, tried: Collection[Candidate], errors_behind: float
) -> list[Candidate]:
    """The best candidate, and those that trail it by less than so many standard errors."""
    ranked = choose(field, len(field), goal, tried, optimism=0.0)
    rows = _best_leads(ranked, goal, wary=True)
    values, errors = rows.promise(goal, wary=False), rows.error(goal)
    close = values[0] - values < errors_behind * np.hypot(errors, errors[0])
    return [c for i, c in enumerate(ranked) if i == 0 or close[i] or c.hunch > 0]


def look_alike(field: Sequence[Candidate], goal: Goal) -> bool:
    """Whether the runs so far tell none of the candidates from the first."""
    rows = _best_leads(field, goal, wary=True)
    return bool(rows.alike(rows)[0].all())


def best_lead(leads: Sequence[Lead], goal: Goal) -> Lead:
    """The surest lead, or a plainer one that is about as strong."""
    rows = _appraise(leads, goal, wary=True)
    values = rows.sure_promise(goal)
    top = values.max()
    spare = max(0.01 * abs(top), 0.25 * (top - goal.claimed))
    close = np.flatnonzero(values >= top - min(rows.error(goal)[values.argmax()] / 2, spare))
    return leads[min(map(int, close), key=lambda i: (leads[i].event.complexity, -values[i]))]


def side_bets(leads: Sequence[Lead], sure: Lead, goal: Goal) -> list[tuple[Lead, float]]:
    """Other events to count on the same runs, each with its stake of alpha, that of `sure` being 1.

    They are ever rarer ones that look better, though that may be luck; and a common one, in case
    `sure` itself was lucky. Its bound will be tight, so it needs little alpha.
    """
    field = [sure, *leads]
    rows = _appraise(field, goal, wary=False)
    rates, picks = rows.more / np.maximum(rows.each, 1), [0]
    for caution in _LONG_SHOTS:
        far_out = rates < rates[picks[-1]] / 12  # where the luckiest are
        values = rows.promise(goal, wary=False, caution=caution + 2 * far_out)
        gains = (values - values[picks[-1]]) * (rates < rates[picks[-1]] / 1.7) * rows.fair
        # Each rival takes alpha from the others, which a slight gain would not repay.
        if gains.max() > 0.01 * abs(values[0]):
            picks.append(int(gains.argmax()))
    bets = [(field[pick], 0.75) for pick in picks[1:]]
    # A ratio that has risen as the event grew rarer may well rise further than yet shows.
    values, errors = rows.promise(goal, wary=False), rows.error(goal)
    commoner = (rates > 1.7 * rates[0]) & (rows.fair > 0)
    next_out = (rates < rates[0] / 2) & (rates > rates[0] / 10) & (rows.fair > 0)
    hopes = np.where(next_out, values + errors - values[0], 0)
    is_rising = commoner.any() and values[commoner].max() < values[0] - errors[0]
    if not bets and is_rising and hopes.max() > 0:
        bets.append((field[int(hopes.argmax())], 0.5))
    floors = rows.promise(goal, wary=False, caution=_FLUKE)
    if rates[safest := int(floors.argmax())] > 2 * rates[0]:
        bets.append((field[safest], 0.2))
    return bets


def adopt(candidate: Candidate, findings: Sequence[Finding], goal: Goal) -> None:
    """Give the candidate new events, at the expense of its least hopeful old ones."""
    old = {(lead.event, lead.swapped): lead for lead in candidate.leads}
    new: dict[tuple[object, bool], Lead] = {}
    for finding in findings:
        key = finding.event, finding.swapped
        if key not in new:
            new[key] = old.pop(key) if key in old else Lead(*key)
            new[key].learn(finding)
    candidate.leads = [
        *_top(list(old.values()), goal, _MAX_LEADS // 3),
        *_top(list(new.values()), goal, _MAX_LEADS),
    ]


def _top(leads: list[Lead], goal: Goal, count: int) -> list[Lead]:
    if len(leads) <= count:
        return leads
    # Without the bias of their choice, which would drop just the rare events that need measuring.
    rows = _appraise(leads, goal, wary=False)
    values = rows.promise(goal, wary=False, caution=np.minimum(1 - rows.doubt, 0))
    values[[lead.hunch > 0 for lead in leads]] = np.inf
    return [leads[i] for i in np.argsort(-values, kind="stable")[:count]]


def _appraise(leads: Sequence[Lead], goal: Goal, wary: bool) -> _Appraisal:
    """Judge each lead by its fair measure, or by the runs it came from less their bias."""
    table = []
    for lead in leads:
        fair = lead.more, lead.fewer, lead.each, lead.intricacy / 2, True
        table.append(fair)
        seen = lead.learned
        if seen and seen.each > lead.each:
            doubt = lead.intricacy + max(seen.bias - 0.5, 0)
            table.append((seen.more, seen.fewer, seen.each, doubt, False))
        else:
            table.append(fair)
    both = _Appraisal(*np.array(table, dtype=float).T)
    values = both.promise(goal, wary, 0.25)
    return both.take(np.arange(0, len(table), 2) + (values[1::2] > values[::2]))


def _best_leads(candidates: Sequence[Candidate], goal: Goal, wary: bool) -> _Appraisal:
    rows = _appraise([lead for candidate in candidates for lead in candidate.leads], goal, wary)
    sizes = [len(candidate.leads) for candidate in candidates]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    values = rows.sure_promise(goal) if wary else rows.promise(goal, False, 0.25)
    return rows.take(np.lexsort((values, owners))[np.cumsum(sizes) - 1])


def _with_borrowed_runs(
    rows: _Appraisal, field: Sequence[Candidate], tried: Collection[Candidate], goal: Goal
) -> _Appraisal:
    # A pair of few runs looks like anything, so it has nothing to lend.
    least = max(rows.each.max() / 64, 1)
    lenders = [candidate for candidate in tried if candidate.each >= least and candidate.leads]
    if not lenders:
        return rows
    theirs = _best_leads(lenders, goal, wary=True)
    lends = rows.alike(theirs) & (theirs.fair > 0) & (theirs.more + theirs.fewer >= 100)
    lends &= np.array([id(c) for c in field])[:, None] != np.array([id(c) for c in lenders])
    more, fewer, each = (lends @ column for column in (theirs.more, theirs.fewer, theirs.each))
    # Together the lenders may differ clearly from a pair that none of them did alone.
    agree = np.diagonal(rows.alike(replace(rows, more=more, fewer=fewer, each=each)))
    share = agree * np.minimum(1, _MOST_BORROWED * rows.each / np.maximum(each, 1))
    pooled = (rows.more + share * more, rows.fewer + share * fewer, rows.each + share * each)
    return _Appraisal(*pooled, rows.doubt, rows.fair)
