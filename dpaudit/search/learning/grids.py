"""Features cut into bins, so that events can be learned from histograms."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpaudit.events import wording
from dpaudit.events.event import Among, Condition, Interval
from dpaudit.events.features import Feature, Pattern
from dpaudit.outputs.parts import Column, Outputs, Part


@dataclass(eq=False)
class Grid(ABC):
    """Features that share a number of bins. The last bin holds NaN."""

    features: Sequence[Feature]
    n_bins: int

    @abstractmethod
    def encode(self, values: Column) -> Column:
        """The bin of each value; one row a feature."""

    @abstractmethod
    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        """The condition that a feature lies in these bins; None leaves an end open."""

    def among(self, row: int, bins: Sequence[int], negated: bool = False) -> Condition:
        """The condition that a feature lies in one of some single-valued bins, or in none."""
        values = tuple(None if b == self.n_bins - 1 else self._value(row, b) for b in sorted(bins))
        return Among(self.features[row], values, negated)

    def _value(self, row: int, bin_: int) -> float:
        raise NotImplementedError

    def is_ordered(self, row: int) -> bool:
        return not is_nominal(self.features[row])

    def bins_of(self, outputs: Outputs) -> Column:
        with np.errstate(invalid="ignore", over="ignore"):
            return self.encode(np.array([feature.values(outputs) for feature in self.features]))

    def histogram(self, outputs: Outputs) -> Column:
        """The runs in each bin, one feature after another."""
        rows = self.bins_of(outputs)
        return np.concatenate([np.bincount(row, minlength=self.n_bins) for row in rows])


@dataclass(eq=False)
class Levels(Grid):
    """Whole numbers of a short range: one bin each."""

    lowest: Column

    def encode(self, values: Column) -> Column:
        top = self.n_bins - 2
        levels = values - self.lowest[:, None]
        # In place, since copies of these floats would set the audit's peak memory.
        levels.clip(0, top, out=levels)
        return np.asarray(np.fmin(levels, top + 1, out=levels), dtype=np.uint8)

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        low, high = (None if end is None else self._value(row, end) for end in (first, last))
        return Interval(self.features[row], low, high)

    def _value(self, row: int, bin_: int) -> float:
        return float(self.lowest[row] + bin_)


@dataclass(eq=False)
class Quantiles(Grid):
    """Real numbers, in bins that narrow towards the tails."""

    edges: Column

    def encode(self, values: Column) -> Column:
        codes: Column = np.isnan(values) * np.uint8(self.n_bins - 1)
        for edge in self.edges.T[:, :, None]:
            codes += values >= edge
        return codes

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        edges = self.edges[row]
        low = float(edges[first - 1]) if first else None
        bounded = last is not None and last < len(edges)
        high = math.nextafter(edges[last], -math.inf) if bounded else None
        return Interval(self.features[row], low, high)


@dataclass(eq=False)
class Vocabulary(Grid):
    """The commonest values of one feature, one bin each; then a bin for all the others."""

    words: Column
    names: Mapping[float, str] | None = None
    """For codes: what those of symbols stand for."""
    examples: Column | None = None
    """For a pattern: the values of its parts behind each word."""

    def encode(self, values: Column) -> Column:
        places = self.words.searchsorted(values)
        known = np.append(self.words, np.nan)[places] == values
        codes = np.where(known, places, len(self.words)).astype(np.uint16)
        return codes + np.isnan(values).view(np.uint8)

    def span(self, row: int, first: int | None, last: int | None) -> Condition:
        raise NotImplementedError("a vocabulary has no order")

    def among(self, row: int, bins: Sequence[int], negated: bool = False) -> Condition:
        bins = sorted(bins)
        values = tuple(None if b >= len(self.words) else float(self.words[b]) for b in bins)
        labels = () if self.names is None else tuple(self._label(b, self.names) for b in bins)
        return Among(self.features[row], values, negated, labels)

    def _label(self, bin_: int, names: Mapping[float, str]) -> str:
        if bin_ >= len(self.words):
            return "a number, a list or absent"
        if self.examples is None:
            return names.get(self.words[bin_], "a rare value")
        texts = (
            names.get(value, "-") if part.aspect == "symbol" else wording.number(value)
            for part, value in zip(self.features[0].parts, self.examples[:, bin_], strict=True)
        )
        return f"({', '.join(texts)})"

    def is_ordered(self, row: int) -> bool:
        return False


def is_coded(feature: Feature) -> bool:
    """Whether its values are codes for something else."""
    return isinstance(feature, Pattern) or (
        isinstance(feature, Part) and feature.aspect == "symbol"
    )


def is_nominal(feature: Feature) -> bool:
    """Whether the order of its values means nothing."""
    return is_coded(feature) or (isinstance(feature, Part) and feature.aspect == "action")
