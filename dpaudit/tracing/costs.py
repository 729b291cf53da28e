"""What one path costs: how much likelier it can be on one input than on the other.

The shift must keep the path for every value of the draws that takes it, and not just for the values
of this run. It then maps the path on one input into the same path on the other, one to one, and
lowers the density by at most e^cost. Paths do not overlap, so the costliest bounds every event.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dpaudit.tracing.following import Follower
from dpaudit.tracing.forms import Terms
from dpaudit.tracing.laws import GAUSSIAN
from dpaudit.tracing.leading import derive_parents
from dpaudit.tracing.programs import Demand, cheapest_shift, price, shortest_shift
from dpaudit.tracing.recording import Recording
from dpaudit.tracing.runs import Draw
from dpaudit.tracing.sites import Site
from dpaudit.tracing.stops import Unpaid

# The error of a threshold that was summed from several probabilities.
_ROUNDING = 8 * sys.float_info.epsilon
_MOST_NOTES = 3


@dataclass
class Cost:
    """By the index of a draw: its `shifts`, and the log-`ratios` of coins and choices."""

    epsilon: float = 0.0
    mu: float = 0.0
    shifts: Terms = field(default_factory=dict)
    ratios: Terms = field(default_factory=dict)
    coins: Terms = field(default_factory=dict)
    """Values of uniform draws that give the same outcomes on the other input."""


def shifted(draws: list[Draw], values: list[Any], cost: Cost) -> list[Any]:
    """The values of the draws with which the other input takes the path."""
    values = values.copy()
    for index, shift in cost.shifts.items():
        values[index] += round(shift) if draws[index].law.whole else shift
        derive_parents(draws, values, index)
    for index, value in cost.coins.items():
        values[index] = value
    return values


class Pricing:
    """The costs of a path that two runs have taken, in either order."""

    def __init__(self, follower: Follower, *, pure: bool) -> None:
        self._leader, self._follower, self._pure = follower.leader, follower, pure
        self._draws, self._constraints = self._leader.draws, self._leader.constraints
        # By the index of a constraint: those that hold Gaussians, where these may move.
        self._gaussian: set[int] = set()
        if not pure and follower.gaps:
            for index, held in self._leader.constraints_on.items():
                if self._draws[index].law is GAUSSIAN:
                    self._gaussian.update(held)

    def cost(self, *, reverse: bool) -> Cost:
        """From the first input to the second, or back. Raises `Unpaid` if nothing pays."""
        cost = Cost()
        runs = (self._follower, self._leader) if reverse else (self._leader, self._follower)
        gaps = {i: -gap if reverse else gap for i, gap in self._follower.gaps.items()}
        self._shift_pure(cost, gaps)
        self._shift_gaussian(cost, gaps)
        for index in self._follower.moved_coins:
            self._pay_coin(cost, index, *runs)
        for index, weights in runs[0].weights.items():
            if not self._draws[index].kept:
                outcome = self._leader.values[index]
                if ratio := math.log(weights[outcome]) - math.log(runs[1].weights[index][outcome]):
                    cost.ratios[index] = ratio
        for index, log_mass in runs[0].log_masses.items():
            if ratio := runs[1].log_masses[index] - log_mass:
                cost.ratios[index] = ratio
        cost.epsilon = max(cost.epsilon + math.fsum(cost.ratios.values()), 0.0)
        return cost

    def _can_shift(self, index: int) -> bool:
        leader = self._leader
        if self._draws[index].law.rate is None or index in leader.children or leader.is_tied(index):
            return False
        # Beside a Gaussian, a draw moves only as an earlier pin of it alone dictates.
        for held in leader.constraints_on[index] if self._gaussian else ():
            if held in self._gaussian:
                return False
            if self._constraints[held].relation == "==" and len(self._constraints[held].terms) == 1:
                break
        return True

    def _groups(self, starts: list[int], gaussian: bool) -> Iterator[dict[int, Terms]]:
        """Constraints that share draws which can move, each with its terms in those draws."""
        done: set[int] = set()
        moves: dict[int, bool] = {}
        for start in starts:
            group, queue = {}, [start]
            for held in queue:
                if held in done or (held in self._gaussian) != gaussian:
                    continue
                done.add(held)
                terms = self._constraints[held].terms
                for i in terms:
                    if i not in moves:
                        moves[i] = (
                            self._draws[i].law is GAUSSIAN if gaussian else self._can_shift(i)
                        )
                        queue += self._leader.constraints_on[i] if moves[i] else ()
                group[held] = {i: a for i, a in terms.items() if moves[i]}
            if group:
                yield dict(sorted(group.items()))

    def _shift_pure(self, cost: Cost, gaps: Terms) -> None:
        def is_exact(held: int) -> bool:
            return self._constraints[held].relation == "=="

        unmet = [held for held, gap in gaps.items() if gap > 0 or is_exact(held)]
        for group in self._groups(unmet, gaussian=False):
            demands = [Demand(terms, gaps.get(i, 0.0), is_exact(i)) for i, terms in group.items()]
            laws = {i: self._draws[i].law for terms in group.values() for i in terms}
            shifts = cheapest_shift(demands, laws) if laws else None
            if shifts is None:
                raise self._explained(list(group))
            cost.shifts.update(shifts)
            cost.epsilon += price(shifts, laws)

    def _shift_gaussian(self, cost: Cost, gaps: Terms) -> None:
        left = {held: gap for held, gap in gaps.items() if held in self._gaussian}
        for index, shift in cost.shifts.items():
            for held in self._gaussian.intersection(self._leader.constraints_on[index]):
                left[held] = left.get(held, 0.0) - self._constraints[held].terms[index] * shift
        squares = 0.0
        for group in self._groups(list(left), gaussian=True):
            shifts = shortest_shift([Demand(t, left.get(i, 0.0), True) for i, t in group.items()])
            if shifts is None:
                raise self._explained(list(group))
            cost.shifts.update(shifts)
            squares += sum(d * d for d in shifts.values())
        cost.mu = math.sqrt(squares)

    def _pay_coin(self, cost: Cost, index: int, source: Recording, target: Recording) -> None:
        """A uniform draw that only met thresholds is told by its interval, whose length is paid."""
        held = self._leader.constraints_on[index]
        tosses = [
            i
            for i in held
            if len(self._constraints[i].terms) == 1 and self._constraints[i].relation != "=="
        ]
        (low, high), (new_low, new_high) = (_interval(run, tosses) for run in (source, target))
        notes = [(self._constraints[i].site, "compares it with the data") for i in tosses[-1:]]
        site = self._draws[index].site
        if len(tosses) < len(held) or index in self._leader.children:
            if new_low > low or new_high < high:
                reason = "A uniform draw decides a coin, and its value is used as well."
                raise Unpaid(reason, (site, "is both a coin and a number"), *notes)
            return
        if new_high <= new_low:
            reason = "An outcome that one input can draw is impossible on the other."
            raise Unpaid(reason, (site, "gives an outcome no chance on one input"), *notes)
        cost.coins[index] = (new_low + new_high) / 2
        slack = _ROUNDING * (high / (high - low) + new_high / (new_high - new_low))
        ratio = math.log((high - low) / (new_high - new_low))
        cost.ratios[index] = math.copysign(max(abs(ratio) - slack, 0.0), ratio)

    def _explained(self, group: list[int]) -> Unpaid:
        """Why no shift meets these constraints."""
        constraints = [self._constraints[i] for i in group]
        draws = [self._draws[i] for constraint in constraints for i in constraint.terms]
        laws = {draw.law for draw in draws}
        alone = [
            self._constraints[i].site
            for i in group
            if i not in self._follower.gaps and len(self._constraints[i].terms) == 1
        ]
        bent: list[tuple[Site, str]] = []
        if self._pure and GAUSSIAN in laws:
            reason = "Gaussian noise cannot pay under a pure claim: its tails are too thin."
            note = "is Gaussian, which cannot move under a pure claim"
        elif all(law.rate is None and law is not GAUSSIAN for law in laws):
            reason = "Only bounded noise covers the data here, and no shift keeps it in its range."
            note = "is uniform, and cannot move"
        elif any(alone) and not all(law.whole for law in laws):
            reason = "The noise is clipped, released or used again apart from the data it covers."
            note = "cannot move, since it is also seen without the data"
            bent = [(site, "clips or looks at the noise itself") for site in alone if site]
        elif len(group) == 1 or all(law.whole for law in laws):
            reason = (
                "The data moves as the noise cannot: one-sided noise moves only upward, even if a "
                "coin gives it a sign, and geometric noise only in whole steps."
            )
            note = "cannot move as the data does"
        else:
            reason = "No shift of the noise keeps all its uses: it is reused, or it cancels."
            note = "cannot meet all its uses at once"
        uses = [(constraint.site, "uses that noise") for constraint in constraints]
        parts = (bent, [(draw.site, note) for draw in draws], uses)
        return Unpaid(reason, *(n for part in parts for n in [*dict.fromkeys(part)][:_MOST_NOTES]))


def _interval(run: Recording, tosses: list[int]) -> tuple[float, float]:
    low, high = 0.0, 1.0
    for held in tosses:
        constant, terms, _, _ = run.constraints[held]
        (a,) = terms.values()
        low, high = (max(low, -constant / a), high) if a > 0 else (low, min(high, -constant / a))
    return low, high
