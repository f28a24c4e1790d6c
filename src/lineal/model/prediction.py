"""Predictions and their intervals, a block at a time."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineal.blocks import Block, LinearMap
from lineal.design.new_rows import NewRows
from lineal.errors import counted, warn
from lineal.inference.gaussian import t_multiplier
from lineal.model.extrapolation import Extrapolation
from lineal.model.relations import Relations
from lineal.model.scales import inverse_of
from lineal.moments.lengths import whitened_lengths
from lineal.numerics.arrays import Floats, Mask

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.model import Model

_HARMLESS_CANCELLATION = 1e3
_FAR = 100  # times a typical training row's distance from the centre


class Shortfall(NamedTuple):
    """The rows that `predict` must warn of, each kind with the note of its first row."""

    unpriced: tuple[int, str | None]
    averaged: int
    doubtful: tuple[int, str | None]

    @staticmethod
    def of(rows: NewRows) -> "Shortfall":
        def counted_with_note(marked: Mask | None) -> tuple[int, str | None]:
            if marked is None:
                return 0, None
            return int(marked.sum()), rows.notes.texts[rows.notes.codes[marked.argmax()]]

        averaged = int(np.count_nonzero(rows.averaged))
        return Shortfall(
            counted_with_note(rows.unpriced), averaged, counted_with_note(rows.doubtful)
        )


def warn_of(shortfalls: Sequence[Shortfall]) -> None:
    if found := [each.unpriced for each in shortfalls if each.unpriced[0]]:
        warn(
            f"{counted(sum(count for count, _ in found), 'row')} could not be priced, and got NaN "
            f"(the first: {found[0][1]}). intervals() gives the reason for each."
        )
    elif averaged := sum(each.averaged for each in shortfalls):
        warn(f"Priced {counted(averaged, 'row')} with an unseen level at the levels' average.")
    if found := [each.doubtful for each in shortfalls if each.doubtful[0]]:
        warn(
            f"Check the values and units in {counted(sum(count for count, _ in found), 'row')} "
            f"(the first: {found[0][1]}). intervals() gives a note for each."
        )


class Predictor:
    def __init__(self, model: "Model") -> None:
        self.model, self.solution, self.columns = model, model.solution, model.design.columns
        self.inverse = inverse_of(model.design.target)
        self._extrapolation = model.ranges is not None and Extrapolation(model.design, model.ranges)
        self._relations = Relations(model) if self.solution.aliases else None

    @cached_property
    def _fit(self) -> LinearMap:
        solution, coef = self.solution, np.nan_to_num(self.solution.coef)
        size = abs(solution.level) + abs(solution.explained_norm) / np.sqrt(solution.weight)
        if (
            not self.columns.intercept
            or np.abs(solution.shift) @ np.abs(coef) <= _HARMLESS_CANCELLATION * size
        ):
            return LinearMap(self.columns, coef, None)
        return solution.fitted(self.columns)

    @cached_property
    def _whiten(self) -> LinearMap:
        assert self.solution.whitener is not None
        matrix, shift = self.solution.whitener.T.copy(), self.solution.shift
        if (np.abs(shift) @ np.abs(matrix)).max() > _HARMLESS_CANCELLATION * matrix[0, 0]:
            return LinearMap(self.columns, matrix, shift)
        matrix[0] -= shift @ matrix
        return LinearMap(self.columns, matrix, None)

    @np.errstate(all="ignore")
    def fitted(self, rows: NewRows) -> Floats:
        """On the formula's scale; NaN, with a note in `rows`, where there is no answer."""
        block = rows.block
        direct = self._fit.shift is None and block.numbers.dtype == np.float64
        fit = self._fit(block) if direct else self._fit.in_tiles(block)
        if not np.isfinite(fit.sum()):
            rows.refuse(~np.isfinite(fit), "missing, infinite or too large value")
        if self._relations:
            outside = ~self._relations.kept(block)
            if self._relations.binding:
                rows.refuse(
                    outside, "outside what the fit identifies: it differs in an aliased term"
                )
            else:
                rows.notes.add(outside, "priced as if an aliased term had no effect")
        if rows.unpriced is not None:
            fit[rows.unpriced] = np.nan
        return fit

    @np.errstate(all="ignore")
    def predict(self, rows: NewRows, own_units: bool) -> tuple[Floats, Shortfall]:
        fit = self.fitted(rows)
        values = self._in_own_units(fit, rows) if own_units else fit
        if self._extrapolation:
            self._extrapolation.mark(rows)
        return values, Shortfall.of(rows)

    def _in_own_units(self, fit: Floats, rows: NewRows) -> Floats:
        if not self.inverse:
            return fit
        mean: Floats = self.inverse.mean(fit, self.model.correction)
        if (huge := np.isinf(mean)).any():
            rows.refuse(huge, "too large for float64 in the target's own units")
            mean[huge] = np.nan
        return mean

    def unit_errors(self, block: Block) -> Floats:
        """√(x (XᵀX)⁻¹ xᵀ) for each row."""
        if self.solution.whitener is None:
            return np.full(len(block), np.nan)
        return whitened_lengths(self._whiten, block)

    def _reach(self, rows: NewRows, level: float) -> tuple[Floats, Floats]:
        """How far the limits lie from each row's expected value, and from a new observation."""
        model, covariance, block = self.model, self.model.covariance, rows.block
        unknown = np.broadcast_to(np.nan, len(block))
        if self.solution.training or np.isnan(covariance.root).any():
            return unknown, unknown
        multiplier = t_multiplier(level, covariance.df)
        # `spread` is the fit's standard error in units of sigma, which keeps its square in range.
        if covariance.withheld:
            mean, spread = unknown, self.unit_errors(block)
        elif isinstance(covariance.root, float):
            spread = self.unit_errors(block)
            mean = spread * (multiplier * covariance.root)
        else:
            tiles = block.tiles(self.columns.size)
            errors = np.concatenate([covariance.errors(self._whiten(t)) for t in tiles])
            mean, spread = multiplier * errors, errors / (model.sigma or 1.0)
            if covariance.blind.size:
                rows.notes.add(np.isnan(mean), "no limits: it depends on a row of leverage 1")
        # A leverage above 1 is beyond every training row, and this one far beyond a typical one.
        edge = math.sqrt(max(model.n, _FAR**2 * model.rank) / self.solution.weight)
        if (far := spread > edge).any():
            rows.notes.add(far, "far outside the training rows: check its values and their units")
        if model.noise != "gaussian":
            return mean, unknown
        np.square(spread, out=spread)  # in place, since fresh memory costs more than these sums
        spread += self._noise(rows)
        return mean, np.multiply(np.sqrt(spread, out=spread), multiplier * model.sigma, out=spread)

    def _noise(self, rows: NewRows) -> Floats:
        """Each row's variance, relative to one of weight 1."""
        weights = rows.block.weights
        if not self.model.weighted:
            return np.broadcast_to(1.0, len(rows.block))
        noise = np.full(len(rows.block), np.nan) if weights is None else 1 / weights
        rows.notes.add(np.isnan(noise), "no limits for a new observation without its weight")
        return noise

    def _held_out_reach(self, rows: NewRows, errors: Floats, level: float) -> tuple[Floats, Floats]:
        """The error that this share of held-out rows stayed within, as in conformal limits."""
        rank, noise = math.ceil((len(errors) + 1) * level - 1e-9), self._noise(rows)
        reach = errors[max(rank, 1) - 1] if rank <= len(errors) else np.nan
        return np.full(len(noise), np.nan), np.sqrt(noise) * reach

    @np.errstate(all="ignore")
    def intervals(self, rows: NewRows, level: float, own_units: bool) -> "pl.DataFrame":
        import polars as pl

        fit = self.fitted(rows)
        if own_units and self.inverse:
            fit[np.isnan(self._in_own_units(fit, rows))] = np.nan
        if self._extrapolation:
            self._extrapolation.mark(rows)
        if self.solution.penalty and not self.solution.training:
            mean, single = self._held_out_reach(rows, self.solution.penalty.held_out, level)
        else:
            mean, single = self._reach(rows, level)
        table = {
            "prediction": fit,
            "lower": fit - single,
            "upper": fit + single,
            "mean_lower": fit - mean,
            "mean_upper": fit + mean,
        }
        if own_units and (inverse := self.inverse):
            table = {
                name: inverse.quantile(v)
                if name in ("lower", "upper")
                else inverse.mean(v, self.model.correction)
                for name, v in table.items()
            }
            table = {"prediction": table["prediction"], "median": inverse.quantile(fit)} | table
        return pl.DataFrame(
            [*(pl.Series(*column) for column in table.items()), rows.notes.series()]
        )
