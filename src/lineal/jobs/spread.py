"""Fits `spread=` to a model's residuals, in one more pass over the rows."""

import math
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from lineal.clock_key import clock_key
from lineal.data.batch import Batch, StrayWord
from lineal.design.design import Design
from lineal.design.selection import Missing, usable_rows
from lineal.design.source_dataset import SourceDataset
from lineal.design.spread import FITTED, Spread
from lineal.errors import LinealError, option
from lineal.estimators.log_variance import at_even_ranks, log_sigma
from lineal.execution.threads import blas_for
from lineal.fitted.statistics import Fitted
from lineal.formula.checks import check_types
from lineal.inference.intervals import HeldOutErrors, ScaledErrors
from lineal.jobs.held_batch import HeldBatch, joined_batches, own_labels
from lineal.jobs.input import Input
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.notes import Note, Unavailable, by_severity
from lineal.prediction.new_rows import Encoder
from lineal.prediction.predictor import Predictor

_MOST_ROWS = 200_000  # they fix the sigma of a hundredth of the rows to within 2%
_FEWEST_ROWS = 20  # that give limits at 95%
_MOST_TERMS = 2000
_MOST_LEVERAGE = 0.999  # beyond this a residual says nothing of the noise
_COUNT = "\0count"
_BULK = np.linspace(0.5, 0.95, 10)

Model = TypeVar("Model", bound=Fitted)


def with_spread(model: Model, given: Input, rows: int) -> Model:
    """Returns the model with limits that follow its spread, or with a warning of why not.

    `rows` is how many the fit used. Of very many, a sample serves.
    """
    estimate = model.estimated
    if isinstance(estimate.intervals, Unavailable):
        return _unchanged(model, estimate.intervals.reason)
    if not model.solution.residual_norm:
        return _unchanged(model, "the fit is exact")
    design, parts = _residuals(model, given, rows)
    if sum(part.numbers[_COUNT].sum() for part in parts) < _FEWEST_ROWS:
        return _unchanged(model, f"it needs the residuals of {_FEWEST_ROWS} rows")
    batch = joined_batches(parts)
    if not batch.numbers[design.target.value].any():
        return _unchanged(model, "nearly all the residuals are 0")
    rule = _rule(model, design, batch)
    low, high = rule.spread.bounds
    note = Note.remark(
        "spread",
        f"Prediction intervals follow the spread {rule.spread.formula}, by which the "
        f"widest are {math.exp(min(high - low, 700)):,.1f} times the narrowest.",
    )
    estimate = replace(estimate, intervals=rule)
    return replace(model, estimated=estimate, coded_notes=(*model.coded_notes, note))


def _unchanged(model: Model, reason: str) -> Model:
    note = Note.warning("no-spread", f"{option('spread')} has no effect: {reason}.")
    return replace(model, coded_notes=by_severity([*model.coded_notes, note]))


def _rule(model: Fitted, design: Design, batch: Batch) -> ScaledErrors:
    held = HeldBatch(batch, lambda name: True, batch.rows, "the spread")
    dataset, counts = SourceDataset(held, design, "impute", _MOST_TERMS), batch.numbers[_COUNT]
    layout = dataset.layout
    layout.design.check_references()
    (block,) = dataset.scan(lambda block: block)
    with blas_for(dataset.cells_in_memory, dataset.columns.size):
        found = log_sigma(block, dataset.columns, counts)
    sizes, bounds = np.abs(block.target), (float(found.fitted.min()), float(found.fitted.max()))
    plain = at_even_ranks(sizes, counts)
    scaled = at_even_ranks(sizes / np.exp(found.held_out.clip(*bounds)), counts)
    with np.errstate(all="ignore"):
        pooled = np.log(np.quantile(plain, 0.95) / np.quantile(scaled, 0.95))
    pooled = np.clip(np.nan_to_num(pooled), *bounds)
    spread = Spread(layout.design, found.coef, found.shift, layout.ranges, bounds, float(pooled))
    return ScaledErrors(scaled * _optimism(model, plain), spread)


def _optimism(model: Fitted, sizes: Floats) -> float:
    """How much larger held-out errors are than the residuals, of a fit that has no leverage."""
    if not isinstance(rule := model.estimated.intervals, HeldOutErrors):
        return 1.0
    held_out, own = (float(np.quantile(each, _BULK).sum()) for each in (rule.sizes, sizes))
    return max(held_out / own, 1.0) if own else 1.0


def _drawn(share: float, index: Ints) -> Mask:
    """Picks rows by a hash of their numbers, so that no cycle in the data sways the sample."""
    mixed = index.astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    return mixed < share * 2.0**64


def _residuals(model: Fitted, given: Input, rows: int) -> tuple[Design, list[Batch]]:
    """Returns the spread's design as reading has typed it, and its columns in the rows used."""
    design, source = given.spread, given.source(given.job.estimator)
    assert design
    if rows > _MOST_ROWS:
        source = source.numbering(partial(_drawn, _MOST_ROWS / rows))
    main = replace(model.design, weights=given.design.weights)
    made = FITTED, design.target.value
    while True:
        types = {**design.types, **{n: main.types[n] for n in design.inputs if n in main.types}}
        design = replace(design, types=types)
        for variable in design.variables:  # a column has one type, which the main formula sets
            check_types(variable, {name: kind.kind for name, kind in types.items()}.__getitem__)
        read = {name: kind for name, kind in types.items() if name not in made}
        run = partial(_part, Predictor(model), Encoder(main), given.job.missing, design)
        results = source.map({**main.types, **read}, run)
        try:
            parts = [part for part in results if part]
        except StrayWord as stray:  # codes may begin as numbers and go on with letters
            if stray.column in main.types:
                raise
            if not (retyped := design.with_labels_in(stray.column)) or retyped.types == types:
                raise LinealError(str(stray)) from None
            design = retyped
        else:
            learned = {name: results.types[name].without_watch() for name in read}
            return replace(design, types=types | learned), parts


@np.errstate(all="ignore")
def _part(
    predictor: Predictor, encode: Encoder, missing: Missing, design: Design, batch: Batch
) -> Batch | None:
    """Returns the spread's columns, with each row's fit, count and leverage-adjusted residual."""
    batch = usable_rows(batch, encode.design, missing)[0]
    if not batch.rows:
        return None
    rows = encode(batch)
    block, fit = rows.block, predictor.fitted(rows)
    counts = np.ones(len(block)) if block.counts is None else block.counts
    weights = block.row_weights / counts
    leverage = np.nan_to_num(weights * predictor.unit_errors(block) ** 2)
    residuals = (block.target - fit) * np.sqrt(weights / (1 - leverage))
    names = {*design.inputs, *map(clock_key, design.inputs)}
    numbers = {name: values for name, values in batch.numbers.items() if name in names}
    numbers |= {FITTED: fit, design.target.value: residuals, _COUNT: counts}
    labels = {name: values for name, values in batch.labels.items() if name in names}
    part = Batch(batch.rows, numbers, labels, batch.gappy & names, batch.where)
    part = part.take(np.flatnonzero((leverage < _MOST_LEVERAGE) & np.isfinite(residuals)))
    part.labels = {name: own_labels(each) for name, each in part.labels.items()}
    return part if part.rows else None
