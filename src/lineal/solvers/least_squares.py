"""Least squares by the cheapest pass over the rows that keeps the promised digits."""

import functools
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from lineal.blocks import Block, NotFinite, Rows
from lineal.errors import LinealError
from lineal.execution.threads import single_threaded_blas
from lineal.moments.gram import gram_matrix
from lineal.moments.origin import Origin, central_origin, extended_origin
from lineal.moments.summary import Moments, summarise
from lineal.numerics.arrays import Floats
from lineal.solvers import aliases
from lineal.solvers.normal_equations import solve_extended, solve_plain
from lineal.solvers.solution import Solution

PROMISED_ERROR = 1e-10
_LARGE_CELLS = 500_000
_PILOT_FROM_FILE_CELLS = 8192
_PILOT_FROM_CELLS = 200_000
_MOST_PILOT_WIDTH = 400
_ROUGH = 1e-3  # an error past which a solution is no guide
_AS_IT_IS = nullcontext()


def least_squares(rows: Rows) -> Solution:
    first = rows.first()
    with blas_for(rows.cells_in_memory, first.numbers.shape[1]):
        return _solve(rows, first)


def blas_for(cells: int, width: int) -> AbstractContextManager[None]:
    """BLAS threads spin after even a small solve, and would take cores from the next pass."""
    tall = cells >= _LARGE_CELLS and width <= _MOST_PILOT_WIDTH
    return single_threaded_blas() if tall else _AS_IT_IS


def rough_least_squares(rows: Rows) -> Solution:
    """For a step that a later one will correct, so that a few digits are enough."""
    first = rows.first()
    solution = _try_plain(rows, first, central_origin(first, rows.intercept))
    return solution if solution and solution.error < 1e-4 else _solve(rows, first)


def _solve(rows: Rows, first: Block) -> Solution:
    origin = central_origin(first, rows.intercept)
    if _repays_a_pilot(rows.cells_in_memory, first):
        origin = Origin(origin.shift, _pilot(first, origin, rows.intercept))
    solution = _try_plain(rows, first, origin)
    if solution and not _good_enough(solution) and _guess_would_help(solution, origin):
        guess = np.nan_to_num(solution.coef[rows.columns().dense])
        solution = _try_plain(rows, first, Origin(origin.shift, guess))
    if solution and _good_enough(solution):
        return solution
    origin = extended_origin(first, origin.shift)
    try:
        with blas_for(_LARGE_CELLS, len(origin.shift)):  # it takes many small products
            moments = total_moments(rows, origin)
        with blas_for(_LARGE_CELLS, (columns := rows.columns()).size):
            return solve_extended(moments, origin, columns, rows.rounding)
    except NotFinite:
        raise LinealError(
            "The values or the weights span too many orders of magnitude to be squared in "
            "float64. Look for a wrong value above 1e150, or fit its logarithm."
        ) from None


@np.errstate(all="ignore")
def total_moments(rows: Rows, origin: Origin) -> Moments:
    run = functools.partial(summarise, origin=origin, job_cells=rows.cells_in_memory)
    return functools.reduce(Moments.__add__, rows.map(run, trust=True, combine=Moments.__add__))


def _try_plain(rows: Rows, first: Block, origin: Origin) -> Solution | None:
    try:
        moments = total_moments(rows, origin)
    except NotFinite:
        return None
    solution = solve_plain(moments, origin, rows.columns(), rows.rounding)
    if solution and solution.error < _ROUGH:
        return solution
    return _without_aliases(rows, first, origin, moments)


def _without_aliases(rows: Rows, first: Block, origin: Origin, moments: Moments) -> Solution | None:
    columns = rows.columns()
    gram = gram_matrix(moments, columns).high
    terms = aliases.suspects(gram[:-1, :-1])
    guessed = origin.guess is not None and origin.guess[np.isin(columns.dense, terms)].any()
    if guessed or not 0 < len(terms) < columns.size:
        return None
    solution = solve_plain(moments, origin, columns, rows.rounding, terms)
    if not solution or not (_good_enough(solution) or _guess_would_help(solution, origin)):
        return None
    found = aliases.confirmed(rows, first, gram, solution, terms)
    return replace(solution, aliases=found) if found else None


def _good_enough(solution: Solution) -> bool:
    """Small jobs can afford more digits than are promised."""
    work = solution.rows * (len(solution.coef) + 1) ** 2
    return solution.error <= min(max(2e-16 * work, 1e-13), PROMISED_ERROR / 2)


def _guess_would_help(solution: Solution, origin: Origin) -> bool:
    """A close fit cancels digits in the residuals' squares, unless they are summed themselves."""
    unguessed = origin.guess is None and solution.error < _ROUGH
    return unguessed and solution.explained_norm > 3 * solution.residual_norm


def _repays_a_pilot(cells: int, first: Block) -> bool:
    width: int = first.numbers.shape[1] + 2
    if not cells:  # a file, which would have to be parsed again
        return len(first) * width >= _PILOT_FROM_FILE_CELLS
    return cells >= max(_PILOT_FROM_CELLS, 64 * width**2)


def _pilot(block: Block, origin: Origin, intercept: bool) -> Floats | None:
    """Rough coefficients from a few rows. A poor guess costs time, and never digits."""
    width = block.numbers.shape[1]
    count = min(len(block), 256 + 4 * width)
    if not 0 < width <= min(count // 2, _MOST_PILOT_WIDTH):
        return None
    step = len(block) // count
    sample = Block(block.numbers[::step][:count], block.target[::step][:count])
    try:
        gram = summarise(sample, origin).dense.high[0 if intercept else 1 :]
    except NotFinite:
        return None
    matrix = gram[:-1, 0 if intercept else 1 : -1]
    kept = np.delete(np.arange(len(matrix)), aliases.suspects(matrix))  # as the fit will leave them
    matrix += np.diag(matrix.diagonal() * 1e-10 + 1e-300)
    coef = np.zeros(len(matrix))
    coef[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], gram[kept, -1])
    return coef[-width:]
