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
from lineal.model.relations import Relations
from lineal.model.scales import half_variance, inverse_of
from lineal.moments.lengths import whitened_lengths
from lineal.numerics.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.model import Model

_HARMLESS_CANCELLATION = 1e3
_FAR = 100  # times a typical training row's distance from the centre


class Shortfall(NamedTuple):
    """The rows that `predict` must warn of."""

    unpriced: int = 0
    averaged: int = 0
    reason: str | None = None  # of the first unpriced row

    @staticmethod
    def of(rows: NewRows) -> "Shortfall":
        averaged = int(np.count_nonzero(rows.averaged))
        if rows.unpriced is None:
            return Shortfall(0, averaged)
        reason = rows.notes.texts[rows.notes.codes[rows.unpriced.argmax()]]
        return Shortfall(int(rows.unpriced.sum()), averaged, reason)


def warn_of(shortfalls: Sequence[Shortfall]) -> None:
    if unpriced := sum(each.unpriced for each in shortfalls):
        reason = next(each.reason for each in shortfalls if each.unpriced)
        warn(
            f"{counted(unpriced, 'row')} could not be priced, and got NaN "
            f"(the first: {reason}). intervals() gives the reason for each."
        )
    elif averaged := sum(each.averaged for each in shortfalls):
        warn(f"Priced {counted(averaged, 'row')} with an unseen level at the levels' average.")


class Predictor:
    def __init__(self, model: "Model") -> None:
        self.model, self.solution, self.columns = model, model.solution, model.design.columns
        self.inverse = inverse_of(model.design.target)
        self.half_variance = half_variance(model.noise, model.loss)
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
    def predict(self, rows: NewRows) -> tuple[Floats, Shortfall]:
        return self._in_own_units(self.fitted(rows), rows), Shortfall.of(rows)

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
        # A leverage above 1 is beyond every training row, and this one far beyond a typical one.
        edge = math.sqrt(max(model.n, _FAR**2 * model.rank) / self.solution.weight)
        if (far := spread > edge).any():
            rows.notes.add(far, "far outside the training rows: check its values and their units")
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
