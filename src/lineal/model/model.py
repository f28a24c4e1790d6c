"""The fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lineal.design.new_rows import NewRows
from lineal.errors import LinealError, check_choice, warn
from lineal.files import AnyPath
from lineal.inference import gaussian
from lineal.inference.wald import FTest
from lineal.model import hypotheses
from lineal.model.mistakes import OUR_NAMES
from lineal.model.new_data import Request, map_new_rows
from lineal.model.prediction import Predictor, warn_of
from lineal.model.statistics import Statistics
from lineal.numerics.arrays import Floats
from lineal.solvers.solution import PenaltyPath

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.diagnostics.checks import Checks

Scale = Literal["target", "formula"]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Statistics):
    """What `lineal.fit` and `lineal.load` return. It is immutable; print it for a summary.

    `coef`, `se`, `t_values` and `p_values` are aligned with `terms`. A value that is undefined is
    NaN, and `notes` says why.
    """

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self)

    def predict(self, data: Any, *, scale: Scale = "target", client: Any = None) -> Floats:
        """A value for each row, in the target's own units. NaN where a row cannot be priced.

        `data` is whatever `fit` takes, or rows by name: a dict, a pandas Series, a list of dicts.
        `scale="formula"` leaves a transformed target as the formula has it.
        """
        check_choice("scale", scale, ("target", "formula"))
        run = partial(self._predictor.predict, own_units=scale == "target")
        found = list(map_new_rows(self.design, data, run, Request(client=client)))
        warn_of([shortfall for _, shortfall in found])
        parts = [values for values, _ in found]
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
        """`intervals` in consecutive pieces, for results that would not fit in memory."""
        gaussian.check_level(level)
        check_choice("scale", scale, ("target", "formula"))
        if (penalty := self.solution.penalty) and 0 < (count := len(penalty.held_out)) < (
            level / (1 - level) - 1e-9
        ):
            warn(f"{count:,} held-out errors are too few for limits at {level:g}. Lower the level.")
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
        from lineal.model.torch_module import as_module

        return as_module(self)

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> str:
        """What `print` shows. A term with many levels takes one line, unless `all_levels`."""
        from lineal.model.summary import as_text

        return as_text(self, level, all_levels)

    if not TYPE_CHECKING:  # or any name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            if name in OUR_NAMES:
                raise AttributeError(f"A lineal model has no {name!r}. Use {OUR_NAMES[name]}.")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return str(self.summary())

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

    return read_model(path)
