"""Rows to predict: every one becomes numbers, and those that cannot be priced say why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.blocks import Block
from lineal.design import functions
from lineal.design.design import Design, title
from lineal.design.levels import MISSING_LEVEL, recode
from lineal.design.restoring import Restorer
from lineal.design.tally import weightless_rows
from lineal.errors import quoted
from lineal.numerics.arrays import Floats, Ints, Mask
from lineal.sources.batch import Batch, Labels

if TYPE_CHECKING:
    import polars as pl

_UNSEEN = -2


class RowNotes:
    """The first thing that was noted of each row."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.texts: list[str | None] = [None]

    @cached_property
    def codes(self) -> Ints:
        return np.zeros(self.rows, np.int32)

    def add(self, rows: Mask, text: str) -> None:
        self.add_each(rows, np.zeros(self.rows, np.int32), [text])

    def add_each(self, rows: Mask, which: Ints, texts: Sequence[str]) -> None:
        fresh = rows & (self.codes == 0)
        self.codes[fresh] = which[fresh] + len(self.texts)
        self.texts += texts

    def extend(self, rows: Mask, text: str) -> None:
        """After whatever the rows' notes say already."""
        earlier, which = np.unique(self.codes[rows], return_inverse=True)
        self.codes[rows] = which + len(self.texts)
        self.texts += ["; ".join(filter(None, [self.texts[code], text])) for code in earlier]

    def series(self) -> "pl.Series":
        import polars as pl

        if len(self.texts) == 1:  # unlike `clear`, this needs no threads, which a fork loses
            return pl.Series("note", [None], pl.String).new_from_index(0, self.rows)
        return pl.Series("note", self.texts, pl.String).gather(self.codes)


@dataclass
class NewRows:
    block: Block  # its weights are NaN where unknown
    notes: RowNotes
    unpriced: Mask | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    averaged: Mask | np.bool_ = np.False_  # priced although a level is unseen
    where: Callable[[int], str] = str  # names a row; slow, and only while the source is open
    batch: Batch | None = None  # a table's columns, as they were read
    doubtful: Mask | None = None  # predicted, though far outside the training data

    def doubt(self, rows: Mask, text: str) -> None:
        self.notes.extend(rows, text)
        self.doubtful = rows if self.doubtful is None else self.doubtful | rows

    def refuse(self, rows: Mask, text: str | None = None) -> None:
        if rows.any():
            if text:
                self.notes.codes[rows if self.unpriced is None else rows & ~self.unpriced] = 0
                self.notes.add(rows, text)
            self.unpriced = rows if self.unpriced is None else self.unpriced | rows


def known_weights(weights: Floats, name: str, where: Callable[[int], str]) -> Floats:
    return np.where(weightless_rows(weights, name, where) | np.isinf(weights), np.nan, weights)


class Encoder:
    def __init__(self, design: Design, weights: str | None, target: dict[str, str]) -> None:
        self.design, self.weights, self.target = design, weights, target
        self._restore = Restorer(design)

    def __call__(self, batch: Batch) -> NewRows:
        batch, on_labels = self._restore(batch)
        design, imputing, given = self.design, self.design.fills is not None, batch
        batch = design.imputed(batch)
        values = design.values(batch)
        labels = [design.labels(factor, batch, values) for factor in design.factors]
        codes = [self._codes(each, index) for index, each in enumerate(labels)]
        # One past a factor's last level stands the average of its levels.
        averaging = bool(design.shares)
        stand_ins = [len(levels) * averaging for levels in design.levels]
        usable = [np.where(each < 0, s, each) for each, s in zip(codes, stand_ins, strict=True)]
        block = design.block(batch.rows, values, usable)
        if self.weights is not None:
            block.weights = known_weights(given.numbers[self.weights], self.weights, batch.where)
        if self.target:
            columns = {name: given.numbers[source] for name, source in self.target.items()}
            block.target = functions.evaluate(design.target, columns, design.learned)
        rows = NewRows(block, RowNotes(batch.rows), kept=batch.kept, where=batch.where, batch=given)
        for name in filter(batch.gappy.__contains__, design.inputs):
            if not imputing:
                rows.refuse(batch.missing(name), f"missing value in {quoted(name)}")
            if name in batch.numbers:
                rows.refuse(np.isinf(batch.numbers[name]), f"infinite value in {quoted(name)}")
        for variable, computed in values.items():
            if variable.kind != "name":
                finite = np.isfinite(computed)
                finite = finite if finite.ndim == 1 else np.asarray(finite.all(axis=1))
                rows.refuse(~finite, f"undefined value of {variable.text}")
        for factor, found, numbers in zip(design.factors, labels, codes, strict=True):
            if (unseen := numbers == _UNSEEN).any():
                outcome = ": priced at the average of the levels" * averaging
                texts = [
                    f"missing value in {title(factor)}{outcome}"
                    if v == MISSING_LEVEL
                    else f"unseen level {quoted(v)} of {title(factor)}{outcome}"
                    for v in found.values
                ]
                rows.notes.add_each(unseen, found.codes, texts)
                if averaging:
                    rows.averaged = rows.averaged | unseen
                else:
                    rows.refuse(unseen)
        for name in filter(given.gappy.__contains__, design.inputs if imputing else ()):
            rows.notes.add(given.missing(name), f"imputed a missing value in {quoted(name)}")
        for marked, text, is_doubt in on_labels:
            (rows.doubt if is_doubt and imputing else rows.notes.extend)(marked, text)
        return rows

    def _codes(self, labels: Labels, factor: int) -> Ints:
        if self.design.merge_case:
            labels = Labels(labels.codes, [value.casefold() for value in labels.values])
        return recode(labels, self.design.level_numbers[factor], _UNSEEN)
