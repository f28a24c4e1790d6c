"""Data frames in memory, whose columns already have types."""

import datetime
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from lineal.data import clocks
from lineal.data.arrays import rounding_of, row_ranges
from lineal.data.batch import ColumnType, Labels, RowPlaces
from lineal.data.cells import Cells, as_series, numbered_if_varied, rows_of, stored_kind, strings
from lineal.data.columns import cells_of, from_arrow, type_of, unwrapped
from lineal.data.source import SAMPLE_ROWS, Chunk, Partition, Source
from lineal.errors import LinealError, listed, quoted
from lineal.execution.forks import polars_is_lost
from lineal.linalg.arrays import Floats
from lineal.place import IN_MEMORY


class Frame(Source):
    """A pandas, Polars or Arrow table, or a dict of columns. Only columns in use are touched."""

    name = IN_MEMORY
    # What a pandas column of objects may hold, and still be kept as other than text.
    _kept_objects: Collection[str] = (
        "integer", "floating", "decimal", "boolean", "date", "datetime", "time", "timedelta"
    )  # fmt: skip

    def __init__(self, data: Any, is_array: bool = False) -> None:
        self._data, self.is_array = data, is_array
        self._given: dict[int, Any] = {}  # pandas is slow to hand out a column
        self._converted: dict[int, Cells] = {}
        self._types: dict[int, ColumnType | None] = {}
        self._samples: dict[int, list[str]] = {}
        if isinstance(data, Mapping):
            names, self._given = list(data), dict(enumerate(data.values()))
            lengths = {key: len(c) if hasattr(c, "__len__") else None for key, c in data.items()}
            if len(set(lengths.values())) != 1 or None in lengths.values():
                raise LinealError(
                    "A dict of columns needs a list or an array of the same length for each name; "
                    f"the lengths are {quoted(lengths)}."
                )
        else:
            names = data.column_names if hasattr(type(data), "column_names") else data.columns
            names = names if isinstance(names, list) else names.tolist()
        self._names, self.header = names, [str(name) for name in names]
        self.rows_in_memory = len(self.column(0)) if names else 0
        if hasattr(type(data), "iloc") and (index := list(filter(None, data.index.names))):
            self.header_advice = (
                f" Its index has {listed(map(quoted, index))}; to use those, pass "
                "data.reset_index()."
            )

    def column(self, index: int) -> Any:
        """Returns a column as the user gave it."""
        if index not in self._given:
            data = self._data
            if isinstance(data, pl.DataFrame):
                self._given[index] = data.to_series(index)
            elif hasattr(type(data), "column_names"):
                self._given[index] = data.column(index)
            else:
                unique = data.columns.is_unique
                self._given[index] = data[self._names[index]] if unique else data.iloc[:, index]
        return self._given[index]

    def _cells(self, index: int) -> Cells:
        if index not in self._converted:
            self._converted[index] = cells_of(self.column(index), self.header[index])
        return self._converted[index]

    def native_type(self, column: int) -> ColumnType | None:
        if column not in self._types:
            self._types[column] = self._stored_type(column)
        return self._types[column]

    def _stored_type(self, column: int) -> ColumnType | None:
        given = self.column(column)
        cells = given if isinstance(given, pl.Series) else self._cells(column)
        if isinstance(cells, pl.Series):
            return type_of(cells.dtype, self.header[column])
        if isinstance(cells, Labels):
            dtype = given.dtype if hasattr(given, "dtype") else getattr(given, "type", None)
            categorical = hasattr(dtype, "categories") or hasattr(dtype, "index_type")
            return ColumnType("label", order=tuple(cells.values)) if categorical else None
        floats = cells if cells.dtype == np.float32 and hasattr(given, "type") else given
        return ColumnType(stored_kind(cells), rounding=rounding_of(floats))

    def expect_labels(self, column: int) -> None:
        # Batches then share one list of labels, where each would hash its own in every pass.
        self._converted[column] = numbered_if_varied(self._cells(column))

    def sample(self, column: int) -> list[str]:
        if column not in self._samples:
            self._samples[column] = strings(rows_of(self._cells(column), slice(SAMPLE_ROWS)))
        return self._samples[column].copy()

    def whole_numbers(self, columns: Sequence[int]) -> dict[int, Floats | None]:
        # One cell rules out most columns, and a small fit would feel the rest.
        tops = {i: self._cells(i)[0] for i in columns if self.rows_in_memory}
        if all(isinstance(x, float) and math.isfinite(x) and x % 1 for x in tops.values()):
            return dict.fromkeys(columns)
        return super().whole_numbers(columns)

    def kept(self, column: int) -> pl.Series | None:
        given = self.column(column)
        if isinstance(given, pl.Series):
            return None if given.dtype in (pl.Categorical, pl.Enum) else unwrapped(given)
        if isinstance(given, list | tuple):
            classes = set(map(type, given)) - {type(None)}
            if not classes.isdisjoint((list, tuple, dict, set)):
                return pl.Series([None if cell is None else str(cell) for cell in given])
            dates = classes in ({datetime.date}, {datetime.datetime})
            return pl.Series(given) if dates else None
        if not hasattr(given, "iloc") or given.dtype == "category":
            return None
        import pandas as pd
        import pyarrow as pa

        if isinstance(given.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype):
            return None
        if given.dtype != object or pd.api.types.infer_dtype(given) in self._kept_objects:
            with suppress(pa.ArrowException, OverflowError):  # such as integers beyond 64 bits
                return as_series(from_arrow(pa.array(given)))
        with suppress(UnicodeDecodeError):  # bytes need not be text
            given = given.astype("string")
        texts = given.map(str, na_action="ignore") if given.dtype == object else given
        return from_arrow(pa.array(texts, pa.string()))

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        whole = {column: self._cells(column) for column in columns}
        for rows in self._ranges(len(columns)):
            yield functools.partial(self._chunk, whole, rows)

    def _chunk(self, whole: Mapping[int, Cells], rows: slice) -> Chunk:
        return Chunk(
            rows.stop - rows.start,
            {column: rows_of(cells, rows) for column, cells in whole.items()},
            RowPlaces(self.name, range(rows.start, rows.stop), from_zero=True),
            functools.partial(self._fields, rows.start),
            clocks={
                column: functools.partial(clocks.of_column, self.column(column), rows)
                for column in whole
                if clocks.loses_zone(self.column(column))
            },
        )

    def _ranges(self, width: int) -> list[slice]:
        if polars_is_lost():  # its threads would be needed to join several batches' predictions
            return [slice(0, self.rows_in_memory)]
        return row_ranges(self.rows_in_memory, width)

    def _fields(self, start: int, row: int) -> list[object]:
        columns = map(self.column, range(len(self.header)))
        return [getattr(column, "iloc", column)[start + row] for column in columns]
