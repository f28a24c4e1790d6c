"""The fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Literal, TypeAlias

from lineal.fitted.hints import OUR_NAMES
from lineal.fitted.scales import Scale
from lineal.fitted.tested import Tested
from lineal.linalg.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

    from lineal.diagnostics.checks import Checks
    from lineal.files import AnyPath
    from lineal.prediction.predictor import Predictor
    from lineal.questions.scores import Score

Columns: TypeAlias = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Tested):
    """A fitted linear model. Print it for a summary.

    `fit`, `search` and `load` return one, and it is immutable. `coef`, `se`, `t_values` and
    `p_values` are in the order of `terms`. A value that is undefined is NaN, and `notes` says why.

    Attributes:
        rows_read (int): The number of rows in the data, including those that were left out.
        search (Search | None): How `lineal.search` found the formula. It is None for other models.

    Examples:
        >>> import lineal
        >>> model = lineal.fit({"x": [1, 2, 3, 4], "y": [2, 5, 5, 9]}, "y ~ x")
        >>> round(model["x"].coef, 2), round(model.r2, 2)
        (2.1, 0.89)
        >>> model.predict({"x": [5, 6]})
        array([10.5, 12.6])
    """

    @cached_property
    def _predictor(self) -> "Predictor":
        from lineal.prediction.predictor import Predictor

        return Predictor(self)

    def predict(self, data: Any, *, scale: Scale = "target", client: Any = None) -> Floats:
        """Predict the target for each row.

        Args:
            data: Anything that `fit` takes. A single row may be a dict or a pandas Series.
            scale: For a model of `log(price)`, `"target"` gives prices and `"formula"` gives their
                logarithms.
            client: A Dask client, whose workers then read the files.

        Returns:
            An array with a value for each row, which is NaN if the row cannot be predicted.
        """
        from lineal.prediction.predict import predictions

        return predictions(self._predictor, data, scale, client)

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
        """Predict each row, with its prediction interval and its confidence interval.

        Args:
            data: The rows, as for `predict`.
            level: The confidence level.
            scale: As for `predict`.
            weights: The weights of the new rows, if the model is weighted.
            keep: Columns of `data` to copy to the result.
            client: As for `predict`.

        Returns:
            A row for each input row, with its `prediction`, the prediction interval from `lower` to
            `upper`, the confidence interval of the mean from `mean_lower` to `mean_upper`, and a
            `note` on any doubt. A transformed target also has its `median`.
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
        """Yield `intervals` in consecutive pieces, for results that would not fit in memory."""
        from lineal.prediction.predict import interval_tables

        return interval_tables(self._predictor, data, level, scale, weights, keep, client)

    def means(
        self,
        data: Any,
        column: Columns,
        by: Columns = (),
        *,
        level: float = 0.95,
        scale: Scale = "target",
    ) -> "pl.DataFrame":
        """Estimate the mean at each level of a column, adjusted for the other predictors.

        Other categories are weighted equally, and numbers are held at their means.

        Args:
            data: The rows from which those means are taken, usually the training data.
            column: The column whose levels to compare, or a list of columns.
            by: Columns for each of whose levels the means are given separately.
            level: The confidence level.
            scale: As for `predict`.

        Returns:
            A row for each level, with its `estimate`, `se`, `t`, `p`, `lower` and `upper`.
        """
        from lineal.questions.means import means

        return means(self._predictor, data, column, by, level, scale)

    def contrasts(
        self,
        data: Any,
        column: Columns,
        by: Columns = (),
        *,
        adjust: Literal["tukey", "holm", "none"] = "tukey",
        level: float = 0.95,
        scale: Scale = "target",
    ) -> "pl.DataFrame":
        """Compare the adjusted `means` in pairs: each earlier level minus each later one.

        Args:
            data: As for `means`.
            column: The column whose levels to compare, or a list of columns.
            by: Columns within each of whose levels the pairs are compared.
            adjust: How p-values and intervals allow for the number of pairs: `"tukey"`, `"holm"` or
                `"none"`.
            level: The confidence level.
            scale: As for `predict`.

        Returns:
            A row for each pair, with its `estimate`, `se`, `t`, `p`, `lower` and `upper`.
        """
        from lineal.questions.means import contrasts

        return contrasts(self._predictor, data, column, by, adjust, level, scale)

    def effects(
        self,
        data: Any,
        column: Columns | None = None,
        by: Columns = (),
        *,
        level: float = 0.95,
        scale: Scale = "target",
    ) -> "pl.DataFrame":
        """Estimate the average marginal effect of each column on the prediction.

        The effect is a slope for a number, and a difference for a 0/1 column or a level.

        Args:
            data: The rows to average over.
            column: A column, or a list of columns. The default is all that the model uses.
            by: Columns for each of whose levels the effects are averaged separately.
            level: The confidence level.
            scale: As for `predict`.

        Returns:
            A row for each effect, with its `estimate`, `se`, `t`, `p`, `lower` and `upper`.
        """
        from lineal.questions.effects import effects

        return effects(self._predictor, data, column, by, level, scale)

    def explain(self, data: Any, *, keep: Columns = ()) -> "pl.DataFrame":
        """Split the prediction for each row of `data` into what each term adds.

        Args:
            data: The rows, as for `predict`.
            keep: Columns of `data` to copy to the result, such as an id.

        Returns:
            A row for each input row, with a `baseline` and a column for each term. They add up to
            the prediction on the formula's scale.
        """
        from lineal.questions.explanation import explain

        return explain(self._predictor, data, keep)

    def importance(self, data: Any) -> "pl.DataFrame":
        """Rank the columns by how much each moves the prediction over the rows of `data`.

        Returns:
            A row for each `column`, with its `importance` on the formula's scale, largest first.
        """
        from lineal.questions.importance import importance

        return importance(self._predictor, data)

    def score(
        self,
        data: Any,
        y: Any = None,
        *,
        level: float = 0.95,
        weights: Any = None,
        all_rows: bool = False,
    ) -> "Score":
        """Measure the prediction errors, in the target's units, on rows whose target is known.

        Args:
            data: The rows to score.
            y: The target, if the fit took it as an array.
            level: The level of the prediction intervals whose coverage is measured.
            weights: The weights, if the fit took them as an array.
            all_rows: Also score the rows that do not meet the fit's `where`.

        Returns:
            The errors, such as `rmse` and `mae`.
        """
        from lineal.questions.scoring import score

        return score(self._predictor, data, y, level, weights, all_rows)

    def to_sql(self, dialect: Literal["duckdb", "sqlite", "postgres"] = "duckdb") -> str:
        """Return one SQL expression that computes `predict` from the raw columns.

        Args:
            dialect: `"duckdb"`, `"sqlite"` or `"postgres"`.
        """
        from lineal.export.sql import to_sql

        return to_sql(self, dialect)

    def to_python(self) -> str:
        """Return the source of a module whose `predict(row)` needs only the standard library."""
        from lineal.export.python import to_python

        return to_python(self)

    def diagnostics(
        self, data: Any, y: Any = None, *, weights: Any = None, all_rows: bool = False
    ) -> "pl.DataFrame":
        """Compute each training row's residual and influence. The arguments are those of `check`.

        Returns:
            A row for each input row, with `fitted`, `residual`, `leverage`, `studentized` and
            `cooks_distance`.
        """
        from lineal.diagnostics.influence import row_diagnostics

        return row_diagnostics(self, data, y, weights, all_rows)

    def check(
        self, data: Any, y: Any = None, *, weights: Any = None, all_rows: bool = False
    ) -> "Checks":
        """Test the model's assumptions, and say in plain words what to do about any that fail.

        Args:
            data: The training data, or newer rows.
            y: The target, if the fit took it as an array.
            weights: The weights, if the fit took them as an array.
            all_rows: Also check the rows that do not meet the fit's `where`.

        Returns:
            The findings, and the tests behind them.
        """
        from lineal.diagnostics.checks import check

        return check(self, data, y, weights, all_rows)

    def vif(self) -> "pl.DataFrame":
        """Compute each coefficient's variance inflation factor, a measure of collinearity.

        Returns:
            A row for each `term`, with its `vif`. Any fixed effects are taken out first.
        """
        from lineal.diagnostics.vif import variance_inflation

        return variance_inflation(self)

    @property
    def condition_number(self) -> float:
        """The condition number of the design matrix, with its columns scaled to unit length."""
        from lineal.diagnostics.vif import condition_number, warn_if_unavailable

        warn_if_unavailable(self, "There is no condition number")
        return condition_number(self)

    def report(
        self,
        data: Any,
        path: "AnyPath",
        y: Any = None,
        *,
        weights: Any = None,
        all_rows: bool = False,
    ) -> None:
        """Write one HTML page with the findings, cross-validated scores, tables and plots.

        Args:
            data: The training data.
            path: The file to write.
            y: The target, if the fit took it as an array.
            weights: The weights, if the fit took them as an array.
            all_rows: As for `check`.
        """
        from lineal.report.page import write_report
        from lineal.validation.held_out import held_out_scores

        # Folds would flatter a formula that was chosen on their rows, and a search has its score.
        scores = None if self.search else held_out_scores(self, data, y, weights)
        write_report(self, data, path, y, weights, scores, all_rows)

    def to_torch(self) -> Any:
        """Build a PyTorch `nn.Module` that predicts the same from numeric features.

        It takes a column for each of `terms` after the intercept, which for a fit on arrays is X
        itself. It returns one column.
        """
        from lineal.export.torch_module import as_module

        return as_module(self)

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> str:
        """Return the text that `print` shows: coefficients, measures of fit and notes.

        Args:
            level: The level of the confidence intervals.
            all_levels: Show every coefficient, in order. Otherwise a term with many levels takes
                one line, and a long list gives its largest terms first.
        """
        from lineal.report.summary import as_text

        return as_text(self, level, all_levels)

    if not TYPE_CHECKING:  # or any name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            if name in OUR_NAMES:
                raise AttributeError(f"A lineal model has no {name!r}. Use {OUR_NAMES[name]}.")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from lineal.report.summary import as_html

        return as_html(self)

    def save(self, path: "AnyPath | IO[Any]") -> None:
        """Write the model as JSON, to a path or an open file. `lineal.load` restores it exactly."""
        from lineal.export.model_file import write_model

        write_model(self, path)
