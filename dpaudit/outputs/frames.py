"""The frames, series and sparse matrices of pandas, polars and SciPy, none of which is imported."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dpaudit.outputs.attributes import added
from dpaudit.outputs.nodes import Instance, Keyed, Node, Symbol, content


class Reader(Protocol):
    """What reads the cells and labels."""

    def read(self, value: Any) -> Node: ...
    def bare(self, value: Any) -> Node: ...
    def items(self, values: Iterable[Any], are_items: bool) -> list[Node]: ...
    def keyed(self, keys: Iterable[Any], values: Node) -> Keyed: ...


def dtypes_of(value: Any) -> list[object]:
    """Those of the cells and labels of these libraries' types. A polars Enum's names its levels."""
    if type(value).__module__.partition(".")[0] not in ("pandas", "polars", "scipy"):
        return []
    own = list(value.dtypes) if hasattr(type(value), "columns") else [getattr(value, "dtype", None)]
    return [one for one in own if one is not None] + [
        axis.dtype for axis in getattr(value, "axes", ())
    ]


def read_frame(value: Any, reader: Reader, is_item: bool) -> Node:
    """The node of one of these libraries' types; NotImplemented for any other."""
    for library, read in (("pandas", _pandas), ("polars", _polars), ("scipy.sparse", _sparse)):
        module = sys.modules.get(library)
        if module and (node := read(module, value, reader)) is not NotImplemented:
            if is_item and type(node) is Instance and node.kind in ("Series", "DataFrame"):
                node.rows = _rows(node)
            return node
    return NotImplemented


def _pandas(pd: Any, value: Any, reader: Reader) -> Node:
    if value is pd.NaT or value is pd.NA:
        return Symbol(str(value))
    if isinstance(value, pd.Series):
        keyed = reader.keyed(value.index.tolist(), _pandas_values(pd, value, reader))
        notes = {"name": value.name, **_pandas_notes(pd, value), **_categories(pd, value)}
        return Instance("Series", keyed, _read_notes(notes, reader))
    if isinstance(value, pd.DataFrame):
        labels, columns = reader.keyed(value.index.tolist(), None), []
        for _, column in value.items():
            keyed = replace(labels, values=_pandas_values(pd, column, reader))
            notes = _read_notes(_categories(pd, column), reader)
            columns.append(Instance("Series", keyed, notes) if notes else keyed)
        notes = _pandas_notes(pd, value) | ({} if columns else {"index": value.index})
        return Instance(
            "DataFrame", reader.keyed(value.columns.tolist(), columns), _read_notes(notes, reader)
        )
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        notes = {"names": list(getattr(value, "names", ())), **_categories(pd, value)}
        notes |= added(value) | {"levels": list(getattr(value, "levels", ())) or None}
        return Instance("Index", _pandas_values(pd, value, reader), _read_notes(notes, reader))
    if isinstance(value, pd.Interval | pd.Period):
        names = ("left", "right", "closed") if hasattr(value, "left") else ("ordinal", "freqstr")
        notes = _read_notes({name: getattr(value, name) for name in names}, reader)
        return Instance(type(value).__name__, Symbol(repr(value)), notes)
    return NotImplemented


def _pandas_values(pd: Any, column: Any, reader: Reader) -> Node:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return reader.bare(column.to_numpy())
    missing = None if column.dtype == object else pd.NA  # Objects may be None as well as NA.
    return reader.items((None if item is missing else item for item in column.tolist()), False)


def _pandas_notes(pd: Any, table: Any) -> dict[str, Any]:
    """What a series or frame holds besides its cells and labels."""
    notes = added(table) | {"attrs": table.attrs or None}
    for name, axis in zip(("index", "columns"), table.axes, strict=False):
        notes |= {f"{name}.{own}": item for own, item in added(axis).items()}
        notes[f"{name}.names"] = list(axis.names)
        # Rows that were dropped leave their labels behind in both of these.
        notes[f"{name}.levels"] = list(getattr(axis, "levels", ())) or None
        notes[f"{name}.categories"] = getattr(axis, "categories", None)
    return notes


def _categories(pd: Any, column: Any) -> dict[str, Any]:
    """What a column holds besides its cells: its categories, or the numbers under its NAs."""
    has_array = not isinstance(column.dtype, np.dtype) and hasattr(column, "array")
    notes = {f"array.{n}": item for n, item in added(column.array).items()} if has_array else {}
    if not isinstance(dtype := column.dtype, pd.CategoricalDtype):
        is_nullable = getattr(dtype, "na_value", None) is pd.NA and dtype.kind in "biuf"
        held = getattr(getattr(column, "array", column), "_data", None) if is_nullable else None
        return notes | ({"array._data": held} if held is not None and column.isna().any() else {})
    return notes | {"dtype.categories": dtype.categories, "dtype.ordered": dtype.ordered}


def _read_notes(notes: dict[str, Any], reader: Reader) -> dict[str, Node]:
    """Those that are set. The many that are not would only crowd the parts."""
    return {
        name: reader.read(note)
        for name, note in notes.items()
        if note is not None and not (type(note) is list and all(item is None for item in note))
    }


def _polars(pl: Any, value: Any, reader: Reader) -> Node:
    if isinstance(value, pl.DataFrame):
        columns = [_polars_series(pl, column, reader) for column in value.get_columns()]
        return Instance("DataFrame", reader.keyed(value.columns, columns))
    if isinstance(value, pl.Series):
        return replace(_polars_series(pl, value, reader), attributes={"name": value.name})
    return NotImplemented


def _polars_series(pl: Any, column: Any, reader: Reader) -> Instance:
    return Instance("Series", _polars_values(pl, column, reader), printed=column.clone().__repr__)


def _polars_values(pl: Any, column: Any, reader: Reader) -> Node:
    """`to_list` would round times to microseconds, at any depth."""
    dtype = column.dtype
    if dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32) and not column.null_count():
        return reader.bare(column.to_numpy())
    if dtype == pl.Struct:
        names = column.struct.fields
        fields = [_polars_values(pl, field, reader) for field in column.struct.unnest()]
        return [
            None if is_null else reader.keyed(names, [field[row] for field in fields])
            for row, is_null in enumerate(column.is_null())
        ]
    if dtype in (pl.List, pl.Array):
        return [None if row is None else _polars_values(pl, row, reader) for row in column]
    if dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns":
        counts = column.to_physical().to_list()
        return [None if count is None else Instance(str(dtype), count) for count in counts]
    return reader.items(column.to_list(), False)


def _sparse(sparse: Any, value: Any, reader: Reader) -> Node:
    """By its stored entries, since its dense form may not fit in memory."""
    if not sparse.issparse(value):
        return NotImplemented
    entries = value.tocoo(copy=True)
    entries.sum_duplicates()
    places = zip(*(axis.tolist() for axis in entries.coords), strict=True)
    keyed = reader.keyed(places, reader.bare(entries.data))
    shape = {"shape": list(entries.shape)}
    return Instance("sparse matrix", keyed, shape, printed=value.copy().__repr__)


def _rows(table: Instance) -> Node:
    def cells(node: Node) -> Node:
        return getattr(content(node), "values", content(node))

    if table.kind == "Series":
        return cells(table)
    return [list(row) for row in zip(*map(cells, cells(table)), strict=True)]
