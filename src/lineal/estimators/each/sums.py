"""Each group's sums of products in float64, from one pass."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Batch
from lineal.design.by_key import PerLevel, reduce_batches_by_key, table
from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.each.rows import Rows, pieces
from lineal.estimators.each.sum_kernels import TILE_ROWS, merge_products, plain_sums
from lineal.linalg.arrays import Array, Floats, Ints, Mask
from lineal.linalg.backends.numba.simd import LANES
from lineal.linalg.block import NO_TERM, Block


class Sums(NamedTuple):
    """A row for each group. The columns are 1, the terms after the intercept, and the target."""

    totals: Floats  # rows, the logarithms of the weights, and the rows in each baseline cell
    ends: Floats  # (groups, 2, columns), with the weights first and other inputs last
    shifts: Floats
    noise: Floats  # squares that merging has rounded, beside those in the products
    products: Floats  # packed


def centred_columns(design: Design) -> Mask:
    columns = design.columns
    centred = np.zeros(columns.size + 2 - columns.intercept, bool)
    centred[[*columns.dense, -1]] = columns.intercept
    return centred


def range_columns(design: Design) -> tuple[list[int], list[str]]:
    """Returns the column of `ends` for each measured input, and the inputs that are not terms."""
    parts = dict(enumerate(design.column_parts(), 1))
    alone = {i: part[0][0] for i, part in parts.items() if len(part) == 1}
    places = {v.value: i for i, v in alone.items() if v.kind == "name" and not design.is_factor(v)}
    others = [name for name in design.measured if name not in places]
    places |= {name: place for place, name in enumerate(others, len(parts) + 2)}
    return [places[name] for name in design.measured], others


def _totals(design: Design, block: Block, codes: Ints, count: int) -> Floats:
    """Leaves the rows as 0, unless there are counts."""
    parts: list[Array] = [np.zeros((count, 2))]
    if block.counts is not None:
        parts[0][:, 0] = np.bincount(codes, block.counts, count)
    if block.weights is not None:
        copies = 1.0 if block.counts is None else block.counts
        parts[0][:, 1] = np.bincount(codes, copies * np.log(block.weights / copies), count)
    for group, positions in zip(design.columns.groups, design.columns.positions, strict=True):
        baselines = (positions == NO_TERM).any(axis=-1).ravel()
        cells = block.cells(group.factors, block.sizes)
        rows, width = baselines[cells], int(baselines.sum())
        places = codes[rows].astype(np.intp) * width + (np.cumsum(baselines) - 1)[cells[rows]]
        parts.append(np.bincount(places, minlength=count * width).reshape(count, width) * 1.0)
    return np.hstack(parts)


def _of_rows(rows: Rows, centred: Mask) -> list[Floats]:
    count, width = len(rows.starts), len(centred)
    high, low = np.zeros((2, width, width + LANES))
    ends, shifts = np.empty((count, 2, len(rows.columns))), np.zeros((count, width))
    products = table(count, width * (width + 1) // 2, of_groups=True)
    tile = np.ones((width + 5, TILE_ROWS + LANES))
    plain_sums(*rows.arguments, centred, tile, high, low, shifts, ends, products)
    return [ends, shifts, np.zeros((count, width)), products]


def _merge(totals: Sequence[Floats], places: Ints, part: Sequence[Floats]) -> None:
    totals[0][places] += part[0]
    arrays = (np.require(each, np.float64, ["C", "W"]) for each in part[1:])
    merge_products(places.astype(np.intp), *totals[1:], *arrays)


def _of_block(design: Design, block: Block, batch: Batch, codes: Ints, count: int) -> PerLevel:
    (places, others), centred = range_columns(design), centred_columns(design)
    totals, sums = _totals(design, block, codes, count), list[Floats]()
    for first, rows in pieces(
        design, block, batch, codes, count, [batch.numbers[n] for n in others]
    ):
        part, own = _of_rows(rows, centred), np.arange(first, first + len(rows.starts))
        if block.counts is None:
            totals[first : first + len(own), 0] += rows.sizes
        if len(rows.columns[0]) == len(codes):
            sums = part
            continue
        sums = sums or [table(count, *each.shape[1:], of_groups=True) for each in part]
        _merge([totals, *sums], own, [np.zeros((len(own), 1)), *part])
    if design.fills is None and not design.shifts:  # which spares the survey a look at each column
        for name, place in zip(design.measured, places, strict=True):
            batch.extremes[name] = sums[0][:, 0, place].min(), sums[0][:, 1, place].max()
    return PerLevel([totals, *sums])


def group_sums(dataset: SourceDataset) -> tuple[Groups, Sums]:
    """Returns the groups that have usable rows, and their sums."""
    _ = dataset.columns  # which takes a pass for the levels, if there are factors
    design = dataset.layout.design if dataset.design.factors else dataset.design
    run = functools.partial(_of_block, design)
    found = reduce_batches_by_key(dataset, design.by, run, _merge, apart=True)
    return Groups.of(found), Sums(
        *(np.require(each, np.float64, ["C", "W"]) for each in found.arrays)
    )
