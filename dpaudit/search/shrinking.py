"""Cutting a witness down to few rounds and plain losses."""

from __future__ import annotations

import math
from collections.abc import Hashable

from dpaudit.errors import SubjectError
from dpaudit.events.goal import Goal
from dpaudit.mechanisms import Failures
from dpaudit.search.candidates import Candidate, Lead, promises
from dpaudit.search.racing import Racer

_SAME = 3.0
"""Rates within this many standard errors are taken to be the same."""
_QUICK_COUNT = 3000


def shrink(
    racer: Racer, candidate: Candidate, lead: Lead, goal: Goal, budget: int, keep_strength: bool
) -> tuple[Candidate, Lead]:
    """The plainest pair and event found within `budget` runs that still break the claim.

    With `keep_strength` they must also promise as high a bound as the originals.
    """
    sampler, original = racer.sampler, lead
    relation, stop = sampler.bench.relation, sampler.left - budget
    needed = original.runs_to_refute(goal, 0.0)
    each = int(min(max(budget / 40, needed / 4, 100), budget / 6))
    failed: set[Hashable] = set()
    while True:
        moves = relation._simplifications(candidate.recipe, lead.watched)
        untried = (m for m in moves if m[0] not in failed and m[1] != candidate.recipe)
        move, recipe = next(untried, (None, None))
        if recipe is None or each < 1 or sampler.left - stop < 6 * each:
            return candidate, lead
        failed.add(move)
        trial = racer.enter(recipe, lead if relation._can_show(recipe, lead.watched) else None)
        found = _try(racer, trial, goal, each)
        if found and (
            _is_as_strong(found, original, goal)
            or (
                not keep_strength
                and found.runs_to_refute(goal, 1.0) <= max(3 * needed, _QUICK_COUNT)
            )
        ):
            candidate, lead = trial, found


def _try(racer: Racer, trial: Candidate, goal: Goal, each: int) -> Lead | None:
    """The pair's best event, fairly measured; None if it shows no violation."""
    sampler = racer.sampler
    # A subject need not accept fewer rounds than it was said to have: that is no outcome of its.
    failures, sampler.failures = sampler.failures, Failures()
    try:
        racer.advance([trial], each, goal)
        seen = [counts for lead in trial.leads for counts in (lead, lead.learned) if counts]
        if all(goal.runs_to_refute(c.more, c.fewer, c.each, 0.0) == math.inf for c in seen):
            return None
        racer.advance([trial], 3 * each, goal, learn=False)
    except SubjectError as error:
        if not sampler.survives(error):
            raise
        return None
    finally:
        sampler.failures = failures
    lead = trial.best_lead(goal, 1.0)
    return lead if lead.runs_to_refute(goal, 0.0) < math.inf else None


def _is_as_strong(new: Lead, old: Lead, goal: Goal) -> bool:
    def gain(new_hits: int, old_hits: int) -> float:
        pooled = (new_hits + old_hits + 1) / (new.each + old.each)
        difference = new_hits / new.each - old_hits / old.each
        return difference / math.sqrt(pooled * (1 / new.each + 1 / old.each))

    more, fewer = gain(new.more, old.more), gain(new.fewer, old.fewer)
    if more > -_SAME and fewer < _SAME and (more < _SAME or fewer <= 0):
        return True
    return bool(promises([new], goal, 2.0)[0] >= promises([old], goal, 0.0)[0])
