"""A proof's costs in words: the lines that spend, or what nothing pays for and how to mend it."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from typing import Any, Literal

from dpaudit.proof.bounds import Bound
from dpaudit.proof.needs import Coin, Need, forms_of
from dpaudit.proof.shifts import Cost
from dpaudit.tracing.explain.lines import line_at, multiplied
from dpaudit.tracing.laws import CHOICE, Draw
from dpaudit.tracing.ledger import Line
from dpaudit.tracing.record.symbols import PIECEWISE, Symbols
from dpaudit.tracing.sites import shown
from dpaudit.tracing.stops import Note, Stop, Unsupported

_MOST_NOTES = 4


class Parting(Unsupported):
    """The subject branches on raw data."""


def spending_lines(bound: Bound, unit: Literal["epsilon", "mu"]) -> tuple[Line, ...]:
    """One for each place and law, the costliest first."""
    cost, factors = bound.cost, _factors(bound)
    groups: dict[Any, list[tuple[Draw, Any]]] = defaultdict(list)
    for draw, spent in cost.spent:
        if draw.site and spent:
            groups[shown(draw.site), draw.law.name].append((draw, spent))
    lines = []
    for own in groups.values():
        (law, site, scale, *_), share = own[0][0], sum(spent for _, spent in own)
        if law is CHOICE:
            lines.append(line_at(site, float(share), "the data changes this chance", law=law.name))
            continue
        # The shares of a Gaussian cost are those of its square.
        spent = math.sqrt(share * cost.value) if unit == "mu" else float(share)
        scale = 1 / law.rate if law.whole and law.rate else scale
        later = [] if law.whole else [factors[draw] for draw, _ in own if draw in factors]
        note = f"{law.name} noise of scale {scale:.6g}{multiplied(later)}"
        lines.append(line_at(site, spent, note, unit=unit, law=law.name, scale=scale))
    return tuple(sorted(lines, key=lambda line: -line.spent))


def _factors(bound: Bound) -> dict[Draw, float]:
    """By how much each draw has been multiplied when it is first looked at."""
    found: dict[Any, float] = {}
    for path in (leaf.path for leaf in bound.route):
        symbols: Any = path.symbols
        forms = list(forms_of(path))
        for form in (*symbols.arguments_in(*forms), *forms):
            for i in filter(symbols.law, form.terms):
                found.setdefault(symbols[i], abs(float(form.terms[i])) / (symbols[i].scale or 1))
    return found


def stop_of(cost: Cost, symbols: Symbols, is_pure: bool) -> Stop:
    """Why a cost is infinite."""
    needs = [need for need in cost.unmet if type(need) is Need]
    moving = [need for need in needs if symbols.data_in(need.form)] or needs
    if not moving:
        notes = [
            (coin.site, "has a chance that the data may bring to 0")
            for coin in cost.unmet
            if type(coin) is Coin
        ]
        return Unsupported(_COIN, *notes)
    reason, notes = _diagnosis(moving[0], symbols, is_pure)
    uses = [(need.origin.site, f"{need.origin.use} {_what(need)}") for need in moving]
    kind = Parting if reason is _BRANCH else Unsupported
    return kind(reason, *list(dict.fromkeys([*notes, *uses]))[:_MOST_NOTES])


def _what(need: Need) -> str:
    return "a value that the data moves" if need.origin.laws else "data without noise"


def _diagnosis(need: Need, symbols: Symbols, is_pure: bool) -> tuple[str, list[Note]]:
    _, use, laws = need.origin
    within = symbols.terms_in(need.form)
    terms: list[Any] = [symbols[i] for i in within if symbols.data[i]]
    draws: list[Any] = [symbols[i] for i in need.form.terms if symbols.law(i)]
    drawn = [(draw.site, f"draws {draw.law.name} noise") for draw in draws]
    if use == "repeats":
        return _LOOP, []
    wild: list[Any] = [symbols[i] for i in within if i in symbols.wild]
    if wild and not symbols.draws_in(*wild[0].arguments):
        # An opaque term's name goes on to say what it was called with.
        name = re.split(r"[({\[]", wild[0].function)[0]
        return _WILD, [(wild[0].site, f"calls `{name}` on data")]
    if not laws and use.startswith("calls") and any(symbols.draws[i] for i in symbols.wild):
        return _FIXED.format("hand-made"), []
    if not laws:
        return _BRANCH if use == "compares" else _MIXED if use.startswith("calls") else _BARE, []
    if "Gaussian" in laws and not draws:
        return _GAUSSIAN if is_pure else _MIXED if use.startswith("calls") else _NO_SHIFT, []
    if not draws:
        return _FIXED.format(" and ".join(sorted(laws))), []
    if all(draw.law.whole for draw in draws) and not symbols.is_whole(need.form):
        return _WHOLE, drawn
    if curved := [term for term in terms if term.function not in PIECEWISE]:
        return _CURVED, [(term.site, f"calls `{term.function}` on data") for term in curved]
    return _NO_SHIFT, drawn


_BRANCH = (
    "The subject branches on raw data, where two neighbours may part. Add the noise first; or if "
    "this only bounds a value, write it with `np.clip`, `np.minimum` or `np.where`. Else list the "
    "inputs in Pairs or Records."
)
_BARE = "A value that depends on the data is used as it is, with no noise added. Add noise first."
_WILD = (
    "A function of the data has no rule, or may be infinite or NaN. Keep a divisor or a "
    "logarithm's argument away from 0, as in `c / np.maximum(norm, c)`; add the noise first; or "
    "list the inputs in Pairs or Records."
)
_GAUSSIAN = (
    "Gaussian noise meets no pure epsilon. Claim a delta too, or give claim=GaussianDP(mu); or "
    "draw Laplace noise."
)
_MIXED = (
    "There is no bound on a function of both the data and noisy values, such as a gradient at a "
    "noisy point. Clip it with `np.clip`, and then add a draw of its own. A clip to the 2-norm "
    "serves too, if each row of a stream enters one step, in a fixed order."
)
_FIXED = (
    "The data is hidden only by {} noise, which cannot be shifted as it is used here. Draw it "
    "with `rng.laplace`, `exponential`, `gumbel`, `normal` or `geometric`, and add it to the data."
)
_WHOLE = (
    "Noise of whole numbers is added to data that may move by a fraction of the noise's step. Add "
    "it unscaled, to data that is rounded first or to whole inputs in Pairs or Records."
)
_CURVED = (
    "There is no bound on how far a function of the data can move. Clip its result before the "
    "noise is added."
)
_COIN = (
    "There is no bound on how far the data changes a chance. Write a choice as a softmax, with "
    "`rng.choice(p=...)`, or as a noisy maximum; keep a lone coin's chance away from 0 and 1."
)
_LOOP = (
    "How often a loop repeats depends on the data. Draw its outcome at once, as with "
    "`rng.choice(p=...)`."
)
_NO_SHIFT = (
    "No shift of the noise keeps one of the paths: a draw is used twice, cancels, is clipped or "
    "released, or can only move one way. Give each use a draw of its own."
)
