"""The fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lineal.files import AnyPath
from lineal.fitted import hypotheses, instruments
from lineal.fitted.absorbed import absorbed_effects
from lineal.fitted.hints import OUR_NAMES
from lineal.fitted.statistics import Fitted
from lineal.inference.wald import FTest
from lineal.linalg.arrays import Floats
from lineal.prediction.predict import Scale, interval_tables, predictions
from lineal.prediction.predictor import Predictor

if TYPE_CHECKING:
    import polars as pl

    from lineal.diagnostics.checks import Checks


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted):
    """A fitted linear model, which predicts, tests and checks itself. Print it for a summary.

    `lineal.fit` and `lineal.load` return one, and it is immutable. `coef`, `se`, `t_values` and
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

    def term_tests(self) -> "pl.DataFrame":
        """Test whether each whole term matters. Returns a row for each: term, df, f, p, note.

        A term is tested in the model without the interactions that contain it (type II), so the
        answer does not depend on baselines.
        """
        return hypotheses.term_tests(self)

    def test(self, restrictions: str | Sequence[str]) -> FTest:
        """Test linear restrictions jointly, as in "area = 2 * age, district[North] = 0"."""
        return hypotheses.restriction_test(self, restrictions)

    def absorbed_effects(self) -> "pl.DataFrame":
        """Return a row for each level of each absorbed effect: column, level, estimate.

        The first effect carries the constant. Each later one is 0 at its first level, in each set
        of levels that the rows connect, and only differences within such a set have a meaning.
        """
        return absorbed_effects(self.design)

    def first_stage(self) -> "pl.DataFrame":
        """Test that the instruments move each endogenous term. Returns a row for each: term, f, p.

        The tests use the model's own kind of errors.
        """
        return instruments.first_stage(self)

    def overidentification(self) -> instruments.ChiSquaredTest:
        """Test that the instruments agree, if there are more than endogenous terms.

        A small `p` says that some are related to the noise, or that the effect differs among rows.
        """
        return instruments.overidentification(self)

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
        """Write findings, tables and plots on the training data to one HTML file."""
        from lineal.report.page import write_report

        write_report(self, data, path, y, weights)

    def to_torch(self) -> Any:
        """Build an `nn.Module` that predicts the same, as a column, from numeric features.

        It takes a column for each of `terms` after the intercept: for a fit on arrays, X itself.
        """
        from lineal.export.torch_module import as_module

        return as_module(self)

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> str:
        """Return the text that `print` shows: coefficients, measures of fit and notes.

        A term with many levels takes one line, unless `all_levels`.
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

    def save(self, path: AnyPath) -> None:
        """Write JSON that `lineal.load` reads back bit for bit."""
        from lineal.export.model_file import write_model

        write_model(self, path)


def load(path: AnyPath) -> Model:
    """Read a model that `Model.save` or `lineal fit -o` wrote."""
    from lineal.export.model_file import read_model

    return Model(**vars(read_model(path)))
