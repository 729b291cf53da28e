"""A batch is checked against a batch of one, however its draws are laid out."""

import math

import numpy as np
import pytest

from dpaudit import LossSequences, Records, Vectors, batched

LAYOUTS = [
    lambda rng, n, k, scale: rng.laplace(scale=scale, size=n * k).reshape(n, k),
    lambda rng, n, k, scale: rng.laplace(scale=scale, size=n * k).reshape(k, n).T,
    lambda rng, n, k, scale: np.array([rng.laplace(scale=scale, size=k) for _ in range(n)]),
]


@pytest.mark.parametrize("noise", LAYOUTS)
@pytest.mark.parametrize(
    ("gather", "slip", "epsilon"),
    [(np.mean, 0, 1), (np.sum, 0, math.inf), (np.mean, 0.01, math.inf)],
)
def test_a_function_is_checked(noise, gather, slip, epsilon, bound):
    @batched
    def subject(x, rng, size):
        return gather(np.tile(x, (size, 1)), axis=0) + noise(rng, size, 2, 1 - slip * (size > 1))

    value, reason = bound(subject, Vectors(2))
    assert value == pytest.approx(epsilon), reason


class Local:
    def __init__(self, noise, gather):
        self.noise, self.gather = noise, gather

    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions))

    def act(self, totals, t, rng):
        return totals.argmin(axis=1)

    def update(self, totals, t, actions, losses, rng):
        return totals + self.gather(losses, axis=0) + self.noise(rng, *totals.shape, 2.0)


@pytest.mark.parametrize("noise", LAYOUTS)
def test_a_sum_over_a_learners_replicas_is_seen(noise, bound):
    assert bound(Local(noise, np.mean), LossSequences(2, 3))[0] <= 1
    assert bound(Local(noise, np.sum), LossSequences(2, 3))[0] == math.inf


class OneRowForAll(Local):
    def init(self, n_replicas, n_actions, horizon, rng):
        return [np.zeros(n_actions)] * n_replicas

    def act(self, totals, t, rng):
        return np.array([row.argmin() for row in totals])

    def update(self, totals, t, actions, losses, rng):
        for row, own in zip(totals, losses, strict=True):
            row += own + rng.laplace(scale=3, size=len(row))
        return totals


class WithAHelper(Local):
    def make(self):
        """An adapter has such an attribute too."""


@pytest.mark.parametrize("learner", [OneRowForAll(None, None), WithAHelper(LAYOUTS[0], np.sum)])
def test_replicas_that_mix_are_seen(learner, bound):
    value, reason = bound(learner, LossSequences(3, 4))
    assert value == math.inf
    assert "in a batch" in reason


def pooling(x, rng, size):
    return np.tile((x + LAYOUTS[0](rng, size, 2, 1)).mean(axis=0), (size, 1))


def on_some_paths(x, rng, size):
    outputs, total = np.zeros(size), 0.0
    for i in np.flatnonzero(rng.random(size) < 0.9):
        total += x[0]
        outputs[i] = total + rng.laplace()
    return outputs


def never_reset(rows, rng, size):
    return np.cumsum([float(sum(rows))] * size) + rng.laplace(size=size)


@pytest.mark.parametrize(
    ("function", "relation"),
    [(pooling, Vectors(2)), (on_some_paths, Vectors(2)), (never_reset, Records([0, 1], 3))],
)
def test_no_path_or_input_speaks_for_all_batches(function, relation, bound):
    value, reason = bound(batched(function), relation)
    assert value == math.inf
    assert "in a batch" in reason
