"""The fitted model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lineal.blocks import Block
from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design
from lineal.design.new_rows import NewRows, Request, map_new_rows
from lineal.errors import LinealError, check_choice, counted, warn
from lineal.files import AnyPath
from lineal.inference import gaussian
from lineal.inference.covariance import Covariance, whitened
from lineal.inference.wald import FTest
from lineal.model import hypotheses
from lineal.model.prediction import Predictor
from lineal.numerics.arrays import Floats
from lineal.solvers.solution import PenaltyPath, Solution

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.diagnostics.checks import Checks

Scale = Literal["target", "formula"]


def _frozen(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `lineal.fit` and `lineal.load` return. It is immutable; print it for a summary.

    `coef`, `se`, `t_values` and `p_values` are aligned with `terms`. A value that is undefined is
    NaN, and `notes` says why.
    """

    design: Design | ArrayDesign
    solution: Solution
    rows_read: int
    weighted: bool
    remarks: tuple[str, ...]
    sandwich: Covariance | None = None

    @property
    def noise(self) -> str:
        return self.solution.noise.name if self.solution.noise else "gaussian"

    @property
    def se_type(self) -> str:
        """One of classical, hc0 to hc3, and cluster."""
        return self.sandwich.kind if self.sandwich else "classical"

    @property
    def covariance(self) -> Covariance:
        return self.sandwich or Covariance("classical", self._unit_error, self.df_resid)

    @property
    def _unit_error(self) -> float:
        noise = self.solution.noise
        return self.sigma if noise is None else noise.unit_error or math.nan

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def terms(self) -> list[str]:
        return list(self.design.names)

    @property
    def notes(self) -> list[str]:
        """What you must know about this fit, in sentences."""
        return list(self.remarks)

    @property
    def alpha(self) -> float | None:
        """The strength of the penalty, if there is one."""
        return self.solution.penalty.alpha if self.solution.penalty else None

    @property
    def history(self) -> list[float]:
        """For SGD, the loss after each epoch."""
        return list(self.solution.training.history if self.solution.training else ())

    @property
    def coef(self) -> Floats:
        return _frozen(self.solution.coef)

    @cached_property
    @np.errstate(all="ignore")
    def _errors(self) -> Floats:
        if self.sandwich is None:
            return self._unit_error * self.solution.unit_se
        # Rows of unit length, since a column's units may be too extreme to square.
        readers = whitened(self.solution, self.design.intercept) / self.solution.unit_se[:, None]
        return self.sandwich.errors(readers) * self.solution.unit_se

    @property
    def se(self) -> Floats:
        return _frozen(self._errors)

    @property
    def _testable_se(self) -> Floats:
        se = self.se.copy()
        se[list(self.covariance.withheld)] = np.nan
        return se

    @property
    @np.errstate(all="ignore")
    def t_values(self) -> Floats:
        se = self._testable_se
        return _frozen(self.coef / np.where(se > 0, se, np.nan))

    @property
    def p_values(self) -> Floats:
        return _frozen(gaussian.t_p_values(self.t_values, self.covariance.df))

    @property
    def n(self) -> int:
        """Rows used."""
        return self.solution.rows

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def df_model(self) -> int:
        return self.rank - self.design.intercept

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the noise, in a row of weight 1.

        For Huber and Laplace noise it comes from the median absolute residual.
        """
        if self.solution.noise:
            return self.solution.noise.scale
        if self.solution.penalty:  # which leaves no count of degrees of freedom
            return math.nan
        df = self.df_resid
        return self.solution.residual_norm / math.sqrt(df) if df > 0 else math.nan

    @property
    def loss(self) -> float:
        """The weighted mean of ½(ŷ − y)², on the formula's scale."""
        root = self.solution.residual_norm / math.sqrt(self.solution.weight)
        return root * root / 2

    @property
    def r2(self) -> float:
        """About the mean; uncentred if there is no intercept."""
        explained, residual = self.solution.explained_norm, self.solution.residual_norm
        if explained < 0:  # not least squares, and by that measure worse than no fit
            worse = (explained / residual) ** 2
            return -worse / (1 - worse) if worse < 1 else math.nan
        if not explained and (not residual or self.solution.training):
            return math.nan
        return (explained / math.hypot(explained, residual)) ** 2

    @property
    def adj_r2(self) -> float:
        df = 0 if self.solution.penalty else self.df_resid
        return self.r2 - (1 - self.r2) * self.df_model / df if df > 0 else math.nan

    @cached_property
    def f_test(self) -> FTest:
        """Of all the terms but the intercept."""
        fit = self.solution
        if self.sandwich or fit.noise or fit.training or not self.df_model or not self.sigma > 0:
            return hypotheses.are_zero(self, range(self.design.intercept, len(fit.coef)))
        ratio = fit.explained_norm / self.sigma
        return FTest(ratio * ratio / self.df_model, self.df_model, self.df_resid)

    @property
    def f_statistic(self) -> float:
        return self.f_test.f

    @property
    def f_p_value(self) -> float:
        return self.f_test.p

    @property
    def loglik(self) -> float:
        fit = self.solution
        if fit.penalty:
            return math.nan
        if fit.noise:
            if fit.noise.name != "laplace" or not fit.residual_norm or not fit.noise.objective > 0:
                return math.nan
            return fit.log_weights / 2 - fit.rows * (math.log(2 * fit.noise.objective) + 1)
        return gaussian.maximum_log_likelihood(fit.rows, fit.residual_norm, fit.log_weights)

    @property
    def aic(self) -> float:
        return 2 * (self.rank + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.rank + 1) - 2 * self.loglik

    @np.errstate(all="ignore")
    def limits(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper confidence limit of each coefficient."""
        reach = gaussian.t_multiplier(level, self.covariance.df) * self._testable_se
        return self.coef - reach, self.coef + reach

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """A row for each term: term, coef, se, t, p, lower, upper."""
        import polars as pl

        lower, upper = self.limits(level)
        numbers = {"coef": self.coef, "se": self.se, "t": self.t_values, "p": self.p_values}
        return pl.DataFrame({"term": self.terms, **numbers, "lower": lower, "upper": upper})

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    def predict(self, data: Any, *, client: Any = None) -> Floats:
        """A value for each row, in the target's own units. NaN where a row cannot be priced."""

        unpriced, averaged, reason, parts = 0, 0, None, []

        def run(rows: NewRows) -> tuple[Floats, NewRows]:
            values = self._predictor.predict(rows)
            # Without the inputs, which a worker would otherwise send back.
            return values, NewRows(
                Block(values, values), rows.notes, rows.unpriced, averaged=rows.averaged
            )

        for values, rows in map_new_rows(self.design, data, run, Request(client=client)):
            parts.append(values)
            averaged += int(rows.averaged.sum())
            if rows.unpriced is not None:
                unpriced += int(rows.unpriced.sum())
                reason = reason or rows.notes.texts[rows.notes.codes[rows.unpriced.argmax()]]
        if unpriced:
            warn(
                f"{counted(unpriced, 'row')} could not be priced, and got NaN "
                f"(the first: {reason}). intervals() gives the reason for each."
            )
        elif averaged:
            warn(f"Priced {counted(averaged, 'row')} with an unseen level at the levels' average.")
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])

    def intervals(
        self,
        data: Any,
        level: float = 0.95,
        scale: Scale = "target",
        *,
        weights: Any = None,
        keep: str | Sequence[str] = (),
        client: Any = None,
    ) -> "pl.DataFrame":
        """A row for each row of `data`.

        `lower` and `upper` bound a new observation, `mean_lower` and `mean_upper` its expected
        value, and `note` says why a value is NaN. `scale="formula"` leaves a transformed target
        as the formula has it. `keep` copies columns of `data`, as text.
        """
        import polars as pl

        return pl.concat(
            self.stream_intervals(data, level, scale, weights=weights, keep=keep, client=client)
        )

    def stream_intervals(
        self,
        data: Any,
        level: float = 0.95,
        scale: Scale = "target",
        *,
        weights: Any = None,
        keep: str | Sequence[str] = (),
        client: Any = None,
    ) -> Iterator["pl.DataFrame"]:
        """`intervals` in consecutive pieces, for results that would not fit in memory."""
        gaussian.check_level(level)
        check_choice("scale", scale, ("target", "formula"))
        if weights is not None and not self.weighted:
            raise LinealError("This model was fitted without weights, so new rows take none.")
        kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))

        def run(rows: NewRows) -> "pl.DataFrame":
            table = self._predictor.intervals(rows, level, scale == "target")
            for index, (name, column) in enumerate(rows.kept.items()):
                while name in table:
                    name = f"input_{name}"
                table.insert_column(index, column.alias(name))
            return table

        return map_new_rows(
            self.design, data, run, Request(self.weighted, weights, kept, client=client)
        )

    def cv_curve(self) -> "pl.DataFrame":
        """For each alpha that was tried: the held-out `mse`, its `se`, and the `nonzero` terms."""
        import polars as pl

        path = self._path
        counts = path.nonzero.astype(int)
        return pl.DataFrame(
            {"alpha": path.alphas, "mse": path.errors, "se": path.spreads, "nonzero": counts}
        )

    def path(self) -> "pl.DataFrame":
        """The coefficients at each alpha that was tried: alpha, term, coef."""
        import polars as pl

        alphas, coef = self._path.alphas, self._path.coef
        if not coef.size:
            raise LinealError("The path is kept only for up to 2,000 terms. See cv_curve().")
        terms = self.terms * len(alphas)
        return pl.DataFrame(
            {"alpha": alphas.repeat(coef.shape[1]), "term": terms, "coef": coef.ravel()}
        )

    @property
    def _path(self) -> PenaltyPath:
        if not self.solution.penalty or not self.solution.penalty.path:
            raise LinealError("Only a closed-form fit with a penalty of alpha=None has a path.")
        return self.solution.penalty.path

    def term_tests(self) -> "pl.DataFrame":
        """Does each whole term matter? A row for each: term, df, f, p, note.

        A term is tested in the model without the interactions that contain it (type II), so the
        answer does not depend on baselines.
        """
        return hypotheses.term_tests(self)

    def test(self, restrictions: str | Sequence[str]) -> FTest:
        """Test linear restrictions jointly, as in "area = 2 * age, district[North] = 0"."""
        return hypotheses.restriction_test(self, restrictions)

    def diagnostics(self, data: Any, y: Any = None, *, weights: Any = None) -> "pl.DataFrame":
        """For each training row: fitted, residual, leverage, studentized and cooks_distance.

        Give `y` and `weights` where the fit took them as arrays.
        """
        from lineal.model.diagnostics.rows import row_diagnostics

        return row_diagnostics(self, data, y, weights)

    def check(self, data: Any, y: Any = None, *, weights: Any = None) -> "Checks":
        """Tests of the model's assumptions on its training data, and findings in plain words."""
        from lineal.model.diagnostics.checks import check

        return check(self, data, y, weights)

    def vif(self) -> "pl.DataFrame":
        """By how much the other terms inflate each coefficient's variance."""
        from lineal.model.diagnostics.collinearity import variance_inflation

        return variance_inflation(self)

    @property
    def condition_number(self) -> float:
        """Of the design matrix, with its columns scaled to unit length."""
        from lineal.model.diagnostics.collinearity import condition_number

        return condition_number(self)

    def report(self, data: Any, path: AnyPath, y: Any = None, *, weights: Any = None) -> None:
        """Write findings, tables and plots on the training data to one HTML file."""
        from lineal.model.report.page import write_report

        write_report(self, data, path, y, weights)

    def to_torch(self) -> Any:
        """An `nn.Module` that predicts the same, as a column, from numeric features.

        It takes a column for each of `terms` after the intercept: for a fit on arrays, X itself.
        """
        from lineal.model.torch_module import Regression

        intercept = self.design.intercept
        bias = float(self.coef[0]) if intercept else 0.0
        return Regression(
            self.coef[intercept:], bias, self._predictor.inverse, self._predictor.half_variance
        )

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> str:
        """What `print` shows. A term with many levels takes one line, unless `all_levels`."""
        from lineal.model.summary import as_text

        return as_text(self, level, all_levels)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from lineal.model.summary import as_html

        return as_html(self)

    def save(self, path: AnyPath) -> None:
        """Write JSON that `lineal.load` reads back bit for bit."""
        from lineal.model.storage import write_model

        write_model(self, path)


def load(path: AnyPath) -> Model:
    """Read a model that `Model.save` or `lineal fit -o` wrote."""
    from lineal.model.storage import read_model

    return read_model(path, Model)
