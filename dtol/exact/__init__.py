"""Exact laws of the actions, and what follows from them: privacy loss and expected regret."""

import lazy_loader

# Regret needs scipy.stats, which an audit should not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
