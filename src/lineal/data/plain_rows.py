"""New rows in memory, read without Polars' threads, for a forked process that has lost them.

A batch is the same as the ordinary reader's. Untidy text, which only that reader can settle, is
refused.
"""

import math
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from lineal.data import cells, spelling
from lineal.data.batch import (
    Batch,
    ColumnType,
    Kind,
    Labels,
    Result,
    StoredNumbers,
    Unit,
    labels_of_numbers,
)
from lineal.data.frames import Frame, _label
from lineal.data.options import File
from lineal.data.reader import Reader
from lineal.data.store import Chunk
from lineal.data.table import Table, mismatch
from lineal.data.units import _REACH
from lineal.errors import LinealError, counted, quoted
from lineal.execution.forks import needs_polars
from lineal.linalg.arrays import Array, Floats
from lineal.place import Place

_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)")
_DATE = re.compile(
    r"(?:1[89]|2[01])[0-9]{6}|[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[-+][0-9]{2}:[0-9]{2})?)?"
)
_EXAMPLES = {"number": "1234.5", "date": "2024-01-31", "boolean": "true"}
_NUMBER_CLASSES = (int, float, np.integer, np.floating, Decimal)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Stored(NamedTuple):
    """A column that is not text."""

    kind: Kind
    values: Floats


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise needs_polars("Fitting or inspecting a table", "Do that before the fork")


def _values(column: Any, name: str) -> Array:
    """In NumPy's own types, or as objects with None for a gap."""
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" and column.ndim == 1:
        import pandas as pd

        column = pd.Series(column)
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        if not isinstance(column.dtype, np.dtype) or column.dtype == object:
            column = np.where(column.isna(), None, column.astype(object))
    elif library == "polars":
        column = column.to_list()
    elif library == "pyarrow":
        column = column.to_pylist()
    elif np.ma.isMaskedArray(column):
        column = column.tolist()
    values = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if values.ndim != 1 or values.dtype.kind == "c":
        raise LinealError(f"Column {quoted(name)} must hold one real number or label in each row.")
    return values


def _text(values: Array) -> Labels:
    numbers: dict[str, int] = {"": -1}
    codes = [numbers.setdefault(_label(value), len(numbers) - 1) for value in values.tolist()]
    return Labels(np.array(codes, np.int32), list(numbers)[1:])


def _stored(values: Array, name: str) -> _Stored | None:
    """None for text, and for objects that are read by way of their text."""
    if values.dtype.kind in "Mm":
        counts = values.astype(f"{values.dtype.kind}8[us]").astype(np.int64)
        days = np.where(np.isnat(values), np.nan, counts / 86_400_000_000)
        return _Stored("date" if values.dtype.kind == "M" else "number", days)
    classes = (
        set(map(type, values)) - {type(None)} if values.dtype == object else {values.dtype.type}
    )
    if any(issubclass(each, list | tuple | dict | set | np.ndarray) for each in classes):
        raise LinealError(f"Column {quoted(name)} holds lists or other containers. Leave it out.")
    if classes and classes <= {bool, np.bool_}:
        return _Stored("boolean", values.astype(np.float64))
    if bool not in classes and all(issubclass(each, _NUMBER_CLASSES) for each in classes):
        return _Stored("number", np.asarray(values, np.float64))
    return None


def _labels(values: Array, stored: _Stored | None) -> Labels:
    if stored is None:
        return cells.labels(_text(values), frozenset())
    if (np.abs(stored.values) >= 2**53).any():  # long identifiers would collide as float64
        return StoredNumbers(*_text(values))
    return StoredNumbers(*labels_of_numbers(stored.values, stored.kind))


def _tidy_value(cell: str, kind: ColumnType) -> float | None:
    """None for a cell that is written in any but the plainest way."""
    if (lowered := cell.lower()) in spelling.MISSING:
        return math.nan
    if kind.kind == "boolean":
        return {**spelling.BOOLEANS, "1": 1.0, "0": 0.0}.get(lowered)
    if kind.kind == "number":
        doubtful = kind.spelling == "," and "," in spelling.decimal_marks(cell)
        return float(cell) if _NUMBER.fullmatch(lowered) and not doubtful else None
    if _DATE.fullmatch(cell):
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            return float(elapsed // timedelta(microseconds=1)) / 86_400_000_000
    return None


def _kept(name: str, values: Array) -> pl.Series:
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    if values.dtype != object:
        return pl.Series(values)
    objects = values.tolist()
    if len(set(map(type, objects)) - {type(None)}) == 1:
        with suppress(TypeError, OverflowError):
            if (column := pl.Series(objects)).dtype != pl.Object:
                return column
    if stored := _stored(values, name):
        return pl.Series(stored.values, nan_to_null=True)
    return pl.Series([_label(value) or None for value in objects], dtype=pl.String)


class _PlainFrame(Frame):
    """Has a header and columns. Whatever would find out their types is refused."""

    native_type = sample = parts = whole_numbers = _refuse

    def __init__(self, frame: Frame) -> None:
        vars(self).update(vars(frame))

    def values(self, column: int) -> Array:
        return _values(self._column(column), self.header[column])


class PlainTable(Table):
    """Reads columns whose types are known already, as one batch."""

    column_type = _refuse

    def __init__(self, frame: Frame) -> None:
        self._frame = _PlainFrame(frame)
        super().__init__([Reader(self._frame, File(()))])

    def _map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Sequence[str] = (),
        fitting: bool = False,
        *_: Any,
        **__: Any,
    ) -> Generator[Result, None, None]:
        if fitting:
            _refuse()
        batch, find = Batch(self.rows_in_memory, {}, {}, set(), self._where), self.readers[0].find
        for name, kind in types.items():
            if name in self._attached:
                if len(values := self._attached[name]) != batch.rows:
                    raise mismatch(name, values, counted(batch.rows, "row"))
                batch.numbers[name] = np.asarray(values, np.float64)
                continue
            values = self._frame.values(find(name))
            if kind.kind == "label":
                batch.labels[name] = _labels(values, _stored(values, name))
            else:
                batch.numbers[name] = self._numbers(name, values, kind)
        batch.gappy |= {name for name in batch.labels if batch.missing(name).any()}
        batch.gappy |= {name for name, x in batch.numbers.items() if not np.isfinite(x).all()}
        batch.kept = {name: _kept(name, self._frame.values(find(name))) for name in keep}
        yield function(batch)

    def _where(self, row: int) -> Place:
        return self._frame.place(row, from_zero=True)

    def _numbers(self, name: str, values: Array, kind: ColumnType) -> Floats:
        stored = _stored(values, name)
        if stored is None:
            numbers = self._from_text(name, _text(values), kind)
        elif stored.kind != "date":
            # On an array, and without a unit, the ordinary checks use no Polars.
            chunk = Chunk(len(values), {0: stored.values}, self._where, lambda row: ())
            numbers = self.readers[0].numbers(chunk, name, 0, ColumnType(kind.kind))
        elif kind.kind == "date" or np.isnan(stored.values).all():
            numbers = stored.values
        else:
            raise LinealError(
                f"Column {quoted(name)} of {self.name} must hold numbers, as it did when it was "
                "first read. Convert it."
            )
        if kind.unit and kind.unit.sign == "%":
            self._check_percentages(name, numbers, kind.unit, is_text=stored is None)
        return numbers

    def _from_text(self, name: str, text: Labels, kind: ColumnType) -> Floats:
        found = [_tidy_value(cell.strip(), kind) for cell in text.values]
        if None in found:
            code = found.index(None)
            raise needs_polars(
                f"{self._where(int((text.codes == code).argmax()))}, column {quoted(name)}: to "
                f"make out {quoted(text.values[code])}, lineal",
                f"Write it plainly, like {_EXAMPLES[kind.kind]}",
            )
        return np.array([*found, np.nan])[text.codes]

    def _check_percentages(self, name: str, numbers: Floats, known: Unit, is_text: bool) -> None:
        sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0)
        far, whole = sizes > _REACH * known.largest, sizes >= 1
        if (far := far | (whole & (known.largest < 1)) if is_text else far & whole).any():
            row = int(far.argmax())
            raise LinealError(
                f"{self._where(row)}, column {quoted(name)}: {numbers[row]:g} is ambiguous: when "
                f"first read, the column had percentages. Write {numbers[row]:g}% as the number "
                f"{numbers[row] / 100:g}."
            )
