"""The results of the tests on the residuals."""

import math
from typing import NamedTuple


class Test(NamedTuple):
    test: str
    of: str
    statistic: float = math.nan
    df: int | None = None
    p: float = math.nan
    note: str | None = None


class ResidualTests(NamedTuple):
    breusch_pagan: Test
    jarque_bera: Test
    durbin_watson: Test
