"""The learner never writes to the losses or actions that it is handed."""

import numpy as np

from dpaudit.testing.checks.trial import Trial

_N_REPLICAS = 16


def inputs_untouched(trial: Trial) -> None:
    __tracebackhide__ = True
    learner, rng = trial.learner, trial.rng(1)
    losses = trial.random_losses(_N_REPLICAS)
    handed = losses.copy()
    state = learner.init(_N_REPLICAS, trial.n_actions, trial.horizon, rng)
    for t in range(trial.horizon):
        actions = np.array(learner.act(state, t, rng))
        handed_actions = actions.copy()
        state = learner.update(state, t, handed_actions, handed[t], rng)
        if (handed_actions != actions).any():
            raise AssertionError(
                f"In round {t} the learner wrote to the actions. They are the caller's record of "
                "what was played: copy them first."
            )
        # Earlier rounds too: a learner may keep an array as its state, and add to it later.
        altered = np.flatnonzero((handed != losses).any(axis=(1, 2)))
        if altered.size:
            raise AssertionError(
                f"In round {t} the learner wrote to the losses of round {altered[0]}. "
                "They belong to the caller, and are read-only in a real run: copy them first."
            )
