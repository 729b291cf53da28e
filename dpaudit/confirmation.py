"""The fresh count: one pair, one direction and one event, all fixed before the first run.

A count may look at its bound several times. Each look has its own share of alpha, fixed in
advance, so the bound holds at whichever look the count stops.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from dpaudit import confidence
from dpaudit.confidence import Counts
from dpaudit.events.event import Event
from dpaudit.events.goal import Goal
from dpaudit.independence import CallCounts
from dpaudit.jobs import Job
from dpaudit.online import add_action_counts
from dpaudit.results import ActionCounts
from dpaudit.sampling import Sampler, Stream, split_runs

FEWEST_RUNS = 400
_FEWEST_CHUNKS = 32
"""A look takes at least this many calls on each input, for the guard on independence."""
_CHUNKS_OF_LONG_LOOK = 96
_TABULATED_RUNS = 1 << 20
_EARLY_SHARE = 0.2


@dataclass(frozen=True)
class Exhibit:
    """What is to be counted."""

    recipe: Hashable
    swapped: bool
    event: Event
    sentinel: Event | None = None
    """A common event, counted only to see whether runs are independent."""


@dataclass(frozen=True)
class Look:
    runs: int
    """All runs so far."""
    alpha: float


@dataclass(frozen=True)
class Count:
    """A finished count."""

    exhibit: Exhibit
    counts: Counts
    alpha: float
    spread: float
    epsilon_lower: float
    refutes: bool
    actions: ActionCounts | None


def doubling_looks(first: int, most: int, alpha: float, count: int) -> list[Look]:
    """Up to `count` looks from `first` runs to at most `most`, with equal shares of alpha."""
    sizes = sorted({min(first << step, most) for step in range(count)})
    return [Look(runs, alpha / len(sizes)) for runs in sizes]


def looks_before_the_end(runs: int, alpha: float) -> list[Look]:
    """A few early looks, which leave most of alpha to the last."""
    early = [runs >> step for step in (4, 3, 2, 1) if runs >> step >= FEWEST_RUNS]
    looks = [Look(size, alpha * _EARLY_SHARE / 4) for size in early]
    return [*looks, Look(runs, alpha - sum(look.alpha for look in looks))]


def confirm(
    sampler: Sampler,
    exhibit: Exhibit,
    goal: Goal,
    looks: Sequence[Look],
    stream: Stream = Stream.AUDIT,
    may_give_up: bool = False,
) -> Count:
    """Count on fresh runs until a look refutes the claim, or the looks run out."""
    events = [exhibit.event, *([exhibit.sentinel] if exhibit.sentinel else [])]
    calls = [[CallCounts() for _ in events] for _ in range(2)]
    first, second = (1, 0) if exhibit.swapped else (0, 1)
    counts, actions, all_actions = Counts(), None, True

    def jobs(done: int, runs: int) -> Iterator[Job]:
        chunks = _CHUNKS_OF_LONG_LOOK if runs > 100_000 else _FEWEST_CHUNKS
        for size in split_runs(runs, max(1, min(sampler.chunk, runs // chunks))):
            tabulate = done < _TABULATED_RUNS
            done += size
            seed = sampler.seed(stream)
            yield Job(exhibit.recipe, size, seed, events, by_coin=True, count_actions=tabulate)

    for look in looks:
        for harvest in sampler.run(jobs(counts.runs, look.runs - counts.runs)):
            hits, runs = harvest.hits, harvest.runs
            if counts.runs < _TABULATED_RUNS:
                all_actions &= harvest.actions is not None
            if harvest.actions and all_actions:
                actions = (
                    add_action_counts(actions, harvest.actions) if actions else harvest.actions
                )
            counts += Counts(hits[first][0], runs[first], hits[second][0], runs[second])
            for side in range(2):
                for call_counts, event_hits in zip(calls[side], hits[side], strict=True):
                    call_counts.add(runs[side], event_hits)
        spreads = [[call_counts.spread(look.alpha) for call_counts in side] for side in calls]
        spread = max(side[0] for side in spreads)
        bound = confidence.epsilon_lower(counts.thinned(spread), look.alpha, goal.delta)
        if bound > goal.epsilon or (may_give_up and _is_hopeless(counts, goal, looks[-1])):
            break
    if actions and exhibit.swapped:
        actions = ActionCounts(
            actions.starts,
            actions.stop,
            actions.second,
            actions.first,
            actions.second_runs,
            actions.first_runs,
        )
    refutes = bound > goal.epsilon
    return Count(
        exhibit, counts, look.alpha, spread, bound, refutes, actions if all_actions else None
    )


def _is_hopeless(counts: Counts, goal: Goal, last: Look) -> bool:
    """Whether even a generous reading of the counts would not refute the claim by the last look."""
    more = round(counts.first_hits + 2 * counts.first_hits**0.5 + 4)
    fewer = round(max(counts.second_hits - counts.second_hits**0.5, 0))
    needed = replace(goal, alpha=last.alpha).runs_to_refute(more, fewer, counts.runs // 2, 0.0)
    return needed > last.runs
