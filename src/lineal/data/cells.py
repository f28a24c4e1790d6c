"""A column's cells as they were stored, and their conversion to float64, labels or text.

NumPy arrays hold numbers, booleans, dates and durations, with a mask if their type has no gap of
its own. `Labels` hold text. Only `as_text` needs Polars' threads for either.
"""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from lineal.data.batch import (
    Kind,
    Labels,
    StoredLabels,
    StoredNumbers,
    clean_label,
    labels_of_numbers,
)
from lineal.data.distinct import is_varied, labels_of_texts
from lineal.data.texts import Texts
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array, Floats, Ints

Cells: TypeAlias = "Array | Labels | pl.Series"

MICROSECONDS_A_DAY = 86_400_000_000
_PIECE_ROWS = 1 << 18
_GLIMPSED_PAIRS = 256
_ARROW_GAIN = 8  # how many more labels than rows a batch can carry if they stay in Arrow


def is_text(cells: Cells) -> bool:
    if isinstance(cells, pl.Series):
        return cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    return isinstance(cells, Labels)


def stored_kind(cells: Cells) -> Kind:
    """Tells what a column that is not text holds. Durations are numbers."""
    if isinstance(cells, np.ndarray):
        dated, logical = cells.dtype.kind == "M", cells.dtype.kind == "b"
    else:
        assert isinstance(cells, pl.Series)
        dated, logical = isinstance(cells.dtype, pl.Date | pl.Datetime), cells.dtype == pl.Boolean
    return "date" if dated else "boolean" if logical else "number"


def is_temporal(cells: Cells) -> bool:
    if isinstance(cells, pl.Series):
        return cells.dtype.is_temporal()
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "Mm"


def rows_of(cells: Cells, rows: slice | Ints) -> Cells:
    return cells.take(rows) if isinstance(cells, Labels) else cells[rows]


def stored_numbers(cells: Cells) -> Floats:
    """Converts a column that is not text. Dates and durations become days."""
    if isinstance(cells, np.ndarray):
        if is_temporal(cells):
            return np.where(np.isnat(cells), np.nan, cells.view(np.int64) / MICROSECONDS_A_DAY)
        values = np.asarray(cells, np.float64)
        return np.where(cells.mask, np.nan, values) if hasattr(cells, "mask") else values
    assert isinstance(cells, pl.Series)
    if not is_temporal(cells):
        return (cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()
    counts = cells.dt.total_microseconds() if cells.dtype == pl.Duration else cells.dt.epoch("us")
    return np.asarray(counts.cast(pl.Float64).to_numpy() / MICROSECONDS_A_DAY, np.float64)


def strings(cells: Cells) -> list[str]:
    """Spells each of a few cells, with "" for a gap."""
    if isinstance(cells, pl.Series):
        return as_text(cells).fill_null("").to_list()
    if isinstance(cells, Labels) and isinstance(cells.values, Texts):
        cells = _compacted(cells)
    if isinstance(cells, Labels):
        return [cells.values[code] if code >= 0 else "" for code in cells.codes.tolist()]
    return ["" if value is None or value != value else str(value) for value in cells.tolist()]


def as_series(cells: Cells) -> pl.Series:
    """Makes a Polars column of the same type. Categories become text: each chunk has its own."""
    if isinstance(cells, pl.Series):
        return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells
    if isinstance(cells, Labels) and isinstance(cells.values, Texts) and not polars_is_lost():
        return cells.values.series().extend_constant(None, 1).gather(cells.codes)
    if isinstance(cells, Labels):
        values = [*cells.values, None]
        if polars_is_lost():
            return pl.Series([values[code] for code in cells.codes.tolist()], dtype=pl.String)
        return pl.Series(values, dtype=pl.String).gather(cells.codes)
    if hasattr(cells, "mask"):
        return pl.Series(cells.tolist(), dtype=pl.Series(np.empty(0, cells.dtype)).dtype)
    return pl.Series(cells)


def as_text(cells: Cells) -> pl.Series:
    """Makes a Polars column of text, to be searched or cleaned."""
    if polars_is_lost():
        raise needs_polars("Cleaning text", "Convert the columns to numbers or dates")
    return as_series(cells).cast(pl.String)


def factorised(texts: Sequence[str | None]) -> Labels:
    """Numbers the distinct texts. None is missing."""
    values = [text for text in dict.fromkeys(texts) if text is not None]
    codes: dict[str | None, int] = {None: -1, **dict(zip(values, itertools.count()))}
    return Labels(np.fromiter(map(codes.__getitem__, texts), np.int32, len(texts)), values)


def labels(cells: Cells, markers: frozenset[str]) -> Labels:
    """Converts any column to labels: without padding, in one Unicode form, missing where empty."""
    origin = Labels if "" in markers else StoredLabels
    if not is_text(cells):
        cells, origin = _spelled(cells), StoredNumbers
    if isinstance(cells := numbered_if_varied(cells), pl.Series):
        distinct = cells.unique().drop_nulls()
        if cells.dtype == pl.String:
            cells, names = cells.cast(pl.Enum(distinct)), distinct.to_list()
        else:
            names = [""] * (int(distinct.to_physical().to_numpy().max(initial=0)) + 1)
            for code, name in zip(distinct.to_physical(), distinct, strict=True):
                names[code] = name
        cells = Labels(cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), names)
    assert isinstance(cells, Labels)
    most = len(cells.codes) * (_ARROW_GAIN if isinstance(cells.values, Texts) else 1)
    if len(cells.values) > max(most, 50_000):  # or each batch pays for every category
        cells = _compacted(cells)
    values, gaps = _cleaned(cells.values, markers)
    if not len(gaps):
        return origin(cells.codes, values)
    table = np.arange(len(values), dtype=np.int32)
    table[gaps] = -1
    codes = np.append(table, np.int32(-1))[cells.codes]
    return (origin if origin is StoredNumbers else Labels)(codes, values)


def numbered_if_varied(text: Cells) -> Cells:
    """Numbers a Polars column that has too many labels for a Python string each."""
    if not isinstance(text, pl.Series):
        return text
    varied = is_varied(len(text), lambda step: text.gather_every(step).n_unique())
    if not varied:
        return text
    if not _comes_in_runs(text):
        return labels_of_texts(Texts.of_series(text.cast(pl.String)))
    pieces = (text.slice(start, _PIECE_ROWS) for start in range(0, len(text), _PIECE_ROWS))
    runs = pl.concat(list(ordered_map(pl.Series.rle, pieces))).struct
    codes, values = labels_of_texts(Texts.of_series(runs["value"].cast(pl.String)))
    return Labels(codes.repeat(runs["len"].to_numpy()), values)


def _comes_in_runs(text: pl.Series) -> bool:
    """Whether nearly every row repeats the one above, so that only the others need hashing."""
    rows = np.arange(1, len(text), len(text) // _GLIMPSED_PAIRS | 1)
    return bool(text.gather(rows).eq_missing(text.gather(rows - 1)).sum() > 0.9 * len(rows))


def _spelled(cells: Cells) -> "Labels | pl.Series":
    """Writes stored numbers as text, each the same whatever else its chunk holds."""
    numbers = stored_numbers(cells)
    if not (np.abs(numbers) >= 2**53).any():  # or long identifiers would collide as float64
        kind = stored_kind(cells)
        if kind == "number" and _are_many_ids(numbers):
            return pl.Series(numbers, nan_to_null=True).cast(pl.Int64).cast(pl.String)
        return labels_of_numbers(numbers, kind)
    if polars_is_lost():
        return factorised([text.removesuffix(".0") for text in strings(cells)])
    column = as_series(cells)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _are_many_ids(numbers: Floats) -> bool:
    """Whether they are whole, and too many for a Python string each."""
    varied = is_varied(len(numbers), lambda step: len(np.unique(numbers[::step])))
    return varied and not polars_is_lost() and not (numbers % 1 > 0).any()


def _compacted(cells: Labels) -> Labels:
    """Drops the values that no row has."""
    used, codes = np.unique(np.append(-1, cells.codes), return_inverse=True)
    if isinstance(cells.values, Texts):
        return Labels(codes[1:] - 1, cells.values.take(used[1:]))
    return Labels(codes[1:] - 1, list(map(cells.values.__getitem__, used[1:].tolist())))


def _cleaned(
    given: Sequence[str], markers: frozenset[str]
) -> tuple[Sequence[str], Ints | list[int]]:
    """Returns the labels as they count, and the places of those that mean missing."""
    if isinstance(given, Texts) and not polars_is_lost():
        return (texts := given.cleaned()), np.flatnonzero(texts.among(markers))
    simple = (text := "".join(given)).isascii() and "\r" not in text
    values = list(map(str.strip if simple else clean_label, given))
    if all(values) and markers.isdisjoint(values):
        return values, []
    return values, [code for code, value in enumerate(values) if not value or value in markers]
