"""The one entry to an audit."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpaudit import online
from dpaudit.arguments import Seed, checked_goal, root_seed
from dpaudit.bench import Bench
from dpaudit.confirmation import Bet, Confirmation, Exhibit, confirm, final_looks
from dpaudit.events.given import as_event
from dpaudit.events.goal import Aim, Goal
from dpaudit.neighbours.custom import GivenPair, space_of
from dpaudit.neighbours.loss_sequences import LossSequences
from dpaudit.neighbours.protocol import Neighbours
from dpaudit.procedure import BestBound, FirstRefutation
from dpaudit.results import AuditResult, SearchSummary, Witness
from dpaudit.sampling import Progress, Sampler, Stream
from dpaudit.subjects import Factory, name_of
from dpaudit.workers import open_workers

_ACTION_EVENTS = "single rounds, several rounds jointly, counts over a window, switches and scores"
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
    """
    goal, seed = checked_goal(epsilon, delta, alpha, samples, aim), root_seed(rng)
    given = None if event is None else as_event(event)
    bench = _bench(subject, neighbours)
    planning = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[Stream.PLANNING]))
    first_recipe = next(bench.space.recipes(copy.deepcopy(planning)), None)
    if first_recipe is None:
        raise ValueError(f"the relation {bench.space} proposes no pairs")
    witnesses = dict(_still_legal(bench, stored))

    with _sampler(bench, first_recipe, goal, seed, workers, executor, timeout, progress) as sampler:
        course = FirstRefutation if stop_early else BestBound
        procedure = course(sampler, goal, planning, given, float_bits)
        count = procedure.try_stored(list(witnesses))
        origin = witnesses[Exhibit(count.recipe, (count.bet,))] if count else None
        count = count or procedure.run()
    return _Outcome(sampler, goal, seed, count, origin, float_bits).result(
        pairs=procedure.pairs_tried, learned=given is None
    )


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
    goal, seed = checked_goal(epsilon, delta, alpha, samples), root_seed(rng)
    bench = _bench(subject, neighbours)
    exhibit = _exhibit(bench, witness)
    with _sampler(
        bench, exhibit.recipe, goal, seed, workers, executor, timeout, progress
    ) as sampler:
        looks = final_looks(sampler.left, goal.alpha, stop_early)
        count = confirm(sampler, exhibit, goal, looks, Stream.REPLAY)
        sampler.require_some_output()
    parts = (part for feature in witness.event.features for part in feature.parts)
    float_bits = any(part.aspect == "grain" for part in parts)
    return _Outcome(sampler, goal, seed, count, witness, float_bits).result(pairs=0, learned=False)


def _bench(subject: Any, neighbours: Neighbours) -> Bench:
    bench = Bench(subject, space_of(neighbours))
    if not isinstance(subject, Factory):
        _ = bench.subject  # refuses a malformed one before any worker starts
    return bench


@contextmanager
def _sampler(
    bench: Bench,
    first_recipe: Hashable,
    goal: Goal,
    seed: int,
    workers: int,
    executor: Executor | None,
    timeout: float | None,
    progress: Progress | None,
) -> Iterator[Sampler]:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (runs, samples), got {progress!r}")
    bench.inputs(first_recipe)
    with open_workers(
        bench, samples=goal.runs, workers=workers, executor=executor, timeout=timeout
    ) as pool:
        yield Sampler(bench, pool, first_recipe, goal.runs, seed, progress)


def _exhibit(bench: Bench, witness: Witness) -> Exhibit:
    if not isinstance(witness, Witness):
        raise TypeError(f"a stored witness must be a Witness, got {type(witness).__name__}")
    bench.space.check(witness.first, witness.second)
    return Exhibit(GivenPair.of((witness.first, witness.second)), (Bet(witness.event, False),))


def _still_legal(
    bench: Bench, stored: Witness | Sequence[Witness] | None
) -> Iterator[tuple[Exhibit, Witness]]:
    for witness in stored if isinstance(stored, Sequence) else filter(None, [stored]):
        with suppress(ValueError):
            yield _exhibit(bench, witness), witness


@dataclass(frozen=True)
class _Outcome:
    sampler: Sampler
    goal: Goal
    seed: int
    count: Confirmation
    stored: Witness | None
    float_bits: bool

    def result(self, pairs: int, learned: bool) -> AuditResult:
        sampler, goal, count = self.sampler, self.goal, self.count
        bench, relation = sampler.bench, sampler.bench.space.relation
        witness = self._witness()
        if not learned or self.stored:
            events = "the stored event" if self.stored else "the given event"
        else:
            events = _ACTION_EVENTS if count.actions else _OTHER_EVENTS
        return AuditResult(
            violated=count.refutes,
            epsilon_lower=count.epsilon_lower,
            samples=sampler.spent,
            witness=witness,
            subject=name_of(bench.source),
            relation=str(bench.space),
            holds_user_data=isinstance(relation, LossSequences) and relation.around is not None,
            epsilon=goal.epsilon,
            delta=goal.delta,
            alpha=goal.alpha,
            seed=self.seed,
            counts=count.counts,
            count_alpha=count.alpha,
            spread=count.spread,
            search=SearchSummary(max(pairs, 1), sampler.spent - count.counts.runs, events),
            stopped_early=sampler.left > 0,
            from_stored=self.stored is not None,
            float_bits=self.float_bits,
            exceptions=dict(sampler.failures.counts),
            exact_epsilon=self._exact(witness) if count.actions else None,
            actions=count.actions,
        )

    def _witness(self) -> Witness:
        bench, recipe, bet = self.sampler.bench, self.count.recipe, self.count.bet
        first, second = bench.inputs(recipe)[:: -1 if bet.swapped else 1]
        if self.stored:
            place = self.stored.place
        else:
            index = bench.space.place(recipe)
            place = None if index is None else (index, bet.swapped)
        return Witness(first, second, bet.event, bench.space.words(first, second), place)

    def _exact(self, witness: Witness) -> float | None:
        if self.goal.delta > 0:
            return None  # the exact figure is a pure epsilon, and would not compare
        return online.exact_epsilon_if_known(
            self.sampler.bench.subject, witness.first, witness.second
        )
