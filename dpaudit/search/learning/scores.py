"""Learned scores: weighted conditions whose sum follows the likelihood ratio.

The weights are a forward least-squares fit of the input on the conditions. Its noisy half, how
each condition's rate differs between the inputs, comes from the histograms, which count every run.
Only the covariance of the conditions needs runs that were kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dpaudit.events.event import Scored, all_of
from dpaudit.events.features import is_learned
from dpaudit.outputs.parts import Column
from dpaudit.search import constants as const
from dpaudit.search.goal import Goal
from dpaudit.search.learning.cuts import Cut
from dpaudit.search.learning.evidence import Evidence, LearnedEvent


def learn_scores(
    evidence: Evidence, goal: Goal, telling: Column, hits: Column, chance: float
) -> Iterator[LearnedEvent]:
    """Tails of a score on the cuts numbered `telling`, and its main terms as a conjunction."""
    cuts, shift = _pool(evidence, telling, hits)
    if len(cuts) < 2:
        return
    # Runs come in no order, so those where the two inputs meet are a fair sample of both.
    half = const.COVARIANCE_RUNS // 2
    some = slice(max(evidence.kept - half, 0), evidence.kept + half)
    holds = np.array([evidence.holds(cut, some) for cut in cuts])
    chosen, fitted = _fit_forward(holds, shift, 2 * evidence.each)
    # Steps that all rise on one feature would only restate its tails.
    if len({(cuts[i].axis, weight > 0) for i, weight in zip(chosen, fitted, strict=True)}) < 2:
        return
    unit = np.abs(fitted).max() / const.TOP_WEIGHT
    weights = np.round(fitted / unit).astype(int).tolist()
    terms = [(weight, cuts[i]) for weight, i in zip(weights, chosen, strict=True) if weight]
    terms.sort(key=lambda term: -abs(term[0]))
    bias = math.sqrt(chance**2 + 2 * len(terms))
    yield from _tails(evidence, goal, terms, float(unit), bias)
    yield from _main_terms(evidence, terms, bias)


def _pool(evidence: Evidence, telling: Column, hits: Column) -> tuple[list[Cut], Column]:
    """The cuts to fit on, and each one's covariance with the input, coded as +1 and -1."""
    telling = telling[evidence.cuts.is_step[telling]]
    first, second = hits[:, telling] / evidence.each
    rate = (first + second) / 2
    strength = np.abs(first - second) / np.sqrt(rate * (1 - rate) + 1e-12)
    strength[np.minimum(rate, 1 - rate) < const.SCORE_CUT_RATE] = 0
    order = np.argsort(-strength)[: min(np.count_nonzero(strength), 4 * const.SCORE_POOL)]
    axes = evidence.cuts.firsts.searchsorted(telling[order] % evidence.cuts.n_places, "right") - 1
    room = [
        const.SCORE_POOL_PER_FEATURE * (not is_learned(grid.features[row]))
        for grid, row in evidence.axes
    ]
    places: list[int] = []
    for place, axis in zip(order.tolist(), axes.tolist(), strict=True):
        if room[axis] and len(places) < const.SCORE_POOL:
            room[axis] -= 1
            places.append(place)
    cuts = [evidence.cuts[number] for number in telling[places].tolist()]
    return cuts, (first - second)[places] / 2


def _fit_forward(holds: Column, shift: Column, runs: int) -> tuple[list[int], Column]:
    """Add the term that explains most, while it is clear; gives the terms and their weights."""
    rates, kept = holds.mean(axis=1), holds.shape[1]
    variances = rates * (1 - rates) + 2 / kept  # with a small ridge
    left, unexplained, explained = variances.copy(), shift.copy(), 0.0
    chosen: list[int] = []
    covariances, factors = np.zeros((2, const.MOST_TERMS, len(shift)))
    for term in range(const.MOST_TERMS):
        gain = unexplained**2 / np.maximum(left, 1 / kept)
        best = int(gain.argmax())
        if gain[best] < const.CLEAR_TERM**2 * (1 / runs + explained / kept):
            break
        chosen.append(best)
        explained += gain[best]
        # One step of a Cholesky factorisation, in the order of choice.
        covariances[term] = holds[:, holds[best]].sum(axis=1) / kept - rates * rates[best]
        covariances[term, best] = variances[best]
        spread = math.sqrt(left[best])
        factors[term] = (covariances[term] - factors[:term, best] @ factors[:term]) / spread
        unexplained -= factors[term] * (unexplained[best] / spread)
        left -= factors[term] ** 2
    return chosen, np.linalg.solve(covariances[: len(chosen), chosen], shift[chosen])


def _tails(
    evidence: Evidence, goal: Goal, terms: list[tuple[int, Cut]], unit: float, bias: float
) -> Iterator[LearnedEvent]:
    score = np.zeros(2 * evidence.kept, dtype=np.int16)
    for weight, cut in terms:
        score += evidence.holds(cut) * np.int16(weight)
    lowest = int(score.min())
    size = int(score.max()) - lowest + 1
    counts = np.array(
        [np.bincount(side, minlength=size) for side in (score - lowest).reshape(2, -1)]
    )
    levels = np.flatnonzero(counts.any(axis=0))
    conditions = tuple((weight, evidence.condition(cut)) for weight, cut in terms)
    for swapped in (False, True):
        order = levels if swapped else levels[::-1]
        more, fewer = counts[:: -1 if swapped else 1, order].cumsum(axis=1)
        seen = int(goal.forecast(more, fewer, evidence.kept, bias / 2).argmax())
        # Where the inputs are hard to tell apart, the fit predicts a tail better than its count.
        shift = np.abs(order + lowest - score.mean()) * unit
        tail = more + fewer
        gap = (counts[:, order].sum(axis=0) * shift).cumsum()
        picks = [seen]
        if shift[0] < 0.9:
            best = goal.forecast((tail + gap) / 2, (tail - gap) / 2, evidence.kept, 0.0).argmax()
            ends = tail.searchsorted(tail[best] * np.array([1, 4]))
            picks += ends.clip(0, len(tail) - 1).tolist()
        for pick in dict.fromkeys(picks):
            end = float(order[pick] + lowest)
            event = Scored(conditions, *((None, end) if swapped else (end, None)))
            yield LearnedEvent(
                event, swapped, int(more[pick]), int(fewer[pick]), evidence.kept, bias
            )


def _main_terms(
    evidence: Evidence, terms: list[tuple[int, Cut]], bias: float
) -> Iterator[LearnedEvent]:
    """The top of the score, as an event that a sentence can say."""
    main = [(weight, cut) for weight, cut in terms if abs(weight) >= const.TOP_WEIGHT / 3]
    for swapped in (False, True):
        cuts = [cut if (weight < 0) == swapped else cut.negated() for weight, cut in main]
        hits = evidence.split(np.logical_and.reduce([evidence.holds(cut) for cut in cuts]))
        if len(cuts) > 1 and hits[swapped] > hits[not swapped]:
            event = all_of([evidence.condition(cut) for cut in sorted(cuts)])
            yield LearnedEvent(
                event, swapped, hits[swapped], hits[not swapped], evidence.kept, bias
            )
