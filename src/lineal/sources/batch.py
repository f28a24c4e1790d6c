"""A run of rows as named columns, and the types by which they are read."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from lineal.numerics.arrays import EPSILON, Floats, Ints, Mask

Kind = Literal["number", "date", "boolean", "label"]

# Full-width ASCII, other spaces and a stray BOM. NFKC would also merge m² with m2.
_LOOKALIKES = {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)} | {
    0xA0: " ",
    0x3000: " ",
    0xFEFF: "",
}


class Unit(NamedTuple):
    """What a text column's numbers were written in."""

    sign: str  # "%", a currency or ""
    largest: float  # of the sizes seen, to tell 0.07 from 7


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    # How the training file spelled it, to settle what a short file leaves open.
    spelling: str | None = None  # a decimal mark, or "dmy" or "mdy"
    separator: str | None = None
    unit: Unit | None = field(default=None, compare=False)
    # Whether training rows lacked a label, in a column that also has a level such as NA.
    had_gaps: bool = field(default=False, compare=False)
    # The rest matter only while fitting.
    # A categorical dtype's categories, or how an accumulator's batches wrote numeric codes.
    order: tuple[str, ...] | None = field(default=None, compare=False)
    rounding: float = field(default=EPSILON, compare=False)
    # Codes are read as numbers while they keep to this many digits or, for 0, have no padding.
    code_width: int | None = field(default=None, compare=False)


class Labels(NamedTuple):
    codes: Ints  # into `values`; -1 is missing
    values: list[str]  # may repeat, and may hold some that no row has

    def take(self, rows: Any) -> "Labels":
        return type(self)(self.codes[rows], self.values)


class StoredLabels(Labels):
    """Each that is missing was a null, and not an empty cell. It may once have been a word."""


class StoredNumbers(StoredLabels):
    """Labels that were stored as numbers, and so have lost their spelling."""


@dataclass
class Batch:
    """Labels, and float64 for all else: days since 1970, 0 and 1, NaN where missing."""

    rows: int
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    gappy: set[str]  # the columns that may hold a missing or infinite value
    where: Callable[[int], str]  # names a row for a message
    kept: dict[str, Any] = field(default_factory=dict)  # Polars columns, as they were given
    index: Ints | None = None  # each row's number in the input, if the table numbers them

    def missing(self, name: str) -> Mask:
        return self.labels[name].codes < 0 if name in self.labels else np.isnan(self.numbers[name])

    def take(self, rows: Ints) -> "Batch":
        return Batch(
            len(rows),
            {name: values[rows] for name, values in self.numbers.items()},
            {name: labels.take(rows) for name, labels in self.labels.items()},
            set(self.gappy),
            lambda row: self.where(int(rows[row])),
            index=None if self.index is None else self.index[rows],
        )


def clean_label(label: str) -> str:
    if not label.isascii():
        label = unicodedata.normalize("NFC", label.translate(_LOOKALIKES))
    return label.strip().replace("\r\n", "\n")


def number_label(value: float, kind: Kind = "number") -> str:
    if kind == "boolean":
        return str(bool(value))
    if kind == "date":
        return str(np.datetime64(round(value * 86400), "s")).removesuffix("T00:00:00")
    return repr(value + 0.0).removesuffix(".0")


def labels_of_numbers(values: Floats, kind: Kind = "number") -> Labels:
    codes, distinct = codes_of_numbers(values)
    return Labels(codes, [number_label(value, kind) for value in distinct.tolist()])


def codes_of_numbers(values: Floats) -> tuple[Ints, Floats]:
    """Each value's place among the distinct ones, or -1 where it is missing."""
    low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
    whole = (values - low).astype(np.intp) if low + len(values) > high else None
    if whole is not None and (whole + low == values).all():
        # Small whole numbers are their own codes, which saves a sort.
        present = np.bincount(whole) > 0
        codes, distinct = (np.cumsum(present) - 1)[whole], np.flatnonzero(present) + low
    else:
        distinct, codes = np.unique(
            np.where(np.isfinite(values), values, np.nan), return_inverse=True
        )
        distinct = distinct[~np.isnan(distinct)]
        codes[codes == len(distinct)] = -1
    return codes, distinct
