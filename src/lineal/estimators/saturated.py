"""Least squares with far more columns than rows, without the products between all of them.

Once the leading columns have as high a rank as there are rows, every later column is aliased. Its
relation to them is the solution of one square system.
"""

import operator
from dataclasses import replace

import numpy as np

from lineal.design.dataset import Dataset
from lineal.linalg.arrays import Floats, row_norms
from lineal.linalg.block import Block, Columns
from lineal.linalg.moments import summarise
from lineal.linalg.normal_equations import solve_extended
from lineal.linalg.origin import extended_origin
from lineal.linalg.rank import tolerances
from lineal.linalg.solution import Alias, Factorisation
from lineal.linalg.tensors import is_tensor


def is_wide(dataset: Dataset, first: Block) -> bool:
    """Whether all columns are numbers, and there are twice as many as rows."""
    most_rows: int = first.numbers.shape[1] // 2
    if len(first) > most_rows or first.groups or is_tensor(first.numbers):
        return False
    if first.counts is not None:  # repeated rows leave degrees of freedom
        return False
    return dataset.layout.counts.used <= most_rows


def saturated_fit(dataset: Dataset, shift: Floats) -> Factorisation | None:
    """Returns None where half the columns do not reach that rank, as when rows are repeated."""
    blocks = dataset.reduce(lambda block: [block.take(slice(None))], operator.add).value
    numbers = np.concatenate([block.densified().numbers for block in blocks])
    target = np.concatenate([block.target for block in blocks])
    weights = np.concatenate([block.row_weights for block in blocks])
    columns, rounding = dataset.columns, np.broadcast_to(dataset.rounding, len(shift))
    count = len(target)
    while count <= len(columns.dense) // 2:
        own = np.r_[:count, -1]
        block = Block(numbers[:, :count], target, None if blocks[0].weights is None else weights)
        origin = extended_origin(block, shift[own])
        leading = Columns(count + columns.intercept, columns.intercept, columns.dense[:count])
        moments = summarise(block, origin)
        solution = solve_extended(moments, origin, leading, rounding[own], numbers.size)
        if not solution.df_resid:
            return _widened(solution, columns, numbers, shift, rounding)
        count *= 2
    return None


def _widened(
    leading: Factorisation, columns: Columns, numbers: Floats, shift: Floats, rounding: Floats
) -> Factorisation:
    """Returns the solution with the later columns as aliased terms."""
    size, known, first = columns.size, len(leading.coef), int(columns.intercept)
    centre = np.pad(shift[:-1], (first, 0))
    matrix = np.ones((len(numbers), size))
    np.subtract(numbers, shift[:-1], out=matrix[:, first:])
    kept, later = np.flatnonzero(~np.isnan(leading.coef)), np.arange(known, size)
    parts = np.linalg.solve(matrix[:, kept], -matrix[:, known:]).T
    relations = np.zeros((len(later), size))
    relations[:, kept], relations[later - known, later] = parts, 1.0

    typical = np.append(row_norms(matrix.T) / np.sqrt(len(matrix)), 0.0)
    tolerance = tolerances(columns, rounding, np.abs(np.append(centre, 0.0)), typical)
    slack = np.hypot(row_norms(parts * tolerance[kept]), tolerance[later])
    whitener = np.zeros((size, size))
    whitener[:known, :known] = leading.whitener
    rest = (0, len(later))
    return replace(
        leading,
        coef=np.pad(leading.coef, rest, constant_values=np.nan),
        shift=centre,
        aliases=(
            *(replace(each, relation=np.pad(each.relation, rest)) for each in leading.aliases),
            *map(Alias, later.tolist(), relations, slack.tolist()),
        ),
        whitener=whitener,
        unit_se=np.pad(leading.unit_se, rest, constant_values=np.nan),
    )
