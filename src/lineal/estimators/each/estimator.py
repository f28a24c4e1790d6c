"""Fits all the groups together: in float64, and those that need it in double-double."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.each.fits import Fits
from lineal.estimators.each.huge_rows import refine
from lineal.estimators.each.penalised import solve_penalised
from lineal.estimators.each.precise import solve_precisely
from lineal.estimators.each.reasons import with_reasons
from lineal.estimators.each.rows import Rows, total_of
from lineal.estimators.each.solve_kernels import solve_plain
from lineal.estimators.each.sums import Sums, group_sums, range_columns
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.retransformation import Inverse
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.rank import roundings
from lineal.linalg.solution import PROMISED_ERROR

_PIECE_GROUPS = 4096


def _solve_plainly(sums: Sums, design: Design) -> dict[str, Array]:
    (count, width), size = sums.shifts.shape, design.columns.size
    first, rows = width - size - 1, sums.totals[:, 0]
    rounding = roundings(design.columns, design.rounding)
    empty = (sums.ends[:, 0, :width] == sums.shifts) & (sums.ends[:, 1, :width] == sums.shifts)
    given = sums.products, sums.shifts, sums.noise, np.ascontiguousarray(empty), rows
    found = [np.zeros((count, each)) for each in (size, size, size * (size + 1) // 2, 4)]

    def run(start: int) -> None:
        some, work = slice(start, start + _PIECE_GROUPS), np.zeros((3, size + 1, size + 1))
        arguments: list[Any] = [*(a[some] for a in given), rounding, *work]
        solve_plain(*arguments + [a[some] for a in found])

    list(ordered_map(run, range(0, count, _PIECE_GROUPS)))
    coef, unit_se, triangle, (level, residual, explained_norm, error) = *found[:3], found[3].T
    shift, df, slack = sums.shifts[:, first:-1], rows - size, np.zeros((count, size))
    if (aliased := np.isnan(coef)).any():
        df += aliased.sum(axis=1)
        slack = aliased * np.abs(shift) * (2 * rounding[:-1]) * np.sqrt(rows)[:, None]
    se = unit_se * (residual / np.sqrt(df))[:, None]
    fields = {"coef": coef, "se": se, "unit_se": unit_se, "triangle": triangle, "shift": shift}
    fields |= {"level": level, "residual_norm": residual, "explained_norm": explained_norm}
    return fields | {"error": error, "slack": slack}


def _least_squares(
    dataset: SourceDataset, groups: Groups, sums: Sums, errors: str
) -> dict[str, Array]:
    if errors != "classical":
        return solve_precisely(dataset, groups, sums, np.arange(len(groups)), errors)
    fields = _solve_plainly(sums, dataset.layout.design)
    if len(hard := np.flatnonzero(~(fields["error"] <= PROMISED_ERROR / 2))):
        for name, values in solve_precisely(dataset, groups, sums, hard, errors).items():
            fields[name][hard] = values
    return fields


def _amounts(
    lines: tuple[Floats, Floats, Floats], inverse: Inverse, offset: bool, rows: Rows, own: Ints
) -> Floats:
    """Returns each group's totals of the target and of the fit, with the logarithm undone."""
    (level, slopes, shift), owners = (each[own] for each in lines), rows.owners
    fitted, target = level[owners], rows.columns[slopes.shape[1] + 1]
    for term in range(slopes.shape[1]):
        fitted += (rows.columns[term + 1] - shift[:, term][owners]) * slopes[:, term][owners]
    totals = np.zeros((len(own), 2, 2))
    for place, values in enumerate((target, fitted)):
        values = values + rows.columns[-1] if offset else values
        amounts = inverse.amounts(values, rows.columns[0] if rows.weighted else None)
        totals[:, 0, place] = np.bincount(owners, amounts, len(own))
    return totals


def _corrections(dataset: SourceDataset, groups: Groups, fits: Fits, inverse: Inverse) -> Any:
    if not inverse.is_logarithm:
        return inverse.from_loss(fits.residual_norm**2 / fits.weight / 2)
    design = dataset.layout.design
    terms = slice(int(design.intercept), None)
    lines = fits.level, np.nan_to_num(fits.coef[:, terms]), fits.shift[:, terms]
    run = functools.partial(_amounts, lines, inverse, bool(design.offsets))
    totals = total_of(dataset, groups, np.arange(len(groups)), run)[:, 0]
    return np.where(fits.residual_norm > 0, inverse.from_totals(*totals.T), 0.0)


@np.errstate(all="ignore")
def fit_together(
    dataset: SourceDataset, errors: str, penalty: ElasticNet | None, inverse: Inverse | None
) -> tuple[Groups, Fits]:
    """Returns the groups that have usable rows, and their fits."""
    groups, sums = group_sums(dataset)
    design = dataset.layout.design
    fields: dict[str, Any] = {
        "weight": sums.products[:, 0].copy(),
        "log_weights": sums.totals[:, 1],
    }
    fields |= {"rows": sums.totals[:, 0].astype(np.int64), "errors": errors, "penalty": penalty}
    fields["ranges"] = sums.ends.take(np.array(range_columns(design)[0], np.intp), axis=2)
    if penalty:
        fields |= solve_penalised(sums, design, penalty)
    else:
        found = _least_squares(dataset, groups, sums, errors)
        refine(dataset, groups, sums, errors, found)
        fields |= found
    lone = fields.pop("lone", None)
    fits = Fits(**fields)
    if inverse:
        fits = replace(fits, correction=_corrections(dataset, groups, fits, inverse))
    return groups, with_reasons(fits, design, (sums.totals[:, 2:] == 0).any(axis=1), lone)
