"""Adaptive composition: each step is priced for any values of the noisy sums before it.

A gradient that is taken at a noisy point holds earlier draws, and no shift of those keeps both the
point and the gradient. So a draw `z` that is added to some `m` gives way to the sum `y = m + z`,
which is the same on both inputs. Later terms then hold `y` as an unknown constant, and each path
must keep `m + z`, as if it returned that.

Any choice of `m` is sound, if it holds only earlier sums: the change from the draws to the sums is
then triangular, with Jacobian 1. All paths share one choice, so no shift hangs on a later decision.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import Any

from dpaudit.proof.needs import forms_of
from dpaudit.proof.rewriting import with_paths, with_values
from dpaudit.tracing.laws import GAUSSIAN
from dpaudit.tracing.record.path import Affine, Path, Piece, Term
from dpaudit.tracing.record.symbols import ALL, ZERO, Symbols, symbol
from dpaudit.tracing.record.tree import Tree


def conditioned(tree: Tree) -> Tree | None:
    """A tree whose bound is one for this tree too. None if no step hangs on earlier noise."""
    if any(leaf.repeat or leaf.cut is not None for leaf in tree.leaves):
        return None  # A pass that repeats would pay but once.
    symbols = tree.symbols
    if not any(map(all, zip(symbols.draws, symbols.data, strict=True))):
        return None
    covered = _covered([form for leaf in tree.leaves for form in forms_of(leaf.path)], symbols)
    if not (earlier := symbols.draws_in(*covered.values())):
        return None
    values = {i: _unknown(i, symbols, symbols.ranges[i]) for i in earlier - covered.keys()}
    sums = {}
    for draw, part in covered.items():
        part = symbols.substituted(part, values, once=True)
        values[draw], sums[draw] = _unknown(draw, symbols, ALL) - part, symbol(draw) + part

    def new_path(path: Path) -> Path:
        draws = sorted(symbols.draws_in(*forms_of(path)) & sums.keys())
        path = with_values(path, values)
        kept = (Piece(("sum", draw), "value", sums[draw]) for draw in draws)
        return replace(path, output=(*path.output, *kept))

    return with_paths(tree, new_path)


def _covered(forms: list[Affine], symbols: Symbols) -> dict[int, Affine]:
    """For each draw, what of the data goes with it wherever it is seen, and with no earlier one.

    The draws come in the order in which they are first used, whenever they were drawn.
    """
    holders = defaultdict(list)
    for form in dict.fromkeys([*symbols.arguments_in(*forms), *forms]):
        row = dict(form.terms)
        for i in sorted(filter(symbols.law, row)):
            holders[i].append(row)
    covered, later = {}, set(holders)
    for draw, (first, *others) in holders.items():
        law = symbols.law(draw)
        shares = {
            i: a / first[draw]
            for i, a in first.items()
            if symbols.data[i]
            and later.isdisjoint(symbols.draws[i])
            and all(row.get(i, 0) * first[draw] == a * row[draw] for row in others)
        }
        later.remove(draw)
        if shares and not law.whole and (law.rate is not None or law is GAUSSIAN):
            covered[draw] = Affine(ZERO, shares)
            for row, i in product((first, *others), shares):
                del row[i]
    return covered


def _unknown(draw: int, symbols: Symbols, ends: Any) -> Affine:
    """A value that neither the data nor a shift moves."""
    return symbols.opaque(Term(f"given {draw} within {ends}", (), (), float), ends)
