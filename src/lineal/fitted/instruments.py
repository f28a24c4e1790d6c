"""What a model with instruments says of them."""

import math
from typing import TYPE_CHECKING, NamedTuple

from lineal.errors import LinealError, counted
from lineal.estimators.estimate import InstrumentTests
from lineal.fitted.statistics import Fitted
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl


class ChiSquaredTest(NamedTuple):
    """A chi-squared test, as `model.overidentification` returns it.

    Attributes:
        name: Which test it is.
        statistic: The chi-squared statistic.
        df: Its degrees of freedom.
        note: Why `statistic` and `p` are NaN, if the test is undefined.
    """

    name: str
    statistic: float
    df: int
    note: str | None = None

    @property
    def p(self) -> float:
        """The p-value."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df, self.statistic))

    def __repr__(self) -> str:
        if self.note:
            return f"The test is undefined: {self.note}"
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.3g}"
        df = f"{counted(self.df, 'degree')} of freedom"
        return f"{self.name}: chi-squared = {self.statistic:.4g} on {df}, {p}"


def _tests(model: Fitted, wanted: str) -> InstrumentTests:
    if isinstance(tests := model.estimated.instruments, Unavailable):
        raise LinealError(f"There is no {wanted}: {tests.reason}.")
    return tests


def first_stage(model: Fitted) -> "pl.DataFrame":
    import polars as pl

    tests = _tests(model, "first stage").first_stages
    rows = [(term, test.f, test.p) for term, test in tests.items()]
    return pl.DataFrame(rows, {"term": str, "f": float, "p": float}, orient="row")


def overidentification(model: Fitted) -> ChiSquaredTest:
    found = _tests(model, "over-identification test").overidentification
    if isinstance(found, Unavailable):
        return ChiSquaredTest("", math.nan, 0, found.reason)
    return ChiSquaredTest(*found)
