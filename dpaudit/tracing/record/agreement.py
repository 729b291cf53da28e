"""Tests a tree of paths against the subject on plain numbers. The recorder has to be trusted.

A plain run must give the output of the leaf that its draws lead to, alone and as any replica of a
batch. And no plain run, on NumPy's own generator and in batches as large as a count's, may execute
code that no path did.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import _lru_cache_wrapper
from itertools import count, islice
from time import monotonic
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dpaudit.neighbours.copying import copier
from dpaudit.subjects.forms import Batched
from dpaudit.tracing.intercept.reach import Reach
from dpaudit.tracing.record.batches import Batches, Replayed
from dpaudit.tracing.record.calls import Outcome
from dpaudit.tracing.record.exploring import Explorer
from dpaudit.tracing.record.instructions import expressions_in
from dpaudit.tracing.record.outputs import difference
from dpaudit.tracing.record.path import UNSEEN, Affine, Piece
from dpaudit.tracing.record.probes import Probes
from dpaudit.tracing.record.replays import (
    MISMATCH,
    Replay,
    log_of,
    looped_logs,
)
from dpaudit.tracing.record.state import Surroundings
from dpaudit.tracing.record.symbols import Symbols
from dpaudit.tracing.record.tree import Leaf, Stage, SymbolicInput, Tree
from dpaudit.tracing.record.walks import Walk, edges, kinks
from dpaudit.tracing.record.watching import Watch
from dpaudit.tracing.sites import Place
from dpaudit.tracing.stops import Untraceable

FEW_WALKS, SOME_WALKS, MOST_WALKS = 3, 16, 200
_NATURAL_WALKS, _KINK_WALKS, _MOST_STEPS = 12, 48, 6_000
"""Beyond the natural ones, each walk aims at a leaf or at a kink. Long runs get fewer."""
_PROBED_WALKS = 3
"""In so many, and in each that reaches new code, every expression is compared."""
_MOST_LOOPS = 6
"""So many passes that are taken to repeat are run again and again."""
_SPREADS = (1, 1, 0.01, 5, 1, 40)
"""Factors on the size of the draws: NumPy's own noise ends near 36 scales."""
_WIDE_SPREADS, _TRIES_AT_EACH = (1, 1, 5, 40, 1e3, 1e6), 6
"""For the paths that have code of their own, and that no walk has reached."""
_BATCHES, _MOST_NAMED_SIZES = (63, 1000, 2**16), 8
_FIRST_RUNS, _LAST_RUNS, _MOST_CELLS = 4, 24, 1_000_000

_UNCHECKED = (
    "No plain run could be led along some path, so its code could not be checked. Write that case "
    "without a branch, as with `np.maximum` or `np.where`; or raise an exception in it."
)

_COUNTS = "A loop keeps count of its passes, in a way that is out of sight."


class Agreement:
    """Make it before any tree: a subject's first run may be unlike the others."""

    def __init__(self, explorer: Explorer, inputs: Sequence[Any], seed: int) -> None:
        self._explorer, self._random, self._watch = explorer, random.Random(seed), Watch()
        self._probes = Probes()
        self.runs = 0
        """The plain runs that have agreed with a tree."""
        self._inputs, self._rng, self._turns = inputs, np.random.default_rng(seed), count()
        self._confirmed = WeakKeyDictionary[Tree, int]()
        self._types: dict[Hashable, tuple[str, Symbols]] = {}
        self._batches = Batches(explorer.caller, self._random)
        subject = explorer.caller.subject
        self._is_batched = explorer.caller.is_learner or isinstance(subject, Batched)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)
        self._run_plainly([2, 2] if self._is_batched else [1] * _FIRST_RUNS)
        self._first = self._watch.taken()
        """What the first runs executed. A function that only they call may fill a cache."""
        self._probed: dict[CodeType, set[int]] = defaultdict(set)
        """What has been executed by plain runs that agreed, and were then probed."""

    def require(self, tree: Tree, most: int = MOST_WALKS) -> None:
        """Raise `Untraceable` unless plain runs agree with the tree: up to about `most`."""
        if self._confirmed.get(tree, 0) >= most:
            return
        self._explorer.patches.use(frozenset())
        n_probed = _PROBED_WALKS if most == MOST_WALKS else 0
        loops = ((leaf, stage) for stage in tree.stages for leaf in stage.leaves if leaf.repeat)
        unlooped = dict(islice(loops, _MOST_LOOPS if most == MOST_WALKS else 0))
        for walk, route, is_at_a_kink in self._walks(tree, most):
            if not route:
                continue
            self._watch.taken()  # A run that disagreed may have left some.
            replayed, executed = self._replay(walk, route, tree), self._watch.taken()
            if n_probed > 0 or _first_missed(executed.items(), self._probed):
                self._probe(walk, route, tree)
                n_probed -= 1
                for code, offsets in executed.items():
                    self._probed[code] |= offsets
            if replayed:
                self._loop_on(walk, route, replayed[2], unlooped)
                if self._is_batched:
                    self._batches.keep(replayed, tree, is_at_a_kink)
        for leaf in tree.leaves:
            if leaf.unconfirmed:
                raise Untraceable("The subject cannot run on symbols.", leaf.unconfirmed)
        self._confirmed[tree] = most

    def require_coverage(self) -> None:
        """Call it before a proof, once the trees cover all the inputs that this was made with."""
        executed = self._explorer.watch.executed
        self._require_probed(executed)
        # Code that treats some size of batch apart most often has that number in it.
        numbers = {n for code in executed for n in code.co_consts if type(n) is int and n > 3}
        named = [n + more for n in sorted(numbers)[-_MOST_NAMED_SIZES:] for more in (0, 1)]
        last = int(min(_LAST_RUNS, self._explorer.caller.runs_left / 4))
        self._run_plainly([*named, *_BATCHES] if self._is_batched else [1] * last)
        first = [entry for entry in self._first.items() if entry[0] in executed]
        if place := _first_missed(
            (*first, *self._probed.items(), *self._watch.taken().items()), executed
        ):
            note = "runs on plain numbers or in a larger batch, and on no path"
            raise Untraceable(MISMATCH, ((place,), note))
        if self._is_batched:
            self.runs += self._batches.require_like_one(named)

    def _require_probed(self, executed: Mapping[CodeType, set[int]]) -> None:
        """But for a cached function, whose first call may have been on symbols."""
        held = Reach(self._explorer.caller.subject).objects
        cached = [
            getattr(f.__wrapped__, "__code__", 0) for f in held if type(f) is _lru_cache_wrapper
        ]
        listed = (
            (c, found & expressions_in(c)) for c, found in executed.items() if c not in cached
        )
        probed = {code: found for code, found in self._probed.items() if self._probes.covers(code)}
        if place := _first_missed(listed, probed):
            raise Untraceable(_UNCHECKED, ((place,), "is on such a path"))

    def _walks(self, tree: Tree, most: int) -> Iterator[tuple[Walk, list[Leaf], bool]]:
        leaves, visits = list(tree.leaves), Counter[Leaf]()
        longest = max(len(leaf.log) + len(leaf.path.output) for leaf in leaves)
        room = int(
            min(
                _MOST_STEPS / (longest + tree.stages[-1].start + 1),
                self._explorer.caller.runs_left / 12,
            )
        )
        doubtful = min(3 * sum(leaf.unconfirmed is not None for leaf in leaves), MOST_WALKS)
        unreached = {leaf for leaf in leaves if leaf.has_new_code}
        for turn in range(max(min(_NATURAL_WALKS + tree.n_runs, most, room), FEW_WALKS) + doubtful):
            walk = Walk(tree, self._random, self._input(tree), _SPREADS[turn % len(_SPREADS)])
            route = walk.route(visits if turn % 4 or turn >= _NATURAL_WALKS else None)
            unreached.difference_update(route)
            yield walk, route, False
        for spread in _WIDE_SPREADS * _TRIES_AT_EACH if most == MOST_WALKS else ():
            if unreached:
                walk = Walk(tree, self._random, self._input(tree), spread)
                if not unreached.isdisjoint(route := walk.route(Counter({*leaves} - unreached))):
                    unreached.difference_update(route)
                    yield walk, route, False
        room = min(_KINK_WALKS, room) if most == MOST_WALKS else 0
        for kink in (k for find in (kinks, edges) for k in islice(find(tree, self._random), room)):
            (walk := Walk(tree, self._random, self._input(tree), 1)).go_to(kink)
            yield walk, walk.route(None), True

    def _input(self, tree: Tree) -> Any:
        """For symbolic data: a proposed input, or a mix of two."""
        if type(tree.x) is not SymbolicInput:
            return tree.x
        one, other = (np.asarray(self._random.choice(self._inputs), float) for _ in range(2))
        shares = np.array([self._random.randrange(65) / 64 for _ in np.atleast_1d(one)])
        mix = one + (shares * (other - one).T).T.reshape(one.shape)
        return one if self._random.random() < 0.3 else mix

    def _call(self, run: Replay, walk: Walk) -> Outcome:
        """As a first call, since a run on symbols is like a later one."""
        self._explorer.scratch.restore()
        return self._explorer.caller.call(run, walk.x)

    def _replay(self, walk: Walk, route: list[Leaf], tree: Tree) -> Replayed | None:
        """None if the run raised, as its path says."""
        run = Replay(log_of(walk, route))
        with self._watch.watching(run):
            outcome = self._call(run, walk)
        pieces = [piece for leaf in route for piece in leaf.path.output]
        pieces = pieces[-1:] if pieces and pieces[-1].aspect == "exception" else pieces
        name = difference(list(map(walk.piece, pieces)), outcome.output, walk.size)
        if name is None and tree.keeps_types:
            # The type of a form may hang on its value, which a proof keeps as it is.
            forms = {UNSEEN, *(piece.place for piece in pieces if type(piece.value) is Affine)}
            listed, plain = (
                [p for p in own if p.aspect == "form" and p.place not in forms]
                for own in (pieces, outcome.output)
            )
            name = difference(listed, plain)
        name = name or self._other_type(pieces, outcome.output, tree)
        raisings = [raising for leaf in route for raising in leaf.raisings]
        if name is None and [*run.raisings.values()] != raisings:
            name = "exceptions that are raised"
        if name and (doubts := [leaf.unconfirmed for leaf in route if leaf.unconfirmed]):
            raise Untraceable("The subject cannot run on symbols.", *doubts)
        if name:
            raise Untraceable(f"{MISMATCH} They differ in the {name}.")
        for leaf in route:
            leaf.unconfirmed = None
        self.runs += 1
        return (walk, run, outcome) if run.error is None else None

    def _loop_on(
        self, walk: Walk, route: list[Leaf], outcome: Outcome, unlooped: dict[Leaf, Stage]
    ) -> None:
        """A pass that is taken to repeat must change nothing, however often it comes."""
        explorer = self._explorer
        for looping, stage in list(unlooped.items()):
            if not (logs := looped_logs(walk, route, looping, stage)):
                continue
            del unlooped[looping]
            functions = self._probes.functions_of(explorer.caller.subject, explorer.watch)
            notes = []
            for log in logs[:2]:
                with self._probes.noting(functions) as own:
                    self._call(Replay(log), walk)
                notes.append(own)
            if place := notes[1].new_value(notes[0]):
                raise Untraceable(_COUNTS, ((place,), "has a new value after one more pass"))
            later = self._call(Replay(logs[2]), walk)
            if name := difference(later.output, outcome.output, walk.size):
                raise Untraceable(f"{_COUNTS} It shows in the {name}.")
            self.runs += 1

    def _probe(self, walk: Walk, route: list[Leaf], tree: Tree) -> None:
        explorer = self._explorer
        functions = self._probes.functions_of(explorer.caller.subject, explorer.watch)
        with self._probes.noting(functions) as on_symbols:
            explorer.follow(tree, route, self._random)
        explorer.patches.use(frozenset())
        with self._probes.noting(functions, on_symbols) as on_numbers:
            self._call(Replay(log_of(walk, route)), walk)
        if found := on_symbols.difference(on_numbers, walk):
            raise Untraceable(MISMATCH, ((found[0],), f"{found[1]} on plain numbers"))

    def _other_type(self, pieces: list[Piece], plain: Sequence[Piece], tree: Tree) -> str | None:
        """The same noise in the same place must have one type, on all inputs."""
        told, own = (
            {p.place: p.value for p in side if p.aspect == "form"} for side in (plain, pieces)
        )
        for piece in pieces:
            if type(piece.value) is Affine and UNSEEN not in own:
                key = (
                    id(tree.symbols),
                    piece.place,
                    own.get(piece.place),
                    tree.symbols.draws_in(piece.value),
                )
                kind = str(told.get(piece.place)).partition(" -")[0]
                if self._types.setdefault(key, (kind, tree.symbols))[0] != kind:
                    return f"type of the {piece.name}"
        return None

    def _run_plainly(self, sizes: Iterable[int]) -> None:
        explorer, caller = self._explorer, self._explorer.caller
        explorer.patches.use(frozenset())
        explorer.scratch.restore()
        before = Surroundings(caller.subject, into_libraries=False)
        each = 0.0
        for wanted in sizes:
            if wanted == _BATCHES[-1] and each:  # A loop over so many replicas may take minutes.
                in_time = (caller.deadline - monotonic()) / each / 4
                wanted = int(min(wanted, max(in_time, _BATCHES[-2])))
            x = copier(self._inputs[next(self._turns) % len(self._inputs)])()
            caller.charge(size := self._batches.affordable(wanted, x, _MOST_CELLS))
            start = monotonic()
            with suppress(Exception), caller.timed(), self._watch.watching():
                self._batches.call(x, self._rng, size)
            each = (monotonic() - start) / size
        explorer.patches.use(frozenset())
        explorer.scratch.learn()
        before.require_unchanged(generators_too=False)


def _first_missed(
    executed: Iterable[tuple[CodeType, set[int]]], known: Mapping[CodeType, set[int]]
) -> Place | None:
    for code, offsets in executed:
        if missed := offsets - known.get(code, set()):
            line = next(n for start, stop, n in code.co_lines() if start <= min(missed) < stop)
            return code.co_filename, line or 0
    return None
