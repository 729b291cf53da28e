"""Searches under the default coupling and, if that is over the claim, under others."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import suppress
from itertools import islice

from numpy.random import Generator

from dpaudit.claims import Claim
from dpaudit.tracing.couplings import Coupling, Meeting, couplings
from dpaudit.tracing.laws import CHOICE, UNIFORM
from dpaudit.tracing.pairs import PairSource
from dpaudit.tracing.paths import AIDS, Tracer
from dpaudit.tracing.plans import natural_plan
from dpaudit.tracing.search import PairSearch, shrink
from dpaudit.tracing.sites import Site
from dpaudit.tracing.stops import OutOfBudget, TooLarge, Uncovered, Untraceable
from dpaudit.tracing.trials import PathSearch, Trial

ROUNDING = 1e-7
"""A cost may pass the claim by this share, which is about the precision of a linear program."""
_MOST_COUPLINGS = 16
_MOST_KNOWN = 4
# What the search leaves of the budget, for shrinking and for finding the line.
_RESERVED_SHARE = 0.15
# A coupling that the budget cuts short counts only after so many paths.
_LEAST_PATHS = 40
_SIFTED_PAIRS = 1_000


def is_covered(claim: Claim, epsilon: float, mu: float) -> bool:
    return epsilon < math.inf and claim.covers(epsilon * (1 - ROUNDING), mu * (1 - ROUNDING))


class Prover:
    """`best` is the search whose costliest path is the cheapest."""

    def __init__(self, tracer: Tracer, source: PairSource, claim: Claim, rng: Generator) -> None:
        self._tracer, self._source, self._claim, self._rng = tracer, source, claim, rng
        self.best: PathSearch | None = None
        self._known: list[Trial] = []
        self._coins: dict[Site, None] = {}
        self._meetings: dict[Meeting, None] = {}

    def prove(self, n_pairs: int) -> None:
        """Raises `Untraceable` if the subject cannot be traced under any coupling."""
        with suppress(OutOfBudget), self._tracer.caller.reserving(_RESERVED_SHARE):
            self._try_couplings(n_pairs)
        if self.best is not None:
            with suppress(OutOfBudget, Untraceable):
                if self.best.pure is not None and self.best.pure.path.unpaid:
                    self.best.checker.require_repeatable(self.best.pure.path)
                with self._tracer.caller.reserving(0.5):
                    shrink(self.best, self._source)

    def leads(self) -> tuple[Hashable, ...]:
        """The recipes of the costliest pairs, for an audit to count.

        An infinite cost ends a trace, on a pair whose leak may be too faint to see. So other pairs
        get one path each, and those that are over the claim follow it.
        """
        if (best := self.best) is None:
            return ()
        found = [trial.pair.recipe for trial in best.costliest if trial.path.total]
        tried = set(found)
        sifted = _SIFTED_PAIRS if best.total == math.inf else 0
        with suppress(OutOfBudget, Untraceable):
            for pair in islice(self._source.fresh(self._rng), sifted):
                if pair.recipe not in tried:
                    tried.add(pair.recipe)
                    path = best.trace(pair.first, pair.second, natural_plan(self._rng))
                    if path and not is_covered(self._claim, path.epsilon, path.mu):
                        found.append(pair.recipe)
        return tuple(found)

    def _try_couplings(self, n_pairs: int) -> None:
        tried, refusal = set[Coupling](), None
        while len(tried) < _MOST_COUPLINGS and not self._is_within(self.best):
            untried = (c for c in couplings(self._coins, self._meetings) if c not in tried)
            if (coupling := next(untried, None)) is None:
                break
            tried.add(coupling)
            try:
                self._search(coupling, n_pairs)
            except Untraceable as untraceable:
                refusal = refusal or untraceable
            if not self._is_within(self.best):
                self._survey()
        if self.best is None and refusal is not None:
            raise refusal

    def _is_within(self, search: PathSearch | None) -> bool:
        return search is not None and is_covered(self._claim, search.epsilon, search.mu)

    def _search(self, coupling: Coupling, n_pairs: int) -> None:
        """A fault may be an aid's, so the search starts again without each, then without all."""
        tracer, before = self._tracer, self._tracer.banned
        for banned in (before, *(before | {aid} for aid in AIDS), frozenset(AIDS)):
            if banned != before and not banned & tracer.aids_used:
                continue
            tracer.ban(banned)
            try:
                return self._search_once(coupling, n_pairs)
            except Untraceable as fault:
                if isinstance(fault, TooLarge) or banned == frozenset(AIDS):
                    tracer.ban(before)
                    raise

    def _search_once(self, coupling: Coupling, n_pairs: int) -> None:
        ceiling, paths = self.best.total if self.best else math.inf, self._tracer.paths
        search = PathSearch(self._tracer, coupling, ceiling, self._rng)
        known = self._known[::-1][:_MOST_KNOWN] + self._known[:1]
        try:
            PairSearch(search, self._source, self._rng).run(n_pairs, known)
        except OutOfBudget:
            if self.best is None or self._tracer.paths - paths >= _LEAST_PATHS:
                self._consider(search)
            raise
        self._consider(search)

    def _consider(self, search: PathSearch) -> None:
        if search.chief is None:
            return
        self._known.append(search.chief)
        if search.coupling.kept and not search.total:
            return  # Kept coins that no noise covers are unpaid wherever they show.
        is_cheaper = search.total < search.ceiling * (1 - ROUNDING)
        if self.best is None or is_cheaper or _goes_further(search, self.best):
            self.best = search

    def _survey(self) -> None:
        """Note the coins, and the sums where noise meets data, on the newest path."""
        first, second, plan = self._tracer.newest
        for x in (first, second):
            leader = self._tracer.lead(x, plan, watches_sums=True)
            self._meetings |= leader.meetings
            tossed = (draw.site for draw in leader.draws if draw.law in (UNIFORM, CHOICE))
            self._coins |= dict.fromkeys(tossed)


def _goes_further(search: PathSearch, best: PathSearch) -> bool:
    """Of two unpaid paths, the one that got further is the likelier to show the real fault."""
    if search.coupling.kept or not search.pure or not best.pure or not best.pure.path.unpaid:
        return False
    new, old = search.pure.path.follower, best.pure.path.follower
    if old.stopped is None or isinstance(old.stopped, Uncovered):
        return False
    return new.stopped is None or len(new.draws) > len(old.draws)
