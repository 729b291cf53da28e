"""A pandas frame as plain columns, and back with the same dtypes."""

from __future__ import annotations

from typing import Any

import pandas as pd

from dpaudit.neighbours.columns import cells


def frame_to_columns(frame: pd.DataFrame) -> list[dict[str, Any]] | None:
    """The columns in Python's types. None if they would not give the frame back."""
    columns = [{"name": name, **_stored(column)} for name, column in frame.items()]
    try:
        restored = frame_from_columns(columns)
        pd.testing.assert_frame_equal(restored, frame, check_exact=True, check_column_type=False)
    except (AssertionError, TypeError, ValueError):
        return None
    return columns


def frame_from_columns(columns: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({column["name"]: _restored(column) for column in columns})


def _stored(column: pd.Series[Any]) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _stored(pd.Series(dtype.categories, dtype=dtype.categories.dtype))
        codes = column.cat.codes.tolist()
        return {"categories": categories, "ordered": dtype.ordered, "codes": codes}
    # Among objects, None and NaN are two things.
    values = column.tolist() if dtype == "object" else cells(column)
    if dtype.kind in "mM":
        values = [value if value is None else value.isoformat() for value in values]
    return {"dtype": str(dtype), "values": values}


def _restored(column: dict[str, Any]) -> pd.Series[Any]:
    if "categories" not in column:
        return pd.Series(column["values"], dtype=column["dtype"])
    categories = _restored(column["categories"])
    dtype = pd.CategoricalDtype(pd.Index(categories, dtype=categories.dtype), column["ordered"])
    return pd.Series(pd.Categorical.from_codes(column["codes"], dtype=dtype))
