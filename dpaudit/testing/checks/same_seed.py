"""The same seed and losses give the same run."""

from dpaudit.testing.checks.trial import Trial, first_difference

_N_REPLICAS = 128


def same_seed(trial: Trial) -> None:
    __tracebackhide__ = True
    losses = trial.random_losses(_N_REPLICAS)
    t = first_difference(trial.play(losses, trial.rng(1)), trial.play(losses, trial.rng(1)))
    if t is not None:
        raise AssertionError(
            f"Two runs with one seed differ from round {t}. The learner draws from something "
            "other than the rng that it is handed, or remembers its previous run."
        )
