"""The distinct values of a column of finite numbers or of text, and each row's place among them.

All of it takes time in proportion to the rows. Codes are int32.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import ModuleType
from typing import TypeAlias

import numpy as np

from lineal.data.batch import Labels
from lineal.data.texts import Texts
from lineal.errors import LinealError
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array, Ints, Mask

Values: TypeAlias = Array | Texts

_COMPILED_FROM_ROWS = 16_384  # fewer numbers are sorted sooner than a kernel is loaded
_TABLE_SPREAD = 8  # whole numbers that are no sparser than this get a table over their range
_FIRST_CAPACITY = 1 << 17
_GLIMPSED_ROWS = 1024
_PIECE_ROWS = 1 << 18


def _kernels() -> ModuleType:
    from lineal.linalg.backends.numba import numbering

    return numbering


def is_varied(rows: int, count_distinct: Callable[[int], int]) -> bool:
    """Whether a column has too many labels for a Python string each.

    `count_distinct(step)` counts those in every step-th row.
    """
    if 2 * rows < _COMPILED_FROM_ROWS:
        return False
    step = rows // _GLIMPSED_ROWS | 1
    return 4 * count_distinct(step) > 3 * (rows // step)


class _HashTable:
    """Numbers 64-bit keys in the order in which they come."""

    def __init__(self, capacity: int) -> None:
        self.count = 0
        self._allot(capacity)

    def _allot(self, capacity: int) -> None:
        capacity = 1 << max(capacity - 1, 1).bit_length()
        self._slots, self._known = np.full(4 * capacity, -1, np.int32), np.empty(capacity, "u8")

    @property
    def keys(self) -> Array:
        return self._known[: self.count]

    def enter(self, keys: Array) -> Ints:
        codes, done = np.empty(len(keys), np.int32), 0
        while True:
            more, count = _kernels().enter_keys(
                keys[done:], self._slots, self._known, self.count, codes[done:]
            )
            done, self.count = done + int(more), int(count)
            if done == len(keys):
                return codes
            known, self.count = self._known, 0
            self._allot(min(8 * len(known), len(known) + len(keys) - done))
            self.enter(known)

    def find(self, keys: Array) -> Ints:
        _kernels().find_keys(keys, self._slots, self._known, codes := np.empty(len(keys), np.int32))
        return codes


def _keys(values: Values, seed: int = 0) -> Array:
    """Returns each number's own bits, or each text's hash."""
    if not isinstance(values, Texts):
        return np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # which makes -0 into 0
    keys = np.empty(len(values), np.uint64)
    _on_threads(_kernels().hash_texts, values, seed, out=keys)
    return keys


def _on_threads(kernel: Callable[..., None], texts: Texts, *others: object, out: Array) -> None:
    offsets, words = texts.buffers

    def run(start: int) -> None:
        stop = start + _PIECE_ROWS
        kernel(offsets[start : stop + 1], words, *others, out[start:stop])

    list(ordered_map(run, range(0, len(texts), _PIECE_ROWS)))


def _hashed(values: Values, seed: int = 0) -> tuple[Ints, _HashTable]:
    table = _HashTable(min(len(values), _FIRST_CAPACITY))
    return table.enter(_keys(values, seed)), table


def _steps(numbers: Array, ends: tuple[float, float] | None = None) -> tuple[float, Mask] | None:
    """Returns the least number and which whole steps from it occur, or None if sparse."""
    low, high = map(float, ends or (numbers.min(), numbers.max()))
    if high - low >= _TABLE_SPREAD * len(numbers):
        return None
    present = np.zeros(int(high - low) + 1, bool)
    if numbers.dtype.kind == "i":
        _kernels().mark_integers(numbers, int(low), present)
        return low, present
    return (low, present) if _kernels().mark_steps(numbers, low, present) else None


def _table(present: Mask) -> Ints:
    return np.where(present, np.cumsum(present, dtype=np.int32), np.int32(0)) - np.int32(1)


def _find_steps(numbers: Array, low: float, table: Ints) -> Ints:
    codes = np.empty(len(numbers), np.int32)
    if numbers.dtype.kind == "i" and low.is_integer():
        _kernels().find_integers(numbers, int(low), table, codes)
    else:
        _kernels().find_steps(numbers, low, table, codes)
    return codes


def recoded(codes: Ints, table: Ints) -> Ints:
    """Returns table[codes], with -1 for a code of -1."""
    if len(codes) < _COMPILED_FROM_ROWS:
        return np.append(table, np.int32(-1))[codes]
    return _find_steps(np.asarray(codes, np.int32), 0.0, table)


def used(codes: Ints, count: int) -> Mask:
    """Marks which of so many codes occur. No code may be -1."""
    present = np.zeros(count, bool)
    if len(codes) < _COMPILED_FROM_ROWS:
        present[codes] = True
    else:
        _kernels().mark_integers(np.asarray(codes, np.int32), 0, present)
    return present


def distinct(values: Values, ends: tuple[float, float] | None = None) -> Values:
    """Returns the distinct values in any order. `ends` are the extremes, if known."""
    if isinstance(values, Texts) or len(values) < _COMPILED_FROM_ROWS:
        return numbered(values)[1]
    if steps := _steps(values, ends):
        return np.flatnonzero(steps[1]) + steps[0]
    return _hashed(values)[1].keys.view(np.float64).copy()


def numbered(values: Values, ends: tuple[float, float] | None = None) -> tuple[Ints, Values]:
    """Returns each row's code, and the distinct values in any order. Numbers become float64."""
    if isinstance(values, Texts):
        return _numbered_texts(values)
    if len(values) < _COMPILED_FROM_ROWS:
        found, places = np.unique(values, return_inverse=True)
        return places.astype(np.int32), np.add(found, 0.0, dtype=np.float64)
    if steps := _steps(values, ends):
        low, present = steps
        return _find_steps(values, low, _table(present)), np.flatnonzero(present) + low
    codes, table = _hashed(values)
    return codes, table.keys.view(np.float64).copy()


def _numbered_texts(texts: Texts) -> tuple[Ints, Texts]:
    seed = 0
    while True:
        codes, table = _hashed(texts, seed)
        _kernels().find_rows(codes, rows := np.empty(table.count, np.int64))
        found = texts.take(rows)
        _on_threads(_kernels().confirm_texts, texts, *found.buffers, out=codes)
        if codes.min(initial=0) >= 0:
            return codes, found
        seed += 1  # two texts had one hash


def labels_of_texts(texts: Texts) -> Labels:
    """Numbers a column of text. A null is missing."""
    if not texts.array.null_count:
        return Labels(*_numbered_texts(texts))
    codes, found = _numbered_texts(Texts(texts.array.drop_null()))
    every = np.full(len(texts), -1, np.int32)
    every[~texts.nulls] = codes
    return Labels(every, found)


def joined(parts: Sequence[Values]) -> Values:
    if isinstance(parts[0], Texts):
        return Texts.joined(part for part in parts if isinstance(part, Texts))
    return np.concatenate(parts)


def joined_labels(parts: Sequence[Labels]) -> Labels:
    """Returns the rows of all the parts, with one code for each label."""
    owns = {id(part.values): part.values for part in parts}  # a frame's batches share theirs
    table, values = _numbered_texts(Texts.joined(map(Texts.of, owns.values())))
    ends = np.cumsum([len(own) for own in owns.values()])
    tables = dict(zip(owns, np.split(table, ends[:-1]), strict=True))
    return Labels(np.concatenate([recoded(p.codes, tables[id(p.values)]) for p in parts]), values)


def in_order(values: Values) -> Values:
    if isinstance(values, Texts):
        return values.take(values.order())
    return values if (values[1:] > values[:-1]).all() else np.sort(values)


class Index:
    """Finds values among some that are distinct and in order."""

    def __init__(self, values: Values) -> None:
        self.values = values

    @cached_property
    def _stepped(self) -> tuple[float, Ints] | None:
        assert not isinstance(self.values, Texts)
        steps = _steps(self.values, (self.values[0], self.values[-1]))
        return steps and (steps[0], _table(steps[1]))

    @cached_property
    def _hashed(self) -> tuple[int, _HashTable]:
        for seed in range(8):
            (table := _HashTable(len(self.values))).enter(_keys(self.values, seed))
            if table.count == len(self.values):
                return seed, table
        raise LinealError("The levels of a key repeat, so the model is damaged. Fit it again.")

    def find(self, values: Values) -> Ints:
        """Returns the place of each, or -1 if it has none. Numbers may be NaN."""
        known = self.values
        if isinstance(values, Texts) or isinstance(known, Texts):
            assert isinstance(values, Texts) and isinstance(known, Texts)
            seed, table = self._hashed
            codes = table.find(_keys(values, seed))
            _on_threads(_kernels().confirm_texts, values, *known.buffers, out=codes)
            return codes
        if len(values) < _COMPILED_FROM_ROWS:
            places = np.searchsorted(known, values).clip(max=len(known) - 1)
            return np.where(known[places] == values, places, -1).astype(np.int32)
        if self._stepped:
            return _find_steps(values, *self._stepped)
        return self._hashed[1].find(_keys(values))
