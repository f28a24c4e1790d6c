"""The estimates and tests that a model gives without any rows."""

from typing import TYPE_CHECKING, Any, Literal

from lineal.fitted import anova, hypotheses, instruments
from lineal.fitted.absorbed import absorbed_effects
from lineal.fitted.coefficient import Coefficient, coefficient
from lineal.fitted.statistics import Fitted
from lineal.inference.wald import FTest

if TYPE_CHECKING:
    import polars as pl


class Tested(Fitted):
    """The part of `Model` that answers from the coefficients and their covariance alone."""

    __iter__ = None  # or Python would iterate by calling __getitem__ with 0, 1, ...

    def __getitem__(self, term: str) -> Coefficient:
        """Return one row of `table()`, with `coef`, `se`, `t`, `p`, `lower` and `upper`."""
        return coefficient(self, term)

    def __contains__(self, term: object) -> bool:
        """Whether this is one of `terms`."""
        return isinstance(term, str) and term in self.design.names

    def estimate(self, combinations: Any, level: float = 0.95) -> "pl.DataFrame":
        """Estimate linear combinations of the coefficients, such as "a + 2 * b - 1".

        Give one, a list, or a matrix with a column for each of `terms`. A baseline level counts
        as 0. Returns a row for each: combination, estimate, se, t, p, lower, upper, note.
        """
        return hypotheses.estimate(self, combinations, level)

    def term_tests(self, type: Literal[1, 2, 3] = 2) -> "pl.DataFrame":
        """Test whether each whole term matters, as a table: term, df, sum_sq, f, p, note.

        Type 1 tests a term after the earlier ones, type 2 after all that do not contain it, and
        type 3 after all the others, with sum contrasts whatever the baselines.
        """
        return anova.anova_table(self, type)

    def test(self, restrictions: Any, values: Any = None) -> FTest:
        """Test linear restrictions jointly, as in "area = 2 * age, district[North] = 0".

        A baseline level counts as 0. A matrix tests that matrix @ coef is `values`, or else 0.
        """
        return hypotheses.restriction_test(self, restrictions, values)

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
