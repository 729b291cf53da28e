"""From a finished count to the result that a user reads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dpaudit.claims import Claim, PureDP
from dpaudit.core.bounds import Counts
from dpaudit.core.counting import Count
from dpaudit.core.measurement import Measurement
from dpaudit.core.protocols import Proposal
from dpaudit.errors import name_of
from dpaudit.online.actions import action_counts
from dpaudit.online.exact import checked_exact_epsilon
from dpaudit.results import AuditResult, SearchSummary, Witness
from dpaudit.running.experiment import Experiment
from dpaudit.running.plan import Plan
from dpaudit.running.raising import raising_words
from dpaudit.running.runner import Runner
from dpaudit.subjects.source import defining_files

if TYPE_CHECKING:
    from dpaudit.tracing.ledger import Ledger


@dataclass(frozen=True)
class AuditSetting:
    """What a result is made of, besides its count."""

    experiment: Experiment
    runner: Runner
    claim: Claim
    plan: Plan
    float_bits: bool
    ledger: Ledger | None = None

    def result(
        self,
        count: Count,
        events: str = "the stored event",
        pairs: int = 0,
        place: tuple[int, bool] | None = None,
    ) -> AuditResult:
        """With no `pairs` searched, the witness is a stored one."""
        experiment, runner, relation = self.experiment, self.runner, self.experiment.relation
        claim = self.claim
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
            law_mismatch=mismatch,
            code=defining_files(experiment.source),
            actions=actions,
            out_of_time=runner.left > 0 and self.plan.limits.seconds_left <= 0,
            guarantee=None if stated else claim,
            measurements=count.measurements,
            ledger=self.ledger,
        )

    def unfinished(self, strongest: Proposal, pairs: int) -> AuditResult:
        """What a search had found when it was interrupted. Its hits bound nothing."""
        hypothesis, alpha = strongest.hypotheses[0], self.plan.alpha
        nothing = (Measurement(Counts(), alpha),)
        count = Count(
            strongest.recipe,
            hypothesis,
            hypothesis.expected,
            alpha,
            1.0,
            0.0,
            False,
            nothing,
            ({}, {}),
            (None, None),
        )
        return self.result(count, "those of an unfinished search", pairs)
