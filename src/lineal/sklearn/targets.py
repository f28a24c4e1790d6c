"""The targets of a 2-D y, from passes that they share."""

import copy
from collections.abc import Iterator

import numpy as np

from lineal.api.targets.fitting import SharedFits, TargetFits, array_fits, stacked_input
from lineal.errors import LinealError
from lineal.estimators.estimator import most_terms
from lineal.estimators.line import Line
from lineal.estimators.ols import OLS
from lineal.estimators.penalised.quadratic import FromSummary, Quadratic
from lineal.estimators.targets_pass import shared_sums
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.block import NotFinite
from lineal.model import Model
from lineal.sklearn.data import Data, warn_unless_routine
from lineal.sklearn.least_squares import Plain, from_model


def is_shared(data: Data) -> bool:
    """Whether there are several targets, and enough rows for products between the terms."""
    return len(data.targets) > 1 and data.spare_rows > 0 and data.X.shape[1] < most_terms()


def least_squares_fits(data: Data, positive: bool) -> tuple[list[Line], Plain, TargetFits]:
    """Returns each target's line, the first one's whole fit, and the fits that give the models."""
    fits = array_fits(data.X, data.y, data.job())
    warn_unless_routine(dict.fromkeys(note for note, _ in fits.notes()))
    lines, first = [], int(data.intercept)
    for place, (owner, row) in enumerate(fits.places):
        if isinstance(owner, SharedFits) and not (positive or owner.solutions.shared.aliases):
            coef = owner.solutions.coef[row]
            lines.append(Line(coef[first:], float(coef[0]) if first else 0.0))
        else:
            lines.append(from_model(_model(fits, place), positive).line)
    return lines, from_model(_model(fits, 0), positive), fits


def _model(fits: TargetFits, place: int) -> Model:
    if not isinstance(model := fits[place], Model):
        raise LinealError(model.reason)
    return model


class SharedLoss:
    """Every target's loss from one pass. `sound` marks those that need no pass of their own."""

    def __init__(self, data: Data) -> None:
        self._data, self.sound = data, np.zeros(len(data.targets), bool)
        if not is_shared(data):
            return
        dataset = stacked_input(data.X, data.y, data.job()).dataset(OLS())
        try:
            origin, self._centres, moments, sums = shared_sums(dataset)
        except NotFinite:
            return
        self._terms = terms = FromSummary(moments, origin, dataset.columns, False)
        with np.errstate(all="ignore"):
            products = sums.by_term(dataset.columns).T / terms.weight
            self._means = products[:, 0] * data.intercept
            self._variances = sums.squares / terms.weight - self._means**2
            self._cross = (products - np.outer(self._means, terms.mean[:-1])) * terms.scale
            noise = 16 * EPSILON * self._means**2 + (4 * EPSILON * self._centres) ** 2
            self.sound = np.isfinite(self._variances) & (self._variances > noise + 1e-280)

    def given(self, spectral: bool = False) -> Iterator[Quadratic | None]:
        """Yields each sound one's loss, and else None. If `spectral`, they share a spectrum."""
        if spectral and self.sound.any():
            _ = self._terms.spectrum
        for place, sound in enumerate(self.sound):
            if not sound:
                yield None
                continue
            loss = copy.copy(self._terms)
            loss.cross, loss.variance = self._cross[place], float(self._variances[place])
            loss.mean = np.append(loss.mean[:-1], self._means[place])
            loss.shift = np.append(loss.shift[:-1], self._centres[place])
            yield loss

    def ridge_lines(self, alphas: Floats) -> list[Line]:
        """Solves for every target at once, if all are `sound`. Each has its own alpha."""
        terms, first = self._terms, int(self._data.intercept)
        values, vectors = terms.spectrum
        coef = (self._cross @ vectors / (values + alphas[:, None])) @ vectors.T * terms.scale
        levels = self._centres + self._means - coef @ terms.mean[:-1]
        intercepts = (levels - coef @ terms.shift[:-1]) * first
        return list(map(Line, coef[:, first:], intercepts.tolist()))
