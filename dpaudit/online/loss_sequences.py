"""Sequences of loss vectors that differ in one round: the neighbours of private online learning."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dpaudit.neighbours.relation import Relation, one_of
from dpaudit.neighbours.wording import Words, vector_text
from dtol.protocols import as_count, as_losses

MAX_ACTIONS = 10_000
MAX_HORIZON = 1_000_000
MAX_LOSSES = 10_000_000
_MAX_PHRASES = 4
_CHANGES = {
    "round": "one round may change freely",
    "entry": "one loss may change",
    "monotone": "the losses of one round may all rise, or all fall",
}

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class LossSequences(Relation):
    """Loss matrices in [0, 1], of up to `horizon` rounds, that differ in one round.

    `change` narrows how: "entry" lets one loss change, and "monotone" lets a round's losses move
    in one direction only. With `around`, both inputs are that matrix in every other round.
    """

    n_actions: int
    horizon: int
    _: KW_ONLY
    change: Literal["round", "entry", "monotone"] = "round"
    around: Matrix | None = field(default=None, repr=False, compare=False)

    _proposer = "dpaudit.online.loss_proposer:LossProposer"

    def __post_init__(self) -> None:
        n_actions = as_count("n_actions", self.n_actions, MAX_ACTIONS, least=2)
        horizon = as_count("horizon", self.horizon, MAX_HORIZON)
        as_count("horizon x n_actions", horizon * n_actions, MAX_LOSSES, least=2)
        object.__setattr__(self, "n_actions", n_actions)
        object.__setattr__(self, "horizon", horizon)
        one_of("change", self.change, tuple(_CHANGES))
        if self.around is not None:
            around = np.array(as_losses(self.around))
            if around.shape != (horizon, n_actions):
                raise ValueError(
                    f"the loss matrix has {around.shape[0]} rounds and {around.shape[1]} actions, "
                    f"but horizon is {horizon} and n_actions is {n_actions}"
                )
            around.flags.writeable = False
            object.__setattr__(self, "around", around)

    def check(self, first: Any, second: Any) -> None:
        """Raise ValueError unless the matrices are legal, and differ as `change` allows."""
        first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
        legal_shape = first.shape[1:] == (self.n_actions,) and 0 < len(first) <= self.horizon
        if first.shape != second.shape or not legal_shape:
            raise ValueError(
                f"both inputs must have {self.n_actions} actions and the same number of rounds, "
                f"at most {self.horizon}; got shapes {first.shape} and {second.shape}"
            )
        rounds = differing_rounds(first, second)
        for losses in (first, second[rounds]):
            if losses.size and not 0 <= losses.min() <= losses.max() <= 1:
                raise ValueError("every loss must lie in [0, 1]")
        if len(rounds) > 1:
            raise ValueError(f"the inputs differ in {len(rounds)} rounds, but only one may change")
        if not self.allows((first[rounds] - second[rounds]).ravel()):
            raise ValueError(f"round {rounds[0]} changes too freely: only {_CHANGES[self.change]}")
        if self.around is not None and (
            first.shape != self.around.shape
            or len({*rounds, *differing_rounds(first, self.around)}) > 1
        ):
            raise ValueError("the inputs differ from the given loss matrix in more than one round")

    def __str__(self) -> str:
        source, at_most = ("losses", "up to ") if self.around is None else ("the given losses", "")
        return (
            f"{source} of {self.n_actions:,} actions over {at_most}{self.horizon:,} rounds; "
            f"{_CHANGES[self.change]}"
        )

    def allows(self, difference: Matrix) -> bool:
        """Whether the changed round may differ by this much."""
        if self.change == "entry":
            return bool(np.count_nonzero(difference) <= 1)
        return self.change == "round" or bool((difference >= 0).all() or (difference <= 0).all())

    def is_full_size(self, first: Any, second: Any) -> bool:
        return len(first) == self.horizon

    @property
    def holds_user_data(self) -> bool:
        return self.around is not None

    def words(self, first: Any, second: Any) -> Words:
        first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
        t = int(np.append(differing_rounds(first, second), 0)[0])
        shared = "the given loss matrix" if self.around is not None else _background(first, t)
        return (
            (f"Round {t} differs", f"first  {vector_text(first[t])}"),
            ("", f"second {vector_text(second[t])}"),
            ("Both inputs", f"{len(first):,} round{'s' * (len(first) > 1)}; {shared}"),
        )


def differing_rounds(first: Matrix, second: Matrix) -> NDArray[np.intp]:
    """The rounds in which two loss matrices differ."""
    return np.flatnonzero((first != second).any(axis=1))


def _background(losses: Matrix, changed: int) -> str:
    """The unchanged rounds, as runs of equal rows."""
    rounds = np.delete(np.arange(len(losses)), changed)
    if not len(rounds):
        return "no other losses"
    rows, which, counts = np.unique(losses[rounds], axis=0, return_inverse=True, return_counts=True)
    usual = int(counts.argmax()) if rows[0].any() else 0
    runs = np.split(
        np.arange(len(rounds)), np.flatnonzero((np.diff(which) != 0) | (np.diff(rounds) > 1)) + 1
    )
    runs = [run for run in runs if which[run[0]] != usual]
    if len(runs) > _MAX_PHRASES:
        return "the other rounds hold assorted losses, given in full in the witness"
    phrases = [
        (
            f"rounds {rounds[run[0]]} to {rounds[run[-1]]} are"
            if len(run) > 1
            else f"round {rounds[run[0]]} is"
        )
        + f" {vector_text(rows[which[run[0]]])}"
        for run in runs
    ]
    if np.ptp(rows[usual]) == 0:
        return "; ".join([*phrases, f"all other losses are {rows[usual, 0]:g}"])
    return "; ".join([*phrases, f"all other rounds are {vector_text(rows[usual])}"])
