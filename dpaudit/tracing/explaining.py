"""Says where a path went unpaid, or where noise is out of sight."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from dpaudit.tracing.blame import first_parting, logged, partings
from dpaudit.tracing.calls import Caller
from dpaudit.tracing.following import Follower
from dpaudit.tracing.laws import UNIFORM
from dpaudit.tracing.leading import Leader
from dpaudit.tracing.paths import TracedPath
from dpaudit.tracing.runs import Replay
from dpaudit.tracing.stops import Bypassed, Note, OutOfBudget, OutOfSight, Unpaid

_FIXED = "seeds a generator with a constant, or with data: it gives no noise"
_LOST = "adds the noise to NaN or an infinity on one input only, where it hides nothing"
_BENT = "makes the noise a plain number before it meets the data, so that it can no longer move"


def unpaid_notes(caller: Caller, path: TracedPath, unpaid: Unpaid) -> list[Note]:
    """The chief note first."""
    leader = path.leader
    if not isinstance(unpaid, Bypassed):
        return list(unpaid.notes)
    notes = [(site, _FIXED) for site in leader.fixed_seeds]
    with suppress(OutOfBudget):
        first = Leader(leader.plan, leader.coupling, leader.aids)
        second = Follower(first)
        first.watches_sums = second.watches_sums = True
        one = logged(partial(caller.call, first, path.first))
        decisions, numbers = partings(one, logged(partial(caller.call, second, path.second)))
        notes += [(site, _LOST) for site in sorted(set(first.lost) ^ set(second.lost))]
        notes += [(site, _BENT) for site in first.bends()] + decisions
        notes = (notes or _dropped_noise(path)) + numbers
    has_raised = leader.error or path.follower.error
    return [*unpaid.notes, *notes] if has_raised else [*notes, *unpaid.notes]


def _dropped_noise(path: TracedPath) -> list[Note]:
    """Where a draw was compared with a constant and then used no more, as a clipped one is."""
    leader, notes = path.leader, []
    for index, held in leader.constraints_on.items():
        uses = [leader.constraints[i] for i in held]
        is_dropped = all(len(use.terms) == 1 and use.relation != "==" for use in uses)
        is_moved = not path.follower.gaps.keys().isdisjoint(held)
        if uses and is_dropped and not is_moved and leader.draws[index].law is not UNIFORM:
            notes.append((uses[-1].site, "clips the noise, or drops it for its size"))
    return notes[-1:]


def hidden_notes(caller: Caller, hidden: OutOfSight) -> list[Note]:
    def log(seed: int) -> object:
        return caller.call(Replay(seed, hidden.run.draws, hidden.run.values), hidden.x)

    with suppress(OutOfBudget):
        first = logged(partial(log, hidden.run.seed))
        for attempt in range(1, 20):
            if notes := first_parting(first, logged(partial(log, hidden.run.seed + attempt))):
                return notes
    return []
