"""Data frames in memory, whose columns already have types."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from lineal.data.arrays import rounding_of, row_ranges, vector
from lineal.data.batch import ColumnType, Labels, number_label
from lineal.data.store import (
    IN_MEMORY,
    SAMPLE_ROWS,
    Cells,
    Chunk,
    Part,
    Store,
    as_text,
    first_values,
)
from lineal.errors import LinealError, printable, quoted
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.tensors import is_tensor

_OBJECT_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def type_of(dtype: pl.DataType, name: str) -> ColumnType | None:
    if dtype == pl.String:
        return None
    if isinstance(dtype, pl.Enum):
        return ColumnType("label", order=tuple(dtype.categories))
    if dtype == pl.Categorical:
        return ColumnType("label", order=())
    if dtype == pl.Boolean:
        return ColumnType("boolean")
    if dtype in (pl.Date, pl.Datetime):
        return ColumnType("date")
    if dtype.is_numeric() or dtype in (pl.Null, pl.Duration):
        narrow: dict[type, float] = {pl.Float32: 2.0**-23, pl.Float16: 2.0**-10}
        return ColumnType("number", rounding=narrow.get(type(dtype), EPSILON))
    raise LinealError(
        f"Column {quoted(name)} holds {printable(str(dtype))} values. Convert it to numbers, "
        "text or dates, or leave it out."
    )


def _label(value: object) -> str:
    """Spelled as the same value is in a column of numbers or dates, so that the levels match."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else number_label(float(value))
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def _from_pandas(column: Any, name: str) -> Cells:
    import pandas as pd

    if not isinstance(column, pd.Series):
        column = pd.Series(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Labels(column.array.codes, [_label(value) for value in column.dtype.categories])
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.asarray(column)
    content = pd.api.types.infer_dtype(column) if column.dtype == object else ""
    if column.dtype.kind in "iuf" or content in _OBJECT_NUMBERS:
        narrow = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) == 4
        values = np.asarray(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan))
        if column.dtype.kind == "f" or not (abs(values) >= 2.0**53).any():
            return values
        if column.dtype == object:
            return _from_numpy(column.to_numpy(object, na_value=None), name)
        # float64 would merge long identifiers.
        whole = pl.Series(column.to_numpy(f"{column.dtype.kind}8", na_value=0))
        return whole.set(pl.Series(np.isnan(values)), None)
    if column.dtype.kind == "b":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan), nan_to_null=True) != 0
    if column.dtype.kind in "Mm":
        zoned = getattr(column.dtype, "tz", None)
        return _from_numpy(np.asarray(column.dt.tz_convert(None) if zoned else column), name)
    return _from_objects(column, name)


def _containers(name: str) -> LinealError:
    return LinealError(f"Column {quoted(name)} holds lists or other containers. Leave it out.")


def _from_objects(column: Any, name: str) -> Labels:
    try:
        codes, values = column.factorize()
    except TypeError:
        raise _containers(name) from None
    return Labels(codes, [_label(value) for value in values.tolist()])


def _from_numpy(values: Any, name: str) -> Cells:
    if values.dtype.kind in "iuf":
        return np.asarray(values)
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind in "bU":
        return pl.Series(values)
    objects = values.tolist()
    classes = set(map(type, objects)) - {type(None)}
    if classes <= {int, float, np.float64}:
        found = pl.Series(objects, strict=False)
        if len(classes) == 1 or not classes or not (abs(found.to_numpy()) >= 2.0**53).any():
            return found
    if len(classes) == 1 and classes <= {str, bool}:
        return pl.Series(objects)
    if any(issubclass(each, list | tuple | dict | set | np.ndarray) for each in classes):
        raise _containers(name)
    # Polars would turn what does not fit its guess into nulls; text keeps every cell.
    text = pl.Series(list(map(_label, objects)), dtype=pl.String).replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    if str in classes or numbers.null_count() > text.null_count():
        return text
    whole = text.cast(pl.Int128, strict=False)  # which keeps long identifiers apart
    long = (numbers.abs() >= 2.0**53).any() and whole.null_count() == text.null_count()
    return whole if long else numbers


def from_arrow(column: Any) -> pl.Series:
    """Also of the types that Polars lacks: a zone such as +05:30, and the widest decimals."""
    import pyarrow as pa

    if pa.types.is_timestamp(column.type) and (column.type.tz or "").startswith(("+", "-")):
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    elif pa.types.is_decimal256(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # which rounds only once
    return pl.Series(column)


def _from_arrow(column: Any) -> Cells:
    if hasattr(column.type, "index_type"):  # a dictionary, whose order Polars would lose
        joined = column.combine_chunks() if hasattr(column, "combine_chunks") else column
        codes = pl.Series(joined.indices).cast(pl.Int64).fill_null(-1).to_numpy()
        return Labels(codes, [_label(value) for value in joined.dictionary.to_pylist()])
    return from_arrow(column)


class Frame(Store):
    """A pandas, Polars or Arrow table, or a dict of columns. Only columns in use are touched."""

    name = IN_MEMORY

    def __init__(self, data: Any) -> None:
        self._converted: dict[int, Cells] = {}
        self._column: Callable[[int], Any]
        if isinstance(data, Mapping):
            names, self._column = list(data), list(data.values()).__getitem__
            lengths = {key: len(c) if hasattr(c, "__len__") else None for key, c in data.items()}
            if len(set(lengths.values())) != 1 or None in lengths.values():
                raise LinealError(
                    "A dict of columns needs a list or an array of the same length for each name; "
                    f"the lengths are {quoted(lengths)}."
                )
        elif isinstance(data, pl.DataFrame):
            names, self._column = data.columns, data.to_series
        elif hasattr(data, "column_names"):
            names, self._column = data.column_names, data.column
        else:
            names = data.columns.tolist()
            self._column = functools.cache(  # pandas is slow to hand out a column
                lambda i: data[names[i]] if data.columns.is_unique else data.iloc[:, i]
            )
        self.header = [str(name) for name in names]
        self.cells_per_column = len(self._column(0)) if names else 0

    def _cells(self, index: int) -> Cells:
        if index not in self._converted:
            column = self._column(index)
            if getattr(getattr(column, "dtype", None), "kind", "") == "c":
                raise LinealError(
                    f"Column {quoted(self.header[index])} holds complex numbers. Make two columns."
                )
            library = type(column).__module__.partition(".")[0]
            if library == "pandas" and column.ndim == 1:
                column = _from_pandas(column, self.header[index])
            elif library == "pyarrow":
                column = _from_arrow(column)
            elif is_tensor(column):
                column = vector(column, f"Column {quoted(self.header[index])}")
            elif library != "polars":
                masked = np.ma.isMaskedArray(column)
                column = column.tolist() if masked else column
                values = np.array(column, object) if isinstance(column, list | tuple) else column
                if np.ndim(values) != 1:
                    raise LinealError(f"Column {quoted(self.header[index])} is not 1-D.")
                column = _from_numpy(np.asarray(values), self.header[index])
            self._converted[index] = column
        return self._converted[index]

    def native_type(self, column: int) -> ColumnType | None:
        cells = self._cells(column)
        if isinstance(cells, np.ndarray):
            return ColumnType("number", rounding=rounding_of(self._column(column)))
        if isinstance(cells, pl.Series):
            return type_of(cells.dtype, self.header[column])
        given = self._column(column)
        categorical = str(getattr(given, "dtype", "")) == "category" or not hasattr(
            given, "factorize"
        )
        return ColumnType("label", order=tuple(cells.values)) if categorical else None

    def sample(self, column: int) -> list[str]:
        first = _rows(self._cells(column), slice(SAMPLE_ROWS))
        if isinstance(first, Labels):
            return [first.values[code] if code >= 0 else "" for code in first.codes.tolist()]
        return as_text(first).fill_null("").to_list()

    def whole_numbers(self, columns: Sequence[int]) -> list[Floats | None]:
        def first(cells: Cells) -> Floats | None:
            # One cell rules out most columns, and a small fit would feel the rest.
            top = cells[0] if self.cells_per_column else None
            if isinstance(top, float) and math.isfinite(top) and not top.is_integer():
                return None
            values = first_values(cells)
            return values if len(values) and (values == np.rint(values)).all() else None

        return [first(self._cells(column)) for column in columns]

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        whole = {column: self._cells(column) for column in columns}

        def read(rows: slice) -> Chunk:
            return Chunk(
                rows.stop - rows.start,
                {column: _rows(cells, rows) for column, cells in whole.items()},
                lambda row: self.place(rows.start + row, from_zero=True),
                lambda row: self._row(rows.start + row),
            )

        for rows in self._ranges(len(columns)):
            yield functools.partial(read, rows)

    def _ranges(self, width: int) -> list[slice]:
        return row_ranges(self.cells_per_column, width)

    def _row(self, row: int) -> list[object]:
        columns = map(self._column, range(len(self.header)))
        return [getattr(column, "iloc", column)[row] for column in columns]


def _rows(cells: Cells, rows: slice) -> Cells:
    return cells.take(rows) if isinstance(cells, Labels) else cells[rows]
