"""Paths of one output whose union is convex, as one path.

A maximum written as a loop also decides which value led on the way. No cheap shift keeps all that,
and none needs to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Constraint
from dpaudit.tracing.record.symbols import Symbols
from dpaudit.tracing.record.tree import Leaf, Node, Stage, Tree


def merged(leaves: Sequence[Leaf], symbols: Symbols, on_program: Callable[[], None]) -> list[Leaf]:
    """The leaves of one stage, with as many merged as can be, if they partition the noise."""
    if any(leaf.repeat or leaf.is_truncated or leaf.cut is not None for leaf in leaves):
        return list(leaves)
    alike = defaultdict(list)
    for leaf in leaves:
        choices = tuple(choice[:2] for choice in leaf.path.choices.values())
        alike[leaf.path.output, choices, leaf.following].append(leaf)

    def follows(row: Constraint, leaf: Leaf) -> bool:
        if any(row[:2] == own[:2] for own in leaf.path.constraints):
            return True
        on_program()
        return regions.implies(leaf.path.constraints, row, symbols)

    def is_apart(hull: Sequence[Constraint], leaf: Leaf, other: Leaf) -> bool:
        for mine, theirs in zip(
            leaf.path.choices.values(), other.path.choices.values(), strict=False
        ):
            if mine[:2] != theirs[:2]:
                if mine.weights == theirs.weights:
                    return True
                break
        on_program()
        return regions.is_empty((*hull, *other.path.constraints), symbols)

    result = []
    for members in alike.values():
        if len(members) > 1:
            rows = {row[:2]: row for leaf in members for row in leaf.path.constraints}.values()
            # The hull holds every member. If it meets no other leaf, it is their union.
            hull = tuple(row for row in rows if all(follows(row, leaf) for leaf in members))
            first, inside = members[0], set(members)
            if all(is_apart(hull, first, other) for other in leaves if other not in inside):
                members = [replace(first, path=replace(first.path, constraints=hull))]
        result += members
    return result


class Outlines:
    """Numbers trees alike if they are equal but for decisions that change nothing after them.

    A learner's last update makes such decisions, since no action follows it.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.with_data: set[int] = set()
        """The numbers of those that depend on symbolic data."""

    def of(self, tree: Tree) -> int:
        stages: dict[Stage | None, int] = {None: -1}
        # A repeat goes back to a place in the tree, so no decision on the way may be dropped.
        has_loops = any(leaf.repeat for leaf in tree.leaves)

        def number(node: Node | Leaf) -> int:
            key: Hashable
            if isinstance(node, Leaf):
                after, key = [stages[node.following]], (node.path.output, node.repeat, node.cut)
                forms = [p.value for p in node.path.output if type(p.value) is Affine]
            else:
                after = [number(node.children[i]) for i in range(len(node.options))]
                forms = [row.form for option in node.options for row in option.constraints]
                # A lone option with constraints cuts a law short, and is no decision.
                if len(set(after)) == 1 and (len(after) > 1 or not forms) and not has_loops:
                    return after[0]
                forms += [c.weights[c.outcome] for _, _, c in node.options if c]
                key = (
                    tuple(forms),
                    *(tuple(r.relation for r in o.constraints) for o in node.options),
                )
            found = self._numbers.setdefault((key, *after), len(self._numbers))
            if tree.symbols.data_in(*forms) or not self.with_data.isdisjoint(after):
                self.with_data.add(found)
            return found

        for stage in reversed(tree.stages):
            stages[stage] = number(stage.root[0])
        return stages[tree.stages[0]]
