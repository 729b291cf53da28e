"""Cheap subjects as users write them."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator


def laplace(x: float, rng: Generator, size: int | None = None) -> Any:
    return x + rng.laplace(size=size)


def noisy_argmin(x: ndarray, rng: Generator, size: int) -> ndarray:
    return (x + rng.laplace(size=(size, len(x)))).argmin(axis=1)


def noisy_histogram(x: ndarray, rng: Generator, size: int) -> ndarray:
    return x + rng.laplace(size=(size, len(x)))


def batched_learner(losses: ndarray, rng: Generator, size: int) -> ndarray:
    horizon, n_actions = losses.shape
    actions = np.empty((size, horizon), dtype=int)
    actions[:, 0] = rng.integers(n_actions, size=size)
    for start in (1, 3, 7):
        noise = rng.laplace(scale=2, size=(size, n_actions))
        leader = (noise - losses[start // 2 : start].sum(axis=0)).argmax(axis=1)
        actions[:, start : 2 * start + 1] = leader[:, None]
    return actions


def one_argmin(x: ndarray, rng: Generator) -> int:
    return int((x + rng.laplace(size=len(x))).argmin())


def one_histogram(x: ndarray, rng: Generator) -> ndarray:
    return x + rng.laplace(size=len(x))


def one_record(x: float, rng: Generator) -> dict[str, Any]:
    return {"count": x + rng.laplace(), "unit": "visits"}


def one_learner(losses: ndarray, rng: Generator) -> list[int]:
    totals = np.add.reduceat(losses[:7], [0, 1, 3])
    second, third, fourth = (rng.laplace(scale=2, size=totals.shape) - totals).argmax(1).tolist()
    return [int(rng.random() * losses.shape[1])] + [second] * 2 + [third] * 4 + [fourth] * 8
