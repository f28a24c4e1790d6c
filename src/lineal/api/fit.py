"""`lineal.fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lineal.api.assembly import model_notes, model_ranges
from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.selection import Missing
from lineal.estimators.estimate import Estimate
from lineal.estimators.retransformation import measured_correction
from lineal.execution.threads import blas_for
from lineal.fitted.notes import sway_notes
from lineal.fitted.scales import inverse_of
from lineal.inference.choice import Errors
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.model import Model
from lineal.notes import Note, warn_of_notes
from lineal.prediction.parts import measured_parts

if TYPE_CHECKING:
    from lineal.estimators.penalised.settings import ElasticNet
    from lineal.estimators.pooled.settings import Pooling
    from lineal.estimators.robust.noise import Noise
    from lineal.estimators.sgd.settings import SGD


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
    noise: "Noise" = "gaussian",
    quantile: float | None = None,
    spread: str | None = None,
    penalty: "ElasticNet | Pooling | None" = None,
    solver: "SGD | None" = None,
    client: Any = None,
    as_is: bool = False,
) -> Model:
    """Fit a linear model, by least squares unless an option chooses another method.

    Args:
        data: A table (pandas, Polars, Arrow, a dict of columns or a list of dicts), a matrix (a 2-D
            array, tensor or sparse matrix), a database cursor, or files. Give files as a path, a
            glob, a folder, an open file, a list or a `lineal.File`.
        target: A formula such as `"log(price) ~ area + district"`, a column to fit on all the
            others, or an array with a value for each row. `"y ~ x | firm + year"` has fixed
            effects, and `"y ~ x | d ~ z"` makes z an instrument for d.
        intercept: Whether a fit on arrays has an intercept. A formula drops it with `0 +`.
        weights: How precise each row is, as a column's name or an array. A row of weight 0 is left
            out.
        counts: How many identical rows each row stands for, as a column's name or an array.
        where: A condition such as `"year > 1990 & state == 'CA'"`. Only rows that meet it are used.
        missing: What to do about a missing value: `"drop"` the row, `"impute"` the value, or raise
            an `"error"`.
        time: The column that orders the rows, for `lag`, `diff` and the standard errors of a
            series. It also makes a penalty's folds go forward in time.
        panel: The column that says which series each row belongs to.
        se: The kind of standard errors. Beside `"classical"`, `"hc0"` to `"hc3"` allow for unequal
            variances, and `"hac"` (Newey-West) and `"driscoll-kraay"` for correlation over time.
        cluster: The groups for clustered standard errors: a column's name, a list of up to three,
            or an array.
        lags: How many periods `"hac"` and `"driscoll-kraay"` reach over. The default grows with the
            number of periods.
        noise: `"gaussian"` for least squares, or `"huber"` or `"laplace"` for a fit that outliers
            pull less.
        quantile: A quantile of the target, such as 0.9, to fit in place of its mean.
        spread: What the size of the noise depends on, such as `"~ area"` or `"~ .fitted"`. It
            changes the prediction intervals, but no coefficient or standard error.
        penalty: `lineal.Ridge()`, `lineal.Lasso()`, `lineal.ElasticNet()` or `lineal.Pooling()`, to
            shrink the coefficients.
        solver: `lineal.SGD()`, to fit by gradient descent. That needs no matrix of terms by terms.
        client: A `dask.distributed.Client`, whose workers then read the files. Dask arrays and
            frames need none.
        as_is: Take the table as it stands, without looking for totals or codes for missing values.

    Returns:
        The fitted model. Its `notes` list any dropped rows and collinear terms, which also give a
        `LinealWarning`.

    Raises:
        LinealError: If the data or an option cannot be used.

    Examples:
        >>> model = fit({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}, "y ~ x")
        >>> model.terms, model.coef
        (['Intercept', 'x'], array([1., 2.]))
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
    on_columns, on_errors = given.notes((rows or dataset).layout), list[Note]()
    if job.errors and estimate.covariance and estimate.solution.df_resid > 0:
        covariance, on_errors = job.errors(dataset, estimate.covariance.bread, rows)
        estimate = replace(estimate, covariance=covariance)
    correction, sways = measured_correction(dataset, estimate, inverse_of(design.target))
    on_later_passes = *on_errors, *sway_notes(sways)
    notes = model_notes(design, estimate, layout.counts, on_columns, on_later_passes)
    facts = layout.counts.read, job.weights is not None, notes
    parts = {}
    if design.fills is not None and estimate.intervals and not estimate.leverage:
        parts = measured_parts(dataset, design, estimate.solution.coef)
    return Model(design, estimate, *facts, correction, model_ranges(layout), parts=parts)
