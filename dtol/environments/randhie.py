"""Real losses: threshold rules on the RAND Health Insurance Experiment (public domain)."""

import numpy as np
from numpy.typing import NDArray

# Constants, because thresholds taken from the data (quantiles, say) would leak it: changing one
# record could then change every round's losses.
_THRESHOLDS = {
    "lncoins": (1.0, 3.5, 4.25),
    "idp": (0.5,),
    "lpi": (3.0, 6.0, 6.5),
    "fmde": (3.0, 7.0),
    "physlm": (0.5,),
    "disea": (3.0, 8.0, 12.0, 20.0),
    "hlthg": (0.5,),
    "hlthf": (0.5,),
    "hlthp": (0.5,),
}

RANDHIE_RULES = tuple(
    f"{column} {side} {threshold:g}"
    for column, thresholds in _THRESHOLDS.items()
    for threshold in thresholds
    for side in (">", "<=")
)
"""When each action predicts a visit, in the order of the columns of `randhie_losses`."""


def randhie_losses() -> NDArray[np.float64]:
    """The 0/1 losses of 34 rules that predict "any doctor visit", on 20,190 records.

    Each threshold gives two actions: predict a visit above it, and predict one at or below it.
    A round depends on its own record alone. One person has several records, so a privacy
    guarantee on this matrix is per record, not per person.

    >>> randhie_losses().shape
    (20190, 34)
    """
    from statsmodels.datasets import randhie

    records = randhie.load_pandas().data
    visited = records["mdvis"].to_numpy() > 0
    above = [
        records[column].to_numpy() > threshold
        for column, thresholds in _THRESHOLDS.items()
        for threshold in thresholds
    ]
    mistakes = [prediction != visited for high in above for prediction in (high, ~high)]
    return np.column_stack(mistakes).astype(np.float64)
