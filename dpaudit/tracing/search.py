"""Chooses the pairs of a trace: a wide spread, climbing from the costliest, and shrinking."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from numpy.random import Generator

from dpaudit.tracing import plans
from dpaudit.tracing.pairs import Chain, Pair, PairSource
from dpaudit.tracing.plans import Plan
from dpaudit.tracing.trials import TIE, Finished, PathSearch, Trial, costs_as_much

# A fresh pair, a costly one varied, another path on a costly one, or a pair from a chain.
_MOVES = (
    *("fresh", "fresh", "vary", "fresh", "fresh", "bisect", "fresh", "vary", "link", "revisit"),
    *("fresh", "fresh", "vary", "fresh", "link", "fresh", "vary", "fresh", "vary", "revisit"),
)
# A bisection takes many paths, so after the first turns most give way to a link at random.
_ALWAYS_BISECTING, _BISECTED_SHARE = 200, 0.2
# Further paths: on the pair that another coupling failed on, and at the end on the costliest two.
_FIRST_PATHS, _LAST_PATHS = 20, 40
_VARIED_AT_ONCE = 8
_MOST_REPEATS = 4
# The turns after which a subject that has only raised is given up.
_MOST_FAILURES = 200
_MOST_SHRINKS = 60


class PairSearch:
    """What it finds is kept by `paths`."""

    def __init__(self, paths: PathSearch, source: PairSource, rng: Generator) -> None:
        self._paths, self._source, self._rng = paths, source, rng
        self._new_chains, self._chains = source.chains(rng), list[Chain]()
        self._varied: list[Pair] = []

    def run(self, n_pairs: int, known: Sequence[Trial]) -> None:
        """`known` holds what was costliest under other couplings, which is tried first."""
        paths = self._paths
        with suppress(Finished):
            for trial in known:
                path = trial.path
                paths.follow_up(trial.pair, path.first, path.second, plans.replaying(path.leader))
            for _ in range(_FIRST_PATHS if known else 0):
                paths.visit(known[0].pair)
            self._explore(n_pairs)
            for turn in range(_LAST_PATHS):
                paths.revisit(paths.costliest[turn % min(len(paths.costliest), 2)])

    def _explore(self, n_pairs: int) -> None:
        source, rng = self._source, self._rng
        fresh, listed = source.fresh(rng), list[Pair]()
        for turn in range(2 * n_pairs):
            is_hopeless = turn > _MOST_FAILURES and not self._paths.has_output
            if len(self._paths.tried) >= n_pairs or is_hopeless:
                return
            move = _MOVES[turn % len(_MOVES)] if source.can_vary else "fresh"
            if move == "revisit":
                self._paths.revisit(self._pick())
            elif pair := self._made_by(move, turn) or self._untried(fresh):
                listed += [] if source.can_vary else [pair]
                self._paths.visit(pair)
            elif not self._paths.costliest:
                raise ValueError(f"the relation {source.relation} proposes no pairs")
            elif turn >= n_pairs:
                return
            elif listed and turn % 2:
                self._paths.visit(listed[turn // 2 % len(listed)])
            else:
                self._paths.revisit(self._pick())

    def _made_by(self, move: str, turn: int) -> Pair | None:
        if move == "vary":
            return self._variation()
        is_due = turn < _ALWAYS_BISECTING or self._rng.random() < _BISECTED_SHARE
        if move == "bisect" and is_due and (chain := next(self._new_chains, None)):
            self._chains.append(chain)
            return self._bisect(chain)
        if move in ("bisect", "link") and self._chains:
            chain = self._chains[self._rng.integers(len(self._chains))]
            places = (int(self._rng.integers(chain.length)) for _ in range(_MOST_REPEATS))
            links = filter(None, map(chain.link, places))
            return next((pair for pair in links if pair.recipe not in self._paths.tried), None)
        return None

    def _pick(self) -> Trial:
        return self._paths.costliest[int(len(self._paths.costliest) * self._rng.random() ** 2)]

    def _variation(self) -> Pair | None:
        """Several are taken of one pair at a time, since listing them costs as much as a path."""
        if not self._varied:
            trial = self._pick()
            pairs = self._source.variations(trial.pair, trial.watched, self._rng)
            self._varied += islice(
                (p for p in pairs if p.recipe not in self._paths.tried), _VARIED_AT_ONCE
            )
        return self._varied.pop() if self._varied else None

    def _untried(self, pairs: Iterator[Pair]) -> Pair | None:
        """The next pair that is new; or an old one, where few are."""
        pair = None
        for pair in islice(pairs, _MOST_REPEATS):
            if pair.recipe not in self._paths.tried:
                break
        return pair

    def _bisect(self, chain: Chain) -> Pair | None:
        """If a chain's ends cost much, so does one of its links: a threshold, or a heavy record."""
        plan, low, high = plans.random_plan(self._rng), 0, chain.length
        while high - low > 1:
            middle = (low + high) // 2
            rates = [self._rate(chain, *half, plan) for half in ((low, middle), (middle, high))]
            is_tie = math.isclose(*rates, rel_tol=TIE)
            is_later = self._rng.random() < 0.5 if is_tie else rates[1] > rates[0]
            low, high = (middle, high) if is_later else (low, middle)
        if (pair := chain.link(low)) is not None:
            self._paths.follow_up(pair, pair.first, pair.second, plan)
        return pair

    def _rate(self, chain: Chain, start: int, stop: int, plan: Plan) -> float:
        """The cost of a stretch, by link. Its ends are no neighbours, so it is not recorded."""
        head, tail = chain.link(start), chain.link(stop - 1)
        path = self._paths.trace(head.first, tail.second, plan) if head and tail else None
        return path.total / (stop - start) if path else 0.0


def shrink(paths: PathSearch, source: PairSource) -> None:
    """Replace the costliest pair by a plainer one that costs as much."""
    paths.ceiling = math.nan  # which not even an infinite cost reaches
    best, tried = paths.chief, set[Hashable]()
    while best is not None and len(tried) < _MOST_SHRINKS:
        moves = source.simplifications(best.pair)
        move, pair = next((entry for entry in moves if entry[0] not in tried), (None, None))
        if pair is None:
            return
        tried.add(move)
        inputs = pair[1:] if best.path.first is best.pair.first else pair[:0:-1]
        for plan in (plans.replaying(best.path.leader), plans.repeating(best.path.leader)):
            path = paths.follow_up(pair, *inputs, plan)
            if path is not None and costs_as_much(path, best.path):
                paths.prefer(best := Trial(pair, path))
                break
