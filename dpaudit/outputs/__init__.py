"""A batch of a subject's outputs, read as columns of numbers."""
