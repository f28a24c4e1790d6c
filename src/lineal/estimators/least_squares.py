"""Least squares by the cheapest pass over the rows that keeps the promised digits."""

import functools
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError
from lineal.estimators import aliases
from lineal.estimators.huge_rows import with_true_residuals
from lineal.estimators.saturated import is_wide, saturated_fit
from lineal.execution.threads import blas_for, single_threaded_blas
from lineal.linalg import rank
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, NotFinite
from lineal.linalg.gram import gram_matrix
from lineal.linalg.merging import renumbered
from lineal.linalg.moments import Moments, summarise
from lineal.linalg.normal_equations import solve_extended, solve_plain
from lineal.linalg.origin import Origin, central_origin, extended_origin
from lineal.linalg.solution import PROMISED_ERROR, Factorisation

_LARGE_CELLS = 500_000
_PILOT_FROM_FILE_CELLS = 8192
_PILOT_FROM_CELLS = 200_000
_MOST_PILOT_WIDTH = 400
_ROUGH = 1e-3  # an error past which a solution is no guide
_HOPELESS_INFLATION = 1e8  # a plain pass keeps the promise up to about 1e5


class _Pilot(NamedTuple):
    """What a few rows suggest. If they mislead, that costs time, and never digits."""

    guess: Floats | None = None  # rough coefficients
    ill_conditioned: bool = False  # so much that a plain pass would be in vain


_NO_PILOT = _Pilot()


def least_squares(dataset: Dataset) -> Factorisation:
    """Returns the least-squares solution, to the promised digits."""
    first = dataset.sample()
    with blas_for(dataset.cells_in_memory, first.rough_terms):
        return _solve(dataset, first)


def rough_least_squares(dataset: Dataset) -> Factorisation:
    """Returns a solution to a few digits, for a step that a later one will correct."""
    first = dataset.sample()
    solution = _try_plain(dataset, central_origin(first, dataset.intercept))
    return solution if solution and solution.error < 1e-4 else _solve(dataset, first)


def _solve(dataset: Dataset, first: Block) -> Factorisation:
    origin = central_origin(first, dataset.intercept)
    if is_wide(dataset, first):
        with suppress(NotFinite), single_threaded_blas():
            if saturated := saturated_fit(dataset, origin.shift):
                return saturated
    pilot = _NO_PILOT
    if _repays_a_pilot(dataset.cells_in_memory, first):
        pilot = _pilot(first, origin, dataset.intercept)
    solution = None
    if not pilot.ill_conditioned:
        solution = _try_plain(dataset, origin := Origin(origin.shift, pilot.guess))
    if solution and not _good_enough(solution) and _guess_would_help(solution, origin):
        guess = np.nan_to_num(solution.coef[dataset.columns.dense])
        solution = _try_plain(dataset, Origin(origin.shift, guess))
    if solution and _good_enough(solution):
        return solution
    return extended_least_squares(dataset, origin.shift)


def extended_least_squares(dataset: Dataset, shift: Floats) -> Factorisation:
    """Solves in double-double, about a `shift` of the dense columns and the target."""
    refit = functools.partial(_extended, shift=np.append(shift[:-1], 0.0))
    return with_true_residuals(dataset, _extended(dataset, shift), refit)


def _extended(dataset: Dataset, shift: Floats) -> Factorisation:
    origin = extended_origin(dataset.sample(), shift)
    try:
        with blas_for(_LARGE_CELLS, len(shift)):  # it takes many small products
            moments = total_moments(dataset, origin)
        with blas_for(_LARGE_CELLS, (columns := dataset.columns).size):
            cells = dataset.layout.counts.used * (columns.size + 1)
            return solve_extended(moments, origin, columns, dataset.rounding, cells)
    except NotFinite:
        raise too_wide_a_range() from None


def too_wide_a_range() -> LinealError:
    """Returns the error for sums that overflow even with each column scaled."""
    return LinealError(
        "The values or the weights span too many orders of magnitude to be squared in "
        "float64. Look for a wrong value above 1e150, or fit its logarithm."
    )


@np.errstate(all="ignore")
def total_moments(dataset: Dataset, origin: Origin) -> Moments:
    """Returns the sums of all the rows about `origin`, from one pass."""
    run = functools.partial(summarise_counted, origin, dataset.cells_in_memory)
    return dataset.reduce(run, Moments.__add__, renumber=renumbered, unchecked=True).value


def summarise_counted(origin: Origin, job_cells: int, block: Block) -> Moments:
    """Returns the sums over a block, with each row repeated by its count."""
    moments = summarise(block, origin, job_cells)
    if block.counts is None:
        return moments
    return replace(moments, rows=int(block.counts.sum()), log_weights=block.log_weights)


def _try_plain(dataset: Dataset, origin: Origin) -> Factorisation | None:
    try:
        moments = total_moments(dataset, origin)
    except NotFinite:
        return None
    solution = solve_plain(moments, origin, dataset.columns, dataset.rounding)
    if solution and solution.error < _ROUGH:
        return solution
    return _without_aliases(dataset, origin, moments)


def _without_aliases(dataset: Dataset, origin: Origin, moments: Moments) -> Factorisation | None:
    columns = dataset.columns
    gram = gram_matrix(moments, columns).high
    terms = rank.suspects(rank.inflations(gram[:-1, :-1]))
    guessed = origin.guess is not None and origin.guess[np.isin(columns.dense, terms)].any()
    if guessed or not 0 < len(terms) < columns.size:
        return None
    solution = solve_plain(moments, origin, columns, dataset.rounding, terms)
    if not solution or not (_good_enough(solution) or _guess_would_help(solution, origin)):
        return None
    found = aliases.confirmed(dataset, gram, solution, terms)
    return replace(solution, aliases=found) if found else None


def allowed_error(rows: int, terms: int, targets: int = 1) -> float:
    """Returns the error at which a plain pass is accepted. A small job can afford a smaller one."""
    return min(max(2e-16 * rows * (terms + 1) ** 2 * targets, 1e-13), PROMISED_ERROR / 2)


def _good_enough(solution: Factorisation) -> bool:
    return solution.error <= allowed_error(solution.rows, len(solution.coef))


def _guess_would_help(solution: Factorisation, origin: Origin) -> bool:
    """Whether a second plain pass, over the residuals, would gain digits.

    A close fit cancels digits in the residuals' squares, unless they are summed themselves.
    """
    unguessed = origin.guess is None and solution.error < _ROUGH
    return unguessed and solution.explained_norm > 3 * solution.residual_norm


def _repays_a_pilot(cells: int, first: Block) -> bool:
    width: int = first.numbers.shape[1] + 2
    if not cells:  # a file, which would have to be parsed again
        return len(first) * width >= _PILOT_FROM_FILE_CELLS
    return cells >= max(_PILOT_FROM_CELLS, 64 * width**2)


def _pilot(block: Block, origin: Origin, intercept: bool) -> _Pilot:
    width = block.numbers.shape[1]
    count = min(len(block), 256 + 4 * width)
    if not 0 < width <= min(count // 2, _MOST_PILOT_WIDTH):
        return _NO_PILOT
    step = len(block) // count
    sample = Block(block.numbers[::step][:count], block.target[::step][:count])
    try:
        gram = summarise(sample, origin).dense.high[0 if intercept else 1 :]
    except NotFinite:
        return _NO_PILOT
    matrix = gram[:-1, 0 if intercept else 1 : -1]
    inflation = rank.inflations(matrix)
    kept = np.delete(np.arange(len(matrix)), rank.suspects(inflation))  # as the fit will leave them
    if inflation[kept].max(initial=0) > _HOPELESS_INFLATION:
        return _Pilot(ill_conditioned=True)
    matrix += np.diag(matrix.diagonal() * 1e-10 + 1e-300)
    coef = np.zeros(len(matrix))
    coef[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], gram[kept, -1])
    return _Pilot(coef[-width:])
