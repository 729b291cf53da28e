"""The lines of a ledger, from a traced path."""

from __future__ import annotations

import linecache
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from dpaudit.tracing.costs import Cost
from dpaudit.tracing.laws import CHOICE, GAUSSIAN, UNIFORM
from dpaudit.tracing.leading import Leader
from dpaudit.tracing.ledger import Line, place_text
from dpaudit.tracing.paths import TracedPath
from dpaudit.tracing.sites import Site, is_subjects, library_place, shown
from dpaudit.tracing.stops import Note

_MOST_CALLERS = 4
_MOST_USES = 2


def faulty_lines(notes: Iterable[Note]) -> list[Line]:
    """One line for each place, in the order of the notes, but a library's last."""
    merged: dict[Site, dict[str, None]] = defaultdict(dict)
    for site, note in notes:
        if site:
            merged[shown(site)][note + _within(site)] = None
    sites = sorted(merged, key=lambda site: not is_subjects(site[0][0]))
    return [_line(site, math.inf, "; ".join(merged[site])) for site in sites]


def drawing_lines(path: TracedPath) -> list[Line]:
    """One line for each place and law that drew. Where nothing pays, they spent nothing."""
    leader = path.leader
    cost = max(path.costs, key=lambda cost: cost.epsilon) if not path.unpaid else Cost()
    groups: dict[tuple[Site, str, str], list[int]] = defaultdict(list)
    for index, draw in enumerate(leader.draws[: len(leader.values)]):
        if index not in leader.children and draw.site:
            groups[shown(draw.site), draw.law.name, _within(draw.site)].append(index)
    lines = [
        (_drawing_line(key[0], indices, path, cost), key[2]) for key, indices in groups.items()
    ]
    return [replace(line, note=line.note + within) for line, within in lines]


def _within(site: Site) -> str:
    place = library_place(site)
    return f", in {place_text(*place)} `{linecache.getline(*place).strip()}`" if place else ""


def _drawing_line(site: Site, indices: list[int], path: TracedPath, cost: Cost) -> Line:
    leader = path.leader
    law, count = leader.draws[indices[0]].law, len(indices)
    draws = f"{count:,} draw{'s' * (count != 1)}"
    if law.rate is None and law is not GAUSSIAN:
        ratios = [cost.ratios[i] for i in indices if i in cost.ratios]
        if ratios:
            note = f"the data changed the chance of {len(ratios):,} of {draws}"
        elif leader.draws[indices[0]].kept or law not in (UNIFORM, CHOICE):
            note = f"{draws}, the same on both inputs; such a draw hides no data"
        else:
            note = f"{draws}, with the same chances on both inputs"
        return _line(site, math.fsum(ratios), f"{law.name}: {note}", law=law.name)
    shifts = {i: abs(cost.shifts[i]) for i in indices if abs(cost.shifts.get(i, 0)) > 1e-12}
    scales = {i: _scale(leader, i) for i in shifts or indices[:1]}
    least, most = min(scales.values()), max(scales.values())
    distances = [shift * (1 if law.whole else scales[i]) for i, shift in shifts.items()]
    size = f"{least:.6g}" if math.isclose(least, most) else f"{least:.6g} to {most:.6g}"
    note = f"{law.name} noise of scale {size}: "
    if law is GAUSSIAN:
        spent, moved, measure = math.hypot(*shifts.values()), math.hypot(*distances), " in 2-norm"
    else:
        spent, moved = math.fsum(shifts.values()) * (law.rate or 0), math.fsum(distances)
        spent += math.fsum(cost.ratios.get(i, 0.0) for i in indices)  # for a truncated law
        measure = " in all"
    if shifts:
        note += f"the data moved {len(shifts):,} of {draws} by {moved:.6g}"
        note += measure * (len(shifts) > 1) + _rescaling(leader, shifts) + _uses(site, shifts, path)
    else:
        note += draws if path.unpaid else f"the data moved none of {draws}"
    unit = "mu" if law is GAUSSIAN and path.mu else "epsilon"
    return _line(site, spent, note, unit=unit, law=law.name, scale=least, moved=moved)


def _scale(leader: Leader, index: int) -> float:
    """As drawn; or, for a draw at scale 1, as first used."""
    draw = leader.draws[index]
    if draw.law.whole:
        return 1 / (draw.law.rate or 1)
    held = leader.constraints_on.get(index)
    if draw.scale != 1 or not held:
        return draw.scale
    return abs(leader.constraints[held[0]].terms[index])


def _rescaling(leader: Leader, indices: Iterable[int]) -> str:
    """Noise that is scaled down after it is drawn hides that much less."""
    factors = [
        abs(leader.constraints[leader.constraints_on[i][0]].terms[i]) / _scale(leader, i)
        for i in indices
        if not leader.draws[i].law.whole
    ]
    least = min(factors, default=1.0)
    return "" if least > 1 - 1e-9 else f", before it is multiplied by {least:.6g}"


def _uses(site: Site, indices: Iterable[int], path: TracedPath) -> str:
    """Where else the moved draws were looked at."""
    leader = path.leader
    held = (i for index in indices for i in leader.constraints_on[index] if i in path.follower.gaps)
    sites = dict.fromkeys(leader.constraints[i].site for i in held)
    places = dict.fromkeys(shown(use)[0] for use in sites if use and shown(use)[0] != site[0])
    named = [place_text(*place) for place in places][:_MOST_USES]
    return f"; used at {' and '.join(named)}" if named else ""


def _line(site: Site, spent: float, note: str, **details: Any) -> Line:
    (file, line), *callers = site
    source = linecache.getline(file, line).strip()
    return Line(file, line, spent, note, source, tuple(callers[:_MOST_CALLERS]), **details)
