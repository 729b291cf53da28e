"""The learner returns one legal action for each replica, and leaves alone what it is handed."""

import numpy as np

from dpaudit.testing.checks.trial import Actions, Trial


def legal_actions(trial: Trial) -> None:
    __tracebackhide__ = True
    # As many replicas as actions hides a wrong axis, and one replica invites a squeeze.
    for n_replicas in (trial.n_actions + 61, 1):
        mixed = trial.random_losses(n_replicas)
        instances = {
            "random losses": mixed,
            "losses that are all 0": np.zeros_like(mixed),
            "losses that are all 1": np.ones_like(mixed),
        }
        for instance, losses in instances.items():
            for t, actions in enumerate(trial.rounds(losses, trial.rng(1))):
                if fault := _fault(actions, n_replicas, trial.n_actions):
                    raise AssertionError(f"In round {t}, on {instance}, act returned {fault}.")


def _fault(actions: Actions, n_replicas: int, n_actions: int) -> str | None:
    if actions.shape != (n_replicas,):
        return f"shape {actions.shape}, where one action a replica has shape ({n_replicas},)"
    if not np.issubdtype(actions.dtype, np.integer):
        return f"values of type {actions.dtype}, where actions are integers"
    illegal = actions[(actions < 0) | (actions >= n_actions)]
    if illegal.size:
        return f"action {illegal[0]}, where the actions are 0 to {n_actions - 1}"
    return None


def inputs_untouched(trial: Trial) -> None:
    __tracebackhide__ = True
    learner, rng, n_replicas = trial.learner, trial.rng(1), 16
    losses = trial.random_losses(n_replicas)
    handed = losses.copy()
    state = learner.init(n_replicas, trial.n_actions, trial.horizon, rng)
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
