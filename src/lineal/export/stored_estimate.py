"""An estimate as it is saved. Every estimator's has this one shape."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from lineal.estimators.estimate import Estimate, PenaltyPath, TypicalError
from lineal.export.document import (
    Count,
    Number,
    Positive,
    Size,
    from_bytes,
    from_list,
    require,
    to_bytes,
    to_list,
)
from lineal.export.stored_spread import SavedSpread, saved_spread, spread_from
from lineal.inference.covariance import Covariance
from lineal.inference.intervals import HeldOutErrors, IntervalRule, NormalNoise, ScaledErrors
from lineal.linalg.solution import Alias, Factorisation, Solution
from lineal.notes import Unavailable


class SavedAlias(Struct):
    term: Count
    slack: Number
    relation: bytes


class SavedSolution(Struct, omit_defaults=True):
    rows: Annotated[int, Meta(gt=0, le=2**62)]
    level: Number
    weight: Positive
    log_weights: Number
    residual_norm: Size
    explained_norm: Number
    shift: list[Number]
    aliases: list[SavedAlias]
    whitener: bytes | None = None  # its lower triangle
    unit_se: list[Size | None] = []
    error: Number = 0.0
    means: bytes | None = None


class SavedCovariance(Struct, omit_defaults=True):
    kind: Literal[
        "classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac", "driscoll-kraay", "kernel"
    ]
    root: bytes | Size | None  # a matrix, or a number for classical errors
    df: Count = 0
    clusters: Count = 0
    withheld: tuple[Count, ...] = ()
    blind: list[bytes] = []
    ways: tuple[tuple[str, Count], ...] = ()
    lags: Count = 0


SavedPath = tuple[Annotated[int, Meta(gt=0)], bytes, bytes, bytes, bytes, bytes]


class SavedEstimate(Struct, omit_defaults=True):
    """A text in the place of a value is the reason why it is unavailable. Null is NaN."""

    method: str
    settings: dict[str, str | bool | int | Number]
    solution: SavedSolution
    sigma: Size | str | None
    loglik: Number | str | None
    typical_error: tuple[Size, bool]
    covariance: SavedCovariance | str
    leverage: bool | str
    # Held-out errors, the sigma of normal noise, or a model of the spread.
    intervals: list[Size] | Size | SavedSpread | str | None
    projection: bool | str
    predicts_mean: bool
    shrunk: bool
    converged: bool
    path: SavedPath | str
    history: tuple[Number, ...] = ()


def _saved_number(value: float | Unavailable) -> float | str | None:
    if isinstance(value, Unavailable):
        return value.reason
    return None if math.isnan(value) else value


def _number(saved: float | str | None) -> float | Unavailable:
    if isinstance(saved, str):
        return Unavailable(saved)
    return math.nan if saved is None else saved


def _saved_solution(solution: Solution) -> SavedSolution:
    saved = SavedSolution(
        solution.rows,
        solution.level,
        solution.weight,
        solution.log_weights,
        solution.residual_norm,
        solution.explained_norm,
        solution.shift.tolist(),
        [SavedAlias(each.term, each.slack, to_bytes(each.relation)) for each in solution.aliases],
    )
    if solution.means is not None:
        saved.means = to_bytes(solution.means)
    if isinstance(solution, Factorisation):
        saved.whitener = to_bytes(solution.whitener[np.tri(len(solution.coef), dtype=bool)])
        saved.unit_se, saved.error = to_list(solution.unit_se), solution.error
    return saved


def solution_from(saved: SavedSolution, coef: list[float | None], size: int) -> Solution:
    aliases = [Alias(a.term, from_bytes(a.relation, size), a.slack) for a in saved.aliases]
    parts = (
        values := from_list(coef, size),
        from_list([*saved.shift], size),
        saved.level,
        saved.rows,
        saved.weight,
        saved.log_weights,
        saved.residual_norm,
        saved.explained_norm,
        tuple(aliases),
    )
    missing = np.isnan(values)
    require([a.term for a in aliases] == np.flatnonzero(missing).tolist(), "it lacks a coefficient")
    require(saved.residual_norm + saved.explained_norm >= 0, "its statistics are impossible")
    if saved.whitener is None:
        return Solution(*parts, means=from_bytes(saved.means, size) if saved.means else None)
    triangle, whitener = from_bytes(saved.whitener, math.comb(size + 1, 2)), np.zeros((size, size))
    whitener[np.tri(size, dtype=bool)] = triangle
    found = Factorisation(*parts, whitener, from_list(saved.unit_se, size), saved.error)
    possible = found.df_resid >= 0 and not np.isnan(found.unit_se[~missing]).any()
    require(possible, "its statistics are impossible")
    return found


def factorised(solution: Solution) -> Factorisation:
    if not isinstance(solution, Factorisation):
        raise ValueError("its whitener is missing")
    return solution


def _saved_covariance(covariance: Covariance) -> SavedCovariance:
    root = covariance.root
    return SavedCovariance(
        covariance.kind,  # type: ignore[arg-type]
        (None if math.isnan(root) else root) if isinstance(root, float) else to_bytes(root),
        covariance.df,
        covariance.clusters,
        covariance.withheld,
        list(map(to_bytes, covariance.blind)),
        covariance.ways,
        covariance.lags,
    )


def covariance_from(saved: SavedCovariance, solution: Solution) -> Covariance:
    size, root = len(solution.coef), saved.root
    require(all(term < size for term in saved.withheld), "its errors are wrong")
    return Covariance(
        saved.kind,
        factorised(solution),
        from_bytes(root, size, size) if isinstance(root, bytes) else _or_nan(root),
        saved.df,
        saved.clusters,
        saved.withheld,
        np.array([from_bytes(row, size) for row in saved.blind]).reshape(-1, size),
        saved.ways,
        saved.lags,
    )


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def path_from(saved: SavedPath, size: int) -> PenaltyPath:
    steps, *curves, coef = saved
    alphas, errors, spreads, nonzero = values = [from_bytes(each, steps) for each in curves]
    require(np.min(values) >= 0 and nonzero.max() <= size, "its path is wrong")
    return PenaltyPath(alphas, errors, spreads, nonzero, from_bytes(coef, steps, size * bool(coef)))


def _saved_rule(rule: IntervalRule | Unavailable) -> list[float] | float | SavedSpread | str | None:
    if isinstance(rule, ScaledErrors):
        return saved_spread(rule)
    if isinstance(rule, HeldOutErrors):
        return rule.sizes.tolist()  # type: ignore[no-any-return]
    return _saved_number(rule.sigma if isinstance(rule, NormalNoise) else rule)


def _rule(saved: list[float] | float | SavedSpread | str | None) -> IntervalRule | Unavailable:
    if isinstance(saved, SavedSpread):
        return spread_from(saved)
    if isinstance(saved, list):
        return HeldOutErrors(np.array(saved))
    return Unavailable(saved) if isinstance(saved, str) else NormalNoise(_or_nan(saved))


def saved_estimate(estimate: Estimate) -> SavedEstimate:
    covariance, path = estimate.covariance, estimate.path
    return SavedEstimate(
        estimate.method,
        dict(estimate.settings),
        _saved_solution(estimate.solution),
        _saved_number(estimate.sigma),
        _saved_number(estimate.loglik),
        estimate.typical_error,
        covariance.reason if isinstance(covariance, Unavailable) else _saved_covariance(covariance),
        estimate.leverage.reason if isinstance(estimate.leverage, Unavailable) else True,
        _saved_rule(estimate.intervals),
        True if estimate.projection else estimate.projection.reason,
        estimate.predicts_mean,
        estimate.shrunk,
        estimate.converged,
        path.reason if isinstance(path, Unavailable) else (len(path.alphas), *map(to_bytes, path)),  # type: ignore[arg-type]
        estimate.history,
    )


def estimate_from(saved: SavedEstimate, coef: list[float | None], size: int) -> Estimate:
    solution, errors, path = solution_from(saved.solution, coef, size), saved.covariance, saved.path
    require(
        saved.method and isinstance(saved.settings.get("alpha", 0.0), float), "a setting is wrong"
    )
    if "quantile" in (settings := saved.settings):
        values = [settings.get(name) for name in ("quantile", "objective", "null_objective")]
        numbers = [value for value in values if isinstance(value, float) and value >= 0]
        require(numbers == values and 0 < numbers[0] < 1, "a setting is wrong")
    return Estimate(
        saved.method,
        solution,
        _number(saved.sigma),
        _number(saved.loglik),
        TypicalError(*saved.typical_error),
        Unavailable(errors) if isinstance(errors, str) else covariance_from(errors, solution),
        Unavailable(saved.leverage) if isinstance(saved.leverage, str) else factorised(solution),
        _rule(saved.intervals),
        Unavailable(saved.projection) if isinstance(saved.projection, str) else True,
        saved.predicts_mean,
        saved.shrunk,
        saved.converged,
        saved.settings,
        saved.history,
        Unavailable(path) if isinstance(path, str) else path_from(path, size),
    )
