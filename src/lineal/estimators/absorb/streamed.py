"""One absorbed effect, in memory that grows only with its levels.

The first pass gives the cross-products. Any later one takes each row's means off as it is read.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Result
from lineal.design.dataset import Reduced, Renumber
from lineal.design.effects import KeyValues
from lineal.design.source_dataset import SourceDataset
from lineal.errors import data_changed
from lineal.estimators.absorb.demeaning import Demeaned, weighted_norm
from lineal.estimators.absorb.factors import NOTHING, Factors
from lineal.estimators.absorb.means import LevelMeans, less_means, level_means, pieces
from lineal.estimators.absorb.rows import picked
from lineal.estimators.absorb.schur import not_converged
from lineal.estimators.absorb.within import (
    SAMPLE_ROWS,
    Within,
    has_logarithm,
    only_singletons,
    roundings,
)
from lineal.execution.threads import single_threaded_blas
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block, Columns
from lineal.linalg.moments import Moments
from lineal.place import Place

_LEVEL = ""  # among a block's keys, since no column has that name


class _Crossing:
    """Finds a row's level from its codes in the keys that an effect crosses."""

    def __init__(self, names: Sequence[str], sizes: Sequence[int], codes: Sequence[Ints]) -> None:
        """`codes` are those of the levels, in order."""
        self._first, self._later, levels = names[0], [], codes[0]
        for name, size, own in zip(names[1:], sizes[1:], codes[1:], strict=True):
            cells, levels = np.unique(levels.astype(np.int64) * size + own, return_inverse=True)
            self._later.append((name, size, distinct.Index(cells.astype(np.float64))))

    def __call__(self, block: Block) -> Ints:
        levels = block.keys[self._first]
        for name, size, index in self._later:
            if (levels := index.find(levels.astype(np.int64) * size + block.keys[name])).min() < 0:
                raise data_changed()
        return levels


def _place(where: Callable[[int], Place] | None, numbers: Ints, row: int) -> Place:
    return (where or partial(Place, None, "row"))(int(numbers[row]))


@dataclass(frozen=True)
class _Demeaning:
    """Turns a block of the data into demeaned ones. It holds all that a worker needs."""

    crossing: _Crossing
    columns: Columns
    means: Floats
    kept: Mask | None  # the levels that are no singletons, unless all are so
    absorbed: list[int]
    keeps_offset: bool

    def _blocks(self, block: Block) -> Iterator[Block]:
        levels = self.crossing(block)
        numbers = np.arange(len(block)) if self.kept is None else np.flatnonzero(self.kept[levels])
        for run in pieces(len(numbers), self.columns):
            rows = run if len(numbers) == len(block) else numbers[run]
            given = block.take(rows)
            values, offset = less_means(given, self.columns, levels[rows], self.means), None
            values[self.absorbed] = 0.0
            if self.keeps_offset:
                offset = given.target + (0.0 if given.offset is None else given.offset) - values[-1]
            yield Block(
                values[:-1].T,
                values[-1],
                given.weights,
                keys={**given.keys, _LEVEL: levels[rows]},
                index=given.index,
                where=partial(_place, block.where, numbers[run]),
                offset=offset,
                counts=given.counts,
            )

    def mapped(self, function: Callable[[Block], Result], block: Block) -> list[Result]:
        return list(map(function, self._blocks(block)))

    def reduced(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        block: Block,
    ) -> list[Result]:
        """Returns one result, or none if each row is a singleton."""
        results = ([function(each)] for each in self._blocks(block))
        return functools.reduce(partial(_joined, merge), results, [])


def _joined(
    merge: Callable[[Result, Result], Result], first: list[Result], second: list[Result]
) -> list[Result]:
    return [merge(*first, *second)] if first and second else first or second


_Owners = dict[str, tuple[Ints, Ints]]  # by key: some levels, and the one code of each


def _with_owners(
    names: Sequence[str], function: Callable[[Block], Result], block: Block
) -> tuple[Result, _Owners]:
    """Leaves out a key of which some level has two values."""
    found: _Owners = {}
    codes, levels = distinct.numbered(block.keys[_LEVEL])
    for name in names:
        owners = np.empty(len(levels), np.int32)
        owners[codes] = block.keys[name]
        if np.array_equal(owners[codes], block.keys[name]):
            found[name] = np.asarray(levels, np.int32), owners
    return function(block), found


def _measured(found: LevelMeans, kept: Mask | slice, rounding: Floats) -> Iterator[Demeaned]:
    weights = found.weights[kept]
    total, heaviest = float(weights.sum()), weights.argmax()
    for index, norm in enumerate(found.scatter.norms.tolist()):
        anchors, steps = found.means[kept, :, index].T
        with np.errstate(all="ignore"):
            centred = (anchors - anchors[heaviest]) + (steps - steps[heaviest])
            centred -= (move := float(centred @ (weights / total)))
            spread = math.hypot(norm, weighted_norm(centred, weights))
        if not math.isfinite(spread):
            raise not_converged()
        effects = anchors + steps
        level = float(effects[heaviest] + move) * math.sqrt(total)
        yield Demeaned(float(rounding[index]), level, spread, norm, effects, 0.0)


class Streamed(Within):
    """The rows less their level's means, which come off as they are read."""

    cells_in_memory = 0

    def __init__(self, dataset: SourceDataset) -> None:
        self._source, found = dataset, level_means(dataset)
        layout, alone = found.layout, found.counts == 1
        design, singletons = layout.design, int(np.count_nonzero(alone))
        if alone.all():
            raise only_singletons(design)
        kept: Mask | slice = ~alone if singletons else slice(None)
        self._codes = [codes[kept] for codes in found.codes]
        self._weights = found.weights[kept]
        count, (effect,) = len(self._codes[0]), design.absorbed
        rounding = roundings(dataset, design.columns)
        with single_threaded_blas():
            demeaned = list(_measured(found, kept, rounding))
        factors = Factors(np.arange(count, dtype=np.uint32)[None], [count], None)
        super().__init__(layout, singletons, factors, [0], demeaned, NOTHING)
        absorbed = [index for index, column in enumerate(demeaned) if column.is_absorbed]
        self._demeaning = _Demeaning(
            _Crossing(effect, [len(layout.keys[name]) for name in effect], found.codes),
            design.columns,
            found.means,
            ~alone if singletons else None,
            absorbed,
            has_logarithm(design),
        )
        self.moments = _moments(found, alone, absorbed)
        # The clusters that may hold whole levels. The next pass with keys finds out which do.
        self._open = [
            name
            for name in design.clusters
            if name not in effect and count + singletons >= len(layout.keys[name])
        ]
        self._holders = set(effect)

    def _levels(self, effect: tuple[str, ...], factor: int) -> tuple[KeyValues, ...]:
        each = zip(effect, self._codes, strict=True)
        return tuple(picked(self._layout.keys[name].values, codes) for name, codes in each)

    def _totals(self) -> Floats:
        return self._weights

    def _is_nested(self, effect: tuple[str, ...], factor: int, name: str) -> bool:
        if name in self._open:
            sum(self.scan(len, keys=True))
        return name in self._holders

    def sample(self) -> Block:
        """Returns some levels' anchors, less their means."""
        means, kept = self._demeaning.means, self._demeaning.kept
        levels = np.arange(len(means)) if kept is None else np.flatnonzero(kept)
        values = -means[levels[:: len(levels) // SAMPLE_ROWS + 1], 1]
        values[:, self._demeaning.absorbed] = 0.0
        return Block(values[:, :-1], values[:, -1].copy())

    def _scan(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        for results in self._source.scan(partial(self._demeaning.mapped, function), keys=True):
            yield from results

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        if not (keys and self._open):
            yield from self._scan(function)
            return
        tables = {name: np.full(len(self._demeaning.means), -1, np.int32) for name in self._open}
        for result, found in self._scan(partial(_with_owners, tuple(tables), function)):
            tables = {name: table for name, table in tables.items() if name in found}
            for name, table in list(tables.items()):
                levels, owners = found[name]
                if ((before := table[levels]) != owners)[before >= 0].any():
                    del tables[name]
                table[levels] = owners
            yield result
        self._holders.update(tables)
        self._open.clear()

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        if keys and self._open:
            return Reduced(functools.reduce(merge, self.scan(function, keys=True)), self._layout)
        run = partial(self._demeaning.reduced, function, merge)
        if not (found := self._source.reduce(run, partial(_joined, merge), keys=True).value):
            raise data_changed()
        return Reduced(found[0], self._layout)


def _moments(found: LevelMeans, alone: Mask, absorbed: list[int]) -> Moments | None:
    """Returns the sums of the demeaned rows, unless they overflowed.

    Singletons added nothing to the products.
    """
    dense = found.scatter.products.map(lambda part: np.pad(part, (1, 0)))
    for part in (dense.high, dense.low):
        part[1:][absorbed] = part[:, 1:][:, absorbed] = 0.0
    dense.high[0, 0] = found.weights[~alone].sum()
    log_weights = found.scatter.log_weights - float(np.log(found.weights[alone]).sum())
    rows = int(found.counts[~alone].sum())
    return Moments(rows, log_weights, dense) if np.isfinite(dense.high).all() else None
