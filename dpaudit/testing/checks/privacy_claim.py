"""An audit finds no violation of the claimed epsilon."""

from unittest import SkipTest

from dpaudit.online.loss_sequences import LossSequences
from dpaudit.testing.checks.trial import Trial
from dpaudit.testing.privacy import assert_no_violation


def privacy_claim(trial: Trial) -> None:
    __tracebackhide__ = True
    epsilon = getattr(trial.learner, "epsilon", None) if trial.epsilon == "own" else trial.epsilon
    if epsilon is None:
        raise SkipTest("the learner makes no privacy claim")
    assert_no_violation(
        trial.learner,
        LossSequences(trial.n_actions, trial.horizon),
        epsilon,
        delta=trial.delta,
        samples=trial.samples,
        rng=trial.seed,
    )
