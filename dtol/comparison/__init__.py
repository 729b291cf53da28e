"""Several learners on the same draws, over a sweep of epsilon, the instance or the horizon."""

from dtol.comparison.result import Comparison
from dtol.comparison.running import compare

__all__ = ["Comparison", "compare"]
