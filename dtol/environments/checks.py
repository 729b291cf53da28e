"""Checking an environment and a horizon at the boundary."""

from dtol.environments.matrices import Replay
from dtol.limits import MAX_HORIZON
from dtol.protocols import Environment, as_count, as_unit_array


def checked_horizon(environment: Environment | Replay, horizon: int | None) -> int:
    """The number of rounds to run on a valid `environment`: by default, all of a replayed one."""
    if isinstance(environment, Replay):
        n_rows = len(environment.losses)
        rounds = n_rows if horizon is None else as_count("horizon", horizon, MAX_HORIZON)
        if rounds > n_rows:
            raise ValueError(
                f"horizon is {rounds:,}, but the replayed matrix has only {n_rows:,} rounds"
            )
        return rounds
    if not (hasattr(environment, "means") and callable(getattr(environment, "draw", None))):
        raise TypeError(
            "environment must have means and draw(size, rng), as Bernoulli(means) has, or be "
            f"Replay(losses); got a {type(environment).__name__}"
        )
    as_unit_array("means", environment.means, ("action",))
    return as_count("horizon", horizon, MAX_HORIZON)
