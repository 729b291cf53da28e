"""A run depends on its seed and its losses alone: not on an earlier run, nor on one beside it."""

import numpy as np

from dpaudit.testing.checks.trial import Actions, Trial

_N_REPLICAS = 128


def same_seed(trial: Trial) -> None:
    __tracebackhide__ = True
    losses = trial.random_losses(_N_REPLICAS)
    t = _first_difference(trial.play(losses, trial.rng(1)), trial.play(losses, trial.rng(1)))
    if t is not None:
        raise AssertionError(
            f"Two runs with one seed differ from round {t}. The learner draws from something "
            "other than the rng that it is handed, or remembers its previous run."
        )


def no_shared_state(trial: Trial) -> None:
    __tracebackhide__ = True
    losses = trial.random_losses(_N_REPLICAS)
    alone = trial.play(losses, trial.rng(1))
    other_run = trial.rounds(trial.random_losses(_N_REPLICAS, stream=1), trial.rng(2))
    in_turns = zip(trial.rounds(losses, trial.rng(1)), other_run, strict=True)
    t = _first_difference(alone, np.stack([actions for actions, _ in in_turns]))
    if t is not None:
        raise AssertionError(
            f"A run changes from round {t} when a second run takes turns with it. Keep all that "
            "a run learns in the state that init returns, and none on the learner or its class."
        )


def _first_difference(one: Actions, other: Actions) -> int | None:
    """The first round in which two runs differ."""
    rounds = np.flatnonzero((one != other).any(axis=1))
    return int(rounds[0]) if rounds.size else None
