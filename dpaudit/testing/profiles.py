"""How much effort a test spends when it states no budget of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    name: str
    excess: float
    """The budget is sized to show a true loss of (1 + excess) times the claimed epsilon."""
    least_samples: int
    """What the search for a pair needs, however plain the leak."""
    most_samples: int
    pairs: int
    """How many a trace tries."""


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("quick", excess=1.0, least_samples=30_000, most_samples=1_000_000, pairs=200),
        Profile("ci", excess=0.5, least_samples=200_000, most_samples=10_000_000, pairs=800),
        Profile(
            "thorough", excess=0.1, least_samples=4_000_000, most_samples=200_000_000, pairs=10_000
        ),
    )
}
DEFAULT_PROFILE = PROFILES["ci"]
DEFAULT_SEED = 0
DEFAULT_ALPHA = 1e-6
