"""Chunks of runs, the workers that make them, and the first probes of a subject."""
