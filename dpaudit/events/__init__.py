"""Sets of outputs, and how one is learned from runs."""
