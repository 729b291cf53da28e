"""Gap profiles, and an evolutionary search over them for a noisy objective."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

import numpy as np
from numpy.random import Generator

from dtol.protocols import Floats

# Bernoulli losses are noisiest around 0.5, and the top level's gap then reaches a mean of 1.
BEST_MEAN = 0.5
GAP_EXPONENT = 8
TOP_LEVEL = 2 * (GAP_EXPONENT - 1)


@dataclass(frozen=True)
class GapProfile:
    """An instance. A suboptimal action of level x has gap 2^(x/2) Δ, and ε is 2^log2_ratio Δ."""

    levels: tuple[int, ...]
    log2_ratio: int

    @property
    def means(self) -> Floats:
        gaps = 2.0 ** (np.array(self.levels) / 2 - GAP_EXPONENT)
        return np.append(BEST_MEAN, BEST_MEAN + gaps)

    @property
    def epsilon(self) -> float:
        return math.ldexp(1, self.log2_ratio - GAP_EXPONENT)

    def with_equal_gaps(self) -> "GapProfile":
        return replace(self, levels=(0,) * len(self.levels))

    def __str__(self) -> str:
        return ", ".join(
            f"{count} at {f'{2 ** (level / 2):.3g}' if level else ''}Δ"
            for level, count in Counter(self.levels).items()
        )


@dataclass(frozen=True)
class ProfileSpace:
    """The profiles that one search may try."""

    name: str
    n_actions: range
    log2_ratios: range

    def legal(self, levels: list[int], log2_ratio: int) -> GapProfile:
        """The nearest profile of this space. One action stays at level 0, which keeps Δ fixed."""
        ordered = sorted(min(max(level, 0), TOP_LEVEL) for level in levels)
        return GapProfile(
            (0, *ordered[1:]), min(max(log2_ratio, self.log2_ratios[0]), self.log2_ratios[-1])
        )

    def first_guesses(self, count: int, rng: Generator) -> list[GapProfile]:
        """Equal gaps at the corners of the space, doubling gaps, one close rival, then mixtures."""
        size = self.n_actions[-1] - 1
        doubling = [2 * (action // math.isqrt(size)) for action in range(size)]
        corners = product(
            {self.n_actions[0] - 1, size}, {self.log2_ratios[0], self.log2_ratios[-1]}
        )
        guesses = [self.legal([0] * rivals, log2_ratio) for rivals, log2_ratio in sorted(corners)]
        middle = self.log2_ratios[len(self.log2_ratios) // 2]
        guesses += [self.legal(levels, middle) for levels in (doubling, [TOP_LEVEL] * size)]
        while len(guesses) < count:
            weights = rng.dirichlet(np.full(TOP_LEVEL + 1, 0.2))
            levels = rng.choice(len(weights), size=rng.choice(self.n_actions) - 1, p=weights)
            guesses.append(self.legal(levels.tolist(), int(rng.choice(self.log2_ratios))))
        return guesses

    def mutate(self, profile: GapProfile, rng: Generator) -> GapProfile:
        """Shift a random share of the actions by one step; where free, move K and ε too."""
        resized = round((len(profile.levels) + 1) * 2 ** rng.normal(scale=0.7))
        size = min(max(resized, self.n_actions[0]), self.n_actions[-1]) - 1
        levels = np.resize(rng.permutation(profile.levels), size)
        levels += (rng.random(size) < rng.random()) * rng.choice([-6, -3, -1, 1, 3, 6])
        return self.legal(levels.tolist(), profile.log2_ratio + int(rng.integers(-2, 3)))


def search(
    score: Callable[[GapProfile], float],
    space: ProfileSpace,
    population: int,
    generations: int,
    rng: Generator,
) -> tuple[GapProfile, dict[GapProfile, list[float]]]:
    """The profile with the best mean score, and every score drawn.

    Each generation scores the best third again and mutates them, so that one lucky score does not
    keep a profile ahead. The winner's own scores are still biased upward by its being chosen.
    """
    scores: dict[GapProfile, list[float]] = {}

    def best_after_scoring(profiles: list[GapProfile], among_all: bool = True) -> list[GapProfile]:
        for profile in profiles:
            scores.setdefault(profile, []).append(score(profile))
        ranked = sorted(scores if among_all else set(profiles), key=lambda p: -fmean(scores[p]))
        return ranked[: population // 3]

    leaders = best_after_scoring(space.first_guesses(population, rng))
    for _ in range(generations - 1):
        children = [space.mutate(leader, rng) for leader in leaders * 2]
        leaders = best_after_scoring(leaders + children)
    return best_after_scoring(leaders * 2, among_all=False)[0], scores
