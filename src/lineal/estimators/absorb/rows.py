"""The rows of a fit with absorbed effects, held in memory column by column."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.effects import KeyValues
from lineal.design.keys import Key
from lineal.design.source_dataset import SourceDataset
from lineal.errors import LinealError, data_changed
from lineal.execution.resources import memory_bytes
from lineal.execution.threads import map_if
from lineal.linalg.arrays import Array, Floats, Ints, Mask
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import Block, Columns
from lineal.place import Place

_TABLE_SPREAD = 4  # cells for each row, up to which crossed levels are numbered through a table
_GLIMPSED_ROWS = 4096


def picked(values: KeyValues, places: Ints) -> KeyValues:
    return values[places] if isinstance(values, np.ndarray) else values.gather(places)


class _PartOfKey(Key):
    """The values of a key that some rows still have."""

    def __init__(self, key: Key, places: Ints) -> None:
        self._whole, self._places = key, places

    def __len__(self) -> int:
        return len(self._places)

    @cached_property
    def values(self) -> KeyValues:
        return picked(self._whole.values, self._places)


def _renumbered(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Each code's place among those that occur, and those."""
    if size > _TABLE_SPREAD * len(codes):
        return np.unique(codes, return_inverse=True)[::-1]
    present = np.zeros(size, bool)
    present[codes] = True
    return (present.cumsum(dtype=np.int32) - 1)[codes], np.flatnonzero(present)


def _with_dense_columns(dataset: Dataset) -> Iterable[tuple[Block, Iterable[Array]]]:
    if isinstance(dataset, SourceDataset) and dataset.has_plain_terms:
        return dataset.scan_apart()
    return ((block, block.numbers.T) for block in dataset.scan(replace, keys=True))


class Rows:
    """The usable rows, copied into memory.

    `values` has a row for each of the `columns`, and then the target.
    """

    def __init__(self, dataset: Dataset, columns: Columns) -> None:
        layout, width = dataset.layout, columns.size + 1
        count, self.keys = layout.counts.used, dict(layout.keys)
        if (needed := 8 * width * count) > memory_bytes():
            raise LinealError(
                f"Absorbing effects holds all {count:,} rows of {width:,} columns in memory, which "
                f"takes {needed / 2**30:,.0f} GiB. Use fewer terms, or absorb a category after |."
            )
        self.values: Floats = np.empty((width, count))
        # Plain effects come first, by size, so that their codes serve the kernels as they lie.
        plain = [effect[0] for effect in layout.design.absorbed if len(effect) == 1]
        names = sorted(self.keys, key=lambda name: (name not in plain, -len(self.keys[name])))
        self._names, self._codes = names, np.empty((len(names), count), np.uint32)
        self.beside: dict[str, Array] = {}  # such fields of the blocks as the weights
        self._starts, self._wheres = [0], list[Callable[[int], Place] | None]()
        self._numbers: Ints | None = None  # of the rows that are kept, among those read
        for block, dense in _with_dense_columns(dataset):
            self._add(block, dense, columns)
        if self._starts[-1] != count:
            raise data_changed()

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def _add(self, block: Block, dense: Iterable[Array], columns: Columns) -> None:
        start = self._starts[-1]
        if (rows := slice(start, start + len(block))).stop > len(self):
            raise data_changed()
        self._starts.append(rows.stop)
        self._wheres.append(block.where)
        copies: list[tuple[Array, Array]] = [(self.values[-1], block.target)]
        if block.groups:
            for span, tile in block.tiles_with_spans(columns.size):
                self.values[:-1, rows][:, span] = columns.expanded(tile).T
        else:
            copies += zip(self.values[:-1], dense, strict=True)
        copies += zip(self._codes, map(block.keys.__getitem__, self._names), strict=True)
        # Fresh memory is slow to touch, and threads share that cost.
        threaded = suits_kernels(len(block) * len(copies))
        list(map_if(threaded, lambda pair: np.copyto(pair[0][rows], pair[1], "unsafe"), copies))
        for field in ("weights", "counts", "index", "offset"):
            if (given := getattr(block, field)) is not None:
                if field not in self.beside:
                    self.beside[field] = np.empty(len(self), np.result_type(given, np.intp))
                self.beside[field][rows] = given

    def codes(self, name: str) -> Ints:
        return np.asarray(self._codes[self._names.index(name)])

    def keep(self, kept: Mask) -> None:
        self._numbers = np.flatnonzero(kept)
        for column in self.values:
            column[: len(self._numbers)] = column[kept]
        self.values = self.values[:, : len(self._numbers)]
        self.beside = {field: given[kept] for field, given in self.beside.items()}
        before, self._codes = self._codes, np.empty((len(self._names), len(self)), np.uint32)
        for index, name in enumerate(self._names):
            self._codes[index], places = _renumbered(before[index][kept], len(self.keys[name]))
            self.keys[name] = _PartOfKey(self.keys[name], places)

    def factors(self, effects: Sequence[tuple[str, ...]]) -> tuple[list[int], Ints, list[int]]:
        """Returns the effects' numbers in falling order of size, their codes, and their sizes."""
        crossed = [self._crossed(effect) for effect in effects]
        order = sorted(range(len(effects)), key=lambda index: -crossed[index][1])
        sizes = [crossed[index][1] for index in order]
        if [effects[index] for index in order] == [(name,) for name in self._names[: len(order)]]:
            return order, self._codes[: len(order)], sizes
        return order, np.array([crossed[index][0] for index in order], np.uint32), sizes

    def _crossed(self, names: Sequence[str]) -> tuple[Ints, int]:
        codes, size = self.codes(names[0]), len(self.keys[names[0]])
        for name in names[1:]:
            count = len(self.keys[name])
            cells = codes.astype(np.intp) * count + self.codes(name)
            codes, present = _renumbered(cells, size * count)
            size = len(present)
        return codes, size

    def _by_level(self, name: str, codes: Ints, size: int, rows: slice = slice(None)) -> Ints:
        """A key's code in one of each level's rows."""
        table = np.empty(size, np.uint32)
        table[codes[rows]] = self.codes(name)[rows]
        return table

    def levels(self, effect: tuple[str, ...], codes: Ints, size: int) -> tuple[KeyValues, ...]:
        """Returns each level's value in each column that an effect crosses."""
        if len(effect) == 1:
            return (self.keys[effect[0]].values,)
        return tuple(
            picked(self.keys[name].values, self._by_level(name, codes, size)) for name in effect
        )

    def is_nested(self, effect: tuple[str, ...], codes: Ints, size: int, name: str) -> bool:
        """Whether each level of an effect has only one value of a key."""
        if name in effect or size < len(self.keys[name]):
            return name in effect
        return all(
            np.array_equal(
                self._by_level(name, codes, size, rows)[codes[rows]], self.codes(name)[rows]
            )
            for rows in (slice(_GLIMPSED_ROWS), slice(None))
        )

    def place(self, start: int, row: int) -> Place:
        number = start + row if self._numbers is None else int(self._numbers[start + row])
        block = bisect.bisect_right(self._starts, number) - 1
        return (self._wheres[block] or partial(Place, None, "row"))(number - self._starts[block])
