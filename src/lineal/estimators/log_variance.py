"""A regression of log variance on squared residuals, and the quantiles that calibrate it.

It is a gamma regression with a log link, in which a residual counts as at most 4 sigmas. If the
noise has one shape at every scale, that cap moves only the intercept, which the quantiles undo.
Squares suit limits better than sizes do: across shapes of noise, the 95% point is close to two
standard deviations, and anywhere from two to three mean sizes.

Where the shape differs between rows, a second regression corrects the first: of the 95% point of
what is left, shrunk hard, so that only large groups of rows move.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from lineal.linalg.arrays import Floats
from lineal.linalg.block import NO_TERM, ONES, Block, Columns

CAP = 16.0  # of a squared residual over its variance
PRIOR_ROWS = 4.0  # a level is shrunk as if it also had so many ordinary rows
_FLOOR = 1e-5  # times the mean size: a residual of 0 counts as this
_TAIL = 0.05
_SHAPE_ROWS = 60.0  # as `PRIOR_ROWS`, in the second regression
_SMOOTHING = 0.15  # of the pinball loss, in log variance
_DENSITY = 0.115  # of the log of squared normal noise, at its 95% point
_MOST_STEPS = 100
_CONVERGED = 1e-7  # the gain in a step, for each row
_MOST_RANKS = 1999
_TILE_CELLS = 1 << 20

# From log squares less their fit: each row's loss, which is convex, and its slope. Under normal
# noise, its expected curvature is 1.
_Loss: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


class LogSigma(NamedTuple):
    """A linear model of log sigma, with its values on the training rows."""

    coef: Floats
    shift: Floats
    fitted: Floats
    held_out: Floats  # what each row would get from a fit without it, to first order


def _matrix(block: Block, columns: Columns) -> tuple[Any, Floats, Floats, Floats]:
    """Returns the scaled design matrix, with each term's shift, unit and penalty."""
    rows, size = len(block), columns.size
    shift, unit, penalty = np.zeros(size), np.ones(size), np.full(size, PRIOR_ROWS)
    penalty[0] = 0.0
    terms, values = [np.zeros(rows, np.int32)], [np.ones(rows)]
    for term, x in zip(columns.dense.tolist(), np.asarray(block.numbers).T, strict=True):
        low, high = x.min(), x.max()
        shift[term], unit[term] = x.mean() if low < high else low, high - low or 1.0
        if ((x > low) & (x < high)).any():  # or else it is an indicator, and is shrunk as a level
            unit[term] *= ((x - shift[term]) / unit[term]).std()
            penalty[term] = 1.0
        terms.append(np.full(rows, term, np.int32))
        values.append((x - shift[term]) / unit[term])
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        assert NO_TERM not in positions
        own = positions[tuple(block.codes[factor] for factor in group.factors)]
        for index, value in enumerate(group.values):
            x = np.ones(rows) if value == ONES else block.slopes[:, value]
            unit[positions[..., index]] = root = np.linalg.norm(x) / math.sqrt(rows) or 1.0
            terms.append(own[:, index].astype(np.int32))
            values.append(x / root)
    starts = np.arange(rows + 1) * len(terms)
    parts = np.column_stack(values).ravel(), np.column_stack(terms).ravel(), starts
    return sparse.csr_array(parts, shape=(rows, size)), shift, unit, penalty


def _gamma(excess: Floats) -> tuple[Floats, Floats]:
    ratios = np.exp(capped := np.minimum(excess, math.log(CAP)))
    return ratios + CAP * (excess - capped) - excess, ratios - 1


def _pinball(excess: Floats) -> tuple[Floats, Floats]:
    losses = _SMOOTHING * np.logaddexp(0, excess / _SMOOTHING) - _TAIL * excess
    return losses / _DENSITY, (expit(excess / _SMOOTHING) - _TAIL) / _DENSITY


def _minimised(
    loss: _Loss, X: Any, gram: Floats, logs: Floats, counts: Floats, penalty: Floats
) -> tuple[Floats, Floats]:
    """Returns the coefficients, and the part of each row's fit that is due to the row itself."""
    # The information does not depend on the coefficients, so all the steps share one inverse.
    inverse = np.linalg.inv(gram + np.diag(penalty))

    def at(coef: Floats) -> tuple[float, Floats]:
        losses, slopes = loss(logs - X @ coef)
        return float(counts @ losses + penalty @ coef**2 / 2), slopes

    coef = np.zeros(len(gram))
    value, slopes = at(coef)
    for _ in range(_MOST_STEPS):
        slope = X.T @ (counts * slopes) - penalty * coef
        step = inverse @ slope
        while (gain := step @ slope) > _CONVERGED * counts.sum():
            if (trial := at(coef + step))[0] <= value - gain / 4:
                break
            step /= 2
        else:
            break
        coef, (value, slopes) = coef + step, trial
    tile = _TILE_CELLS // len(gram)
    tiles = (X[start : start + tile] for start in range(0, len(logs), tile))
    leverage = np.concatenate([each.multiply(each @ inverse).sum(axis=1) for each in tiles])
    return coef, slopes * leverage / (1 - np.minimum(leverage, 0.5))


def log_sigma(block: Block, columns: Columns, counts: Floats) -> LogSigma:
    """Fits the sizes of the residuals, which are the block's target and are not all 0."""
    X, shift, unit, penalty = _matrix(block, columns)
    sizes, gram = np.abs(block.target), (X.T @ X.multiply(counts[:, None])).toarray()
    typical = sizes @ counts / counts.sum()
    logs = 2 * np.log(np.maximum(sizes / typical, _FLOOR))
    coef, own_part = _minimised(_gamma, X, gram, logs, counts, penalty)
    left = logs - X @ coef + own_part
    left -= np.quantile(at_even_ranks(left, counts), 1 - _TAIL)
    more, own_more = _minimised(_pinball, X, gram, left, counts, _SHAPE_ROWS * np.sign(penalty))
    coef += more
    coef[0] += 2 * math.log(typical)
    fitted = X @ coef
    return LogSigma(coef / unit / 2, shift, fitted / 2, (fitted - own_part - own_more) / 2)


def at_even_ranks(values: Floats, counts: Floats) -> Floats:
    """Returns the values in order or, of many, those that divide the rest into equal parts."""
    order = np.argsort(values)
    ends = counts[order].cumsum()
    kept = int(min(ends[-1], _MOST_RANKS))
    ranks = np.ceil((ends[-1] + 1) * np.arange(1, kept + 1) / (kept + 1))
    return np.asarray(values[order[ends.searchsorted(ranks)]])
