"""The fresh count: a pair and an event, with its direction, all fixed before the first run.

A count may look at its bound several times, and may back a few events on the same runs. Each
look at each event has its own share of alpha, fixed in advance, so the bound holds for whichever
of them is reported.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from dpaudit import confidence, independence
from dpaudit.confidence import Counts
from dpaudit.events.event import Event
from dpaudit.events.goal import Goal
from dpaudit.jobs import Count, CountHarvest
from dpaudit.online import add_action_counts
from dpaudit.results import ActionCounts
from dpaudit.sampling import Sampler, Stream, split_runs

FEWEST_RUNS = 400
# The guard on independence needs many calls on each input, however few the runs.
_CALLS_OF_SHORT_LOOK, _CALLS_OF_LONG_LOOK = 32, 96
_TABULATED_RUNS = 1 << 20
_EARLY_SHARE = 0.2


@dataclass(frozen=True)
class Bet:
    """That an event is too likely on one input: the second if `swapped`, else the first."""

    event: Event
    swapped: bool
    stake: float = 1.0
    """A look's alpha is split among the bets in proportion to these."""


@dataclass(frozen=True)
class Exhibit:
    """What is to be counted."""

    recipe: Hashable
    bets: tuple[Bet, ...]
    sentinel: Event | None = None
    """A common event, counted only to see whether runs are independent."""


@dataclass(frozen=True)
class Look:
    runs: int
    """All runs so far."""
    alpha: float


@dataclass(frozen=True)
class Confirmation:
    """A finished count, with its inputs in the order of the bet."""

    recipe: Hashable
    bet: Bet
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


def final_looks(runs: int, alpha: float, stop_early: bool) -> list[Look]:
    """A look at the end; for early stopping a few before it, which leave it most of alpha."""
    early = [runs >> step for step in (4, 3, 2, 1) if stop_early and runs >> step >= FEWEST_RUNS]
    looks = [Look(size, alpha * _EARLY_SHARE / 4) for size in early]
    return [*looks, Look(runs, alpha - sum(look.alpha for look in looks))]


def confirm(
    sampler: Sampler,
    exhibit: Exhibit,
    goal: Goal,
    looks: Sequence[Look],
    stream: Stream = Stream.AUDIT,
    may_give_up: bool = False,
) -> Confirmation:
    """Count on fresh runs until a look refutes the claim, or the looks run out."""
    tally = _Hits(exhibit)

    def jobs(done: int, runs: int) -> Iterator[Count]:
        calls = _CALLS_OF_LONG_LOOK if runs > 5_000 else _CALLS_OF_SHORT_LOOK
        size = max(1, min(sampler.chunk, runs // calls))
        together = sampler.chunks_a_job(size)
        chunks = ((sampler.seed(stream), part) for part in split_runs(runs, size))
        while some := list(islice(chunks, together)):
            yield (job := Count(exhibit.recipe, tally.events, some, done < _TABULATED_RUNS))
            done += job.runs

    for look in looks:
        for harvest in sampler.run(jobs(tally.runs, look.runs - tally.runs)):
            tally.add(harvest)
        count = tally.best(look.alpha, goal)
        if count.refutes or (may_give_up and _is_hopeless(count.counts, goal, looks[-1])):
            break
    return count


class _Hits:
    """The hits of an exhibit's events, call by call."""

    def __init__(self, exhibit: Exhibit) -> None:
        self.events = [*(bet.event for bet in exhibit.bets), *filter(None, [exhibit.sentinel])]
        self.runs = 0
        self._exhibit = exhibit
        self._calls = [(independence.CallCounts(), independence.CallCounts()) for _ in self.events]
        self._actions: ActionCounts | None = None

    def add(self, harvest: CountHarvest) -> None:
        if self.runs == 0:
            self._actions = harvest.actions
        elif self._actions and self.runs < _TABULATED_RUNS:
            self._actions = harvest.actions and add_action_counts(self._actions, harvest.actions)
        self.runs += harvest.runs
        for side, calls in enumerate(harvest.calls):
            for runs, hits in calls:
                for sides, count in zip(self._calls, hits, strict=True):
                    sides[side].add(runs, count)

    def best(self, alpha: float, goal: Goal) -> Confirmation:
        """The bet with the highest bound, each being allowed its share of `alpha`."""
        bets, results = self._exhibit.bets, []
        for sides in self._calls[len(bets) :]:
            independence.spread(sides, alpha)  # the sentinel's, which can only refuse
        for bet, sides in zip(bets, self._calls, strict=False):
            share = alpha * bet.stake / sum(other.stake for other in bets)
            spread = independence.spread(sides, share)
            first, second = sides[::-1] if bet.swapped else sides
            counts = Counts(first.hits, first.runs, second.hits, second.runs)
            bound = confidence.epsilon_lower(counts.thinned(spread), share, goal.delta)
            actions = _swapped(self._actions) if bet.swapped and self._actions else self._actions
            refutes, recipe = bound > goal.epsilon, self._exhibit.recipe
            results.append(
                Confirmation(recipe, bet, counts, share, spread, bound, refutes, actions)
            )
        return max(results, key=lambda count: count.epsilon_lower)


def _swapped(actions: ActionCounts) -> ActionCounts:
    turned = replace(actions, first=actions.second, second=actions.first)
    return replace(turned, first_runs=actions.second_runs, second_runs=actions.first_runs)


def _is_hopeless(counts: Counts, goal: Goal, last: Look) -> bool:
    """Whether even a generous reading of the counts would not refute the claim by the last look."""
    more = round(counts.first_hits + 2 * counts.first_hits**0.5 + 4)
    fewer = round(max(counts.second_hits - counts.second_hits**0.5, 0))
    needed = replace(goal, alpha=last.alpha).runs_to_refute(more, fewer, counts.runs // 2, 0.0)
    return needed > last.runs
