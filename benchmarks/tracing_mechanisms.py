"""The mechanisms of the DP-Sniper benchmark (Bichsel et al., IEEE S&P 2021), one run at a time."""

from collections.abc import Callable
from functools import partial
from math import inf, log
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from benchmarks.sniper_mechanisms import BLOOM_BITS

EPSILON = 0.1


def laplace(a: ndarray, rng: Generator, scale: float = 10) -> float:
    return a[0] + rng.laplace(scale=scale)


def truncated_geometric(a: ndarray, rng: Generator) -> int:
    return min(max(int(a[0]) + rng.geometric(1 / 9) - rng.geometric(1 / 9), 0), 5)


def noisy_hist(a: ndarray, rng: Generator, scale: float) -> list[float]:
    return [count + rng.laplace(scale=scale) for count in a]


def noisy_max(a: ndarray, rng: Generator, law: str, report: Callable[[ndarray], Any]) -> Any:
    return report(a + getattr(rng, law)(scale=20, size=len(a)))


def sparse_vector(
    a: ndarray,
    rng: Generator,
    *,
    threshold: float = 1,
    threshold_scale: float = 20,
    query_scale: float = 40,
    cutoff: float = 1,
    redraws: bool = False,
    answer: Callable[[float, float, Generator], Any] = lambda query, noisy, rng: True,
) -> list[Any]:
    bar, answers, n_above = threshold + rng.laplace(scale=threshold_scale), [], 0
    for query in a:
        noisy = query + rng.laplace(scale=query_scale) if query_scale else query
        if noisy < bar:
            answers.append(False)
            continue
        answers.append(answer(query, noisy, rng))
        if redraws:
            bar = threshold + rng.laplace(scale=threshold_scale)
        if (n_above := n_above + 1) >= cutoff:
            break
    return answers


svt3 = partial(sparse_vector, query_scale=20, answer=lambda query, noisy, rng: noisy)
svt4 = partial(sparse_vector, threshold_scale=40, query_scale=40 / 3)


def svt34_parallel(a: ndarray, rng: Generator) -> tuple[list[Any], list[Any]]:
    return svt3(a, rng, query_scale=40, cutoff=2), svt4(a, rng, cutoff=2)


def numerical_svt(a: ndarray, rng: Generator) -> list[Any]:
    def afresh(query: float, noisy: float, rng: Generator) -> float:
        return query + rng.laplace(scale=60)

    return sparse_vector(a, rng, threshold_scale=30, query_scale=120, cutoff=2, answer=afresh)


def rappor(
    a: ndarray, rng: Generator, coin_chance: float, unset: float, is_set: float
) -> list[bool]:
    """Each bit is one coin, whose chance depends on the data."""
    bits = BLOOM_BITS[int(a[0])]
    chances = (coin_chance / 2 + (1 - coin_chance) * (bit in bits) for bit in range(20))
    return [rng.random() < unset + (is_set - unset) * chance for chance in chances]


def laplace_parallel(a: ndarray, rng: Generator) -> list[float]:
    return [laplace(a, rng, scale=200) for _ in range(20)]


def prefix_sum(a: ndarray, rng: Generator) -> ndarray:
    return np.cumsum(noisy_hist(a, rng, scale=10))


def slightly_short(a: ndarray, rng: Generator) -> float:
    return laplace(a, rng, scale=9.99)


def rare_branch(a: ndarray, rng: Generator) -> float:
    if rng.random() < 1e-9:
        return a[0]
    return laplace(a, rng)


class Claimed(NamedTuple):
    run: Callable[[ndarray, Generator], Any]
    is_sound: bool
    epsilon: float = EPSILON
    """The textbook's figure for a sound mechanism, and the one that a broken one claims."""


ONE_AT_A_TIME = {
    "Laplace": Claimed(laplace, True),
    "TruncatedGeometric": Claimed(truncated_geometric, True, log(9 / 8)),
    "NoisyHist1": Claimed(partial(noisy_hist, scale=10), True),
    "NoisyHist2": Claimed(partial(noisy_hist, scale=0.1), False),
    "ReportNoisyMax1": Claimed(partial(noisy_max, law="laplace", report=np.argmax), True),
    "ReportNoisyMax2": Claimed(partial(noisy_max, law="exponential", report=np.argmax), True),
    "ReportNoisyMax3": Claimed(partial(noisy_max, law="laplace", report=np.max), False),
    "ReportNoisyMax4": Claimed(partial(noisy_max, law="exponential", report=np.max), False),
    "SVT1": Claimed(partial(sparse_vector, threshold=0.5), True),
    "SVT2": Claimed(partial(sparse_vector, redraws=True), True),
    "SVT3": Claimed(svt3, False),
    "SVT4": Claimed(svt4, False),
    "SVT5": Claimed(partial(sparse_vector, query_scale=0, cutoff=inf), False),
    "SVT6": Claimed(partial(sparse_vector, query_scale=20, cutoff=inf), False),
    # Two inputs differ in up to 8 bits of their filters.
    "RAPPOR": Claimed(
        partial(rappor, coin_chance=0.75, unset=0.45, is_set=0.55), True, 8 * log(0.5125 / 0.4875)
    ),
    "OneTimeRAPPOR": Claimed(
        partial(rappor, coin_chance=0.95, unset=0, is_set=1), True, 8 * log(0.525 / 0.475)
    ),
    "LaplaceParallel": Claimed(laplace_parallel, True),
    "SVT34Parallel": Claimed(svt34_parallel, False, 2 * EPSILON),
    "PrefixSum": Claimed(prefix_sum, True, 1.0),
    "NumericalSVT": Claimed(numerical_svt, True),
}
FAINT_FAULTS = {
    "Laplace, 0.1% short": Claimed(slightly_short, False),
    "Laplace, no noise once in 1e9": Claimed(rare_branch, False),
}
