"""What the cost of a tree means for a claim."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gmpy2 import mpq

from dpaudit.claims import TOLERANCE, Claim, PrivacyProfile
from dpaudit.inside.reasons import spending_lines, stop_of
from dpaudit.proof.bounds import Bound, Prover
from dpaudit.proof.conditioning import conditioned
from dpaudit.proof.needs import forms_of
from dpaudit.proof.rewriting import rewritten, with_paths
from dpaudit.proof.shifts import Cost
from dpaudit.search.climbing import Pair
from dpaudit.tracing.laws import GAUSSIAN, LAPLACE
from dpaudit.tracing.ledger import Line
from dpaudit.tracing.record.path import UNSEEN, Path
from dpaudit.tracing.record.tree import Tree
from dpaudit.tracing.stops import Stop, TooLarge, Unsupported

_DETAILS = (
    "A returned number may tell the data by being -0.0 and not 0.0, or by its type. Add 0.0 to it."
)


@dataclass
class Upper:
    """What shifts and exact laws show of all neighbours."""

    value: float = math.inf
    """The claim's parameter is at most this."""
    holds: bool = False
    """Whether the claim is met."""
    epsilon: float = math.inf
    mu: float = 0.0
    """What the shifts cost: a pure step, and a Gaussian one."""
    lines: tuple[Line, ...] = ()
    stop: Stop | None = None
    """Why there is no bound."""
    suspects: list[Pair] = field(default_factory=list)
    paths: int = 0
    sees_data: bool = True
    """False if no path depends on the data."""
    tree: Tree | None = None
    """The tree on symbolic data, if it is complete. It is confirmed only if `value` is finite."""


def priced(prover: Prover, tree: Tree, claim: Claim, *, least: bool) -> tuple[Upper, Bound]:
    """The best of several ways to pay. Unless the `least` is wanted, the first that is enough."""
    found = []
    try:
        for own in filter(None, (conditioned(tree), tree)):  # The first is the quicker.
            for upper, bound in _ways(prover, rewritten(own, prover.differences), claim, least):
                if upper.holds and not least:
                    return upper, bound
                # Of equals, the tree as it is has the plainer reason.
                found.append(((not upper.holds, upper.value, own is not tree), (upper, bound)))
    except TooLarge as endless:
        return Upper(stop=endless), Bound(Cost())
    upper, bound = min(found, key=lambda entry: entry[0])[1]
    if upper.stop and any(leaf.hides_details for leaf in tree.leaves):
        seen = priced(prover, with_paths(tree, _without_details), claim, least=False)[0]
        if seen.value < math.inf:
            upper.stop = Unsupported(_DETAILS, *upper.stop.notes)
    return upper, bound


def _without_details(path: Path) -> Path:
    return replace(path, output=tuple(piece for piece in path.output if piece.place != UNSEEN))


def _ways(prover: Prover, tree: Tree, claim: Claim, least: bool) -> Iterator[tuple[Upper, Bound]]:
    """By shifting Gaussian draws, and by leaving them where they are."""
    enough = mpq(claim.limit) * (1 + mpq(TOLERANCE) / 2) if claim.needs_pure and not least else 0
    if not claim.needs_pure and GAUSSIAN in map(tree.symbols.law, range(len(tree.symbols))):
        yield _upper(*prover.with_gaussians(tree), tree, claim)
    yield _upper(prover.pure(tree, enough), Bound(Cost()), tree, claim)


def _upper(pure: Bound, gaussian: Bound, tree: Tree, claim: Claim) -> tuple[Upper, Bound]:
    epsilon, mu = _above(pure.cost.value), _above(gaussian.cost.value)
    holds = claim.covers(epsilon, mu, laplace=(laplace := _only_adds_noise(tree)))
    chief = max(pure, gaussian, key=lambda bound: bound.cost.value)
    is_unpaid = chief.cost.value == math.inf
    stop = stop_of(chief.cost, tree.symbols, claim.needs_pure) if is_unpaid else None
    lines = () if stop else spending_lines(gaussian, "mu") + spending_lines(pure, "epsilon")
    value = parameter(claim, epsilon, mu, laplace)
    return Upper(value, holds, epsilon, mu, lines, stop, sees_data=bool(epsilon or mu)), chief


def _only_adds_noise(tree: Tree) -> bool:
    """Whether there is one path, which is linear in Laplace and Gaussian draws."""
    leaves = list(tree.leaves)
    if len(leaves) != 1 or (leaf := leaves[0]).path.constraints or leaf.path.choices:
        return False
    noisy = (i for form in forms_of(leaf.path) for i in form.terms if tree.symbols.draws[i])
    return all(tree.symbols.law(i) in (LAPLACE, GAUSSIAN) for i in noisy)


def _above(value: Any) -> float:
    """The least float that is no smaller."""
    if value > 1e300:
        return math.inf
    return near if (near := float(value)) >= value else math.nextafter(near, math.inf)


def parameter(claim: Claim, epsilon: float, mu: float, laplace: bool) -> float:
    """The least value of the claim's parameter that these costs meet."""
    if claim.needs_pure or math.inf in (epsilon, mu):
        return epsilon if mu == 0 else math.inf
    if isinstance(claim, PrivacyProfile):
        return 0.0 if claim.covers(epsilon, mu, laplace=laplace) else math.inf

    def meets(value: float) -> bool:
        other = replace(claim, **{claim.parameter: value})  # type: ignore[type-var]
        return other.covers(epsilon * (1 + TOLERANCE), mu * (1 + TOLERANCE), laplace=laplace)

    low, high = 0.0, 1.0
    while not meets(high) and high < 1e12:
        low, high = high, 2 * high
    while high - low > high * 1e-13 > 0 and not meets(0.0):
        low, high = (low, middle) if meets(middle := (low + high) / 2) else (middle, high)
    return 0.0 if meets(0.0) else high if meets(high) else math.inf
