"""The results of the tests on the residuals."""

import math
from typing import NamedTuple

from scipy.special import chdtrc


class Test(NamedTuple):
    """A test's name, the assumption that it is `of`, and its result."""

    test: str
    of: str
    statistic: float = math.nan
    df: int | None = None
    p: float = math.nan
    note: str | None = None

    def of_share(self, share: float) -> "Test":
        """Returns a chi-squared test as if only this share of its rows were independent."""
        if self.df is None:
            return self
        statistic = self.statistic * share
        return self._replace(statistic=statistic, p=float(chdtrc(self.df, statistic)))


class ResidualTests(NamedTuple):
    breusch_pagan: Test
    jarque_bera: Test
    durbin_watson: Test
