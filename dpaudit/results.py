"""What an audit found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dpaudit.claims import Claim, claim_of
from dpaudit.claims.approximate import delta_lower
from dpaudit.core.bounds import Counts

if TYPE_CHECKING:
    from dpaudit.events.event import Event
    from dpaudit.online.actions import ActionCounts

_FEW_HITS, _MANY_HITS = 5, 20


@dataclass(frozen=True, eq=False)
class Witness:
    """Two neighbouring inputs, and an event that was sought to be likelier on the first."""

    first: Any
    second: Any
    event: Event
    """`str(event)` says it in words, and `event(output)` tests one output."""
    words: tuple[tuple[str, str], ...] = ()
    """The pair in words, as (label, text) rows; a label is empty where a row continues."""
    place: tuple[int, bool] | None = None
    """For listed pairs: the index among them, and whether first and second are swapped."""


@dataclass(frozen=True)
class SearchSummary:
    """What was tried before the fresh count."""

    pairs: int
    samples: int
    events: str
    """The kinds of event that were tried, in words."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AuditResult:
    """The verdict of one audit, and its evidence."""

    violated: bool
    epsilon_lower: float
    """The subject's true epsilon, at this delta, is at least this, with confidence 1 - alpha."""
    samples: int
    """All runs of the subject, search included."""
    witness: Witness

    subject: str
    relation: str
    """What may differ between two inputs, in words."""
    holds_user_data: bool
    """Whether the witness was built around the user's own loss matrix."""
    epsilon: float
    delta: float
    alpha: float
    seed: int
    """`rng=seed` repeats the audit."""

    counts: Counts
    """Fresh runs of the witness, and how many fell in its event."""
    count_alpha: float
    """The share of alpha that was spent on `counts`."""
    spread: float
    """The counts were divided by this before bounding: 1 unless they varied much between calls."""
    search: SearchSummary
    stopped_early: bool
    from_stored: bool
    """Whether the witness is a stored one, tested again."""
    float_bits: bool
    """Whether events could read the low-order bits of floats."""
    exceptions: Mapping[str, int] = field(default_factory=dict)
    """How many single runs ended in each kind of exception."""
    exact_epsilon: float | None = None
    """The exact privacy loss of the witness's pair, where the subject has an exact law."""
    actions: ActionCounts | None = None

    @property
    def claim(self) -> Claim:
        """What was claimed."""
        return claim_of(self.epsilon, self.delta)

    @property
    def epsilon_upper(self) -> float:
        """Upper bound on the loss of this one pair and event. It says nothing of any other."""
        return self.claim.upper_bound(self._evidence, self.count_alpha)

    @property
    def capped(self) -> bool:
        """Whether the number of runs is what limits the bound: the second input hardly ever hit."""
        return self._evidence.second_hits < _FEW_HITS and self._evidence.first_hits >= _MANY_HITS

    @property
    def detectable_epsilon(self) -> float:
        """The smallest loss that the fresh runs would show nine times in ten, on this witness."""
        return self.claim.detectable(self._evidence, self.count_alpha)

    def power(self, true_epsilon: float) -> float:
        """The chance that the fresh runs would refute the claim, were this the witness's loss."""
        return self.claim.power(self._evidence, self.count_alpha, true_epsilon)

    def delta_needed(self, epsilon: float | None = None) -> float:
        """A lower bound on the delta that `epsilon` (by default the claimed one) would need."""
        at = self.epsilon if epsilon is None else epsilon
        if not at >= 0:
            raise ValueError(f"epsilon must be at least 0, got {at}")
        return delta_lower(self._evidence, self.count_alpha, at)

    @property
    def _evidence(self) -> Counts:
        return self.counts.thinned(self.spread)

    def __repr__(self) -> str:
        return (
            f"AuditResult(violated={self.violated}, epsilon_lower={self.epsilon_lower:.4g}, "
            f"samples={self.samples}, event={str(self.witness.event)!r})"
        )

    def __str__(self) -> str:
        from dpaudit.report import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from dpaudit.report import summary_html

        return summary_html(self)
