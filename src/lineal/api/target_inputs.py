"""Opens the data of a fit for each target: a cbind formula, or a matrix Y beside the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.api.target_fits import TargetFits, array_fits, table_fits
from lineal.data import arrays
from lineal.design.design import Design
from lineal.errors import LinealError, quoted
from lineal.estimators.choice import choose
from lineal.execution.dask import is_dask
from lineal.formula.parser import spelled
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import ColumnNames, Job
from lineal.linalg.arrays import Array, is_sparse
from lineal.pairing import check_pairing

_BESIDE_AN_ARRAY = {"weights", "cluster"}  # with any other, it is read as a table


def fits_of_targets(data: Any, target: Any, job: Job) -> tuple[TargetFits, Design | None, bool]:
    """Returns the fits, their design if they are on a table, and whether the targets have names."""
    if isinstance(target, str):
        return *_on_a_table(data, target, job), True
    given = target_names(target)
    named = not isinstance(given, range) and not is_sparse(data)
    names = [f"y{place + 1}" for place in given] if isinstance(given, range) else given
    if is_dask(data) and is_dask(target):
        return *_on_dask(data, target, names, job), named
    check_pairing({"the data": data, "Y": target, **job.columns}, job.client)
    Y = target_matrix(target)
    by_name = named or any(isinstance(each, str | ColumnNames) for each in job.columns.values())
    plain = job.where is None and job.missing != "impute" and job.client is None and not by_name
    if not (plain and arrays.is_array(data) and job.columns.keys() <= _BESIDE_AN_ARRAY):
        if isinstance(data, np.ndarray) and data.dtype == bool:
            data = data.view(np.uint8)  # numbers, as in any array, and not levels
        columns = dict(zip(names, Y.T, strict=True))
        return *_on_a_table(data, on_the_rest(names, job.intercept), job, True, columns), named
    if len(Y) != (rows := (X := arrays.matrix(data)).shape[0]):
        raise LinealError(f"Y has shape {Y.shape}, and needs a row for each of the {rows:,} of X.")
    return array_fits(X, Y, job), None, False


def target_matrix(given: Any) -> Array:
    return arrays.real_array(given.toarray() if is_sparse(given) else given, "Y")


def target_names(Y: Any) -> list[str] | range:
    """Returns the names of a table's columns, or else their numbers."""
    given = getattr(Y, "column_names", getattr(Y, "columns", None))
    if given is not None:
        numbers = range(len(given))
        names: list[str] | range = numbers if list(given) == [*numbers] else list(map(str, given))
    elif len(shape := Y.shape if hasattr(Y, "shape") else target_matrix(Y).shape) == 2:
        names = range(shape[1])
    else:
        raise LinealError(f"Y has shape {tuple(shape)}, and must be (rows, targets).")
    if not names:
        raise LinealError("Y has no columns. Give it one for each target.")
    if isinstance(names, list) and len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise LinealError(f"Y has several columns named {quoted(repeated)}. Name each its own way.")
    return names


def are_its_columns(data: Any, Y: Any) -> bool:
    """Whether Y is `frame[names]`, whose columns would otherwise explain themselves."""
    if type(data) is not type(Y) or not hasattr(Y, "to_dict") or not hasattr(Y, "equals"):
        return False
    names = list(Y.columns)
    once = all(isinstance(name, str) and list(data.columns).count(name) == 1 for name in names)
    return once and bool(data[names].equals(Y))


def on_the_rest(names: Sequence[str], intercept: bool) -> str:
    """Returns the formula for these columns on all the others."""
    return f"cbind({', '.join(map(spelled, names))}) ~ {'.' if intercept else '0 + .'}"


def _on_a_table(
    data: Any, text: str, job: Job, made: bool = False, columns: Mapping[str, Array] | None = None
) -> tuple[TargetFits, Design]:
    """A formula that was `made` here says already whether there is an intercept."""
    from lineal.design.binding import Stacked  # which loads Polars

    def run(given: Input) -> tuple[TargetFits, Design]:
        return table_fits(given), given.design

    formula = Stacked(text)
    formula.arrays = columns or {}
    return with_input(data, formula, replace(job, intercept=True) if made else job, run)


def _on_dask(data: Any, Y: Any, names: list[str], job: Job) -> tuple[TargetFits, Design]:
    """The targets become columns of the data, and so stay on the workers."""
    from lineal.data.dask.partitions import Partitions
    from lineal.data.spelling import folded

    choose({"client": True, **job.method})  # refuses what does not run on Dask
    taken = {folded(str(name)) for name in getattr(data, "columns", ())}
    columns = [Y[name] for name in Y.columns] if hasattr(Y, "columns") else Y.T
    beside = {
        name + "_" * (folded(name) in taken): column
        for name, column in zip(names, columns, strict=True)
    }
    by_position = any(not isinstance(each, str | ColumnNames) for each in job.columns.values())
    parts = Partitions.of(data, beside, job.client)
    parts = parts.in_one_order(job.client, job.numbers_rows or by_position)
    return _on_a_table(parts, on_the_rest(list(beside), job.intercept), job, True)
