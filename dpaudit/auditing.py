"""The one entry to an audit: plan, search, test, result."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dpaudit.claims import PureDP, claim_of
from dpaudit.claims.approximate import DeltaAim
from dpaudit.core.alpha import Purpose
from dpaudit.core.counting import Count
from dpaudit.core.protocols import Hypothesis, Neighbours, Proposal
from dpaudit.core.seeds import SeedStream, SeedUse
from dpaudit.core.tester import Tester
from dpaudit.errors import name_of
from dpaudit.events.given import as_event
from dpaudit.neighbours.custom import GivenPair, relation_of
from dpaudit.neighbours.relation import Relation, one_of
from dpaudit.online.actions import action_counts
from dpaudit.online.exact import exact_epsilon_if_known
from dpaudit.online.mechanisms import ACTION_EVENTS, check_subject, mechanism_of
from dpaudit.results import AuditResult, SearchSummary, Witness
from dpaudit.running.experiment import Experiment
from dpaudit.running.plan import Plan, Seed
from dpaudit.running.runner import Progress, Runner, open_runner
from dpaudit.search.proposals.proposer import Proposer
from dpaudit.search.racing import Racer
from dpaudit.search.strategies import BestBound, FirstRefutation
from dpaudit.subjects.forms import Factory

Aim = Literal["epsilon", "delta"]
_STORED_EVENT = "the stored event"
_OTHER_EVENTS = "values, ranges, coordinates, their sums and differences, conjunctions and scores"


def audit(
    subject: Any,
    neighbours: Neighbours,
    epsilon: float,
    *,
    delta: float = 0.0,
    alpha: float = 0.05,
    samples: int = 1_000_000,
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
    """Test the claim that `subject` is (epsilon, delta)-differentially private.

    The audit searches for two neighbouring inputs and an event that tells them apart, then counts
    that event on fresh runs. If runs are independent, a subject that meets its claim is accused
    with probability at most `alpha`. Finding no violation does not prove privacy.

    Args:
        subject: A learner, a function `f(x, rng)`, `batched(f)`, or a `factory` of one of these.
        neighbours: What may differ between two inputs.
        epsilon: The claim, with `delta`.
        samples: The most runs of the subject, search included.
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
    claim, plan = claim_of(epsilon, delta), Plan.checked(alpha, samples, rng)
    one_of("aim", aim, ("epsilon", "delta"))
    given = None if event is None else as_event(event)
    experiment, proposer = _experiment(subject, neighbours)
    search_seeds = SeedStream(plan.seed, SeedUse.SEARCH)
    planning = np.random.default_rng(search_seeds.next())
    first_recipe = next(proposer.recipes(copy.deepcopy(planning)), None)
    if first_recipe is None:
        raise ValueError(f"the relation {experiment.relation} proposes no pairs")
    witnesses = dict(_still_legal(experiment.relation, stored))

    with open_runner(
        experiment, first_recipe, plan.samples, workers, executor, timeout, progress
    ) as runner:
        this = _Audit(experiment, runner, claim, plan, float_bits)
        tester = Tester(claim, plan.alpha, runner, given)
        if count := tester.test_stored(list(witnesses), SeedStream(plan.seed, SeedUse.STORED)):
            origin = witnesses[Proposal(count.recipe, (count.hypothesis,), Purpose.STORED)]
            return this.result(count, _STORED_EVENT, place=origin.place)
        racer = Racer(runner, search_seeds, proposer, given, float_bits)
        target = DeltaAim(claim.epsilon, claim.slack) if aim == "delta" else claim
        strategy = (FirstRefutation if stop_early else BestBound)(racer, target, planning)
        count = tester.test_search(strategy, SeedStream(plan.seed, SeedUse.TEST), stop_early)

    events = "the given event" if given else ACTION_EVENTS if all(count.observed) else _OTHER_EVENTS
    index = proposer.place(count.recipe)
    place = None if index is None else (index, count.hypothesis.swapped)
    return this.result(count, events, len(racer.tried), place)


def retest(
    subject: Any,
    neighbours: Neighbours,
    witness: Witness,
    epsilon: float,
    *,
    delta: float = 0.0,
    alpha: float = 0.05,
    samples: int = 1_000_000,
    stop_early: bool = False,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> AuditResult:
    """Count a witness on fresh runs, from a seed stream that no search draws from."""
    claim, plan = claim_of(epsilon, delta), Plan.checked(alpha, samples, rng)
    experiment, _ = _experiment(subject, neighbours)
    proposal = _proposal(experiment.relation, witness)
    with open_runner(
        experiment, proposal.recipe, plan.samples, workers, executor, timeout, progress
    ) as runner:
        seeds = SeedStream(plan.seed, SeedUse.REPLAY)
        count = Tester(claim, plan.alpha, runner).test_last(proposal, seeds, stop_early)
        runner.require_some_output()
    parts = (part for feature in witness.event.features for part in feature.parts)
    float_bits = any(part.aspect == "grain" for part in parts)
    this = _Audit(experiment, runner, claim, plan, float_bits)
    return this.result(count, _STORED_EVENT, place=witness.place)


def _experiment(subject: Any, neighbours: Neighbours) -> tuple[Experiment, Proposer[Any]]:
    relation = relation_of(neighbours)
    proposer: Proposer[Any] = relation.proposer()
    if not isinstance(subject, Factory):
        check_subject(subject)  # before any worker starts
    return Experiment(subject, relation, proposer.build, mechanism_of), proposer


def _proposal(relation: Relation, witness: Witness) -> Proposal:
    if not isinstance(witness, Witness):
        raise TypeError(f"a stored witness must be a Witness, got {type(witness).__name__}")
    relation.check(witness.first, witness.second)
    recipe = GivenPair.of((witness.first, witness.second))
    return Proposal(recipe, (Hypothesis(witness.event, swapped=False),), Purpose.STORED)


def _still_legal(
    relation: Relation, stored: Witness | Sequence[Witness] | None
) -> Iterator[tuple[Proposal, Witness]]:
    for witness in stored if isinstance(stored, Sequence) else filter(None, [stored]):
        with suppress(ValueError):
            yield _proposal(relation, witness), witness


@dataclass(frozen=True)
class _Audit:
    """What a result is made of, besides its count."""

    experiment: Experiment
    runner: Runner
    claim: PureDP
    plan: Plan
    float_bits: bool

    def result(
        self, count: Count, events: str, pairs: int = 0, place: tuple[int, bool] | None = None
    ) -> AuditResult:
        """With no `pairs` searched, the witness is a stored one."""
        experiment, runner, relation = self.experiment, self.runner, self.experiment.relation
        first, second = experiment.inputs(count.recipe)[:: -1 if count.hypothesis.swapped else 1]
        actions, exact = action_counts(*count.observed), None
        # The exact figure is a pure epsilon, and would not compare with any other bound.
        if actions is not None and not self.claim.slack:
            exact = exact_epsilon_if_known(experiment.subject, first, second)
        words = relation.words(first, second)
        return AuditResult(
            violated=count.refutes,
            epsilon_lower=count.bound,
            samples=runner.spent,
            witness=Witness(first, second, count.hypothesis.event, words, place),
            subject=name_of(experiment.source),
            relation=str(relation),
            holds_user_data=relation.holds_user_data,
            epsilon=self.claim.epsilon,
            delta=self.claim.slack,
            alpha=self.plan.alpha,
            seed=self.plan.seed,
            counts=count.counts,
            count_alpha=count.alpha,
            spread=count.spread,
            search=SearchSummary(max(pairs, 1), runner.spent - count.counts.runs, events),
            stopped_early=runner.left > 0,
            from_stored=not pairs,
            float_bits=self.float_bits,
            exceptions=dict(runner.failures.counts),
            exact_epsilon=exact,
            actions=actions,
        )
