"""Opens the data for several targets, with or without groups: a cbind formula, or a matrix Y."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.api.targets.fitting import TargetFits, array_fits, table_fits
from lineal.api.targets.packing import as_models
from lineal.data import arrays
from lineal.design.design import Design
from lineal.errors import LinealError, option, quoted
from lineal.execution.dask import is_dask
from lineal.formula.functions import CONSTANTS
from lineal.formula.parser import Node, spelled, split_at_target
from lineal.jobs.input import Input
from lineal.jobs.inputs import stays_an_array, with_input
from lineal.jobs.job import Job
from lineal.linalg.arrays import Array, is_sparse
from lineal.models.joining import joined
from lineal.models.models import Models
from lineal.pairing import check_pairing


def fit_targets(data: Any, target: Any, by: Any, options: Mapping[str, Any]) -> Models:
    """`target` is a cbind formula, names of columns, or a matrix. `options` are those of `fit`."""
    if _are_its_columns(data, target):
        target = list(target.columns)
    if isinstance(target, list | tuple) and all(isinstance(name, str) for name in target):
        target = _on_the_rest(target, options.get("intercept", True))
        options = {**options, "intercept": True}
    if by is None:
        return as_models(*_fits_of_targets(data, target, Job.of(**options)))
    from lineal.api.groups import fit_groups
    from lineal.data.opening import can_be_read_again

    if not can_be_read_again(data):
        raise LinealError(
            f"With {option('by')}, each target reads the data, and this can be read only once. "
            "Save it to a file first, and give its path."
        )
    if isinstance(target, str):
        formulas = _formulas(target, options.get("intercept", True))
        return joined([fit_groups(data, each, by, options) for each in formulas], target.strip())
    names = _target_names(target)
    if hasattr(target, "to_dict") or (is_dask(target) and hasattr(target, "columns")):
        columns = [target[name] for name in target.columns]
    else:
        columns = list((target if is_dask(target) else _target_matrix(target)).T)
    parts = [fit_groups(data, column, by, options) for column in columns]
    return _named(joined(parts, parts[0].formula), names)


def _formulas(text: str, intercept: bool) -> list[str]:
    """Returns a formula for each target, in which the dot leaves out the others too."""
    from lineal.design.binding import Formula, Stacked

    formula = Formula.of(Stacked(text), intercept)
    dots = sorted(node.at for node in formula.right.walk() if node.kind == "dot")
    start, formulas = len(split_at_target(formula.text)[0]), []
    for target in formula.targets:
        others = (
            name for name in formula.target.columns if name not in {*target.columns, *CONSTANTS}
        )
        dot = " - ".join([".", *map(spelled, others)])
        spans = zip([start, *(at + 1 for at in dots)], [*dots, None], strict=True)
        right = f"({dot})".join(formula.text[first:last] for first, last in spans)
        formulas.append(f"{target.text} {right}")
    return formulas


def _named(models: Models, names: Sequence[str] | range) -> Models:
    """Gives the targets, which came as arrays, the names of their columns."""
    design = models.design
    if isinstance(names, range) or design.by_position:
        return replace(models, targets=range(len(names)))
    types = dict.fromkeys(names, design.types[design.target.value]) | dict(design.types)
    targets = [Node("name", name) for name in names]
    return replace(models, design=replace(design, types=types), targets=targets)


def _fits_of_targets(data: Any, target: Any, job: Job) -> tuple[TargetFits, Design | None, bool]:
    """Returns the fits, their design if they are on a table, and whether the targets have names."""
    if isinstance(target, str):
        return *_on_a_table(data, target, job), True
    given = _target_names(target)
    named = not isinstance(given, range) and not is_sparse(data)
    names = [f"y{place + 1}" for place in given] if isinstance(given, range) else given
    if is_dask(data) and is_dask(target):
        return *_on_dask(data, target, names, job), named
    check_pairing({"the data": data, "Y": target, **job.columns}, job.client)
    Y = _target_matrix(target)
    by_name = named or job.arrays.keys() != job.columns.keys()
    if by_name or not arrays.is_array(data) or not stays_an_array(data, job):
        if isinstance(data, np.ndarray) and data.dtype == bool:
            data = data.view(np.uint8)  # numbers, as in any array, and not levels
        columns = dict(zip(names, Y.T, strict=True))
        formula = _on_the_rest(names, job.intercept)
        return *_on_a_table(data, formula, replace(job, intercept=True), columns), named
    if len(Y) != (rows := (X := arrays.matrix(data)).shape[0]):
        raise LinealError(f"Y has shape {Y.shape}, and needs a row for each of the {rows:,} of X.")
    return array_fits(X, Y, job), None, False


def _target_matrix(given: Any) -> Array:
    return arrays.real_array(given.toarray() if is_sparse(given) else given, "Y")


def _target_names(Y: Any) -> list[str] | range:
    """Returns the names of a table's columns, or else their numbers."""
    given = getattr(Y, "column_names", getattr(Y, "columns", None))
    if given is not None:
        numbers = range(len(given))
        names: list[str] | range = numbers if list(given) == [*numbers] else list(map(str, given))
    elif len(shape := Y.shape if hasattr(Y, "shape") else _target_matrix(Y).shape) == 2:
        names = range(shape[1])
    else:
        raise LinealError(f"Y has shape {tuple(shape)}, and must be (rows, targets).")
    if not names:
        raise LinealError("Y has no columns. Give it one for each target.")
    if isinstance(names, list) and len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise LinealError(f"Y has several columns named {quoted(repeated)}. Name each its own way.")
    return names


def _are_its_columns(data: Any, Y: Any) -> bool:
    """Whether Y is `frame[names]`, whose columns would otherwise explain themselves."""
    if type(data) is not type(Y) or not hasattr(Y, "to_dict") or not hasattr(Y, "equals"):
        return False
    names = list(Y.columns)
    once = all(isinstance(name, str) and list(data.columns).count(name) == 1 for name in names)
    return once and bool(data[names].equals(Y))


def _on_the_rest(names: Sequence[str], intercept: bool) -> str:
    """Returns the formula for these columns on all the others. It settles the intercept."""
    return f"cbind({', '.join(map(spelled, names))}) ~ {'.' if intercept else '0 + .'}"


def _on_a_table(
    data: Any, text: str, job: Job, columns: Mapping[str, Array] | None = None
) -> tuple[TargetFits, Design]:
    """`columns` has the targets that came beside the data."""
    from lineal.design.binding import Stacked  # which loads Polars

    def run(given: Input) -> tuple[TargetFits, Design]:
        return table_fits(given), given.design

    formula = Stacked(text)
    formula.arrays = columns or {}
    return with_input(data, formula, job, run)


def _on_dask(data: Any, Y: Any, names: list[str], job: Job) -> tuple[TargetFits, Design]:
    """The targets become columns of the data, and so stay on the workers."""
    from lineal.data.dask.partitions import Partitions
    from lineal.data.spelling import folded

    job.check_dask()
    taken = {folded(str(name)) for name in getattr(data, "columns", ())}
    columns = [Y[name] for name in Y.columns] if hasattr(Y, "columns") else Y.T
    beside = {
        name + "_" * (folded(name) in taken): column
        for name, column in zip(names, columns, strict=True)
    }
    parts = Partitions.of(data, beside, job.client)
    parts = parts.in_one_order(job.client, job.numbers_rows or bool(job.arrays))
    formula = _on_the_rest(list(beside), job.intercept)
    return _on_a_table(parts, formula, replace(job, intercept=True))
