"""Learns a normal prior on the coefficients by marginal likelihood, from their sums of products.

A coefficient's prior variance, over the noise's, is exp(size − smoothness · roughness). Its
roughness is given, and is 0 outside splines. The columns of one term share the other two.
"""

import math
from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats, Ints, row_squares
from lineal.linalg.triangular import invert_upper

USUAL_SMOOTHNESS = 1.5  # 1 is a random walk, and 2 much like a cubic smoothing spline
_SMOOTHNESS_PRECISION = 2.0  # of its own prior, which matters for a spline of few columns
_MOST_SMOOTHNESS = 4.0
# Bounds on a term's prior sum of squares, over the noise's variance. The upper one keeps the
# matrix that is factorised well clear of singular.
LEAST_SIGNAL, MOST_SIGNAL = 1e-4, 1e12
_TINY = 1e-300


class Sums(NamedTuple):
    """Products of the columns and the target, with weights that average 1."""

    gram: Floats
    cross: Floats
    squares: float
    degrees: int  # the rows, less one if the sums are about the means


class Prior(NamedTuple):
    """A normal prior on the coefficients, with a size and a smoothness for each term."""

    terms: Ints  # for each column
    roughness: Floats  # for each column
    size: Floats  # for each term
    smoothness: Floats  # for each term

    @classmethod
    def first(cls, sums: Sums, terms: Ints, roughness: Floats) -> "Prior":
        """Returns the prior under which each term varies as much as the noise does."""
        count = int(terms.max(initial=-1)) + 1
        unit = cls(terms, roughness, np.zeros(count), np.full(count, USUAL_SMOOTHNESS))
        return unit._replace(size=np.log(max(sums.degrees, 1) / unit.signals(sums)))

    @property
    def deviations(self) -> Floats:
        return np.exp((self.size[self.terms] - self.smoothness[self.terms] * self.roughness) / 2)

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.terms, values, len(self.size)), np.float64)

    def signals(self, sums: Sums) -> Floats:
        """Returns each term's prior sum of squares, or 1 if its columns are constant."""
        found = self.totals(self.deviations**2 * sums.gram.diagonal())
        return np.where(found > 0, found, 1.0)


class Posterior(NamedTuple):
    """The posterior of the coefficients, in units of each coefficient's prior deviation."""

    prior: Prior
    coef: Floats
    root: Floats  # times its transpose, the covariance over the noise's variance
    freedom: Floats  # the share of each coefficient that the data decides
    squares: float  # of the residuals and of `coef`
    evidence: float  # the log marginal likelihood, up to a constant


def precision(gram: Floats, deviations: Floats) -> Floats:
    """Returns the posterior precision, in units of the prior deviations."""
    matrix: Floats = gram * deviations
    matrix *= deviations[:, None]
    matrix[np.diag_indices(len(matrix))] += 1
    return matrix


def posterior(sums: Sums, prior: Prior) -> Posterior:
    """Returns the posterior under a prior, with its marginal likelihood."""
    deviations = prior.deviations
    upper = np.asarray(np.linalg.cholesky(precision(sums.gram, deviations), upper=True), np.float64)
    root = invert_upper(upper)
    half = (sums.cross * deviations) @ root
    squares = max(sums.squares - float(half @ half), 1e-14 * sums.squares, _TINY)
    evidence = -sums.degrees / 2 * math.log(squares) - float(np.log(upper.diagonal()).sum())
    return Posterior(prior, root @ half, root, (1 - row_squares(root)).clip(0), squares, evidence)


def improved(sums: Sums, found: Posterior) -> Prior:
    """Takes MacKay's step in each size, and a Newton step in each smoothness."""
    prior, roughness = found.prior, found.prior.roughness
    energy = found.coef**2 * (max(sums.degrees, 1) / found.squares)
    freedoms, energies = prior.totals(found.freedom) + 1e-12, prior.totals(energy) + 1e-13
    centre = prior.totals(found.freedom * roughness) / freedoms
    slope = freedoms / 2 * (centre - prior.totals(energy * roughness) / energies)
    slope -= _SMOOTHNESS_PRECISION * (prior.smoothness - USUAL_SMOOTHNESS)
    curvature = prior.totals(found.freedom * (roughness - centre[prior.terms]) ** 2) / 2
    step = (slope / (curvature + _SMOOTHNESS_PRECISION)).clip(-0.5, 0.5)
    smoothness = (prior.smoothness + step).clip(0, _MOST_SMOOTHNESS)
    size = prior.size + np.log(energies / freedoms) + (smoothness - prior.smoothness) * centre
    return bounded(sums, prior._replace(size=size, smoothness=smoothness))


def bounded(sums: Sums, prior: Prior) -> Prior:
    unit = prior._replace(size=np.zeros(len(prior.size))).signals(sums)
    least, most = (np.log(signal / unit) for signal in (LEAST_SIGNAL, MOST_SIGNAL))
    return prior._replace(size=prior.size.clip(least, most))


def learned(sums: Sums, prior: Prior, steps: int = 100, enough: float = 0.02) -> Posterior:
    """Improves the prior until a step changes the evidence by less than `enough`."""
    found = posterior(sums, prior)
    for _ in range(steps):
        before, found = found.evidence, posterior(sums, improved(sums, found))
        if abs(found.evidence - before) < enough:
            break
    return found
