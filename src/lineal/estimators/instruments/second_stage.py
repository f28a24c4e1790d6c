"""The rows (X̂, y − Vβ), from which robust errors are summed as for least squares."""

import math
from dataclasses import replace

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.layout import Layout
from lineal.estimators.instruments.combined import Combined
from lineal.estimators.instruments.products import stacked
from lineal.estimators.instruments.split import Split
from lineal.estimators.instruments.stages import Stages
from lineal.estimators.mapped import MappedDataset
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.block import NO_TERM, Block, Columns, Group
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.solution import Factorisation


class _Rows:
    """Maps a block to its exogenous columns, and X̂ as further dense ones."""

    def __init__(self, stages: Stages, solution: Factorisation) -> None:
        products, split = stages.products, stages.split
        self._own = own = np.searchsorted(split.kept, split.endogenous)
        self._shift, self._scale = (
            products.shift[split.endogenous],
            products.scale[split.endogenous],
        )
        self._target_scale = products.scale[-1]
        coef = np.nan_to_num(solution.coef[own]) * (self._target_scale / self._scale)
        lost = row_products(Double(coef[None]), stages.unpredicted.T)
        sizes = np.append(_own_parts(stages, solution), solution.residual_norm * self._target_scale)
        self._combined = Combined(products, stacked(stages.predicted, lost), sizes)
        self.columns = self._exogenous_with_predicted(products.columns, split)

    def _exogenous_with_predicted(self, given: Columns, split: Split) -> Columns:
        places = np.full(given.size + 1, NO_TERM)  # the last is for NO_TERM itself
        places[split.exogenous] = np.searchsorted(split.kept, split.exogenous)
        self._dense = np.flatnonzero(places[given.dense] != NO_TERM)
        groups, positions = [], []
        for group, old in zip(given.groups, given.positions, strict=True):
            used = (places[old] != NO_TERM).reshape(-1, len(group.values)).any(axis=0)
            if used.any():
                groups.append(Group(group.factors, tuple(np.array(group.values)[used].tolist())))
                positions.append(places[old][..., used])
        self._factors = sorted({factor for group in groups for factor in group.factors})
        groups = [g._replace(factors=tuple(map(self._factors.index, g.factors))) for g in groups]
        dense = np.append(places[given.dense[self._dense]], self._own)
        return Columns(len(split.kept), given.intercept, dense, tuple(groups), tuple(positions))

    def __call__(self, block: Block) -> Block:
        found, count = self._combined(block), len(self._dense)
        numbers = np.empty((len(self.columns.dense), len(block)))
        for row, column in zip(numbers, self._dense, strict=False):
            row[:] = block.numbers[:, column]
        np.divide(found.T[:-1], self._scale[:, None], out=numbers[count:])
        numbers[count:] += self._shift[:, None]
        lost = found[:, -1] / self._target_scale
        return replace(
            block,
            numbers=numbers.T,
            target=block.target - lost,
            groups=self.columns.groups,
            codes=tuple(block.codes[factor] for factor in self._factors),
            sizes=tuple(block.sizes[factor] for factor in self._factors),
            ranges=None,
            offset=lost if block.offset is None else lost + block.offset,
        )


def _own_parts(stages: Stages, solution: Factorisation) -> Floats:
    """The balanced length of what the other terms leave of each column of X̂; 0 if aliased."""
    split = stages.split
    unit_se = solution.unit_se[np.searchsorted(split.kept, split.endogenous)]
    return np.nan_to_num(stages.products.scale[split.endogenous] / unit_se)


def second_stage(
    dataset: Dataset, stages: Stages, solution: Factorisation, layout: Layout
) -> Dataset:
    """Returns the rows, which are computed as they are read."""
    rows = _Rows(stages, solution)
    return MappedDataset(dataset, rows, layout, rows.columns)


def rounding_error(stages: Stages, solution: Factorisation) -> float:
    """Returns how far rounding those rows to float64 may move a robust error, relatively."""
    products, parts = stages.products, _own_parts(stages, solution)
    if not solution.residual_norm:
        return 0.0
    sizes = products.norms + products.offsets
    rounded = np.append(stages.split.endogenous, -1)
    noise = np.linalg.norm((stages.residual.high[0] * sizes)[rounded])
    noise /= solution.residual_norm * products.scale[-1]
    noise += (sizes[rounded[:-1]][parts > 0] / parts[parts > 0]).max(initial=0.0)
    return float(EPSILON * noise / math.sqrt(stages.split.model.counts.used))
