"""Test a differential privacy claim by running its subject."""

import lazy_loader

# The public names are those of __init__.pyi; each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
