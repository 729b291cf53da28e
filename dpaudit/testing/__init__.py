"""Assertions, a conformance suite and Hypothesis strategies for tests of private algorithms."""

import lazy_loader

# Lazy, because the pytest plugin imports this package in every pytest run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
