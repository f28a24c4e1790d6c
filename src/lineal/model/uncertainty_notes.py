"""Sentences on the limits of robust errors and of other noise models."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.errors import counted, listed
from lineal.solvers.least_squares import PROMISED_ERROR

if TYPE_CHECKING:
    from lineal.model.model import Model

_FEW_CLUSTERS = 30


def warnings_for(model: "Model", places: Sequence[str], lone_rows: int) -> Iterator[str]:
    covariance, names = model.covariance, model.design.names
    if lone_rows:
        where = listed(
            [*places, *[f"{lone_rows - len(places):,} more"] * (lone_rows > len(places))]
        )
        undefined = np.flatnonzero(np.isnan(model.se) & ~np.isnan(model.coef))
        outcome = f"{covariance.kind.upper()} errors are too small for the terms that depend on it"
        if undefined.size:
            outcome = (
                f"{covariance.kind.upper()} is undefined for {listed(names[i] for i in undefined)}"
            )
        yield (
            f"The fit passes through {counted(lone_rows, 'row')} of leverage 1 ({where}), whose "
            f"noise cannot be measured: {outcome}. Group rare levels, or drop such rows."
        )
    if covariance.error > PROMISED_ERROR:
        digits = max(0, math.floor(-math.log10(covariance.error)))
        yield (
            "The noise differs so much between rows that the smallest robust errors are near "
            f"rounding: trust about {counted(digits, 'digit')} of them. Give weights, or fit the "
            "quiet rows apart."
        )
    if 0 < covariance.clusters < _FEW_CLUSTERS:
        yield (
            f"With only {covariance.clusters} clusters, clustered errors tend to be too small. "
            f"They need about {_FEW_CLUSTERS} or more."
        )
    if confined := [names[i] for i in covariance.confined if not np.isnan(model.coef[i])]:
        yield (
            f"Do not trust the standard errors and p-values of {listed(confined)}: they rest on a "
            "level that occurs in only one cluster, and are far too small. Group rare levels."
        )
    if (noise := model.solution.noise) and not noise.settled:
        yield f"The {noise.name.title()} fit did not converge. Look for tied or extreme targets."
    elif noise and noise.name == "huber" and not noise.scale and model.solution.residual_norm:
        yield (
            "More than half of the rows are fitted exactly, so sigma is 0 and this Huber fit is "
            "a Laplace one. Look for tied targets or rare levels."
        )


def remarks_for(model: "Model") -> Iterator[str]:
    covariance = model.covariance
    if withheld := set(covariance.withheld):
        nested = [name for name, span in model.design.spans.items() if withheld.intersection(span)]
        verb, their = ("are", "their") if nested[1:] else ("is", "its")
        yield (
            f"{listed(nested)} {verb} nested in the clusters: each level has only one, so {their} "
            f"standard errors{', and the intercept’s,' * model.design.intercept} are far too "
            "small. They get no p-values or limits, and nor does the mean of a prediction."
        )
    if (noise := model.solution.noise) and not model.solution.training:
        if noise.unit_error is None:
            yield (
                f"Standard errors and limits are withheld: a {noise.name.title()} fit needs more "
                "residuals that are neither zero nor tied to estimate them."
            )
        yield (
            f"Under {noise.name.title()} noise, predictions are of the centre of the noise and not "
            "its mean, and limits for a new observation are withheld, since its shape is unknown."
            + " The likelihood is undefined."
            * (noise.name == "huber")
        )
    if covariance.kind != "classical" and model.sigma and (model.se == 0).any():
        yield (
            f"The robust errors of {listed(np.array(model.terms)[model.se == 0].tolist())} are too "
            "small to tell from rounding, and are given as 0, with no p-values."
        )
    if covariance.kind != "classical" and model.df_model and (note := model.f_test.note):
        yield f"F is undefined: {note}."
