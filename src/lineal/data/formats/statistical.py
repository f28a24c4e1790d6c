"""Stata, SPSS and SAS files. Only the columns in use are decoded, each of them once."""

import itertools
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyreadstat

from lineal.data.batch import ColumnType, clean_label, spelled
from lineal.data.faults import cause_of
from lineal.data.formats import packing, stata_parts
from lineal.data.formats.spooled import Spooled
from lineal.data.formats.value_labels import ValueLabels
from lineal.data.options import File
from lineal.data.spelling import folded
from lineal.errors import LinealError, file_option, quoted, suggestion
from lineal.execution import progress

_PIECE_BYTES = 128 << 20  # as Python's objects, which the library makes
_OBJECT_BYTES = 32
_LEAST_PIECE_ROWS = 4096
_FEW_READS = 4  # after which all the other columns are decoded together

_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
_EPOCHS = {"Stata": "1960-01-01", "SPSS": "1582-10-14", "SAS": "1960-01-01"}
# The display formats that make a number a date, and what it then counts. The library's own list
# takes such common ones as %tdDD/NN/CCYY and %tm for plain numbers.
_DATES = {
    "Stata": {
        "%-?t[cC]": "ms", "%-?t?d": "D", "%-?tw": "W", "%-?tm": "M", "%-?tq": "3M", "%-?th": "6M"
    },
    "SPSS": {"[AEJS]?DATE|YMDHMS|QYR|MOYR|WKYR": "s"},
    "SAS": {
        r"(DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601D[NTXZ])"
        r"[0-9.]*$": "s",
        r"(DATE|NLDATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN"
        r"|(WEEK|WORD)DAT[EX]|(E|B|IS)8601DA)[0-9.]*$": "D",
    },
}  # fmt: skip
_MICROSECONDS = {"ms": 1e3, "s": 1e6, "D": 86_400e6, "W": 7 * 86_400e6}
_MONTHS = {"M": 1, "3M": 3, "6M": 6}
_DTYPES = {"string": pl.String(), "float": pl.Float32(), "double": pl.Float64()}


class Statistical(Spooled):
    """A Stata, SPSS or SAS file.

    Tagged and user-defined missing values are missing, and value labels are levels.
    """

    def __init__(
        self,
        extension: str,
        path: Path,
        name: str,
        options: File,
        wanted: Collection[str],
        cleanup: ExitStack,
    ) -> None:
        super().__init__(name, [], cleanup)
        self._extension, self._program = extension, _PROGRAMS[extension]
        self._path, self._options = path, options
        if extension == "xport" and path.stat().st_size % 80:  # it has no count of rows
            raise self._damaged("its last record is not whole")
        if extension == "dta" and not stata_parts.is_whole(path):
            raise self._damaged("its end is missing")
        self._about = self._read(extension, path, metadataonly=True)[1]
        self.header += self._about.column_names
        self._declared = self._about.variable_value_labels or self._from_catalog()
        self._as_codes = {self._position(each) for each in options.code_columns}
        self._labels: dict[int, ValueLabels] = {}
        self._decoded: set[int] = set()
        self._reads, self._lock = itertools.count(), threading.Lock()
        named = set(map(folded, wanted))
        self._wanted = {i for i, each in enumerate(self.header) if folded(each) in named}
        self._longest_text = stata_parts.longest_text(path) if extension == "dta" else 0
        self._readable = {i for i in range(len(self.header)) if not self._is_too_long(i)}
        widest = max(map(self._cell_bytes, self._readable), default=1)
        row_bytes = sum(map(self._cell_bytes, self._readable)) or 1
        self._step = max(min(_LEAST_PIECE_ROWS, _PIECE_BYTES // widest), _PIECE_BYTES // row_bytes)

    @property
    def description(self) -> str:
        return f"{self._program} file"

    def _position(self, name: str) -> int:
        names = self.header if name in self.header else list(map(folded, self.header))
        if (key := name if name in self.header else folded(name)) not in names:
            raise LinealError(
                f"{self.name} has no column {quoted(name)} to read as codes."
                f"{suggestion(name, self.header)}"
            )
        return names.index(key)

    def _read(self, extension: str, path: Path, **settings: Any) -> Any:
        if self._options.encoding and extension != "por":
            settings["encoding"] = self._options.encoding.replace("_", "-")
        try:
            return getattr(pyreadstat, f"read_{extension}")(path, output_format="dict", **settings)
        except MemoryError:
            raise LinealError(
                f"There is too little memory to read {self.name}. Save the columns that you need "
                "as CSV or Parquet."
            ) from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                raise LinealError(
                    f"The text in {self.name} is not in the encoding that was expected. Name its "
                    f"encoding, as in {file_option('encoding', 'latin1')}."
                ) from None
            raise self._damaged(cause_of(error)) from None

    def _from_catalog(self) -> dict[str, dict[Any, str]]:
        """Reads the value labels that SAS keeps in a file of their own."""
        catalogs = (self._path.with_suffix(".sas7bcat"), self._path.with_name("formats.sas7bcat"))
        for path in filter(Path.is_file, catalogs if self._program == "SAS" else ()):
            sets = self._read("sas7bcat", path)[1].value_labels
            return {name: sets.get(own, {}) for name, own in self._about.variable_to_label.items()}
        return {}

    def _cell_bytes(self, column: int) -> int:
        width = self._about.variable_storage_width.get(self.header[column]) or self._longest_text
        return _OBJECT_BYTES + (width if self._stored_dtype(column) == pl.String else 0)

    def _is_too_long(self, column: int) -> bool:
        """Whether it is strL text that may unpack to more than the limit."""
        declared = self._about.variable_storage_width.get(self.header[column])
        size: int = self._longest_text * (self._about.number_rows or 0)
        is_text = self._stored_dtype(column) == pl.String
        return is_text and not declared and size > packing.MOST_UNPACKED_BYTES

    def _check_readable(self, columns: Collection[int]) -> None:
        if too_long := {*columns} - self._readable:
            raise LinealError(
                f"Column {quoted(self._names[min(too_long)])} of {self.name} holds long text that "
                f"may unpack to over {packing.MOST_UNPACKED_BYTES >> 20:,} MB. Use only the other "
                "columns, or shorten it."
            )

    def _stored_dtype(self, column: int) -> pl.DataType:
        return _DTYPES.get(self._about.readstat_variable_types[self._names[column]], pl.Int64())

    def _date_unit(self, column: int) -> str | None:
        form = self._about.original_variable_types.get(self._names[column]) or ""
        units = (unit for pattern, unit in _DATES[self._program].items() if re.match(pattern, form))
        return None if self._stored_dtype(column) == pl.String else next(units, None)

    def _own_labels(self, column: int) -> dict[Any, str]:
        """Leaves out the labels of tagged missing values, whose codes are letters."""
        given = self._declared.get(self._names[column], {})
        is_text = self._stored_dtype(column) == pl.String
        return {code: label for code, label in given.items() if isinstance(code, str) == is_text}

    def _decode(self, columns: Collection[int]) -> None:
        with self._lock:
            if self._decoded.issuperset(columns):
                return
            few = next(self._reads) < _FEW_READS
            waiting = ({*columns} | self._wanted if few else self._readable) - self._decoded
            group: list[int] = []
            size = 0
            for column in sorted(waiting & self._readable):
                if group and (size + self._cell_bytes(column)) * self._step > _PIECE_BYTES:
                    self._decode_together(group)
                    group, size = [], 0
                group.append(column)
                size += self._cell_bytes(column)
            self._decode_together(group)

    def _decode_together(self, columns: Sequence[int]) -> None:
        names, count, done = [self._names[i] for i in columns], self._about.number_rows, 0
        for piece in itertools.count():
            settings = {"usecols": names, "row_offset": done, "row_limit": self._step}
            found = self._read(
                self._extension, self._path, disable_datetime_conversion=True, **settings
            )[0]
            if rows := len(found[names[0]]):
                cells = {i: self._converted(i, found.pop(self._names[i])) for i in columns}
                self.keep(piece, rows, cells)
            if count and count > 0:
                progress.report(f"Reading {self.name}", (done + rows) / count)
            if (done := done + rows) == count or rows < self._step:
                break
        if done < (count or 0):
            raise self._damaged("it has fewer rows than its header says")
        for column in columns:
            labels = self._own_labels(column)
            if labels and column not in self._as_codes and not self._date_unit(column):
                pieces = (self.stored(piece, column) for piece in range(len(self._rows)))
                self._labels[column] = ValueLabels.of(labels, (p for p in pieces if p is not None))
        self._decoded.update(columns)

    def _converted(self, column: int, values: list[Any]) -> pl.Series:
        cells = pl.Series(values, dtype=self._stored_dtype(column))
        markers = self._options.missing_markers
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        labels = self._own_labels(column).items() if markers else ()
        if gaps := [c for c, label in labels if markers & {spelled(c), clean_label(label)}]:
            cells = cells.replace(
                pl.Series(gaps, strict=False).cast(cells.dtype, strict=False), None
            )
        if unit := self._date_unit(column):
            return _dates(cells.cast(pl.Float64), unit, _EPOCHS[self._program])
        return cells

    def value_labels(self, column: int) -> ValueLabels | None:
        if self._own_labels(column):
            self._decode([column])
        found = self._labels.get(column)
        return found if found and found.used else None

    def _dtype(self, column: int) -> pl.DataType:
        if self._date_unit(column):
            return pl.Date() if self._date_unit(column) not in ("ms", "s") else pl.Datetime("us")
        return pl.String() if self.value_labels(column) else self._stored_dtype(column)

    def native_type(self, column: int) -> ColumnType | None:
        self._check_readable([column])
        if labels := self.value_labels(column):
            return ColumnType("label", order=labels.order, value_labels=labels.pairs)
        return super().native_type(column)

    def check_use(self, column: int, use: str) -> None:
        labels = self.value_labels(column)
        if not labels or self._stored_dtype(column) == pl.String:
            return
        if use == "number" or (use == "any" and labels.bare):
            raise labels.refusal(self._names[column], self.name)

    def _cells(self, piece: int, column: int) -> pl.Series:
        cells, labels = self.stored(piece, column), self.value_labels(column)
        assert cells is not None
        return labels.levels(cells) if labels else cells

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[list[pl.Series]]:
        self._check_readable(columns)
        self._decode(columns)
        return super().batches(columns, rows)

    def _fields(self, cells: dict[int, pl.Series], start: int, row: int) -> tuple[object, ...]:
        columns = sorted(self._readable)
        found = dict(zip(columns, self.slice(columns, start + row, 1), strict=True))
        return tuple(found[i][0] if i in found else None for i in range(len(self.header)))


def _dates(counts: pl.Series, unit: str, epoch: str) -> pl.Series:
    """Converts counts of a unit since an epoch. A week, a month or a quarter is its first day."""
    values = counts.to_numpy()
    known = np.abs(values) * _MICROSECONDS.get(unit, 200 * 86_400e6) < 1e18
    values = np.where(known, values, 0)
    start: Any = np.datetime64(epoch, "us")
    if unit in _MONTHS:
        start = np.datetime64(epoch, "M") + values.astype(np.int64) * _MONTHS[unit]
        values = 0 * values
    elif unit == "W":  # each of Stata's years has 52
        start, values = np.datetime64(epoch, "Y") + (values // 52).astype(np.int64), values % 52
    elapsed = np.rint(values * _MICROSECONDS.get(unit, 0)).astype("m8[us]")
    dates = pl.Series(np.where(known, start + elapsed, np.datetime64("NaT", "us")))
    return dates if unit in ("ms", "s") else dates.dt.date()
