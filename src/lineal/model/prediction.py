"""Predictions and their intervals, a block at a time."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lineal.blocks import Block, LinearMap
from lineal.design.new_rows import NewRows
from lineal.inference.gaussian import t_multiplier
from lineal.model.scales import inverse_of
from lineal.moments.lengths import whitened_lengths
from lineal.numerics.arrays import Floats, is_sparse

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.model import Model

_HARMLESS_CANCELLATION = 1e3
RELATION_TOLERANCE = 1e-9


class Predictor:
    def __init__(self, model: "Model") -> None:
        self.model, self.solution, self.columns = model, model.solution, model.design.columns
        self.inverse = inverse_of(model.design.target)
        # Only Gaussian noise says how far the mean lies from the median.
        self.half_variance = model.loss if model.noise == "gaussian" else 0.0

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

    @cached_property
    def _relations(self) -> tuple[LinearMap, LinearMap, Floats]:
        relations = np.array([alias.relation for alias in self.solution.aliases]).T
        slack = np.array([alias.slack for alias in self.solution.aliases])
        gaps = LinearMap(self.columns, relations, self.solution.shift)
        return gaps, LinearMap(self.columns, np.abs(relations), None), slack

    def _unidentified(self, block: Block) -> Floats:
        """Positive where a row breaks a relation that all the training rows kept."""
        gaps, sizes, slack = self._relations
        shifted = np.abs(block.numbers - self.solution.shift[self.columns.dense])
        size = Block(
            shifted, block.target, None, block.groups, block.codes, (), np.abs(block.slopes)
        )
        excess: Floats = np.abs(gaps(block)) - slack - RELATION_TOLERANCE * sizes(size)
        return excess.max(axis=1)  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def fitted(self, rows: NewRows) -> Floats:
        """On the formula's scale; NaN, with a note in `rows`, where there is no answer."""
        block = rows.block
        direct = self._fit.shift is None and (
            block.numbers.dtype == np.float64 or is_sparse(block.numbers)
        )
        fit = self._fit(block) if direct else self._fit.in_tiles(block)
        if not np.isfinite(fit.sum()):
            rows.refuse(~np.isfinite(fit), "missing, infinite or too large value")
        if self.solution.aliases:
            tiles = block.tiles(self.columns.size)
            outside = np.concatenate([self._unidentified(tile) for tile in tiles]) > 0
            if getattr(self.model.design, "fills", None) is None:
                rows.refuse(
                    outside, "outside what the fit identifies: it differs in an aliased term"
                )
            else:  # columns that were always missing together need not be so in new rows
                rows.notes.add(outside, "priced as if an aliased term had no effect")
        if rows.unpriced is not None:
            fit[rows.unpriced] = np.nan
        return fit

    @np.errstate(all="ignore")
    def predict(self, rows: NewRows) -> Floats:
        return self._in_own_units(self.fitted(rows), rows)

    def _in_own_units(self, fit: Floats, rows: NewRows) -> Floats:
        if not self.inverse:
            return fit
        mean: Floats = self.inverse.mean(fit, self.half_variance)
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
        everyone, unknown = (np.broadcast_to(value, len(block)) for value in (True, np.nan))
        if self.solution.training:
            rows.notes.add(everyone, "no limits: the model was fitted by SGD")
            return unknown, unknown
        if np.isnan(covariance.root).any():
            rows.notes.add(
                everyone,
                "no limits: the fit has "
                + (
                    "no residual degrees of freedom" if not model.df_resid else "no standard errors"
                ),
            )
            return unknown, unknown
        multiplier = t_multiplier(level, covariance.df)
        # `spread` is the fit's standard error in units of sigma, which keeps its square in range.
        if covariance.withheld:
            rows.notes.add(everyone, "no limits for the mean: a factor is nested in the clusters")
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
        if model.noise != "gaussian":
            rows.notes.add(
                everyone, f"no limits for a new observation under {model.noise.title()} noise"
            )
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
        known, everyone = rank <= len(errors), np.ones(len(noise), bool)
        note = "for the mean of a penalised fit" if known else "from so few held-out errors"
        rows.notes.add(everyone, f"no limits {note}")
        return np.full(len(noise), np.nan), np.sqrt(noise) * (
            errors[max(rank, 1) - 1] if known else np.nan
        )

    @np.errstate(all="ignore")
    def intervals(self, rows: NewRows, level: float, own_units: bool) -> "pl.DataFrame":
        import polars as pl

        fit = self.fitted(rows)
        if own_units and self.inverse:
            fit[np.isnan(self._in_own_units(fit, rows))] = np.nan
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
                else inverse.mean(v, self.half_variance)
                for name, v in table.items()
            }
            table = {"prediction": table["prediction"], "median": inverse.quantile(fit)} | table
        return pl.DataFrame(
            [*(pl.Series(*column) for column in table.items()), rows.notes.series()]
        )
