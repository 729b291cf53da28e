"""The tree of all paths of a subject, on one input or on all of a shape.

A learner's tree is cut into stages, at the rounds after which its state holds no draw. Paths that
reach one state in one round share the stages that follow, so a long horizon stays small.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dpaudit.tracing.record.path import UNSEEN, Choice, Path
from dpaudit.tracing.record.regions import Rows
from dpaudit.tracing.record.symbols import Symbols
from dpaudit.tracing.sites import Site

MAX_PATHS = 5_000
"""In a function's tree, or in one stage of a learner's."""
MAX_STEPS = 500_000
"""Draws, terms, constraints and rounds, in all the runs of one tree."""
MOST_OUTPUTS = 1_024
"""Returned whole numbers are listed while they have so few values together."""


@dataclass(frozen=True)
class SymbolicInput:
    """All arrays of a shape whose entries lie in a range. Entry `i`, flattened, is symbol `i`."""

    shape: tuple[int, ...]
    low: float
    high: float


class Option(NamedTuple):
    """One way in which a decision can go."""

    result: Any
    constraints: Rows = ()
    choice: Choice | None = None


@dataclass(eq=False)
class Node:
    key: Hashable
    options: list[Option]
    children: dict[int, Node | Leaf] = field(default_factory=dict)


@dataclass(frozen=True)
class Repeat:
    """A loop is back at its head, in the state that it had after these decisions."""

    decisions: tuple[int, ...]
    n_constraints: int
    n_choices: int
    n_logged: int


@dataclass(eq=False)
class Leaf:
    """A path through one stage, and what comes after it."""

    path: Path
    decisions: tuple[int, ...]
    log: tuple[int | Choice, ...]
    following: Stage | None = None
    repeat: Repeat | None = None
    cut: Site | None = None
    """Where a loop was given up, if it was."""
    raisings: tuple[tuple[str, tuple[str, ...], Site], ...] = ()
    """The exceptions on this path, caught or not."""
    unconfirmed: tuple[Site, str] | None = None
    """An exception on this path that may be due to symbols, until a plain run raises it too."""
    is_truncated: bool = False
    """Whether a draw on it is held to a range. The noise outside that belongs to no leaf."""
    has_new_code: bool = False
    """Whether it executed an instruction that no earlier path had."""

    @property
    def hides_details(self) -> bool:
        """Whether a type or the sign of a zero may tell apart outputs that a law takes for one."""
        return any(piece.place == UNSEEN for piece in self.path.output)


@dataclass(eq=False)
class Stage:
    """The paths from one state, in round `start`."""

    start: int
    root: dict[int, Node | Leaf] = field(default_factory=dict)
    leaves: list[Leaf] = field(default_factory=list)
    n_paths: int = 1
    """Those that are known of, tried or not."""
    listed: float = 0.0
    """The share of the stage that its leaves make up, were each decision a fair die."""
    untried: deque[tuple[int, ...]] = field(default_factory=lambda: deque([()]))
    unfinished: list[Leaf] = field(default_factory=list)
    """Leaves after which something may still be untried."""


@dataclass(eq=False)
class Tree:
    symbols: Symbols
    x: Any
    hooks: frozenset[str] = frozenset()
    most_outputs: int = MOST_OUTPUTS
    """With `hooks`, what a run needs in order to take the same paths again."""
    stages: list[Stage] = field(default_factory=lambda: [Stage(0)])
    """Each comes before those that follow it."""
    keeps_types: bool = True
    """False if returned forms were listed, which leaves open whether a 0 is -0.0."""
    n_runs: int = 0
    n_coins: int = 0
    """The most chances that one run computed in floats."""
    errors: list[BaseException] = field(default_factory=list)

    @property
    def leaves(self) -> Iterator[Leaf]:
        return (leaf for stage in self.stages for leaf in stage.leaves)
