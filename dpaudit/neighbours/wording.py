"""Inputs as a witness says them."""

import reprlib
from typing import Any

import numpy as np

Words = tuple[tuple[str, str], ...]

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxdict = 24
_SHORT.maxstring = _SHORT.maxother = 160


def pair_words(first: Any, second: Any) -> Words:
    """Any two inputs, as (label, text) rows."""
    return (("Inputs", f"first  {_short(first)}"), ("", f"second {_short(second)}"))


def vector_text(values: Any) -> str:
    """A vector as '[0 1 1]'; a long one by its commonest value and the exceptions."""
    values = np.asarray(values, dtype=float)
    if len(values) <= 16:
        return f"[{' '.join(f'{value:.6g}' for value in values)}]"
    distinct, counts = np.unique(values, return_counts=True)
    usual = distinct[counts.argmax()]
    unusual = np.flatnonzero(values != usual)
    if len(unusual) <= 4:
        listed = "".join(f"{values[i]:.6g} at {i}, " for i in unusual)
        return f"[{listed}{usual:.6g} {'elsewhere' if len(unusual) else 'throughout'}]"
    more = f" and {len(values) - 64:,} more" if len(values) > 64 else ""
    return f"[{' '.join(f'{value:.6g}' for value in values[:64])}{more}]"


def _short(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf":
        return vector_text(value)
    return " ".join(line.strip() for line in _SHORT.repr(value).splitlines())
