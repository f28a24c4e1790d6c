"""`lineal.fit`."""

from dataclasses import replace
from typing import Any

from lineal.api.assembly import model_notes, model_ranges
from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.selection import Missing
from lineal.estimators.estimate import Estimate
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.retransformation import measured_correction
from lineal.estimators.robust.noise import Noise
from lineal.estimators.sgd.settings import SGD
from lineal.execution.threads import blas_for
from lineal.fitted.notes import sway_notes
from lineal.fitted.scales import inverse_of
from lineal.inference.choice import Errors
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.model import Model
from lineal.notes import Note, warn_of_notes


def fit(
    data: Any,
    target: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    where: str | None = None,
    missing: Missing = "drop",
    time: Any = None,
    panel: Any = None,
    se: Errors = "classical",
    cluster: Any = None,
    lags: int | None = None,
    noise: Noise = "gaussian",
    quantile: float | None = None,
    spread: str | None = None,
    penalty: ElasticNet | Pooling | None = None,
    solver: SGD | None = None,
    client: Any = None,
    as_is: bool = False,
) -> Model:
    """Fit ŷ = Xw + b, by least squares unless told otherwise.

    data: a 2-D array, tensor or sparse matrix; a pandas, Polars or Arrow table; a dict of
        columns; a list of dicts; a database cursor; an Arrow dataset or stream; or files, as a
        path, a glob, a folder, an open file or a list. `lineal.File` adds options.
    target: a formula such as "log(price) ~ log(area) + district"; a column's name, to fit it
        on all the others; or an array with a value for each row. "y ~ x | firm + year" absorbs
        effects, and "y ~ x | d ~ z" makes z an instrument for d.
    intercept: for arrays; a formula drops the intercept with "0 +".
    weights: precision weights, as a column's name or an array. A row of weight 0 counts nowhere.
    counts: a column's name or an array. Each row stands for that many identical rows.
    where: a condition such as "year > 1990 & state == 'CA'". Only rows that meet it are used.
    missing: "drop" the rows that miss a value, "impute" it, or raise an "error".
    time, panel: the columns that order the rows and name each series, for lag() and diff() and
        for the errors of a series. With `time`, a penalty's folds go forward in time.
    se: "classical"; "hc0" to "hc3" for errors that hold when the noise's variance varies; "hac"
        (Newey-West) or "driscoll-kraay" for noise that is correlated over time.
    cluster: a column's name, a list of up to three, or an array, for errors that allow
        correlation within their groups.
    lags: how many periods "hac" and "driscoll-kraay" reach over. By default it grows with them.
    noise: "gaussian", or "huber" or "laplace" for fits that outliers pull less.
    quantile: such as 0.9, to fit that quantile of the target and not its mean.
    spread: what the size of the noise follows, such as "~ area + district" or "~ .fitted". It
        sets each row's limits for a new observation, and changes no coefficient or standard error.
    penalty: None, or `lineal.Ridge()`, `lineal.Lasso()`, `lineal.ElasticNet()` or
        `lineal.Pooling()`.
    solver: None for the closed form, or `lineal.SGD()`, which builds no matrix of terms by terms.
    client: a `dask.distributed.Client`, whose workers then read the files. Dask arrays and frames
        need none.
    as_is: take the table as it stands, without looking for totals or codes for missing values.

    Bad input raises `LinealError`. Dropped rows and aliased terms are warned of, and in `notes`.

    >>> fit([[1.0], [2.0], [3.0], [4.0]], [3.0, 5.0, 7.0, 9.0]).coef
    array([1., 2.])
    """
    method: dict[str, Any] = {"se": se, "cluster": cluster, "lags": lags, "noise": noise}
    method |= {"quantile": quantile, "penalty": penalty, "solver": solver, "client": client}
    method |= {"counts": counts, "time": time, "panel": panel, "spread": spread}
    job = Job(intercept, weights, missing, as_is, method, where=where)
    return with_input(data, target, job, fit_input)


def fit_input(given: Input) -> Model:
    """Fits opened data, and warns of what a script must not miss."""
    model = unwarned_fit(given)
    warn_of_notes(model.coded_notes)
    return model


def unwarned_fit(given: Input) -> Model:
    """Fits opened data. The model has its notes, and the caller warns of them."""
    rows = None
    if given.design.absorbed:
        from lineal.estimators.absorb.estimator import with_effects_for_new_rows

        rows = given.dataset(given.job.estimator)
        dataset, estimate = given.job.estimator.regression(rows)
        design = with_effects_for_new_rows(dataset.layout.design, estimate, rows)
    else:
        dataset, estimate = given.estimated()
        design = dataset.layout.design
    with blas_for(dataset.cells_in_memory, len(estimate.solution.coef)):
        model = _model(given, dataset, estimate, design, rows)
    if given.spread is None:
        return model
    from lineal.jobs.spread import with_spread  # which loads SciPy

    return with_spread(model, given, dataset.layout.counts.used)


def _model(
    given: Input, dataset: Dataset, estimate: Estimate, design: Design, rows: Dataset | None
) -> Model:
    """Makes the passes that follow a fit. Any absorbed effects were taken off `rows`."""
    layout, job = dataset.layout, given.job
    on_columns, on_errors = given.notes(design), list[Note]()
    if job.errors and estimate.covariance and estimate.solution.df_resid > 0:
        covariance, on_errors = job.errors(dataset, estimate.covariance.bread, rows)
        estimate = replace(estimate, covariance=covariance)
    correction, sways = measured_correction(dataset, estimate, inverse_of(design.target))
    on_later_passes = *on_errors, *sway_notes(sways)
    notes = model_notes(design, estimate, layout.counts, on_columns, on_later_passes)
    facts = layout.counts.read, job.weights is not None, notes
    return Model(design, estimate, *facts, correction, model_ranges(layout))
