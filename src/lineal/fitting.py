"""`lineal.fit`: the one place that connects sources, designs, solvers and the model."""

import functools
import math
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from lineal.blocks import Rows
from lineal.design.array_rows import ArrayRows
from lineal.errors import LinealError, check_choice, quoted, warn
from lineal.model import notes
from lineal.model.model import Model
from lineal.solvers.least_squares import least_squares
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution
from lineal.sources import arrays

if TYPE_CHECKING:
    from lineal.design.table_rows import TableRows

Missing = Literal["drop", "impute", "error"]

_BYTES_PER_PRODUCT = 320  # for each pair of terms: the precise solver's peak, with room to spare
_MOST_TERMS_SAVED = 12_000  # beyond this the model's file would pass its size limit
_MOST_TERMS_BY_SGD = 1_500_000


def fit(
    data: Any,
    target: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    missing: Missing = "drop",
    solver: SGD | None = None,
) -> Model:
    """Fit ŷ = Xw + b by least squares.

    data: a 2-D array, tensor or sparse matrix; a pandas, Polars or Arrow table; a dict of
        columns; or the path, glob or list of paths of CSV or Parquet files, which are streamed.
        `lineal.File` adds options.
    target: a formula such as "log(price) ~ log(area) + district"; a column's name, to fit it
        on all the others; or an array with a value for each row.
    intercept: for arrays; a formula drops the intercept with "0 +".
    weights: precision weights, as a column's name or an array. A row of weight 0 counts nowhere.
    missing: "drop" the rows that miss a value, "impute" it, or raise an "error".
    solver: None for the closed form, or `lineal.SGD()`, which builds no matrix of terms by terms.

    Bad input raises `LinealError`. Dropped rows and aliased terms are warned of, and in `notes`.

    >>> fit([[1.0], [2.0], [3.0], [4.0]], [3.0, 5.0, 7.0, 9.0]).coef
    array([1., 2.])
    """
    check_choice("missing", missing, ("drop", "impute", "error"))
    if not isinstance(solver, SGD | None):
        raise LinealError(f"solver is {quoted(solver)}; it must be None or lineal.SGD().")
    job = _Job(bool(intercept), weights, missing, solver)
    if not isinstance(target, str) and arrays.is_array(data) and missing != "impute":
        return _fit_arrays(data, target, job)
    return _fit_table(data, target, job)


@dataclass(slots=True)
class _Job:
    intercept: bool
    weights: Any
    missing: Missing
    solver: SGD | None
    warnings: list[str] = field(default_factory=list)

    @property
    def most_terms(self) -> int:
        return _MOST_TERMS_BY_SGD if self.solver else _most_terms()

    def solve(self, rows: Rows, device: str | None = None) -> Solution:
        if self.solver is None:
            return least_squares(rows)
        from lineal.solvers.sgd.descent import descend

        return descend(rows, self.solver, device)


@functools.cache
def _most_terms() -> int:
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows
        memory = 16 << 30
    return min(math.isqrt(memory // _BYTES_PER_PRODUCT), _MOST_TERMS_SAVED)


def _fit_arrays(X: Any, y: Any, job: _Job) -> Model:
    if isinstance(job.weights, str):
        raise LinealError("An array has no named columns. Pass the weights as an array too.")
    rows = ArrayRows(X, y, job.weights, job.intercept, job.missing, whole=bool(job.solver))
    if rows.design.width > job.most_terms:
        raise LinealError(
            f"X has {rows.design.width:,} columns, and memory allows {job.most_terms:,}. Use fewer"
            + ("." if job.solver else ", or solver=lineal.SGD(), which allows far more.")
        )
    device = str(X.device) if hasattr(X, "detach") else None
    return _finish(rows, job.solve(rows, device), job)


def _fit_table(data: Any, target: Any, job: _Job) -> Model:
    from lineal.design.binding import Formula, bind
    from lineal.design.label_checks import label_notes
    from lineal.design.table_rows import TableRows
    from lineal.sources.opening import open_table
    from lineal.sources.reader import StrayWord

    formula = Formula.of(target, job.intercept) if isinstance(target, str) else None
    with open_table(data, formula.columns if formula else ()) as table:
        if formula is None:
            formula = Formula.of(table.attach("y", arrays.vector(target, "y")), job.intercept)
        weights = job.weights
        if weights is not None and not isinstance(weights, str):
            weights = table.attach("weights", arrays.vector(weights, "weights"))
        design, job.warnings = bind(formula, table, weights)
        while True:
            try:
                rows = TableRows(table, design, job.missing, job.most_terms)
                solution = job.solve(rows)
                break
            except StrayWord as stray:
                # Codes under factor() may begin as numbers and go on with letters.
                if (retyped := design.with_labels_in(stray.column)) is None:
                    raise
                design = retyped
        job.warnings += label_notes(rows.design, table)
        return _finish(rows, solution, job)


def _finish(rows: "ArrayRows | TableRows", solution: Solution, job: _Job) -> Model:
    design = rows.design
    urgent = [*rows.tally.notes(), *job.warnings, *notes.warnings_for(design, solution)]
    for note in urgent:
        warn(note)
    remarks = (*urgent, *notes.remarks_for(design, solution))
    return Model(design, solution, rows.tally.read, job.weights is not None, remarks)
