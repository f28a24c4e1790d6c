"""A run of rows as named columns, and the types by which they are read."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from lineal.errors import LinealError
from lineal.linalg.arrays import EPSILON, Floats, Ints, Mask
from lineal.linalg.float32 import as_written
from lineal.place import Place

Result = TypeVar("Result")
Combine: TypeAlias = Callable[[Result, Result], Result] | None
Only: TypeAlias = Callable[[Ints], Mask] | None  # picks input rows by their numbers
Where: TypeAlias = Callable[[int], Place]  # small and picklable: it holds none of the cells
Kind = Literal["number", "date", "boolean", "label"]

# Full-width ASCII, other spaces and a stray BOM. NFKC would also merge m² with m2.
LOOKALIKES = {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)} | {
    0xA0: " ",
    0x3000: " ",
    0xFEFF: "",
}


_SAMPLE_ROWS = 8192


class StrayWord(LinealError):
    """A word in a column that began as numbers."""

    column = ""
    is_word = False  # and not a number that is written another way


class Unit(NamedTuple):
    """What a text column's numbers were written in."""

    sign: str  # "%", a currency or ""
    largest: float  # of the sizes seen, to tell 0.07 from 7


@dataclass(frozen=True)
class ColumnType:
    """How a column is read: its kind, and what its training cells have shown."""

    kind: Kind
    # How the training file spelled it, to settle what a short file leaves open.
    spelling: str | None = None  # a decimal mark, or "dmy" or "mdy"
    separator: str | None = None
    unit: Unit | None = field(default=None, compare=False)
    # Whether training rows lacked a label, in a column that also has a level such as NA.
    had_gaps: bool = field(default=False, compare=False)
    # Each code and its label, if the training file had value labels. They are not saved.
    value_labels: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    # The rest matter only while fitting.
    # A categorical dtype's categories, or how an accumulator's batches wrote numeric codes.
    order: tuple[str, ...] | None = field(default=None, compare=False)
    rounding: float = field(default=EPSILON, compare=False)
    # Codes are read as numbers while they keep to this many digits or, for 0, have no padding.
    code_width: int | None = field(default=None, compare=False)
    # Whether its numbers only name groups, so that stored integers need not become float64.
    only_names: bool = field(default=False, compare=False)
    # Whether nothing asks what the clock showed at its times, so that their zone can be ignored.
    only_instants: bool = field(default=False, compare=False)

    def without_watch(self) -> "ColumnType":
        if self.code_width is None and not (self.only_names or self.only_instants):
            return self
        return replace(self, code_width=None, only_names=False, only_instants=False)


class Labels(NamedTuple):
    """A column of text, as a code for each row and the text of each code."""

    codes: Ints  # into `values`; -1 is missing
    values: Sequence[str]  # may repeat, and may hold some that no row has; many are `Texts`

    def take(self, rows: Any) -> "Labels":
        return type(self)(self.codes[rows], self.values)

    def used(self) -> list[str]:
        """Returns the values that some row has."""
        return [self.values[code] for code in np.unique(self.codes[self.codes >= 0]).tolist()]


class StoredLabels(Labels):
    """Labels whose gaps were nulls, not empty cells, and so may once have been words."""


class StoredNumbers(StoredLabels):
    """Labels that were stored as numbers, and so have lost their spelling."""


@dataclass(frozen=True, slots=True)
class RowPlaces:
    """Names the rows of a partition by their numbers in its source."""

    source: str | None
    numbers: range | Ints
    from_zero: bool = False

    def __call__(self, offset: int) -> Place:
        return Place(self.source, "row", int(self.numbers[offset]), self.from_zero)


@dataclass(frozen=True, slots=True)
class _TakenPlaces:
    where: Where
    offsets: Ints

    def __call__(self, row: int) -> Place:
        return self.where(int(self.offsets[row]))


@dataclass
class Batch:
    """Labels, and float64 for all else: days since 1970, 0 and 1, NaN where missing.

    A column whose type has `only_names` may be of integers. Times are instants. For a column of
    them with a zone or offsets, `numbers` also has the clock times, under its `clock_key`.
    """

    rows: int
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    gappy: set[str]  # the columns that may hold a missing or infinite value
    where: Where  # names a row for a message
    kept: dict[str, Any] = field(default_factory=dict)  # Polars columns, as they were given
    index: Ints | None = None  # each row's number in the input, if the table numbers them
    matrix: Any = None  # the predictors of an array, which have no entries in `numbers`
    # The least and greatest value of some columns without gaps. Taking rows forgets them.
    extremes: dict[str, tuple[float, float]] = field(default_factory=dict)

    def size(self, of_frame: bool) -> int:
        """Roughly the bytes that its named columns hold. Views `of_frame` in memory hold none."""
        texts = sum(
            getattr(values, "nbytes", 80 * len(values)) for _, values in self.labels.values()
        )
        numbers = sum(not of_frame or values.flags.owndata for values in self.numbers.values())
        return self.rows * (8 * numbers + 4 * len(self.labels) + 8) + texts

    def missing(self, name: str) -> Mask:
        return self.labels[name].codes < 0 if name in self.labels else np.isnan(self.numbers[name])

    def range_of(self, name: str) -> tuple[float, float]:
        """Returns the least and the greatest value of a column without gaps."""
        if name not in self.extremes:
            self.extremes[name] = float(self.numbers[name].min()), float(self.numbers[name].max())
        return self.extremes[name]

    def take(self, rows: Ints) -> Self:
        return type(self)(
            len(rows),
            {name: values[rows] for name, values in self.numbers.items()},
            {name: labels.take(rows) for name, labels in self.labels.items()},
            set(self.gappy),
            _TakenPlaces(self.where, rows),
            index=None if self.index is None else self.index[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
        )

    def suspects(self, weights: str | None) -> "Batch | None":
        """Returns rows that include all with a gap or without weight, if there may be any."""
        weighty = weights not in self.numbers or self.numbers[weights].min(initial=1) > 0
        return None if weighty and not self.gappy else self

    def without(self, suspects: "Batch", usable: Mask) -> "Batch":
        """Returns all the rows but those of the `suspects` that are not `usable`."""
        return self if usable.all() else self.take(np.flatnonzero(usable))

    def thinned(self) -> "Batch":
        """Returns a copy of a few thousand rows from all over."""
        return self.take(np.arange(0, self.rows, self.rows // _SAMPLE_ROWS or 1))


class Pass(Generic[Result]):
    """The results of reading a source once. When they have run out, it tells what it learned."""

    def __init__(
        self,
        results: Iterable[Result],
        learned: Callable[[], Mapping[str, ColumnType]] = dict,
        blank_rows: Callable[[], int] = int,
    ) -> None:
        self._results, self._learned, self._blank_rows = iter(results), learned, blank_rows

    def __iter__(self) -> Iterator[Result]:
        return self._results

    def __next__(self) -> Result:
        return next(self._results)

    def close(self) -> None:
        getattr(self._results, "close", int)()

    @property
    def types(self) -> Mapping[str, ColumnType]:
        """The columns' types, with the spellings and units that reading has shown."""
        return self._learned()

    @property
    def blank_rows(self) -> int:
        """How many rows of bare separators were passed over."""
        return self._blank_rows()


class BatchSource(Protocol):
    """All that a dataset asks of an array or a table."""

    name: str
    rows_in_memory: int  # 0 for a file
    is_spread: bool  # over Dask's workers

    def has(self, name: str) -> bool:
        """Whether the data itself has this column, which was not given beside it."""

    def numbering(self, only: Only) -> "BatchSource":
        """Returns a view whose batches know their rows' numbers, and hold `only` some of them."""

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        *,
        fitting: bool = False,
        combine: Combine[Result] = None,
    ) -> Pass[Result]:
        """Gives the function's result for each batch, in order.

        For `fitting`, totals and codes are refused. Workers may `combine` neighbouring results.
        """

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        """Returns the first result that is not None, and reads no more than that takes."""


def clean_label(label: str) -> str:
    if not label.isascii():
        label = unicodedata.normalize("NFC", label.translate(LOOKALIKES))
    return label.strip().replace("\r\n", "\n")


def number_label(value: float, kind: Kind = "number") -> str:
    if kind == "boolean":
        return str(bool(value))
    if kind == "date":
        return str(np.datetime64(round(value * 86400), "s")).removesuffix("T00:00:00")
    return repr(value + 0.0).removesuffix(".0")


def spelled(value: object) -> str:
    """Writes a stored value as a label, so that 2.0 and 2 are one level."""
    return number_label(float(value)) if isinstance(value, float) else str(value)


def labels_of_numbers(values: Floats, kind: Kind = "number") -> Labels:
    codes, distinct = codes_of_numbers(values)
    meant = as_written(distinct) if kind == "number" else distinct
    return Labels(codes, [number_label(value, kind) for value in meant.tolist()])


def case_twins(labels: Sequence[str]) -> tuple[str, str] | None:
    """Finds the first two labels that differ only in letter case."""
    joined = "".join(labels)
    in_one_case = joined.isascii() and joined in (joined.lower(), joined.upper())
    if in_one_case or len(set(map(str.casefold, labels))) == len(labels):
        return None
    seen: dict[str, str] = {}
    for label in labels:
        if (twin := seen.setdefault(label.casefold(), label)) != label:
            return twin, label
    return None


def codes_of_numbers(values: Floats) -> tuple[Ints, Floats]:
    """Returns each value's place among the distinct ones, or -1 if missing, and those."""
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
