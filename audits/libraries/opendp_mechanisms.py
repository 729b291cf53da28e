"""OpenDP measurements as subjects.

A measurement cannot be pickled, so each is a factory that every worker calls for itself. It cannot
be seeded either: it ignores `rng`, and no two audits of it give the same counts.
"""

from collections.abc import Callable
from typing import Any

import opendp.prelude as dp

import dpaudit

dp.enable_features("contrib")

Subject = Callable[[Any, object], Any]


def _noisy_max(scale: float, monotonic: bool) -> Subject:
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.linf_distance(T=int, monotonic=monotonic)
    select = dp.m.make_noisy_max(*space, dp.max_divergence(), scale=scale)
    return lambda scores, rng: select([int(score) for score in scores])


@dpaudit.factory
def noisy_max() -> Subject:
    """Claims epsilon = 1 when each integer score moves by at most 1."""
    return _noisy_max(scale=2.0, monotonic=False)


@dpaudit.factory
def monotonic_noisy_max() -> Subject:
    """Claims epsilon = 1/3 when the scores all move the same way. Release 0.14.1 broke this."""
    return _noisy_max(scale=3.0, monotonic=True)


@dpaudit.factory
def bit_vector_response() -> Subject:
    """Claims epsilon = 2 ln 3 for bytes with at most one bit set. Release 0.14.2 broke this."""
    space = dp.bitvector_domain(max_weight=1), dp.discrete_distance()
    respond = dp.m.make_randomized_response_bitvec(*space, f=0.5)
    return lambda byte, rng: respond(bytes([byte]))
