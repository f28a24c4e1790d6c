"""Many fits of one design, packed into arrays with a row for each fit."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from lineal.design.design import Design
from lineal.estimators.coarser_terms import in_new_axes
from lineal.estimators.estimate import Estimate
from lineal.estimators.ols import ols_estimate
from lineal.estimators.penalised.estimator import penalised_estimate
from lineal.estimators.penalised.fit import PenaltyFit
from lineal.estimators.penalised.settings import ElasticNet
from lineal.inference.covariance import Covariance
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.solution import Alias, Factorisation, Solution
from lineal.notes import Note

NO_ROWS = Note.warning("no-rows", "no usable rows")


def packed(lower: Floats) -> Floats:
    """Returns the lower triangle of each matrix, row after row."""
    return lower[..., np.tri(lower.shape[-1], dtype=bool)]


def unpacked(triangles: Floats) -> Floats:
    size = math.isqrt(2 * triangles.shape[-1])
    lower = np.zeros((*triangles.shape[:-1], size, size))
    lower[..., np.tri(size, dtype=bool)] = triangles
    return lower


@dataclass(frozen=True, eq=False, kw_only=True)
class Fits:
    """The fields mean what they do in a `Factorisation`, and the first axis counts the fits.

    An array that all fits share may have 1 there. Any that is left out is 0.
    """

    coef: Floats  # (fits, terms), as shown
    se: Floats  # likewise
    rows: Ints
    weight: Floats
    level: Floats
    residual_norm: Floats
    explained_norm: Floats
    shift: Floats  # (fits, terms)
    # The `packed` whitener. An aliased term's row, which would be 0, holds its relation.
    triangle: Floats
    unit_se: Floats  # (fits, terms)
    log_weights: Floats = None  # type: ignore[assignment]
    error: Floats = None  # type: ignore[assignment]
    slack: Floats = None  # type: ignore[assignment]  # (fits, terms), of each relation
    correction: Floats = None  # type: ignore[assignment]  # for a transformed target
    reason: Ints = None  # type: ignore[assignment]  # 0, or 1 + a place in `reasons`
    reasons: tuple[Note, ...] = ()  # each text is a clause, such as "too few rows"
    ranges: Floats | None = None  # (fits, 2, measured inputs)
    solved: Floats | None = None  # the solver's coefficients, if `coef` withholds or moves some
    errors: str = "classical"  # for any other kind, there is a `root`
    root: Floats | None = None  # (fits, terms, terms), as in a `Covariance`
    blind: Floats | None = None  # likewise
    penalty: ElasticNet | None = None  # with one, only the relations in `triangle` count
    means: Floats | None = None  # (fits, terms), with a penalty

    def __post_init__(self) -> None:
        zeros: dict[str, Array] = dict.fromkeys(("log_weights", "error", "correction"), np.zeros(1))
        zeros |= {"slack": np.zeros((1, self.coef.shape[1])), "reason": np.zeros(1, np.int64)}
        for name, array in (zeros | self.arrays).items():
            shape = len(self.coef), *array.shape[1:]
            object.__setattr__(self, name, np.broadcast_to(array, shape))

    @classmethod
    def blank(cls, count: int, size: int) -> Self:
        """Returns fits without rows, in whose places whole models may stand."""
        none, zero = np.broadcast_to(np.nan, (count, size)), np.zeros(1)
        return cls(
            coef=none,
            se=none,
            rows=np.zeros(1, np.int64),
            weight=zero,
            level=zero,
            residual_norm=zero,
            explained_norm=zero,
            shift=np.zeros((1, size)),
            triangle=packed(np.eye(size))[None],
            unit_se=none,
        )

    def __len__(self) -> int:
        return len(self.coef)

    @property
    def arrays(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def solutions(self) -> Floats:
        """The solver's coefficients, which are NaN only where a term is aliased."""
        return self.coef if self.solved is None else self.solved

    @cached_property
    def df_resid(self) -> Ints:
        return np.asarray(self.rows - self.coef.shape[1] + np.isnan(self.solutions).sum(axis=1))

    def spread(self, places: Ints, count: int) -> Self:
        """Returns `count` fits with these at `places`. The others have no rows."""
        arrays = {}
        for name, array in self.arrays.items():
            empty = np.nan if name in ("coef", "se", "solved", "ranges") else 0
            arrays[name] = np.full((count, *array.shape[1:]), empty, array.dtype)
            arrays[name][places] = array
        arrays["reason"][np.setdiff1d(np.arange(count), places)] = len(self.reasons) + 1
        return replace(self, **arrays, reasons=(*self.reasons, NO_ROWS))  # type: ignore[arg-type]

    def estimate(self, fit: int, design: Design) -> Estimate:
        """Returns one fit as its estimator would have."""
        coef, whitener = self.solutions[fit].copy(), unpacked(self.triangle[fit])
        aliased = np.flatnonzero(np.isnan(coef)).tolist()
        aliases = tuple(Alias(i, whitener[i].copy(), float(self.slack[fit, i])) for i in aliased)
        whitener[aliased] = 0.0
        parts = (
            coef,
            self.shift[fit].copy(),
            float(self.level[fit]),
            int(self.rows[fit]),
            float(self.weight[fit]),
            float(self.log_weights[fit]),
            float(self.residual_norm[fit]),
            float(self.explained_norm[fit]),
            aliases,
        )
        if penalty := self.penalty:
            means = None if self.means is None else self.means[fit].copy()
            found = PenaltyFit.at_given_alpha(penalty, float(self.error[fit]))
            return penalised_estimate(Solution(*parts, means=means), found)
        solution = Factorisation(*parts, whitener, self.unit_se[fit].copy(), float(self.error[fit]))
        estimate = ols_estimate(solution, design)
        if self.root is None or solution.df_resid <= 0:
            return estimate
        bread = estimate.solution
        assert isinstance(bread, Factorisation)
        return replace(estimate, covariance=self._covariance(fit, solution, bread))

    def _covariance(self, fit: int, solved: Factorisation, bread: Factorisation) -> Covariance:
        assert self.root is not None
        root, size = in_new_axes(self.root[fit].copy(), solved, bread), len(bread.coef)
        blind = np.empty((0, size)) if self.blind is None else self.blind[fit]
        blind = in_new_axes(blind[blind.any(axis=1)].T, solved, bread).T
        return Covariance(self.errors, bread, root, bread.df_resid, blind=blind)
