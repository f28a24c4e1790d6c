"""Rows to predict: every one becomes numbers, and those that have no prediction say why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineal.data.batch import Batch, Labels
from lineal.design.design import Design, title
from lineal.design.imputation import what_was_imputed
from lineal.design.levels import MISSING_LEVEL, UNSEEN
from lineal.design.needs import Lack, lack_key, needs_of_prediction
from lineal.design.selection import checked_counts, faults
from lineal.errors import quoted
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block
from lineal.place import Place
from lineal.prediction.absorbed import absorbed_in
from lineal.prediction.restoring import Restorer

if TYPE_CHECKING:
    import polars as pl

_MOST_IMPUTED = 3  # values in one row's note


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
        """Adds a text after whatever the rows' notes say already."""
        earlier, which = np.unique(self.codes[rows], return_inverse=True)
        self.codes[rows] = which + len(self.texts)
        self.texts += ["; ".join(filter(None, [self.texts[code], text])) for code in earlier]

    def series(self) -> "pl.Series":
        import polars as pl

        if len(self.texts) == 1:  # unlike `clear`, this needs no threads, which a fork loses
            return pl.Series("note", [None], pl.String).new_from_index(0, self.rows)
        return pl.Series("note", self.texts, pl.String).gather(self.codes)


class Unseen(NamedTuple):
    """The rows that took the average of one factor's levels."""

    factor: int
    rows: Mask
    is_gap: Mask  # the level is missing, and not new


@dataclass
class NewRows:
    block: Block  # its weights are NaN where unknown
    batch: Batch  # the columns as they were read
    notes: RowNotes
    refused: Mask | None = None  # these get no prediction
    averaged: Mask | np.bool_ = np.False_  # predicted, although a level is unseen
    doubtful: Mask | None = None  # predicted, though a value is in doubt
    levels: Sequence[Ints] = ()  # of each absorbed effect
    effects: Floats | None = None  # their part of the block's offset
    filled: Batch | None = None  # the columns with any missing values imputed
    unmet: Mask | None = None  # refused because they do not meet the model's condition
    first: Mask | np.bool_ = np.False_  # refused because there is no earlier row for a lag
    unseen: list[Unseen] = field(default_factory=list)
    imputed: dict[str, Mask] = field(default_factory=dict)  # the gaps of each input that has any

    @property
    def where(self) -> Callable[[int], Place]:
        """Names a row. That is slow, and works only while the source is open."""
        return self.batch.where

    @property
    def predicted(self) -> Mask:
        """The rows that have not been refused so far."""
        return np.ones(self.batch.rows, bool) if self.refused is None else ~self.refused

    def reason(self, marked: Mask) -> str | None:
        """Returns the note of the first of some rows."""
        return self.notes.texts[int(self.notes.codes[marked.argmax()])]

    def doubt(self, rows: Mask, text: str) -> None:
        self.notes.extend(rows, text)
        self.doubtful = rows if self.doubtful is None else self.doubtful | rows

    def refuse(self, rows: Mask, text: str | None = None) -> None:
        if rows.any():
            if text:
                self.notes.codes[rows if self.refused is None else rows & ~self.refused] = 0
                self.notes.add(rows, text)
            self.refused = rows if self.refused is None else self.refused | rows

    def refuse_first(self, shift: Node) -> None:
        """Refuses the rows that have no earlier row for a lag or a difference."""
        first = self.batch.numbers[lack_key(shift)] == Lack.EARLIER_ROW
        self.refuse(first, f"no earlier row in this table for {shift.text}")
        self.first = self.first | first


def _without_weights(batch: Batch, design: Design, rows: Mask) -> Batch:
    """Makes some rows' weights and counts missing, so that a wrong one does not matter."""
    names = batch.numbers.keys() & {design.weights, design.counts}
    blanked = {name: np.where(rows, np.nan, batch.numbers[name]) for name in map(str, names)}
    return replace(batch, numbers=batch.numbers | blanked)


class Encoder:
    """Makes `NewRows` of a batch, by the design's own rules for faults and for numbers.

    `renamed` maps a column of the design, such as its target, to the one that holds it here.
    With `selecting`, rows that do not meet the design's condition are refused.
    So are rows without a value in one of `needed`: columns or lags that only a fit uses.
    """

    def __init__(
        self,
        design: Design,
        renamed: Mapping[str, str] | None = None,
        selecting: bool = False,
        needed: Sequence[str] = (),
    ) -> None:
        self.design, self._renamed, self._restore = design, renamed, Restorer(design)
        self._selecting, self._needed = selecting, needed
        self._needs = needs_of_prediction(design) if design.time and design.shifts else None

    def __call__(self, batch: Batch) -> NewRows:
        design = self.design
        batch, on_labels = self._restore(batch)
        if self._renamed:
            more = {name: batch.numbers[source] for name, source in self._renamed.items()}
            batch = replace(batch, numbers=batch.numbers | more)
        unmet = ~design.meets(batch) if self._selecting else None
        if unmet is not None:
            batch = _without_weights(batch, design, unmet)
        if design.counts in batch.numbers:
            checked_counts(batch, design.counts)
        block, filled, labels, undefined = design.encode(batch)
        rows = NewRows(block, batch, RowNotes(batch.rows), filled=filled, unmet=unmet)
        if unmet is not None:
            rows.refuse(unmet, "left out by the condition")
        inputs = self._refuse_lacks(rows) if self._needs else design.inputs
        for kind, name, marked in faults(batch, design):
            if kind == "weightless" and block.weights is not None:
                block.weights = np.where(marked | np.isinf(block.weights), np.nan, block.weights)
            elif name not in inputs:
                continue
            elif kind != "infinite" and name in design.inputs and design.imputes_new(name):
                rows.imputed[name] = marked
            else:
                rows.refuse(marked, f"{kind} value in {quoted(name)}")
        for name in self._needed:
            rows.refuse(batch.missing(name), f"missing value in {quoted(name)}")
        for variable, marked in undefined:
            if variable in design.variables:
                rows.refuse(marked, f"undefined value of {variable.text}")
        block.codes = tuple(self._codes(rows, *factor) for factor in enumerate(labels))
        if design.effects:
            self._absorb(rows)
        if rows.imputed:
            self._note_imputed(rows)
        for marked, text, is_doubt in on_labels:
            (rows.doubt if is_doubt and design.fills is not None else rows.notes.extend)(
                marked, text
            )
        return rows

    def _note_imputed(self, rows: NewRows) -> None:
        predicted, count, levelled = rows.predicted, np.zeros(rows.batch.rows, np.intp), []
        for name, gaps in rows.imputed.items():
            text = f"imputed a missing value in {quoted(name)}"
            if values := what_was_imputed(self.design, name):
                count += (marked := gaps & predicted)
                rows.notes.extend(marked & (count <= _MOST_IMPUTED), f"{text} ({values})")
            else:
                levelled.append((gaps, f"{text} (took the level {quoted(MISSING_LEVEL)})"))
        rows.notes.extend(count > _MOST_IMPUTED, "imputed other values too")
        for gaps, text in levelled:  # if that level is unseen, the row has a note already
            rows.notes.add(gaps, text)

    def _absorb(self, rows: NewRows) -> None:
        block = rows.block
        rows.levels, rows.effects, refusals = absorbed_in(self.design, rows.batch, block)
        block.offset = rows.effects if block.offset is None else block.offset + rows.effects
        for marked, text in refusals:
            rows.refuse(marked, text)

    def _refuse_lacks(self, rows: NewRows) -> list[str]:
        """Refuses the rows that lack a lag or a difference, and returns the columns they need."""
        assert self._needs
        columns, shifts = self._needs
        for shift in shifts:
            lacks = rows.batch.numbers[lack_key(shift)]
            rows.refuse_first(shift)
            rows.refuse(lacks == Lack.MISSING, f"missing value in {shift.text}")
        return columns

    def _codes(self, rows: NewRows, factor: int, labels: Labels) -> Ints:
        design = self.design
        codes = design.known_codes(factor, labels)
        if len(codes) and codes[codes.argmin()] >= 0:  # as `min`, at a third of the cost on one row
            return codes
        if (unseen := codes == UNSEEN).any():
            name = title(design.factors[factor])
            outcome = ": took the average of the levels" if design.shares else ""
            texts = [
                f"missing value in {name}{outcome}"
                if value == MISSING_LEVEL
                else f"unseen level {quoted(value)} of {name}{outcome}"
                for value in labels.values
            ]
            rows.notes.add_each(unseen, labels.codes, texts)
            if design.shares:
                rows.averaged = rows.averaged | unseen
                is_gap = np.array([value == MISSING_LEVEL for value in labels.values])[labels.codes]
                rows.unseen.append(Unseen(factor, unseen, is_gap))
            else:
                rows.refuse(unseen)
        # One past a factor's last level stands the average of its levels.
        return np.where(codes < 0, len(design.levels[factor]) if design.shares else 0, codes)
