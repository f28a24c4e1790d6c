"""The passes that gather scores: summed by group, or row by row."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import data_changed
from lineal.execution.threads import ordered_map
from lineal.inference.nesting import Nesting
from lineal.inference.scores import NO_FREEDOM, Scores
from lineal.linalg.arrays import EPSILON, Floats, Ints, is_sparse
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import Block
from lineal.linalg.solution import PROMISED_ERROR
from lineal.place import Place

_WORTH_A_TABLE = 8  # rows of a block for each group, from which its thread has sums of its own
_WHITENED_CELLS = 1 << 15


def add_rows(sums: Floats, owners: Ints, rows: Floats, factors: Floats, job_cells: int) -> None:
    """Adds each row, times its factor, to its owner's row of `sums`, in order."""
    if suits_kernels(job_cells):
        from lineal.linalg.backends.numba.scatter import scatter

        scatter(owners.astype(np.intp, copy=False), rows, factors, sums)
    else:
        np.add.at(sums, owners, rows * factors[:, None])


class Grouping(NamedTuple):
    """The rows that agree in some keys. Each combination has a number, whether it occurs or not."""

    keys: tuple[str, ...]
    sizes: tuple[int, ...]

    @classmethod
    def by(cls, dataset: Dataset, *keys: str) -> "Grouping":
        return cls(keys, tuple(len(dataset.layout.keys[key]) for key in keys))

    @property
    def cells(self) -> int:
        return math.prod(self.sizes)

    def of(self, block: Block) -> Ints:
        owners = block.keys[self.keys[0]]
        for key, size in zip(self.keys[1:], self.sizes[1:], strict=True):
            owners = owners.astype(np.intp, copy=False) * size + block.keys[key]
        return owners


class GroupSums(NamedTuple):
    """Each group's sum of scores and count of rows, even of a group without rows."""

    grouping: Grouping
    scores: Floats
    sizes: Floats
    nesting: Nesting

    @property
    def present(self) -> Floats:
        """The sums of the groups that have rows."""
        return self.scores if self.sizes.all() else self.scores[self.sizes > 0]


@dataclass(frozen=True)
class _Adder:
    """Adds a block's scores to their owners' sums, and its count of rows to a last column."""

    scores: Scores
    cells: int
    of_ones: bool

    def __call__(self, sums: Floats, owners: Ints, block: Block) -> None:
        scores, factors = self.scores, []
        found = np.zeros((len(sums), scores.size))
        for span, tile in block.tiles_with_spans(scores.size + 1):
            z, residuals = scores(tile)
            factors.append(np.sqrt(tile.row_weights) if self.of_ones else residuals)
            add_rows(found, owners[span], z, factors[-1], self.cells)
        if scores.levels:
            weighed = np.concatenate(factors) * np.sqrt(block.row_weights)
            found = scores.levels.sums_in_full(found, owners, block, weighed)
        sums[:, :-1] += found
        sums[:, -1] += np.bincount(owners, block.weights if self.of_ones else None, len(sums))

    def finish(self, sums: Floats) -> None:
        """Leaves the sums whitened."""


@dataclass(frozen=True)
class _FusedAdder(_Adder):
    """Does the same by one kernel, for dense columns.

    It whitens each group's sum, and not each row.
    """

    def __call__(self, sums: Floats, owners: Ints, block: Block) -> None:
        from lineal.linalg.backends.numba.scatter import add_scores

        solution, columns = self.scores.solution, self.scores.columns
        line = solution.fitted(columns).matrix
        coef = np.append(line[0] if columns.intercept else 0.0, line[columns.dense])
        shift = np.append(0.0, solution.shift[columns.dense])
        scale = 1 / self.scores.unit if solution.residual_norm else 0.0
        sparse = is_sparse(block.numbers)
        for span, tile in block.tiles_with_spans(columns.size) if sparse else [(np.s_[:], block)]:
            add_scores(sums, owners[span], tile, shift, coef, scale)

    def finish(self, sums: Floats) -> None:
        readers, step = self.scores.solution.whitener.T, _WHITENED_CELLS // sums.shape[1] + 1
        for start in range(0, len(sums), step):
            rows = sums[start : start + step, :-1]
            rows[:] = rows @ readers if len(readers) > 1 else rows * readers


def sums_by(
    dataset: Dataset,
    scores: Scores,
    groupings: Sequence[Grouping],
    condition: float = math.inf,
    of_ones: bool = False,
) -> list[GroupSums]:
    """Returns each group's sum of scores and its count of rows, in one pass.

    `condition` is that of the columns. With `of_ones`, each residual is taken to be 1, and the
    count is of weight.
    """
    columns, rows = dataset.columns, dataset.layout.counts.used
    cells, fewest = rows * columns.size, min(each.cells for each in groupings)
    # Whitening magnifies the rounding in a sum, which grows with its rows.
    harmless = EPSILON * condition * math.sqrt(rows / fewest) < PROMISED_ERROR / 10
    plain = not (scores.precise or of_ones or columns.groups)
    fused = plain and harmless and suits_kernels(cells, columns.size)
    add = (_FusedAdder if fused else _Adder)(scores, cells, of_ones)
    at_hand = fused and dataset.cells_in_memory
    ignored = np.isnan(scores.solution.coef[columns.dense]) & bool(dataset.layout.design.absorbed)

    def part(grouping: Grouping, block: Block) -> tuple[Ints | slice, Floats | Block, Nesting]:
        owners, searched = grouping.of(block), not (of_ones or grouping.keys[1:])
        nesting = Nesting(columns, block if searched else None, grouping.keys[0], ignored)
        # Where the rows come in the order of their groups, a block has only a short span of them.
        low, high = int(owners.min()), int(owners.max()) + 1
        count, present = high - low, slice(low, high)
        if at_hand and count * _WORTH_A_TABLE > len(block):
            return owners, block, nesting
        if count <= len(block):
            add(sums := np.zeros((count, columns.size + 1)), owners - low if low else owners, block)
            return present, sums, nesting
        starts = np.diff(owners, prepend=-1) != 0  # each run of rows has its sums
        add(sums := np.zeros((starts.sum(), columns.size + 1)), starts.cumsum() - 1, block)
        return owners[starts], sums, nesting

    totals = [(np.zeros((each.cells, columns.size + 1)), Nesting(columns)) for each in groupings]
    for parts in dataset.scan(lambda block: [part(each, block) for each in groupings], keys=True):
        for (total, nesting), (owners, sums, found) in zip(totals, parts, strict=True):
            nesting.add(found)
            if isinstance(sums, Block):
                assert not isinstance(owners, slice)
                add(total, owners, sums)
            elif isinstance(owners, slice):
                total[owners] += sums
            else:
                add_rows(total, owners, sums, np.ones(len(sums)), cells)
    for total, _ in totals:
        add.finish(total)
    return [
        GroupSums(grouping, total[:, :-1], total[:, -1].copy(), nesting)
        for grouping, (total, nesting) in zip(groupings, totals, strict=True)
    ]


def held_keys(dataset: Dataset, names: Sequence[str]) -> dict[str, Ints]:
    """Returns each row's number in each of some keys."""
    parts = list(dataset.scan(lambda block: [block.keys[name] for name in names], keys=True))
    return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def in_order(numbers: Ints, bound: int) -> tuple[Ints, Ints]:
    """Returns the stable order of numbers below a bound, and the numbers in that order."""
    bits = len(numbers).bit_length()
    if bound >> (63 - bits):
        return (order := np.argsort(numbers, kind="stable")), numbers[order]
    # Sorting values is many times quicker than sorting their places.
    packed = numbers.astype(np.int64, copy=False) << bits
    packed |= np.arange(len(numbers))
    packed.sort()
    return packed & ((1 << bits) - 1), packed >> bits


def score_rows(
    dataset: Dataset, scores: Scores, count: int, lone: list[Callable[[], Place]] | None = None
) -> Iterator[tuple[slice, Floats]]:
    """Yields the scores of the `count` rows, a tile at a time, with the rows that they are of.

    The places of any rows of leverage 1 are added to `lone`.
    """
    size, done = scores.columns.size, 0

    def tiles() -> Iterator[tuple[Block, int, Block]]:
        for block in dataset.scan(lambda block: block):
            for span, tile in block.tiles_with_spans(size + 1, least=2 * size):
                yield block, span.start, tile

    def run(item: tuple[Block, int, Block]) -> tuple[Floats, list[Callable[[], Place]]]:
        (block, start, tile), places = item, []
        if lone is None:
            z, residuals = scores(tile)
        else:
            z, residuals, freedom = scores.with_freedom(tile)
            places = [block.place(start + r) for r in np.flatnonzero(freedom < NO_FREEDOM).tolist()]
        return scores.in_full(z, tile) * residuals[:, None], places

    for rows, places in ordered_map(run, tiles()):
        if lone is not None:
            lone += places
        if (done := done + len(rows)) > count:  # a kernel would go out of bounds
            break
        yield slice(done - len(rows), done), rows
    if done != count:
        raise data_changed()
