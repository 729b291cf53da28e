"""OpenDP's main measurements, each behind the transformations that turn a column into its input.

The claim is what the measurement's own privacy map says. An added row is a symmetric distance of 1.
A replaced row is one of 2, and then the domain states the size, which lets OpenDP add less noise.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import opendp.prelude as dp

import dpaudit
from benchmarks.libraries.cases import LABELS, Case, Columns, X

dp.enable_features("contrib")

Chain = Callable[[Any, float], Any]
"""From a domain and metric, and a noise scale, to a measurement."""
NUMBERS, NAMES = {"x": X}, {"label": LABELS}
CATEGORIES = [str(label) for label in LABELS]
CANDIDATES = [50.0, 60.0, 75.0, 90.0, 100.0]
PURE, CONCENTRATED = dp.max_divergence(), dp.zero_concentrated_divergence()
RHO = 0.5
THRESHOLD = 3
"""So low that delta is about 0.04. A delta as small as is usual would take millions of runs."""


def _case(columns: Columns, chain: Chain, samples: int = 6_000, loss: Any = 1.0) -> Case:
    def build(change, size):
        distance, size = (2, size) if change == "replace" else (1, None)
        atoms = dp.atom_domain(T=float, nan=True) if columns is NUMBERS else dp.atom_domain(T=str)
        space = dp.vector_domain(atoms, size=size), dp.symmetric_distance()
        scale = dp.binary_search(lambda s: _main_loss(chain(space, s), distance) <= loss, T=float)
        measurement = chain(space, scale)
        read = _numbers if columns is NUMBERS else _names
        return lambda table, rng: measurement(read(table)), _claim(measurement, distance)

    return Case(columns, build, samples)


def _numbers(table):
    return table.to_numpy()[:, 0].tolist()


def _names(table):
    return [f"{label:g}" for label in _numbers(table)]


def _main_loss(measurement, distance):
    loss = measurement.map(distance)
    return loss[0] if isinstance(loss, tuple) else loss


def _claim(measurement, distance):
    loss = measurement.map(distance)
    if isinstance(loss, tuple):
        return {"epsilon": loss[0], "delta": loss[1]}
    if measurement.output_measure == CONCENTRATED:
        return {"claim": dpaudit.ZCDP(loss)}
    return {"epsilon": loss}


def _clamped(space):
    return space >> dp.t.then_impute_constant(X[0]) >> dp.t.then_clamp(X)


def _resized(space):
    """The mean and the variance need a known size."""
    clamped = _clamped(space)
    return clamped if space[0].size else clamped >> dp.t.then_resize(size=6, constant=X[0])


def _counts(space, metric=dp.L1Distance[int]):
    return space >> dp.t.then_count_by_categories(CATEGORIES, MO=metric)


def _count(space, scale):
    return space >> dp.t.then_count() >> dp.m.then_geometric(scale)


def _sum(space, scale):
    return _clamped(space) >> dp.t.then_sum() >> dp.m.then_laplace(scale)


def _mean(space, scale):
    return _resized(space) >> dp.t.then_mean() >> dp.m.then_laplace(scale)


def _variance(space, scale):
    return _resized(space) >> dp.t.then_variance() >> dp.m.then_laplace(scale)


def _histogram(space, scale):
    return _counts(space) >> dp.m.then_laplace(scale)


def _gaussian_sum(space, scale):
    return _clamped(space) >> dp.t.then_sum() >> dp.m.then_gaussian(scale)


def _gaussian_histogram(space, scale):
    return _counts(space, dp.L2Distance[int]) >> dp.m.then_gaussian(scale)


def _laplace_threshold(space, scale):
    return space >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(scale, THRESHOLD)


def _quantile(space, scale, measure=PURE):
    return _clamped(space) >> dp.m.then_private_quantile(measure, CANDIDATES, 0.5, scale)


def _scores(space):
    return _clamped(space) >> dp.t.then_quantile_score_candidates(CANDIDATES, 0.5)


def _noisy_max(space, scale, measure=PURE):
    return _scores(space) >> dp.m.then_noisy_max(measure, scale, negate=True)


def _top_two(space, scale):
    return _scores(space) >> dp.m.then_noisy_top_k(PURE, 2, scale, negate=True)


def _canonical_noise(change, size):
    distance = 2 if change == "replace" else 1
    space = dp.vector_domain(dp.atom_domain(T=float, nan=True)), dp.symmetric_distance()
    total = _clamped(space) >> dp.t.then_sum()
    measurement = total >> dp.m.then_canonical_noise(total.map(distance), (1.0, 0.01))
    return lambda table, rng: measurement(_numbers(table)), _claim(measurement, distance)


def _randomized_response(change, size):
    """A local mechanism, so the table has one row. No row is answered as an unknown label is."""
    measurement = dp.m.make_randomized_response(CATEGORIES, 0.6)
    return lambda table, rng: measurement("".join(_names(table))), _claim(measurement, 1)


CASES = {
    "geometric, count": _case(NUMBERS, _count),
    "laplace, sum": _case(NUMBERS, _sum),
    "laplace, mean": _case(NUMBERS, _mean),
    "laplace, variance": _case(NUMBERS, _variance),
    "laplace, histogram": _case(NAMES, _histogram),
    "gaussian, sum": _case(NUMBERS, _gaussian_sum, loss=RHO),
    "gaussian, histogram": _case(NAMES, _gaussian_histogram, loss=RHO),
    "canonical_noise, sum": Case(NUMBERS, _canonical_noise, 6_000),
    "laplace_threshold": _case(NAMES, _laplace_threshold, 10_000),
    "private_quantile": _case(NUMBERS, _quantile),
    "noisy_max": _case(NUMBERS, _noisy_max),
    "noisy_max, zCDP": _case(NUMBERS, partial(_noisy_max, measure=CONCENTRATED), loss=RHO),
    "noisy_top_k": _case(NUMBERS, _top_two),
    "randomized_response": Case(NAMES, _randomized_response, 6_000, size=1),
}
