"""The Durbin-Watson test. Its p-value depends on the design, through sums that add over blocks."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.diagnostics.influence import Values
from lineal.diagnostics.neighbours import Keys, Neighbours, Pairs
from lineal.diagnostics.residual_tests import Test
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.block import Block, LinearMap

ROW_ORDER = "in the order of the rows"
_EXACT_BELOW = 100  # rows, as in R's lmtest
_MOST_PRODUCTS = 1e10  # beyond this, columns' steps are multiplied only by themselves
_NEGLIGIBLE = 0.01  # terms / √rows, which bounds how far the design moves the z-score
_MOST_HELD_CELLS = 1 << 23  # of whitened columns that wait to be put in order of time
_BY_CHANCE = 0.005


@dataclass(frozen=True)
class Series:
    """Sums over consecutive rows of some columns. Those of two runs add, in their order."""

    rows: int
    head: Floats  # every row of a short series, or else the first two
    tail: Floats  # the last two rows
    steps: Floats  # cross-products of the first differences, or only their diagonal
    bends: Floats  # likewise of the second differences

    @staticmethod
    def of(columns: Floats, crossed: tuple[bool, bool]) -> "Series":
        """Sums some columns. `crossed` says if the steps, and the bends, need all products."""
        steps = np.diff(columns, axis=0)
        return Series(
            len(columns),
            columns[: None if len(columns) < _EXACT_BELOW else 2].copy(),
            columns[-2:].copy(),
            _products(steps, crossed[0]),
            _products(np.diff(steps, axis=0), crossed[1]),
        )

    def __add__(self, other: "Series") -> "Series":
        rows = self.rows + other.rows
        step = np.diff(np.concatenate([self.tail[-1:], other.head[:1]]), axis=0)
        bends = np.diff(np.concatenate([self.tail, other.head[:2]]), 2, axis=0)
        return Series(
            rows,
            np.concatenate([self.head, other.head])[: None if rows < _EXACT_BELOW else 2],
            np.concatenate([self.tail, other.tail])[-2:],
            self.steps + other.steps + _products(step, self.steps.ndim == 2),
            self.bends + other.bends + _products(bends, self.bends.ndim == 2),
        )

    def mixed(self, mix: Floats) -> "Series":
        """Returns the sums of the columns times a matrix."""
        steps, bends = mix.T @ self.steps @ mix, mix.T @ self.bends @ mix
        return Series(self.rows, self.head @ mix, self.tail @ mix, steps, bends)


def _products(columns: Floats, crossed: bool) -> Floats:
    products: Floats = columns.T @ columns if crossed else np.einsum("ij,ij->j", columns, columns)
    return products


def _trace(products: Floats) -> float:
    return float(products.trace() if products.ndim == 2 else products.sum())


def _below_zero(factors: Floats) -> float:
    """The chance that Σ factor · χ²₁ is negative, with its digits kept far into the tail.

    The moment generating function is inverted along a line through its saddle point.
    """
    if factors.min() >= 0:
        return 0.0

    def log_generating(s: Floats) -> Floats:
        logs: Floats = -0.5 * np.log(1 - 2 * np.outer(s, factors)).sum(axis=1)
        return logs

    trials = np.linspace(0.005, 0.995, 199) / (2 * factors.min())
    saddle = trials[np.argmin(log_generating(trials) - np.log(-trials))]
    step = 0.05
    heights = -saddle * np.exp(np.arange(-25, 35, step))
    line = saddle + 1j * heights
    return float((np.exp(log_generating(line)) / -line).real @ heights * step / math.pi)


def p_value(statistic: float, basis: Series, rank: int) -> float:
    """Returns the two-sided p, for normal noise less its part along the orthonormal `basis`."""
    rows, df = basis.rows, basis.rows - rank
    if rows < _EXACT_BELOW:
        free = np.linalg.eigh(basis.head @ basis.head.T)[1][:, :df]
        factors = np.linalg.svd(np.diff(free, axis=0), compute_uv=False) ** 2
        factors = np.pad(factors, (0, df - len(factors))) - statistic
        return min(1.0, 2 * _below_zero(factors), 2 * _below_zero(-factors))
    # With A the matrix of squared steps and M the projection, the traces of MA and of its square.
    ends = float(np.square([np.diff(basis.head, axis=0), np.diff(basis.tail, axis=0)]).sum())
    first = 2 * (rows - 1) - _trace(basis.steps)
    second = 6 * rows - 8 - 2 * (_trace(basis.bends) + ends) + float(np.square(basis.steps).sum())
    variance = 2 * (second - first * first / df) / (df * (df + 2))
    if not variance > 0:
        return math.nan
    return math.erfc(abs(statistic - first / df) / math.sqrt(2 * variance))


class Sums(NamedTuple):
    """What the test keeps of a block of rows."""

    products: Floats  # of the residual, a constant and the prediction, each times √weight
    line: Series  # of the same three
    design: Series | None  # of the whitened columns
    keys: Keys | None = None  # of each row; with them come the next two
    rows: Floats | None = None  # the three columns of `line`
    whitened: Floats | None = None


class _Ordered(NamedTuple):
    sums: Sums  # of one series, in its order
    note: str
    line: Floats | None = None
    pairs: Pairs | None = None
    in_panels: bool = False


class DurbinWatson:
    """Tests the residuals as they are or, on new rows, what a line in the prediction leaves."""

    blank = Test("Durbin-Watson", "independence")

    def __init__(self, model: Fitted, unit: float) -> None:
        solution, columns = model.solution, model.design.columns
        self._model, self._unit, self._whiten = model, unit, None
        if (hat := model.estimated.leverage) and model.rank > _NEGLIGIBLE * math.sqrt(
            solution.rows
        ):
            self._whiten = LinearMap(columns, hat.whitener.T, hat.shift)
        self._crossed = solution.rows * columns.size**2 <= _MOST_PRODUCTS, False
        self._total: Sums | None = None
        self._neighbours, self._held = Neighbours(model), list[Sums]()
        self._holds = bool(model.design.time) and solution.rows * columns.size <= _MOST_HELD_CELLS

    @np.errstate(all="ignore")
    def sums(self, block: Block, values: Values, keys: Keys | None = None) -> Sums | None:
        """Sums a block, on any thread. `add` takes the results in order."""
        if not len(block):
            return None
        root = np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)
        fitted = (values["fitted"] - self._model.solution.level) / self._unit
        line = np.array([values["scaled"], root, root * fitted]).T
        design = None
        if self._whiten:
            tiles = (self._series(self._whiten, t) for t in block.tiles(self._whiten.columns.size))
            design = functools.reduce(operator.add, tiles)
        sums = Sums(line.T @ line, Series.of(line, (True, True)), design)
        if not keys:
            return sums
        whitened = None
        if self._whiten and self._holds and self._model.design.time in keys:
            whitened = self._whiten.in_tiles(block) * root[:, None]
        return sums._replace(keys=keys, rows=line, whitened=whitened)

    def _series(self, whiten: LinearMap, tile: Block) -> Series:
        columns = whiten(tile)
        if tile.weights is not None:
            columns *= np.sqrt(tile.weights)[:, None]
        return Series.of(columns, self._crossed)

    @np.errstate(all="ignore")
    def add(self, sums: Sums | None) -> None:
        if sums and sums.keys and self._neighbours.add(sums.keys):
            self._held.append(sums._replace(design=None, keys=None))
        if sums is None or (total := self._total) is None:
            self._total = sums or self._total
            return
        design = total.design + sums.design if total.design and sums.design else None
        self._total = Sums(total.products + sums.products, total.line + sums.line, design)

    @functools.cached_property
    def _ordered(self) -> _Ordered:
        """The sums in the order of the series, once all the rows are added."""
        assert self._total
        if not self._held:
            return _Ordered(self._total, ROW_ORDER)
        line = np.concatenate([sums.rows for sums in self._held if sums.rows is not None])
        order, panels, words = self._neighbours.order()
        pairs = self._neighbours.pairs(order, panels, line[:, 0] * line[:, 1])
        if self._model.design.absorbed:
            pairs, words = self._neighbours.within_effects(pairs, line[:, 1]), words or ROW_ORDER
            if len(line) < self._total.line.rows:
                words += f", of the first {len(line):,}"
            return _Ordered(self._total, words, line, pairs, in_panels=True)
        if not words or not len(order):
            return _Ordered(self._total, ROW_ORDER, line, pairs)
        if panels is not None:
            return _Ordered(self._total, words, line, pairs, in_panels=True)
        return _Ordered(self._reordered(line, order), words, line, pairs)

    def _reordered(self, line: Floats, order: Ints) -> Sums:
        parts = [sums.whitened for sums in self._held if sums.whitened is not None]
        design = None
        if parts and len(order) == len(line):
            design = Series.of(np.concatenate(parts)[order], self._crossed)
        return Sums((line := line[order]).T @ line, Series.of(line, (True, True)), design)

    @np.errstate(all="ignore")
    def shift(self) -> tuple[float, float]:
        """The mean residual on the formula's scale, and the mean weight."""
        assert self._total
        products = self._total.products
        mean = products[0, 1] / products[1, 1] * self._unit
        return float(mean), float(products[1, 1]) / self._total.line.rows

    def _basis(self, width: int) -> Floats:
        """A mix that makes orthonormal columns of the constant, or of it and the prediction."""
        products, basis = self._ordered.sums.products, np.zeros((3, 0))
        for column in np.eye(3)[1 : 1 + width]:
            rest = column - basis @ (basis.T @ products @ column)
            if (square := rest @ products @ rest) > 1e-10 * (column @ products @ column):
                basis = np.column_stack([basis, rest / math.sqrt(square)])
        return basis

    def _rest(self, removed: Floats) -> Floats:
        """The mix that leaves of the residual what some orthonormal columns do not explain."""
        return np.asarray(np.eye(3)[0] - removed @ (removed.T @ self._ordered.sums.products[0]))

    def _statistic(self, removed: Floats) -> float:
        products, rest = self._ordered.sums.products, self._rest(removed)
        if not (square := rest @ products @ rest) > 1e-12 * products[0, 0]:
            return math.nan
        return float(rest @ self._ordered.sums.line.steps @ rest / square)

    @np.errstate(all="ignore")
    def correlation(self, new_rows: bool) -> float:
        """Returns the correlation of consecutive residuals, apart from a shift of them all.

        With clustered errors it is of those that share no cluster, and 0 if chance explains it.
        """
        removed, (_, _, line, pairs, in_panels) = self._basis(2 if new_rows else 1), self._ordered
        if line is not None and pairs is not None:
            residuals = line @ self._rest(removed)
            if (apart := self._neighbours.unclustered(pairs)) is not None:
                found, p = apart.correlation(residuals)
                return found if p < _BY_CHANCE else 0.0
            if in_panels:
                return pairs.correlation(residuals)[0]
        return 1 - self._statistic(removed) / 2

    @np.errstate(all="ignore")
    def test(self, new_rows: bool) -> Test:
        (products, line, design, *_), note, held, pairs, in_panels = self._ordered
        if not np.isfinite(products).all():
            return self.blank._replace(note="the values are too large")
        if new_rows and self._model.design.absorbed:
            return self.blank._replace(note="on other rows, those of a level share its error")
        off_centre = self._model.quantile is not None  # its residuals need not average 0
        mix = self._basis(2 if new_rows else int(self._model.design.intercept or off_centre))
        removed = mix if new_rows or off_centre else mix[:, :0]
        statistic = self._statistic(removed)
        if in_panels and held is not None and pairs is not None:
            if len(pairs.bias) < 2:
                return self.blank._replace(note="the series have too few rows")
            found, p = pairs.correlation(held @ self._rest(removed))
            note += "; p ignores the predictors"
            return self.blank._replace(statistic=2 * (1 - found), p=p, note=note)
        basis, rank = line.mixed(mix), mix.shape[1]
        if new_rows:
            note += ", apart from any shift"
        elif design:
            basis, rank = design, self._model.rank
        elif self._whiten or not self._model.estimated.leverage:
            note += "; p ignores the predictors"
        if line.rows - rank < 2:
            return self.blank._replace(statistic=statistic, note="there are too few rows")
        p = math.nan if math.isnan(statistic) else p_value(statistic, basis, rank)
        return self.blank._replace(statistic=statistic, p=p, note=note)
