"""A path of L1 fits from cross-products, and the duality gap that says when to stop.

Coordinate descent goes first. Once it crawls, as it does on correlated columns, Newton steps on
the active columns take over, with a Cholesky factor that follows them along the path.
"""

import math

import numpy as np

from lineal.estimators.penalised.cholesky import GIVEN, HALFWAY, SOLVED, backward, forward, remove
from lineal.linalg.arrays import EPSILON, Floats, Ints
from lineal.linalg.backends.numba.simd import inner, kernel

WORK_ROWS = 6
_CORRELATION, _SIGN, _DOWNHILL = range(3, WORK_ROWS)  # by column, by column, by active column
# With this on the diagonal, a dependent column makes a long step, which ends where another is 0.
_DAMPING = 1e-13
_DEPENDENT = 1e-10  # the share of a column's variance that the active ones leave
_STALE = 0.7  # a factor serves until the ridge term has fallen to this share
_MOST_STALLS = 10


@inner
def _gap(
    coef: Floats, correlation: Floats, squares: float, l1: float, l2: float, positive: bool
) -> float:
    """Returns a bound on the objective's distance from its least.

    `correlation` is Xᵀr / n, the loss's negative gradient, and `squares` the mean squared residual.
    The ridge term counts as more rows, and the residuals, scaled to be feasible, are the dual
    point.
    """
    largest = size = along = total = 0.0
    for j in range(len(coef)):
        net = correlation[j] - l2 * coef[j]
        largest = max(largest, net if positive else abs(net))
        size, along, total = size + abs(coef[j]), along + net * coef[j], total + net * net
        squares += l2 * coef[j] ** 2
    if l1 == 0:
        return total / (2 * l2)
    scale = min(1.0, l1 / largest) if largest > 0 else 1.0
    return squares * (1 - scale) ** 2 / 2 + l1 * size - scale * along


@kernel
def duality_gap(
    coef_in: Floats, correlation_in: Floats, squares: float, l1: float, l2: float
) -> float:
    """Returns the duality gap of coefficients of either sign."""
    return _gap(coef_in, correlation_in, squares, l1, l2, False)


@inner
def _fit_gap(
    cross: Floats, variance: float, coef: Floats, work: Floats, l1: float, l2: float, positive: bool
) -> tuple[float, float]:
    """Returns the duality gap and the objective."""
    squares, penalty = variance, 0.0
    for j in range(len(coef)):
        squares -= coef[j] * (cross[j] + work[_CORRELATION, j])
        penalty += l1 * abs(coef[j]) + l2 * coef[j] ** 2 / 2
    return _gap(
        coef, work[_CORRELATION], max(squares, 0.0), l1, l2, positive
    ), squares / 2 + penalty


@inner
def _correlate(gram: Floats, cross: Floats, coef: Floats, correlation: Floats) -> None:
    for k in range(len(coef)):
        correlation[k] = cross[k]
    for j in range(len(coef)):
        value = coef[j]
        if value:
            for k in range(len(coef)):
                correlation[k] -= gram[j, k] * value


@inner
def _sweep(
    gram: Floats, coef: Floats, correlation: Floats, l1: float, l2: float, positive: bool
) -> int:
    """Minimises along each column in turn, and returns how many are active."""
    count = 0
    for j in range(len(coef)):
        free = correlation[j] + gram[j, j] * coef[j]
        shrunk = max(free - l1, 0.0) - (0.0 if positive else max(-free - l1, 0.0))
        count += shrunk != 0
        change = (shrunk / (gram[j, j] + l2) if gram[j, j] > 0 else 0.0) - coef[j]
        if change:
            coef[j] += change
            for k in range(len(coef)):
                correlation[k] -= gram[j, k] * change
    return count


@inner
def _admit(
    gram: Floats, l2: float, factor: Floats, work: Floats, active: Ints, count: int, force: bool
) -> bool:
    """Adds the column active[count] to the factor. Only `force` adds a dependent one."""
    j = active[count]
    for i in range(count):
        work[GIVEN, i] = gram[j, active[i]]
    pivot = gram[j, j] + l2 - forward(factor, count, work)
    if pivot <= _DEPENDENT * gram[j, j] and not force:
        return False
    for i in range(count):
        factor[i, count] = work[HALFWAY, i]
    factor[count, count] = math.sqrt(max(pivot, 0.0) + _DAMPING * gram[j, j])
    return True


@inner
def _factorise(
    gram: Floats, coef: Floats, l2: float, factor: Floats, work: Floats, active: Ints
) -> int:
    """Factorises the active columns, sets dependent ones to 0, and returns how many are left."""
    count = 0
    for j in range(len(coef)):
        active[count] = j
        if coef[j] and _admit(gram, l2, factor, work, active, count, False):
            count, work[_SIGN, j] = count + 1, math.copysign(1.0, coef[j])
        else:
            coef[j] = 0.0
    return count


@inner
def _enlarge(
    gram: Floats,
    variance: float,
    coef: Floats,
    strengths: tuple[float, float, float],
    positive: bool,
    factor: Floats,
    work: Floats,
    active: Ints,
    count: int,
) -> int:
    """Admits the columns that are further from optimal than the active ones. Returns the count."""
    l1, l2, factored_l2 = strengths
    correlation, slack = work[_CORRELATION], 2 * EPSILON * math.sqrt(variance)
    for i in range(count):
        j = active[i]
        work[_DOWNHILL, i] = correlation[j] - l2 * coef[j] - l1 * work[_SIGN, j]
        slack = max(slack, abs(work[_DOWNHILL, i]) / math.sqrt(gram[j, j] + l2))
    excess, worst, most = work[SOLVED], -1, 0.0
    for j in range(len(coef)):
        over = (correlation[j] if positive else abs(correlation[j])) - l1
        excess[j] = 0.0 if coef[j] or not gram[j, j] > 0 else over / math.sqrt(gram[j, j] + l2)
        if excess[j] > most + 2 * slack:  # so that rounding does not choose among copies
            worst, most = j, excess[j]
    for turn in range(-1, len(coef) if worst >= 0 else -1):
        j = worst if turn < 0 else turn
        if turn != worst and excess[j] > 2 * slack:
            active[count], work[_SIGN, j] = j, math.copysign(1.0, correlation[j])
            work[_DOWNHILL, count] = correlation[j] - l1 * work[_SIGN, j]
            count += _admit(gram, factored_l2, factor, work, active, count, turn < 0)
    return count


@inner
def _newton(
    coef: Floats, surplus: float, factor: Floats, work: Floats, active: Ints, count: int
) -> int:
    """Steps to the least with the signs fixed, dropping what reaches 0. Returns the count.

    `surplus` is how much larger the factor's ridge term is than the objective's.
    """
    move, downhill, length = work[SOLVED], work[_DOWNHILL], 0.0
    while length < 1:
        for i in range(count):
            work[GIVEN, i] = downhill[i]
        forward(factor, count, work)
        backward(factor, count, work)
        length = 1.0
        for i in range(count):
            if work[_SIGN, active[i]] * move[i] < 0:
                length = min(length, -coef[active[i]] / move[i])
        for i in range(count - 1, -1, -1):
            j = active[i]
            blocked = work[_SIGN, j] * move[i] < 0 and -coef[j] / move[i] <= length
            coef[j] += length * move[i]
            downhill[i] += length * (surplus * move[i] - downhill[i])
            if blocked or (length > 0 and not work[_SIGN, j] * coef[j] > 0):
                remove(factor, count, i)
                coef[j], count = 0.0, count - 1
                for k in range(i, count):
                    active[k], downhill[k] = active[k + 1], downhill[k + 1]
    return count


@kernel
def descend(
    gram: Floats,
    cross: Floats,
    variance: float,
    penalties: Floats,
    positive: bool,
    tolerance: float,
    sweeps: int,
    rounds: int,
    coef: Floats,
    path: Floats,
    gaps: Floats,
    factor: Floats,
    work: Floats,
    active: Ints,
) -> None:
    """Starts from `coef`, and fills `path` and `gaps` for each row (l1, l2) of `penalties`."""
    size, correlation = len(coef), work[_CORRELATION]
    count, factored_l2 = 0, np.inf  # until there is a factor
    for step in range(len(penalties)):
        l1, l2, gap = penalties[step, 0], penalties[step, 1], np.inf
        if factored_l2 == np.inf:
            _correlate(gram, cross, coef, correlation)
            done = 0
            # Sweeps may take about as long as a factorisation would.
            while gap > tolerance and done < sweeps * (1 + count * count / (60 * size)):
                count, done = _sweep(gram, coef, correlation, l1, l2, positive), done + 1
                gap = _fit_gap(cross, variance, coef, work, l1, l2, positive)[0]
        if gap > tolerance and l2 < _STALE * factored_l2:
            count, factored_l2 = _factorise(gram, coef, l2, factor, work, active), l2
            _correlate(gram, cross, coef, correlation)
        least_gap, least, stalls = np.inf, np.inf, 0
        for _ in range(rounds):
            if gap <= tolerance or stalls == _MOST_STALLS:
                break
            strengths = l1, l2, factored_l2
            count = _enlarge(gram, variance, coef, strengths, positive, factor, work, active, count)
            count = _newton(coef, factored_l2 - l2, factor, work, active, count)
            _correlate(gram, cross, coef, correlation)
            gap, objective = _fit_gap(cross, variance, coef, work, l1, l2, positive)
            stalls = 0 if gap < least_gap or objective < least else stalls + 1
            least_gap, least = min(least_gap, gap), min(least, objective)
        gaps[step] = gap
        for j in range(size):
            path[step, j] = coef[j]
