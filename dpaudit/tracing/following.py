"""The run on the second input, which is made to take the first one's path."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from dpaudit.tracing.forms import Form
from dpaudit.tracing.leading import Leader
from dpaudit.tracing.recording import Constraint, Recording
from dpaudit.tracing.sites import Site
from dpaudit.tracing.stops import Bypassed, Uncovered, Unpaid

# Relative. Sums that are taken in another order differ by about this much.
_ROUNDING = 1e-13
# Relative to the noise. A larger gap is paid for, even if it may be rounding.
_NEGLIGIBLE = 1e-10
_OTHER_DRAWS = "The two inputs make different draws: the code branches on data that has no noise."
_OTHER_STEPS = "The two inputs use the noise in different ways, chosen by data that has no noise."


class Follower(Recording):
    """Stops with `Unpaid` as soon as it is plain that no shift can keep the path."""

    def __init__(self, leader: Leader) -> None:
        super().__init__(leader.seed, leader.coupling, leader.aids)
        self.leader = leader
        self.gaps: dict[int, float] = {}
        """For each constraint that the data moved, the first input's constant less this one's."""
        self.moved_coins: set[int] = set()
        """The uniform draws that met other thresholds than on the first input."""

    def finish(self) -> None:
        """Raise if the first input's run went on for longer."""
        leader = self.leader
        if len(self.draws) < len(leader.draws):
            self._alone(_OTHER_DRAWS, leader.draws[len(self.draws)].site, "draws")
        if len(self.steps) < len(leader.steps):
            self._alone(_OTHER_STEPS, leader.steps[len(self.steps)].site, "looks at noise")

    def _alone(self, reason: str, site: Site, does: str) -> NoReturn:
        self.stop(Bypassed(reason, (site, f"{does} at this point on one input only")))

    def _admit(self, word: int, sample: Callable[[Any], Any] | None = None) -> None:
        index, mine = len(self.values), self.draws[-1]
        if index >= len(self.leader.draws):
            self._alone(_OTHER_DRAWS, mine.site, "draws")
        theirs = self.leader.draws[index]
        if (mine.law is not theirs.law and mine.law != theirs.law) or mine[4:] != theirs[4:]:
            if mine.law.name == theirs.law.name and mine.site == theirs.site:
                reason = (
                    "The law of a draw depends on the data, and the tracer has no price for it."
                )
                self.stop(Unpaid(reason, (mine.site, "has parameters that depend on the data")))
            self._alone(_OTHER_DRAWS, mine.site, "draws")
        if theirs.kept:
            self.draws[-1] = mine._replace(kept=True)
        value = self.leader.values[index]
        if index in self.weights and not theirs.kept:
            weights = self.weights[index]
            if value >= len(weights) or weights[value] == 0:
                reason = "An outcome that one input can draw is impossible on the other."
                self.stop(Unpaid(reason, (mine.site, "gives an outcome no chance on one input")))
        self.values.append(value)

    def _decide(self, kind: Hashable, site: Site, *about: Any) -> Any:
        steps, index = self.leader.steps, len(self.steps)
        if index >= len(steps) or steps[index].kind != kind:
            self._alone(_OTHER_STEPS, site, "looks at noise")
        return steps[index].outcome

    def _compare_kept(self, form: Form, site: Site) -> bool:
        return bool(self.value(form) > 0)

    def _added(self, constraint: Constraint) -> None:
        index = len(self.constraints) - 1
        constant, terms, relation, site = constraint
        if index >= len(self.leader.constraints):
            self._alone(_OTHER_STEPS, site, "looks at noise")
        theirs = self.leader.constraints[index]
        if terms.keys() != theirs.terms.keys() or (relation == "==") != (theirs.relation == "=="):
            self._alone(_OTHER_STEPS, site or theirs.site, "has this noise")
        if not terms:
            if not {">": constant > 0, ">=": constant >= 0, "==": constant == 0}[relation]:
                self._refuse_noiseless(site)
        elif relation != "==" and self.is_coin(terms):
            if constant != theirs.constant or terms != theirs.terms:
                self.moved_coins.update(terms)
        else:
            if terms != theirs.terms:
                self._compare_scales(constraint, theirs)
            if gap := theirs.constant - constant:
                scale = min(map(abs, terms.values()))
                if abs(gap) > min(_ROUNDING * max(abs(constant), scale), _NEGLIGIBLE * scale):
                    self.gaps[index] = gap
            # Only whole numbers can tie, and a tie would now be decided the other way.
            is_stricter = relation == ">" and theirs.relation == ">="
            if is_stricter and all(self.draws[i].law.whole for i in terms):
                self._alone(_OTHER_STEPS, site, "breaks ties this way")

    def _compare_scales(self, mine: Constraint, theirs: Constraint) -> None:
        for index, a in theirs.terms.items():
            if abs(a - (b := mine.terms[index])) > _ROUNDING * abs(a):
                scales = f"{abs(a):.10g} on one input and {abs(b):.10g} on the other"
                self.stop(
                    Unpaid(
                        "The scale of the noise depends on the data.",
                        (self.draws[index].site, f"its scale depends on the data: {scales}"),
                        (mine.site, "uses noise whose scale depends on the data"),
                    )
                )

    def _refuse_noiseless(self, site: Site) -> NoReturn:
        noises = [draw.site for draw in self.draws if draw.law.parameters is None]
        self.stop(
            Uncovered(
                "The data decides a comparison in which the noise cancels, or is missing.",
                *((last, "the last noise drawn before that comparison") for last in noises[-1:]),
                (site, "compares values that have the same noise, or none"),
            )
        )
