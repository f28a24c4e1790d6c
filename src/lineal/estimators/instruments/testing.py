"""Tests of the instruments: that they move the endogenous terms, and that they agree."""

import functools
import math
import operator
from dataclasses import replace

import numpy as np

from lineal.data.batch import ColumnType
from lineal.design.dataset import Dataset
from lineal.design.layout import Layout
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.instruments.combined import Combined
from lineal.estimators.instruments.products import stacked
from lineal.estimators.instruments.stages import Stages
from lineal.estimators.mapped import MappedDataset
from lineal.formula.parser import Node
from lineal.inference.choice import RobustErrors
from lineal.inference.group_sums import Grouping, sums_by
from lineal.inference.scores import Scores
from lineal.inference.wald import FTest, are_zero
from lineal.linalg.arrays import Floats
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import Block, Columns
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.solution import Factorisation
from lineal.notes import Unavailable

WEAK = 10  # Staiger and Stock's rule of thumb for F
_CLEARLY_STRONG = 100
_SINGULAR, _WELL_CONDITIONED = 1e-12, 1e-4
_MOST_SUMS = 1 << 21  # since each block has a table of them


def _bare(combined: Combined, block: Block) -> Block:
    return replace(block, numbers=combined(block), groups=(), codes=(), sizes=(), ranges=None)


def _mixed(columns: Floats | slice, residual: Floats, block: Block) -> Block:
    """Returns a block with some columns or mixtures of them, and one mixture as its target."""
    given = block.numbers
    numbers = given[:, columns] if isinstance(columns, slice) else (columns.T @ given.T).T
    used = np.flatnonzero(residual)
    target = given[:, used[0]] if residual[used].tolist() == [1] else given @ residual
    return replace(block, numbers=numbers, target=target)


def _unnamed(layout: Layout, width: int) -> tuple[Layout, Columns]:
    """Returns a layout and columns with so many plain numbers for terms, and the same keys."""
    names, design = [f"\0{i}" for i in range(width)], layout.design
    design = replace(
        design,
        intercept=False,
        terms=[(Node("name", name),) for name in names],
        types={**design.types, **dict.fromkeys(names, ColumnType("number"))},
        levels=(),
        shares=(),
    )
    return replace(layout, design=design), Columns(width, False, np.arange(width))


class Testing:
    """The tests of the instruments.

    Classical ones need no rows. Each robust one takes a pass over a few columns: the instruments,
    made orthonormal and free of the exogenous terms, and the residuals of both stages. `kind` is
    the option `se`, or "cluster".
    """

    def __init__(
        self,
        dataset: Dataset,
        stages: Stages,
        absorbed: int,
        errors: RobustErrors | None,
        kind: str,
    ) -> None:
        self._dataset, self._stages, self._errors, self._kind = dataset, stages, errors, kind
        split, self._count = stages.split, stages.excluded
        self._absorbed, self._rows = absorbed, stages.solution.rows
        self.df = self._rows - absorbed - len(stages.effects)
        coef = stages.solution.coef[np.searchsorted(split.kept, split.endogenous)]
        self.estimated = np.flatnonzero(~np.isnan(coef))
        # Leverage depends on the exogenous terms too.
        self._width = len(stages.effects) if kind in ("hc2", "hc3") else self._count
        self._effects = stages.effects[len(stages.effects) - self._count :]
        self._residuals = stacked(stages.unpredicted, stages.residual)
        self._spare = self._count - len(self.estimated)

    @functools.cached_property
    def _combined(self) -> Combined:
        stages, products = self._stages, self._stages.products
        combinations = stacked(stages.basis[-self._width :], self._residuals)
        sizes = np.append(np.ones(self._width), products.lengths(self._residuals))
        return Combined(products, combinations, sizes)

    @functools.cached_property
    def _reduced(self) -> Dataset:
        change, width = functools.partial(_bare, self._combined), len(self._residuals.high)
        spread = isinstance(self._dataset, SourceDataset) and self._dataset.source.is_spread
        rows = MappedDataset(
            self._dataset, change, *_unnamed(self._stages.split.model, self._width + width)
        )
        if self._dataset.cells_in_memory and not spread:
            rows.hold()
        return rows

    @functools.cached_property
    def _clustered(self) -> tuple[Floats, int] | None:
        """The meat of every residual with every instrument, and the number of clusters.

        For a large job with one column of clusters, this single pass serves all the tests.
        """
        layout, shape = self._dataset.layout, (len(self._residuals.high), self._count)
        if len(names := layout.design.clusters) != 1:
            return None
        count, cells = len(layout.keys[names[0]]), layout.counts.used * self._dataset.columns.size
        if not suits_kernels(cells, math.prod(shape)) or count * math.prod(shape) > _MOST_SUMS:
            return None
        if (matrix := self._combined.for_a_kernel()) is None:
            return None
        from lineal.linalg.backends.numba.moment_sums import moment_sums

        run = functools.partial(moment_sums, matrix, self._count, names[0], count)
        sums = self._dataset.reduce(run, operator.add, keys=True).value
        if (clusters := int(np.count_nonzero(sums[:, -1]))) <= self._count:
            return None
        return (sums.T @ sums)[:-1, :-1].reshape(*shape, *shape), clusters

    def _quick_square(self, mix: Floats, basis: Floats, effects: Floats) -> float | None:
        """Returns effectsᵀ·meat⁻¹·effects, unless rounding shows in a nearly singular meat."""
        if not self._clustered:
            return None
        whole = self._clustered[0]
        meat = basis.T @ np.einsum("a,aibj,b->ij", mix, whole, mix) @ basis
        gross = np.abs(mix) @ np.sqrt(np.einsum("aiai->a", whole))
        classical = self._length(mix) ** 2 / self._rows
        square = _inverse_square(meat, effects, _WELL_CONDITIONED * max(gross * gross, classical))
        return None if math.isnan(square) else square

    def _length(self, mix: Floats) -> float:
        combination = row_products(Double(mix[None]), self._residuals.T)
        return float(self._stages.products.lengths(combination)[0])

    def _classical(self, mix: Floats) -> FTest:
        """Tests that the instruments do not move this mixture of the endogenous columns."""
        if self.df <= 0:
            return FTest(math.nan, self._count, 0, "it has no residual degrees of freedom")
        length, effects = self._length(mix), self._effects @ mix
        f = float(effects @ effects) / self._count * self.df / length**2 if length else math.inf
        return FTest(f, self._count, self.df)

    def _own_kind(self, mix: Floats) -> FTest:
        classical = self._classical(mix)
        if not self._errors or not math.isfinite(classical.f):
            return classical
        square = self._quick_square(mix, np.eye(self._count), self._effects @ mix)
        if square is not None and self._clustered:
            clusters, df = self._clustered[1], self.df + self._dataset.nested_degrees
            factor = clusters / (clusters - 1) * (self._rows - 1) / df
            return FTest(square / factor / self._count, self._count, clusters - 1)
        residual = np.pad(mix, (self._width, 0))
        effects = (self._stages.effects @ mix)[-self._width :]
        rows, bread = self._regression(slice(self._width), self._width, residual, self._length(mix))
        return self._wald(rows, bread, effects, self._count)

    def _regression(
        self, columns: Floats | slice, size: int, residual: Floats, length: float
    ) -> tuple[Dataset, Factorisation]:
        """Returns the regression of a residual of that length on so many orthonormal columns.

        Its coefficients are 0.
        """
        change, zeros = functools.partial(_mixed, columns, residual), np.zeros(size)
        rows = MappedDataset(self._reduced, change, *_unnamed(self._stages.split.model, size))
        solution = self._stages.solution
        sums = solution.rows, solution.weight, solution.log_weights, length, 0.0
        absorbed = solution.rows - size - self.df
        geometry = np.eye(size), np.ones(size)
        return rows, Factorisation(zeros, zeros, 0.0, *sums, (), *geometry, absorbed=absorbed)

    def _wald(self, rows: Dataset, bread: Factorisation, effects: Floats, tested: int) -> FTest:
        """Tests that the last effects are 0, given the regression of what they all leave."""
        assert self._errors
        covariance = replace(self._errors(rows, bread)[0], bread=replace(bread, coef=effects))
        return are_zero(covariance, False, range(len(effects) - tested, len(effects)))

    def _alone(self, column: int) -> Floats:
        return np.asarray(np.eye(self._effects.shape[1])[column])

    @functools.cached_property
    def first_stages(self) -> list[FTest]:
        """The F test of the instruments, for each endogenous column."""
        aliased = FTest(math.nan, self._count, max(self.df, 0), "the term is aliased")
        return [
            self._own_kind(self._alone(column)) if column in self.estimated else aliased
            for column in range(self._effects.shape[1] - 1)
        ]

    def strength(self, column: int) -> float:
        """Returns Sanderson and Windmeijer's conditional F, which for one term is the plain one.

        Classical errors serve where the model's own give no F, or could hardly make it weak.
        """
        others, mix = self.estimated[self.estimated != column], self._alone(column)
        if len(others):
            mix[others] = -np.linalg.lstsq(self._effects[:, others], self._effects[:, column])[0]
            f = self._classical(mix).f
            ratios = [self.first_stages[i].f / self._classical(self._alone(i)).f for i in others]
            ratios.append(self.first_stages[column].f / self._classical(self._alone(column)).f)
            own = f if f * np.nanmin([1.0, *ratios]) > _CLEARLY_STRONG else self._own_kind(mix).f
        else:
            f, own = self._classical(mix).f, self.first_stages[column].f
        return (f if math.isnan(own) else own) * self._count / (self._spare + 1)

    def overidentification(self) -> tuple[str, float, int] | Unavailable:
        """Returns the test that the spare instruments are unrelated to the residuals."""
        if not self._spare:
            return Unavailable("it needs more instruments than endogenous terms")
        residual = self._alone(-1)
        if self.df <= 0 or not (self._stages.solution.residual_norm and self._length(residual)):
            return Unavailable("the fit or its first stage is exact")
        spare = np.linalg.qr(self._effects[:, self.estimated], "complete")[0][:, -self._spare :]
        effects, length = self._effects[:, -1] @ spare, self._length(residual)
        share, free = float(effects @ effects) / length**2, self._rows - self._absorbed
        if not self._errors:
            return "Sargan", free * share, self._spare
        columns = np.pad(spare, ((self._width - self._count, len(residual)), (0, 0)))
        residual = np.pad(residual, (self._width, 0))
        if self._kind.startswith("hc") or len(self._dataset.layout.design.clusters) == 1:
            square = self._quick_square(self._alone(-1), spare, effects)
            if square is None:
                square = _hansen(*self._regression(columns, self._spare, residual, length), effects)
            name, value = "Hansen's J", square * (free + self._dataset.nested_degrees) / self._rows
        else:  # the same moments, taken about their mean
            length *= math.sqrt(max(1 - share, 0.0))
            rows, bread = self._regression(
                columns, self._spare, residual - columns @ effects, length
            )
            name, value = "Wald", self._wald(rows, bread, effects, self._spare).f * self._spare
        if math.isnan(value):
            return Unavailable("the covariance of the instruments' moments is singular")
        return name, value, self._spare


def _hansen(rows: Dataset, bread: Factorisation, totals: Floats) -> float:
    """Returns Wooldridge's score test, which is the J of two-step GMM."""
    scores = Scores(bread, rows.columns)
    if clusters := rows.layout.design.clusters:
        sums = sums_by(rows, scores, [Grouping.by(rows, *clusters)], condition=1.0)[0].present
        if len(sums) <= len(totals):
            return math.nan
        meat = sums.T @ sums
    else:
        meat = rows.reduce(functools.partial(_products, scores), operator.add).value
    return _inverse_square(meat, totals / scores.unit)


def _inverse_square(meat: Floats, vector: Floats, least: float = 0.0) -> float:
    """Returns vectorᵀ·meat⁻¹·vector; NaN if an eigenvalue is rounding, or below `least`."""
    values, vectors = np.linalg.eigh(meat)
    if not values[0] > max(least, _SINGULAR * values[-1]):
        return math.nan
    return float(((vector @ vectors) ** 2 / values).sum())


def _products(scores: Scores, block: Block) -> Floats:
    factors = block.target * block.row_weights / scores.unit
    found = block.numbers * factors[:, None]
    return np.asarray(found.T @ (found if block.counts is None else found / block.counts[:, None]))
