"""The data and target of a job, from which its rows can be drawn again and again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lineal.blocks import Block, Result
from lineal.design.array_rows import ArrayRows
from lineal.design.tensor_rows import TensorRows
from lineal.errors import LinealError
from lineal.fitting.job import Job
from lineal.numerics.arrays import Ints, Mask
from lineal.numerics.pairing import check_pairing
from lineal.numerics.tensors import is_tensor
from lineal.solvers.solution import Solution
from lineal.sources import arrays

if TYPE_CHECKING:
    from lineal.design.table_rows import TableRows
    from lineal.fitting.table_input import TableInput

Only: TypeAlias = Callable[[Ints], Mask] | None  # picks input rows by their numbers
AnyRows: TypeAlias = "ArrayRows | TableRows"
Input: TypeAlias = "ArrayInput | TableInput"


def with_input(data: Any, target: Any, job: Job, action: Callable[[Input], Result]) -> Result:
    given = {"y": target, "weights": job.weights, "cluster": job.cluster, "groups": job.groups}
    beside = {role: v for role, v in given.items() if v is not None and not isinstance(v, str)}
    check_pairing({"the data": data, **beside}, job.client)
    if (
        not isinstance(target, str)
        and arrays.is_array(data)
        and job.missing != "impute"
        and job.client is None
    ):
        return action(ArrayInput(data, target, job))
    from lineal.fitting.table_input import with_table

    return with_table(data, target, beside, job, action)


def solved(source: Input, job: Job, only: Only = None) -> tuple[AnyRows, Solution]:
    if job.solver and job.penalty and job.penalty.alpha is None:
        # A path for each fold takes summaries, so the closed form chooses and SGD then fits.
        chosen = solved(source, replace(job, solver=None), only)[1].penalty
        job = replace(job, penalty=replace(job.penalty, alpha=chosen.alpha if chosen else None))
    rows = source.rows(job, only)
    return rows, job.solve(rows, source.device)


def _runs_on_device(job: Job) -> bool:
    """Every other job reads its blocks with NumPy."""
    if job.robust_errors or job.noise != "gaussian" or job.numbers_rows or job.in_batches:
        return False
    return job.solver is None or job.solver.engine == "torch"


class ArrayInput:
    learns = False  # whether anything but coefficients is learned from the rows

    def __init__(self, X: Any, y: Any, job: Job) -> None:
        if any(isinstance(given, str) for given in (job.weights, job.cluster, job.groups)):
            raise LinealError(
                "An array has no named columns. Pass weights, cluster and groups as arrays too."
            )
        self._X, self._y, self._job = X, y, job
        self.device = str(X.device) if is_tensor(X) else None

    def rows(self, job: Job, only: Only = None) -> ArrayRows:
        on_device = arrays.stays_on_device(self._X) and _runs_on_device(job)
        rows = (TensorRows if on_device else ArrayRows)(
            self._X, self._y, job.weights, job.intercept, job.missing, bool(job.solver), job.cluster
        )
        if job.numbers_rows:
            rows.number_rows(only)
        if rows.design.width > job.most_columns:
            raise LinealError(
                f"X has {rows.design.width:,} columns, and memory allows {job.most_columns:,}. "
                + ("Use fewer." if job.solver else "Use fewer, or solver=lineal.SGD().")
            )
        return rows

    def notes(self, rows: AnyRows) -> list[str]:
        return []

    def groups(self) -> Ints:
        numbers = arrays.group_numbers(self._job.groups, "groups", np.shape(self._X)[0])
        if (gaps := np.isnan(numbers)).any():
            raise LinealError(f"Row {gaps.argmax()} (counting from 0) has no group. Give it one.")
        return numbers.astype(np.intp)

    def held_out(
        self, trained: AnyRows, only: Only, function: Callable[[Block], Result]
    ) -> Iterator[Result]:
        """Over the usable rows that `only` picks, encoded as the `trained` rows' design has it."""
        return self.rows(self._job, only).map(function)
