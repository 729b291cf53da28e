"""The checks of the conformance suite. Each raises AssertionError if it is not met."""
