"""The kinds of robust standard errors that `fit` offers, and the notes that go with them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.errors import counted, listed, option, quoted
from lineal.inference.clusters import clustered
from lineal.inference.covariance import SERIAL, Covariance
from lineal.inference.given_terms import with_nested_terms
from lineal.inference.sandwich import MOST_NAMED, heteroskedastic
from lineal.inference.serial import Serial, driscoll_kraay, newey_west
from lineal.inference.wald import are_zero
from lineal.linalg.solution import PROMISED_ERROR, Factorisation, correct_digits
from lineal.notes import Note
from lineal.place import Place, describe_places

_FEW_CLUSTERS = 30
_FEW_PERIODS = 20


@dataclass(frozen=True)
class Heteroskedastic:
    """HC0 to HC3 errors, with their notes."""

    kind: str  # "hc0" to "hc3"

    def __call__(
        self, dataset: Dataset, bread: Factorisation, given: Dataset | None = None
    ) -> tuple[Covariance, list[Note]]:
        covariance, places, lone_rows = heteroskedastic(dataset, bread, self.kind)
        design, name = dataset.layout.design, self.kind.upper()
        notes = list(_shared_notes(covariance, design))
        if not lone_rows:
            return covariance, notes
        errors = covariance.standard_errors(design.intercept)
        outcome = f"{name} errors are too small for the terms that depend on it"
        if (undefined := np.flatnonzero(np.isnan(errors) & ~np.isnan(bread.coef))).size:
            outcome = f"{name} is undefined for {listed(design.names[i] for i in undefined)}"
        return covariance, [_lone_rows(places, lone_rows, outcome), *notes]


@dataclass(frozen=True)
class Clustered:
    """Clustered errors, with their notes."""

    named: bool = True  # whether the clusters came as columns, and not as an array

    def __call__(
        self, dataset: Dataset, bread: Factorisation, given: Dataset | None = None
    ) -> tuple[Covariance, list[Note]]:
        design = dataset.layout.design
        covariance, repaired = clustered(dataset, bread, self.named)
        if given:
            covariance = with_nested_terms(covariance, design.names, given, design.clusters)
        notes = [
            *_cluster_notes(covariance, repaired),
            *_nesting_notes(covariance, design, "cluster"),
        ]
        return covariance, [*notes, *_shared_notes(covariance, design)]


@dataclass(frozen=True)
class Autocorrelated:
    """Newey-West or Driscoll-Kraay errors, with their notes."""

    kind: str  # "hac" or "driscoll-kraay"
    lags: int | None

    def __call__(
        self, dataset: Dataset, bread: Factorisation, given: Dataset | None = None
    ) -> tuple[Covariance, list[Note]]:
        found = (newey_west if self.kind == "hac" else driscoll_kraay)(dataset, bread, self.lags)
        design, covariance = dataset.layout.design, found.covariance
        if given and design.time and self.kind == "driscoll-kraay":
            covariance = with_nested_terms(covariance, design.names, given, [design.time])
        notes = [*_serial_notes(found, design), *_nesting_notes(covariance, design, "period")]
        return covariance, [*notes, *_shared_notes(covariance, design)]


def _lone_rows(places: list[Place], count: int, outcome: str) -> Note:
    more = f", and {count - len(places):,} more" if count > len(places) else ""
    return Note.warning(
        "leverage-one",
        f"The fit passes through {counted(count, 'row')} of leverage 1 "
        f"({describe_places(places)}{more}), whose noise cannot be measured: {outcome}. "
        "Group rare levels, or drop such rows.",
    )


def _serial_notes(found: Serial, design: Design) -> Iterator[Note]:
    covariance, name = found.covariance, SERIAL[found.covariance.kind]
    if found.lone:
        outcome = f"{name} errors are too small for the terms that depend on it"
        yield _lone_rows([place() for place in found.lone[:MOST_NAMED]], len(found.lone), outcome)
    if found.apart:
        yield Note.warning(
            "no-neighbours",
            f"No two times of a series in {quoted(design.time)} are within {covariance.lags:,} of "
            "each other, so these errors allow for no correlation over time. Whole numbers count "
            f"as periods: give {option('lags')} in their unit, or number the periods 1, 2, 3.",
        )
    if covariance.kind == "driscoll-kraay" and covariance.df + 1 < _FEW_PERIODS:
        yield Note.warning(
            "few-periods",
            f"With only {covariance.df + 1} periods, Driscoll-Kraay errors tend to be too small. "
            f"They need about {_FEW_PERIODS} or more. With many series, use {option('cluster')}.",
        )


def _cluster_notes(covariance: Covariance, repaired: bool) -> Iterator[Note]:
    if covariance.clusters < _FEW_CLUSTERS:
        of = ""
        if len(covariance.ways) > 1:
            of = f" of {quoted(min(covariance.ways, key=lambda way: way[1])[0])}"
        yield Note.warning(
            "few-clusters",
            f"With only {covariance.clusters} clusters{of}, clustered errors tend to be too small. "
            f"They need about {_FEW_CLUSTERS} or more.",
        )
    if repaired:
        yield Note.warning(
            "repaired",
            "Clustering in several ways gave a covariance that is not positive semi-definite, so "
            "its negative eigenvalues were set to 0. That comes of few clusters, or of dummies "
            "for them. Compare with the errors clustered in each way alone.",
        )


def _nesting_notes(covariance: Covariance, design: Design, group: str) -> Iterator[Note]:
    coef = covariance.bread.coef
    if confined := [design.names[i] for i in covariance.confined if not np.isnan(coef[i])]:
        yield Note.warning(
            "confined",
            f"Do not trust the standard errors and p-values of {listed(confined)}: they rest on a "
            f"level that occurs in only one {group}, and are far too small. Group rare levels.",
        )
    if withheld := set(covariance.withheld):
        nested = [name for name, span in design.spans.items() if withheld.intersection(span)]
        verb, their = ("are", "their") if nested[1:] else ("is", "its")
        intercept = ", and the intercept’s," if design.intercept else ""
        yield Note.remark(
            "nested",
            f"{listed(nested)} {verb} nested in the {group}s: each level has only one, so {their} "
            f"standard errors{intercept} are far too small. They get no p-values or intervals, and "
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
