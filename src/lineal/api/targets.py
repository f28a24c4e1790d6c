"""The `Models` of several targets, with or without groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lineal.api.target_inputs import (
    are_its_columns,
    fits_of_targets,
    on_the_rest,
    target_matrix,
    target_names,
)
from lineal.api.target_models import as_models
from lineal.errors import LinealError, option
from lineal.execution.dask import is_dask
from lineal.formula.functions import CONSTANTS
from lineal.formula.parser import Node, spelled, split_at_target
from lineal.jobs.job import Job
from lineal.models.joining import joined
from lineal.models.models import Models


def fit_targets(data: Any, target: Any, by: Any, options: Mapping[str, Any]) -> Models:
    """`target` is a cbind formula, names of columns, or a matrix. `options` are those of `fit`."""
    if are_its_columns(data, target):
        target = list(target.columns)
    if isinstance(target, list | tuple) and all(isinstance(name, str) for name in target):
        target = on_the_rest(target, options.get("intercept", True))
        options = {**options, "intercept": True}
    if by is None:
        return as_models(*fits_of_targets(data, target, Job.of(**options)))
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
    names = target_names(target)
    if hasattr(target, "to_dict") or (is_dask(target) and hasattr(target, "columns")):
        columns = [target[name] for name in target.columns]
    else:
        columns = list((target if is_dask(target) else target_matrix(target)).T)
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
