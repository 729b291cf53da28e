"""Of a wide output, the parts that differ between the inputs are the ones learned from."""

from dataclasses import dataclass

import numpy as np
import pytest

import dpaudit

ROUNDS = 3000
LOSSES = np.zeros((2, ROUNDS, 2))
LOSSES[1, 0, 0] = 1


def actions(losses, late, rng=None):
    played = np.arange(ROUNDS) % 2 if rng is None else rng.integers(2, size=ROUNDS)
    played[late] = losses[0, 0]
    return played


@dataclass(frozen=True)
class Tells:
    """Takes turns, but for one round in which it plays the first loss."""

    late: int

    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros(n_replicas, dtype=int)

    def act(self, state, t, rng):
        return state if t == self.late else np.full(len(state), t % 2)

    def update(self, state, t, actions, losses, rng):
        return state + int(np.ravel(losses)[0])


SUBJECTS = {
    "array": lambda late: lambda x, rng: actions(x, late),
    "noisy array": lambda late: lambda x, rng: actions(x, late, rng),
    "list in a dict": lambda late: lambda x, rng: {"played": actions(x, late).tolist()},
    "text": lambda late: lambda x, rng: "".join(np.array(["a", "b"])[actions(x, late, rng)]),
    "learner": Tells,
}


@pytest.mark.parametrize(
    ("name", "late"), list(zip(SUBJECTS, [1777, 2998, 901, 2500, 2222], strict=True))
)
def test_one_late_round_of_thousands_is_found(name, late):
    pair = dpaudit.Pairs([tuple(LOSSES)])
    result = dpaudit.audit(SUBJECTS[name](late), pair, 1.0, samples=500, stop_early=True, rng=0)
    assert result.violated
    assert str(late) in str(result.witness.event)
