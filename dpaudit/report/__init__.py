"""Results as text, JSON, HTML, CSV, JUnit XML and Markdown. Nothing here runs a subject."""

import lazy_loader

# A summary in a failing test should not wait for pydantic, pandas and Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
