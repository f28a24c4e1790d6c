"""How much a column moves the fit where it cannot be told from others, as in log(a + b).

The fit is computed on pairs of rows. Their contents choose them, so their order does not matter.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.clock_key import clock_key
from lineal.data.batch import Batch, Labels, RowPlaces
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats, Ints
from lineal.prediction.new_rows import Encoder
from lineal.questions.scatter import norms

_MOST_ROWS = 1 << 15
_MOST_PAIRS = 1 << 19
_PIECE_CELLS = 1 << 21


class DistinctRows(NamedTuple):
    """The distinct rows of least hash, with how many each stands for. Columns go by position."""

    frame: pl.DataFrame
    kinds: dict[str, type[Labels] | None]  # by name; None for numbers

    @staticmethod
    def of(batch: Batch, counts: Floats | None, without: str | None) -> "DistinctRows":
        if polars_is_lost():
            what = "The importance of columns that share a term such as log(a + b)"
            raise needs_polars(what, "Ask in the parent process")
        kinds: dict[str, type[Labels] | None] = {}
        columns = []
        for name in sorted({*batch.numbers, *batch.labels} - {without or ""}):
            if labels := batch.labels.get(name):
                texts = pl.Series([*labels.values, None], dtype=pl.String)
                columns.append(texts.gather(labels.codes))
            else:
                columns.append(pl.Series(batch.numbers[name], dtype=pl.Float64))
            kinds[name] = type(labels) if labels else None
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        count = pl.Series(np.ones(batch.rows) if counts is None else counts)
        return DistinctRows(_least(frame.with_columns(hash=frame.hash_rows(), count=count)), kinds)

    def merged(self, other: "DistinctRows") -> "DistinctRows":
        return DistinctRows(_least(pl.concat([self.frame, other.frame])), self.kinds)

    def batch(self) -> Batch:
        rows = self.frame.height
        batch = Batch(rows, {}, {}, set(), RowPlaces(None, range(rows)))
        for (name, kind), column in zip(self.kinds.items(), self.frame, strict=False):
            if kind is None:
                batch.numbers[name] = column.to_numpy()
            else:
                codes = (column.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()
                batch.labels[name] = kind(codes, column.drop_nulls().unique().sort().to_list())
            if batch.missing(name).any():
                batch.gappy.add(name)
        return batch


def _least(frame: pl.DataFrame) -> pl.DataFrame:
    cells = pl.exclude("hash", "count").first()
    distinct = frame.group_by("hash").agg(cells, pl.sum("count")).select(frame.columns)
    return distinct.sort("hash").head(_MOST_ROWS)


class Permutation:
    """Measures importance by giving each row the value of a column in other rows."""

    def __init__(self, model: Fitted, sample: DistinctRows) -> None:
        self._design, self._batch = model.design, sample.batch()
        self._counts: Floats = sample.frame["count"].to_numpy()
        self._encode = Encoder(replace(model.design, weights=None, counts=None))
        self._line = model.solution.fitted(model.design.columns)

    def deviation(self, column: str) -> float:
        """Returns the fit's standard deviation over the column, in the mean square over rows."""
        counts, total = self._counts, self._batch.rows
        draws = min(total, _MOST_PAIRS // total)
        # With few draws, a row's own value must be no likelier than any other.
        steps = np.arange(draws) * (total // draws) + (draws < total)
        donors = (np.arange(total)[:, None] + steps) % total
        step = max(1, _PIECE_CELLS // (draws * (self._design.dense_width + 8)))
        pieces = (self._fits(column, at, donors[at : at + step]) for at in range(0, total, step))
        fits = np.concatenate(list(pieces))
        known = np.isfinite(fits)  # a pair may be outside a function's domain
        weights = counts[donors] * known
        first = fits[np.arange(total), known.argmax(axis=1), None]
        with np.errstate(invalid="ignore"):
            fits = np.where(known, fits - first, 0.0)
        sums, squares = weights.sum(axis=1), (weights**2).sum(axis=1)
        fits -= ((weights * fits).sum(axis=1) / np.maximum(sums, 1))[:, None]
        fits *= np.sqrt(weights * (counts * sums)[:, None])
        # Pairs of a draw with itself are a larger share of a few draws than of all.
        pairs = counts @ (sums**2 - squares * (total - draws) / max(total - 1, 1))
        return float(norms(fits.reshape(1, -1))[0]) / math.sqrt(pairs) if pairs else math.nan

    @np.errstate(all="ignore")
    def _fits(self, column: str, start: int, donors: Ints) -> Floats:
        """Returns the fit of each row from `start`, with the column of each of its donors."""
        given, lent = self._batch, donors.ravel()
        batch = given.take(np.arange(start, start + len(donors)).repeat(donors.shape[1]))
        lags = (shift.text for shift in self._design.shifts if column in shift.columns)
        for name in (column, clock_key(column), *lags):
            if name in given.numbers:
                batch.numbers[name] = given.numbers[name][lent]
            if name in given.labels:
                batch.labels[name] = given.labels[name].take(lent)
        rows = self._encode(batch)
        fit = self._line.in_tiles(rows.block)
        if rows.block.offset is not None:
            fit += rows.block.offset
        if rows.refused is not None:
            fit[rows.refused] = np.nan
        return fit.reshape(donors.shape)
