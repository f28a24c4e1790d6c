"""Refits the groups whose huge rows hide the others' residuals. See `estimators.huge_rows`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.each.precise import solve_precisely
from lineal.estimators.each.rows import Change, Rows, total_of
from lineal.estimators.each.sums import Sums
from lineal.estimators.huge_rows import MOST_ROUNDS, exact_residuals, is_missed, may_hide_residuals
from lineal.linalg.arrays import Array, Floats, Ints, Mask
from lineal.linalg.double_double import Double


def _less_fits(design: Design, fits: Sequence[Floats], rows: Rows, own: Ints) -> Rows:
    """Returns the rows with what each of the `fits` in turn leaves of the target."""
    (matrix, target), owners = rows.terms_and_target(design), own[rows.owners]
    for coef in fits:
        target = exact_residuals(matrix, target, coef[owners])
    columns = rows.columns.copy()
    columns[matrix.shape[1] + 1 - design.intercept] = target
    return rows._replace(columns=columns)


def _misses(design: Design, coef: Floats, rows: Rows, own: Ints) -> Floats:
    """Returns for each group how many rows the fit misses, less half of those that count."""
    (matrix, target), owners = rows.terms_and_target(design), rows.owners
    missed = is_missed(matrix, target, coef[own[owners]], design.rounding)
    return np.column_stack(
        [np.bincount(owners, missed - (target != 0) / 2, len(own)), np.zeros(len(own))]
    )


def _about_zero(sums: Sums, size: float) -> Sums:
    """Returns sums that put the origin near 0, with the targets' range shrunk by `size`.

    About a mean that a huge row has set, ordinary rows would lose their digits.
    """
    ends, target = sums.ends.copy(), sums.shifts.shape[1] - 1
    ends[:, :, target] = np.abs(ends[:, :, target]).max(axis=1, keepdims=True) * [-size, size]
    products = np.zeros(sums.products.shape)
    products[:, 0] = sums.products[:, 0]
    return sums._replace(ends=ends, shifts=np.zeros(sums.shifts.shape), products=products)


def _suspects(fields: dict[str, Array], rows: Floats) -> Mask:
    """Marks the fits that may hide residuals. Few do, so only theirs have their ranks counted."""
    norms = fields["residual_norm"], fields["explained_norm"]
    marked = np.asarray(may_hide_residuals(*norms, fields["error"], rows))
    marked[marked.copy()] = rows[marked] > (~np.isnan(fields["coef"][marked])).sum(axis=1)
    return marked


def refine(
    dataset: SourceDataset, groups: Groups, sums: Sums, errors: str, fields: dict[str, Array]
) -> None:
    """Corrects the `fields` of all the groups' fits, in place."""
    design = dataset.layout.design

    def miss_most_rows(chosen: Ints, coef: Floats, change: Change | None = None) -> Mask:
        run = partial(_misses, design, np.nan_to_num(coef))
        return np.asarray(total_of(dataset, groups, chosen, run, change)[:, 0] > 0)

    chosen = np.flatnonzero(_suspects(fields, rows := sums.totals[:, 0]))
    if len(chosen):
        chosen = chosen[miss_most_rows(chosen, fields["coef"][chosen])]
    if not len(chosen):
        return
    taken = [np.nan_to_num(fields["coef"][chosen])]
    for done in range(1, MOST_ROUNDS):
        change = partial(_less_fits, design, tuple(taken))
        step = solve_precisely(
            dataset, groups, _about_zero(sums, 1e-15**done), chosen, errors, change
        )
        again = _suspects(step, rows[chosen]) & miss_most_rows(chosen, step["coef"], change)
        if not again.any():
            break
        taken.append(np.nan_to_num(step["coef"]) * again[:, None])
    total = Double(np.array(taken)).folded()
    step["coef"] = total.high + (total.low + step["coef"])
    if design.intercept:
        at_shift = np.column_stack([np.ones(len(chosen)), step["shift"][:, 1:]])
        step["level"] += (Double(at_shift) * total).T.folded().high
    del step["explained_norm"]
    exact = ~miss_most_rows(chosen, step["coef"])
    for name, values in step.items():
        if name in ("residual_norm", "se", "root"):
            values[exact] *= 0.0
        if name not in fields:
            fields[name] = np.zeros((len(groups), *values.shape[1:]), values.dtype)
        fields[name][chosen] = values
