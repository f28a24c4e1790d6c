"""Opens the data of a job: an array here, and a table in `table_input`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.data import arrays
from lineal.data.array_source import ArraySource
from lineal.data.batch import Result
from lineal.design.array_design import TARGET, WEIGHTS, array_design
from lineal.errors import LinealError
from lineal.estimators.estimator import Estimator
from lineal.jobs.input import Input
from lineal.jobs.job import Job
from lineal.linalg.arrays import Ints, is_sparse
from lineal.linalg.tensors import is_tensor
from lineal.pairing import check_pairing

_CLUSTER = "cluster"


def with_input(data: Any, target: Any, job: Job, action: Callable[[Input], Result]) -> Result:
    """Calls `action` on the opened data. It is called again if a column's type has to change."""
    beside = job.arrays if target is None or isinstance(target, str) else {"y": target} | job.arrays
    check_pairing({"the data": data, **beside}, job.client)
    if "y" in beside and arrays.is_array(data):
        named = [role for role in job.columns if role not in beside]
        if named and job.missing != "impute" and job.client is None:
            raise LinealError(f"An array has no named columns. Pass {named[0]} as an array too.")
        if stays_an_array(data, job):
            return action(array_input(data, target, job))
    from lineal.jobs.table_input import with_table  # which loads Polars

    return with_table(data, target, beside, job, action)


def stays_an_array(X: Any, job: Job) -> bool:
    """Whether an array is fitted as it is. Otherwise it is read as a table, unless it is sparse."""
    if (needing := job.needing_a_table) and is_sparse(X):
        raise LinealError(
            f"{needing[0]} needs a dense array or a table, and X is sparse. Pass X.toarray()."
        )
    return not needing


def check_terms(width: int, job: Job) -> None:
    """Refuses an array that would give the model no term."""
    if not width and not job.intercept:
        raise LinealError("X has no columns, and there is no intercept. Add one or the other.")


def array_input(X: Any, y: Any, job: Job) -> Input:
    # Robust errors, folds and an accumulator read their blocks with NumPy.
    on_host = job.errors or job.held_out or job.in_batches or not job.estimator.on_device
    on_device = not on_host and arrays.stays_on_device(X)
    read = arrays.real_tensor if on_device else arrays.real_array
    matrix = arrays.matrix(X, read)
    count, width = matrix.shape
    beside = {TARGET: arrays.vector(y, "y", count, read)}
    if job.weights is not None:
        beside[WEIGHTS] = arrays.vector(job.weights, "weights", count, read)
    cluster = None if job.cluster is None else _CLUSTER
    if cluster:
        beside[cluster] = arrays.group_numbers(job.cluster, "cluster", count)
    check_terms(width, job)
    rounding = arrays.rounding_of(matrix), arrays.rounding_of(beside[TARGET])
    clusters = (cluster,) if cluster else ()
    design = array_design(width, job.intercept, WEIGHTS in beside, clusters, rounding)

    def source(estimator: Estimator) -> ArraySource:
        if on_device and not estimator.on_device:
            columns = {name: arrays.real_array(values, name) for name, values in beside.items()}
            return ArraySource(arrays.matrix(X), columns, estimator.whole)
        return ArraySource(matrix, beside, estimator.whole)

    def groups() -> Ints:
        numbers = arrays.group_numbers(job.groups, "groups", count)
        if (gaps := np.isnan(numbers)).any():
            raise LinealError(f"Row {gaps.argmax()} (counting from 0) has no group. Give it one.")
        return numbers.astype(np.intp)

    device = str(X.device) if is_tensor(X) else None
    return Input(job, source, design, groups, device=device)
