"""Exact laws of the actions, and what follows from them: privacy loss and expected regret."""

from dtol.exact.laws import action_probabilities, has_exact_law, privacy_loss

__all__ = ["action_probabilities", "has_exact_law", "privacy_loss"]
