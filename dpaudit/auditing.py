"""The one entry to an audit: count a little, look inside, count, result."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dpaudit.claims import Claim, PureDP, claim_of
from dpaudit.concluding import AuditSetting, with_calculation, with_doubts
from dpaudit.core.alpha import Purpose
from dpaudit.core.counting import Count
from dpaudit.core.protocols import Hypothesis, Neighbours, Proposal
from dpaudit.core.seeds import SeedStream, SeedUse
from dpaudit.core.tester import Tester
from dpaudit.errors import SubjectError
from dpaudit.events.event import Event
from dpaudit.events.given import as_event
from dpaudit.looks import Looks
from dpaudit.neighbours.custom import GivenPair, relation_of
from dpaudit.neighbours.relation import Relation, one_of
from dpaudit.online.mechanisms import ACTION_EVENTS, check_subject, mechanism_of
from dpaudit.online.reaction import blind_advice
from dpaudit.report.withholding import withholding_data
from dpaudit.results import AuditResult, Proof, Witness
from dpaudit.running.experiment import Experiment
from dpaudit.running.plan import Plan, Seed, root_seed
from dpaudit.running.probes import InspectNoise, Noise
from dpaudit.running.runner import Progress, open_runner
from dpaudit.search.goal import DeltaAim
from dpaudit.search.proposals import proposer_of
from dpaudit.search.proposals.listed import index_of
from dpaudit.search.proposals.proposer import Proposer
from dpaudit.search.racing import Racer
from dpaudit.search.strategies import BestBound, FirstRefutation, Lead, Strategy
from dpaudit.storage.witnesses import is_same_witness
from dpaudit.subjects.forms import Factory

Aim = Literal["epsilon", "delta"]
_ARITHMETIC_SHARE, _ARITHMETIC_RUNS = 0.2, 2_000
"""The arithmetic's test gets this share of the last count's runs, or up to half if that is few."""
_INSPECTED_RUNS = 16
_OPENING_RUNS, _OPENING_BATCHED_RUNS = 2_000, 10_000
"""With `stop_early`, the search first gets so many runs, which cost about as much as a look."""
_OPENING_BUDGET = 70_000
"""It plans as if the audit had only these, or it would begin long counts that a look can spare."""
_AGREEING_RUNS = 5_000
"""After a proof, a search and its count get so many. They run as the user's code does: on floats,
with NumPy's samplers, in large batches, one call after another."""
_WITNESS_RUNS = 500
"""After a calculated violation, its witness is counted on so many, for a first ratio table."""
_OTHER_EVENTS = "values, ranges, coordinates, their sums and differences, conjunctions and scores"
_DISCLOSED = (
    "An output holds the generator that made its noise. Whoever has it can replay that noise and "
    "take it off, which no event shows, so there is no verdict. Return the output without it."
)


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
    trace: bool | None = None,
    event: Any = None,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    timeout: float | None = None,
    stored: Witness | Sequence[Witness] | None = None,
    float_bits: bool | None = None,
    ignores_data: bool = False,
    aim: Aim = "epsilon",
    progress: Progress | None = None,
) -> AuditResult:
    """Test the claim that `subject` is differentially private.

    The audit looks inside the code, to prove the claim or to calculate a violation. It also
    searches for two neighbouring inputs and an event that tells them apart, and counts that event
    on fresh runs. If runs are independent, a subject that meets its claim is accused with
    probability at most `alpha`. Finding no violation does not prove privacy.

    Args:
        subject: A learner, a function `f(x, rng)` or `f(x)`, `batched(f)`, or a `factory` of one.
        neighbours: What may differ between two inputs.
        epsilon: The claim, with `delta`.
        claim: In their place, a `GaussianDP`, `ZCDP`, `RenyiDP` or `PrivacyProfile`.
        samples: The most runs of the subject, search included.
        seconds: Give the verdict so far after about this long, if runs are still left. A call
            that lasts this long, and 10 seconds at least, is taken to hang.
        stop_early: Stop at a refutation or a proof, and not when the runs are spent.
        trace: False only counts. True looks inside before any count, and always fills
            `result.ledger`.
        event: A function of one output, or a set of outputs, to count instead of learned events.
            The audit then looks inside only to name the line of a violation.
        rng: A seed or a generator. With None, `result.seed` tells how to repeat the audit.
        workers: How many local processes run the subject.
        executor: Runs the subject instead of local processes.
        timeout: Seconds after which a chunk of runs is taken to hang, and a look inside ends.
        stored: Witnesses of earlier audits, tried first.
        float_bits: Whether to test the low-order bits of floats, once the algorithm has passed.
            By default they are tested if the noise comes from no named sampler.
        ignores_data: Says that the outputs are not meant to depend on the input, so that finding
            no such dependence is a pass, and not inconclusive.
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
    experiment, proposer = _experiment(subject, neighbours, plan)
    witnesses = still_legal(experiment.relation, stored)
    search_seeds = SeedStream(plan.seed, SeedUse.SEARCH)
    planning = np.random.default_rng(copy.copy(search_seeds).next())
    first_recipe = next(proposer.recipes(planning), None)
    if first_recipe is None:
        raise ValueError(f"the relation {experiment.relation} proposes no pairs")
    if not (trace is None or isinstance(trace, bool | np.bool_)):
        raise TypeError(f"trace must be None, True or False, got {trace!r}")
    looks_inside = given is None if trace is None else trace
    # The algorithm comes first, so that a fault of the arithmetic never hides one of its own.
    of_bits = [witness for witness in witnesses if witness.event.reads_bits]
    calculated = [witness for witness in witnesses if witness.calculated and looks_inside]
    counted = [witness for witness in witnesses if witness not in of_bits + calculated]

    with (
        withholding_data(neighbours),
        open_runner(
            experiment, first_recipe, plan.limits, workers, executor, timeout, progress
        ) as runner,
    ):
        setting = AuditSetting(experiment, runner, claim, plan, bool(ignores_data))
        looks = _looks(setting, executor, timeout)
        this = _Audit(setting, proposer, given, search_seeds, float_bits, looks)
        result = this.of_stored(counted)
        with this.searching(target) as search:
            if not result and looks_inside and not (trace or calculated):
                result = this.of_opening(search)
            if not result and looks_inside:
                result = this.of_look(search, calculated, counted, traces=bool(trace))
            result = result or this.of_count(search)
        if not result.violated:
            result = this.of_arithmetic(result, target, of_bits)
        return looks.with_cause(result) if trace is None or trace else result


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
    trace: bool | None = False,
    ignores_data: bool = False,
    rng: Seed = None,
    workers: int = 1,
    executor: Executor | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> AuditResult:
    """Count a witness on fresh runs, from a seed stream that no search draws from.

    With `trace` None, a calculated witness is calculated anew, and a violation names its line.
    With True, a proof is tried as well.
    """
    claim = claim_of(epsilon, delta, claim)
    plan = Plan.checked(alpha, samples, rng, stop_early, seconds)
    experiment, proposer = _experiment(subject, neighbours, plan)
    _check(experiment.relation, witness)
    recipe = _proposal(witness).recipe
    with (
        withholding_data(neighbours),
        open_runner(
            experiment, recipe, plan.limits, workers, executor, timeout, progress
        ) as runner,
    ):
        setting = AuditSetting(experiment, runner, claim, plan, ignores_data)
        looks = _looks(setting, executor, timeout)
        search_seeds = SeedStream(plan.seed, SeedUse.SEARCH)
        this = _Audit(setting, proposer, None, search_seeds, False, looks)
        if trace is False:
            return this.of_replay(witness)
        proof = looks.look([witness], traces=False, stops_early=True).proof if trace else None
        if witness.calculated and not trace:
            proof = looks.recalculated(witness)
        if proof and proof.violated:
            return looks.with_cause(this.of_calculation(proof, [witness]))
        with runner.holding_back(looks.share_for_a_cause(proof, None)):
            result = this.of_replay(witness)
        return looks.with_cause(replace(result, proof=proof))


class _Search(NamedTuple):
    racer: Racer
    strategy: Strategy


class _Audit:
    """One audit under way: the only holder of its tester."""

    def __init__(
        self,
        setting: AuditSetting,
        proposer: Proposer[Any],
        given: Event | None,
        search_seeds: SeedStream,
        float_bits: bool | None,
        looks: Looks,
    ) -> None:
        self._looks, self._runner = looks, setting.runner
        self._stops_early = setting.plan.limits.stop_early
        self._setting, self._proposer, self._given = setting, proposer, given
        self._plan, self._relation = setting.plan, setting.experiment.relation
        self._tester = Tester(setting.claim, setting.plan.alpha, setting.runner, given)
        self._search_seeds, self._float_bits = search_seeds, float_bits
        self._test_seeds = SeedStream(self._plan.seed, SeedUse.TEST)
        self._stored_seeds = SeedStream(self._plan.seed, SeedUse.STORED)
        self._noise = Noise()
        self._awaiting_bits: list[Hashable] = []
        """The pair of the algorithm's last count, if that kept runs for the arithmetic."""

    def of_stored(self, witnesses: Sequence[Witness]) -> AuditResult | None:
        """The result, if a stored witness still refutes the claim."""
        seeds = self._stored_seeds
        padded = {self._at_full_size(witness): witness for witness in witnesses}
        if not (count := self._tester.test_stored(list(padded), seeds)):
            return None
        witness = padded[Proposal(count.recipe, (count.hypothesis,), Purpose.STORED)]
        if not self._relation.is_full_size(witness.first, witness.second):
            count = self._tester.test_stored([_proposal(witness)], seeds) or count
        return self._setting.result(count, place=witness.place)

    @contextmanager
    def searching(
        self, target: Claim, leading: Sequence[Hashable] = (), reads_bits: bool = False
    ) -> Iterator[_Search]:
        """A search that aims at `target`, and tries the `leading` recipes first."""
        seeds = self._search_seeds
        planning = np.random.default_rng(seeds.next())
        racer = Racer(self._runner, seeds, self._proposer, self._given, reads_bits)
        strategy = (FirstRefutation if self._stops_early else BestBound)(
            racer, target, planning, partial(blind_advice, self._relation), map(Lead, leading)
        )
        try:
            yield _Search(racer, strategy)
        except KeyboardInterrupt as interrupt:
            # A command prints this. The search was cut anywhere, so there may be nothing to show.
            with suppress(Exception):
                if strongest := strategy.strongest():
                    unfinished = self._setting.unfinished(strongest, len(racer.tried))
                    vars(interrupt)["result"] = unfinished
            raise

    def of_opening(self, search: _Search) -> AuditResult | None:
        """The result, if a leak is so gross that the first few runs end the audit."""
        runs = _OPENING_BATCHED_RUNS if self._runner.is_batched else _OPENING_RUNS
        opening = partial(search.strategy.opening, runs=runs)
        with self._spending_at_most(_OPENING_BUDGET):
            count = self._tester.test_opening(opening, self._test_seeds)
        return self._result(count, search) if count else None

    def of_look(
        self,
        search: _Search,
        calculated: Sequence[Witness],
        counted: Sequence[Witness],
        traces: bool,
    ) -> AuditResult:
        """The result of a look inside, from these stored witnesses, and of the count after it."""
        stored, strongest = [*calculated, *counted], search.strategy.strongest()
        starts = stored + ([self._setting.witness(strongest)] if strongest else [])
        proof, ledger, leads, *_ = self._looks.look(
            starts, traces=traces, stops_early=self._stops_early
        )
        self._setting = replace(self._setting, proof=proof, ledger=ledger)
        if proof.violated and self._stops_early:
            return self.of_calculation(proof, stored)
        if (
            not proof.violated
            and proof.status != "proved"
            and (result := self.of_stored(calculated))
        ):
            return result
        search.strategy.lead(leads)
        if proof.status == "proved" and self._stops_early:
            with self._spending_at_most(_AGREEING_RUNS):
                result = self.of_count(search)
            return replace(result, stopped_early=self._runner.left > 0)
        with self._runner.holding_back(self._looks.share_for_a_cause(proof, ledger)):
            result = self.of_count(search, is_last=proof.violated)
        return with_calculation(result, proof)

    def of_calculation(self, proof: Proof, stored: Sequence[Witness]) -> AuditResult:
        """The result of a calculated violation that ends the audit."""
        witness = proof.witness
        assert witness is not None
        with self._spending_at_most(_WITNESS_RUNS):
            count = self._tester.test_last(_proposal(witness), self._test_seeds, stop_early=False)
        is_stored = any(is_same_witness(witness, one) for one in stored)
        setting = replace(self._setting, proof=proof)
        result = setting.result(count, "the calculated event", int(not is_stored), witness.place)
        return with_calculation(result, proof, is_counted=True)

    def of_count(self, search: _Search, is_last: bool = False) -> AuditResult:
        """The result of the rest of the search. Unless it `is_last`, the arithmetic may be next."""
        to_keep = (lambda recipe: 0.0) if is_last or self._given else self._for_arithmetic
        strategy = search.strategy
        count = self._tester.test_search(strategy, self._test_seeds, self._stops_early, to_keep)
        result = self._result(count, search)
        return with_doubts(result, count, strategy.blind_advice, search.racer.untouched)

    def _result(self, count: Count, search: _Search) -> AuditResult:
        events = ACTION_EVENTS if all(count.observed) else _OTHER_EVENTS
        events = "the given event" if self._given else events
        index = index_of(count.recipe)
        place = None if index is None else (index, count.hypothesis.swapped)
        return self._setting.result(count, events, len(search.racer.tried), place)

    def _spending_at_most(self, runs: int) -> AbstractContextManager[None]:
        return self._runner.holding_back(max(0.0, 1 - runs / max(self._runner.affordable, 1)))

    def of_arithmetic(
        self, algorithm: AuditResult, target: Claim, witnesses: Sequence[Witness]
    ) -> AuditResult:
        """The whole audit's result, given that the algorithm's own test found no violation."""
        result = algorithm
        if leading := self._awaiting_bits:
            if not (bits := self.of_stored(witnesses)):
                with self.searching(target, leading, reads_bits=True) as search:
                    bits = self.of_count(search, is_last=True)
            if bits.violated:
                own_test = algorithm.bound if bits.fault == "arithmetic" else None
                return replace(bits, float_bits=True, algorithm_bound=own_test)
            spent = ("samples", "exceptions", "stopped_early", "out_of_time")
            result = replace(result, float_bits=True, **{key: vars(bits)[key] for key in spent})
        if self._noise.is_disclosed:
            raise SubjectError(_DISCLOSED)
        return result

    def _for_arithmetic(self, recipe: Hashable) -> float:
        """The share of the runs left that the arithmetic's test needs, on seeing this pair run."""
        runner = self._runner
        size = max(3, min(_INSPECTED_RUNS, runner.affordable // 100, runner.chunk))
        if runner.left > 12 * size:
            (self._noise,) = runner.run([InspectNoise(recipe, size)])
            runner.charge(self._noise.runs)
        if not (self._noise.is_own if self._float_bits is None else self._float_bits):
            return 0.0
        self._awaiting_bits = [recipe]
        return max(_ARITHMETIC_SHARE, min(_ARITHMETIC_RUNS / max(runner.affordable, 1), 0.5))

    def of_replay(self, witness: Witness) -> AuditResult:
        """The result of counting a witness. A short one must first refute at full size."""
        seeds, proposal = SeedStream(self._plan.seed, SeedUse.REPLAY), _proposal(witness)
        if not self._relation.is_full_size(witness.first, witness.second):
            padded = self._at_full_size(witness)
            if not self._tester.test_stored([padded], seeds):
                # Its event may mean something else on the full input, where a search must decide.
                if self._tester.would_refute(proposal, seeds):
                    reads_bits = witness.event.reads_bits
                    with self.searching(self._setting.claim, (), reads_bits) as search:
                        return self.of_count(search, is_last=True)
                proposal = padded
        count = self._tester.test_last(proposal, seeds, self._stops_early)
        return self._setting.result(count, place=witness.place)

    def _at_full_size(self, witness: Witness) -> Proposal:
        pair = self._relation.at_full_size(witness.first, witness.second)
        return _proposal(Witness(*pair, witness.event))


def _looks(setting: AuditSetting, executor: Executor | None, timeout: float | None) -> Looks:
    # Like a search, it gets a seed from which no test's can be found.
    seed = root_seed(SeedStream(setting.plan.seed, SeedUse.SEARCH).next())
    question = setting.experiment, setting.runner, setting.claim
    return Looks(*question, seed, setting.ignores_data, executor is not None, timeout)


def _target(claim: Claim, aim: Aim) -> Claim:
    one_of("aim", aim, ("epsilon", "delta"))
    if aim == "epsilon":
        return claim
    if not isinstance(claim, PureDP):
        raise ValueError('aim="delta" needs a claim given by epsilon and delta')
    return DeltaAim(claim.epsilon, claim.slack)


def _experiment(
    subject: Any, neighbours: Neighbours, plan: Plan
) -> tuple[Experiment, Proposer[Any]]:
    relation = relation_of(neighbours)
    proposer = proposer_of(relation)
    if not isinstance(subject, Factory):
        check_subject(subject)  # before any worker starts
    return Experiment(
        subject, relation, proposer.build, mechanism_of, plan.limits.patience
    ), proposer


def _proposal(witness: Witness) -> Proposal:
    recipe = GivenPair.of((witness.first, witness.second))
    return Proposal(recipe, (Hypothesis(witness.event, swapped=False),), Purpose.STORED)


def _check(relation: Relation, witness: Witness) -> None:
    if not isinstance(witness, Witness):
        raise TypeError(f"a stored witness must be a Witness, got {type(witness).__name__}")
    relation.check(witness.first, witness.second)


def still_legal(relation: Relation, stored: Witness | Sequence[Witness] | None) -> list[Witness]:
    """The witnesses that today's relation allows."""
    legal = []
    for witness in stored if isinstance(stored, Sequence) else filter(None, [stored]):
        try:
            _check(relation, witness)
        except ValueError:
            continue
        legal.append(witness)
    return legal
