"""The estimates and tests that a model gives without any rows."""

from typing import TYPE_CHECKING, Any, Literal

from lineal.fitted.absorbed import absorbed_effects
from lineal.fitted.statistics import Fitted
from lineal.inference.wald import FTest

if TYPE_CHECKING:
    import polars as pl

    from lineal.fitted.coefficient import Coefficient
    from lineal.fitted.instruments import ChiSquaredTest


class Tested(Fitted):
    """The part of `Model` that answers from the coefficients and their covariance alone."""

    __iter__ = None  # or Python would iterate by calling __getitem__ with 0, 1, ...

    def __getitem__(self, term: str) -> "Coefficient":
        """Look up one coefficient by its name, as in `model["age"]`.

        Returns:
            Its row of `table()`, with a 95% confidence interval.
        """
        from lineal.fitted.coefficient import coefficient

        return coefficient(self, term)

    def __contains__(self, term: object) -> bool:
        """Whether this is one of `terms`."""
        return isinstance(term, str) and term in self.design.names

    def estimate(self, combinations: Any, level: float = 0.95) -> "pl.DataFrame":
        """Estimate linear combinations of the coefficients, with their standard errors.

        Args:
            combinations: Text such as `"a + 2 * b - 1"`, a list of such texts, or a matrix with a
                column for each of `terms`. A baseline level counts as 0.
            level: The confidence level.

        Returns:
            A row for each `combination`, with its `estimate`, `se`, `t`, `p`, `lower`, `upper` and
            `note`.
        """
        from lineal.fitted.hypotheses import estimate

        return estimate(self, combinations, level)

    def term_tests(self, type: Literal[1, 2, 3] = 2) -> "pl.DataFrame":
        """Test whether each whole term matters, as in an analysis of variance.

        Args:
            type: Type 1 tests a term after the earlier ones, and type 2 after all that do not
                contain it. Type 3 tests it after all the others, with sum contrasts.

        Returns:
            A row for each `term`, with its `df`, `sum_sq`, `f`, `p` and `note`.
        """
        from lineal.fitted.anova import anova_table

        return anova_table(self, type)

    def test(self, restrictions: Any, values: Any = None) -> FTest:
        """Test linear restrictions on the coefficients jointly.

        Args:
            restrictions: Text such as `"area = 2 * age, district[North] = 0"`, or a matrix with a
                column for each of `terms`. A baseline level counts as 0.
            values: For a matrix, what `matrix @ coef` is tested against. The default is 0.

        Returns:
            The F test, with the model's own kind of standard errors.
        """
        from lineal.fitted.hypotheses import restriction_test

        return restriction_test(self, restrictions, values)

    def absorbed_effects(self) -> "pl.DataFrame":
        """Return the estimates of the fixed effects.

        The first effect carries the constant. Each later one is 0 at its first level, in each set
        of levels that the rows connect, and only differences within such a set have a meaning.

        Returns:
            A row for each level of each effect, with its `column`, `level` and `estimate`.
        """
        return absorbed_effects(self.design)

    def first_stage(self) -> "pl.DataFrame":
        """Test that the instruments move each endogenous term.

        Returns:
            A row for each such `term`, with `f` and `p` by the model's own kind of standard errors.
        """
        from lineal.fitted.instruments import first_stage

        return first_stage(self)

    def overidentification(self) -> "ChiSquaredTest":
        """Test that the instruments agree, if there are more of them than endogenous terms.

        Returns:
            The test. A small `p` says that some instruments are related to the noise, or that the
            effect differs among rows.
        """
        from lineal.fitted.instruments import overidentification

        return overidentification(self)
