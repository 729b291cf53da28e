"""The law of a subject's output on one input, from its tree of paths.

A path's chance is the product of its choices' weights and the chance of its region. A loop that
returns to an equal state is a geometric series, and the mass of a loop that was cut could go
anywhere. A law whose chances do not add up to 1 is refused.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from flint import arb
from gmpy2 import mpq

from dpaudit.exact.chances import ALWAYS, NEVER, ROUNDING, Chance, Integrals, Region, total
from dpaudit.exact.integrals import ball, value
from dpaudit.exact.integrals.rewriting import finite
from dpaudit.exact.integrals.work import spend
from dpaudit.exact.samplers import with_known_laws
from dpaudit.outputs.nodes import Node, child, number
from dpaudit.outputs.objects import ObjectBatch
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import UNSEEN, Affine, Choice, Constraint, Path, Piece
from dpaudit.tracing.record.symbols import RISING
from dpaudit.tracing.record.tree import MAX_PATHS, Leaf, Stage, SymbolicInput, Tree
from dpaudit.tracing.stops import TooLarge, Unsupported, Untraceable

_UNACCOUNTED = 1e-7
"""NumPy itself lets the weights of a choice miss 1 by about a tenth of this."""
_CONTINUOUS = (*RISING, "max", "min", "abs", "product")

Sides = tuple[int, ...]


class Branch(NamedTuple):
    """A path through one stage. `chance` is `weight` times the chance of `region`."""

    leaf: Leaf
    weight: Chance
    region: Region
    chance: Chance


class Outcome(NamedTuple):
    """A whole path, by what it returns."""

    output: tuple[Piece, ...]
    returned: Node
    forms: Mapping[float, Affine]
    """The real numbers of the output, by the marks that stand for them in `returned`."""
    weight: Chance
    region: Region
    chance: Chance


class Law:
    """With `in_floats`, its intervals allow for the rounding of what the subject computed.

    `branches` leaves that out of the regions' edges, which `integral` takes in.
    """

    def __init__(self, laws: Laws, x: Any, in_floats: bool) -> None:
        self.tree, self.integrals, self.in_floats = laws.tree, laws.integrals, in_floats
        self.symbols, self.is_learner = laws.tree.symbols, laws.is_learner
        self.shape: tuple[int, ...] = np.shape(x) if self.is_learner else ()
        self.size = _size_of(x)
        """The input's numbers add up to less than this, which bounds the rounding of their sums."""
        self.branches: dict[Stage, list[Branch]] = {}
        self.lost: dict[Stage, arb] = {}
        """Once a stage is reached, at most this chance is not on the branch that it should be."""
        self.laws, self._values = laws, dict[int, Affine]()
        self._data = np.ravel(x).astype(float) if type(self.tree.x) is SymbolicInput else None
        reached = {self.tree.stages[0]}
        for stage in self.tree.stages:
            if stage in reached:
                self._add(stage)
                reached.update(filter(None, (b.leaf.following for b in self.branches[stage])))

    def integral(
        self, branch: Branch | Outcome, rows: Iterable[Constraint] = (), sides: Sides = (-1, 1)
    ) -> Chance:
        """The chance that the path is taken, and that these constraints hold as well.

        `sides` says which way rounding moves the edges, for the lower end and for the upper.
        """
        region, integrals = branch.region.within(rows), self.integrals
        ends = [integrals.of(region, side * self.in_floats, self.size) for side in sides]
        inside = Chance(ends[0].low, ends[-1].high)
        found = branch.weight * inside
        if inside.low > 0 or inside.high < 1:
            return found
        return Chance(found.low, branch.chance.high)  # It could not be integrated.

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Raises `TooLarge` if a learner has too many sequences of actions to list."""
        if self.is_learner:
            return self._sequences()
        found = []
        for leaf, weight, region, chance in self.branches[self.tree.stages[0]]:
            output, returned = self.laws.path(leaf).output, leaf.path.returned
            if self._data is not None and any(type(piece.value) is Affine for piece in output):
                output = tuple(map(self._on_data, output))
            real = (piece for piece in output if type(piece.value) is Affine)
            forms = {number(reduce(child, piece.place, returned)): piece.value for piece in real}
            found.append(Outcome(output, returned, forms, weight, region, chance))
        return found

    @cached_property
    def batch(self) -> ObjectBatch:
        """The outcomes, as an event reads them."""
        return ObjectBatch([outcome.returned for outcome in self.outcomes])

    @cached_property
    def all_lost(self) -> arb:
        """The most chance that is not on the outcome that it should be."""
        reach, lost = defaultdict(lambda: NEVER, {self.tree.stages[0]: ALWAYS}), arb(0)
        for stage, branches in self.branches.items():
            lost += reach[stage].high * self.lost[stage]
            for leaf, _, _, chance in branches:
                if leaf.following:
                    reach[leaf.following] += reach[stage] * chance
        return lost.upper()

    def _sequences(self) -> list[Outcome]:
        prefixes: dict[Stage | None, dict[tuple[int, ...], Chance]] = defaultdict(dict)
        prefixes[self.tree.stages[0]][()] = ALWAYS
        for stage, branches in self.branches.items():
            before = prefixes.pop(stage)
            for branch in branches:
                after, chance = prefixes[branch.leaf.following], self.integral(branch)
                played = tuple(piece.value for piece in branch.leaf.path.output)
                for prefix, reach in before.items():
                    after[prefix + played] = after.get(prefix + played, NEVER) + reach * chance
                if sum(map(len, prefixes.values())) > 4 * MAX_PATHS:
                    raise TooLarge("The learner has too many sequences of actions to list.")
        return [
            Outcome((Piece((), "value", played),), np.array(played), {}, chance, Region(), chance)
            for played, chance in prefixes[None].items()
        ]

    def _add(self, stage: Stage) -> None:
        branches = [found for leaf in stage.leaves if (found := self._branch(leaf))]
        branches, passes = self._without_repeats(branches)
        summed = total(branch.chance for branch in branches)
        if not (summed.low < 1 + _UNACCOUNTED and summed.high > 1 - _UNACCOUNTED):
            raise Untraceable("The chances of the paths that were listed do not add up to 1.")
        if summed.high > 1 + _UNACCOUNTED:  # What is unknown gets no more than the others leave.
            left = 1 + _UNACCOUNTED - summed.low
            branches = [
                b._replace(chance=Chance(b.chance.low, b.chance.high.min(b.chance.low + left)))
                for b in branches
            ]
        lost = total(branch.chance for branch in branches if branch.leaf.cut is not None).high
        if self.in_floats:
            # A coin that rounds to a sure thing leaves no path for its other side.
            lost += ball(ROUNDING) * self.laws.coins[stage] * passes
        self.branches[stage] = [branch for branch in branches if branch.leaf.cut is None]
        self.lost[stage] = lost.upper()

    def _branch(self, leaf: Leaf) -> Branch | None:
        """None if the leaf has no chance on this input."""
        laws, (shape, data) = self.laws, self.laws.shape(leaf)
        key = shape, self.in_floats, None if self._data is None else self._data[data].tobytes()
        spend(0.3)
        if key not in laws.known:
            spend(len(leaf.path.constraints) / 2 + len(leaf.path.choices))
            weight, region = self._weighed(laws.path(leaf).constraints, leaf.path.choices.values())
            laws.known[key] = weight, region, weight * self.integrals.of(region)
        branch = Branch(leaf, *laws.known[key])
        return branch if branch.weight.is_possible else None

    def _weighed(
        self, constraints: Sequence[Constraint], choices: Iterable[Choice]
    ) -> tuple[Chance, Region]:
        rows: Any = tuple(constraints)
        if self._data is not None:
            rows = regions.restated(rows, self._given(*(row.form for row in rows)), self.symbols)
            if rows is None:
                return NEVER, Region()
        weight, factors = ALWAYS, []
        for weights, outcome, _ in choices:
            form = self._substituted(weights[outcome])
            if self.symbols.draws_in(form):
                factors.append(form)
                continue
            share = Chance.of(value(form, self.symbols))
            is_rounded = self.in_floats and len(set(weights)) > 1
            weight *= share.widened(ball(ROUNDING)) if is_rounded else share
        return weight, Region(rows, tuple(factors))

    def _without_repeats(self, branches: list[Branch]) -> tuple[list[Branch], arb]:
        """With each loop's series summed, the innermost first; and the most passes to expect."""
        repeats = [(b, b.leaf.repeat) for b in branches if b.leaf.repeat]
        series: dict[tuple[int, ...], Chance] = {}

        def passes(leaf: Leaf) -> Chance:
            heads = (leaf.decisions[:depth] for depth in range(len(leaf.decisions) + 1))
            return math.prod((series[head] for head in heads if head in series), start=ALWAYS)

        for head in sorted({repeat.decisions for _, repeat in repeats}, key=len, reverse=True):
            again = NEVER
            for leaf, repeat in ((b.leaf, r) for b, r in repeats if r.decisions == head):
                choices = list(leaf.path.choices.values())[repeat.n_choices :]
                rows = self.laws.path(leaf).constraints[repeat.n_constraints :]
                weight, region = self._weighed(rows, choices)
                again += self.integral(Branch(leaf, weight, region, weight)) * passes(leaf)
            if not again.high < 1:
                raise self.integrals.stop or Unsupported("A loop may never end.")
            series[head] = Chance(1 / (1 - again.low), 1 / (1 - again.high))
        if not series:
            return branches, arb(1)
        ends = [(b, passes(b.leaf)) for b in branches if not b.leaf.repeat]
        most = reduce(arb.max, (factor.high for _, factor in ends), arb(1))
        return [b._replace(weight=b.weight * f, chance=b.chance * f) for b, f in ends], most

    def _given(self, *forms: Affine) -> dict[int, Affine]:
        """The values of symbols on this input, with the data of these forms among them."""
        assert self._data is not None
        for i in self.symbols.data_in(*forms).difference(self._values):
            self._values[i] = Affine(mpq(float(self._data[i])))
        return self._values

    def _substituted(self, form: Affine) -> Affine:
        return form if self._data is None else self.symbols.substituted(form, self._given(form))

    def _on_data(self, piece: Piece) -> Piece:
        if type(piece.value) is not Affine:
            return piece
        return piece._replace(value=finite([self._substituted(piece.value)], self.symbols)[0])


def _as_seen(path: Path) -> Path:
    """Without the forms that only decide a type or a sign. No event can read them."""
    output = (p for p in path.output if p.place != UNSEEN or type(p.value) is not Affine)
    return replace(path, output=tuple(output))


class Laws:
    """The laws of one tree: on its own input, or on any if its data is symbolic.

    Paths of one shape are calculated once for each value of the data that they hold.
    """

    def __init__(self, tree: Tree, integrals: Integrals | None = None) -> None:
        self.tree, self.integrals = tree, integrals or Integrals(tree.symbols)
        aspects = {piece.aspect for leaf in tree.leaves for piece in leaf.path.output}
        self.is_learner = "action" in aspects
        if self.is_learner and "exception" in aspects:
            raise Unsupported("The learner raises an exception on some path.")
        self.known: dict[Hashable, tuple[Chance, Region, Chance]] = {}
        self.coins = {s: max(map(self._coins, s.leaves), default=0) for s in tree.stages}
        """In each stage, the most chances of one path that rounding could have made sure things."""
        self._numbers: dict[Hashable, int] = {}
        self._shapes: dict[Leaf, tuple[int, Any]] = {}
        self.path = cache(lambda leaf: with_known_laws(_as_seen(leaf.path), tree.symbols))
        """A leaf's path, as it is integrated."""

    @cached_property
    def is_continuous(self) -> bool:
        """Whether a slight change in the data makes only a slight one in every chance."""
        symbols, paths = self.tree.symbols, [leaf.path for leaf in self.tree.leaves]
        seen = {row.form for path in paths for row in path.constraints}
        seen.update(p.value for path in paths for p in path.output if type(p.value) is Affine)
        weights = {w for path in paths for choice in path.choices.values() for w in choice.weights}
        terms = (i for i in symbols.terms_in(*seen, *weights) if symbols.data[i])
        return all(symbols.term(i, *_CONTINUOUS) for i in terms) and all(
            symbols.is_atomless(form) for form in seen if symbols.data_in(form)
        )

    def on(self, x: Any, in_floats: bool = False) -> Law:
        return Law(self, x, in_floats)

    def shape(self, leaf: Leaf) -> tuple[int, Any]:
        """A number that leaves of equal constraints and weights share, and the data in those."""
        if leaf not in self._shapes:
            rows, choices = self.path(leaf).constraints, leaf.path.choices.values()
            key = tuple(row[:2] for row in rows), tuple((tuple(w), i) for w, i, _ in choices)
            forms = (*(row.form for row in rows), *(w[i] for w, i, _ in choices))
            data = np.array(sorted(self.tree.symbols.data_in(*forms)), dtype=int)
            self._shapes[leaf] = self._numbers.setdefault(key, len(self._numbers)), data
        return self._shapes[leaf]

    def _coins(self, leaf: Leaf) -> int:
        laws = [self.tree.symbols.law(entry) for entry in leaf.log if type(entry) is int]
        coins = sum(law.name in ("uniform", "integers") for law in laws)
        # A geometric draw is one toss after another, 1 / p of them on average.
        coins += sum(math.ceil(1 / law.parameters) for law in laws if law.name == "geometric")
        weights = (w for choice in leaf.path.choices.values() for w in choice.weights)
        return int(coins + sum(not (w.terms or w.constant) for w in weights))


def _size_of(x: Any) -> int:
    """A power of 2, so that neighbours mostly share it, and with it their integrals."""
    try:
        sizes = np.abs(np.asarray(x, dtype=float))
    except (TypeError, ValueError, OverflowError):
        return 1
    return 1 << int(min(sizes[np.isfinite(sizes)].sum(), 1e300)).bit_length()
