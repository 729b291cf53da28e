"""Tell from their first outputs whether two copies of a subject replay the same noise.

This catches the state that reseeding cannot reach, such as a compiled library's buffer. A
fingerprint is made of blocks of runs, all on one input and from one seed, taken in twos. A run's
twin is at the same place in the other block, so twins differ only by the subject's own noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Probe = Callable[[Any, int, int], list[int]]
"""`probe(experiment, seed, size)`: a digest of each of `size` outputs on one input."""

# Independent copies are accused with probability at most 2^-30, about 1e-9, a comparison.
DECISIVE_BITS = 30
_SEED = 0


@dataclass(frozen=True)
class Fingerprint:
    digests: tuple[int, ...]
    differs_from_twin: tuple[bool, ...]

    @property
    def runs(self) -> int:
        return len(self.digests)

    @property
    def bits(self) -> int:
        """The evidence that a whole replay would give; 0 if no noise but `rng`'s was seen."""
        return sum(self.differs_from_twin)

    def is_replayed_by(self, other: "Fingerprint") -> bool:
        """Whether the two start alike for longer than chance allows.

        Where a run differs from its twin, an independent copy is as likely to match the one as
        the other, so each such match is one bit of evidence whatever the outputs' law. Only the
        common start counts, since a shared buffer runs out.
        """
        bits = 0
        for mine, theirs, differs in zip(
            self.digests, other.digests, self.differs_from_twin, strict=False
        ):
            if mine != theirs:
                break
            bits += differs
        return bits >= DECISIVE_BITS


@dataclass(frozen=True)
class FingerprintPlan:
    """How to take a fingerprint: one pair of blocks, and more while that could make it decisive."""

    probe: Probe
    block: int
    most_runs: int

    def take(self, experiment: Any) -> Fingerprint:
        digests: list[int] = []
        differs: list[bool] = []
        while not digests or (
            0 < sum(differs) < DECISIVE_BITS and len(digests) + 2 * self.block <= self.most_runs
        ):
            first, second = (self.probe(experiment, _SEED, self.block) for _ in range(2))
            digests += first + second
            differs += 2 * [one != other for one, other in zip(first, second, strict=True)]
        return Fingerprint(tuple(digests), tuple(differs))
