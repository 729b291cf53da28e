"""Looks for the costliest path under one coupling: many pairs, then climbing, then shrinking."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from numpy.random import Generator

from dpaudit.tracing import plans
from dpaudit.tracing.checking import Checker
from dpaudit.tracing.couplings import Coupling
from dpaudit.tracing.edges import plans_at_an_edge
from dpaudit.tracing.pairs import Chain, Pair, PairSource, size_of
from dpaudit.tracing.paths import TracedPath, Tracer
from dpaudit.tracing.plans import Plan
from dpaudit.tracing.stops import TooLarge

# Costs that differ by less than this share are taken as equal.
_TIE = 1e-9
_COSTLIEST_KEPT = 8
_GREEDY_STEPS = 8
# After so many suggested paths in a row that cost no more, most suggestions are passed over.
_PATIENCE = 50
# A fresh pair, a costly one varied, another path on a costly one, or a pair from a chain.
_MOVES = (
    *("fresh", "fresh", "vary", "fresh", "fresh", "bisect", "fresh", "vary", "link", "revisit"),
    *("fresh", "fresh", "vary", "fresh", "link", "fresh", "vary", "fresh", "vary", "revisit"),
)
_ALWAYS_BISECTING, _BISECTED_SHARE = 200, 0.3
_EDGES_FIRST, _EDGES_EVERY = 20, 10
_LED_SHARE, _NEAR_TIE = 0.4, 1e-5
_FIRST_PATHS, _LAST_PATHS = 20, 40
_VARIED_AT_ONCE, _MOST_REPEATS = 8, 4
_MOST_FAILURES = 200
_STEERED_DRAWS = 500
_MOST_SHRINKS = 60
_MOST_WATCHED = 8


class Finished(Exception):
    """Nothing that the search could still find would change the ledger."""


@dataclass
class Trial:
    """A pair, and the costliest path seen on it."""

    pair: Pair
    path: TracedPath

    @property
    def watched(self) -> tuple[int, ...]:
        """For a learner, the first rounds whose actions the change bears on."""
        path, rounds = self.path, self.path.leader.rounds
        if not rounds:
            return ()
        follower, drawn, held = path.follower, *zip(*rounds, strict=True)
        found = {bisect_right(held, index) for index in follower.gaps}
        found |= {bisect_right(drawn, index) for cost in path.costs for index in cost.ratios}
        if len(follower.rounds) < len(rounds):
            found.add(len(follower.rounds))
        elif path.unpaid and path.other_release:
            both = zip(path.release, path.other_release, strict=False)
            found = {t for t, (mine, theirs) in enumerate(both) if mine != theirs}
        return tuple(sorted(t for t in found if t < len(rounds))[:_MOST_WATCHED])


class PathSearch:
    """Stops as soon as a path costs `ceiling`. The maxima are in `pure` and `gaussian`."""

    def __init__(
        self, tracer: Tracer, source: PairSource, coupling: Coupling, rng: Generator
    ) -> None:
        self._tracer, self._source, self._rng = tracer, source, rng
        self.coupling = coupling
        self.checker = Checker(tracer, rng)
        self.costliest: list[Trial] = []
        self.pure: Trial | None = None
        self.gaussian: Trial | None = None
        self.tried: dict[Hashable, None] = {}
        self.has_output = False
        """Whether any run ended without an exception."""
        self.ceiling = math.inf
        self._new_chains, self._chains = source.chains(rng), list[Chain]()
        self._varied: list[Pair] = []
        self._n_visits = self._n_vain = self._usual_draws = 0

    @property
    def epsilon(self) -> float:
        return self.pure.path.epsilon if self.pure else 0.0

    @property
    def mu(self) -> float:
        return self.gaussian.path.mu if self.gaussian else 0.0

    def run(self, n_pairs: int, known: Sequence[Trial]) -> None:
        """`known` holds what was costliest under other couplings, which is tried first."""
        try:
            for trial in known:
                path = trial.path
                self._follow_up(trial.pair, path.first, path.second, plans.replaying(path.leader))
            for _ in range(_FIRST_PATHS if known else 0):
                self._visit(known[0].pair)
            self._explore(n_pairs)
            for turn in range(_LAST_PATHS):
                self._revisit(self.costliest[turn % min(len(self.costliest), 2)])
        except Finished:
            pass

    def shrink(self) -> None:
        """Replace the costliest pair by a plainer one that costs as much."""
        self.ceiling, tried = math.nan, set[Hashable]()
        best = self.pure if self.epsilon >= self.mu else self.gaussian
        while best is not None and len(tried) < _MOST_SHRINKS:
            moves = self._source.simplifications(best.pair)
            move, pair = next((entry for entry in moves if entry[0] not in tried), (None, None))
            if pair is None:
                return
            tried.add(move)
            inputs = pair[1:] if best.path.first is best.pair.first else pair[:0:-1]
            for plan in (plans.replaying(best.path.leader), plans.repeating(best.path.leader)):
                path = self._follow_up(pair, *inputs, plan)
                if path is not None and _costs_as_much(path, best.path):
                    simpler = Trial(pair, path)
                    self.pure = simpler if path.epsilon >= self.epsilon * (1 - _TIE) else self.pure
                    self.gaussian = simpler if path.mu >= self.mu * (1 - _TIE) else self.gaussian
                    self.costliest.insert(0, best := simpler)
                    break

    def _explore(self, n_pairs: int) -> None:
        source, rng = self._source, self._rng
        fresh, listed = source.fresh(rng), list[Pair]()
        for turn in range(2 * n_pairs):
            if len(self.tried) >= n_pairs or (turn > _MOST_FAILURES and not self.has_output):
                return
            move = _MOVES[turn % len(_MOVES)] if source.can_vary else "fresh"
            if move == "revisit":
                self._revisit(self._pick())
            elif pair := self._made_by(move, turn) or self._untried(fresh):
                listed += [] if source.can_vary else [pair]
                self._visit(pair)
            elif not self.costliest:
                raise ValueError(f"the relation {source.relation} proposes no pairs")
            elif turn >= n_pairs:
                return
            elif listed and turn % 2:
                self._visit(listed[turn // 2 % len(listed)])
            else:
                self._revisit(self._pick())

    def _made_by(self, move: str, turn: int) -> Pair | None:
        if move == "vary":
            return self._variation()
        is_due = turn < _ALWAYS_BISECTING or self._rng.random() < _BISECTED_SHARE
        if move == "bisect" and is_due and (chain := next(self._new_chains, None)):
            self._chains.append(chain)
            return self._bisect(chain)
        if move in ("bisect", "link") and self._chains:
            chain = self._chains[self._rng.integers(len(self._chains))]
            links = (
                chain.link(int(self._rng.integers(chain.length))) for _ in range(_MOST_REPEATS)
            )
            return next((p for p in links if p is not None and p.recipe not in self.tried), None)
        return None

    def _pick(self) -> Trial:
        return self.costliest[int(len(self.costliest) * self._rng.random() ** 2)]

    def _variation(self) -> Pair | None:
        """Several are taken of one pair at a time, since listing them costs as much as a path."""
        if not self._varied:
            trial = self._pick()
            pairs = self._source.variations(trial.pair, trial.watched, self._rng)
            self._varied += islice(
                (p for p in pairs if p.recipe not in self.tried), _VARIED_AT_ONCE
            )
        return self._varied.pop() if self._varied else None

    def _untried(self, pairs: Iterator[Pair]) -> Pair | None:
        """The next pair that is new; or an old one, where few are."""
        pair = None
        for pair in islice(pairs, _MOST_REPEATS):
            if pair.recipe not in self.tried:
                break
        return pair

    def _visit(self, pair: Pair) -> None:
        """Either input leads in turn, since a path may be open to one of them only."""
        first, second = pair[1:] if self._rng.random() < 0.5 else pair[:0:-1]
        plan = plans.random_plan(self._rng) if self.costliest else plans.natural_plan(self._rng)
        if self.coupling.released and self.costliest and self._rng.random() < _LED_SHARE:
            # A released sum is plain, so only the default coupling can steer its comparisons.
            # One with the data shows only near a tie.
            plan = plans.replaying(self._tracer.lead(first, replace(plan, margin=_NEAR_TIE)))
        self.tried[pair.recipe] = None
        path = self._follow_up(pair, first, second, plan)
        self._n_visits += 1
        if path is not None and (
            self._n_visits < _EDGES_FIRST or not self._n_visits % _EDGES_EVERY
        ):
            for edge in plans_at_an_edge(self._tracer, path, self._rng):
                self._follow_up(pair, first, second, edge)

    def _revisit(self, trial: Trial) -> None:
        path = trial.path
        if self._rng.random() < 0.5:
            self._visit(trial.pair)
        else:
            plan = plans.mutated(plans.repeating(path.leader), self._rng)
            self._follow_up(trial.pair, path.first, path.second, plan)

    def _bisect(self, chain: Chain) -> Pair | None:
        """If a chain's ends cost much, so does one of its links: a threshold, or a heavy record."""
        plan, low, high = plans.random_plan(self._rng), 0, chain.length
        while high - low > 1:
            middle = (low + high) // 2
            rates = [self._rate(chain, *half, plan) for half in ((low, middle), (middle, high))]
            is_tie = math.isclose(*rates, rel_tol=_TIE)
            is_later = self._rng.random() < 0.5 if is_tie else rates[1] > rates[0]
            low, high = (middle, high) if is_later else (low, middle)
        if (pair := chain.link(low)) is not None:
            self._follow_up(pair, pair.first, pair.second, plan)
        return pair

    def _rate(self, chain: Chain, start: int, stop: int, plan: Plan) -> float:
        """The cost of a stretch, by link. Its ends are no neighbours, so it is not recorded."""
        head, tail = chain.link(start), chain.link(stop - 1)
        path = self._trace(head.first, tail.second, plan) if head and tail else None
        return path.total / (stop - start) if path else 0.0

    def _trace(self, first: Any, second: Any, plan: Plan) -> TracedPath | None:
        most_steered = _STEERED_DRAWS + 4 * (self._usual_draws + size_of(first))
        try:
            path = self._tracer.trace(
                first, second, replace(plan, most_steered=most_steered), self.coupling
            )
        except TooLarge:
            # Steering can keep a loop going for far longer than chance would.
            if plan.is_natural:
                raise
            return None
        self._usual_draws = len(path.leader.draws) if plan.is_natural else self._usual_draws
        return path

    def _follow_up(self, pair: Pair, first: Any, second: Any, plan: Plan) -> TracedPath | None:
        """Trace a path, then those that it suggests, while they cost more or go further."""
        best, n_steps = None, 0
        for _ in range(1 + _GREEDY_STEPS):
            if (path := self._trace(first, second, plan)) is None:
                break
            self._record(pair, path)
            if best is None or not _costs_as_much(best, path):
                self._n_vain = self._n_vain if best is None else 0
                best = path
            elif len(path.leader.steps) == n_steps:
                self._n_vain += 1
                break
            n_steps = len(path.leader.steps)
            if path.unpaid or (self._n_vain > _PATIENCE and self._rng.random() < 0.8):
                break
            following = plans.between(path.follower, self._rng) if not plan.quantiles else None
            if (following := following or plans.greedy(path.follower)) is None:
                break
            plan = following
        return best

    def _record(self, pair: Pair, path: TracedPath) -> None:
        is_record = path.epsilon > self.epsilon * (1 + _TIE) or path.mu > self.mu * (1 + _TIE)
        self.checker.check(path, is_record=is_record)
        self.has_output |= path.leader.error is None or path.unpaid is not None
        self._tracer.caller.grace = 0.0
        trial = Trial(pair, path)
        if self.pure is None or path.epsilon > self.epsilon * (1 + _TIE):
            self.pure = trial
        if self.gaussian is None or path.mu > self.mu * (1 + _TIE):
            self.gaussian = trial
        self._rank(trial)
        if self.epsilon + self.mu >= self.ceiling * (1 - _TIE):
            self.tried[pair.recipe] = None
            raise Finished

    def _rank(self, trial: Trial) -> None:
        """Among equals the newer goes first, so that the climb wanders over a level stretch."""
        ranked = self.costliest
        for place, other in enumerate(ranked):
            if other.pair.recipe == trial.pair.recipe:
                if _costs_as_much(trial.path, other.path):
                    del ranked[place]
                    break
                return
        place = sum(not _costs_as_much(trial.path, other.path) for other in ranked)
        ranked.insert(place, trial)
        del ranked[_COSTLIEST_KEPT:]


def _costs_as_much(path: TracedPath, other: TracedPath) -> bool:
    return path.total >= other.total * (1 - _TIE)
