"""A learner from a River bandit policy."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpaudit.subjects.adapters.objects import ObjectLearner


@dataclass
class _Player:
    policy: Any
    arms: list[int]

    def choose(self) -> Any:
        return self.policy.pull(self.arms)

    def observe(self, action: int, losses: NDArray[np.float64]) -> None:
        self.policy.update(action, 1.0 - float(losses[action]))


def from_river(policy: Any) -> ObjectLearner:
    """A learner that plays an untrained clone of a `river.bandit` policy in every run.

    The arms are 0 to n_actions - 1. The policy sees the reward of the arm that it pulled and no
    other, and that reward is 1 - loss. Each clone gets a seed of its own, whatever the policy's.
    """
    is_policy = all(hasattr(policy, method) for method in ("clone", "pull", "update"))
    if isinstance(policy, type) or not is_policy:
        raise TypeError(
            f"from_river needs a policy such as river.bandit.Exp3(gamma=0.1), got {policy!r}"
        )
    if "context" in inspect.signature(policy.update).parameters:
        raise TypeError(
            f"{type(policy).__name__} needs a context, and a loss matrix holds none. "
            "Supply one yourself through dpaudit.from_object."
        )
    takes_seed = "seed" in inspect.signature(type(policy)).parameters

    def make(n_actions: int, seed: int) -> _Player:
        return _Player(policy.clone({"seed": seed} if takes_seed else {}), list(range(n_actions)))

    return ObjectLearner(make, _Player.choose, _Player.observe, type(policy).__name__)
