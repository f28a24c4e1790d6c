"""Sums for each level of a key, from one pass that need not know the levels beforehand."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch, BatchSource, ColumnType
from lineal.data.distinct import Values
from lineal.design.dataset import Renumber
from lineal.design.design import Design
from lineal.design.keys import is_due, local_codes
from lineal.design.layout import Layout
from lineal.design.source_dataset import SourceDataset
from lineal.errors import LinealError
from lineal.execution.resources import memory_bytes
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.block import Block

Arrays: TypeAlias = Sequence[Array]  # each with a row for each level, and any further axes
Merge: TypeAlias = Callable[[Arrays, Ints, Arrays], Any]

_TABLES_AT_ONCE = 4  # the parts that wait to be merged, and their result


class PerLevel(NamedTuple):
    arrays: Arrays
    common: Any = None  # what belongs to no level, if anything; these are added with +


class ByKey(NamedTuple):
    """The sums of each level.

    `levels` has, for each key, every level's place in `layout.keys[name].values`.
    """

    levels: tuple[Ints, ...]
    arrays: Arrays
    common: Any
    layout: Layout


class _Part(NamedTuple):
    values: tuple[Values, ...]  # for each key, an entry for each level
    sums: PerLevel


def table(levels: int, *shape: int, of_groups: bool = False) -> Floats:
    """Returns zeros of that shape for each level, if memory has room to merge such tables."""
    if (needed := _TABLES_AT_ONCE * 8 * levels * math.prod(shape)) > memory_bytes():
        if of_groups:
            raise LinealError(
                f"There are at least {levels:,} groups, and their sums take {needed / 2**30:,.1f} "
                "GiB, which is more than the memory. Use fewer terms, or fit some at a time."
            )
        raise LinealError(
            f"The absorbed effect has at least {levels:,} levels, and their means of every column "
            f"take {needed / 2**30:,.1f} GiB, which is more than the memory. Use fewer terms, "
            "or group the levels."
        )
    return np.zeros((levels, *shape))


def _crossed(columns: Sequence[tuple[Ints, Values]]) -> tuple[Ints, tuple[Values, ...]]:
    """Numbers the combinations that occur, and gives each one's value in every column."""
    codes, values = columns[0][0], [columns[0][1]]
    for more, theirs in columns[1:]:
        codes, pairs = distinct.numbered(codes.astype(np.int64) * len(theirs) + more)
        old, new = np.divmod(np.asarray(pairs, np.int64), len(theirs))
        values = [*(each.take(old) for each in values), theirs.take(new)]
    return codes, tuple(values)


def _total(commons: Iterable[Any]) -> Any:
    given = [common for common in commons if common is not None]
    return functools.reduce(operator.add, given) if given else None


@dataclass(frozen=True)
class _Reduction:
    names: Sequence[str]
    design: Design
    function: Callable[[Block, Batch, Ints, int], PerLevel]
    merge: Merge

    def start(self, block: Block, batch: Batch) -> list[_Part]:
        codes, values = _crossed([local_codes(batch, name, self.design) for name in self.names])
        return [_Part(values, self.function(block, batch, codes, len(values[0])))]

    def joined(self, first: list[_Part], second: list[_Part]) -> list[_Part]:
        parts = first + second
        return [self.merged(parts)] if is_due([len(part.values[0]) for part in parts]) else parts

    def merged(self, parts: list[_Part]) -> _Part:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part.values for part in parts), strict=True)
        codes, values = _crossed([distinct.numbered(distinct.joined(each)) for each in columns])
        zeros = functools.partial(table, len(values[0]), of_groups=bool(self.design.by))
        arrays = [zeros(*each.shape[1:]) for each in parts[0].sums.arrays]
        start, common = 0, None
        for part in parts:
            places = codes[start : (start := start + len(part.values[0]))]
            common = _total(
                (common, part.sums.common, self.merge(arrays, places, part.sums.arrays))
            )
        return _Part(values, PerLevel(arrays, common))


def _renumbered(
    renumber: Renumber[PerLevel], parts: list[_Part], places: Sequence[Ints], sizes: Sequence[int]
) -> list[_Part]:
    return [_Part(part.values, renumber(part.sums, places, sizes)) for part in parts]


def reduce_by_key(
    dataset: SourceDataset,
    names: Sequence[str],
    function: Callable[[Block, Ints, int], PerLevel],
    merge: Merge,
    *,
    renumber: Renumber[PerLevel] | None = None,
) -> ByKey:
    """Reduces the rows of each level of some crossed keys, which are among the design's `keys`.

    `function(block, codes, count)` gets a block whose own levels are numbered from 0 to count − 1,
    each with at least one row, and returns float64 arrays with a row for each.
    `merge(totals, places, part)` adds such a part to the rows `places` of the totals, which start
    as zeros. It has to be associative. Either may also return something `common`: moving two sums
    to their joint mean, say, adds to the scatter within.

    The result is in the order of the values, the first key's varying slowest. For one key, row i is
    therefore that of code i in later passes.

    This can be the dataset's first pass, on threads or on Dask. Time is linear in the rows, and
    a few rows are held for each level. A design with factors takes an earlier pass to find their
    levels, unless the sums can be `renumber`ed as in `Dataset.reduce`.
    """
    each = functools.partial(_of_block, function)
    return reduce_batches_by_key(dataset, names, each, merge, renumber=renumber)


def _of_block(
    function: Callable[[Block, Ints, int], PerLevel],
    block: Block,
    _: Batch,
    codes: Ints,
    count: int,
) -> PerLevel:
    return function(block, codes, count)


def reduce_batches_by_key(
    dataset: SourceDataset,
    names: Sequence[str],
    function: Callable[[Block, Batch, Ints, int], PerLevel],
    merge: Merge,
    *,
    renumber: Renumber[PerLevel] | None = None,
    apart: bool = False,
) -> ByKey:
    """As `reduce_by_key`, with each block's batch, as `SourceDataset.reduce_batches` gives it."""
    reduction = _Reduction(tuple(names), dataset.design, function, merge)
    each = functools.partial(_renumbered, renumber) if renumber else None
    parts, layout = dataset.reduce_batches(reduction.start, reduction.joined, each, apart=apart)
    values, (arrays, common) = reduction.merged(parts)
    levels = [layout.keys[name].index.find(own) for name, own in zip(names, values, strict=True)]
    if levels[1:] or (np.diff(levels[0]) < 0).any():
        order = np.lexsort(levels[::-1])
        levels, arrays = [codes[order] for codes in levels], [a.take(order, 0) for a in arrays]
    return ByKey(tuple(levels), arrays, common, layout)


def _no_sums(*_: object) -> PerLevel:
    return PerLevel(())


def _no_merge(*_: object) -> None:
    return None


def _keys_of(reduction: _Reduction, chosen: Callable[[Batch], Batch], batch: Batch) -> list[_Part]:
    rows = chosen(batch)
    return reduction.start(Block(np.empty((0, 0)), np.empty(0)), rows) if rows.rows else []


def keys_in(
    source: BatchSource,
    types: Mapping[str, ColumnType],
    design: Design,
    chosen: Callable[[Batch], Batch],
) -> tuple[Values, ...]:
    """Returns the combinations of the design's `by` in the chosen rows, by column, in any order."""
    reduction = _Reduction(design.by, design, _no_sums, _no_merge)
    found = source.map(types, functools.partial(_keys_of, reduction, chosen))
    parts = functools.reduce(reduction.joined, filter(None, found), list[_Part]())
    return reduction.merged(parts).values if parts else ()
