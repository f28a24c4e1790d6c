"""The uncertainty of the coefficients, held in whitened coordinates, where nothing cancels.

With W the solution's whitener, a combination c of the coefficients has the whitened form u = W·c
(for c taken about the shift), and the variance ‖rootᵀu‖². Classically, root is just sigma.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lineal.errors import counted, listed, printable
from lineal.execution.threads import blas_for
from lineal.linalg.arrays import Floats, row_norms
from lineal.linalg.double_double import Double
from lineal.linalg.solution import Factorisation

NEGLIGIBLE = 1e-7  # of a typical standard error: the root of the rounding in a variance
SERIAL = {"hac": "Newey-West", "driscoll-kraay": "Driscoll-Kraay"}
_HARMLESS_CANCELLATION = 1e3
_STRIP = 256


@dataclass(frozen=True)
class Covariance:
    """The covariance of the coefficients, as a factorisation (the bread) and a root of the meat."""

    kind: str  # "classical", "hc0" to "hc3", "cluster", "hac", "driscoll-kraay" or "kernel"
    bread: Factorisation
    root: Floats | float
    df: int
    clusters: int = 0  # the fewest in any one way
    withheld: tuple[int, ...] = ()  # terms whose errors are too small to test with
    # Rows of leverage 1, whitened, or a sketch of many. Any variance that needs one is unknown.
    blind: Floats = field(default_factory=lambda: np.empty((0, 0)))
    ways: tuple[tuple[str, int], ...] = ()  # each column of clusters, with their number
    lags: int = 0
    confined: tuple[int, ...] = ()  # terms that rest on a level within one cluster; not saved
    error: float = 0.0  # estimated relative error of the worst standard error; not saved
    # What the notes and the model both ask for, and is slow to find with many terms.
    known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def description(self) -> str:
        if self.kind in SERIAL:
            return f"{SERIAL[self.kind]} errors with {counted(self.lags, 'lag')}"
        if self.kind == "kernel":
            return "Powell's kernel errors"
        if self.ways:
            ways = (f"{printable(name)} ({count:,})" for name, count in self.ways)
            return f"errors clustered by {listed(ways)}"
        if self.clusters:
            return f"errors clustered in {self.clusters:,} groups"
        return f"{self.kind.upper()} errors"

    @cached_property
    def largest(self) -> float:
        """The root's largest entry, against which others count as rounding."""
        return float(max(np.max(self.root), -np.min(self.root)))

    @cached_property
    def columns(self) -> Floats:
        """The root without the zero columns that pad it."""
        root = np.asarray(self.root)
        return root[:, : np.flatnonzero(root.any(axis=0)).max(initial=-1) + 1]

    def as_in_the_fit(self) -> AbstractContextManager[None]:
        """Returns a context with the fit's number of BLAS threads.

        They sway the last bit of what is `known`, and a loaded model must agree.
        """
        return blas_for(0, len(self.bread.coef))

    def standard_errors(self, intercept: bool) -> Floats:
        """Returns the standard error of each coefficient."""
        unit_se = self.bread.unit_se
        if isinstance(self.root, float):
            return self.root * unit_se
        if (key := ("errors", intercept)) not in self.known:
            readers, starts = unit_readers(self.bread, intercept), range(0, len(unit_se), _STRIP)
            with self.as_in_the_fit():
                errors = [self.errors(readers[i : i + _STRIP, i:], i) for i in starts]
            self.known[key] = np.concatenate(errors) * unit_se
        return np.array(self.known[key])

    def errors(self, whitened: Floats, skipped: int = 0) -> Floats:
        """The standard error of each row's combination. The rows may skip some leading zeros."""
        if isinstance(self.root, float):
            return self.root * row_norms(whitened)
        parts = whitened @ self.columns[skipped:]
        with np.errstate(over="ignore"):
            sizes, errors = row_norms(whitened), row_norms(parts)
        if (far := (errors < 1e-140) | (errors > 1e140)).any():  # their squares are out of range
            errors[far] = np.hypot.reduce(parts[far], axis=1, initial=0.0)
        errors[errors <= NEGLIGIBLE * sizes * self.largest] = 0.0
        if self.blind.size:
            errors[row_norms(whitened @ self.blind[:, skipped:].T) > NEGLIGIBLE * sizes] = np.nan
        return errors


def whitened(solution: Factorisation, intercept: bool) -> Floats:
    """Returns the whitened form of each coefficient, as a row."""
    readers = solution.whitener.T.copy()
    if intercept:
        used = np.flatnonzero(at_zero := np.append(1.0, -solution.shift[1:]))
        at_zero, parts = at_zero[used], readers[used]
        reader, sizes = at_zero @ parts, np.abs(at_zero[1:]) @ np.abs(parts[1:])
        if sizes.max() > _HARMLESS_CANCELLATION * np.abs(reader).max():
            reader = (Double(at_zero[:, None]) * Double(parts)).folded().high
        readers[0] = reader
    return readers


def unit_readers(solution: Factorisation, intercept: bool) -> Floats:
    """The same in rows of unit length, since a column's units may be too extreme to square."""
    readers = whitened(solution, intercept)
    with np.errstate(all="ignore"):
        readers /= np.where(np.isnan(solution.coef), 1.0, solution.unit_se)[:, None]
    return readers
