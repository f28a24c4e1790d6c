"""Tests of constant variance and normality, from sums that add over blocks."""

import functools
import math
import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import chdtrc

from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats
from lineal.linalg.block import NO_TERM, Block, Columns, NotFinite
from lineal.linalg.gram import gram_matrix
from lineal.linalg.moments import Moments, summarise
from lineal.linalg.origin import Origin

_TILE_CELLS = 1 << 20
_MOST_TERMS_WITHOUT_FACTOR = (
    2000  # a larger matrix of terms by terms is what SGD was chosen to avoid
)
_DEPENDENT = 1e-11


class Test(NamedTuple):
    test: str
    of: str
    statistic: float = math.nan
    df: int | None = None
    p: float = math.nan
    note: str | None = None


class Spread:
    """Regresses the squared residuals on the model's columns and a constant."""

    blank = Test("Breusch-Pagan", "constant variance")

    def __init__(self, model: Fitted) -> None:
        own, solution = model.design.columns, model.solution
        self._shift, self._mix = solution.shift[own.dense], None
        if hat := model.estimate.leverage:
            # The same span from columns that are nearly orthogonal, so that float64 is enough.
            self._mix = hat.whitener[np.ix_(own.dense, own.dense)].T
        self._possible = bool(hat) or own.size <= _MOST_TERMS_WITHOUT_FACTOR
        if not hat and own.size >= solution.rows:  # they would fit any squares exactly
            self._possible = False
        self._sizes = tuple(own.level_counts)
        added = int(not own.intercept)
        positions = tuple(np.where(p == NO_TERM, p, p + added) for p in own.positions)
        self._columns = Columns(own.size + added, True, own.dense + added, own.groups, positions)
        self._total: Moments | None = None
        self._overflowed = False

    @np.errstate(all="ignore")
    def sums(self, block: Block, scaled: Floats) -> Moments | None:
        """For any thread; `add` takes the results in order."""
        if not self._possible or not len(block):
            return None
        width, parts = len(self._shift), []
        block = replace(block, target=scaled * scaled - 1, weights=None, sizes=self._sizes)
        # Large tiles, since the sums of each hold a table of all the levels.
        for tile in block.tiles(width + 1, least=max(256, _TILE_CELLS // (width + 1))):
            numbers = tile.numbers - self._shift
            tile.numbers = numbers if self._mix is None else numbers @ self._mix
            try:
                parts.append(summarise(tile, Origin(np.zeros(width + 1))))
            except NotFinite:
                self._overflowed = True
                return None
        return functools.reduce(operator.add, parts)

    def add(self, sums: Moments | None) -> None:
        if sums is not None:
            self._total = sums if self._total is None else self._total + sums

    def test(self) -> Test:
        """Koenker's form, n R², which does not assume normal noise."""
        if self._total is None or self._overflowed:
            why = "the values are too large" if self._possible else "there are too many terms"
            return self.blank._replace(note=why)
        gram, rows = gram_matrix(self._total, self._columns).high, self._total.rows
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        gram = gram / norms / norms[:, None]
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
        if not centred.diagonal()[:-1].max(initial=0) > _DEPENDENT:
            return self.blank._replace(note="no term varies")
        if not centred[-1, -1] > _DEPENDENT:
            return self.blank._replace(note="the residuals are all of one size")
        factor, order, rank, _ = lapack.dpstrf(centred[:-1, :-1], tol=_DEPENDENT)
        effects = solve_triangular(factor[:rank, :rank], centred[order[:rank] - 1, -1], trans="T")
        statistic = float(rows * (effects @ effects) / centred[-1, -1])
        p = float(chdtrc(rank, statistic))
        return self.blank._replace(statistic=statistic, df=int(rank), p=p)


class Shape:
    """The residuals' first four moments."""

    def __init__(self) -> None:
        self._powers = np.zeros(5)  # about the first block's mean, so that little cancels
        self._centre = 0.0

    @np.errstate(all="ignore")
    def add(self, scaled: Floats) -> None:
        if not len(scaled):
            return
        if not self._powers[0]:
            self._centre = float(scaled.mean())
        off = scaled - self._centre
        square = off * off
        self._powers += np.array([len(off), off.sum(), square.sum(), square @ off, square @ square])

    @np.errstate(all="ignore")
    def moments(self) -> tuple[float, float]:
        """Skewness and excess kurtosis."""
        _, mean, second, third, fourth = self._powers / self._powers[0]
        variance = second - mean**2
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return float(skew), float(kurtosis - 3)

    def normality(self) -> Test:
        skew, excess = self.moments()
        statistic = float(self._powers[0]) / 6 * (skew * skew + excess * excess / 4)
        note = f"skewness {skew:.2f}, excess kurtosis {excess:.2f}"
        return Test("Jarque-Bera", "normality", statistic, 2, float(chdtrc(2, statistic)), note)
