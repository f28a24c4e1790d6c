"""Text to numbers, dates and booleans. Only untidy cells are cleaned."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from lineal.data import spelling
from lineal.data.batch import Kind
from lineal.data.cells import MICROSECONDS_A_DAY
from lineal.linalg.arrays import Floats, Ints, Mask

NO_ROWS: Ints = np.empty(0, np.intp)

_PLAIN_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)")
_PLAIN_DATE = re.compile(
    r"(?:1[89]|2[01])[0-9]{6}|[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[-+][0-9]{2}:[0-5][0-9])?)?"
)
_BOOLEANS = {**spelling.BOOLEANS, "1": 1.0, "0": 0.0}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def plain_value(cell: str, kind: Kind) -> float | None:
    """Reads one cell without Polars. Returns None unless it is written in the plainest way."""
    if (lowered := cell.lower()) in spelling.MISSING:
        return math.nan
    if kind == "boolean":
        return _BOOLEANS.get(lowered)
    if kind == "number":
        return float(cell) if _PLAIN_NUMBER.fullmatch(lowered) else None
    cell = f"{cell}-01" if re.fullmatch(spelling.PERIODS[0], cell) else cell
    if _PLAIN_DATE.fullmatch(cell):
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            return float(elapsed // timedelta(microseconds=1)) / MICROSECONDS_A_DAY
    return None


def text_numbers(
    text: pl.Series, markers: frozenset[str], plain: bool, read: Callable[[pl.Series], Floats]
) -> tuple[Floats, Ints]:
    """Casts what is `plain`, and `read`s each distinct cell that is left and is not missing.

    Returns the values, and the rows that are neither a value nor a mark for a missing one.
    """
    values = text.cast(pl.Float64, strict=False) if plain else None
    if values is not None and values.null_count() == text.null_count():
        return values.to_numpy(), NO_ROWS
    untidy = text.is_not_null() if values is None else values.is_null() & text.is_not_null()
    rows = untidy.arg_true().to_numpy()
    cells = text.filter(untidy).str.strip_chars()
    distinct = cells.unique(maintain_order=True)
    gaps = (
        distinct.str.to_lowercase().is_in(spelling.MISSING) | distinct.is_in(markers)
    ).to_numpy()
    numbers = np.full(len(distinct), np.nan)
    if not gaps.all():
        numbers[~gaps] = read(distinct.filter(~gaps))
    codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
    result = np.full(len(text), np.nan) if values is None else values.to_numpy(writable=True)
    result[rows] = numbers[codes]
    return result, rows[(np.isnan(numbers) & ~gaps)[codes]].astype(np.intp)


def read_numbers(cells: pl.Series, decimal: str) -> Floats:
    """Reads numbers with this decimal mark, and gives NaN for any other cell."""
    cell = pl.first()
    bare = cell.str.replace_all(f"{spelling.CURRENCY}|[.,]{spelling.NO_CENTS}", "").str.replace_all(
        rf"[\s()%+−{',' if decimal == '.' else '.'}'’]|^-", ""
    )
    size = bare.str.strip_prefix("-").str.replace(",", ".", literal=True)
    # Moving the exponent rounds once, where dividing by 100 would round twice.
    size = pl.when(cell.str.contains("%")).then(size + "e-2").otherwise(size)
    sign = pl.when(cell.str.contains(r"^[^0-9]*[-−(]")).then(-1.0).otherwise(1.0)
    number = pl.when(cell.str.contains(spelling.number_pattern(decimal))).then(
        sign * size.cast(pl.Float64, strict=False)
    )
    return cells.to_frame().select(number).to_series().to_numpy()


def read_booleans(cells: pl.Series) -> Floats:
    return np.array([_BOOLEANS.get(cell.lower(), np.nan) for cell in cells])


def read_dates(cells: pl.Series, order: str) -> Floats:
    """Days since 1970-01-01 (UTC, where a zone is given); NaN for a cell that is not a date."""
    days = np.full(len(cells), np.nan)
    cells = cells.str.replace(r"^([0-9]{8})\.0$", "$1")  # as pandas writes whole numbers with gaps
    cells = _with_first_days(cells)
    for pattern in spelling.date_patterns(order):
        left: Mask = np.isnan(days)
        if left.any():
            parts = cells.filter(left).str.extract_groups(pattern).struct.unnest()
            days[left] = _days(parts)
    return days


def _with_first_days(cells: pl.Series) -> pl.Series:
    """Writes each month or quarter as its first day."""
    for pattern in (*spelling.PERIODS, spelling.DOTTED_MONTH):
        if (found := cells.str.contains(pattern)).any():
            parts = cells.str.extract_groups(pattern).struct.unnest()
            if "quarter" in parts:
                month = (3 * parts["quarter"].cast(pl.Int8) - 2).cast(pl.String)
            else:
                month = _month_numbers(parts["month"])
            cells = (parts["year"] + "-" + month + "-01").zip_with(found, cells)
    return cells


def _month_numbers(months: pl.Series) -> pl.Series:
    names = {name: str(number) for number, name in enumerate(spelling.MONTHS, 1)}
    return months.str.to_lowercase().str.slice(0, 3).replace(names)


def compact_days(numbers: Floats) -> Floats:
    """Days since 1970-01-01 of numbers such as 20240131; NaN for one that is not a date."""
    possible = (numbers >= 18000101) & (numbers <= 21991231) & (numbers == np.rint(numbers))
    months, day = np.divmod(np.where(possible, numbers, 19700100).astype(np.int32), 100)
    year, month = np.divmod(months, 100)
    firsts = np.arange("1800-01", "2210-01", dtype="M8[M]").astype("M8[D]").astype(np.int64)
    place = (year - 1800) * 12 + month - 1
    days = firsts[place] + day - 1
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (days < firsts[place + 1])
    return np.where(valid, days, np.nan)


def _days(parts: pl.DataFrame) -> Floats:
    def field(column: pl.Series) -> Floats:
        return column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()

    month = field(_month_numbers(parts["month"]))
    year, day, hour, minute, second = (
        field(parts[name]) for name in ("year", "day", "hour", "minute", "second")
    )
    year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64)
    first, following = (
        (months + i).astype("M8[M]").astype("M8[D]").astype(np.int64) for i in (0, 1)
    )
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    valid &= (hour <= 24) & (minute < 60) & (second < 61)
    half = parts["half"].str.to_lowercase()
    hour = np.where(half.is_null().to_numpy(), hour, hour % 12 + 12 * field(half == "pm"))
    zone = field(parts["zone"].str.replace(":", "").str.pad_end(5, "0"))
    minutes = hour * 60 + minute - (np.trunc(zone / 100) * 60 + np.fmod(zone, 100))
    microseconds = ((first + day - 1) * 1440 + minutes) * 60e6 + np.rint(second * 1e6)
    return np.where(valid, microseconds / MICROSECONDS_A_DAY, np.nan)
