"""A plan fixes one path. What the two runs on a path saw suggests a costlier one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from dpaudit.tracing.laws import Law
from dpaudit.tracing.runs import outcome_at
from dpaudit.tracing.stops import MAX_DRAWS

if TYPE_CHECKING:
    from dpaudit.tracing.following import Follower
    from dpaudit.tracing.leading import Leader

LEAST_WEIGHT = 1e-200
"""No rarer outcome is chosen on purpose: on the other input its weight might underflow to 0."""
_STEERED_SHARE = 0.8
_SPREADS = (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1e-3, 0.1, 4.0, 20.0, 300.0)


@dataclass(frozen=True)
class Plan:
    """With no more than a seed, the path is left to chance."""

    seed: int
    steered: bool = False
    spread: float = 1.0
    """The factor on the size of the draws."""
    margin: float = 2.0
    """How far past an edge, at most, a draw is steered."""
    most_steered: int = MAX_DRAWS
    """From this many draws on, the run is left to chance, so that a loop that redraws ends."""
    steps: Mapping[int, Any] = field(default_factory=dict)
    """The outcomes wished for, by the index of the step;"""
    choices: Mapping[int, int] = field(default_factory=dict)
    """and by that of the draw."""
    quantiles: Mapping[int, float] = field(default_factory=dict)
    """The values of kept draws."""
    values: Sequence[tuple[Law, Any]] = ()
    """The values that the draws start from, in their order, where the law is the one given."""

    @property
    def is_natural(self) -> bool:
        return self == Plan(self.seed)


def natural_plan(rng: Generator) -> Plan:
    return Plan(int(rng.integers(2**62, 2**63)))


def random_plan(rng: Generator) -> Plan:
    steered, spread = rng.random(2).tolist()
    seed = natural_plan(rng).seed
    return Plan(seed, steered < _STEERED_SHARE, _SPREADS[int(spread * len(_SPREADS))])


def replaying(leader: Leader) -> Plan:
    """The plan that makes the very draws of this run, under any coupling."""
    values = [(draw.law, value) for draw, value in zip(leader.draws, leader.values, strict=False)]
    choices = {
        i: outcome_at(weights, leader.values[i]) if leader.draws[i].kept else leader.values[i]
        for i, weights in leader.weights.items()
    }
    quantiles = {i: value for i, (_, value) in enumerate(values) if leader.draws[i].kept}
    return Plan(leader.seed, choices=choices, quantiles=quantiles, values=values)


def repeating(leader: Leader) -> Plan:
    """The plan that wishes for every outcome of this path."""
    steps = {
        index: step.outcome if step.kind == "compare" else step.outcome[0]
        for index, step in enumerate(leader.steps)
        if step.seen is not None
    }
    choices = {i: leader.values[i] for i in leader.weights if not leader.draws[i].kept}
    return replace(leader.plan, steps=steps, choices=choices)


def greedy(follower: Follower) -> Plan | None:
    """The path on which each step goes the way that the second input makes less likely.

    Twenty coins all fall their costly way once in a million paths; this finds that path in one.
    None if the path is that one already.
    """
    leader, steps, choices = follower.leader, dict[int, Any](), dict[int, int]()
    for index, (first, second) in enumerate(zip(leader.steps, follower.steps, strict=False)):
        if first.seen == second.seen:
            continue
        if not isinstance(first.kind, tuple):
            if first.outcome != (first.seen > second.seen):
                steps[index] = not first.outcome
        elif (rank := first.kind[2]) in (0, first.kind[1] - 1):
            sign = -1 if rank == 0 else 1
            gains = [sign * (a - b) for a, b in zip(first.seen, second.seen, strict=True)]
            gains = [gain if gain == gain else -np.inf for gain in gains]
            if gains[first.outcome[0]] < (most := max(gains)):
                steps[index] = gains.index(most)
    for index, second_weights in follower.weights.items():
        weights = leader.weights.get(index)
        if weights is not None and not leader.draws[index].kept:
            others = np.zeros_like(weights)
            others[: len(second_weights)] = second_weights[: len(weights)]
            ratios = weights * (weights > LEAST_WEIGHT) / np.maximum(others, 1e-308)
            if ratios[leader.values[index]] < ratios.max():
                choices[index] = int(ratios.argmax())
    if not steps and not choices:
        return None
    plan = repeating(leader)
    return replace(plan, steps={**plan.steps, **steps}, choices={**plan.choices, **choices})


def between(follower: Follower, rng: Generator) -> Plan | None:
    """Kept draws between the two inputs' thresholds: all, or some, with the rest below or above."""
    quantiles, mixed = {}, rng.random() < 0.5
    for index, cuts in follower.leader.cuts.items():
        pairs = zip(cuts, follower.cuts.get(index, ()), strict=False)
        moved = [np.clip(sorted(pair), 0, 1) for pair in pairs if pair[0] != pair[1]]
        if moved:
            edges = [0.0, *moved[rng.integers(len(moved))].tolist(), 1.0]
            part = int(rng.integers(3)) if mixed else 1
            if edges[part] < edges[part + 1]:
                quantiles[index] = (edges[part] + edges[part + 1]) / 2
    return replace(follower.leader.plan, quantiles=quantiles) if quantiles else None


def mutated(plan: Plan, rng: Generator) -> Plan:
    """With one comparison reversed, or a few outcomes left open again."""
    steps, choices = dict(plan.steps), dict(plan.choices)
    for wishes in (steps, choices):
        for index in rng.permutation(list(wishes))[: rng.integers(1, 3)].tolist():
            if type(wishes[index]) is bool:
                wishes[index] = not wishes[index]
            else:
                del wishes[index]
    return replace(random_plan(rng), steps=steps, choices=choices, quantiles=plan.quantiles)
