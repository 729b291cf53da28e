"""Bugs in functions from the whole loss matrix to the actions, calibrated to epsilon = 1."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

import dpaudit

SCALE = 2.0


def _explore_then_commit(losses: ndarray, rng: Generator, opening: int) -> ndarray:
    half = len(losses) // 2
    actions = np.full(len(losses), opening)
    noise = rng.laplace(scale=SCALE, size=losses.shape[1])
    actions[half:] = (noise - losses[:half].sum(axis=0)).argmax()
    return actions


def cold_start(losses: ndarray, rng: Generator) -> ndarray:
    """Sound: plays action 0 for half the rounds, then their noisy leader."""
    return _explore_then_commit(losses, rng, opening=0)


def warm_start(losses: ndarray, rng: Generator) -> ndarray:
    """Broken: one run in 50 opens with the best action in hindsight. Twin: cold_start."""
    opening = int(losses.sum(axis=0).argmin()) if rng.random() < 0.02 else 0
    return _explore_then_commit(losses, rng, opening)


def _commit_to_finalist(losses: ndarray, rng: Generator, ranking: ndarray) -> ndarray:
    third = len(losses) // 3
    finalists = ranking[:, :-1]
    totals = losses[third : 2 * third].sum(axis=0)[finalists]
    winner = (rng.exponential(SCALE, size=totals.shape) - totals).argmax(axis=1)
    actions = np.zeros((len(ranking), len(losses)), dtype=np.int64)
    actions[:, 2 * third :] = np.take_along_axis(finalists, winner[:, None], axis=1)
    return actions


@dpaudit.batched
def private_shortlist(losses: ndarray, rng: Generator, size: int) -> ndarray:
    """Sound: the first third drops its noisy worst action, and the second picks among the rest.

    Each is one noisy selection, and no round enters both.
    """
    totals = losses[: len(losses) // 3].sum(axis=0)
    noisy = totals + rng.exponential(SCALE, size=(size, len(totals)))
    return _commit_to_finalist(losses, rng, noisy.argsort(axis=1))


@dpaudit.batched
def exact_shortlist(losses: ndarray, rng: Generator, size: int) -> ndarray:
    """Broken: the truly worst action is dropped, ties at random. Twin: private_shortlist."""
    totals = losses[: len(losses) // 3].sum(axis=0)
    untied = totals + 1e-9 * rng.random((size, len(totals)))
    return _commit_to_finalist(losses, rng, untied.argsort(axis=1))
