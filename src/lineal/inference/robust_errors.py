"""The kinds of robust standard errors that `fit` offers, and the notes that go with them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.errors import counted, listed
from lineal.inference.covariance import Covariance
from lineal.inference.sandwich import clustered, heteroskedastic
from lineal.inference.wald import are_zero
from lineal.linalg.solution import PROMISED_ERROR, Factorisation, correct_digits
from lineal.notes import Note
from lineal.place import describe_places

_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Heteroskedastic:
    kind: str  # "hc0" to "hc3"

    def __call__(self, dataset: Dataset, bread: Factorisation) -> tuple[Covariance, list[Note]]:
        covariance, places, lone_rows = heteroskedastic(dataset, bread, self.kind)
        design, name = dataset.layout.design, self.kind.upper()
        notes = list(_shared_notes(covariance, design))
        if not lone_rows:
            return covariance, notes
        where = describe_places(places)
        if lone_rows > len(places):
            where += f", and {lone_rows - len(places):,} more"
        errors = covariance.standard_errors(design.intercept)
        outcome = f"{name} errors are too small for the terms that depend on it"
        if (undefined := np.flatnonzero(np.isnan(errors) & ~np.isnan(bread.coef))).size:
            outcome = f"{name} is undefined for {listed(design.names[i] for i in undefined)}"
        text = (
            f"The fit passes through {counted(lone_rows, 'row')} of leverage 1 ({where}), whose "
            f"noise cannot be measured: {outcome}. Group rare levels, or drop such rows."
        )
        return covariance, [Note.warning("leverage-one", text), *notes]


@dataclass(frozen=True)
class Clustered:
    def __call__(self, dataset: Dataset, bread: Factorisation) -> tuple[Covariance, list[Note]]:
        design = dataset.layout.design
        covariance = clustered(dataset, bread, *design.clusters)
        return covariance, [*_cluster_notes(covariance, design), *_shared_notes(covariance, design)]


def _cluster_notes(covariance: Covariance, design: Design) -> Iterator[Note]:
    if covariance.clusters < _FEW_CLUSTERS:
        yield Note.warning(
            "few-clusters",
            f"With only {covariance.clusters} clusters, clustered errors tend to be too small. "
            f"They need about {_FEW_CLUSTERS} or more.",
        )
    coef = covariance.bread.coef
    if confined := [design.names[i] for i in covariance.confined if not np.isnan(coef[i])]:
        yield Note.warning(
            "confined",
            f"Do not trust the standard errors and p-values of {listed(confined)}: they rest on a "
            "level that occurs in only one cluster, and are far too small. Group rare levels.",
        )
    if withheld := set(covariance.withheld):
        nested = [name for name, span in design.spans.items() if withheld.intersection(span)]
        verb, their = ("are", "their") if nested[1:] else ("is", "its")
        intercept = ", and the intercept’s," if design.intercept else ""
        yield Note.remark(
            "nested",
            f"{listed(nested)} {verb} nested in the clusters: each level has only one, so {their} "
            f"standard errors{intercept} are far too small. They get no p-values or limits, and "
            "nor does the mean of a prediction.",
        )


def _shared_notes(covariance: Covariance, design: Design) -> Iterator[Note]:
    bread, first = covariance.bread, int(design.intercept)
    if covariance.error > PROMISED_ERROR:
        digits = correct_digits(covariance.error)
        yield Note.warning(
            "digits",
            "The noise differs so much between rows that the smallest robust errors are near "
            f"rounding: trust about {counted(digits, 'digit')} of them. Give weights, or fit the "
            "quiet rows apart.",
        )
    zeros = np.flatnonzero(covariance.standard_errors(design.intercept) == 0)
    if bread.residual_norm and zeros.size:
        yield Note.remark(
            "zero-errors",
            f"The robust errors of {listed(design.names[i] for i in zeros)} are too small to tell "
            "from rounding, and are given as 0, with no p-values.",
        )
    terms = range(first, len(bread.coef))
    if bread.rank > first and (why := are_zero(covariance, design.intercept, terms).note):
        yield Note.remark("no-f", f"F is undefined: {why}.")
