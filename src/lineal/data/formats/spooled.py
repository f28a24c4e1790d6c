"""Rows that can be read only once, or only slowly, kept column by column in a temporary file."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType, spelled
from lineal.data.frame_spool import FrameSpool
from lineal.data.record_batches import RecordBatches

PIECE_CELLS = 1 << 19

_PLAIN: dict[type, pl.DataType] = {
    bool: pl.Boolean(),
    float: pl.Float64(),
    str: pl.String(),
    datetime.date: pl.Date(),
    datetime.timedelta: pl.Duration("us"),
}


class Spooled(RecordBatches):
    """A source whose rows are kept in a temporary file.

    A format calls `keep` for each piece. A column's type is the one that fits all its pieces.
    """

    is_copy = True

    def __init__(self, name: str, header: list[str], cleanup: ExitStack) -> None:
        self.name = name
        self.header = self._names = header
        self._spool = FrameSpool(name, cleanup)
        self._rows: dict[int, int] = {}  # by piece
        self._kept: dict[tuple[int, int], int] = {}  # in the spool, by piece and column
        self._dtypes: dict[int, set[pl.DataType]] = defaultdict(set)
        self._mixed: set[int] = set()
        self.mixed_columns = self._mixed

    def keep(self, piece: int, rows: int, columns: Mapping[int, pl.Series]) -> None:
        """Adds some columns of a piece. Those that never come are missing."""
        self._rows[piece] = rows
        for column, cells in columns.items():
            if cells.dtype == pl.Null:
                continue
            self._kept[piece, column] = self._spool.add(cells.to_frame())
            (dtypes := self._dtypes[column]).add(cells.dtype)
            if len(dtypes) > 1 and any(dtype.is_numeric() for dtype in dtypes):
                self._mixed.add(column)

    def keep_values(self, rows: int, columns: Mapping[int, Sequence[Any]]) -> None:
        """Adds a piece of Python's values."""
        found = {}
        for column, values in columns.items():
            classes = set(map(type, values)) - {type(None)}
            found[column] = _series(values, classes)
            if len(classes) > 1 and classes & {int, float, Decimal}:
                self._mixed.add(column)
        self.keep(len(self._rows), rows, found)

    def _dtype(self, column: int) -> pl.DataType:
        dtypes = self._dtypes.get(column) or {pl.Null()}
        odd = [dtype for dtype in dtypes if dtype.is_nested() or dtype == pl.Binary]
        if odd or len(dtypes) == 1:
            return min(odd or dtypes, key=str)
        if all(dtype.is_numeric() for dtype in dtypes):
            return pl.Float64() if pl.Float64() in dtypes else pl.Int128()
        return pl.Datetime("us") if dtypes == {pl.Date(), pl.Datetime("us")} else pl.String()

    def native_type(self, column: int) -> ColumnType | None:
        # A column without a value, like an empty one in a text file, gives no sign of its type.
        return None if self._dtype(column) == pl.Null else super().native_type(column)

    def stored(self, piece: int, column: int) -> pl.Series | None:
        if (at := self._kept.get((piece, column))) is None:
            return None
        return self._spool.read(at).to_series()

    def _cells(self, piece: int, column: int) -> pl.Series:
        dtype, cells = self._dtype(column), self.stored(piece, column)
        dtype = pl.String() if dtype == pl.Null else dtype
        if cells is None or dtype.is_nested() or dtype == pl.Binary:
            return pl.Series(dtype=dtype).clear(self._rows[piece])
        if dtype == pl.String and cells.dtype != pl.String:
            return _series(cells.to_list(), {object})
        return cells.cast(dtype)

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[list[pl.Series]]:
        for piece in range(len(self._rows)):
            yield [self._cells(piece, column) for column in columns]


def _series(values: Sequence[Any], classes: Collection[type]) -> pl.Series:
    """Types Python's values. A mix goes by way of its text, which keeps every cell."""
    if not classes:
        return pl.Series(dtype=pl.Null)
    if len(classes) == 1 and (only := next(iter(classes))) in _PLAIN:
        return pl.Series(values, dtype=_PLAIN[only])
    if {*classes} <= {int, float, Decimal}:
        with suppress(OverflowError):
            return _numbers(values, classes)
    if {*classes} <= {datetime.date, datetime.datetime} and not any(map(_has_offset, values)):
        return pl.Series([value and _as_time(value) for value in values], dtype=pl.Datetime("us"))
    if any(issubclass(each, list | tuple | dict | set) for each in classes):
        return pl.Series(dtype=pl.List(pl.Null))
    if any(issubclass(each, bytes | bytearray | memoryview) for each in classes):
        return pl.Series(dtype=pl.Binary)
    return pl.Series(
        [None if value is None else spelled(value) for value in values], dtype=pl.String
    )


def _numbers(values: Sequence[Any], classes: Collection[type]) -> pl.Series:
    """Makes a column of numbers. Whole ones stay whole, as float64 would merge long ids."""
    floats = np.array(values, np.float64)
    known = floats[~np.isnan(floats)]
    largest = np.abs(known).max(initial=0)
    if float in classes or largest >= 1e38 or (known != np.rint(known)).any():
        return pl.Series(floats, nan_to_null=True)
    if largest < 2**53:
        return pl.Series(floats, nan_to_null=True).cast(pl.Int64)
    whole = [None if value is None or value != value else int(value) for value in values]
    return pl.Series(whole, dtype=pl.Int64 if largest < 2**62 else pl.Int128)


def _as_time(value: datetime.date) -> datetime.datetime:
    if not isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value, datetime.time())
    return value.replace(tzinfo=None)


def _has_offset(value: object) -> bool:
    """Whether a time has an offset from UTC, which only text can keep for each cell."""
    return isinstance(value, datetime.datetime) and bool(value.utcoffset())
