"""Where losses come from: distributions, matrices, named instances and real data."""
