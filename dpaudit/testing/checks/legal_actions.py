"""`act` returns one integer from 0 to n_actions - 1 for each replica."""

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
