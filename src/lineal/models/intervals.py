"""Intervals from a set of fits: each row's come from the fit of its own group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lineal.estimators.each.lines import errors_of_own
from lineal.fitted.scales import inverse_of
from lineal.inference.distributions import t_multipliers
from lineal.linalg.arrays import Floats, Ints, Mask, places_by_code
from lineal.models.models import Models
from lineal.prediction.new_rows import Encoder, NewRows
from lineal.prediction.predictor import Predictor, note_far_rows, relative_noise

LIMITS = ("lower", "upper", "mean_lower", "mean_upper")


@np.errstate(all="ignore")
def limits_of(
    models: Models, rows: NewRows, predicted: Floats, level: float, own_units: bool
) -> Floats:
    """Returns `LIMITS` as (rows, targets, limits), and adds to the rows' notes why any is NaN.

    `predicted` is (rows, targets). A row that has no prediction has no limits.
    """
    groups = np.zeros(len(predicted), np.intp)
    if models.groups:
        groups[:] = models.groups.find(rows.batch, models.design).clip(0)
    owners = groups[:, None] * models.width + np.arange(models.width)
    limits, wanted = np.full((*predicted.shape, len(LIMITS)), np.nan), ~np.isnan(predicted)
    packed = wanted & ~_needs_a_model(models, rows, owners)
    if models.fits.penalty:
        rows.notes.add(
            np.asarray(packed.any(axis=1)), "no prediction interval: no rows were held out"
        )
    elif packed.any():
        inverses = [inverse_of(models.target_of(target)) for target in range(models.width)]
        fitted = models.predictor(rows, False).values if own_units and any(inverses) else predicted
        noise = relative_noise(rows, models.weighted)
        for target, own in enumerate(owners.T):
            reach = _packed_reach(models, rows, own, packed[:, target], noise, level)
            found = fitted[:, target, None] + reach
            if own_units and (inverse := inverses[target]):
                found[:, :2] = inverse.quantile(found[:, :2])
                found[:, 2:] = inverse.mean(found[:, 2:], models.fits.correction[own, None])
            limits[:, target] = found
    for fit, own in _rows_by_fit(owners, wanted & ~packed):
        limits[own, fit % models.width] = _by_model(models, fit, rows, own, level, own_units)
    return limits


def _needs_a_model(models: Models, rows: NewRows, owners: Ints) -> Mask:
    """Marks what the packed arrays do not give: a whole fit, a filled value, or leverage 1."""
    needs: Mask = np.isin(owners, list(models.whole))
    for gaps in (*rows.imputed.values(), *(unseen.rows for unseen in rows.unseen)):
        needs[gaps] = True
    if (blind := models.fits.blind) is not None:
        needs |= np.asarray(blind.any(axis=(1, 2)))[owners]
    return needs


def _packed_reach(
    models: Models, rows: NewRows, owners: Ints, wanted: Mask, noise: Floats, level: float
) -> Floats:
    """Returns how far the `wanted` rows' limits lie from their fits, for all the fits at once."""
    fits, sigma = models.fits, models.sigma[owners]
    # The other rows may hold the average of a factor's levels, which is no column of the fits.
    some, errors = np.flatnonzero(wanted & ~np.isnan(sigma)), np.full(len(owners), np.nan)
    block = rows.block if len(some) == len(owners) else rows.block.take(some)
    errors[some] = errors_of_own(fits, models.design.columns, block, owners[some], sigma[some])
    no_errors = "no prediction interval: the fit has no estimate of its own errors"
    rows.notes.add(wanted & np.isnan(sigma), no_errors)
    count, df = fits.rows[owners], fits.df_resid[owners]
    note_far_rows(rows, errors / sigma, count, count - df, fits.weight[owners])
    single = np.hypot(errors, sigma * np.sqrt(noise))
    reach = np.column_stack([-single, single, -errors, errors])
    return np.asarray(reach * t_multipliers(level, df)[:, None])


def _by_model(
    models: Models, fit: int, rows: NewRows, own: Ints, level: float, own_units: bool
) -> Floats:
    model = models.fitted(fit)
    some = Encoder(replace(model.design, weights=None, counts=None))(rows.batch.take(own))
    if rows.block.weights is not None:
        some.block.weights = rows.block.weights[own]
    predictor = Predictor(model)
    table = predictor.intervals(some, level, own_units)
    if why := predictor.why_no_limits(level):
        some.notes.add(np.ones(len(own), bool), f"no prediction interval: {why}")
    for code in np.unique(some.notes.codes[some.notes.codes > 0]).tolist():
        noted = np.zeros(rows.batch.rows, bool)
        noted[own] = some.notes.codes == code
        rows.notes.add(noted, str(some.notes.texts[code]))
    return np.asarray(table.select(LIMITS).to_numpy())


def _rows_by_fit(owners: Ints, chosen: Mask) -> Iterator[tuple[int, Ints]]:
    rows, fits = chosen.nonzero()[0], owners[chosen]
    return ((int(fits[own[0]]), rows[own]) for own in places_by_code(fits))
