"""Intervals from a set of fits: each row's come from the model of its own group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.models.models import Models
from lineal.prediction.new_rows import Encoder, NewRows
from lineal.prediction.predictor import Predictor

LIMITS = ("lower", "upper", "mean_lower", "mean_upper")


def limits_of(
    models: Models, rows: NewRows, predicted: Floats, level: float, own_units: bool
) -> Floats:
    """Returns `LIMITS` as (rows, targets, limits), and adds to the rows' notes why any is NaN.

    `predicted` is (rows, targets). A row that has no prediction has no limits.
    """
    limits = np.full((*predicted.shape, len(LIMITS)), np.nan)
    for fit, own in _rows_by_fit(models, rows, predicted):
        model = models.fitted(fit)
        design = replace(model.design, weights=None, counts=None)
        some = Encoder(design)(rows.batch.take(own))
        if rows.block.weights is not None:
            some.block.weights = rows.block.weights[own]
        predictor = Predictor(model)
        table = predictor.intervals(some, level, own_units)
        if why := predictor.why_no_limits(level):
            some.notes.add(np.ones(len(own), bool), f"no prediction interval: {why}")
        limits[own, fit % models.width] = table.select(LIMITS).to_numpy()
        for code in np.unique(some.notes.codes[some.notes.codes > 0]).tolist():
            noted = np.zeros(len(predicted), bool)
            noted[own] = some.notes.codes == code
            rows.notes.add(noted, str(some.notes.texts[code]))
    return limits


def _rows_by_fit(models: Models, rows: NewRows, predicted: Floats) -> Iterator[tuple[int, Ints]]:
    groups = np.zeros(len(predicted), np.intp)
    if models.groups:
        groups[:] = models.groups.find(rows.batch, models.design)
    order = np.argsort(groups, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        for target in range(models.width):
            if len(own := same[~np.isnan(predicted[same, target])]):
                yield int(groups[own[0]]) * models.width + target, own
