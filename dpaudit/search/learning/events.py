"""Learning events from binned runs: single conditions first, then what grows out of them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dpaudit.events.event import AllOf, Among, Condition, Event, Interval, all_of
from dpaudit.events.features import Tally, is_learned
from dpaudit.outputs.parts import Column
from dpaudit.search import constants as const
from dpaudit.search.goal import Goal
from dpaudit.search.learning.cuts import Cut, Mark, Shape
from dpaudit.search.learning.evidence import Evidence, LearnedEvent
from dpaudit.search.learning.grids import Quantiles
from dpaudit.search.learning.scores import learn_scores
from dpaudit.search.learning.subsets import Subsets, uneven_features


def learn_events(evidence: Evidence, goal: Goal, thorough: bool) -> list[LearnedEvent]:
    """Events that tell the inputs apart: at least one, and rivals to it if `thorough`."""
    if not evidence.axes or not np.count_nonzero(hits := evidence.cut_hits()):
        return [LearnedEvent(AllOf(()), False, evidence.each, evidence.each, evidence.each, 0.0)]
    singles = _Singles(evidence, goal, hits)
    picks, chance = singles.picks(thorough), singles.chance
    events = [singles.learned(pick) for pick in picks]

    clearest = int(singles.strength.argmax())
    has_several = len(evidence.axes) > 1
    if singles.strength[clearest] > chance - 1 and has_several:
        for start in dict.fromkeys([clearest, *picks] if thorough else [clearest]):
            cut, swapped = singles.cut(start), singles.is_swapped(start)
            events += _conjunctions(evidence, goal, cut, swapped, chance)

    to_beat = float(singles.forecast.max())
    cautions = (
        (chance, const.RARE_EVENT_CAUTION)
        if thorough and evidence.each > const.RARE_EVENT_RUNS
        else (chance,)
    )
    subsets = Subsets(evidence, goal, chance, cautions)
    for axis in uneven_features(evidence, 2 if thorough else 1):
        grid, row = evidence.axes[axis]
        # Most ranges, and sets of ordered values, are a tail with a bit cut out by chance.
        least = to_beat if grid.is_ordered(row) or not thorough else -math.inf
        is_real = isinstance(grid, Quantiles)
        if thorough or is_real:  # of few values, the best set is as good as any range
            events += subsets.best_range(axis, least)
        if not is_real:
            events += subsets.best_set(axis, least)

    # A set of one feature's values already says all that a score on them could.
    may_score = has_several or isinstance(evidence.grids[0], Quantiles)
    if thorough and evidence.each > const.SCORE_RUNS and may_score:
        events += [gap for gap in evidence.gaps if gap.more * _odds(goal) > gap.bias**2 / 2]
        telling = singles.numbers[singles.strength > const.SCORE_CUT_STRENGTH]
        events += learn_scores(evidence, goal, telling, hits, chance)
    return [_discounted(learned) for learned in events]


class _Singles:
    """The cuts that some run met, one entry each."""

    def __init__(self, evidence: Evidence, goal: Goal, hits: Column) -> None:
        self._evidence, self._goal = evidence, goal
        self.numbers = np.logical_or(*hits).nonzero()[0]
        self._first, self._second = hits.take(self.numbers, axis=1)
        self.more = np.maximum(self._first, self._second)
        self.fewer = np.minimum(self._first, self._second)
        self.strength = (self.more - self.fewer) / np.sqrt(self.more + self.fewer)
        self.chance = _chance(len(self.numbers))

        self._marks = evidence.cuts.marks.take(self.numbers)
        suspects = self._marks == Mark.SUSPECT.value
        self._bias = np.where(suspects, _chance(int(np.count_nonzero(suspects))), self.chance)
        self.forecast = goal.forecast(self.more, self.fewer, evidence.each, self._bias)

    def cut(self, entry: int) -> Cut:
        return self._evidence.cuts[self.numbers[entry]]

    def is_swapped(self, entry: int) -> bool:
        return bool(self._second[entry] > self._first[entry])

    def picks(self, thorough: bool) -> list[int]:
        """The best entry, its rivals if `thorough`, and one that an input may never meet."""
        evidence = self._evidence
        tie_break = evidence.cuts.tie_break.take(self.numbers)
        forecast = self.forecast + tie_break
        picks = [int(forecast.argmax())]
        if thorough:
            rare = self._goal.forecast(
                self.more, self.fewer, evidence.each, const.RARE_EVENT_CAUTION
            )
            picks.append(int((rare + tie_break).argmax()))
            swapped = self._second > self._first
            for side in (~swapped, swapped):
                picks.append(int(np.where(side, forecast, -np.inf).argmax()))
                picks += self._further_out(picks[-1])
        if len(unmet := (self.fewer == 0).nonzero()[0]):
            odds = self._impossible_odds(unmet)
            picks += [int(unmet[odds.argmax()])] if odds.max() > 0 else []
        return list(dict.fromkeys(picks))

    def learned(self, entry: int) -> LearnedEvent:
        more, fewer = int(self.more[entry]), int(self.fewer[entry])
        return LearnedEvent(
            _plainest(self._evidence.condition(self.cut(entry))),
            self.is_swapped(entry),
            more,
            fewer,
            self._evidence.each,
            float(self._bias[entry]),
            0.0 if fewer else float(self._impossible_odds(np.array([entry]))[0]),
        )

    def _impossible_odds(self, unmet: Column) -> Column:
        """Log-odds that cuts which one input never met are impossible there."""
        by_mark = [self.chance**2 / 3] * len(Mark)
        by_mark[Mark.NO_NUMBER], by_mark[Mark.SYMBOL] = 0.01, 0.0
        prior = np.take(by_mark, self._marks[unmet])
        return np.asarray(self.more[unmet] * _odds(self._goal) - prior)

    def _further_out(self, entry: int) -> list[int]:
        """Rarer tails of the same feature, where the ratio is often higher than yet shows."""
        cut = self.cut(entry)
        if cut.shape not in (Shape.UP_TO, Shape.FROM):
            return []
        first = self.numbers[entry] - cut.bin
        n_bins = self._evidence.axes[cut.axis][0].n_bins
        start, stop = self.numbers.searchsorted([first, first + n_bins]).tolist()
        hits = self.more[start:stop] + self.fewer[start:stop]
        rarity = np.log(hits[entry - start] / hits)
        return [start + int(np.abs(rarity - wanted).argmin()) for wanted in const.RARER_TAILS]


def _chance(count: int) -> float:
    """The best of `count` chance differences stands about this many standard errors out."""
    return math.sqrt(2 * math.log(count + 1))


def _odds(goal: Goal) -> float:
    """What a hit on one input alone says for an impossible event, against one at the claim."""
    return math.log1p(math.exp(-min(goal.claim.typical_loss, 3)))


def _discounted(learned: LearnedEvent) -> LearnedEvent:
    """An event far beyond chance had few true rivals, so its choice biased it less."""
    strength = (learned.more - learned.fewer) / math.sqrt(learned.more + learned.fewer + 1)
    relief = max(0.0, strength - learned.bias - 1) / 2
    event = learned.event
    is_tail = isinstance(event, Interval) and None in (event.low, event.high)
    is_value = isinstance(event, Among) and len(event.values) == 1
    is_plain = (is_tail or is_value) and not is_learned(event.features[0])
    bias = max(learned.bias - relief, learned.bias / 2)
    return learned._replace(
        bias=bias, is_clear=is_plain and strength > learned.bias + const.CLEAR_EVENT
    )


def _conjunctions(
    evidence: Evidence, goal: Goal, start: Cut, swapped: bool, chance: float
) -> Iterator[LearnedEvent]:
    """Add one condition after another, while each clearly raises the ratio."""
    chosen, inside = [start], evidence.holds(start)
    while len(chosen) < const.MOST_CONDITIONS:
        split = evidence.split(inside)
        all_more, all_fewer = split[swapped], split[not swapped]
        if all_fewer == 0 or all_more == 0:
            return
        more, fewer = evidence.cut_hits(inside)[:: -1 if swapped else 1]
        total, hits = all_more + all_fewer, more + fewer
        share = all_more / total
        spread = np.sqrt(
            hits * (total - hits) * (const.CLEAR_CONDITION**2 * share * (1 - share) / total)
        )
        clear = (more - hits * share > spread + 0.5).nonzero()[0]
        if not len(clear):
            return
        forecast = goal.forecast(more[clear], fewer[clear], evidence.kept, chance)
        best = clear[(forecast + evidence.cuts.tie_break[clear]).argmax()]
        chosen.append(evidence.cuts[best])
        inside = inside & evidence.holds(chosen[-1])
        event = all_of([evidence.condition(cut) for cut in chosen])
        bias = math.sqrt(chance**2 + 2 * len(chosen))
        yield LearnedEvent(event, swapped, int(more[best]), int(fewer[best]), evidence.kept, bias)


def _plainest(condition: Condition) -> Event:
    """A short tally at its greatest is the same set as each of its parts being so."""
    feature = condition.feature
    if isinstance(feature, Tally) and feature.low == feature.high and len(feature.parts) <= 4:
        least = condition.low if isinstance(condition, Interval) else None
        if least == len(feature.parts):
            return AllOf(tuple(Among(part, (feature.low,)) for part in feature.parts))
    return condition
