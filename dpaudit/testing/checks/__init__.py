"""The checks of the conformance suite, one a file. Each raises AssertionError if it is not met."""
