"""Hands the training rows to the selection of terms, and words its steps."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from lineal.data.batch import Batch, Labels, RowPlaces
from lineal.errors import counted
from lineal.execution import progress
from lineal.fitted.search import SearchStep
from lineal.searching.choice import Choice, Sample, Step
from lineal.searching.columns import Bound
from lineal.searching.sampling import MICROSECONDS_A_DAY
from lineal.searching.selection import select
from lineal.searching.splitting import Split

_MANY_COPIES = 0.2  # of the rows


def as_batch(rows: pl.DataFrame) -> Batch:
    """Returns a sample's rows as they were read."""
    batch = Batch(len(rows), {}, {}, set(rows.columns), RowPlaces(None, range(len(rows))))
    for column in rows:
        stored = column.to_physical()
        if isinstance(column.dtype, pl.Enum):
            codes = stored.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
            batch.labels[column.name] = Labels(codes, column.dtype.categories.to_list())
        else:
            unit = MICROSECONDS_A_DAY if column.dtype == pl.Datetime else 1.0
            batch.numbers[column.name] = stored.cast(pl.Float64).to_numpy() / unit
    return batch


def as_sample(rows: pl.DataFrame, bound: Bound, names: Sequence[str]) -> Sample:
    """Returns the rows as the selection takes them, with the candidates `names`."""
    design, roles, batch = bound.design, bound.roles, as_batch(rows)
    groups = None
    if roles.groups:
        groups = np.unique(rows[roles.groups].to_physical().to_numpy(), return_inverse=True)[1]
    return Sample(
        design.evaluate(design.target, batch),
        {name: batch.numbers[name] for name in names if name in batch.numbers},
        {name: batch.labels[name] for name in names if name in batch.labels},
        {name: design.types[name].kind for name in names},
        batch.numbers[roles.weights] if roles.weights else None,
        groups,
        batch.numbers[roles.time] if roles.time else None,
    )


def _copies_as_weights(rows: pl.DataFrame, bound: Bound, names: Sequence[str]) -> Sample:
    """Merges equal rows, since one that is left out would still be fitted through its copies."""
    starts = np.flatnonzero(rows.select(pl.struct(pl.all()).is_first_distinct()).to_series())
    if len(starts) > (1 - _MANY_COPIES) * len(rows):
        return as_sample(rows, bound, names)
    sample, copies = as_sample(rows[starts], bound, names), np.diff(starts, append=len(rows))
    weights = copies / copies.mean() * (1.0 if sample.weights is None else sample.weights)
    return replace(sample, weights=weights if np.ptp(weights) else None)


def choose(
    split: Split,
    bound: Bound,
    names: Sequence[str],
    may_log: bool,
    deadline: float | None,
    seed: int,
) -> Choice:
    """Selects the terms on the training rows, and reports each step as progress."""
    started, taken = time.monotonic(), itertools.count()

    def report(step: Step) -> None:
        spent = time.monotonic() - started
        share = min(spent / (deadline - started), 1.0) if deadline and deadline > started else None
        size = counted(step.columns, "column")
        progress.report(f"Searching: step {next(taken)}, {size}, error {step.error:.4g}", share)

    progress.report("Searching", None)
    gather = _copies_as_weights if split.copies_together else as_sample
    sample, target = gather(split.training, bound, names), bound.design.target
    return select(sample, target, may_log=may_log, deadline=deadline, on_step=report, seed=seed)


def worded_steps(steps: Sequence[Step]) -> Iterator[SearchStep]:
    """Yields each step in words, with its gain."""
    before = math.nan
    for step in steps:
        change = {
            "start": "start from the mean" if step.term == "1" else f"start from {step.term}",
            "replace": f"replace {step.replaced} by {step.term}",
            "log": f"fit {step.term}",
        }.get(step.action, f"{step.action} {step.term}")
        # The logarithm gains nothing by itself: it is judged with all the terms that follow it.
        gain = 1 - step.error / before if before and step.action != "log" else math.nan
        yield SearchStep(change, float(step.error), gain)
        before = float(step.error)
