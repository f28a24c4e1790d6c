"""`lineal.fit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.selection import Missing
from lineal.errors import option
from lineal.estimators.estimate import Estimate
from lineal.estimators.penalised.estimator import SHUFFLED
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.retransformation import measured_correction
from lineal.estimators.robust.noise import Noise
from lineal.estimators.sgd.settings import SGD
from lineal.execution.threads import blas_for
from lineal.fitted.notes import design_notes, sway_notes
from lineal.fitted.scales import inverse_of
from lineal.inference.choice import Errors
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.model import Model
from lineal.notes import Note, by_severity, warn_of_notes

_ANY_SIZE = 1e300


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
    rows = None
    if given.design.absorbed:
        rows = given.dataset(given.job.estimator)
        dataset, estimate, design = _absorbing(given, rows)
    else:
        dataset, estimate = given.estimated()
        design = dataset.layout.design
    with blas_for(dataset.cells_in_memory, len(estimate.solution.coef)):
        model = _model(given, dataset, estimate, design, rows)
    if given.spread is None:
        return model
    from lineal.jobs.spread import with_spread  # which loads SciPy

    return with_spread(model, given, dataset.layout.counts.used)


def _absorbing(given: Input, rows: Dataset) -> tuple[Dataset, Estimate, Design]:
    """Also gives the effects what lets them say why a row has no prediction."""
    dataset, estimate = given.job.estimator.regression(rows)
    design, singletons = dataset.layout.design, None
    assert design.effects
    if any(note.code == "singletons" for note in estimate.notes):
        plain = (names[0] for names in design.absorbed if len(names) == 1)
        singletons = {name: rows.layout.keys[name].values for name in plain}
    sizes = [len(effect.estimates) for effect in design.effects.each]
    # The degrees of freedom are exact only for two factors.
    connected = len(sizes) == 1 or (
        len(sizes) == 2 and estimate.solution.absorbed == sum(sizes) - 1
    )
    effects = replace(design.effects, connected=connected, singletons=singletons)
    return dataset, estimate, replace(design, effects=effects)


def _model(
    given: Input, dataset: Dataset, estimate: Estimate, design: Design, rows: Dataset | None = None
) -> Model:
    """With absorbed effects, `rows` are those that they were taken off."""
    layout, job = dataset.layout, given.job
    notes = [*layout.counts.notes(), *given.notes(design), *estimate.notes]
    if job.errors and estimate.covariance and estimate.solution.df_resid > 0:
        covariance, on_errors = job.errors(dataset, estimate.covariance.bread, rows)
        estimate = replace(estimate, covariance=covariance)
        notes += on_errors
    correction, sways = measured_correction(dataset, estimate, inverse_of(design.target))
    notes += sway_notes(sways)
    if design.counts is not None:
        notes.append(layout.counts.note_on_counts(design.counts, estimate.solution.rows))
    notes += design_notes(design, estimate.solution)
    if estimate.settings.get("alpha_by") == SHUFFLED and (date := design.date_predictor):
        text = (
            "Alpha was chosen on shuffled folds, which mix earlier and later rows. If the model "
            f"is to predict later times, choose it on forward folds, with {option('time', date)}."
        )
        notes.append(Note.remark("shuffled-alpha", text))
    facts = layout.counts.read, job.weights is not None, by_severity(notes)
    ranges = layout.ranges
    if design.time and not np.isfinite(ranges).all():  # a lagged column with no value in a used row
        ranges = np.where(np.isfinite(ranges), ranges, [[-_ANY_SIZE], [_ANY_SIZE]])
    return Model(design, estimate, *facts, correction, ranges)
