"""The fresh count: a pair and its events, with their directions, all fixed before the first run."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpaudit.core import independence
from dpaudit.core.bounds import Counts
from dpaudit.core.protocols import Hypothesis, Mechanism, Proposal, Refutable
from dpaudit.events.event import Event, hits_of, needs_originals


@dataclass(frozen=True)
class Call:
    """The runs of one chunk on one input."""

    side: int
    runs: int
    hits: list[int]
    """Of each event."""
    observed: Any


@dataclass(frozen=True)
class CountJob:
    """One chunk. A fair coin picks the input of each run; then one call is made on either."""

    recipe: Hashable
    events: Sequence[Event]
    seed: np.random.SeedSequence
    runs: int
    observes: bool

    def run(self, experiment: Any) -> list[Call]:
        mechanisms: Sequence[Mechanism] = experiment.mechanisms(self.recipe)
        rng = np.random.default_rng(self.seed)
        heads, calls = int(rng.binomial(self.runs, 0.5)), []
        for side, runs in enumerate((heads, self.runs - heads)):
            if runs:
                batch = mechanisms[side].draw(runs, rng, needs_originals(self.events))
                hits = [int(np.count_nonzero(each)) for each in hits_of(self.events, batch)]
                observed = mechanisms[side].observe(batch) if self.observes else None
                calls.append(Call(side, runs, hits, observed))
        return calls


@dataclass(frozen=True)
class Count:
    """A finished count of one hypothesis, with its inputs in the order of that hypothesis."""

    recipe: Hashable
    hypothesis: Hypothesis
    counts: Counts
    alpha: float
    spread: float
    bound: float
    refutes: bool
    observed: tuple[Any, Any]
    """What a report's tables keep of the runs on either input. No verdict reads it."""


class Counter:
    """The hits of a proposal's events, call by call."""

    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal
        self.events = [hypothesis.event for hypothesis in proposal.hypotheses]
        self.events += [proposal.control] if proposal.control else []
        self.runs = 0
        self._calls = [(independence.CallCounts(), independence.CallCounts()) for _ in self.events]
        self._observed: dict[int, Any] = {}

    def add(self, call: Call, observes: bool) -> None:
        self.runs += call.runs
        for sides, hits in zip(self._calls, call.hits, strict=True):
            sides[call.side].add(call.runs, hits)
        if call.side not in self._observed:
            self._observed[call.side] = call.observed
        elif observes:
            earlier = self._observed[call.side]
            self._observed[call.side] = earlier and call.observed and earlier + call.observed

    def best(self, claim: Refutable, alpha: float) -> Count:
        """The hypothesis with the highest bound, each being allowed its share of `alpha`."""
        recipe, hypotheses, results = self._proposal.recipe, self._proposal.hypotheses, []
        for sides in self._calls[len(hypotheses) :]:
            independence.spread(sides, alpha)  # the control's, which can only refuse
        for hypothesis, sides in zip(hypotheses, self._calls, strict=False):
            share = alpha * hypothesis.weight / sum(other.weight for other in hypotheses)
            spread = independence.spread(sides, share)
            one, other = (1, 0) if hypothesis.swapped else (0, 1)
            counts = Counts(sides[one].hits, sides[one].runs, sides[other].hits, sides[other].runs)
            bound = claim.lower_bound(counts.thinned(spread), share)
            refutes, seen = (
                bound > claim.limit,
                (self._observed.get(one), self._observed.get(other)),
            )
            results.append(Count(recipe, hypothesis, counts, share, spread, bound, refutes, seen))
        return max(results, key=lambda count: count.bound)


def split_runs(runs: int, chunk: int) -> Iterator[int]:
    """Sizes of at most `chunk`, as equal as can be, that add up to `runs`."""
    count = -(-runs // chunk)
    return (runs // count + (index < runs % count) for index in range(count))
