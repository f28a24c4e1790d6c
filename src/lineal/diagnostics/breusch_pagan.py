"""The Breusch-Pagan test of constant variance, from sums that add over blocks."""

import functools
import operator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import chdtrc

from lineal.diagnostics.residual_tests import Test
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats
from lineal.linalg.block import NO_TERM, Block, Columns, NotFinite
from lineal.linalg.gram import gram_matrix
from lineal.linalg.moments import Moments, summarise
from lineal.linalg.origin import Origin

_TILE_CELLS = 1 << 20
# A fit without a factor may have been chosen to avoid a large matrix of terms by terms.
_MOST_TERMS_WITHOUT_FACTOR = 2000
_DEPENDENT = 1e-11


class BreuschPagan:
    """Regresses the squared residuals on the model's columns and a constant."""

    blank = Test("Breusch-Pagan", "constant variance")

    def __init__(self, model: Fitted) -> None:
        own, solution = model.design.columns, model.solution
        self._shift, self._mix = solution.shift[own.dense], None
        if hat := model.estimated.leverage:
            # The same span from columns that are nearly orthogonal, so that float64 is enough.
            self._mix = hat.whitener[np.ix_(own.dense, own.dense)].T
        self._possible = bool(hat) or own.size <= _MOST_TERMS_WITHOUT_FACTOR
        if not hat and own.size >= solution.rows:  # they would fit any squares exactly
            self._possible = False
        self._endogenous = bool(model.design.endogenous)
        self._sizes = tuple(own.level_counts)
        added = int(not own.intercept)
        positions = tuple(np.where(p == NO_TERM, p, p + added) for p in own.positions)
        self._columns = Columns(own.size + added, True, own.dense + added, own.groups, positions)
        self._total: Moments | None = None
        self._overflowed = False

    @np.errstate(all="ignore")
    def sums(self, block: Block, scaled: Floats) -> Moments | None:
        """Sums a block, on any thread. `add` takes the results in order."""
        if self._endogenous or not self._possible or not len(block):
            return None
        width, parts = len(self._shift), []
        block = replace(block, target=scaled * scaled - 1, weights=block.counts, sizes=self._sizes)
        # Large tiles, since the sums of each hold a table of all the levels.
        for tile in block.tiles(width + 1, least=max(256, _TILE_CELLS // (width + 1))):
            numbers = tile.numbers - self._shift
            tile.numbers = numbers if self._mix is None else numbers @ self._mix
            try:
                parts.append(summarise(tile, Origin(np.zeros(width + 1))))
            except NotFinite:
                self._overflowed = True
                return None
        total: Moments = functools.reduce(operator.add, parts)
        return total if block.counts is None else replace(total, rows=int(block.counts.sum()))

    def add(self, sums: Moments | None) -> None:
        if sums is not None:
            self._total = sums if self._total is None else self._total + sums

    def test(self) -> Test:
        """Returns Koenker's form, n R², which does not assume normal noise."""
        if self._endogenous:
            return self.blank._replace(note="the test does not hold with endogenous terms")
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
