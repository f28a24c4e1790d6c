"""F tests of linear hypotheses about the coefficients."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lineal.inference.covariance import NEGLIGIBLE, Covariance, whitened
from lineal.inference.distributions import f_p_value
from lineal.inference.estimable import zero_hypothesis
from lineal.linalg.arrays import Array, Floats, Ints, row_norms
from lineal.linalg.sketches import MANY_TERMS, probes
from lineal.linalg.solution import Factorisation, Solution
from lineal.linalg.triangular import solve_lower, solve_upper, triangle

_WELL_CONDITIONED = 1e-2  # of a matrix whose square still gives 12 digits


class FTest(NamedTuple):
    """An F test, as `model.test` and `lineal.compare` return it.

    Attributes:
        f: The F statistic.
        df: The degrees of freedom of its numerator.
        df_resid: The degrees of freedom of its denominator.
        note: Why `f` and `p` are NaN, if the test is undefined.
    """

    f: float
    df: int
    df_resid: int
    note: str | None = None

    @property
    def p(self) -> float:
        """The p-value."""
        return f_p_value(self.f, self.df, self.df_resid)

    def __repr__(self) -> str:
        if self.note:
            return f"F is undefined: {self.note}"
        df = f"{self.df:,} and {self.df_resid:,} degrees of freedom"
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.3g}"
        return f"F = {self.f:.4g} on {df}, {p}"


def are_zero(
    covariance: Covariance, intercept: bool, terms: Sequence[int], without: Sequence[int] = ()
) -> FTest:
    """Tests that some terms are 0, in the model that does without some others."""
    size, aliased = len(covariance.bread.coef), {alias.term for alias in covariance.bread.aliases}
    first = size - len(terms)
    last = not without and first >= intercept and list(terms) == list(range(first, size))
    if last and aliased < set(terms):
        if (key := ("last terms", first)) not in covariance.known:
            with covariance.as_in_the_fit():
                kept = np.setdiff1d(terms, list(aliased))
                covariance.known[key] = _last_are_zero(covariance, kept)
        return covariance.known[key]  # type: ignore[no-any-return]
    combinations, given = zero_hypothesis(covariance.bread, intercept, terms, without)
    if terms and len(combinations) == given:
        return FTest(math.nan, 0, covariance.df, "it adds nothing to the other terms")
    return wald_test(covariance, intercept, combinations, 0.0, given)


def _last_are_zero(covariance: Covariance, terms: Ints) -> FTest:
    """Tests that the last terms are 0, without a factorisation.

    The whitener is triangular, so the last terms are 0 if the last whitened effects are.
    """
    solution, df = covariance.bread, len(terms)
    if why := _objection(covariance, bool(np.isin(covariance.withheld, terms).any())):
        return FTest(math.nan, df, covariance.df, why)
    rows: Any = terms if solution.aliases else slice(terms[0], None)
    gaps = solve_upper(solution.whitener.T[rows][:, rows], solution.coef[rows])
    return _test(covariance, lambda matrix: matrix[rows], gaps, 0)


def wald_test(
    covariance: Covariance,
    intercept: bool,
    combinations: Floats,
    values: Floats | float = 0.0,
    ignoring: int = 0,
) -> FTest:
    """Tests combinations @ coef = values, given that the first `ignoring` hold.

    The others are made uncorrelated with those, under the covariance that the test uses.
    """
    solution, df = covariance.bread, len(combinations) - ignoring
    why = _objection(covariance, bool(combinations[:, covariance.withheld].any()))
    if why or not df:
        return FTest(math.nan, df, covariance.df, why if df else "there is no coefficient to test")
    basis, upper = np.linalg.qr(whitened_rows(solution, intercept, combinations).T)
    gaps = solve_lower(upper.T, combined(solution, intercept, combinations) - values)
    return _test(covariance, lambda matrix: basis.T @ matrix, gaps, ignoring)


def combined(solution: Solution, intercept: bool, combinations: Floats) -> Floats:
    """Takes each combination about 0 or about the data's centre, whichever cancels less."""
    coef = np.nan_to_num(solution.coef)
    if not intercept or not combinations[:, 0].any():
        return combinations @ coef
    shifted = combinations - combinations[:, :1] * solution.shift
    centred = np.append(solution.level, coef[1:])
    nearer = np.abs(shifted) @ np.abs(centred) < np.abs(combinations) @ np.abs(coef)
    return np.where(nearer, shifted @ centred, combinations @ coef)


def whitened_rows(solution: Factorisation, intercept: bool, combinations: Floats) -> Floats:
    """Whitens each combination about 0 or about the data's centre, whichever cancels less."""
    readers = whitened(solution, intercept)
    rows = combinations @ readers
    if intercept and len(some := np.flatnonzero(combinations[:, 0])):
        given, centred = combinations[some], solution.whitener.T
        shifted = given - given[:, :1] * solution.shift
        here, there = (np.abs(each).max(axis=1) for each in (readers, centred))
        nearer = np.abs(shifted) @ there < np.abs(given) @ here
        rows[some[nearer]] = shifted[nearer] @ centred
    return rows


def why_withheld(covariance: Covariance) -> str:
    groups = "clusters" if covariance.clusters else "periods"
    return f"it involves a factor that is nested in the {groups}"


def _objection(covariance: Covariance, withheld: bool) -> str | None:
    if withheld:
        return why_withheld(covariance)
    return None if covariance.largest > 0 else "the standard errors are 0 or undefined"


def _test(
    covariance: Covariance, in_basis: Callable[[Floats], Floats], gaps: Floats, ignoring: int
) -> FTest:
    """Tests that some gaps are 0.

    `gaps` are in an orthonormal basis, to which `in_basis` takes whitened columns.
    """
    df, blind = len(gaps) - ignoring, covariance.blind
    if isinstance(covariance.root, float):
        return FTest(_mean_square(gaps[ignoring:] / covariance.root), df, covariance.df)
    if blind.size and row_norms(in_basis(blind.T)).max() > NEGLIGIBLE:
        return FTest(math.nan, df, covariance.df, "it depends on a row of leverage 1")
    if (upper := _factor(in_basis(covariance.columns), covariance.largest)) is None:
        few = ", with so few clusters" if 0 < covariance.clusters <= len(gaps) else ""
        return FTest(math.nan, df, covariance.df, f"the covariance is singular{few}")
    spread = solve_lower(upper.T, gaps / covariance.largest)
    return FTest(_mean_square(spread[ignoring:]), df, covariance.df)


def _factor(root: Floats, unit: float) -> Floats | None:
    """A triangular R with RᵀR = root·rootᵀ, in this unit. None if it is singular."""
    if root.shape[1] < len(root):
        return None
    root = root / unit
    if len(root) >= MANY_TERMS:
        with suppress(np.linalg.LinAlgError):
            products = root @ root.T
            upper = np.asarray(np.linalg.cholesky(products.T).T, np.float64)
            if _least_singular_value(upper) > _WELL_CONDITIONED * math.sqrt(
                products.diagonal().max()
            ):
                return upper
    upper = triangle(root.T)
    return upper if _least_singular_value(upper) > 10 * NEGLIGIBLE else None


def _least_singular_value(upper: Floats) -> float:
    """The least singular value. Of a large matrix, it is estimated by inverse iteration."""
    if len(upper) < MANY_TERMS:
        return float(np.linalg.svdvals(upper)[-1])
    if (least := float(np.abs(upper.diagonal()).min())) < NEGLIGIBLE:
        return least
    vector = probes(len(upper))[:, 0]
    for _ in range(2):
        vector = solve_upper(upper, solve_lower(upper.T, vector / np.linalg.norm(vector)))
    return float(np.linalg.norm(vector) ** -0.5)


def _mean_square(values: Array) -> float:
    return float(values @ values) / len(values)
