"""Columns that are copied to the predictions, with the types that they have in their source."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from lineal.data.batch import Labels
from lineal.data.dask.partitions import Partition
from lineal.data.frames import Frame, from_arrow
from lineal.data.reader import Reader
from lineal.data.store import Cells, Store, as_text

_OBJECTS = ("integer", "floating", "decimal", "boolean", "date", "datetime", "time", "timedelta")


def kept_cells(cells: Cells) -> pl.Series:
    """Categories become text, since each chunk may have its own."""
    if isinstance(cells, Labels):
        return as_text(cells)
    column = pl.Series(cells)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def whole_column(store: Store, column: int) -> pl.Series | None:
    """A frame's column whose cells, as they are read for a fit, have lost their type."""
    if not isinstance(store, Frame):
        return None
    given: Any = store._column(column)
    if isinstance(given, list | tuple):
        dates = set(map(type, given)) - {type(None)} in ({datetime.date}, {datetime.datetime})
        return pl.Series(given) if dates else None
    if not hasattr(given, "iloc") or given.dtype == "category":
        return None
    import pandas as pd
    import pyarrow as pa

    if isinstance(given.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype):
        return None
    # Another partition may hold other objects, so only text is sure to suit them all.
    if given.dtype != object or (
        not isinstance(store, Partition) and pd.api.types.infer_dtype(given) in _OBJECTS
    ):
        with suppress(pa.ArrowException, OverflowError):  # such as integers beyond 64 bits
            return kept_cells(from_arrow(pa.array(given)))
    return kept_cells(from_arrow(pa.array(given.astype("string"), pa.string())))


def unlike(readers: Sequence[Reader], names: Sequence[str]) -> set[str]:
    """The columns whose types differ between files, and that can only be joined as text."""

    def dtype(reader: Reader, name: str) -> object:
        if not reader.store.typed:
            return pl.String()
        column = reader.find(name)
        return kept_cells(next(reader.store.parts([column]))().cells[column]).dtype

    if not readers[1:]:
        return set()
    return {name for name in names if len({dtype(reader, name) for reader in readers}) > 1}
