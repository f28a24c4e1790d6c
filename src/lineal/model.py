"""The fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Literal, TypeAlias

from lineal.files import AnyPath
from lineal.fitted.hints import OUR_NAMES
from lineal.fitted.tested import Tested
from lineal.linalg.arrays import Floats
from lineal.prediction.predict import Scale, interval_tables, predictions
from lineal.prediction.predictor import Predictor

if TYPE_CHECKING:
    import polars as pl

    from lineal.diagnostics.checks import Checks
    from lineal.questions.scores import Score

Columns: TypeAlias = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Tested):
    """A fitted linear model, which predicts, tests and checks itself. Print it for a summary.

    `fit`, `search` and `load` return one, and it is immutable. `coef`, `se`, `t_values` and
    `p_values` are aligned with `terms`. A value that is undefined is NaN, and `notes` says why.
    """

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    def predict(self, data: Any, *, scale: Scale = "target", client: Any = None) -> Floats:
        """Predict each row, in the target's own units. A row that cannot be predicted gets NaN.

        `data` is whatever `fit` takes, or rows by name: a dict, a pandas Series, a list of dicts.
        `scale="formula"` leaves a transformed target as the formula has it.
        """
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
        """Predict each row of `data` with its intervals, as a table.

        `lower` and `upper` bound a new observation, `mean_lower` and `mean_upper` its expected
        value, and `note` says why a value is NaN. `scale="formula"` leaves a transformed target
        as the formula has it. `keep` copies columns of `data`.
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

        Other categories are weighted equally, and numbers stand at their mean in `data`.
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
        """Compare the `means` in pairs: each earlier level minus each later one.

        `adjust` says how p-values and limits allow for the number of pairs.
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
        """Estimate how a column, or each one, moves the prediction, on average over `data`.

        That is a slope for a number, and a difference for a 0/1 column or a level.
        """
        from lineal.questions.effects import effects

        return effects(self._predictor, data, column, by, level, scale)

    def explain(self, data: Any) -> "pl.DataFrame":
        """Split each row's fit, on the formula's scale, into a `baseline` and each term's part."""
        from lineal.questions.explanation import explain

        return explain(self._predictor, data)

    def importance(self, data: Any) -> "pl.DataFrame":
        """Rank the columns by how much each moves the fit over `data`: column, importance."""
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
        """Measure the errors on labelled rows, in the target's own units.

        Give `y` and `weights` where the fit took them as arrays. The fit's `where` applies here
        too, unless `all_rows`.
        """
        from lineal.questions.scoring import score

        return score(self._predictor, data, y, level, weights, all_rows)

    def to_sql(self, dialect: Literal["duckdb", "sqlite", "postgres"] = "duckdb") -> str:
        """Write `predict` as one SQL expression over the raw columns."""
        from lineal.export.sql import to_sql

        return to_sql(self, dialect)

    def to_python(self) -> str:
        """Write the source of a module with `predict(row)`, on the standard library alone."""
        from lineal.export.python import to_python

        return to_python(self)

    def diagnostics(self, data: Any, y: Any = None, *, weights: Any = None) -> "pl.DataFrame":
        """Compute each training row's residual and influence.

        The columns are fitted, residual, leverage, studentized and cooks_distance. Give `y` and
        `weights` where the fit took them as arrays.
        """
        from lineal.diagnostics.influence import row_diagnostics

        return row_diagnostics(self, data, y, weights)

    def check(self, data: Any, y: Any = None, *, weights: Any = None) -> "Checks":
        """Test the model's assumptions on its training data, and give findings in plain words."""
        from lineal.diagnostics.checks import check

        return check(self, data, y, weights)

    def vif(self) -> "pl.DataFrame":
        """Compute each coefficient's variance inflation factor, as a table: term, vif.

        With absorbed effects, it is of the columns as those leave them.
        """
        from lineal.diagnostics.vif import variance_inflation

        return variance_inflation(self)

    @property
    def condition_number(self) -> float:
        """The condition number of the design matrix, with its columns scaled to unit length."""
        from lineal.diagnostics.vif import condition_number, warn_if_unavailable

        warn_if_unavailable(self, "There is no condition number")
        return condition_number(self)

    def report(self, data: Any, path: AnyPath, y: Any = None, *, weights: Any = None) -> None:
        """Write findings, held-out scores, tables and plots on the training data to one page."""
        from lineal.report.page import write_report
        from lineal.validation.held_out import held_out_scores

        # Folds would flatter a formula that was chosen on their rows, and a search has its score.
        scores = None if self.search else held_out_scores(self, data, y, weights)
        write_report(self, data, path, y, weights, scores)

    def to_torch(self) -> Any:
        """Build an `nn.Module` that predicts the same, as a column, from numeric features.

        It takes a column for each of `terms` after the intercept: for a fit on arrays, X itself.
        """
        from lineal.export.torch_module import as_module

        return as_module(self)

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> str:
        """Return the text that `print` shows: coefficients, measures of fit and notes.

        A term with many levels takes one line, and a long list gives its largest terms first,
        unless `all_levels`.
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

    def save(self, path: AnyPath | IO[Any]) -> None:
        """Write JSON, to a path or an open file, that `lineal.load` reads back bit for bit."""
        from lineal.export.model_file import write_model

        write_model(self, path)
