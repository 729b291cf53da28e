"""The common event that a count watches beside its own, to see whether runs are independent."""

from __future__ import annotations

import numpy as np

from dpaudit.events.event import Event
from dpaudit.search.learning.evidence import Evidence
from dpaudit.search.learning.grids import Quantiles, Vocabulary


def even_split(evidence: Evidence, event: Event) -> Event | None:
    """A condition on what `event` reads that about half of all runs meet."""
    read = {part for feature in event.features for part in feature.parts}
    if not evidence.grids:
        return None
    share = evidence.cut_hits().sum(axis=0) / (2 * evidence.each)
    for index in np.argsort(np.abs(share - 0.5), kind="stable")[: np.count_nonzero(share)]:
        cut = evidence.cuts[index]
        # A single value of a real number may be an accident of shared noise, never seen again.
        accident = isinstance(evidence.axes[cut.axis][0], Vocabulary) and any(
            evidence.feature(cut) in grid.features
            for grid in evidence.grids
            if isinstance(grid, Quantiles)
        )
        if evidence.feature(cut) in read and not accident:
            return evidence.condition(cut)
    return None
