"""Tables that already have types: data frames in memory, and Polars queries such as Parquet."""

import copy
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from lineal.errors import LinealError, printable, quoted
from lineal.execution import progress
from lineal.numerics.arrays import EPSILON
from lineal.sources.arrays import rounding_of, row_ranges
from lineal.sources.batch import ColumnType, Labels, number_label
from lineal.sources.store import IN_MEMORY, SAMPLE_ROWS, Cells, Chunk, Part, Store, as_text

_STREAMED_CELLS = 1 << 20
_OBJECT_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def _type_of(dtype: pl.DataType, name: str) -> ColumnType | None:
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
        return np.asarray(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan))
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
        return pl.Series(objects, strict=False)
    if len(classes) == 1 and classes <= {str, bool}:
        return pl.Series(objects)
    if any(issubclass(each, list | tuple | dict | set | np.ndarray) for each in classes):
        raise _containers(name)
    # Polars would turn what does not fit its guess into nulls; text keeps every cell.
    text = pl.Series(list(map(_label, objects)), dtype=pl.String).replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    return text if str in classes or numbers.null_count() > text.null_count() else numbers


def _from_arrow(column: Any) -> Cells:
    if hasattr(column.type, "index_type"):  # a dictionary, whose order Polars would lose
        joined = column.combine_chunks() if hasattr(column, "combine_chunks") else column
        codes = pl.Series(joined.indices).cast(pl.Int64).fill_null(-1).to_numpy()
        return Labels(codes, [_label(value) for value in joined.dictionary.to_pylist()])
    return pl.Series(column)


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
            self._column = lambda i: data[names[i]] if data.columns.is_unique else data.iloc[:, i]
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
            return ColumnType("number", rounding=rounding_of(cells))
        if isinstance(cells, pl.Series):
            return _type_of(cells.dtype, self.header[column])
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

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        whole = {column: self._cells(column) for column in columns}

        def read(rows: slice) -> Chunk:
            return Chunk(
                rows.stop - rows.start,
                {column: _rows(cells, rows) for column, cells in whole.items()},
                lambda row: f"{self.subject}, row {rows.start + row} (counting from 0)",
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


class Query(Store):
    """A Polars lazy frame, streamed."""

    def __init__(self, query: pl.LazyFrame, name: str = IN_MEMORY, counted: bool = False) -> None:
        self.name, self._query = name, query
        with self._reading():
            self._schema = query.collect_schema()
            self._rows = query.select(pl.len()).collect().item() if counted else 0
        self.header = self._schema.names()
        self._first_row = 0

    def cut(self, size: int) -> list[Store]:
        shares: list[Store] = []
        step = max(1, size // (8 * len(self.header)))
        for start in range(0, self._rows, step):
            shares.append(share := copy.copy(self))
            share._query, share._first_row = self._query.slice(start, step), start
        return shares

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = printable(str(error).partition("\n")[0][:200])
            raise LinealError(
                f"{self.subject} cannot be read; it may be cut short or damaged ({cause}). "
                "Copy or export it again."
            ) from None

    def native_type(self, column: int) -> ColumnType | None:
        return _type_of(self._schema.dtypes()[column], self.header[column])

    def sample(self, column: int) -> list[str]:
        with self._reading():
            first = self._query.select(pl.nth(column)).head(SAMPLE_ROWS).collect()
        return as_text(first.to_series()).fill_null("").to_list()

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        start, step = 0, max(8192, _STREAMED_CELLS // max(8, len(columns)))
        with self._reading():
            chosen = self._query.select(pl.nth(*columns or [0]))
            for frame in self._frames(chosen, step):
                yield functools.partial(self._chunk, frame, columns, start)
                start += frame.height
                if self._rows:
                    progress.report(f"Reading {self.name}", start / self._rows)
            if not start:  # no rows still have columns
                yield functools.partial(self._chunk, chosen.head(0).collect(), columns, 0)

    def _frames(self, chosen: pl.LazyFrame, step: int) -> Iterator[pl.DataFrame]:
        if not self._rows:
            yield from chosen.collect_batches(chunk_size=step)
            return
        # A file can be entered anywhere, and streaming would unpack hundreds of MB ahead.
        for start in range(0, self._rows, 4 * step):
            if not (frame := chosen.slice(start, 4 * step).collect()).height:
                return
            yield from frame.iter_slices(step)

    def _chunk(self, frame: pl.DataFrame, columns: Sequence[int], start: int) -> Chunk:
        return Chunk(
            frame.height,
            dict(zip(columns, frame.get_columns(), strict=False)),
            lambda row: f"{self.subject}, row {self._first_row + start + row + 1:,}",
            lambda row: self._query.slice(start + row, 1).collect().row(0),
        )
