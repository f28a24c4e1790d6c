"""`lineal.fit`: the one place that connects sources, designs, solvers and the model."""

import functools
import math
import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from lineal.blocks import Rows
from lineal.design.array_rows import ArrayRows
from lineal.errors import LinealError, check_choice, quoted, warn
from lineal.model import notes, uncertainty_notes
from lineal.model.model import Model
from lineal.solvers.least_squares import least_squares
from lineal.solvers.noise import Noise
from lineal.solvers.robust import robust_fit
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution
from lineal.sources import arrays

if TYPE_CHECKING:
    from lineal.design.table_rows import TableRows

Missing = Literal["drop", "impute", "error"]
Errors = Literal["classical", "hc0", "hc1", "hc2", "hc3"]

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
    se: Errors = "classical",
    cluster: Any = None,
    noise: Noise = "gaussian",
    solver: SGD | None = None,
) -> Model:
    """Fit ŷ = Xw + b, by least squares unless told otherwise.

    data: a 2-D array, tensor or sparse matrix; a pandas, Polars or Arrow table; a dict of
        columns; or the path, glob or list of paths of CSV or Parquet files, which are streamed.
        `lineal.File` adds options.
    target: a formula such as "log(price) ~ log(area) + district"; a column's name, to fit it
        on all the others; or an array with a value for each row.
    intercept: for arrays; a formula drops the intercept with "0 +".
    weights: precision weights, as a column's name or an array. A row of weight 0 counts nowhere.
    missing: "drop" the rows that miss a value, "impute" it, or raise an "error".
    se: "classical", or "hc0" to "hc3" for errors that hold when the noise's variance varies.
    cluster: a column's name or an array, for errors that allow correlation within its groups.
    noise: "gaussian", or "huber" or "laplace" for fits that outliers pull less.
    solver: None for the closed form, or `lineal.SGD()`, which builds no matrix of terms by terms.

    Bad input raises `LinealError`. Dropped rows and aliased terms are warned of, and in `notes`.

    >>> fit([[1.0], [2.0], [3.0], [4.0]], [3.0, 5.0, 7.0, 9.0]).coef
    array([1., 2.])
    """
    job = _Job(bool(intercept), weights, missing, se, cluster, noise, solver)
    if not isinstance(target, str) and arrays.is_array(data) and missing != "impute":
        return _fit_arrays(data, target, job)
    return _fit_table(data, target, job)


@dataclass(slots=True)
class _Job:
    intercept: bool
    weights: Any
    missing: Missing
    se: Errors
    cluster: Any
    noise: Noise
    solver: SGD | None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "impute", "error"))
        check_choice("se", self.se, ("classical", "hc0", "hc1", "hc2", "hc3"))
        check_choice("noise", self.noise, ("gaussian", "huber", "laplace"))
        if self.solver is not None and not isinstance(self.solver, SGD):
            raise LinealError(f"solver is {quoted(self.solver)}; it must be None or lineal.SGD().")
        if self.cluster is not None and self.se not in ("classical", "hc1"):
            raise LinealError("Clustered errors (CR1) are robust already. Give cluster without se.")
        if self.robust_errors and self.solver:
            raise LinealError(
                "SGD gives no standard errors. Drop se and cluster, or use the closed form."
            )
        if self.robust_errors and self.noise != "gaussian":
            raise LinealError(
                f"se and cluster are for least squares, and a {self.noise.title()} fit has "
                "standard errors of its own. Drop them, or drop noise."
            )

    @property
    def robust_errors(self) -> bool:
        return self.cluster is not None or self.se != "classical"

    @property
    def most_terms(self) -> int:
        return _MOST_TERMS_BY_SGD if self.solver else _most_terms()

    def solve(self, rows: Rows, device: str | None = None) -> Solution:
        if self.solver:
            from lineal.solvers.sgd.descent import descend

            return descend(rows, self.solver, self.noise, device)
        return least_squares(rows) if self.noise == "gaussian" else robust_fit(rows, self.noise)


@functools.cache
def _most_terms() -> int:
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows
        memory = 16 << 30
    return min(math.isqrt(memory // _BYTES_PER_PRODUCT), _MOST_TERMS_SAVED)


def _fit_arrays(X: Any, y: Any, job: _Job) -> Model:
    if isinstance(job.weights, str) or isinstance(job.cluster, str):
        raise LinealError("An array has no named columns. Pass weights and cluster as arrays too.")
    rows = ArrayRows(X, y, job.weights, job.intercept, job.missing, bool(job.solver), job.cluster)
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
        clusters = job.cluster
        if clusters is not None and not isinstance(clusters, str):
            clusters = table.attach("cluster", arrays.group_numbers(clusters, "cluster"))
        design, job.warnings = bind(formula, table, weights, [clusters] if clusters else [])
        if clusters is not None and clusters not in design.types:
            design = replace(
                design, types={**design.types, clusters: table.column_type(clusters, "factor")}
            )
        while True:
            try:
                rows = TableRows(table, design, job.missing, job.most_terms, clusters)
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
    design, sandwich, places, lone_rows = rows.design, None, list[str](), 0
    if job.robust_errors and solution.rows > solution.rank:
        from lineal.inference.sandwich import clustered, heteroskedastic

        if job.cluster is not None:
            sandwich = clustered(rows, solution)
        else:
            sandwich, places, lone_rows = heteroskedastic(rows, solution, job.se)
    urgent = [*rows.tally.notes(), *job.warnings, *notes.warnings_for(design, solution)]
    remarks = list(notes.remarks_for(design, solution))
    facts = design, solution, rows.tally.read, job.weights is not None
    if sandwich or solution.noise:
        draft = Model(*facts, (), sandwich)
        urgent += uncertainty_notes.warnings_for(draft, places, lone_rows)
        remarks += uncertainty_notes.remarks_for(draft)
    for note in urgent:
        warn(note)
    return Model(*facts, (*urgent, *remarks), sandwich)
