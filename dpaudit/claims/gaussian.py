"""Gaussian differential privacy (Dong, Roth and Su): no easier to tell apart than two normals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dpaudit.claims.claim import ROUNDING, Claim, as_parameter
from dpaudit.outputs.parts import Column


@dataclass(frozen=True)
class GaussianDP(Claim):
    """The claim of mu-Gaussian DP: what noise of standard deviation sensitivity / mu gives.

    >>> claim = GaussianDP(mu=1.0)
    >>> round(float(claim.delta_at(1.0)), 4)
    0.1269
    """

    mu: float

    parameter = "mu"

    def __post_init__(self) -> None:
        object.__setattr__(self, "mu", as_parameter("mu", self.mu))

    def __str__(self) -> str:
        return f"Gaussian DP with mu = {self.mu:g}"

    @property
    def limit(self) -> float:
        return self.mu

    @property
    def typical_loss(self) -> float:
        return self.mu

    def loss(self, p: Column, q: Column) -> Column:
        return normal_distance(p, q)

    def delta_at(self, epsilon: ArrayLike) -> Column:
        return gaussian_delta(self.mu, epsilon)

    def covers(self, epsilon: float, mu: float) -> bool:
        # Exact where either part is 0. Otherwise the curves are compared point by point.
        most, points = self.mu * (1 + ROUNDING), self.epsilons()
        composed = composed_delta(epsilon, mu, points)
        return mu <= most and bool((composed <= gaussian_delta(most, points) + 1e-15).all())

    def formula(self) -> list[str]:
        return ["loss = lambda p, q: stats.norm.ppf(p) - stats.norm.ppf(q) if p > q else 0.0"]


def normal_distance(p: Column, q: Column) -> Column:
    """How far apart two unit normals are, if a threshold is passed at these rates."""
    with np.errstate(invalid="ignore"):
        return np.where(p == q, 0.0, special.ndtri(p) - special.ndtri(q))


def gaussian_delta(mu: float, epsilon: ArrayLike) -> Column:
    """The delta of a Gaussian mechanism at each epsilon."""
    at = np.asarray(epsilon, dtype=float)
    if mu == 0:
        return np.asarray(np.abs(np.expm1(np.minimum(at, 0.0))))
    subtracted = np.exp(np.minimum(at + special.log_ndtr(-at / mu - mu / 2), 0.0))
    return np.asarray(np.maximum(special.ndtr(-at / mu + mu / 2) - subtracted, 0.0))


def composed_delta(pure: float, mu: float, epsilon: Column) -> Column:
    """The delta of randomized response that loses `pure`, composed with a Gaussian mechanism."""
    if not np.isfinite(pure + mu):
        return np.ones_like(epsilon)
    truthful, lying = (gaussian_delta(mu, epsilon + loss) for loss in (-pure, pure))
    return np.asarray(special.expit(pure) * truthful + special.expit(-pure) * lying)
