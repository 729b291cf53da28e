"""Add thresholds and bins to the last count, for claims that are whole curves.

One event touches a privacy curve at one point, and keeps at most four fifths of a Gaussian's
divergence. The number that the event reads, cut at several thresholds, shows the rest.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from dpaudit.claims import Claim
from dpaudit.core.bounds import Counts
from dpaudit.core.counting import split_runs
from dpaudit.core.measurement import Measurement
from dpaudit.core.protocols import Hypothesis, Proposal
from dpaudit.core.seeds import SeedStream, generators_of
from dpaudit.events.event import Among, Binned, Interval, Reading, Scored, number_read_by
from dpaudit.outputs.parts import Column
from dpaudit.running.experiment import Experiment
from dpaudit.running.runner import Runner
from dpaudit.search import constants as const

Graded = Interval | Among | Scored


@dataclass(frozen=True)
class NumbersJob:
    """The number that an event reads, in `each` runs of either input."""

    recipe: Hashable
    event: Graded
    seed: np.random.SeedSequence
    each: int

    @property
    def runs(self) -> int:
        return 2 * self.each

    def run(self, experiment: Experiment) -> list[Column]:
        sides = zip(experiment.mechanisms(self.recipe), generators_of(self.seed, 2), strict=True)
        batches = (mechanism.draw(self.each, rng) for mechanism, rng in sides)
        return [number_read_by(self.event, Reading(batch)).astype(float) for batch in batches]


def graded(
    proposal: Proposal, claim: Claim, runner: Runner, seeds: SeedStream, alpha: float
) -> Proposal:
    """The proposal, with more hypotheses on the number that its first event reads."""
    main, runs = proposal.hypotheses[0], runner.affordable
    each = min(int(runs * const.GRADING_SHARE) // 2, const.MOST_GRADING_RUNS)
    if not isinstance(event := main.event, Graded) or each < const.FEWEST_GRADING_RUNS:
        return proposal
    sizes = split_runs(each, runner.chunk // 2)
    chunks = list(
        runner.run_in_time(NumbersJob(proposal.recipe, event, seeds.next(), n) for n in sizes)
    )
    first, second = (np.concatenate(side) for side in zip(*chunks, strict=True))
    first, second = (second, first) if main.swapped else (first, second)
    edges = _edges(np.concatenate([first, second]), runs)
    more = [_threshold(main, event, edge, first, second) for edge in edges]
    if claim.uses_bins and edges:
        binned = _binned(event, edges, first, second, claim, alpha, runs)
        more.append(Hypothesis(binned, main.swapped, const.BINS_WEIGHT, main.expected))
    return replace(proposal, hypotheses=(*proposal.hypotheses, *more))


def _edges(numbers: Column, runs: int) -> tuple[float, ...]:
    """Quantiles that would be evenly spaced in a normal law; or every value, if there are few."""
    numbers = numbers[np.isfinite(numbers)]
    values, count = np.unique(numbers), min(round(math.log2(runs) * 0.8), const.MOST_EDGES)
    if len(values) > count + 1:
        reach = -special.ndtri(
            const.RUNS_OF_OUTER_BIN / max(len(numbers), 4 * const.RUNS_OF_OUTER_BIN)
        )
        picked = np.quantile(
            numbers, special.ndtr(np.linspace(-reach, reach, count)), method="higher"
        )
        if len(gaps := np.diff(np.unique(picked))):  # a reader may meet one as a threshold
            picked = np.array(
                [round(x, 1 - math.floor(math.log10(gaps.min()))) for x in picked.tolist()]
            )
        return tuple(np.unique(picked[picked > values[0]]).tolist())
    return tuple(values[1:].tolist())


def _threshold(
    main: Hypothesis, event: Graded, edge: float, first: Column, second: Column
) -> Hypothesis:
    """The side of the edge that is likelier on the first input."""
    above = np.mean(first >= edge) >= np.mean(second >= edge)
    below = (
        math.ceil(edge) - 1.0 if np.all(first == first.round()) else math.nextafter(edge, -math.inf)
    )
    low, high = (edge, None) if above else (None, below)
    cut = (
        replace(event, low=low, high=high)
        if isinstance(event, Scored)
        else Interval(event.feature, low, high)
    )
    more, fewer = (int(np.sum(side >= edge if above else side < edge)) for side in (first, second))
    return Hypothesis(
        cut, main.swapped, const.THRESHOLD_WEIGHT, Counts(more, len(first), fewer, len(second))
    )


def _binned(
    event: Graded,
    edges: tuple[float, ...],
    first: Column,
    second: Column,
    claim: Claim,
    alpha: float,
    runs: int,
) -> Binned:
    """With the log-ratios that were seen, capped where the bound is expected to be best."""
    more, fewer = (
        np.bincount(np.searchsorted(edges, side, side="right"), minlength=len(edges) + 1) + 0.5
        for side in (first, second)
    )
    seen, scale = np.log(more / fewer), runs / 2 / more.sum()

    def forecast(log_ratios: Column) -> float:
        bins = tuple(zip(log_ratios, more * scale, fewer * scale, strict=True))
        return claim.bound(Measurement(Counts(), alpha, bins=bins))

    best = max((np.minimum(seen, cap) for cap in np.sort(seen)[::-1]), key=forecast)
    return Binned(event, edges, tuple(np.round(best, 3).tolist()))
