"""Passes over a dataset whose blocks have a column for each of several targets."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.least_squares import summarise_counted
from lineal.estimators.mapped import MappedDataset
from lineal.estimators.retransformation import LARGE_SHARE, LOG_OF_BASE, Inverse
from lineal.linalg.arrays import Floats, Ints, Mask, rough_median
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.merging import renumbered
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin, central_origin
from lineal.linalg.target_sums import TargetSums, target_sums


def _narrowed(targets: Ints | int, block: Block) -> Block:
    """Returns the block with one target as its only one, or with some of them as columns."""
    if not isinstance(targets, int) and len(targets) == block.target.shape[1]:
        return block
    return replace(block, target=np.asarray(block.target[:, targets], np.float64))


def of_targets(dataset: Dataset, targets: Ints | int) -> Dataset:
    """Returns the dataset of some targets. That of a single number is an ordinary one."""
    return MappedDataset(dataset, functools.partial(_narrowed, targets))


class SharedSums(NamedTuple):
    """All that least squares or a penalty needs of the rows."""

    origin: Origin
    centres: Floats  # about which each target is taken
    moments: Moments  # of the terms, beside a target of zeros
    targets: TargetSums


def _summarised(
    origin: Origin, centres: Floats, job_cells: int, block: Block
) -> tuple[Moments, TargetSums]:
    terms = replace(block, target=np.zeros(len(block)))
    moments = summarise_counted(origin, job_cells, terms)
    block.ranges = terms.ranges
    return moments, target_sums(block, origin.shift[:-1], centres)


def _added(
    first: tuple[Moments, TargetSums], second: tuple[Moments, TargetSums]
) -> tuple[Moments, TargetSums]:
    return first[0] + second[0], first[1] + second[1]


def _renumbered(
    sums: tuple[Moments, TargetSums], places: Sequence[Ints], sizes: Sequence[int]
) -> tuple[Moments, TargetSums]:
    return renumbered(sums[0], places, sizes), sums[1].renumbered(places, sizes)


@np.errstate(all="ignore")
def shared_sums(dataset: Dataset) -> SharedSums:
    """Makes one pass. Raises `NotFinite` if the terms' own products overflow."""
    first = dataset.sample()
    origin = central_origin(replace(first, target=np.zeros(len(first))), dataset.intercept)
    centres = np.zeros(first.target.shape[1])
    if dataset.intercept:
        centres[:] = rough_median(first.target)
    run = functools.partial(_summarised, origin, centres, dataset.cells_in_memory)
    found = dataset.reduce(run, _added, renumber=_renumbered, unchecked=True).value
    return SharedSums(origin, centres, *found)


def residual_sums(
    dataset: Dataset, sums: SharedSums, targets: Ints, guess: LinearMap
) -> TargetSums:
    """Makes a pass that sums what a guess leaves of some of the targets."""
    shift, centres = sums.origin.shift[:-1], sums.centres[targets]
    run = functools.partial(target_sums, shift=shift, centres=centres, guess=guess)
    return of_targets(dataset, targets).reduce(run, TargetSums.__add__).value


def _amounts(line: LinearMap, bases: Floats, block: Block) -> Floats:
    """The sums of the actual and of the fitted amounts, and then the largest of each."""
    found = np.zeros((4, len(bases)))
    for tile in block.tiles(len(bases) + block.numbers.shape[1]):
        for side, logarithms in enumerate((tile.target, line(tile))):
            with np.errstate(all="ignore"):
                whole = logarithms if tile.offset is None else logarithms + tile.offset
                amounts = np.exp(whole * bases) * tile.row_weights[:, None]
                found[side] += amounts.sum(axis=0)
            found[side + 2] = np.maximum(found[side + 2], amounts.max(axis=0))
    return found


def _joined_amounts(first: Floats, second: Floats) -> Floats:
    return np.concatenate([first[:2] + second[:2], np.maximum(first[2:], second[2:])])


def measured_corrections(
    dataset: Dataset, targets: Ints, line: LinearMap, inverses: Sequence[Inverse]
) -> tuple[Floats, Mask]:
    """Returns the corrections of some logged targets, and which of them one row may sway."""
    run = functools.partial(_amounts, line, np.array([LOG_OF_BASE[i.function] for i in inverses]))
    found = of_targets(dataset, targets).reduce(run, _joined_amounts).value
    corrections = np.array(list(map(Inverse.from_totals, inverses, *found[:2])))
    return corrections, np.asarray(~(found[2:] < LARGE_SHARE * found[:2]).all(axis=0))
