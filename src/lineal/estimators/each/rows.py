"""A block's rows, laid out for the kernels with each group's together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.data import distinct
from lineal.data.batch import Batch
from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.keys import is_due
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.each.sum_kernels import count_runs, scatter
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block
from lineal.linalg.double_double import Double

_PIECE_CELLS = 1 << 22  # of a design matrix with its dummies


class Rows(NamedTuple):
    """Columns in which each group's rows lie together, from its start."""

    columns: list[Floats]  # the weights or a stand-in, the terms, the target, and any others
    starts: Ints
    sizes: Ints
    weighted: bool

    @property
    def arguments(self) -> tuple[Floats, Ints, Ints, Ints, bool]:
        """The kernels' first arguments.

        One array spans all the columns, so that a frame's need no copy into a matrix.
        """
        addresses = np.array([column.ctypes.data for column in self.columns], np.int64)
        offsets, lowest = (addresses - addresses.min()) // 8, self.columns[addresses.argmin()]
        shape = 1, int(offsets.max()) + len(lowest)
        memory = np.lib.stride_tricks.as_strided(lowest, shape, (0, 8), writeable=False)
        return memory, offsets, self.starts, self.sizes, self.weighted

    @property
    def owners(self) -> Ints:
        order = np.argsort(self.starts)
        return order.repeat(self.sizes[order])

    def terms_and_target(self, design: Design) -> tuple[Floats, Floats]:
        """Returns the design matrix and the target."""
        end = design.columns.size + 1 - design.intercept
        ones = [np.ones(len(self.columns[end]))] if design.intercept else []
        return np.column_stack([*ones, *self.columns[1:end]]), self.columns[end]


def _grouped(columns: Sequence[Floats], weights: Floats | None, codes: Ints, count: int) -> Rows:
    given = [np.require(column, np.float64, ["C", "A"]) for column in columns]
    given.insert(0, given[0] if weights is None else np.require(weights, np.float64, ["C", "A"]))
    codes, (starts, sizes) = np.require(codes, np.int32, ["C", "W"]), np.zeros((2, count), np.int64)
    if count_runs(codes, starts, sizes) > count:
        starts, own = np.cumsum(sizes) - sizes, {id(column): column for column in given}
        moved = dict(zip(own, np.empty((len(own), len(codes))), strict=True))
        for key, column in own.items():
            scatter(column, codes, starts.astype(np.int32), moved[key])
        given = [moved[id(column)] for column in given]
    return Rows(given, starts, sizes, weights is not None)


def pieces(
    design: Design,
    block: Block,
    batch: Batch,
    codes: Ints,
    count: int,
    others: Sequence[Floats] = (),
    picked: Ints | None = None,
) -> Iterator[tuple[int, Rows]]:
    """Yields the rows of consecutive groups, and the first one's code. `codes` are of `picked`."""
    if not design.factors:
        terms = list(block.numbers.T) or [design.evaluate(term[0], batch) for term in design.terms]
        columns, weights = [*terms, block.target, *others], block.weights
        if picked is not None:
            columns = [column[picked] for column in columns]
            weights = None if weights is None else weights[picked]
        yield 0, _grouped(columns, weights, codes, count)
        return
    order, step = np.argsort(codes, kind="stable"), _PIECE_CELLS // design.columns.size + 1
    for start in range(0, len(order), step):
        own = codes[rows := order[start : start + step]]
        rows = rows if picked is None else picked[rows].astype(np.intp)
        tile = block.take(rows)
        matrix = design.columns.expanded(tile).T[int(design.intercept) :]
        columns = [*matrix, tile.target, *(column[rows] for column in others)]
        yield int(own[0]), _grouped(columns, tile.weights, own - own[0], own[-1] - own[0] + 1)


Change = Callable[[Rows, Ints], Rows]  # of some rows, given their groups' places among the chosen
_Parts = list[tuple[Ints, Floats]]  # some groups' numbers, and their sums as (groups, 2, ...)


def _added(parts: _Parts) -> tuple[Ints, Floats]:
    ids = np.unique(np.concatenate([own for own, _ in parts]))
    total = np.zeros((len(ids), *parts[0][1].shape[1:]))
    for own, part in parts:
        old = total[places := np.searchsorted(ids, own)]
        both = Double(old[:, 0], old[:, 1]) + Double(part[:, 0], part[:, 1])
        total[places, 0], total[places, 1] = both.high, both.low
    return ids, total


@np.errstate(all="ignore")
def _joined(first: _Parts, second: _Parts) -> _Parts:
    parts = first + second
    return [_added(parts)] if parts and is_due([len(ids) for ids, _ in parts]) else parts


@dataclass(frozen=True)
class _Pass:
    design: Design
    groups: Groups
    slots: Ints  # each group's place among the chosen, or -1
    function: Callable[[Rows, Ints], Floats]
    change: Change | None

    def __call__(self, block: Block, batch: Batch) -> _Parts:
        slots = distinct.recoded(self.groups.find(batch, self.design), self.slots)
        if not len(picked := np.flatnonzero(slots >= 0)):
            return []
        codes, values = distinct.numbered(slots[picked])
        ids, some = np.asarray(values, np.intp), None if len(picked) == len(slots) else picked
        others = [each for each in (block.counts, block.offset) if each is not None]
        parts: _Parts = []
        for first, rows in pieces(self.design, block, batch, codes, len(ids), others, some):
            own = ids[first : first + len(rows.starts)]
            with np.errstate(all="ignore"):
                parts.append(
                    (own, self.function(self.change(rows, own) if self.change else rows, own))
                )
        return parts


def total_of(
    dataset: SourceDataset,
    groups: Groups,
    chosen: Ints,
    function: Callable[[Rows, Ints], Floats],
    change: Change | None = None,
) -> Floats:
    """Makes a further pass over some groups' rows, and adds their sums in double-double.

    The function gets rows, which end with any counts and any offset, and the groups' places among
    the chosen. It returns (groups, 2, ...), with the high and the low parts.
    """
    slots = np.full(len(groups), -1, np.int32)
    slots[chosen] = np.arange(len(chosen))
    run = _Pass(dataset.layout.design, groups, slots, function, change)
    parts = dataset.reduce_batches(run, _joined, apart=True).value
    with np.errstate(all="ignore"):
        return _added(parts)[1]
