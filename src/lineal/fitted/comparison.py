"""The F test of one model against another in which it is nested."""

import math
from collections.abc import Hashable

import numpy as np

from lineal.errors import LinealError, listed, quoted
from lineal.fitted.anova import is_least_squares
from lineal.fitted.hints import check_model
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.inference.covariance import Covariance
from lineal.inference.wald import FTest, are_zero
from lineal.notes import Unavailable

_SPANNING = ("poly", "bs", "ns", "scale", "factor", "C")  # with an intercept, their argument


def _variable_key(variable: Node) -> Hashable:
    """Returns a key that is the same for factor(g) and C(g), whatever their baselines."""
    return ("factor", variable.parts[0]) if functions.is_factor_call(variable) else variable


def _column_keys(model: Fitted) -> list[frozenset[Hashable]]:
    """Keys each column, alike for a:b and b:a, and in poly(x, 2) and poly(x, 3)."""

    def key(variable: Node, which: str | int) -> Hashable:
        if variable.kind == "call" and variable.value == "poly":
            return "poly", variable.parts[0], which
        return _variable_key(variable), which

    columns = model.design.column_parts()
    keys = [frozenset(key(*part) for part in column) for column in columns]
    return [frozenset(), *keys] if model.design.intercept else keys


def compare(first: Fitted, second: Fitted) -> FTest:
    """Test whether the larger of two nested models fits better than the smaller.

    Args:
        first: One of the models. Their order does not matter.
        second: The other model.

    Returns:
        The F test, with the larger model's kind of standard errors.

    Raises:
        LinealError: If the models are not nested least-squares fits, or differ in their rows,
            target, weights or fixed effects.
    """
    check_model(first, second)
    small, large = sorted((first, second), key=lambda model: model.rank)
    covariance = large.covariance
    for needed in (*map(is_least_squares, (small, large)), covariance):
        if isinstance(needed, Unavailable):
            raise LinealError(
                f"Only closed-form least-squares fits can be compared, and {needed.reason}. Use "
                "cross_validate(), or the larger model's test() or term_tests()."
            )
    assert covariance
    _check_same_effects(small, large)
    _check_same_rows(small, large)
    if small.rank == large.rank:
        raise LinealError(
            "The models have the same rank, so neither is nested in the other. Compare their AIC."
        )
    # In units of the small model's residuals, whose own squares may be out of range.
    rounding = 1e-9 * large.solution.explained_norm
    unit = math.hypot(small.solution.residual_norm, rounding) or 1.0
    before, after = ((m.solution.residual_norm / unit) ** 2 for m in (small, large))
    gain = before - after
    df, keys, offered = large.rank - small.rank, set(_column_keys(small)), _column_keys(large)
    if keys <= set(offered):
        extra = [i for i, key in enumerate(offered) if key not in keys]
        # Dropping those terms from the large model must give the small one's residuals.
        plain = Covariance("classical", covariance.bread, unit, large.df_resid)
        implied = are_zero(plain, large.design.intercept, extra)
        if implied.df == df:
            if abs(implied.f * df - gain) > 1e-6:
                raise LinealError(
                    "The models' columns differ. Fit both to the same rows of the same data."
                )
            return large.are_zero(extra)
    _check_spanned(small, large)
    if large.se_type != "classical":
        raise LinealError(
            "With robust errors, write the smaller model's terms in the larger one too."
        )
    if not large.sigma > 0:
        return FTest(math.nan, df, large.df_resid, "the standard errors are 0 or undefined")
    return FTest(max(gain, 0.0) / df / (large.sigma / unit) ** 2, df, large.df_resid)


def _check_same_effects(small: Fitted, large: Fitted) -> None:
    ours, theirs = (set(map(frozenset, model.design.absorbed)) for model in (small, large))
    if ours != theirs:
        names = sorted(":".join(sorted(effect)) for effect in ours ^ theirs)
        raise LinealError(
            f"Only one of the models absorbs {listed(map(quoted, names))}. Absorb the same effects "
            "in both, and write any that you want to test as a term, with factor()."
        )


def _check_same_rows(small: Fitted, large: Fitted) -> None:
    if set(small.design.offsets) != set(large.design.offsets):
        raise LinealError(
            "The models have different offsets. Give both the same, or compare their AIC."
        )
    if small.n != large.n:
        raise LinealError(
            f"The models were not fitted on the same rows: one used {small.n:,} and the other "
            f"{large.n:,}. Drop the rows that either model drops, and fit both again."
        )
    sums = [
        [s.weight, s.log_weights, math.hypot(s.explained_norm, s.residual_norm)]
        for s in (small.solution, large.solution)
    ]
    comparable = 3 if small.centred == large.centred else 2
    # Logarithms of weights may add up to about zero, so they are compared for each row.
    slack = np.array([0.0, 1e-9 * small.n, 0.0])
    alike = np.isclose(sums[0], sums[1], rtol=1e-9, atol=slack)[:comparable].all()
    renamed = small.design.target.text != large.design.target.text
    if (
        not alike
        or small.solution.absorbed != large.solution.absorbed
        or (comparable == 2 and renamed)
    ):
        hint = " To choose between y and log(y), compare cross_validate()'s target_rmse."
        raise LinealError(
            "The models were not fitted on the same rows: their targets or weights differ. "
            f"Fit both to the same data, with the same target.{hint if renamed else ''}"
        )


def _check_spanned(small: Fitted, large: Fitted) -> None:
    """Raises unless the large model spans the small one, as ns(x) and an intercept span x."""
    offered = {frozenset(map(_variable_key, term)) for term in large.design.terms}
    for variable, *others in large.design.terms if large.centred else ():
        if not others and variable.kind == "call" and variable.value in _SPANNING:
            offered.add(frozenset(variable.parts[:1]))
    lacking = [
        name
        for name, term in zip(small.design.spans, small.design.terms, strict=True)
        if frozenset(map(_variable_key, term)) not in offered
    ]
    if small.design.intercept and not large.design.intercept:
        lacking.append("the intercept")
    if lacking or small.solution.residual_norm < large.solution.residual_norm * (1 - 1e-9):
        raise LinealError(
            f"The models are not nested: the larger lacks "
            f"{listed(lacking) or 'some of its columns'}. Add that to it, or compare their AIC."
        )
