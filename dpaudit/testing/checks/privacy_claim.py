"""An audit finds no violation of the claim."""

from unittest import SkipTest

from dpaudit.claims import GaussianDP
from dpaudit.online.loss_sequences import LossSequences
from dpaudit.testing.checks.trial import Trial
from dpaudit.testing.privacy import assert_no_violation
from dtol.learners.tree import TreeAggregation


def privacy_claim(trial: Trial) -> None:
    __tracebackhide__ = True
    learner, claim = trial.learner, trial.claim
    epsilon = None if trial.epsilon == "own" else trial.epsilon
    if trial.epsilon == "own" and claim is None:
        epsilon = getattr(learner, "epsilon", None)
        # Another learner's mu may well be a mean.
        if isinstance(learner, TreeAggregation) and learner.mu is not None:
            claim = GaussianDP(learner.mu)
    if epsilon is None and claim is None:
        raise SkipTest("the learner makes no privacy claim")
    assert_no_violation(
        learner,
        LossSequences(trial.n_actions, trial.horizon),
        epsilon,
        delta=trial.delta,
        claim=claim,
        samples=trial.samples,
        rng=trial.seed,
    )
