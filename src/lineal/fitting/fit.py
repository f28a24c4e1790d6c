"""`lineal.fit`."""

from typing import Any

from lineal.errors import warn
from lineal.fitting.inputs import Input, solved, with_input
from lineal.fitting.job import Errors, Job, Missing
from lineal.model import notes, uncertainty_notes
from lineal.model.absorption import with_absorbed_aliased
from lineal.model.model import Model
from lineal.model.scales import inverse_of
from lineal.solvers.noise import Noise
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.retransformation import measured_correction
from lineal.solvers.sgd.settings import SGD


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
    penalty: ElasticNet | None = None,
    solver: SGD | None = None,
    client: Any = None,
    as_is: bool = False,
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
    penalty: None, or `lineal.Ridge()`, `lineal.Lasso()` or `lineal.ElasticNet()`.
    solver: None for the closed form, or `lineal.SGD()`, which builds no matrix of terms by terms.
    client: a `dask.distributed.Client`, whose workers then read the files. Dask arrays and frames
        need none.
    as_is: take the table as it stands, without looking for totals or codes for missing values.

    Bad input raises `LinealError`. Dropped rows and aliased terms are warned of, and in `notes`.

    >>> fit([[1.0], [2.0], [3.0], [4.0]], [3.0, 5.0, 7.0, 9.0]).coef
    array([1., 2.])
    """
    job = Job(intercept, weights, missing, se, cluster, noise, penalty, solver, client, as_is)
    return with_input(data, target, job, lambda source: fit_input(source, job))


def fit_input(source: Input, job: Job) -> Model:
    rows, solution = solved(source, job)
    solution = with_absorbed_aliased(rows.design, solution)
    design, sandwich, places, lone_rows = rows.design, None, list[str](), 0
    if job.robust_errors and solution.rows > solution.rank:
        from lineal.inference.sandwich import clustered, heteroskedastic

        if job.cluster is not None:
            sandwich = clustered(rows, solution)
        else:
            sandwich, places, lone_rows = heteroskedastic(rows, solution, job.se)
    urgent = [*rows.tally.notes(), *source.notes(rows), *notes.warnings_for(design, solution)]
    correction, sways = measured_correction(rows, solution, inverse_of(design.target))
    urgent += notes.swaying_rows(sways)
    remarks = list(notes.remarks_for(design, solution))
    facts = design, solution, rows.tally.read, job.weights is not None
    if sandwich or solution.noise:
        draft = Model(*facts, (), sandwich)
        urgent += uncertainty_notes.warnings_for(draft, places, lone_rows)
        remarks += uncertainty_notes.remarks_for(draft)
    for note in urgent:
        warn(note)
    return Model(*facts, (*urgent, *remarks), sandwich, correction, rows.ranges)
