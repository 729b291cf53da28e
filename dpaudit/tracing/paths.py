"""One path: a run on each of two inputs, and the price of the shift between them."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dpaudit.tracing.calls import Caller
from dpaudit.tracing.costs import Cost, Pricing
from dpaudit.tracing.couplings import Coupling
from dpaudit.tracing.following import Follower
from dpaudit.tracing.laws import CHOICE, UNIFORM
from dpaudit.tracing.leading import Leader
from dpaudit.tracing.patches import Patches
from dpaudit.tracing.plans import Plan
from dpaudit.tracing.releases import Release, difference
from dpaudit.tracing.runs import Run
from dpaudit.tracing.sites import site_of
from dpaudit.tracing.stops import Bypassed, Stop, Unpaid, Untraceable

AIDS = ("frames", "counts", "buffers", "casts", "rebinding", "shadows")
"""Ways to follow noise further, such as `np.zeros` giving an array that can hold it.

Without one, the noise that it follows is pinned. Each may change what an unusual subject does.
"""
_FIRST_AIDS = frozenset({"rebinding", "shadows"})
_RESPONSE_HINT = (
    " Sound randomized response reads so too, unless the answer itself is drawn, as in"
    " `rng.random() < p(x)`."
)
# A smaller number may be in an output by chance.
_LEAST_SEED = 10_000
_WHOLE = re.compile(r"(?<![0-9.])[0-9]+")


@dataclass
class TracedPath:
    """`costs` go from the first input to the second, and back. There are none if it is `unpaid`."""

    first: Any
    second: Any
    leader: Leader
    follower: Follower
    release: Release = field(default_factory=list)
    other_release: Release = field(default_factory=list)
    costs: tuple[Cost, ...] = ()
    unpaid: Unpaid | None = None

    @property
    def epsilon(self) -> float:
        return math.inf if self.unpaid else max(cost.epsilon for cost in self.costs)

    @property
    def mu(self) -> float:
        return 0.0 if self.unpaid else max(cost.mu for cost in self.costs)

    @property
    def total(self) -> float:
        """What paths are ranked by."""
        return self.epsilon + self.mu


class Tracer:
    """Traces paths. It turns an aid on once a run has pinned noise for want of it."""

    newest: tuple[Any, Any, Plan]
    """The inputs and the plan of the last path."""

    def __init__(self, caller: Caller, patches: Patches, *, pure: bool) -> None:
        self.caller, self.pure, self._patches = caller, pure, patches
        self.paths = 0
        self.aids_used = _FIRST_AIDS
        self.ban(frozenset())

    @property
    def aids(self) -> frozenset[str]:
        return self.aids_used - self.banned

    def ban(self, aids: frozenset[str]) -> None:
        """Do without these aids, and these only."""
        self.banned = aids
        self._patches.refresh(self.aids)

    def lead(self, x: Any, plan: Plan, *, watches_sums: bool = False) -> Leader:
        """A run under the default coupling, as far as it gets."""
        leader = Leader(plan, Coupling(), self.aids)
        leader.watches_sums = watches_sums
        with suppress(Stop):
            self.caller.call(leader, x)
        return leader

    def trace(self, first: Any, second: Any, plan: Plan, coupling: Coupling) -> TracedPath:
        self.newest = first, second, plan
        leader = Leader(plan, coupling, self.aids)
        path = TracedPath(first, second, leader, Follower(leader))
        try:
            path.release = self.caller.call(leader, first)
            if self._learns_from(leader):
                return self.trace(first, second, plan, coupling)
            self._follow(path)
        except Unpaid as unpaid:
            path.unpaid = unpaid
        if self._learns_from(path.follower):
            return self.trace(first, second, plan, coupling)
        self.paths += 1
        return path

    def _learns_from(self, run: Run) -> bool:
        """Whether the run imported something to patch, or wanted an aid. It must then be redone."""
        self.aids_used |= run.wanted_aids | ({"buffers"} if run.stale else set())
        if self._patches.refresh(self.aids):
            return True
        if run.stale:  # The search then starts again without rebinding.
            notes = [(site, "adds noise in place") for site, _ in run.stale.values()]
            raise Untraceable("An array that has two names cannot hold noise.", *notes)
        return False

    def _follow(self, path: TracedPath) -> None:
        leader, follower = path.leader, path.follower
        path.other_release = self.caller.call(follower, path.second)
        part = difference(path.release, path.other_release)
        if part is not None and (error := leader.error or follower.error):
            note = f"raises {type(error).__name__} on one input only"
            raise Bypassed("One input raises, where the other does not.", (site_of(error), note))
        follower.finish()
        if part is not None:
            reason = (
                f"The {part} differs between the inputs on one path: data went round the noise."
            )
            raise Bypassed(reason + _RESPONSE_HINT * _only_tosses_coins(leader))
        _refuse_released_seeds(leader, path.release)
        pricing = Pricing(follower, pure=self.pure)
        path.costs = pricing.cost(reverse=False), pricing.cost(reverse=True)


def _only_tosses_coins(leader: Leader) -> bool:
    """Whether a function's randomness is all in coins and choices."""
    names = {draw.law.name for draw in leader.draws} - {"integers"}
    is_pinned = any(constraint.relation == "==" for constraint in leader.constraints)
    return bool(names) and names <= {UNIFORM.name, CHOICE.name} and not (is_pinned or leader.rounds)


def _refuse_released_seeds(leader: Leader, release: Release) -> None:
    for seed in leader.used_seeds:
        for name, value in release if seed >= _LEAST_SEED else ():
            if seed == value or (type(value) is str and str(seed) in _WHOLE.findall(value)):
                notes = [(draw.site, "draws the seed, or from it") for draw in leader.draws[:2]]
                raise Unpaid(f"The {name} gives away the seed of the noise.", *notes)
