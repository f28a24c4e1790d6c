"""The Jarque-Bera test of normality, from sums that add over blocks."""

import numpy as np
from scipy.special import chdtrc

from lineal.diagnostics.residual_tests import Test
from lineal.linalg.arrays import Floats


class JarqueBera:
    """Sums the residuals' first four moments."""

    def __init__(self) -> None:
        self._powers = np.zeros(5)  # about the first block's mean, so that little cancels
        self._centre = 0.0

    @np.errstate(all="ignore")
    def add(self, scaled: Floats, counts: Floats | None = None) -> None:
        if not len(scaled):
            return
        if not self._powers[0]:
            self._centre = float(scaled.mean())
        off = scaled - self._centre
        square = off * off
        rows, first, second = float(len(off)), off, square
        if counts is not None:
            rows, first, second = counts.sum(), counts * off, counts * square
        self._powers += np.array([rows, first.sum(), second.sum(), second @ off, second @ square])

    @np.errstate(all="ignore")
    def moments(self) -> tuple[float, float]:
        """Skewness and excess kurtosis."""
        _, mean, second, third, fourth = self._powers / self._powers[0]
        variance = second - mean**2
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return float(skew), float(kurtosis - 3)

    def test(self) -> Test:
        skew, excess = self.moments()
        statistic = float(self._powers[0]) / 6 * (skew * skew + excess * excess / 4)
        note = f"skewness {skew:.2f}, excess kurtosis {excess:.2f}"
        return Test("Jarque-Bera", "normality", statistic, 2, float(chdtrc(2, statistic)), note)
