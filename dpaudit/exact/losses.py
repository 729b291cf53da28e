"""What two laws say of a claim: an event bounds its parameter from below, and all of them above."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from flint import arb
from gmpy2 import mpq
from scipy import special

from dpaudit.claims import TOLERANCE, ZCDP, ApproximateDP, Claim, PrivacyProfile, PureDP
from dpaudit.claims.divergence import DivergenceClaim
from dpaudit.claims.gaussian import normal_distance
from dpaudit.events.event import Binned, Event, Interval
from dpaudit.exact import densities
from dpaudit.exact.chances import NEVER, ROUNDING, Chance
from dpaudit.exact.events import chance_of
from dpaudit.exact.laws import Law
from dpaudit.exact.sequences import worst_sequence
from dpaudit.outputs.parts import Column
from dpaudit.tracing.laws import GAUSSIAN
from dpaudit.tracing.record.path import Affine, Choice, Path
from dpaudit.tracing.stops import TooLarge

_MOST_ALIKE, _MOST_CELLS = 64, 1_000_000
_ALL_ORDERS = 1 + np.geomspace(1e-4, 1e4, 4000)
"""A divergence rises with its order, so each of these bounds those down to the one before it."""

Loss = Callable[[Column, Column], Column]


class Evidence(NamedTuple):
    """An event's chance on either input, and the least value of the claim's parameter."""

    first: tuple[float, float]
    second: tuple[float, float]
    bound: float


def evidence(claim: Claim, event: Event, first: Law, second: Law) -> Evidence:
    """From laws `in_floats`. The tolerance is taken off the first chance, here alone."""
    p, q = _in_floats(first, event), _in_floats(second, event)
    bound = float(loss_of(claim, first, second)(np.array(p[0] / (1 + TOLERANCE)), np.array(q[1])))
    if isinstance(event, Binned) and isinstance(claim, DivergenceClaim):
        bins = bins_of(event)
        lows = np.array([_in_floats(first, one)[0] for one in bins]) / (1 + TOLERANCE)
        highs = np.array([_in_floats(second, one)[1] for one in bins])
        with np.errstate(divide="ignore"):
            sizes = divergences(np.log(lows), np.log(highs), claim.orders)
        bound = max(bound, float((sizes / claim.units(claim.orders)).max()))
    return Evidence(p, q, max(bound, 0.0))


def loss_of(claim: Claim, first: Law, second: Law) -> Loss:
    """The least parameter that allows an event some chances under these two laws.

    Any event bounds the mu of a Gaussian shift, whose divergence of order a is `a * mu**2 / 2`.
    """
    if not (isinstance(claim, DivergenceClaim) and is_gaussian_shift(first, second)):
        return claim.loss
    factor = (claim.orders / claim.units(claim.orders)).max() / 2
    return lambda p, q: factor * np.maximum(normal_distance(p, q), 0) ** 2


def is_gaussian_shift(first: Law, second: Law) -> bool:
    """Whether both outputs are always the same sums of Gaussian draws, but for constants."""
    noises = []
    for law in (first, second):
        if (
            law.is_learner
            or law.all_lost > 0
            or len(law.outcomes) != 1
            or any(law.outcomes[0].region)
        ):
            return False
        noises.append(
            [(p.place, p.value.terms) for p in law.outcomes[0].output if type(p.value) is Affine]
        )
    laws = {first.symbols.law(i) for _, terms in noises[0] for i in terms}
    return noises[0] == noises[1] and laws == {GAUSSIAN}


def mu_of_shift(first: Law, second: Law) -> float:
    """Of a Gaussian shift, to within rounding. Infinite if its numbers share noise."""
    square, draws = mpq(0), list[int]()
    for one, other in zip_longest(first.outcomes[0].output, second.outcomes[0].output):
        is_noisy = one and type(one.value) is Affine and one.value.terms
        draws += one.value.terms if is_noisy else ()
        if one != other:
            if not is_noisy or not other or one[:2] != other[:2]:
                return math.inf
            gap = one.value.constant - other.value.constant
            square += gap**2 / sum(a * a for a in one.value.terms.values())
    if square and len(draws) > len(set(draws)):
        return math.inf
    return max(math.sqrt(square), 1e-150) if square else 0.0  # No float holds a smaller square.


def threshold(claim: Claim) -> float:
    """A bound above this refutes the claim, and one up to it meets the claim."""
    if isinstance(claim, PrivacyProfile):  # Its bound is a chance, and a tiny one is still a leak.
        return math.ulp(0.0)
    return claim.limit + TOLERANCE * (claim.limit or 1)


def bins_of(event: Binned) -> list[Interval]:
    """Those that hold numbers. No two overlap."""
    if not hasattr(event.event, "feature") or sorted(event.edges) != list(event.edges):
        return []
    highs = [*(math.nextafter(edge, -math.inf) for edge in event.edges), None]
    ends = zip([None, *event.edges], highs, strict=True)
    return [Interval(event.event.feature, low, high) for low, high in ends]


def divergences(log_p: Column, log_q: Column, orders: Column) -> Column:
    """Rényi's, of each order, over some outputs that are apart. Those left out could only add."""
    log_p, log_q = log_p[log_p > -math.inf], log_q[log_p > -math.inf]
    if not len(log_p):
        return np.zeros_like(orders)
    some = np.array_split(orders, 1 + len(orders) * len(log_p) // _MOST_CELLS)
    sums = [special.logsumexp(log_p + np.outer(a - 1, log_p - log_q), axis=1) for a in some]
    return np.asarray(np.concatenate(sums) / (orders - 1))


def _in_floats(law: Law, event: Event) -> tuple[float, float]:
    """An error in an exponent, as that of a softmax, is a relative one in the chance."""
    low, high = chance_of(law, event).floats
    share = 16 * float(ROUNDING) * law.size
    return low / (1 + share), min(high * (1 + share), 1.0)


def pure_loss(first: Law, second: Law) -> float:
    """At least the largest log-ratio of any event, either way. Infinite if that is not known."""
    if first.all_lost > 0 or second.all_lost > 0 or first.shape[:1] != second.shape[:1]:
        return math.inf
    if first.is_learner:
        ways = ((first, second), (second, first))
        worst = [worst_sequence(*laws, True, _MOST_ALIKE) for laws in ways]
        return max(way.log_ratio if way.is_complete else math.inf for way in worst)
    if has_real_outputs(first, second):
        return _density_loss(first, second)
    one, other = log_table(first, second)
    return max(
        0.0, *(float(_log_ratios(a[1], b[0]).max()) for a, b in ((one, other), (other, one)))
    )


def upper(claim: Claim, first: Law, second: Law) -> float:
    """At least the claim's parameter for this pair, either way. Infinite if that is not known."""
    if first.shape[:1] != second.shape[:1]:  # The number of actions played tells them apart.
        return math.inf
    epsilon = pure_loss(first, second)
    if isinstance(claim, PureDP) and not claim.slack:
        return epsilon
    if isinstance(claim, ApproximateDP):  # An output of the one input alone may have just delta.
        claim = replace(claim, delta=min(claim.delta * (1 + TOLERANCE), (1 + claim.delta) / 2))
    bound = math.inf
    if epsilon < math.inf:  # No pair of that loss shows more than randomized response does.
        response = special.log_expit([epsilon, -epsilon])
        bound = _of_table(claim, response, response[::-1], 0.0)
        bound = min(bound, claim.limit) if claim.covers(epsilon, 0.0) else bound
    try:
        lost = float((first.all_lost + second.all_lost).upper())
        if not has_real_outputs(first, second):
            one, other = log_table(first, second)
            ways = (_of_table(claim, a[1], b[0], lost) for a, b in ((one, other), (other, one)))
            return min(bound, max(ways))
        if isinstance(claim, PureDP) and claim.slack > 2 * lost:
            return min(bound, _density_loss(first, second, claim.slack - 2 * lost))
    except TooLarge:
        pass
    return bound


def has_real_outputs(*laws: Law) -> bool:
    return any(o.forms for law in laws if not law.is_learner for o in law.outcomes)


def log_table(first: Law, second: Law) -> Column:
    """By input, end of the interval and output: the logarithms of the outputs' chances."""
    table: dict[Hashable, list[Chance]] = defaultdict(lambda: [NEVER, NEVER])
    for side, law in enumerate((first, second)):
        for outcome in law.outcomes:
            table[outcome.output][side] += outcome.chance
    return np.array([[chance.logs for chance in row] for row in table.values()]).transpose(1, 2, 0)


def _log_ratios(log_p: Column, log_q: Column) -> Column:
    with np.errstate(invalid="ignore"):
        return np.where(log_p > -math.inf, log_p - log_q, -math.inf)


def _of_table(claim: Claim, log_p: Column, log_q: Column, lost: float) -> float:
    """One way, from the upper ends of one law and the lower ends of the other."""
    if isinstance(claim, DivergenceClaim):
        if lost or (worst := float(_log_ratios(log_p, log_q).max())) == math.inf:
            return math.inf
        if not isinstance(claim, ZCDP):
            return float(
                (divergences(log_p, log_q, claim.orders) / claim.units(claim.orders)).max()
            )
        sizes = np.append(divergences(log_p, log_q, _ALL_ORDERS), worst)
        return float((sizes / np.append(1.0, _ALL_ORDERS)).max())
    # The best events take outputs in the order of their ratios (Neyman and Pearson). Those whose
    # two chances add up to over 1 are the complements of events that the other way judges.
    order = np.argsort(-_log_ratios(log_p, log_q), kind="stable")
    order = order[log_p[order] > -math.inf]
    p = np.append(0, np.maximum(np.exp(log_p[order]), np.finfo(float).tiny).cumsum()) + lost
    q = np.append(0, np.exp(log_q[order]).cumsum())
    half = [np.interp(1 + TOLERANCE, p + q, side) for side in (p, q)]
    p, q = np.append(p[p + q < 1], min(half[0], 1)), np.append(q[p + q < 1], half[1])
    if isinstance(claim, PrivacyProfile):
        p = p / (1 + TOLERANCE)
    return max(0.0, float(claim.loss(p, q).max()))


def is_unbounded(first: Law, second: Law) -> bool:
    """Whether the ratio of the densities of real outputs surely has no bound."""
    is_whole = not (first.all_lost > 0 or second.all_lost > 0)
    is_known = is_whole and not _may_tie(first, second)
    return is_known and densities.is_unbounded(_paths(first), _paths(second))


def _density_loss(first: Law, second: Law, delta: float = 0.0) -> float:
    if _may_tie(first, second):
        return math.inf
    return densities.density_loss(_paths(first), _paths(second), delta)


def _may_tie(*laws: Law) -> bool:
    outcomes = ((law.integrals, outcome) for law in laws for outcome in law.outcomes)
    return any(integrals.may_tie(o.region, o.forms.values()) for integrals, o in outcomes)


def _paths(law: Law) -> list[tuple[arb, Path]]:
    found = []
    for output, _, _, weight, (rows, factors), chance in law.outcomes:
        if chance.is_possible:
            choices = dict(enumerate(Choice((factor,), 0) for factor in factors))
            found.append((weight.low.union(weight.high), Path(law.symbols, rows, choices, output)))
    return found
