"""Choosing among pairs, and among a pair's events, by what they promise."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from dpaudit.outputs.parts import Column
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.goal import Goal
from dpaudit.search.learning.evidence import LearnedEvent
from dpaudit.search.standings import Standings, alike, of_candidates, of_estimates

SMALL_FIELD = 8
"""Among so few candidates the aim is to pick no lucky loser; among more, to lose no winner."""
_MAX_ESTIMATES = 12
_LONG_SHOTS, _FLUKE = (1.0, 0.25), 5.0
"""The caution, in standard errors, behind the rivals of the event that is counted."""
_LENDER_HITS = 100
_MOST_BORROWED = 2
"""How many times its own runs a candidate may borrow from those that look like it."""


def promises(candidates: Sequence[Candidate], goal: Goal) -> Column:
    """What each candidate's best estimate promises, warily."""
    rows = of_candidates(candidates, goal, wary=True)
    return rows.promise(rows.wariness())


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
    if len(field) == 1:
        return list(field)
    wary = len(field) <= SMALL_FIELD
    own = of_candidates(field, goal, wary)
    rows = _with_borrowed_runs(own, field, tried) if len(field) <= 100 else own
    clutter = np.array([candidate.clutter for candidate in field]) * (len(field) <= 24)
    values, plain, lower = rows.promises(rows.wariness() if wary else 0.0, 0.0, 1.0)
    order = (-values - (plain - lower) * (optimism - clutter)).argsort(kind="stable").tolist()
    best_of_kinds = _best_of_kinds(own, order, min(count, kinds)) if kinds else []
    return [field[i] for i in list(dict.fromkeys([*best_of_kinds, *order]))[:count]]


def contenders(
    field: Sequence[Candidate], goal: Goal, tried: Collection[Candidate], errors_behind: float
) -> list[Candidate]:
    """The best candidate, and those that trail it by less than so many standard errors."""
    ranked = choose(field, len(field), goal, tried, optimism=0.0)
    if len(ranked) == 1:
        return ranked
    close = _in_reach(of_candidates(ranked, goal, wary=True), 0, errors_behind)
    return [c for i, c in enumerate(ranked) if i == 0 or close[i] or c.hunch > 0]


def look_alike(field: Sequence[Candidate], goal: Goal) -> bool:
    """Whether the runs so far tell none of the candidates from the first."""
    counts = of_candidates(field, goal, wary=True).counts
    return bool(alike(counts[:, :1], counts).all())


def best_estimate(estimates: Sequence[Estimate], goal: Goal) -> Estimate:
    """The surest estimate, or a plainer one that is about as strong."""
    rows = of_estimates(estimates, goal, wary=True)
    values, plain, lower = rows.promises(rows.sureness(), 0.0, 1.0).tolist()
    top = values.index(max(values))
    spare = max(0.01 * abs(values[top]), 0.25 * (values[top] - goal.claim.limit))
    least = values[top] - max(0.0, min((plain[top] - lower[top]) / 2, spare))
    close = (i for i, value in enumerate(values) if value >= least)
    return estimates[min(close, key=lambda i: (estimates[i].event.complexity, -values[i]))]


def rivals_of(
    estimates: Sequence[Estimate], sure: Estimate, goal: Goal
) -> list[tuple[Estimate, float]]:
    """Other events to count on the same runs, each with its stake of alpha, that of `sure` being 1.

    They are ever rarer ones that look better, though that may be luck; and a common one, in case
    `sure` itself was lucky. Its bound will be tight, so it needs little alpha.
    """
    field = [sure, *estimates]
    rows = of_estimates(field, goal, wary=False)
    rates, picks = rows.rates, [0]
    for caution in _LONG_SHOTS:
        far_out = rates < rates[picks[-1]] / 12  # where the luckiest are
        values = rows.promise(caution + 2 * far_out)
        gains = (values - values[picks[-1]]) * (rates < rates[picks[-1]] / 1.7) * rows.fair
        # Each rival takes alpha from the others, which a slight gain would not repay.
        if gains.max() > 0.01 * abs(values[0]):
            picks.append(int(gains.argmax()))
    bets = [(field[pick], 0.75) for pick in picks[1:]]
    # A ratio that has risen as the event grew rarer may well rise further than yet shows.
    values, lower, floors = rows.promises(0.0, 1.0, _FLUKE)
    errors = values - lower
    commoner = (rates > 1.7 * rates[0]) & rows.fair
    next_out = (rates < rates[0] / 2) & (rates > rates[0] / 10) & rows.fair
    hopes = np.where(next_out, values + errors - values[0], 0)
    is_rising = commoner.any() and values[commoner].max() < values[0] - errors[0]
    if not bets and is_rising and hopes.max() > 0:
        bets.append((field[int(hopes.argmax())], 0.5))
    if rates[safest := int(floors.argmax())] > 2 * rates[0]:
        bets.append((field[safest], 0.2))
    return bets


def adopt(candidate: Candidate, findings: Sequence[LearnedEvent], goal: Goal) -> None:
    """Give the candidate new events, at the expense of its least hopeful old ones."""
    old = {(estimate.event, estimate.swapped): estimate for estimate in candidate.estimates}
    new: dict[tuple[object, bool], Estimate] = {}
    for finding in findings:
        key = finding.event, finding.swapped
        if key not in new:
            new[key] = old.pop(key) if key in old else Estimate(*key)
            new[key].learn(finding)
    candidate.estimates = [
        *_top(list(old.values()), goal, _MAX_ESTIMATES // 3),
        *_top(list(new.values()), goal, _MAX_ESTIMATES),
    ]


def _top(estimates: list[Estimate], goal: Goal, count: int) -> list[Estimate]:
    if len(estimates) <= count:
        return estimates
    # Without the bias of their choice, which would drop just the rare events that need measuring.
    rows = of_estimates(estimates, goal, wary=False)
    values = rows.promise(np.minimum(1 - rows.doubt, 0))
    values[[estimate.hunch > 0 for estimate in estimates]] = np.inf
    return [estimates[i] for i in np.argsort(-values, kind="stable")[:count]]


def _in_reach(rows: Standings, leader: int, errors_behind: float) -> list[bool]:
    """Which entries trail the leader by less than so many standard errors."""
    values, lower = rows.promises(0.0, 1.0)
    errors = values - lower
    close: list[bool] = (
        values[leader] - values < errors_behind * np.hypot(errors, errors[leader])
    ).tolist()
    return close


def _best_of_kinds(rows: Standings, order: list[int], count: int) -> list[int]:
    """The first entries in `order` whose events have clearly different rates."""
    in_reach, rates = _in_reach(rows, order[0], 2.5), rows.rates.tolist()
    variances = ((rows.more + 1.0) / np.maximum(rows.each, 1.0) ** 2).tolist()
    chosen: list[int] = []
    for new in (entry for entry in order if in_reach[entry]):
        if len(chosen) < count and all(
            (rates[new] - rates[old]) ** 2 > 3**2 * (variances[new] + variances[old])
            for old in chosen
        ):
            chosen.append(new)
    return chosen


def _with_borrowed_runs(
    rows: Standings, field: Sequence[Candidate], tried: Collection[Candidate]
) -> Standings:
    # A pair of few runs looks like anything, so it has nothing to lend.
    least = max(float(rows.each.max()) / 64, _LENDER_HITS / 2)
    lenders = [candidate for candidate in tried if candidate.each >= least and candidate.estimates]
    if not lenders:
        return rows
    theirs = of_candidates(lenders, rows.goal, wary=True)
    lends = alike(rows.counts[:, :, None], theirs.counts[:, None])
    lends &= theirs.fair & (theirs.more + theirs.fewer >= _LENDER_HITS)
    lends &= np.array([id(c) for c in field])[:, None] != np.array([id(c) for c in lenders])
    lent = theirs.counts @ lends.T
    # Together the lenders may differ clearly from a pair that none of them did alone.
    share = np.minimum(_MOST_BORROWED * rows.each / np.maximum(lent[2], 1.0), 1.0)
    pooled = Standings(rows.table.copy(), rows.goal)
    pooled.counts += lent * (share * alike(rows.counts, lent))
    return pooled
