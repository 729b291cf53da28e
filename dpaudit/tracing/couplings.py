"""The ways to tie a run on one input to a run on the other. Each gives a proof of its own.

A proof must hold for all paths, so a ledger takes the costliest path under each coupling, and only
then the cheapest coupling. To choose one for each path would be unsound.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple, TypeVar

from dpaudit.tracing.sites import Site

Meeting = tuple[Site, int]
"""An addition: its site, and the instruction within that line."""
_Item = TypeVar("_Item")


class Coupling(NamedTuple):
    """By default each coin keeps its outcome, and each noisy sum is followed to the end."""

    kept: frozenset[Site] = frozenset()
    """The coins and choices that keep their draw for free, while their outcome may differ."""
    released: frozenset[Meeting] = frozenset()
    """The noisy sums that are paid for in full where they are made.

    What follows is then post-processing, even if it meets the data again, as a noisy weight does in
    the next gradient.
    """


def couplings(coins: Iterable[Site], meetings: Iterable[Meeting]) -> Iterator[Coupling]:
    """The couplings worth trying, the likeliest first."""
    options = product(enumerate(_subsets(list(coins))), enumerate(_subsets(list(meetings))))
    for (_, kept), (_, released) in sorted(options, key=lambda pair: pair[0][0] + pair[1][0]):
        yield Coupling(kept, released)


def _subsets(items: list[_Item]) -> list[frozenset[_Item]]:
    """None, all, each one, and all but each one."""
    whole = frozenset(items)
    ones = [frozenset([item]) for item in items]
    return list(dict.fromkeys([frozenset(), whole, *ones, *(whole - one for one in ones)]))
