"""Cutting a witness down to few rounds and plain losses."""

from __future__ import annotations

import math
from collections.abc import Hashable

from dpaudit.events.evidence import Finding
from dpaudit.events.goal import Goal
from dpaudit.search.appraisal import best_lead
from dpaudit.search.candidates import Candidate, Lead
from dpaudit.search.racing import Racer

_SAME = 3.0
"""Rates within this many standard errors are taken to be the same."""
_QUICK_COUNT = 3000
_COMPARABLE_HITS = 100

Seen = Lead | Finding


def can_shrink(racer: Racer, candidate: Candidate, lead: Lead) -> bool:
    """Whether the relation knows any plainer pair to try."""
    moves = racer.sampler.bench.space.simplifications(candidate.recipe, lead.watched)
    return any(recipe != candidate.recipe for _, recipe in moves)


def shrink(
    racer: Racer, candidate: Candidate, lead: Lead, goal: Goal, budget: int, keep_strength: bool
) -> tuple[Candidate, Lead]:
    """The plainest pair and event found within `budget` runs that still break the claim.

    With `keep_strength` they must also promise as high a bound as the originals.
    """
    sampler, original = racer.sampler, lead
    space, stop = sampler.bench.space, sampler.left - budget
    needed = original.runs_to_refute(goal, 0.0)
    # To tell that a pair is as strong takes enough hits to compare the rates.
    comparable = _COMPARABLE_HITS * lead.each / max(lead.more, 1) if keep_strength else 0
    each = int(min(max(comparable, needed / 5, 100), budget / 6))

    def is_good(seen: Seen, caution: float) -> bool:
        if keep_strength and seen.event.complexity > original.event.complexity:
            return False
        if _is_as_strong(seen, original, goal):
            return goal.runs_to_refute(seen.more, seen.fewer, seen.each, 0.0) < math.inf
        runs = goal.runs_to_refute(seen.more, seen.fewer, seen.each, caution)
        return not keep_strength and runs <= max(3 * needed, _QUICK_COUNT)

    failed: set[Hashable] = set()
    while True:
        moves = space.simplifications(candidate.recipe, lead.watched)
        untried = (m for m in moves if m[0] not in failed and m[1] != candidate.recipe)
        move, recipe = next(untried, (None, None))
        if recipe is None or each < 1 or sampler.left - stop < 6 * each:
            return candidate, lead
        failed.add(move)
        trial = racer.newcomer(recipe, lead if space.can_show(recipe, lead.watched) else None)
        # A subject need not accept fewer rounds than it was said to have.
        with sampler.tolerating_refusal(report_exceptions=False):
            racer.advance([trial], each, goal, study=each)
            if any(
                is_good(seen, 0.0) for new in trial.leads for seen in (new, new.learned) if seen
            ):
                racer.advance([trial], 3 * each, goal, study=0)
                if good := [new for new in trial.leads if is_good(new, 1.0)]:
                    candidate, lead = trial, best_lead(good, goal)


def _is_as_strong(new: Seen, old: Lead, goal: Goal) -> bool:
    """Whether the rates are the same as before, or clearly better."""
    if not new.each:
        return False

    def gain(new_hits: int, old_hits: int) -> float:
        pooled = (new_hits + old_hits + 1) / (new.each + old.each)
        difference = new_hits / new.each - old_hits / old.each
        return difference / math.sqrt(pooled * (1 / new.each + 1 / old.each))

    more, fewer = gain(new.more, old.more), gain(new.fewer, old.fewer)
    if more > -_SAME and fewer < (_SAME if more < _SAME else 0):
        return True
    now, before = (goal.promise(s.more, s.fewer, s.each, k) for s, k in ((new, 2.0), (old, 0.0)))
    return bool(now >= before)
