"""The trees of two listed inputs as one tree, whose only datum is 0 on one and 1 on the other.

That takes a partner for each path, which looks at the same noise in the same way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from dpaudit.proof.differences import Ball, Differences
from dpaudit.proof.needs import forms_of
from dpaudit.tracing.laws import GAUSSIAN
from dpaudit.tracing.record.path import Affine, Choice, Path
from dpaudit.tracing.record.symbols import ONE, Symbols, symbol
from dpaudit.tracing.record.tree import Leaf, Stage, Tree

EITHER_WAY = Differences(1, (Ball(ONE, ONE), Ball(-ONE, -ONE)))
_WHICH = 0


def shared_symbols() -> Symbols:
    """For trees that are to be zipped."""
    symbols = Symbols()
    symbols.datum(0, 1)
    return symbols


class _Unlike(Exception):
    """Some path has no partner."""


def zipped(one: Tree, other: Tree) -> Tree | None:
    """None unless the trees differ in their constants alone."""
    # A loop's repeats multiply the chances of its exits, and a Gaussian shift must be known from
    # the decisions before it. Partners must then be in the same place.
    is_strict = any(leaf.repeat for tree in (one, other) for leaf in tree.leaves)
    is_strict |= any(one.symbols.law(i) is GAUSSIAN for i in range(len(one.symbols)))
    zipper = _Zipper(one.symbols, is_strict)
    try:
        zipper.stage(one.stages[0], other.stages[0])
        for (mine, theirs), stage in zipper.queue:
            stage.leaves = [zipper.leaf(*partners) for partners in zipper.partners(mine, theirs)]
    except _Unlike:
        return None
    stages = sorted((stage for _, stage in zipper.queue), key=lambda stage: stage.start)
    return Tree(one.symbols, None, stages=stages)


class _Zipper:
    def __init__(self, symbols: Symbols, is_strict: bool) -> None:
        self._symbols, self._is_strict = symbols, is_strict
        self.queue: list[tuple[tuple[Stage, Stage], Stage]] = []
        self._stages: dict[tuple[Stage, Stage], Stage] = {}
        self._shapes: dict[int, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._terms: dict[tuple[int, int], int] = {}

    def stage(self, one: Stage, other: Stage) -> Stage:
        if (one, other) not in self._stages:
            self._stages[one, other] = Stage(one.start)
            self.queue.append(((one, other), self._stages[one, other]))
        return self._stages[one, other]

    def partners(self, one: Stage, other: Stage) -> Iterator[tuple[Leaf, Leaf]]:
        waiting = defaultdict(list)
        for leaf in sorted(other.leaves, key=lambda leaf: leaf.decisions, reverse=True):
            waiting[self._outline(leaf)].append(leaf)
        for leaf in sorted(one.leaves, key=lambda leaf: leaf.decisions):
            if not (found := waiting[self._outline(leaf)]):
                raise _Unlike
            yield leaf, found.pop()
        if any(waiting.values()):
            raise _Unlike

    def _outline(self, leaf: Leaf) -> Hashable:
        """All of a leaf but its constants."""
        path = leaf.path
        return (
            tuple(map(self._shape, forms_of(path))),
            tuple(row.relation for row in path.constraints),
            tuple(choice.outcome for choice in path.choices.values()),
            tuple(p._replace(value=Affine) if type(p.value) is Affine else p for p in path.output),
            leaf.following and leaf.following.start,
            self._is_strict and (leaf.decisions, leaf.repeat),
            leaf.cut,
        )

    def _shape(self, form: Affine) -> tuple[Any, ...]:
        return tuple(sorted((self._number(i), a) for i, a in form.terms.items()))

    def _number(self, index: int) -> int:
        """The same for two terms that differ in their constants alone."""
        if index not in self._shapes:
            term = self._symbols.term(index)
            key = (term.function, *map(self._shape, term.arguments)) if term else index
            self._shapes[index] = self._numbers.setdefault(key, len(self._numbers))
        return self._shapes[index]

    def leaf(self, one: Leaf, other: Leaf) -> Leaf:
        forms = map(self._form, forms_of(one.path), forms_of(other.path))
        rows = tuple(row._replace(form=next(forms)) for row in one.path.constraints)
        choices = {
            key: Choice((*weights[:outcome], next(forms)), outcome, site)
            for key, (weights, outcome, site) in one.path.choices.items()
        }
        output = tuple(
            p._replace(value=next(forms)) if type(p.value) is Affine else p for p in one.path.output
        )
        following = one.following and other.following and self.stage(one.following, other.following)
        path = Path(self._symbols, rows, choices, output)
        is_truncated = one.is_truncated or other.is_truncated
        return replace(one, path=path, following=following, is_truncated=is_truncated)

    def _form(self, one: Affine, other: Affine) -> Affine:
        mine, theirs = (
            sorted(f.terms, key=lambda i: (self._number(i), f.terms[i])) for f in (one, other)
        )
        form = symbol(_WHICH) * (other.constant - one.constant) + one.constant
        terms = {self._term(i, j): one.terms[i] for i, j in zip(mine, theirs, strict=True)}
        return Affine(form.constant, {**form.terms, **terms})

    def _term(self, one: int, other: int) -> int:
        if one == other:
            return one
        if (one, other) not in self._terms:
            symbols, pair = self._symbols, (one, other)
            mine, theirs = symbols.term(one), symbols.term(other)
            assert mine is not None
            assert theirs is not None
            term = mine._replace(arguments=tuple(map(self._form, mine.arguments, theirs.arguments)))
            lows, highs = zip(*(symbols.ranges[i] for i in pair), strict=True)
            ends = (min(lows), max(highs)) if symbols.wild.isdisjoint(pair) else None
            (self._terms[pair],) = symbols.opaque(term, ends, symbols.whole.issuperset(pair)).terms
        return self._terms[one, other]
