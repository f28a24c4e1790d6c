"""Clustered errors, in up to three ways, as in Cameron, Gelbach and Miller's sum."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, option, quoted
from lineal.execution.threads import blas_for
from lineal.inference.correlated import Meat, Products, misfit_of, sandwich
from lineal.inference.covariance import NEGLIGIBLE, Covariance
from lineal.inference.group_sums import (
    Grouping,
    GroupSums,
    add_rows,
    held_keys,
    in_order,
    score_rows,
    sums_by,
)
from lineal.inference.rounding import Squared
from lineal.inference.scores import Scores
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.solution import PROMISED_ERROR, Factorisation
from lineal.linalg.triangular import square_root

_DENSE_FROM_ROWS = 4  # for each possible cell of an intersection, from which all are laid out
_CANCELLED = 1e-13


class _Cells(NamedTuple):
    """A sparse intersection. The rows that are alone in their cells have the owner `shared`."""

    owners: Ints
    shared: int  # how many cells have several rows


def _cells(grouping: Grouping, keys: Mapping[str, Ints]) -> _Cells:
    numbers: Ints = keys[grouping.keys[0]].astype(np.int64, copy=False)
    bound = grouping.sizes[0]
    for key, size in zip(grouping.keys[1:], grouping.sizes[1:], strict=True):
        if (bound * size) >> 63:
            numbers, bound = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, bound = numbers * size + keys[key], bound * size
    order, numbers = in_order(numbers, bound)
    repeats = np.concatenate([[False], numbers[1:] == numbers[:-1], [False]])
    together = np.flatnonzero(repeats[1:] | repeats[:-1])
    cells = np.cumsum(~repeats[together]) - 1
    shared = int(cells[-1]) + 1 if len(cells) else 0
    owners = np.full(len(numbers), shared, np.min_scalar_type(shared))
    owners[order[together]] = cells
    return _Cells(owners, shared)


def _add_sparse(dataset: Dataset, scores: Scores, parts: Sequence[tuple[_Cells, Products]]) -> None:
    """Adds the products of each cell's scores, for intersections with few rows to a cell.

    A row that is alone in its cell adds its products at once, and needs no sums held.
    """
    size, count = dataset.columns.size, len(parts[0][0].owners)
    totals = [np.zeros((cells.shared + 1, size)) for cells, _ in parts]
    for span, rows in score_rows(dataset, scores, count):
        for (cells, products), total in zip(parts, totals, strict=True):
            if (alone := cells.owners[span] == cells.shared).all():
                products.add(rows)
                continue
            products.add(rows * alone[:, None])
            add_rows(total, cells.owners[span], rows, np.ones(len(rows)), count * size)
    for (_, products), total in zip(parts, totals, strict=True):
        products.add(total[:-1])


def _one_way(way: GroupSums, scores: Scores, misfit: float) -> Meat:
    count, size = (sums := way.present).shape
    if count <= size:
        return Meat(np.pad(sums.T, ((0, 0), (0, size - count))), None, misfit, [way])
    (products := Products(scores)).add(sums)
    return Meat(*products.root(), misfit, [way])


def _difference(added: Products, taken: Products, misfit: float, ways: list[GroupSums]) -> Meat:
    """Returns the meat of some products less others.

    Negative eigenvalues become 0. They are those of whitened columns, so units do not matter.
    """
    if not added.precise:
        (root, lacking), both = square_root(added.total - taken.total), added.total + taken.total
        repaired = lacking is not None and -lacking.trace() > PROMISED_ERROR * both.max()
        squared = Squared(both.diagonal(), None if repaired else lacking)
        return Meat(root, squared, misfit, ways, square_root(both)[0], bool(repaired))
    # Where both are summed to 1, subtracting loses no digits of a quiet direction.
    left, lengths, right = np.linalg.svd(np.vstack([added.total, taken.total]), False)
    (upper, lower), gross = np.split(left, 2), right.T * lengths
    values, vectors = np.linalg.eigh(upper.T @ upper - lower.T @ lower)
    root = gross @ vectors * np.sqrt(np.where(np.abs(values) > _CANCELLED, np.abs(values), 0.0))
    if np.abs(root[:, values < 0]).max(initial=0.0) <= NEGLIGIBLE * lengths[0]:
        return Meat(root * (values > 0), None, misfit, ways, gross)
    root = square_root(root * np.sign(values) @ root.T)[0]
    return Meat(root, None, misfit, ways, gross, repaired=True)


def _counted(way: GroupSums, ways: int) -> int:
    if (count := int(np.count_nonzero(way.sizes))) < 2:
        of = f" of {quoted(way.grouping.keys[0])}" if ways > 1 else ""
        raise LinealError(
            f"All the rows used are in one cluster{of}, and clustered errors compare clusters. "
            f"Choose a column with many, or use {option('se', 'hc1')} in its place."
        )
    return count


def clustered(dataset: Dataset, solution: Factorisation, named: bool) -> tuple[Covariance, bool]:
    """Returns CR1, scaled by the fewest clusters as in fixest, and whether it was repaired."""
    names, rows = dataset.layout.design.clusters, dataset.layout.counts.used
    dense, sparse = [Grouping.by(dataset, name) for name in names], list[Grouping]()
    for keys in (keys for size in (2, 3) for keys in itertools.combinations(names, size)):
        grouping = Grouping.by(dataset, *keys)
        (dense if grouping.cells * _DENSE_FROM_ROWS <= rows else sparse).append(grouping)

    @cache
    def sparse_cells() -> list[_Cells]:
        keys = held_keys(dataset, names)
        return [_cells(grouping, keys) for grouping in sparse]

    def summed(scores: Scores, condition: float) -> Meat:
        found = sums_by(dataset, scores, dense, condition)
        ways = found[: len(names)]
        counts[:] = [_counted(way, len(ways)) for way in ways]
        share = max(way.sizes.max() for way in ways) / ways[0].sizes.sum()
        misfit = misfit_of(np.ones(len(ways[0].scores)) @ ways[0].scores, share)
        if len(ways) == 1:
            return _one_way(ways[0], scores, misfit)
        taken, added = by_parity = Products(scores), Products(scores)
        for each in found:
            by_parity[len(each.grouping.keys) % 2].add(each.scores)
        if sparse:
            products = (by_parity[len(grouping.keys) % 2] for grouping in sparse)
            _add_sparse(dataset, scores, list(zip(sparse_cells(), products, strict=True)))
        return _difference(added, taken, misfit, ways)

    counts: list[int] = []
    with blas_for(rows, dataset.columns.size):
        found = sandwich(dataset, solution, summed)
    fewest, df = min(counts), solution.df_resid + dataset.nested_degrees
    root: Floats = found.root * math.sqrt(fewest / (fewest - 1) * (solution.rows - 1) / df)
    covariance = Covariance(
        "cluster",
        solution,
        root,
        fewest - 1,
        fewest,
        found.withheld,
        ways=tuple(zip(names, counts, strict=True)) if named else (),
        confined=found.confined,
        error=found.error,
    )
    return covariance, found.meat.repaired
