"""Numbers the distinct values of a column that groups the rows, such as their clusters."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch, StoredNumbers, codes_of_numbers
from lineal.data.distinct import Values
from lineal.data.texts import Texts
from lineal.design.design import Design
from lineal.design.effects import KeyValues
from lineal.design.levels import by_number, level_of_number
from lineal.errors import data_changed
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.float32 import as_written

# Padded, long, or like 1e3.
_ODD_CODE = r"^(-0|-?0[0-9][0-9.]*|-?[0-9]+\.[0-9]*0|-?[0-9.]{15,}|[0-9]+[eE][0-9]+)$"


def is_due(sizes: Sequence[int]) -> bool:
    """Whether to merge parts: only once the later ones outweigh the first, so time stays linear."""
    return sum(sizes) > 3 * sizes[0]


def _texts(labels: Sequence[str], design: Design) -> Texts:
    return Texts.of(labels).folded if design.merge_case else Texts.of(labels)


def local_codes(batch: Batch, name: str, design: Design) -> tuple[Ints, Values]:
    """Numbers a key within one batch of usable rows. Returns the codes, and their values."""
    if name in batch.numbers:
        return distinct.numbered(batch.numbers[name], batch.range_of(name))
    codes, labels = batch.labels[name]
    present = np.flatnonzero(distinct.used(codes, len(labels)))
    table = np.full(len(labels), -1, np.int32)
    table[present], values = distinct.numbered(_texts(labels, design).take(present))
    return distinct.recoded(codes, table), values


class _Part(NamedTuple):
    values: Values
    used: Mask | None = None  # of labels, which the batches of a frame share

    def taken(self) -> Values:
        if self.used is None or self.used.all():
            return self.values
        return self.values.take(np.flatnonzero(self.used))


@dataclass(frozen=True)
class Seen:
    """The values in some rows, in parts that may overlap."""

    parts: tuple[_Part, ...]

    @classmethod
    def found(cls, batch: Batch, name: str, design: Design) -> "Seen":
        if name in batch.numbers:
            return cls((_Part(distinct.distinct(batch.numbers[name], batch.range_of(name))),))
        codes, labels = batch.labels[name]
        return cls((_Part(_texts(labels, design), distinct.used(codes, len(labels))),))

    def __add__(self, other: "Seen") -> "Seen":
        last, following = self.parts[-1], other.parts[0]
        if last.values is following.values and last.used is not None and following.used is not None:
            shared = _Part(last.values, last.used | following.used)
            return Seen((*self.parts[:-1], shared, *other.parts[1:]))
        both = Seen(self.parts + other.parts)
        due = is_due([len(part.values) for part in both.parts])
        return Seen((_Part(both.merged()),)) if due else both

    def merged(self) -> Values:
        if len(self.parts) == 1 and self.parts[0].used is None:
            return self.parts[0].values
        return distinct.distinct(distinct.joined([part.taken() for part in self.parts]))


class Key:
    """The values in all the rows, numbered in sorted order, which no reader or thread changes."""

    def __init__(self, values: Values) -> None:
        self.index = distinct.Index(values)
        self._last: tuple[Texts, Ints] | None = None  # labels, and their places

    def __reduce__(self) -> tuple[type, tuple[Values]]:
        return Key, (self.index.values,)

    @classmethod
    def of(cls, seen: Seen) -> "Key":
        (labels, used), *others = seen.parts
        if others or used is None:
            return cls(distinct.in_order(seen.merged()))
        # The batches share their labels, whose places come with the sort.
        codes, values = distinct.numbered(seen.parts[0].taken())
        assert isinstance(values, Texts) and isinstance(labels, Texts)
        key = cls(values.take(order := values.order()))
        ranks, places = np.empty(len(order), np.int32), np.full(len(labels), -1, np.int32)
        ranks[order] = np.arange(len(order))
        places[used] = ranks[codes]
        key._last = labels, places
        return key

    def __len__(self) -> int:
        return len(self.index.values)

    @cached_property
    def values(self) -> KeyValues:
        """The distinct values in order: numbers, or text, in lower case if case is merged."""
        values = self.index.values
        return values.series() if isinstance(values, Texts) else values

    def codes(self, batch: Batch, name: str, design: Design) -> Ints:
        """Each row's number among the values, as int32, for rows that were seen before."""
        if (found := self.find(batch, name, design)).min() < 0:  # a kernel would go out of bounds
            raise data_changed()
        return found

    def find(self, batch: Batch, name: str, design: Design) -> Ints:
        """Each row's number among the values, or -1 where it is unseen or missing."""
        if name in batch.numbers:
            return self.index.find(batch.numbers[name])
        codes, labels = batch.labels[name]
        texts = _texts(labels, design)
        if (last := self._last) is None or last[0] is not texts:
            last = self._last = texts, self.index.find(texts)
        return distinct.recoded(codes, last[1])

    def find_twins(self, numbers: Floats) -> Ints:
        """Finds the values that are these decimals, but for float32 on one side."""
        codes, given = codes_of_numbers(np.asarray(numbers, np.float64))
        with np.errstate(over="ignore"):
            narrow = given.astype(np.float32).astype(np.float64)
        twins, near = as_written(given), np.flatnonzero(self.index.find(narrow) >= 0)
        near = near[as_written(narrow[near]) == given[near]]
        twins[near] = narrow[near]
        return distinct.recoded(codes, self.index.find(twins))

    @cached_property
    def _spellings(self) -> dict[float | str, list[str]]:
        assert isinstance(self.index.values, Texts)
        return by_number(self.index.values)

    @cached_property
    def spells_plainly(self) -> bool:
        """Whether every id that is a number is written as a stored number would be."""
        assert isinstance(self.index.values, Texts)
        return not self.index.values.has_match(_ODD_CODE)

    def spelled(self, number: str) -> str:
        return level_of_number(number, self._spellings)


_keys: dict[int, Key] = {}  # by the id of their values, for as long as those live


def look_up(values: KeyValues, batch: Batch, name: str, design: Design) -> Ints:
    """Each row's place among a key's `values`, or -1 where it is unseen or missing.

    A stored number finds the one text id that spells it: 7 finds "007".
    A decimal finds its float32.
    """
    if (key := _keys.get(id(values))) is None:
        own = values.copy() if isinstance(values, np.ndarray) else Texts.of_series(values)
        key = _keys[id(values)] = Key(own)
        weakref.finalize(values, _keys.pop, id(values), None)
    if isinstance(labels := batch.labels.get(name), StoredNumbers) and not key.spells_plainly:
        spelled = Texts.of(map(key.spelled, labels.values))
        return distinct.recoded(labels.codes, key.index.find(_texts(spelled, design)))
    found = key.find(batch, name, design)
    if name in batch.numbers and len(unseen := np.flatnonzero(found < 0)):
        found[unseen] = key.find_twins(batch.numbers[name][unseen])
    return found
