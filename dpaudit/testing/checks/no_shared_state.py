"""A run is not disturbed by another run of the same learner."""

import numpy as np

from dpaudit.testing.checks.trial import Trial, first_difference

_N_REPLICAS = 128


def no_shared_state(trial: Trial) -> None:
    __tracebackhide__ = True
    losses = trial.random_losses(_N_REPLICAS)
    alone = trial.play(losses, trial.rng(1))
    other_run = trial.rounds(trial.random_losses(_N_REPLICAS, stream=1), trial.rng(2))
    in_turns = zip(trial.rounds(losses, trial.rng(1)), other_run, strict=True)
    t = first_difference(alone, np.stack([actions for actions, _ in in_turns]))
    if t is not None:
        raise AssertionError(
            f"A run changes from round {t} when a second run takes turns with it. Keep all that "
            "a run learns in the state that init returns, and none on the learner or its class."
        )
