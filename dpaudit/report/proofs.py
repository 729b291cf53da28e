"""A proof, or a calculated violation, in words. Each function takes a proof as it is shown."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from dpaudit.claims import Claim, PrivacyProfile
from dpaudit.claims.claim import TOLERANCE
from dpaudit.events.wording import rounded
from dpaudit.report import wording
from dpaudit.report.claim_words import allowance, quantity
from dpaudit.report.ledgers import line_texts
from dpaudit.report.wording import Row, counted, labelled
from dpaudit.storage.withheld import event_words

if TYPE_CHECKING:
    from dpaudit.results import Proof, Witness

_DIGITS = 4


def verdict_of(proof: Proof) -> str:
    """Its status, in an audit's word where there is one."""
    return wording.VIOLATION if proof.violated else proof.status


def neighbours(proof: Proof) -> str:
    """A count may shorten its witness, but a proof is of the full horizon alone."""
    return proof.relation.replace(" over up to ", " over ")


def name_of_parameter(claim: Claim | None) -> str:
    """What `lower` and `upper` bound."""
    return quantity(claim) if claim else "epsilon"


def at_least(lower: float, claim: Claim | None) -> str:
    """An exact loss, rounded down, but for the rounding error that every claim is allowed."""
    above = claim.limit if claim and lower > claim.limit * (1 + TOLERANCE) else None
    return _plain(wording.lower_bound(lower * (1 + TOLERANCE), above, _DIGITS))


def at_most(upper: float, claim: Claim | None = None) -> str:
    """A proved bound, rounded up likewise."""
    return _plain(wording.upper_bound(upper / (1 + TOLERANCE), _digits(upper, claim)))


def extent(proof: Proof) -> str:
    """Where the true value lies; empty if nothing is known of it."""
    low, high = at_least(proof.lower, proof.claim), at_most(proof.upper, proof.claim)
    if proof.upper == math.inf and proof.lower < math.inf:
        return f"at least {low}" if proof.lower else ""
    if low == high:
        return high
    return f"between {low} and {high}" if proof.lower else f"at most {high}"


def finding(proof: Proof) -> str:
    """What follows the subject's name in the first line."""
    claim = proof.claim
    if proof.status == "proved":
        return f"meets {claim} for all neighbours of this size"
    if proof.status == "measured":
        return f"has a true epsilon {_of(extent(proof))} at this size"
    if proof.violated:
        return f"claims {claim}, but {shown(proof)}"
    if proof.status == "inconclusive":
        return f"{f'claims {claim}, but ' if claim else ''}ignores its data at this size"
    return f"claims {claim}, which was neither proved nor refuted" if claim else "was not measured"


def shown(proof: Proof) -> str:
    """The bound that refutes the claim."""
    size = "is infinite" if proof.lower == math.inf else f">= {at_least(proof.lower, proof.claim)}"
    return f"{name_of_parameter(proof.claim)} {size} (calculated)"


def verdict_rows(proof: Proof) -> tuple[list[Row], list[Row]]:
    """The rows below the headline: a refutation's witness, and then all that is prose."""
    runs = ("Runs", f"{proof.samples:,} in all; seed {proof.seed}")
    if proof.witness and (proof.violated or proof.lower == math.inf):
        rows = [*chance_rows(proof), *bound_rows(proof), *cause_rows(proof)]
        return witness_rows(proof.witness), [*rows, runs]
    if proof.status in ("proved", "measured"):
        return [], proved_rows(proof)
    return [], [*open_rows(proof, "Why"), ("Neighbours", neighbours(proof)), runs]


def page_rows(proof: Proof) -> list[Row]:
    """The same for a report, which has its own places for the witness and the lines."""
    plain = replace(proof, lines=())
    if proof.status in ("proved", "measured"):
        return proved_rows(plain)[1:] + chance_rows(plain)
    rows = open_rows(plain, "Why") + chance_rows(plain)
    return rows + labelled("Remedy", [text for _, text in cause_rows(plain)])


def witness_rows(witness: Witness) -> list[Row]:
    """The pair and the event."""
    return [*witness.words, ("Event", event_words(witness))]


def proved_rows(proof: Proof, more_runs: int = 0, bound: str = "") -> list[Row]:
    """What was proved, and on what terms. An audit adds its own runs, and their bound."""
    agree = f"{counted(proof.plain_runs + more_runs, 'run')} of the code agree"
    return [
        ("Neighbours", neighbours(proof)),
        *extent_rows(proof),
        *labelled("Spent by", line_texts((n for n in proof.lines if n.spent), notes=False)),
        ("Checked", f"{counted(proof.paths, 'path')}; {agree}{bound and f', and show {bound}'}"),
        ("Holds for", terms(proof)),
    ]


def terms(proof: Proof) -> str:
    """What "proved" means, for this proof."""
    return wording.TERMS_OF_A_PROOF + "; followed as a batch of one" * proof.batch_of_one


def extent_rows(proof: Proof) -> list[Row]:
    """The true value, as far as it is known, under the name of the claim's parameter."""
    return labelled(f"True {name_of_parameter(proof.claim)}", [extent(proof)])


def bound_rows(proof: Proof) -> list[Row]:
    """The same where the claim is not proved. A bound from above is, and so states its terms."""
    if proof.upper == math.inf:
        return []
    [(label, text)] = extent_rows(proof)
    return [(label, f"{text}. The upper end is proved for {terms(proof)}")]


def open_rows(proof: Proof, label: str) -> list[Row]:
    """Why a proof decided nothing, where, and what is known all the same."""
    why = labelled(label, [proof.reason, *line_texts(proof.lines)])
    return why + (bound_rows(proof) or extent_rows(proof))


def chance_rows(proof: Proof) -> list[Row]:
    """The event's chance on either input, and what the claim allows."""
    if proof.calculation is None:
        return []
    claim, (p, _), (least, q) = proof.claim, proof.calculation.first, proof.calculation.second
    digits = _digits(proof.lower, claim)
    is_loose = least < q * (1 - 10.0**-digits)  # As for an event that only rounding could give.
    text = f"{p:.{digits}g} against {'at most ' * is_loose}{q:.{digits}g}"
    if proof.holds_user_data or not q:
        return [("Chance", text)]
    text += f": {'at least ' * is_loose}{rounded(p / q, digits)} times as likely"
    return [("Chance", f"{text}; {allowance(claim, q, digits)}" if claim else text)]


def cause_rows(proof: Proof) -> list[Row]:
    """The lines of a refutation, and the noise that would mend it."""
    mend, lines = "", line_texts(line for line in proof.lines if line.spent)
    if any(line.spent and line.law and line.scale is None for line in proof.lines):  # A coin.
        is_known = 1 < proof.factor < math.inf
        excess = is_known and f"the cost is {at_most(proof.factor)} times what the claim allows"
        return labelled("Cause", [*lines, excess or ""])
    if 1 < proof.factor < 1.9:
        mend = (
            f"{_plain(wording.upper_bound(_less_rounding(100 * (proof.factor - 1))))}% more noise"
        )
    elif 1 < proof.factor < math.inf:
        mend = f"{at_most(proof.factor)} times the noise"
    return labelled("Cause", [*lines, mend and f"{mend} would meet the claim"])


def sentence(proof: Proof, more_runs: int = 0) -> str:
    """One or two sentences for a paper: the size, the claim, the method and its limits."""
    of = f"Symbolic execution of {proof.subject} ({neighbours(proof)})"
    claim = f"its claim of {wording.symbols(str(proof.claim))}"
    name = wording.symbols(name_of_parameter(proof.claim))
    if proof.violated:
        return (
            f"{of} refuted {claim}: {name} ≥ {at_least(proof.lower, proof.claim)}. That is the "
            "calculated loss of one event on one pair of inputs, over the real numbers and with "
            "ideal samplers, and rests on no sampling."
        )
    if proof.status in ("undecided", "inconclusive"):
        return f"{of} was {proof.status} about {claim if proof.claim else 'its ε'}: {proof.reason}"
    true = f"true {name} is {extent(proof)}"
    found = (
        f"proved {claim} for all neighbouring inputs" if proof.claim else f"showed that its {true}"
    )
    if proof.claim and extent(proof) and not isinstance(proof.claim, PrivacyProfile):
        found += f"; its {true}"
    runs = counted(proof.plain_runs + more_runs, "plain run")
    return (
        f"{of} {found}. The proof covers {counted(proof.paths, 'path')}, agrees with {runs}, and "
        f"holds for {terms(proof)}."
    )


def _digits(value: float, claim: Claim | None) -> int:
    """A faint leak shows only in the later digits."""
    excess = value - claim.limit * (1 + TOLERANCE) if claim else 1.0
    return max(_DIGITS, min(2 - math.floor(math.log10(excess)), 10) if 0 < excess < 1 else 0)


def _of(extent: str) -> str:
    return extent if extent.startswith("between") else f"of {extent}"


def _less_rounding(value: float) -> float:
    return float(f"{value:.6g}")


def _plain(figure: str) -> str:
    return figure.rstrip("0").rstrip(".") if "." in figure and "e" not in figure else figure
