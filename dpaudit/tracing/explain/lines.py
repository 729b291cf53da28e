"""The lines of a ledger, from a priced path."""

from __future__ import annotations

import linecache
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any

from dpaudit.tracing.align.costs import Alignment, Cost
from dpaudit.tracing.laws import CHOICE, GAUSSIAN, UNIFORM
from dpaudit.tracing.ledger import Line, place_text
from dpaudit.tracing.sites import Site, is_subjects, is_users, shown
from dpaudit.tracing.stops import Note

_MOST_CALLERS = 4
_MOST_USES = 2
_TOOLKITS = ("numpy", "scipy", "pandas", "sklearn", "joblib", "dtol")


def line_at(site: Site, spent: float, note: str, **details: Any) -> Line:
    (file, line), *callers = shown(site)
    source, note = linecache.getline(file, line).strip(), note + _within(site)
    return Line(file, line, spent, note, source, tuple(callers[:_MOST_CALLERS]), **details)


def faulty_lines(notes: Iterable[Note]) -> list[Line]:
    """One line for each place, in the order of the notes, but a library's last."""
    merged: dict[Site, dict[str, None]] = defaultdict(dict)
    for site, note in notes:
        if site:
            merged[shown(site)][note + _within(site)] = None
    sites = sorted(merged, key=lambda site: not is_subjects(site[0][0]))
    return [line_at(site, math.inf, "; ".join(merged[site])) for site in sites]


def drawing_lines(alignment: Alignment, cost: Cost | None) -> list[Line]:
    """One line for each place and law that drew. With no `cost`, nothing pays."""
    groups: dict[tuple[Site, str, str], list[int]] = defaultdict(list)
    for index, draw in enumerate(alignment.draws):
        if index not in alignment.parents and draw.site:
            groups[shown(draw.site), draw.law.name, _within(draw.site)].append(index)
    lines = [
        (_drawing_line(key[0], found, alignment, cost), key[2]) for key, found in groups.items()
    ]
    return [replace(line, note=line.note + within) for line, within in lines]


def _within(site: Site) -> str:
    """The line of a library that the user called: the first outside the folder of its sampler."""
    below = takewhile(lambda place: not is_users(place[0]), site if shown(site) != site else ())
    packages = ((place, place[0].partition(f"site-packages{os.sep}")[2]) for place in below)
    places = [place for place, path in packages if path and not path.startswith(_TOOLKITS)]
    if not places:
        return ""
    outer = (p for p in places if os.path.dirname(p[0]) != os.path.dirname(places[0][0]))
    place = next(outer, places[0])
    return f", in {place_text(*place)} `{linecache.getline(*place).strip()}`"


def _drawing_line(site: Site, indices: list[int], alignment: Alignment, paid: Cost | None) -> Line:
    law, count, cost = alignment.draws[indices[0]].law, len(indices), paid or Cost()
    draws = f"{count:,} draw{'s' * (count != 1)}"
    if law.rate is None and law is not GAUSSIAN:
        ratios = [cost.ratios[i] for i in indices if i in cost.ratios]
        if ratios:
            note = f"the data changed the chance of {len(ratios):,} of {draws}"
        elif indices[0] in alignment.kept or law not in (UNIFORM, CHOICE):
            note = f"{draws}, the same on both inputs; such a draw hides no data"
        else:
            note = f"{draws}, with the same chances on both inputs"
        return line_at(site, math.fsum(ratios), f"{law.name}: {note}", law=law.name)
    shifts = {i: abs(cost.shifts[i]) for i in indices if abs(cost.shifts.get(i, 0)) > 1e-12}
    scales = {
        i: 1 / law.rate if law.whole and law.rate else alignment.draws[i].scale
        for i in shifts or indices[:1]
    }
    distances = [shift * (1 if law.whole else scales[i]) for i, shift in shifts.items()]
    note = f"{law.name} noise of scale {_span(scales.values())}{_factor(alignment, scales)}: "
    if law is GAUSSIAN:
        spent, moved, measure = math.hypot(*shifts.values()), math.hypot(*distances), " in 2-norm"
    else:
        spent, moved = math.fsum(shifts.values()) * (law.rate or 0), math.fsum(distances)
        spent += math.fsum(cost.ratios.get(i, 0.0) for i in indices)  # for a truncated law
        measure = " in all"
    if shifts:
        note += f"the data moved {len(shifts):,} of {draws} by {moved:.6g}"
        note += measure * (len(shifts) > 1) + _uses(site, shifts, alignment)
    else:
        note += f"the data moved none of {draws}" if paid else draws
    unit = "mu" if law is GAUSSIAN and cost.mu else "epsilon"
    least = min(scales.values())
    return line_at(site, spent, note, unit=unit, law=law.name, scale=least, moved=moved)


def _span(values: Iterable[float]) -> str:
    least, *_, most = sorted([*values] * 2)
    return f"{least:.6g}" if math.isclose(least, most) else f"{least:.6g} to {most:.6g}"


def _factor(alignment: Alignment, scales: dict[int, float]) -> str:
    """By how much the noise has been multiplied when it is first looked at."""
    factors = [
        abs(alignment.constraints[rows[0]].form.terms[i]) / scale
        for i, scale in scales.items()
        if (rows := alignment.constraints_on.get(i)) and scale and not alignment.draws[i].law.whole
    ]
    return multiplied(factors)


def multiplied(factors: list[float]) -> str:
    """What to say after a scale that is not all the noise's size, as SciPy's never is."""
    is_kept = all(math.isclose(factor, 1) for factor in factors)
    return "" if is_kept else f", later multiplied by {_span(factors)}"


def _uses(site: Site, indices: Iterable[int], alignment: Alignment) -> str:
    """Where else the moved draws were looked at."""
    held = (i for index in indices for i in alignment.constraints_on[index] if i in alignment.gaps)
    sites = dict.fromkeys(alignment.constraints[i].site for i in held)
    places = dict.fromkeys(shown(use)[0] for use in sites if use and shown(use)[0] != site[0])
    named = [place_text(*place) for place in places][:_MOST_USES]
    return f"; used at {' and '.join(named)}" if named else ""
