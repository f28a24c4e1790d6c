"""The base of every format that yields Arrow record batches, with a schema."""

import functools
import sys
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from lineal.data import clocks
from lineal.data.batch import ColumnType, RowPlaces
from lineal.data.cells import strings
from lineal.data.columns import from_arrow, type_of
from lineal.data.faults import cause_of
from lineal.data.source import SAMPLE_ROWS, Chunk, Partition, Source
from lineal.errors import LinealError

_LEAST_PARTITION_ROWS = 8192
_PARTITION_CELLS = 1 << 20


def partition_rows(columns: Sequence[int]) -> int:
    return max(_LEAST_PARTITION_ROWS, _PARTITION_CELLS // max(8, len(columns)))


class RecordBatches(Source):
    """A source of record batches. A format gives its schema, and defines `batches`.

    A column is typed only when it is used, so that an odd one beside it does no harm.
    """

    first_row = 0  # of a share, in the whole
    schema: Any = None  # a format without one defines `_dtype`
    _orders: Mapping[int, tuple[str, ...]] = {}  # of the categories, where the format keeps it

    def __init__(self, name: str, schema: Any) -> None:
        self.name, self.schema = name, schema
        self.header = self._names = (
            schema.names() if isinstance(schema, pl.Schema) else schema.names
        )
        saved = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", ())
        self.index_columns = [name for name in saved if isinstance(name, str)]

    @abstractmethod
    def batches(self, columns: Sequence[int], rows: int) -> Iterator[Sequence[Any]]:
        """Yields these columns of every batch, as Arrow or Polars arrays. `rows` is a hint."""

    def slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        """Returns some rows. A format that can seek to them has a faster way."""
        found, at = [], self.first_row
        for arrays in self.batches(columns, SAMPLE_ROWS):
            if at + len(arrays[0]) > start:
                found.append([array[max(0, start - at) : start + rows - at] for array in arrays])
            if (at := at + len(arrays[0])) >= start + rows:
                break
        return self._joined(columns, found)

    def _joined(self, columns: Sequence[int], batches: Sequence[Sequence[Any]]) -> list[pl.Series]:
        return [
            pl.concat([self._series(column, arrays[i]) for arrays in batches], rechunk=False)
            if batches
            else pl.Series(self._names[column], dtype=self._dtype(column))
            for i, column in enumerate(columns)
        ]

    def _pandas_orders(
        self, batches: Callable[[list[int]], Iterable[Sequence[Any]]]
    ) -> dict[int, tuple[str, ...]]:
        """Reads the order of categories, which pandas writes whole as each group's dictionary."""
        described = (self.schema.pandas_metadata or {}).get("columns", ())
        counts = {
            c.get("field_name"): (c.get("metadata") or {}).get("num_categories") for c in described
        }
        columns = [
            i
            for i, n in enumerate(self.header)
            if counts.get(n) and self._dtype(i) == pl.Categorical
        ]
        for arrays in batches(columns) if columns else ():
            found = zip(columns, (tuple(a.dictionary.to_pylist()) for a in arrays), strict=True)
            return {i: order for i, order in found if len(order) == counts[self.header[i]]}
        return {}

    def _dtype(self, column: int) -> pl.DataType:
        if isinstance(self.schema, pl.Schema):
            return self.schema[self._names[column]]
        import pyarrow as pa

        field = self.schema.field(column)
        if pa.types.is_dictionary(field.type):  # the field's metadata may make it an Enum
            return pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0]
        if field.metadata or isinstance(field.type, pa.BaseExtensionType):
            return from_arrow(pa.nulls(0, field.type), field).dtype
        return _polars_type(field.type)

    def _series(self, column: int, array: Any) -> pl.Series:
        if isinstance(array, pl.Series):
            return array
        field = None if isinstance(self.schema, pl.Schema) else self.schema.field(column)
        cells = from_arrow(array, field).rename(self._names[column])
        return cells.cast(self._dtype(column)) if hasattr(array.type, "index_type") else cells

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Turns a library's failure into an error that names the source."""
        arrow = getattr(sys.modules.get("pyarrow"), "ArrowException", OSError)
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, arrow) as error:
            raise self._damaged(cause_of(error)) from None

    def _damaged(self, cause: str) -> LinealError:
        return LinealError(
            f"{self.subject} cannot be read; it may be cut short or damaged ({cause}). "
            "Copy or export it again."
        )

    def native_type(self, column: int) -> ColumnType | None:
        with self._reading():
            found = type_of(self._dtype(column), self.header[column])
        if not found or not (order := self._orders.get(column)):
            return found
        # A category of numbers is still one.
        return (
            ColumnType("label", order=order)
            if found.kind == "number"
            else replace(found, order=order)
        )

    def sample(self, column: int) -> list[str]:
        with self._reading():
            first = self.slice([column], self.first_row, SAMPLE_ROWS)
        return strings(first[0].alias(""))

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        start, step, read = self.first_row, partition_rows(columns), columns or [0]
        with self._reading():
            for arrays in self.batches(read, step):
                for at in range(0, len(arrays[0]), step):
                    cells = list(map(self._series, read, (each[at : at + step] for each in arrays)))
                    yield functools.partial(self._chunk, dict(zip(read, cells, strict=True)), start)
                    start += len(cells[0])
            if start == self.first_row:  # no rows still have columns
                empty = dict(zip(read, self._joined(read, []), strict=True))
                yield functools.partial(self._chunk, empty, 0)

    def _chunk(self, cells: dict[int, pl.Series], start: int) -> Chunk:
        rows = len(next(iter(cells.values())))
        where = RowPlaces(self.name, range(start + 1, start + rows + 1))
        # Polars would read a name such as ^a$ as a pattern.
        cells = {column: each.alias("") for column, each in cells.items()}
        chunk = Chunk(rows, {**cells}, where, functools.partial(self._fields, cells, start))
        for column, instants in cells.items():
            if isinstance(instants.dtype, pl.Datetime) and (minutes := self._offset(column)):
                chunk.clocks[column] = functools.partial(clocks.moved, instants, minutes)
        return chunk

    def _offset(self, column: int) -> int:
        """Returns the minutes of a column's fixed offset from UTC, which its cells have lost."""
        if self.schema is None or isinstance(self.schema, pl.Schema):
            return 0
        return clocks.fixed_offset(self.schema.field(column).type)

    def _fields(self, cells: dict[int, pl.Series], start: int, row: int) -> tuple[object, ...]:
        with self._reading():
            found = self.slice(range(len(self.header)), start + row, 1)
            return tuple(column.to_list()[0] for column in found)


@functools.lru_cache
def _polars_type(arrow_type: Any) -> pl.DataType:
    import pyarrow as pa

    return from_arrow(pa.nulls(0, arrow_type)).dtype
