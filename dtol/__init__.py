"""Private decision-theoretic online learning: learners, environments, exact laws, simulation."""

import lazy_loader

# The public names are those of __init__.pyi; each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
