"""A file of a partitioned folder, with the columns that only its path holds."""

import copy
import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType
from lineal.data.columns import type_of
from lineal.data.formats.value_labels import ValueLabels
from lineal.data.source import SAMPLE_ROWS, Chunk, Partition, Source
from lineal.data.spelling import folded
from lineal.linalg.arrays import Floats

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?|NaN")


class _Key(NamedTuple):
    """A partition column. It is typed from the values of the whole folder."""

    values: list[str]
    dtype: type[pl.DataType]

    @classmethod
    def of(cls, values: list[str]) -> "_Key":
        if all(map(_WHOLE.fullmatch, values)):
            return cls(values, pl.Int64)
        # No writer pads a number, so 007 was text, and so were 1.1 and 1.10.
        if all(map(_FRACTION.fullmatch, values)) and len({*map(float, values)}) == len(values):
            return cls(values, pl.Float64)
        return cls(values, pl.String)


def with_keys(sources: Sequence[Source], keys: Sequence[Mapping[str, str | None]]) -> list[Source]:
    """Gives each source the partition columns that it does not hold itself."""
    columns = {
        name: _Key.of(list(dict.fromkeys(filter(None, (each.get(name) for each in keys)))))
        for name in dict.fromkeys(name for each in keys for name in each)
    }
    found = []
    for source, own in zip(sources, keys, strict=True):
        held = set(map(folded, source.header)) if columns else ()
        lacking = {name: key for name, key in columns.items() if folded(name) not in held}
        found.append(Partitioned(source, lacking, own) if lacking else source)
    return found


class Partitioned(Source):
    """A file, and after its own columns those that its folders' names give."""

    def __init__(
        self, file: Source, keys: Mapping[str, _Key], own: Mapping[str, str | None]
    ) -> None:
        self._file, self.header = file, [*file.header, *keys]
        self._keys = dict(enumerate(keys.values(), len(file.header)))
        self._own = {i: own.get(name) or None for i, name in enumerate(keys, len(file.header))}
        self.name, self.separator, self.typed = file.name, file.separator, file.typed
        self.is_copy, self.notes, self.index_columns = file.is_copy, file.notes, file.index_columns
        self.mixed_columns, self.header_advice = file.mixed_columns, file.header_advice

    @property
    def description(self) -> str:
        return self._file.description

    @property
    def points_by_default(self) -> bool:
        return self._file.points_by_default

    @property
    def file(self) -> Source:
        return self._file

    def with_file(self, file: Source) -> Source:
        other = copy.copy(self)
        other._file = file
        return other

    def native_type(self, column: int) -> ColumnType | None:
        if key := self._keys.get(column):
            return type_of(key.dtype(), self.header[column])
        return self._file.native_type(column)

    def check_use(self, column: int, use: str) -> None:
        if column not in self._keys:
            self._file.check_use(column, use)

    def value_labels(self, column: int) -> ValueLabels | None:
        return None if column in self._keys else self._file.value_labels(column)

    def sample(self, column: int) -> list[str]:
        key = self._keys.get(column)
        return key.values[:SAMPLE_ROWS] if key else self._file.sample(column)

    def whole_numbers(self, columns: Sequence[int]) -> dict[int, Floats | None]:
        stored = [column for column in columns if column not in self._keys]
        found = self._file.whole_numbers(stored) if stored else {}
        for column in self._keys.keys() & columns:
            values, dtype = self._keys[column]
            found[column] = np.array(values, float) if values and dtype is pl.Int64 else None
        return found

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        stored = [column for column in columns if column not in self._keys]
        for partition in self._file.partitions(stored, {*plain} - self._keys.keys()):
            yield functools.partial(self._chunk, partition, columns)

    def _chunk(self, partition: Partition, columns: Sequence[int]) -> Chunk:
        chunk = partition()
        cells = {column: chunk.cells[column] for column in columns if column not in self._keys}
        for column in self._keys.keys() & columns:
            value = pl.Series([self._own[column]], dtype=pl.String).cast(self._keys[column].dtype)
            cells[column] = value.new_from_index(0, chunk.rows)
        return replace(chunk, cells=cells)  # a key is no sign of a row of totals, so not a field

    def cut(self, size: int) -> list[Source]:
        return list(map(self.with_file, self._file.cut(size)))

    def ends_with_a_row(self) -> bool:
        return self._file.ends_with_a_row()
