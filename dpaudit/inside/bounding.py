"""The upper end of a proof: a bound that holds for all neighbours, or why there is none."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from dpaudit.claims import Claim
from dpaudit.errors import SubjectError
from dpaudit.exact.losses import threshold
from dpaudit.inside.examination import Examination, within_floats
from dpaudit.inside.pricing import Upper, priced
from dpaudit.inside.reasons import Parting
from dpaudit.neighbours.relation import Relation
from dpaudit.outputs.nodes import Raised
from dpaudit.proof.bounds import Prover
from dpaudit.proof.differences import Differences, differences_of, listed_pairs
from dpaudit.proof.merging import Outlines
from dpaudit.proof.suspects import Suspects
from dpaudit.proof.zipping import EITHER_WAY, shared_symbols, zipped
from dpaudit.search.climbing import Pair
from dpaudit.tracing.record.agreement import FEW_WALKS, MOST_WALKS
from dpaudit.tracing.record.tree import SymbolicInput, Tree
from dpaudit.tracing.stops import OutOfBudget, Stop, TooLarge, Unsupported
from dtol.output.text import user_traceback

MAX_ENTRIES = 20_000
"""Numbers in an input that is made symbolic."""
VAST = TooLarge(f"An input has over {MAX_ENTRIES:,} numbers.")
SPENT = Unsupported(
    "The proof's share of the time or the runs was spent before all paths were checked. Allow "
    "more, or try a smaller size."
)
_FIRST_PAIRS, _PAIRS_PAST_A_FAILURE = 8, 16
_RESERVED = 0.3
"""The share of a budget that is kept to check a tree."""
_PROGRAMS_FOR_A_LEAD = 200
_NO_LOSS = 1e-12
_UNLIKE = "The two inputs of a pair draw, decide or return in different ways."

Wanted = Literal["proof", "bound", "least"]
"""A bound only if it meets the claim; in any case; or the least that can be found."""
Exact = Callable[[Any, Any], float]
"""An upper bound on the claim's parameter for one pair, from its exact laws."""


def upper_bound(
    examination: Examination,
    relation: Relation,
    claim: Claim,
    exact: Exact,
    wanted: Wanted = "proof",
) -> Upper:
    """As much of a bound as is `wanted`."""
    upper, least = Upper(), wanted == "least"
    try:
        with within_floats():
            if (found := differences_of(relation)) is not None:
                upper = _of_all(examination, relation, claim, *found, least=least)
            else:
                upper = _of_listed(examination, *listed_pairs(relation), claim, exact, least=least)
            if not upper.holds and wanted == "proof":
                return replace(upper, value=math.inf)
            if upper.value < math.inf:
                if upper.tree is not None:
                    examination.confirm(upper.tree, MOST_WALKS)
                examination.agreement.require_coverage()
    except (Stop, OutOfBudget) as stop:
        return Upper(stop=stop if isinstance(stop, Stop) else SPENT, suspects=upper.suspects)
    return upper


def _of_all(
    examination: Examination,
    relation: Relation,
    claim: Claim,
    inputs: SymbolicInput,
    differences: Differences,
    *,
    least: bool,
) -> Upper:
    if math.prod(inputs.shape) > MAX_ENTRIES:
        raise VAST
    try:
        with examination.caller.reserving(_RESERVED):
            tree, unfinished = examination.tree(inputs, most_outputs=1), None
    except (TooLarge, OutOfBudget) as stop:
        if (last := examination.explorer.last) is None or last.x is not inputs:
            raise
        tree, unfinished = last, stop if isinstance(stop, Stop) else SPENT
    prover = Prover(tree.symbols, differences, lambda: examination.caller.charge(0))
    if unfinished:
        prover.prices.programs_left = _PROGRAMS_FOR_A_LEAD
    with examination.caller.interrupting():
        upper, bound = priced(prover, tree, claim, least=least)
    if unfinished:  # Its paths bound nothing, but may show where the trouble is.
        upper = Upper(stop=upper.stop if type(upper.stop) is Parting else unfinished)
    for first, second in Suspects(tree, differences).pairs(bound):
        with suppress(ValueError):
            relation.check(first, second)
            upper.suspects.append(Pair.given(first, second))
    if not unfinished:
        if _only_raises(tree) or any(leaf.unconfirmed for leaf in tree.leaves):
            examination.confirm(tree)
        _require_an_output(tree)
        if (outlines := Outlines()).of(tree) not in outlines.with_data and not _is_cut(tree):
            upper = _blind()
        upper = replace(upper, paths=sum(1 for _ in tree.leaves), tree=tree)
    return upper


def _blind() -> Upper:
    return Upper(0.0, True, 0.0, sees_data=False)


def _is_cut(tree: Tree) -> bool:
    return any(leaf.cut is not None for leaf in tree.leaves)


def _only_raises(tree: Tree) -> bool:
    ends = (leaf.path.returned for leaf in tree.leaves if not leaf.following)
    return bool(tree.errors) and all(type(end) is Raised for end in ends)


def _require_an_output(tree: Tree) -> None:
    if _only_raises(tree):
        raise SubjectError(f"The subject failed on every run:\n{user_traceback(tree.errors[0])}")


def _of_listed(
    examination: Examination,
    inputs: Sequence[Any],
    pairs: Iterator[tuple[int, int]],
    claim: Claim,
    exact: Exact,
    *,
    least: bool,
) -> Upper:
    """Each pair is settled by shifts, or else by its exact laws."""
    symbols, trees = shared_symbols(), dict[int, Tree]()
    prover = Prover(symbols, EITHER_WAY, lambda: examination.caller.charge(0))
    outlines, numbers = Outlines(), dict[int, int]()
    worst, sees_data, n_failed = Upper(0.0, True, 0.0), False, 0
    for turn, places in enumerate(pairs):
        for place in places:
            if place not in trees:
                trees[place] = examination.tree(inputs[place], symbols, most_outputs=1)
                numbers[place] = outlines.of(trees[place])
                examination.confirm(trees[place], MOST_WALKS if turn < _FIRST_PAIRS else FEW_WALKS)
        first, second = (inputs[place] for place in places)
        both = zipped(*(trees[place] for place in places))
        own = (
            priced(prover, both, claim, least=least)[0]
            if both
            else Upper(stop=Unsupported(_UNLIKE))
        )
        if numbers[places[0]] == numbers[places[1]] and not _is_cut(trees[places[0]]):
            own = _blind()
        is_new = least and own.value > worst.value
        if (is_new or not own.holds) and (value := exact(first, second)) < own.value:
            holds = value <= threshold(claim)
            own = replace(own, value=value, holds=holds, stop=None)
            if claim.needs_pure:
                own = replace(own, epsilon=value, sees_data=value > _NO_LOSS)
        sees_data |= own.sees_data
        if own.value > worst.value or not worst.suspects or (worst.holds and not own.holds):
            worst = replace(
                own, holds=own.holds and worst.holds, suspects=[Pair.given(first, second)]
            )
        n_failed += not worst.holds
        if worst.value < math.inf and not least and n_failed > _PAIRS_PAST_A_FAILURE:
            worst = replace(worst, value=math.inf, epsilon=math.inf)  # The rest is not known.
        if worst.value == math.inf:
            break
    if not sees_data:
        _require_an_output(trees[places[0]])
    paths = sum(1 for tree in trees.values() for _ in tree.leaves)
    return replace(worst, paths=paths, sees_data=sees_data)
