"""The groups that get a fit each: their keys, and which of them a row is in."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch, BatchSource, ColumnType
from lineal.design.by_key import ByKey, keys_in
from lineal.design.design import Design
from lineal.design.effects import Crossing, KeyValues, as_values
from lineal.design.keys import Key, look_up
from lineal.linalg.arrays import Ints

if TYPE_CHECKING:
    import polars as pl

TypeName = Literal[
    "Int8", "Int16", "Int32", "Int64", "Int128", "UInt8", "UInt16", "UInt32", "UInt64", "Float32",
    "Float64", "Boolean", "Date", "Datetime", "String", "Categorical", "Enum",
]  # fmt: skip
_MICROSECONDS_A_DAY = 86_400e6


class StoredType(NamedTuple):
    """The Polars type in which a column came, as plain data."""

    name: TypeName
    unit: Literal["ns", "us", "ms"] = "us"
    zone: str | None = None
    categories: tuple[str, ...] = ()

    @property
    def dtype(self) -> "pl.DataType":
        import polars as pl

        if self.name == "Datetime":
            return pl.Datetime(self.unit, self.zone)
        return pl.Enum(self.categories) if self.name == "Enum" else getattr(pl, self.name)()


def _typed(values: KeyValues, kind: ColumnType, stored: StoredType | None) -> "pl.Series":
    """Returns a key's values, which were read as text or as float64, in their own type."""
    import polars as pl

    name, column = stored.name if stored else "", pl.Series(values)
    if not isinstance(values, np.ndarray):
        if name == "Datetime":
            column = column.str.to_datetime(strict=False)
        elif name == "Boolean":
            column = column.str.to_lowercase() == "true"
    elif kind.kind == "date":
        column = pl.Series(np.rint(values * _MICROSECONDS_A_DAY).astype("M8[us]"))
        if "Int" in name or "Float" in name:  # such as 20240131
            column = column.dt.strftime("%Y%m%d")
        elif name != "Datetime":
            return column if (values % 1).any() else column.cast(pl.Date)
    elif kind.kind == "boolean":
        return column.cast(pl.Boolean)
    elif "Int" not in name and "Float" not in name:
        return column if (values % 1).any() else column.cast(pl.Int64)
    typed = column.cast(stored.dtype, strict=False) if stored else column
    sound = not typed.has_nulls() and (name == "String" or typed.n_unique() == len(typed))
    return typed if sound else pl.Series(values)


@dataclass(frozen=True, eq=False)
class Groups:
    """The keys of the groups. Each tuple has an entry for each column of `by`."""

    names: tuple[str, ...]
    kinds: tuple[ColumnType, ...]
    values: tuple[KeyValues, ...]  # distinct, and in order
    codes: tuple[Ints, ...]  # each group's place among the values
    stored: tuple[StoredType | None, ...] = ()  # None for a text file
    beside: bool = False  # whether they came as an array, and not as columns

    @classmethod
    def of(cls, found: ByKey) -> Self:
        design, keys = found.layout.design, found.layout.keys
        kinds = tuple(design.types[name] for name in design.by)
        return cls(design.by, kinds, tuple(keys[name].values for name in design.by), found.levels)

    @classmethod
    def found_in(cls, source: BatchSource, design: Design) -> Self | None:
        """Returns the groups of all the rows that meet the condition, usable or not."""
        names = *design.by, *(design.where.columns if design.where else ())
        types = {name: design.types[name] for name in names}
        if not (columns := keys_in(source, types, design, functools.partial(_placed, design))):
            return None
        keys = [Key(distinct.in_order(distinct.distinct(each))) for each in columns]
        codes = [key.index.find(each) for key, each in zip(keys, columns, strict=True)]
        order, kinds = np.lexsort(codes[::-1]), tuple(types[name] for name in design.by)
        values = tuple(key.values for key in keys)
        return cls(design.by, kinds, values, tuple(each[order] for each in codes))

    def __len__(self) -> int:
        return len(self.codes[0])

    def take(self, groups: Ints) -> Self:
        """Returns some of the groups, which must be distinct."""
        found = [np.unique(codes[groups], return_inverse=True) for codes in self.codes]
        values = tuple(each[used] for each, (used, _) in zip(self.values, found, strict=True))
        return replace(self, values=values, codes=tuple(codes for _, codes in found))

    def with_types(self, stored: Sequence[StoredType | None]) -> Self:
        """Returns them with their stored types, by which numbers read as text sort as numbers."""
        typed = replace(self, stored=tuple(stored))
        ranks = [
            column.rank("dense").to_numpy()[codes]
            if kind.kind == "label" and column.dtype.is_numeric()
            else codes
            for column, codes, kind in zip(typed._columns, self.codes, self.kinds, strict=True)
        ]
        if all(rank is codes for rank, codes in zip(ranks, self.codes, strict=True)):
            return typed
        return typed.take(np.lexsort(ranks[::-1]))

    @cached_property
    def _columns(self) -> list["pl.Series"]:
        stored = self.stored or [None] * len(self.names)
        return list(map(_typed, self.values, self.kinds, stored))

    @property
    def columns(self) -> list["pl.Series"]:
        """Each group's keys, in their own types."""
        parts = zip(self.names, self._columns, self.codes, strict=True)
        return [column.gather(codes).alias(name) for name, column, codes in parts]

    def key(self, group: int) -> list[object]:
        pairs = zip(self._columns, self.codes, strict=True)
        return [column[int(codes[group])] for column, codes in pairs]

    @cached_property
    def _crossing(self) -> Crossing | None:
        if len(self.codes) == 1 and (np.diff(self.codes[0]) > 0).all():
            return None
        return Crossing([codes.astype(np.float64) for codes in self.codes])

    def _find(self, codes: Sequence[Ints]) -> Ints:
        return codes[0] if self._crossing is None else self._crossing.find(codes)

    def find(self, batch: Batch, design: Design) -> Ints:
        """Returns each row's group, or -1 where it is unseen or missing."""
        columns = zip(self.values, self.names, strict=True)
        return self._find([look_up(values, batch, name, design) for values, name in columns])

    def places_of(self, other: "Groups") -> Ints:
        """Returns where each of the other groups stands among these."""
        columns = zip(self.values, other.values, other.codes, strict=True)
        return self._find(
            [
                distinct.Index(as_values(ours)).find(as_values(theirs))[codes]
                for ours, theirs, codes in columns
            ]
        )


def _placed(design: Design, batch: Batch) -> Batch:
    """Returns the rows that meet the condition and have a group."""
    chosen = design.meets(batch)
    for name in design.by:
        chosen &= (
            np.isfinite(batch.numbers[name]) if name in batch.numbers else ~batch.missing(name)
        )
    return batch if chosen.all() else batch.take(np.flatnonzero(chosen))
