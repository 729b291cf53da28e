"""The one entry to an audit: plan, search, test, result."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from dpaudit.claims import Claim, PureDP, claim_of
from dpaudit.claims.approximate import DeltaAim
from dpaudit.core.alpha import Purpose
from dpaudit.core.counting import Count
from dpaudit.core.protocols import Hypothesis, Neighbours, Proposal
from dpaudit.core.seeds import SeedStream, SeedUse
from dpaudit.core.tester import Tester
from dpaudit.errors import name_of
from dpaudit.events.event import Event
from dpaudit.events.given import as_event
from dpaudit.neighbours.custom import GivenPair, relation_of
from dpaudit.neighbours.relation import Relation, one_of
from dpaudit.online.actions import action_counts
from dpaudit.online.exact import checked_exact_epsilon
from dpaudit.online.mechanisms import ACTION_EVENTS, check_subject, mechanism_of
from dpaudit.results import AuditResult, SearchSummary, Witness
from dpaudit.running.experiment import Experiment
from dpaudit.running.plan import Plan, Seed
from dpaudit.running.raising import raising_words
from dpaudit.running.runner import Progress, Runner, open_runner
from dpaudit.search.proposals.proposer import Proposer
from dpaudit.search.racing import Racer
from dpaudit.search.strategies import BestBound, FirstRefutation
from dpaudit.subjects.forms import Factory
from dpaudit.subjects.source import defining_files

Aim = Literal["epsilon", "delta"]
_FAINT_DIFFERENCE = 1e-4
"""The level at which a count shows that the input matters at all."""
_STORED_EVENT = "the stored event"
_OTHER_EVENTS = "values, ranges, coordinates, their sums and differences, conjunctions and scores"


def audit(
    subject: Any,
    neighbours: Neighbours,
    epsilon: float | None = None,
    *,
    delta: float = 0.0,
    claim: Claim | None = None,
    alpha: float = 0.05,
    samples: int = 1_000_000,
    seconds: float | None = None,
    stop_early: bool = False,
    event: Any = None,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    timeout: float | None = None,
    stored: Witness | Sequence[Witness] | None = None,
    float_bits: bool = False,
    aim: Aim = "epsilon",
    progress: Progress | None = None,
) -> AuditResult:
    """Test the claim that `subject` is differentially private.

    The audit searches for two neighbouring inputs and an event that tells them apart, then counts
    that event on fresh runs. If runs are independent, a subject that meets its claim is accused
    with probability at most `alpha`. Finding no violation does not prove privacy.

    Args:
        subject: A learner, a function `f(x, rng)`, `batched(f)`, or a `factory` of one of these.
        neighbours: What may differ between two inputs.
        epsilon: The claim, with `delta`.
        claim: In their place, a `GaussianDP`, `ZCDP`, `RenyiDP` or `PrivacyProfile`.
        samples: The most runs of the subject, search included.
        seconds: Give the verdict so far after about this long, if runs are still left.
        stop_early: Stop at the refutation, rather than make the bound as high as the runs allow.
        event: A function of one output, or a set of outputs, to test instead of learned events.
        rng: A seed or a generator. With None, `result.seed` tells how to repeat the audit.
        workers: How many local processes run the subject.
        executor: Runs the subject instead of local processes.
        timeout: Seconds after which a chunk of runs is taken to hang.
        stored: Witnesses of earlier audits, tried first.
        float_bits: Let events read the low-order bits of floats too.
        aim: "delta" seeks the event that makes `result.delta_needed()` largest.
        progress: Called with the runs made so far, and `samples`.

    Raises:
        SubjectError: The subject cannot be run.
        DependentRunsError: Its runs are not independent.

    >>> import dpaudit
    >>> def half_the_noise(x, rng):
    ...     return x + rng.laplace(scale=0.5)
    >>> audit(half_the_noise, dpaudit.Pairs([(0, 1)]), epsilon=1.0, samples=10_000, rng=0).violated
    True
    """
    claim = claim_of(epsilon, delta, claim)
    plan, target = Plan.checked(alpha, samples, rng, stop_early, seconds), _target(claim, aim)
    given = None if event is None else as_event(event)
    float_bits = float_bits or (given is not None and _reads_bits(given))
    experiment, proposer = _experiment(subject, neighbours)
    witnesses = _still_legal(experiment.relation, stored, float_bits)
    search_seeds = SeedStream(plan.seed, SeedUse.SEARCH)
    first_recipe = next(
        proposer.recipes(np.random.default_rng(copy.copy(search_seeds).next())), None
    )
    if first_recipe is None:
        raise ValueError(f"the relation {experiment.relation} proposes no pairs")

    with open_runner(
        experiment, first_recipe, plan.limits, workers, executor, timeout, progress
    ) as runner:
        this = _Audit(experiment, proposer, runner, claim, plan, given, float_bits)
        return this.of_stored(witnesses) or this.of_search(target, search_seeds)


def retest(
    subject: Any,
    neighbours: Neighbours,
    witness: Witness,
    epsilon: float | None = None,
    *,
    delta: float = 0.0,
    claim: Claim | None = None,
    alpha: float = 0.05,
    samples: int = 1_000_000,
    seconds: float | None = None,
    stop_early: bool = False,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> AuditResult:
    """Count a witness on fresh runs, from a seed stream that no search draws from."""
    claim = claim_of(epsilon, delta, claim)
    plan = Plan.checked(alpha, samples, rng, stop_early, seconds)
    experiment, proposer = _experiment(subject, neighbours)
    _check(experiment.relation, witness)
    recipe = _proposal(witness).recipe
    with open_runner(
        experiment, recipe, plan.limits, workers, executor, timeout, progress
    ) as runner:
        float_bits = _reads_bits(witness.event)
        return _Audit(experiment, proposer, runner, claim, plan, None, float_bits).of_replay(
            witness
        )


class _Audit:
    """One audit under way: the only holder of its tester."""

    def __init__(
        self,
        experiment: Experiment,
        proposer: Proposer[Any],
        runner: Runner,
        claim: Claim,
        plan: Plan,
        given: Event | None,
        float_bits: bool,
    ) -> None:
        self._experiment, self._proposer, self._runner = experiment, proposer, runner
        self._claim, self._plan, self._given, self._float_bits = claim, plan, given, float_bits
        self._tester = Tester(claim, plan.alpha, runner, given)

    def of_stored(self, witnesses: Sequence[Witness]) -> AuditResult | None:
        """The result, if a stored witness still refutes the claim."""
        seeds = SeedStream(self._plan.seed, SeedUse.STORED)
        padded = {self._at_full_size(witness): witness for witness in witnesses}
        if not (count := self._tester.test_stored(list(padded), seeds)):
            return None
        witness = padded[Proposal(count.recipe, (count.hypothesis,), Purpose.STORED)]
        if not self._experiment.relation.is_full_size(witness.first, witness.second):
            count = self._tester.test_stored([_proposal(witness)], seeds) or count
        return self._result(count, place=witness.place)

    def of_search(self, target: Claim, seeds: SeedStream) -> AuditResult:
        """The result of a search that aims at `target`."""
        plan, planning = self._plan, np.random.default_rng(seeds.next())
        racer = Racer(self._runner, seeds, self._proposer, self._given, self._float_bits)
        strategy = (FirstRefutation if plan.limits.stop_early else BestBound)(
            racer, target, planning
        )
        count = self._tester.test_search(
            strategy, SeedStream(plan.seed, SeedUse.TEST), plan.limits.stop_early
        )
        events = ACTION_EVENTS if all(count.observed) else _OTHER_EVENTS
        index = self._proposer.place(count.recipe)
        place = None if index is None else (index, count.hypothesis.swapped)
        result = self._result(
            count, "the given event" if self._given else events, len(racer.tried), place
        )
        if result.violated:
            return result
        untouched = self._proposer.untouched([r for r, one in racer.tried.items() if one.each])
        # The count's many runs may show a difference that was too faint for the search.
        is_faint = PureDP(0.0).lower_bound(count.counts, _FAINT_DIFFERENCE) > 0
        advice = "" if is_faint else strategy.blind_advice
        search = replace(result.search, untouched=untouched)
        return replace(result, search=search, blind=bool(advice), blind_advice=advice)

    def of_replay(self, witness: Witness) -> AuditResult:
        """The result of counting a witness. A short one must first refute at full size."""
        seeds, proposal = SeedStream(self._plan.seed, SeedUse.REPLAY), _proposal(witness)
        if not self._runner.is_full_size(proposal.recipe):
            padded = self._at_full_size(witness)
            if not self._tester.test_stored([padded], seeds):
                # Its event may mean something else on the full input, where a search must decide.
                if self._tester.would_refute(proposal, seeds):
                    return self.of_search(self._claim, SeedStream(self._plan.seed, SeedUse.SEARCH))
                proposal = padded
        count = self._tester.test_last(proposal, seeds, self._plan.limits.stop_early)
        return self._result(count, place=witness.place)

    def _at_full_size(self, witness: Witness) -> Proposal:
        pair = self._experiment.relation.at_full_size(witness.first, witness.second)
        return _proposal(Witness(*pair, witness.event))

    def _result(
        self,
        count: Count,
        events: str = _STORED_EVENT,
        pairs: int = 0,
        place: tuple[int, bool] | None = None,
    ) -> AuditResult:
        """With no `pairs` searched, the witness is a stored one."""
        experiment, runner, relation = self._experiment, self._runner, self._experiment.relation
        claim = self._claim
        stated = claim if isinstance(claim, PureDP) else None
        first, second = experiment.inputs(count.recipe)[:: -1 if count.hypothesis.swapped else 1]
        actions, exact, mismatch = action_counts(*count.observed), None, None
        # The exact figure is a pure epsilon, and would not compare with any other bound.
        if actions is not None and claim.needs_pure:
            exact, mismatch = checked_exact_epsilon(experiment.subject, first, second, actions)
        words = relation.words(first, second) + raising_words(count)
        return AuditResult(
            violated=count.refutes,
            epsilon_lower=count.bound if stated else PureDP(0.0).bound(count.measurements[0]),
            samples=runner.spent,
            witness=Witness(first, second, count.hypothesis.event, words, place),
            subject=name_of(experiment.source),
            relation=str(relation),
            holds_user_data=relation.holds_user_data,
            epsilon=stated.epsilon if stated else math.inf,
            delta=stated.slack if stated else 0.0,
            alpha=self._plan.alpha,
            seed=self._plan.seed,
            counts=count.counts,
            count_alpha=count.alpha,
            spread=count.spread,
            search=SearchSummary(max(pairs, 1), runner.spent - count.counts.runs, events),
            stopped_early=runner.left > 0,
            from_stored=not pairs,
            float_bits=self._float_bits,
            exceptions=dict(runner.failures.counts),
            exact_epsilon=exact,
            law_mismatch=mismatch,
            code=defining_files(experiment.source),
            actions=actions,
            out_of_time=runner.left > 0 and self._plan.limits.seconds_left <= 0,
            guarantee=None if stated else claim,
            measurements=count.measurements,
        )


def _target(claim: Claim, aim: Aim) -> Claim:
    one_of("aim", aim, ("epsilon", "delta"))
    if aim == "epsilon":
        return claim
    if not isinstance(claim, PureDP):
        raise ValueError('aim="delta" needs a claim given by epsilon and delta')
    return DeltaAim(claim.epsilon, claim.slack)


def _experiment(subject: Any, neighbours: Neighbours) -> tuple[Experiment, Proposer[Any]]:
    relation = relation_of(neighbours)
    proposer: Proposer[Any] = relation.proposer()
    if not isinstance(subject, Factory):
        check_subject(subject)  # before any worker starts
    return Experiment(subject, relation, proposer.build, mechanism_of), proposer


def _proposal(witness: Witness) -> Proposal:
    recipe = GivenPair.of((witness.first, witness.second))
    return Proposal(recipe, (Hypothesis(witness.event, swapped=False),), Purpose.STORED)


def _check(relation: Relation, witness: Witness) -> None:
    if not isinstance(witness, Witness):
        raise TypeError(f"a stored witness must be a Witness, got {type(witness).__name__}")
    relation.check(witness.first, witness.second)


def _still_legal(
    relation: Relation, stored: Witness | Sequence[Witness] | None, float_bits: bool
) -> list[Witness]:
    """The witnesses that today's relation and options allow."""
    legal = []
    for witness in stored if isinstance(stored, Sequence) else filter(None, [stored]):
        try:
            _check(relation, witness)
        except ValueError:
            continue
        if float_bits or not _reads_bits(witness.event):
            legal.append(witness)
    return legal


def _reads_bits(event: Event) -> bool:
    return any(part.aspect == "grain" for feature in event.features for part in feature.parts)
