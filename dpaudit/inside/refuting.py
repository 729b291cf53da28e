"""Refuting a claim by calculation, and clearing a pair by it.

The search only proposes a pair and an event. Their chances are calculated again with room for
rounding, and stand only if plain runs agree with both laws.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dpaudit.claims import Claim, PureDP
from dpaudit.events.event import Event
from dpaudit.exact import losses
from dpaudit.exact.choosing.candidates import Candidate, Goal
from dpaudit.exact.choosing.outputs import Contrast
from dpaudit.exact.choosing.plainer import as_actions, plainer
from dpaudit.exact.integrals.work import METER
from dpaudit.exact.laws import Law, Laws
from dpaudit.inside.calculating import Calculator
from dpaudit.inside.examination import Examination, within_floats
from dpaudit.inside.gaussian_pairs import gaussian_pairs
from dpaudit.inside.pricing import parameter
from dpaudit.neighbours.loss_sequences import LossSequences
from dpaudit.neighbours.relation import Relation
from dpaudit.neighbours.user_data import origin_of
from dpaudit.results import Calculation, Witness
from dpaudit.search.climbing import Climb, Pair, Reading
from dpaudit.search.proposals.listed import index_of
from dpaudit.tracing.record.tree import Tree
from dpaudit.tracing.stops import OutOfBudget, Stop, TooLarge, Unsupported

DEFAULT_PAIRS = 120
_WORK_A_PAIR, _FEWEST_PAIRS = 150, 8
"""A search ends early if its pairs take more work than this each. The first few may take more."""
_LONGEST = 60_000
"""The most steps for the paths of one input, and the most work for the events of one pair."""
_TO_POLISH = 10_000
"""The work for making an event commoner, and again for making it plainer."""
_PATIENCE = 4
"""So many pairs may fail to hold up when they are checked, before the search gives up."""
_MOST_WASTED, _PROMISING = 4_000, 0.5
"""The work that may go to pairs whose laws are too little known to show this share of the claim."""
_RESERVED = 0.3
"""The share of a budget that is kept to check what the search found."""
_KEPT_EXCESS, _KEPT_OF_A_MEASURE = 0.9, 1 - 1e-6
"""A plainer witness must keep this share of what its loss exceeds the claim by."""
_FAINT = 1e-4
"""An excess below this share could come of data that was rounded early, as to float32."""
_CANCELLED = 1e-10
"""So could any excess on an event this rare, where `1 - p` has lost most of its digits."""
_COMMON = (1e-3, 1e-6, 1e-12, 1e-30)
"""An event of at least such a chance is preferred, since a count can confirm it."""


class Finding(NamedTuple):
    """A checked calculation. With `swapped`, the witness's first input is the pair's second."""

    pair: Pair
    swapped: bool
    witness: Witness
    calculation: Calculation
    refutes: bool


class _Done(Exception):
    """The search has what it wants, or has spent its work."""


class Refuter:
    """Calculates the privacy loss of pairs, and searches for one that breaks the claim.

    Args:
        claim: `PureDP(0)` to measure epsilon: the search then goes on for its whole budget.
        symbolic: A complete tree on symbolic data. It scores pairs without a run of the subject.
    """

    def __init__(
        self,
        examination: Examination,
        relation: Relation,
        claim: Claim,
        rng: Generator,
        symbolic: Tree | None = None,
    ) -> None:
        self.stop: Stop | None = None
        """Why some pair or witness could not be calculated."""
        self.pairs = 0
        """The pairs that searches have scored."""
        self._examination, self._calculator = examination, Calculator(examination)
        self._relation, self._claim, self._threshold = relation, claim, losses.threshold(claim)
        self._climb = Climb(relation, self._score, rng, noisy=False)
        self._symbolic: Laws | None = None
        with suppress(Unsupported):
            self._symbolic = Laws(symbolic) if symbolic else None
        self._integrals = [self._calculator.integrals]
        self._integrals += [self._symbolic.integrals] if self._symbolic else []
        self._integrals[-1].watch = self._integrals[0].watch
        self._wasted = 0.0
        self._found: Finding | None = None
        self._enough, self._began, self._most_work, self._failures = math.inf, (0, 0.0), 0, 0

    @property
    def work(self) -> float:
        """A count that grows about as the CPU time does, and is the same on any machine."""
        return METER.spent + self._examination.explorer.steps

    def search(
        self, starts: Sequence[Pair] = (), pairs: int = DEFAULT_PAIRS, enough: float | None = None
    ) -> Finding | None:
        """The worst pair and event found. A later call goes on from there.

        It ends at a refutation, or at a loss of `enough` if that is given. None if no loss could
        be calculated: `stop` then says why, unless the laws were equal.
        """
        is_measuring = self._claim == PureDP(0)
        self._enough = (math.inf if is_measuring else self._threshold) if enough is None else enough
        self._began, self._most_work = (self.pairs, self.work), pairs * _WORK_A_PAIR
        self._failures = 0
        caller = self._examination.caller
        with suppress(OutOfBudget, _Done), caller.reserving(_RESERVED):
            if self._symbolic and not self._climb.tried:
                starts = [*gaussian_pairs(self._symbolic.tree, self._relation), *starts]
            self._climb.run(pairs, starts)
        with suppress(OutOfBudget):
            for pair, reading in self._climb.best[:2]:
                if reading.value * _KEPT_OF_A_MEASURE > self._bound < self._enough:
                    self._settle(pair, reading.value, shrinks=reading.value > self._threshold)
        return self._found

    def upper(self, first: Any, second: Any) -> float:
        """At least the claim's parameter for this pair, either way. Infinite if it is not known."""
        for law_of in [*([self._symbolic.on] if self._symbolic else []), self._calculator.law]:
            try:
                with within_floats(), METER.allowing(2 * _LONGEST):
                    laws = [law_of(x) for x in (first, second)]
                    if any(leaf.hides_details for law in laws for leaf in law.tree.leaves):
                        break
                    if losses.is_gaussian_shift(*laws):
                        bound = parameter(self._claim, 0.0, losses.mu_of_shift(*laws), False)
                    else:
                        bound = losses.upper(self._claim, *laws)
                    if bound < math.inf:
                        for x, law in zip((first, second), laws, strict=True):
                            self._calculator.confirm(x, law)
                        return bound
            except Stop as stop:
                self._note(stop)
        return math.inf

    def check(self, witness: Witness) -> Finding | None:
        """A stored witness, calculated again. None if it cannot be: `stop` then says why."""
        self._relation.check(witness.first, witness.second)
        pair = Pair.given(*self._relation.at_full_size(witness.first, witness.second))
        try:
            with METER.allowing(6 * _LONGEST):
                return self._checked(pair, False, witness.event, witness.place)
        except Stop as stop:
            self._note(stop)
            return None

    @property
    def _bound(self) -> float:
        return self._found.calculation.bound if self._found else 0.0

    def _note(self, stop: Stop | None) -> None:
        """That plain runs disagree with some paths matters more than that others are too hard."""
        if stop and (self.stop is None or isinstance(self.stop, Unsupported)):
            self.stop = stop

    def _score(self, pair: Pair) -> Reading | None:
        pairs, work = self.pairs - self._began[0], self.work - self._began[1]
        most_work = self._most_work * (4 if pairs < _FEWEST_PAIRS else 1)
        if work > most_work or self._failures >= _PATIENCE or self._wasted >= _MOST_WASTED:
            raise _Done
        self._examination.caller.charge(0)
        self.pairs += 1
        before = self.work
        unknown: Stop | None
        try:
            candidate, unknown = self._candidate(pair), self._integrals[-1].stop
        except Stop as stop:
            candidate, unknown = None, stop
            self._wasted += _MOST_WASTED * (isinstance(stop, TooLarge) and not self._climb.best)
        if unknown and (candidate is None or candidate.loss < _PROMISING * self._claim.limit):
            self._note(unknown)
            self._wasted += self.work - before + _MOST_WASTED // (2 * _PATIENCE)
        if candidate is None:
            return None if unknown else Reading(0.0)
        if candidate.loss < self._enough:
            return Reading(candidate.loss, candidate.watched)
        bound = self._settle(pair, candidate.loss, shrinks=True)
        if bound > self._threshold or bound >= _KEPT_OF_A_MEASURE * self._enough:
            raise _Done
        self._failures += 1
        return Reading(bound, candidate.watched)

    @within_floats()
    def _candidate(self, pair: Pair) -> Candidate | None:
        """The pair's best event: from the symbolic tree, if there is one."""
        law = self._symbolic.on if self._symbolic else self._calculator.law
        explorer = self._examination.explorer
        most_steps, explorer.most_steps = explorer.most_steps, min(explorer.most_steps, _LONGEST)
        try:
            if not self._symbolic and self.pairs == 1:
                self._calculator.require_promise(pair.first)
            with METER.allowing(_LONGEST):
                best = Contrast(law(pair.first, True), law(pair.second, True)).best(
                    Goal(self._claim)
                )
        finally:
            explorer.most_steps = most_steps
        return best[0] if best else None

    def _final_law(self, x: Any) -> Law:
        """Where the data can jump, floats may take another path than real numbers do."""
        if self._symbolic and self._symbolic.is_continuous:
            return self._symbolic.on(x, in_floats=True)
        return self._calculator.law(x, in_floats=True)

    def _settle(self, pair: Pair, loss: float, shrinks: bool) -> float:
        """Make a pair into a finding, which is kept if it is the best. Returns its bound."""
        limit = self._claim.limit
        needed = loss * _KEPT_OF_A_MEASURE
        if loss > self._threshold == self._enough:
            needed = max(limit + _KEPT_EXCESS * (loss - limit), self._threshold)

        def keeps(trial: Pair) -> bool:
            with suppress(Stop):
                if self.work < most_work:
                    found = self._candidate(trial)
                    return found is not None and found.loss >= needed
            return False

        plain, most_work = pair, self.work + self._most_work / 4
        with suppress(OutOfBudget), self._examination.caller.reserving(0.5):
            plain = self._climb.shrink(keeps, pair) if shrinks else pair
        bound = 0.0
        for trial in (plain, pair)[: 1 + (plain is not pair)]:
            try:
                with METER.allowing(3 * _LONGEST):
                    finding = self._finding(trial, needed)
            except Stop as stop:
                self._note(stop)
                continue
            if finding and (bound := max(bound, finding.calculation.bound)) > self._bound:
                self._found = finding
            if bound > self._threshold:
                break
        return bound

    @within_floats()
    def _finding(self, pair: Pair, needed: float) -> Finding | None:
        """The pair with its plainest event that loses what is `needed`, or else its best one."""
        laws = [self._final_law(x) for x in (pair.first, pair.second)]
        contrast, claim = Contrast(*laws), self._claim
        if (best := contrast.best(Goal(claim))) is None:
            return None
        if needed >= self._threshold == self._enough and not laws[0].is_learner:
            # Twice the claim is plain enough, where only ever rarer events would show more.
            least = min(needed, 2 * (claim.limit or 1))
            common = (contrast.best(Goal(claim, rarest)) for rarest in _COMMON)
            with suppress(TooLarge), METER.allowing(_TO_POLISH):
                best = next((c for c in common if c and c[0].loss >= least), best)
        candidate: Candidate = best[0]
        swapped, event = best[1], candidate.event()
        first, second = laws[:: -1 if swapped else 1]

        def bound(event: Event) -> float:
            return losses.evidence(claim, event, first, second).bound

        def keeps(trial: Event) -> bool:
            with suppress(TooLarge), METER.allowing(most_work - METER.spent):
                return bound(trial) >= needed
            return False

        needed, most_work = min(needed, bound(event)), METER.spent + _TO_POLISH
        event = plainer(event, keeps)
        if isinstance(relation := self._relation.given, LossSequences):
            event = as_actions(event, first, relation.horizon)
        place = None if (index := index_of(pair.recipe)) is None else (index, swapped)
        return self._checked(pair, swapped, event, place)

    @within_floats()
    def _checked(
        self, pair: Pair, swapped: bool, event: Event, place: tuple[int, bool] | None
    ) -> Finding:
        """All that a verdict rests on."""
        inputs, relation = (pair.first, pair.second)[:: -1 if swapped else 1], self._relation
        laws = [self._final_law(x) for x in inputs]
        evidence = losses.evidence(self._claim, event, *laws)
        is_faint = evidence.bound < self._claim.limit * (1 + _FAINT)
        if evidence.bound > self._threshold and (is_faint or evidence.first[1] < _CANCELLED):
            real = self._over_the_reals(inputs, event, is_faint)
            evidence = evidence._replace(bound=min(evidence.bound, real))
        for x, law in zip(inputs, laws, strict=True):
            self._calculator.confirm(x, law, [event])
        words, origin = relation.words(*inputs), origin_of(relation, *inputs)
        witness = Witness(inputs[0], inputs[1], event, words, place, origin)
        refutes = evidence.bound > self._threshold
        return Finding(pair, swapped, witness, Calculation(*evidence), refutes)

    def _over_the_reals(self, inputs: Sequence[Any], event: Event, is_faint: bool) -> float:
        """The event's bound if the data is symbolic, so that no sum of it is rounded."""
        if not all(
            isinstance(x, float | np.ndarray) and np.asarray(x).dtype.kind == "f" for x in inputs
        ):
            return math.inf
        try:
            laws = self._symbolic or self._calculator.over_the_reals(inputs)
            return losses.evidence(self._claim, event, *(laws.on(x, True) for x in inputs)).bound
        except TooLarge:  # A clear excess stands, where only the size is in the way.
            return self._claim.limit if is_faint else math.inf
        except Stop:
            return self._claim.limit
