"""The estimates and tests that a model gives without any rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lineal.fitted import hypotheses, instruments
from lineal.fitted.absorbed import absorbed_effects
from lineal.fitted.statistics import Fitted
from lineal.inference.wald import FTest

if TYPE_CHECKING:
    import polars as pl


class Tested(Fitted):
    """The part of `Model` that answers from the coefficients and their covariance alone."""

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
