"""Learning events from binned runs: single conditions, ranges, sets and conjunctions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpaudit.events.event import AllOf, Among, Condition, Event, Interval, all_of
from dpaudit.events.evidence import Cut, Evidence, Finding, Mark, Shape
from dpaudit.events.features import Tally, is_learned
from dpaudit.events.goal import Goal
from dpaudit.events.grids import Quantiles, Vocabulary
from dpaudit.events.scores import learn_scores
from dpaudit.outputs.parts import Column

_CLEAR_GAIN = 3.3
"""Standard errors by which a further condition must raise the ratio."""
_MAX_CONDITIONS = 8
_BOLD = 1.0
"""The caution with which rarer events are picked, to be judged by later runs."""


def learn_events(evidence: Evidence, goal: Goal, thorough: bool) -> list[Finding]:
    """Events that tell the inputs apart: at least one, and rivals to it if `thorough`."""
    hits = evidence.cut_hits() if evidence.grids else np.zeros((2, 0))
    cuts = np.flatnonzero(hits.any(axis=0))
    if not len(cuts):
        return [Finding(AllOf(()), False, evidence.each, evidence.each, evidence.each, 0.0)]
    first, second = hits[:, cuts]
    more, fewer = np.maximum(first, second), np.minimum(first, second)
    strength = (more - fewer) / np.sqrt(more + fewer)
    # The best of M chance differences stands about this many standard errors out.
    chance = math.sqrt(2 * math.log(len(cuts) + 1))

    marks = evidence.marks[cuts]
    suspects = marks == Mark.SUSPECT
    bias = np.where(suspects, math.sqrt(2 * math.log(np.count_nonzero(suspects) + 1)), chance)

    # Of cuts that hold the same runs, the marked one says it best.
    promise = goal.promise(more, fewer, evidence.each, bias) + 1e-9 * (
        marks + evidence.is_part[cuts]
    )
    picks = [int(promise.argmax())]
    if thorough:
        picks.append(int(goal.promise(more, fewer, evidence.each, _BOLD).argmax()))
        for swapped in (False, True):
            picks.append(int(np.where((second > first) == swapped, promise, -np.inf).argmax()))
            picks += _further_out(evidence, cuts, more + fewer, picks[-1])
    # Log-odds that a cut which one input never met is impossible there, not just at the claim.
    odds_per_hit = math.log1p(math.exp(-min(goal.epsilon, 3)))
    hunches = np.where(fewer == 0, more, 0) * odds_per_hit
    hunches -= np.where(marks >= Mark.NO_NUMBER, 0.01 * (marks != Mark.SYMBOL), chance**2 / 3)
    if hunches.max() > 0:
        picks.append(int(hunches.argmax()))
    findings = [
        Finding(
            _plainest(evidence.condition(evidence.cut(cuts[pick]))),
            bool(second[pick] > first[pick]),
            int(more[pick]),
            int(fewer[pick]),
            evidence.each,
            float(bias[pick]),
            float(hunches[pick]),
        )
        for pick in dict.fromkeys(picks)
    ]
    clearest = int(strength.argmax())
    has_several = sum(len(grid.features) for grid in evidence.grids) > 1
    if strength[clearest] > chance - 1 and has_several:
        for start in dict.fromkeys([clearest, *picks] if thorough else [clearest]):
            cut, swapped = evidence.cut(cuts[start]), bool(second[start] > first[start])
            findings += _conjunctions(evidence, goal, cut, swapped, chance)
    for grid, row in _uneven_features(evidence, 2 if thorough else 1):
        for caution in (chance, _BOLD) if thorough and evidence.each > 10_000 else (chance,):
            found = list(_best_of_feature(evidence, goal, grid, row, caution, chance))
            if evidence.grids[grid].is_ordered(row):
                # Most ranges and sets are a tail with a bit cut out by chance.
                plain = goal.promise(more, fewer, evidence.each, chance).max()
                found = [
                    f for f in found if goal.promise(f.more, f.fewer, f.each, chance + 1) > plain
                ]
            findings += found
    # A set of one feature's values already says all that a score on them could.
    if (
        thorough
        and evidence.each > 500
        and (has_several or isinstance(evidence.grids[0], Quantiles))
    ):
        findings += [gap for gap in evidence.gaps if gap.more * odds_per_hit > gap.bias**2 / 2]
        findings += learn_scores(evidence, goal, cuts[strength > 1.5], hits, chance)
    return [_discounted(finding) for finding in findings]


def even_split(evidence: Evidence, event: Event) -> Event | None:
    """A condition on what `event` reads that about half of all runs meet."""
    read = {part for feature in event.features for part in feature.parts}
    if not evidence.grids:
        return None
    share = evidence.cut_hits().sum(axis=0) / (2 * evidence.each)
    for index in np.argsort(np.abs(share - 0.5), kind="stable")[: np.count_nonzero(share)]:
        cut = evidence.cut(index)
        # A single value of a real number may be an accident of shared noise, never seen again.
        accident = isinstance(evidence.grids[cut.grid], Vocabulary) and any(
            evidence.feature(cut) in grid.features
            for grid in evidence.grids
            if isinstance(grid, Quantiles)
        )
        if evidence.feature(cut) in read and not accident:
            return evidence.condition(cut)
    return None


def _further_out(evidence: Evidence, cuts: Column, hits: Column, pick: int) -> list[int]:
    """Rarer tails of the same feature, where the ratio is often higher than yet shows."""
    cut = evidence.cut(cuts[pick])
    if cut.shape not in (Shape.UP_TO, Shape.FROM):
        return []
    start = cuts[pick] - cut.bin
    tails = np.arange(*cuts.searchsorted([start, start + evidence.grids[cut.grid].n_bins]))
    rarity = np.log(hits[pick] / hits[tails])
    return [int(tails[np.abs(rarity - wanted).argmin()]) for wanted in (0.9, 1.9)]


def _discounted(finding: Finding) -> Finding:
    """An event far beyond chance had few true rivals, so choosing it flattered it less."""
    strength = (finding.more - finding.fewer) / math.sqrt(finding.more + finding.fewer + 1)
    relief = max(0.0, strength - finding.bias - 1) / 2
    event = finding.event
    is_tail = isinstance(event, Interval) and None in (event.low, event.high)
    is_value = isinstance(event, Among) and len(event.values) == 1
    is_plain = (is_tail or is_value) and not is_learned(event.features[0])
    return replace(
        finding,
        bias=max(finding.bias - relief, finding.bias / 2),
        is_beyond_doubt=is_plain and strength > finding.bias + 1.5,
    )


def _conjunctions(
    evidence: Evidence, goal: Goal, start: Cut, swapped: bool, chance: float
) -> Iterator[Finding]:
    """Add one condition after another, while each clearly raises the ratio."""
    chosen, inside = [start], evidence.holds(start)
    while len(chosen) < _MAX_CONDITIONS:
        split = evidence.split(inside)
        all_more, all_fewer = split[swapped], split[not swapped]
        if all_fewer == 0 or all_more == 0:
            return
        more, fewer = evidence.cut_hits(inside)[:: -1 if swapped else 1]
        total, hits = all_more + all_fewer, more + fewer
        share = all_more / total
        variance = hits * (1 - hits / total) * share * (1 - share)
        clear = np.flatnonzero(more - hits * share > _CLEAR_GAIN * np.sqrt(variance) + 0.5)
        if not len(clear):
            return
        best = clear[goal.promise(more[clear], fewer[clear], evidence.kept, chance).argmax()]
        chosen.append(evidence.cut(best))
        inside = inside & evidence.holds(chosen[-1])
        event = all_of([evidence.condition(cut) for cut in chosen])
        bias = math.sqrt(chance**2 + 2 * len(chosen))
        yield Finding(event, swapped, int(more[best]), int(fewer[best]), evidence.kept, bias)


def _plainest(condition: Condition) -> Event:
    """A short tally at its greatest is the same set as each of its parts being so."""
    feature = condition.feature
    if isinstance(feature, Tally) and feature.low == feature.high and len(feature.parts) <= 4:
        least = condition.low if isinstance(condition, Interval) else None
        if least == len(feature.parts):
            return AllOf(tuple(Among(part, (feature.low,)) for part in feature.parts))
    return condition


def _uneven_features(evidence: Evidence, count: int) -> list[tuple[int, int]]:
    """The features whose whole histograms differ most clearly between the inputs."""
    ranked = []
    for grid, (first, second) in enumerate(evidence.histograms):
        used = np.count_nonzero(first + second, axis=1)
        chi_square = ((first - second) ** 2 / np.maximum(first + second, 1)).sum(axis=1)
        excess = (chi_square - used) / np.sqrt(2 * used + 1) * (used > 2)
        ranked += [(-excess[row], grid, int(row)) for row in np.flatnonzero(excess > 2)]
    return [(grid, row) for _, grid, row in sorted(ranked)[:count]]


def _best_of_feature(
    evidence: Evidence, goal: Goal, index: int, row: int, caution: float, chance: float
) -> Iterator[Finding]:
    """The best range of an ordered feature, and the best set of values of a discrete one."""
    grid, counts = evidence.grids[index], evidence.histograms[index][:, row]
    seen = np.flatnonzero(counts.any(axis=0))
    if grid.is_ordered(row) and len(inner := seen[seen < grid.n_bins - 1]) > 3:
        starts, stops = np.triu_indices(len(inner) - 1, 1)
        totals = counts[:, inner].cumsum(axis=1)
        hits = totals[:, stops] - totals[:, starts]
        more, fewer = hits.max(axis=0), hits.min(axis=0)
        best = goal.promise(more, fewer, evidence.each, caution + 0.5).argmax()
        event: Event = grid.span(row, int(inner[starts[best] + 1]), int(inner[stops[best]]))
        swapped = bool(hits[1, best] > hits[0, best])
        yield Finding(event, swapped, int(more[best]), int(fewer[best]), evidence.each, chance + 1)
    if isinstance(grid, Quantiles):
        return
    if isinstance(grid, Vocabulary):
        seen = seen[seen != grid.n_bins - 2]
    if len(seen) < 3:
        return
    first, second = counts[:, seen]
    # Each value's lean towards one input, shrunk by how much of all such leaning is chance.
    total = first + second
    signal = max(float(((first - second) ** 2 / total).sum()) - len(seen), 1.0) / total.sum()
    rising = np.argsort((first - second) / (total + 1 / signal), kind="stable")
    orders = np.array([rising[::-1], rising])
    more = np.array([first[orders[0]], second[orders[1]]]).cumsum(axis=1)
    fewer = np.array([second[orders[0]], first[orders[1]]]).cumsum(axis=1)
    size = np.arange(1, len(seen) + 1)
    choice = size * np.log(len(seen) / size) * caution / chance
    promise = goal.promise(more, fewer, evidence.each, np.sqrt(caution**2 + choice))
    side, last = divmod(int(promise.argmax()), len(seen))
    if last > 0:
        event = grid.among(row, seen[orders[side, : last + 1]].tolist())
        bias = math.sqrt(chance**2 + (last + 1) * (1 + math.log(len(seen) / (last + 1))))
        counted = int(more[side, last]), int(fewer[side, last])
        yield Finding(event, bool(side), *counted, evidence.each, bias)
