"""The uncertainty of the coefficients, held in whitened coordinates, where nothing cancels.

With W the solution's whitener, a combination c of the coefficients has the whitened form u = W·c
(for c taken about the shift), and the variance ‖rootᵀu‖². Classically, root is just sigma.
"""

from dataclasses import dataclass, field

import numpy as np

from lineal.linalg.arrays import Floats, row_norms
from lineal.linalg.double_double import Double
from lineal.linalg.solution import Factorisation

NEGLIGIBLE = 1e-7  # of a typical standard error: the root of the rounding in a variance
_HARMLESS_CANCELLATION = 1e3


@dataclass(frozen=True)
class Covariance:
    kind: str  # "classical", "hc0" to "hc3" or "cluster"
    bread: Factorisation
    root: Floats | float
    df: int
    clusters: int = 0
    withheld: tuple[int, ...] = ()  # terms whose errors are too small to test with
    # Rows of leverage 1, whitened. Their noise is unknown, and so is any variance that needs it.
    blind: Floats = field(default_factory=lambda: np.empty((0, 0)))
    confined: tuple[int, ...] = ()  # terms that rest on a level within one cluster; not saved
    error: float = 0.0  # estimated relative error of the worst standard error; not saved

    @property
    def description(self) -> str:
        if self.clusters:
            return f"errors clustered in {self.clusters:,} groups"
        return f"{self.kind.upper()} errors"

    def standard_errors(self, intercept: bool) -> Floats:
        """Returns the standard error of each coefficient."""
        unit_se = self.bread.unit_se
        if isinstance(self.root, float):
            return self.root * unit_se
        # Rows of unit length, since a column's units may be too extreme to square.
        with np.errstate(all="ignore"):
            return self.errors(whitened(self.bread, intercept) / unit_se[:, None]) * unit_se

    def errors(self, whitened: Floats) -> Floats:
        """The standard error of each row's combination."""
        if isinstance(self.root, float):
            return self.root * row_norms(whitened)
        sizes, errors = row_norms(whitened), row_norms(whitened @ self.root)
        errors[errors <= NEGLIGIBLE * sizes * np.abs(self.root).max()] = 0.0
        if self.blind.size:
            errors[row_norms(whitened @ self.blind.T) > NEGLIGIBLE * sizes] = np.nan
        return errors


def whitened(
    solution: Factorisation, intercept: bool, combinations: Floats | None = None
) -> Floats:
    """A row for each combination of the coefficients, or else for each coefficient."""
    readers = solution.whitener.T.copy()
    if intercept:
        reader = readers[0] - solution.shift @ readers
        parts = np.abs(solution.shift) @ np.abs(readers)
        if parts.max() > _HARMLESS_CANCELLATION * np.abs(reader).max():
            at_zero = np.append(1.0, -solution.shift[1:])[:, None]
            reader = (Double(at_zero) * Double(readers)).folded().high
        readers[0] = reader
    return readers if combinations is None else combinations @ readers
