"""Predicts each row by the fits of its own group."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import LinealError, check_choice, counted, option, quoted
from lineal.estimators.each.lines import Lines
from lineal.fitted.each import FittedEach
from lineal.fitted.scales import Scale, inverse_of
from lineal.linalg.arrays import Floats, Ints, Mask, places_by_code
from lineal.prediction.extrapolation import Extrapolation
from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import Encoder, NewRows
from lineal.prediction.predictor import Predictor, Shortfall, warn_of
from lineal.prediction.records import as_columns

_OUTSIDE = "outside what its fit identifies: a level that it lacks, or an aliased term"


class Predicted(NamedTuple):
    values: Floats  # (rows, targets)
    rows: NewRows  # whose notes say why a value is NaN


class EachPredictor:
    """Predicts encoded rows by many fits: the packed ones together, the others by a `Predictor`."""

    def __init__(self, models: FittedEach) -> None:
        self.models, design = models, models.design
        # Imputed columns that were never missing in a group may be so in new rows.
        self._free = None if design.fills is None else design.columns.dense
        self._inverses = [inverse_of(models.target_of(i)) for i in range(models.width)]
        self._is_whole = np.zeros(len(models), bool)
        self._is_whole[list(models.whole)] = True
        self._predictors: dict[int, tuple[Encoder, Predictor]] = {}

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.models.fits, self.models.design.columns, self._free)

    @cached_property
    def _extrapolation(self) -> Extrapolation | None:
        """Marks the values far outside the range of all the groups' rows."""
        if (ranges := self.models.fits.ranges) is None:
            return None
        ends = np.array([np.fmin.reduce(ranges[:, 0]), np.fmax.reduce(ranges[:, 1])])
        return Extrapolation(self.models.design, ends) if np.isfinite(ends).all() else None

    def _groups(self, rows: NewRows, given: Ints | None) -> Ints:
        batch, groups = rows.batch, self.models.groups
        if groups is None:
            return np.zeros(batch.rows, np.intp)
        if given is not None:
            assert batch.index is not None
            found = given[np.minimum(batch.index, len(given) - 1)]
        else:
            for name in groups.names:
                if name not in batch.numbers and name not in batch.labels:
                    raise LinealError(
                        f"The data has no column {quoted(name)}, which says whose fit predicts "
                        "each row. Add it, or use one fit, as in models[key].predict(data)."
                    )
                rows.refuse(
                    batch.missing(name) & rows.predicted, f"missing value in {quoted(name)}"
                )
            found = groups.find(batch, self.models.design)
        rows.refuse(found < 0, "its group was not among the training rows")
        return np.maximum(found, 0).astype(np.intp)

    @np.errstate(all="ignore")
    def __call__(self, rows: NewRows, own_units: bool, given: Ints | None = None) -> Predicted:
        models, block = self.models, rows.block
        first = self._groups(rows, given) * models.width
        refused = ~rows.predicted
        shared = None if models.groups else self._lines.of_all(block)
        values = np.full((len(block), models.width), np.nan) if shared is None else shared
        packed = len(models.whole) < len(models)
        for target, inverse in enumerate(self._inverses if packed else ()):
            if shared is not None and block.offset is None and not inverse:
                continue
            owners, column = first + target, values[:, target]
            if shared is None:
                column[:], outside = self._lines.of_own(block, owners)
                rows.refuse(outside & ~self._is_whole[owners], _OUTSIDE)
                column[outside] = np.nan
            if block.offset is not None:
                column += block.offset
            if inverse and own_units:
                column[:] = inverse.mean(column, models.fits.correction[owners])
        for fit, own in self._whole_fits(first, refused):
            values[own, fit % models.width] = self._by_model(fit, rows, own, own_units)
        values[refused] = np.nan
        if (unknown := ~np.isfinite(values)).any():
            values[unknown] = np.nan
            unfitted = ~(models.fits.weight[first] > 0) & ~self._is_whole[first]
            rows.refuse(unfitted & unknown[:, 0], "its group has no fit")
            rows.refuse(np.asarray(unknown.any(axis=1)), "missing, infinite or too large value")
        if self._extrapolation:
            self._extrapolation.mark(rows)
        return Predicted(values, rows)

    def _whole_fits(self, first: Ints, refused: Mask) -> Iterator[tuple[int, Ints]]:
        for target in range(self.models.width) if self.models.whole else ():
            rows = np.flatnonzero(self._is_whole[first + target] & ~refused)
            for own in map(rows.take, places_by_code(first[rows])):
                yield int(first[own[0]]) + target, own

    def _by_model(self, fit: int, rows: NewRows, own: Ints, own_units: bool) -> Floats:
        if fit not in self._predictors:
            model = self.models.whole[fit]
            design = replace(model.design, weights=None) if model.design.weights else model.design
            self._predictors[fit] = Encoder(design), Predictor(model)
        encode, predictor = self._predictors[fit]
        values = predictor.predict(some := encode(rows.batch.take(own)), own_units)[0]
        for marked, mark in ((some.refused, rows.refuse), (some.doubtful, rows.doubt)):
            for code in () if marked is None else np.unique(some.notes.codes[marked]).tolist():
                which = np.zeros(rows.batch.rows, bool)
                which[own] = (some.notes.codes == code) & marked
                mark(which, str(some.notes.texts[code]))
        return values


def request_for(models: FittedEach, keep: Sequence[str] = (), client: Any = None) -> Request:
    """Returns what `map_new_rows` must read, for an `EachPredictor` to find the groups."""
    by = models.groups.names if models.groups and not models.groups.beside else ()
    return Request(keep=keep, client=client, also=by)


def _values(
    predictor: EachPredictor, own_units: bool, given: Ints | None, rows: NewRows
) -> tuple[Floats, Shortfall]:
    return predictor(rows, own_units, given).values, Shortfall.of(rows)


def predictions(
    predictor: EachPredictor, data: Any, given: Ints | None, scale: Scale, client: Any
) -> Floats:
    """Predicts a whole data set. `given` has each row's group, if that is not in the data."""
    check_choice("scale", scale, ("target", "formula"))
    models, run = predictor.models, partial(_values, predictor, scale == "target", given)
    design, request = models.design, request_for(models, client=client)
    if models.groups and models.groups.beside and given is None:
        raise LinealError(f"The groups were given as an array. Pass each row's as {option('by')}.")
    with ExitStack() as stack:
        if models.groups:
            data = as_columns(data, [*design.inputs, *request.also])
        if given is not None:
            from lineal.data.opening import open_table

            table = stack.enter_context(open_table(data, design.inputs, client))
            data = table.in_one_order(filter(table.has, design.inputs)).numbering(None)
        found = list(map_new_rows(design, data, run, request))
    values = np.concatenate([np.empty((0, models.width)), *(part for part, _ in found)])
    if given is not None and len(given) != len(values):
        raise LinealError(
            f"by has {counted(len(given), 'label')}, and the data {counted(len(values), 'row')}. "
            "Give one for each row."
        )
    warn_of([shortfall for _, shortfall in found], has_intervals=False)
    return values[:, 0] if models.targets is None else values
