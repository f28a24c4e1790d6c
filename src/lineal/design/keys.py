"""Numbers the distinct values of a column that groups the rows, such as their clusters."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np

from lineal.data.batch import Batch, StoredNumbers, codes_of_numbers
from lineal.data.codes import is_code, number_of
from lineal.design.design import Design
from lineal.design.effects import KeyValues
from lineal.design.levels import by_number, recode
from lineal.errors import LinealError
from lineal.linalg.arrays import Floats, Ints

_TABLE_SPREAD = 8  # whole numbers that are no sparser than this are looked up in a table


def _distinct(numbers: Floats) -> Floats:
    numbers = np.sort(numbers)
    return np.asarray(numbers[np.append(True, numbers[1:] != numbers[:-1])])


@dataclass(frozen=True)
class Seen:
    """The values in some rows, as arrays of numbers or sets of labels, which may overlap.

    The parts are merged only once the later ones outweigh the first, so the time stays linear.
    """

    parts: tuple[Any, ...]

    @classmethod
    def found(cls, batch: Batch, name: str, design: Design) -> "Seen":
        if name in batch.numbers:
            return cls((_distinct(batch.numbers[name]),))
        codes, values = design.matchable(batch.labels[name])
        return cls((set(compress(values, np.bincount(codes).tolist())),))

    def __add__(self, other: "Seen") -> "Seen":
        both = Seen(parts := self.parts + other.parts)
        return Seen((both.merged(),)) if sum(map(len, parts)) > 3 * len(parts[0]) else both

    def merged(self) -> Any:
        labelled = isinstance(self.parts[0], set)
        return set().union(*self.parts) if labelled else _distinct(np.concatenate(self.parts))


class Key:
    """The values in all the rows, numbered in sorted order, which no reader or thread changes."""

    def __init__(self, seen: Seen) -> None:
        self._values, self._table = seen.merged(), None
        if isinstance(values := self._values, set):
            self._values = dict(zip(sorted(values), range(len(values)), strict=True))
        elif values[-1] - values[0] < _TABLE_SPREAD * len(values) and not (values % 1).any():
            self._table = np.full(int(values[-1] - values[0]) + 1, -1, np.int32)
            self._table[(values - values[0]).astype(np.intp)] = np.arange(len(values))

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def values(self) -> KeyValues:
        """The distinct values in order: numbers, or text, in lower case if case is merged."""
        if isinstance(self._values, np.ndarray):
            return self._values
        import polars as pl

        return pl.Series(list(self._values), dtype=pl.String)

    def codes(self, batch: Batch, name: str, design: Design) -> Ints:
        """Each row's number among the values."""
        if name not in batch.numbers:
            codes, labels = design.matchable(batch.labels[name])
            found = np.fromiter(map(self._values.get, labels, repeat(-1)), np.intp)[codes]
        elif self._table is not None:
            places = (batch.numbers[name] - self._values[0]).astype(np.intp)
            found = self._table.take(places, mode="clip").astype(np.intp)
        else:
            codes, distinct = codes_of_numbers(batch.numbers[name])
            found = np.searchsorted(self._values, distinct)[codes]
        if found.min() < 0 or found.max() >= len(self):  # a kernel would write out of bounds
            raise LinealError("The data gave other rows when it was read again. Save it first.")
        return found


def look_up(values: KeyValues, batch: Batch, name: str, design: Design) -> Ints:
    """Each row's place among a key's `values`, or -1 where it is unseen or missing.

    A stored number finds the one text id that spells it: 7 finds "007".
    """
    if isinstance(values, np.ndarray):
        places = np.searchsorted(values, batch.numbers[name]).clip(max=len(values) - 1)
        return np.where(values[places] == batch.numbers[name], places, -1)
    texts, labels = values.to_list(), batch.labels[name]
    known = dict(zip(texts, range(len(texts)), strict=True))
    if isinstance(labels, StoredNumbers):
        spellings = by_number(texts)
        for number in filter(is_code, labels.values):
            if found := spellings.get(number_of(number)):
                known[number] = -1 if found[1:] else known[found[0]]
    return recode(design.matchable(labels), known)
