"""Predictions and their intervals, a block at a time."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.errors import counted, warn
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.inference.distributions import t_multiplier
from lineal.inference.intervals import NormalNoise, ScaledErrors
from lineal.linalg.arrays import Floats, Mask
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.row_products import fitted_values, whitened_lengths
from lineal.linalg.solution import Factorisation
from lineal.notes import Unavailable
from lineal.prediction.extrapolation import Extrapolation
from lineal.prediction.new_rows import NewRows, RowNotes
from lineal.prediction.relations import Relations
from lineal.prediction.spread import Sigmas
from lineal.prediction.unknowns import Unknowns

if TYPE_CHECKING:
    import polars as pl


_HARMLESS_CANCELLATION = 1e3
_FAR = 100  # times a typical training row's distance from the centre


class Shortfall(NamedTuple):
    """The rows that `predict` must warn of, each kind with the note of its first row."""

    refused: tuple[int, str | None]
    averaged: int
    doubtful: tuple[int, str | None]

    @staticmethod
    def of(rows: NewRows) -> "Shortfall":
        def counted_with_note(marked: Mask | None) -> tuple[int, str | None]:
            if marked is None:
                return 0, None
            return int(marked.sum()), rows.reason(marked)

        averaged = int(np.count_nonzero(rows.averaged))
        return Shortfall(
            counted_with_note(rows.refused), averaged, counted_with_note(rows.doubtful)
        )


def warn_of(shortfalls: Sequence[Shortfall], has_intervals: bool = True) -> None:
    """Warns once for all the batches, and refers to intervals() if the model has that."""

    def more(what: str) -> str:
        return f" intervals() gives {what} for each." if has_intervals else ""

    if found := [each.refused for each in shortfalls if each.refused[0]]:
        warn(
            f"{counted(sum(count for count, _ in found), 'row')} could not be predicted, and "
            f"got NaN (the first: {found[0][1]}).{more('the reason')}"
        )
    elif averaged := sum(each.averaged for each in shortfalls):
        warn(f"{counted(averaged, 'row')} with an unseen level took the average of the levels.")
    if found := [each.doubtful for each in shortfalls if each.doubtful[0]]:
        warn(
            f"Check the values and units in {counted(sum(count for count, _ in found), 'row')} "
            f"(the first: {found[0][1]}).{more('a note')}"
        )


def withheld_limits(model: Fitted) -> str | None:
    """Returns why no row has limits, even for its expected value, if effects are the cause."""
    rule = model.estimated.intervals
    return rule.reason if model.design.absorbed and isinstance(rule, Unavailable) else None


def note_far_rows(rows: NewRows, spread: Floats, count: Any, rank: Any, weight: Any) -> None:
    """Notes the rows far from those of their fit. `spread` is a row's error over sigma."""
    # A leverage above 1 is beyond every training row, and this one far beyond a typical one.
    edge = np.sqrt(np.maximum(count, _FAR**2 * rank) / weight)
    if (far := spread > edge).any():
        rows.notes.add(far, "far outside the training rows: check its values and their units")


def relative_noise(rows: NewRows, weighted: bool) -> Floats:
    """Returns each row's variance, relative to one of weight 1, and notes where it is unknown."""
    if not weighted:
        return np.broadcast_to(1.0, len(rows.block))
    weights = rows.block.weights
    noise = np.full(len(rows.block), np.nan) if weights is None else 1 / weights
    rows.notes.extend(np.isnan(noise) & rows.predicted, "no prediction interval without its weight")
    return noise


class Predictor:
    """Predicts encoded rows by one model."""

    def __init__(self, model: Fitted) -> None:
        self.model, self.solution, self.columns = model, model.solution, model.design.columns
        self.inverse = inverse_of(model.design.target)
        self._extrapolation = model.ranges is not None and Extrapolation(model.design, model.ranges)
        # Within absorbed effects a relation holds only up to them, so the encoder tests it.
        plain = not model.design.absorbed
        self._relations = Relations(model) if self.solution.aliases and plain else None
        self.sigmas = Sigmas(spread) if (spread := model.estimated.spread) else None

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

    def _whitening(self, factorisation: Factorisation) -> LinearMap:
        matrix, shift = factorisation.whitener.T.copy(), factorisation.shift
        if (np.abs(shift) @ np.abs(matrix)).max() > _HARMLESS_CANCELLATION * matrix[0, 0]:
            return LinearMap(self.columns, matrix, shift)
        matrix[0] -= shift @ matrix
        return LinearMap(self.columns, matrix, None)

    @cached_property
    def _for_leverage(self) -> LinearMap | None:
        return self._whitening(found) if (found := self.model.estimated.leverage) else None

    @cached_property
    def _for_errors(self) -> LinearMap:
        covariance = self.model.estimated.covariance
        assert covariance
        return self._whitening(covariance.bread)

    @np.errstate(all="ignore")
    def fitted(self, rows: NewRows) -> Floats:
        """Returns the fit on the formula's scale; NaN, with a note in `rows`, if there is none."""
        block = rows.block
        fit = fitted_values(self._fit, block)
        if block.offset is not None:
            fit += block.offset
        if not np.isfinite(fit.sum()):
            rows.refuse(~np.isfinite(fit), "missing, infinite or too large value")
        if self._relations:
            outside = ~self._relations.kept(block)
            if self._relations.binding:
                rows.refuse(
                    outside, "outside what the fit identifies: it differs in an aliased term"
                )
            else:
                rows.notes.add(outside, "predicted as if an aliased term had no effect")
        if rows.refused is not None:
            fit[rows.refused] = np.nan
        return fit

    @np.errstate(all="ignore")
    def predict(self, rows: NewRows, own_units: bool) -> tuple[Floats, Shortfall]:
        return self.on_both_scales(rows, own_units)[1], Shortfall.of(rows)

    @np.errstate(all="ignore")
    def on_both_scales(self, rows: NewRows, own_units: bool = True) -> tuple[Floats, Floats]:
        """Returns the fit and the prediction, and marks the doubtful rows."""
        fit = self.fitted(rows)
        values = self._in_own_units(fit, rows) if own_units else fit
        if self._extrapolation:
            self._extrapolation.mark(rows)
        return fit, values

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
        if self._for_leverage is None:
            return np.full(len(block), np.nan)
        return whitened_lengths(self._for_leverage, block)

    def _errors_of_the_fit(self, rows: NewRows) -> tuple[Floats, Floats]:
        """Each row's standard error, and the same over sigma, which keeps its square in range."""
        model, covariance, block = self.model, self.model.estimated.covariance, rows.block
        if not covariance or np.isnan(covariance.root).any():
            return np.full(len(block), np.nan), np.full(len(block), np.nan)
        if covariance.withheld:
            errors, spread = np.full(len(block), np.nan), whitened_lengths(self._for_errors, block)
        elif isinstance(covariance.root, float):
            spread = whitened_lengths(self._for_errors, block)
            errors = spread * covariance.root
        else:
            tiles = block.tiles(self.columns.size)
            errors = np.concatenate([covariance.errors(self._for_errors(t)) for t in tiles])
            spread = errors / (model.sigma or 1.0)
            if covariance.blind.size:
                rows.notes.add(np.isnan(errors), "no interval: it depends on a row of leverage 1")
        note_far_rows(rows, spread, model.n, model.rank, self.solution.weight)
        return errors, spread

    @cached_property
    def _unknowns(self) -> Unknowns:
        return Unknowns(self.model)

    def _reach(self, rows: NewRows, fit: Floats, level: float) -> tuple[Floats, Floats]:
        """How far the limits lie from each row's expected value, and from a new observation."""
        if reason := withheld_limits(self.model):
            rows.notes.extend(rows.predicted, reason)
            return (none := np.full(len(rows.block), np.nan)), none
        errors, spread = self._errors_of_the_fit(rows)
        errors *= (multiplier := t_multiplier(level, self.model.df_tests))
        if not (rule := self.model.estimated.intervals):
            return errors, np.broadcast_to(np.nan, len(errors))
        noise = relative_noise(rows, self.model.weighted)
        if isinstance(rule, ScaledErrors):
            return errors, self._scaled_reach(rule, rows, fit, level, noise)
        return errors, rule.reach(level, multiplier, spread, noise)

    def _scaled_reach(
        self, rule: ScaledErrors, rows: NewRows, fit: Floats, level: float, noise: Floats
    ) -> Floats:
        """The fit's own error near a row is taken to be in proportion to that row's sigma."""
        assert self.sigmas
        errors = self.unit_errors(rows.block) if self._for_leverage else np.zeros(len(fit))
        return rule.reach(level, math.nan, errors, noise) * self.sigmas(rows, fit)

    def why_no_limits(self, level: float) -> str | None:
        """Returns a clause if no new observation has limits at this level."""
        rule, covariance = self.model.estimated.intervals, self.model.estimated.covariance
        if isinstance(rule, Unavailable):
            return rule.reason
        if not isinstance(rule, NormalNoise):
            return (text := rule.shortcoming(level)) and text.removesuffix(".")
        if not covariance or np.isnan(covariance.root).any() or math.isnan(rule.sigma):
            return "the fit has no estimate of its own errors"
        return None

    @np.errstate(all="ignore")
    def covers(
        self, rows: NewRows, fit: Floats, distances: Floats, level: float, noise: Floats | None
    ) -> tuple[Mask, Mask | None]:
        """Returns the rows whose intervals reach so far from the fit, and any that have none."""
        if not (rows.unseen or rows.imputed):
            return self._covers(rows, fit, distances, level, noise)
        unknown = self._unknowns.reach(rows, level)
        left = np.sqrt(np.maximum((distances - unknown) * (distances + unknown), 0))
        left = np.where(unknown == 0, distances, left)
        within, none = self._covers(rows, fit, left, level, noise)
        return within, np.isnan(unknown) | (False if none is None else none)

    def _covers(
        self, rows: NewRows, fit: Floats, distances: Floats, level: float, noise: Floats | None
    ) -> tuple[Mask, Mask | None]:
        """The noise alone gives limits that most rows are within, so few need the fit's error."""
        rule, covariance = self.model.estimated.intervals, self.model.estimated.covariance
        assert rule
        multiplier = t_multiplier(level, self.model.df_tests)
        variances = np.ones(1) if noise is None else noise
        if isinstance(rule, ScaledErrors):
            reach = self._scaled_reach(rule, rows, fit, level, variances)
            return distances <= reach, np.isnan(reach)
        within = distances <= rule.reach(level, multiplier, np.zeros(len(variances)), variances)
        if not isinstance(rule, NormalNoise):
            return within, None
        assert covariance
        # Any row may depend on a training row of leverage 1, and then it has no limits.
        rest = np.arange(len(within)) if covariance.blind.size else np.flatnonzero(~within)
        if rows.refused is not None:
            rest = rest[~rows.refused[rest]]
        if not len(rest):
            return within, None
        few = NewRows(rows.block.take(rest), rows.batch, RowNotes(len(rest)))
        spread = self._errors_of_the_fit(few)[1]
        reach = rule.reach(level, multiplier, spread, variances if noise is None else noise[rest])
        within[rest] = distances[rest] <= reach
        if not (gaps := np.isnan(reach)).any():
            return within, None
        unknown = np.zeros(len(within), bool)
        unknown[rest] = gaps
        return within, unknown

    @np.errstate(all="ignore")
    def intervals(self, rows: NewRows, level: float, own_units: bool) -> "pl.DataFrame":
        import polars as pl

        fit = self.fitted(rows)
        if own_units and self.inverse:
            fit[np.isnan(self._in_own_units(fit, rows))] = np.nan
        if self._extrapolation:
            self._extrapolation.mark(rows)
        mean, single = self._reach(rows, fit, level)
        if (rows.unseen or rows.imputed) and not withheld_limits(self.model):
            unknown = self._unknowns.reach(rows, level)
            mean, single = np.hypot(mean, unknown), np.hypot(single, unknown)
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
            if self.model.quantile in (None, 0.5):
                table = {"prediction": table["prediction"], "median": inverse.quantile(fit)} | table
        return pl.DataFrame(
            [*(pl.Series(*column) for column in table.items()), rows.notes.series()]
        )
