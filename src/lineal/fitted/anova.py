"""Tests of whole terms, of types I, II and III, and their sums of squares."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from lineal.design.design import Design
from lineal.errors import LinealError, quoted
from lineal.estimators.estimate import InstrumentTests
from lineal.fitted.statistics import Fitted
from lineal.fitted.sum_contrasts import SumContrasts
from lineal.inference.covariance import Covariance
from lineal.inference.estimable import identified_part
from lineal.inference.wald import FTest, are_zero, wald_test
from lineal.linalg.triangular import solve_upper
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl

_OLD_BASELINES = "the saved model depends on its baselines, so fit it again"


def is_least_squares(model: Fitted) -> Literal[True] | Unavailable:
    """Whether the fit is the target's projection on the terms, within any absorbed effects."""
    estimate = model.estimated
    if isinstance(estimate.instruments, InstrumentTests):
        return Unavailable(f"{estimate.method} does not minimise the residuals")
    return bool(model.solution.absorbed) or estimate.projection


def tests_of_terms(model: Fitted, kind: int) -> list[FTest]:
    """Returns a test for each term. Its note may also qualify an F that is defined."""
    if isinstance(kind, bool) or kind not in (1, 2, 3):
        given = f"the text {quoted(kind)}" if isinstance(kind, str) else quoted(kind)
        raise LinealError(f"type is {given}; give the number 1, 2 or 3.")
    if isinstance(covariance := model.covariance, Unavailable):
        return list(map(model.are_zero, model.design.spans.values()))
    return list(_KINDS[kind](covariance, model.design))


def anova_table(model: Fitted, kind: int) -> "pl.DataFrame":
    """Returns the table of `Model.term_tests`."""
    import polars as pl

    tests, lacking = tests_of_terms(model, kind), why_no_sums(model)
    sums = [math.nan] * len(tests) if lacking else _sums_of_squares(model, kind, tests)
    rows = [
        (name, test.df, sum_sq, test.f, test.p, test.note or lacking)
        for name, test, sum_sq in zip(model.design.spans, tests, sums, strict=True)
    ]
    schema = {"term": str, "df": int, "sum_sq": float, "f": float, "p": float, "note": str}
    return pl.DataFrame(rows, schema, orient="row")


def why_no_sums(model: Fitted) -> str | None:
    """Returns why the tests have no sums of squares, if they have none."""
    if isinstance(covariance := model.covariance, Unavailable):
        return covariance.reason
    if not is_least_squares(model):
        return f"{model.estimated.method} gives Wald tests, which have no sums of squares"
    if covariance.kind != "classical":
        return f"{covariance.description} give Wald tests, which have no sums of squares"
    return None


def _sums_of_squares(model: Fitted, kind: int, tests: list[FTest]) -> list[float]:
    covariance, unit = model.covariance, model.sigma
    assert covariance
    if not unit > 0:  # an exact fit has no F, and still has sums of squares
        unit = 1.0
        tests = list(_KINDS[kind](replace(covariance, root=unit), model.design))
    return [test.f * test.df * unit * unit if test.df else 0.0 for test in tests]


def _sequential(covariance: Covariance, design: Design) -> Iterator[FTest]:
    solution, spans, root = covariance.bread, design.spans.values(), covariance.root
    if solution.aliases or not isinstance(root, float) or not root > 0:
        for span in spans:
            yield are_zero(covariance, design.intercept, span, range(span.stop, len(solution.coef)))
        return
    # The whitener is triangular, so each whitened effect is what a column adds to the earlier ones.
    effects = solve_upper(solution.whitener.T, solution.coef) / root
    for span in spans:
        if len(own := effects[span.start : span.stop]):
            yield FTest(float(own @ own) / len(own), len(own), covariance.df)
        else:
            yield are_zero(covariance, design.intercept, span)


def _hierarchical(covariance: Covariance, design: Design) -> Iterator[FTest]:
    terms = list(zip(map(set, design.terms), design.spans.values(), strict=True))
    interactions = [(term, span) for term, span in terms if len(term) > 1]
    for term, span in terms:
        containing = [i for other, columns in interactions if term < other for i in columns]
        yield are_zero(covariance, design.intercept, span, containing)


def _marginal(covariance: Covariance, design: Design) -> Iterator[FTest]:
    contrasts = SumContrasts(design)
    usable = contrasts.apply
    for index, span in enumerate(design.spans.values()):
        if not usable:
            yield FTest(math.nan, len(span), covariance.df, _OLD_BASELINES)
            continue
        rows = contrasts.hypothesis(index)
        if not len(rows):
            yield FTest(math.nan, 0, covariance.df, "it adds nothing to the other terms")
        elif len(rows) == len(span) and not np.delete(rows, span, axis=1).any():
            yield are_zero(covariance, design.intercept, span)
        else:
            part = identified_part(covariance.bread, rows)
            test = wald_test(covariance, design.intercept, part)
            if len(part) < len(rows) and not (len(part) and test.note):
                left = f"{len(part):,} of its {len(rows):,} contrasts"
                test = test._replace(note=f"empty cells or aliased terms leave {left} to test")
            yield test


_KINDS = {1: _sequential, 2: _hierarchical, 3: _marginal}
