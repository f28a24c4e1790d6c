"""The one rule for which rows are usable, and the counts of those that were not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from lineal.data.batch import Batch, ColumnType, StrayWord
from lineal.design.design import Design
from lineal.design.needs import Lack, fitted_shifts, lack_key
from lineal.errors import LinealError, counted, listed, option, quoted
from lineal.formula import evaluation
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Mask
from lineal.notes import Note

Missing = Literal["drop", "impute", "error"]

_IMPUTE = f"use {option('missing', 'impute')}"


class Fault(NamedTuple):
    """Some rows whose cell in one column cannot be used as it stands."""

    # A row is "first" if it has no earlier row for a lag or a difference.
    kind: Literal["weightless", "first", "infinite", "undefined", "missing", "imputed"]
    column: str  # or a lag or a difference, as it is written
    rows: Mask


def faults(batch: Batch, design: Design) -> Iterator[Fault]:
    """Yields the faults in a batch's cells, for fitting and predicting alike.

    A negative weight is an error in both.
    """
    if design.weights in batch.numbers:
        weights = batch.numbers[design.weights]
        if (negative := weights < 0).any():
            row = int(negative.argmax())
            raise LinealError(
                f"{batch.where(row)}, column {quoted(design.weights)}: the weight "
                f"{weights[row]:g} is negative. Correct it, or give 0 to leave the row out."
            )
        yield Fault("weightless", design.weights, weights == 0)
    gappy = [name for name in design.types if name in batch.gappy] if batch.gappy else []
    lacks = {}
    if batch.gappy and (design.where is not None or design.time is not None):
        gappy = [name for name in gappy if name in design.own_columns]
        shifts = (shift for shift in fitted_shifts(design) if shift.text in batch.gappy)
        lacks = {shift.text: batch.numbers[lack_key(shift)] for shift in shifts}
    for text, each in lacks.items():
        yield Fault("first", text, each == Lack.EARLIER_ROW)
    for name in filter(batch.numbers.__contains__, gappy):
        yield Fault("infinite", name, np.isinf(batch.numbers[name]))
    for name in gappy:
        yield Fault("imputed" if design.imputes(name) else "missing", name, batch.missing(name))
    for text, each in lacks.items():
        yield Fault("undefined", text, each == Lack.UNDEFINED)
        yield Fault("missing", text, each == Lack.MISSING)


def _by_column(counts: Mapping[str, int]) -> str:
    return listed(f"{quoted(name)} in {count:,}" for name, count in Counter(counts).most_common())


def _added(a: Mapping[str, int], b: Mapping[str, int]) -> Mapping[str, int]:
    return Counter(a) + Counter(b) if a and b else a or b


@dataclass(frozen=True, slots=True)
class RowCounts:
    """How many rows were read and used, and why the others were not. Two of them add."""

    read: int = 0
    used: int = 0
    weightless: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)  # among the rows dropped, by column
    imputed: Mapping[str, int] = field(default_factory=dict)  # among the rows used
    unmet: int = 0  # the condition is false
    undecided: int = 0  # or missing
    uncounted: int = 0  # the count is 0
    first: int = 0  # there is no earlier row
    singletons: int = 0  # usable, but alone in a level of an absorbed effect

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.read + other.read,
            self.used + other.used,
            self.weightless + other.weightless,
            _added(self.missing, other.missing),
            _added(self.imputed, other.imputed),
            self.unmet + other.unmet,
            self.undecided + other.undecided,
            self.uncounted + other.uncounted,
            self.first + other.first,
            self.singletons + other.singletons,
        )

    @property
    def _set_aside(self) -> int:
        """The rows that were left out before their cells were looked at."""
        return self.unmet + self.undecided + self.uncounted + self.weightless + self.first

    def notes(self) -> Iterator[Note]:
        usable = self.used + self.singletons
        if dropped := self.read - usable - self._set_aside:
            gaps = _by_column(self.missing)
            text = f"Dropped {counted(dropped, 'row')} with missing values: {gaps}."
            if dropped > usable and not self.imputed:
                text += f" To keep the rows that have a target, {_IMPUTE}."
            yield Note.warning("dropped", text)
        if self.imputed:
            yield Note.warning(
                "imputed",
                f"Imputed missing values: {_by_column(self.imputed)}. A number took its mean, "
                "with a missing() term, and a label became the level (missing).",
            )
        if self.weightless:
            text = f"Left out {counted(self.weightless, 'row')} of weight 0."
            yield Note.warning("weightless", text)
        if self.unmet:
            text = f"Left out {counted(self.unmet, 'row')} for which the condition is false."
            yield Note.remark("where", text)
        if self.undecided:
            text = f"Left out {counted(self.undecided, 'row')} for which the condition is missing."
            yield Note.warning("undecided", text)
        if self.uncounted:
            yield Note.remark("uncounted", f"Left out {counted(self.uncounted, 'row')} of count 0.")
        if self.first:
            text = f"Dropped {counted(self.first, 'row')} with no earlier row for a lag or a diff."
            yield Note.remark("no-earlier-row", text)

    def note_on_counts(self, column: str, rows: int) -> Note:
        text = f"By {quoted(column)}, {counted(self.used, 'row')} of the data count as {rows:,}."
        return Note.remark("counts", text)

    def nothing_usable(self, name: str) -> "NothingUsable":
        if not self.read:
            why = f": {name} has no rows of data."
        elif self.weightless == self.read:
            why = f" in {name}: every weight is 0."
        elif self.uncounted == self.read:
            why = f" in {name}: every count is 0."
        elif self.unmet + self.undecided == self.read:
            gaps = f", which is missing in {self.undecided:,}" if self.undecided else ""
            why = (
                f" in {name}: none of its {self.read:,} rows meets the condition{gaps}. Change "
                f"{option('where')}."
            )
        elif self.first == self.read:
            why = (
                f" in {name}: none of its {self.read:,} rows has an earlier row for a lag or a "
                f"diff. Use a shorter lag, or check {option('time')} and {option('panel')}."
            )
        elif self._set_aside > self.weightless:
            why = f" among the {self.read:,} in {name}. {' '.join(n.text for n in self.notes())}"
        else:
            why = (
                f" in {name}: each of its {self.read:,} rows misses a value "
                f"({_by_column(self.missing)}). Leave those columns out or, if they are not the "
                f"target, {_IMPUTE}."
            )
        error = NothingUsable(f"There are no usable rows{why}")
        error.counts = self
        return error


class NothingUsable(LinealError):
    counts: RowCounts


def checked_counts(batch: Batch, name: str) -> Floats:
    """Returns a column of counts, or raises at one that is neither missing nor a count."""
    counts = batch.numbers[name]
    if (wrong := (counts < 0) | (np.floor(counts) < counts) | (counts >= 2.0**53)).any():
        row = int(wrong.argmax())
        raise LinealError(
            f"{batch.where(row)}, column {quoted(name)}: {counts[row]:.15g} is not a count. "
            f"Give a whole number from 0 or, for precision weights, use {option('weights')}."
        )
    return counts


def _chosen_rows(batch: Batch, design: Design) -> tuple[Batch, RowCounts]:
    """Returns the rows that meet the condition and whose count is not 0, and counts the others."""
    unmet = undecided = uncounted = 0
    if design.where is not None and not (met := design.meets(batch)).all():
        undecided = int(np.count_nonzero(np.isnan(design.evaluate(design.where, batch))))
        rows = np.flatnonzero(met)
        batch, unmet = batch.take(rows), batch.rows - len(rows) - undecided
    if design.counts is not None and not (counts := checked_counts(batch, design.counts)).all():
        rows = np.flatnonzero(counts)
        batch, uncounted = batch.take(rows), batch.rows - len(rows)
    read = unmet + undecided + uncounted
    return batch, RowCounts(read, unmet=unmet, undecided=undecided, uncounted=uncounted)


def types_to_learn_from(design: Design, names: Iterable[str]) -> dict[str, ColumnType]:
    """Returns the types of these columns, and of those that `rows_to_learn_from` needs."""
    needed = {
        *names,
        design.weights,
        design.counts,
        *(design.where.columns if design.where else ()),
    }
    return {name: kind for name, kind in design.types.items() if name in needed}


def rows_to_learn_from(batch: Batch, design: Design) -> Batch:
    """Returns the rows that knots and means come from. They may miss values, but not a weight."""
    batch = _chosen_rows(batch, design)[0]
    for name in filter(None, (design.weights, design.counts)):
        if not (positive := batch.numbers[name] > 0).all():
            batch = batch.take(np.flatnonzero(positive))
    return batch


def usable_rows(batch: Batch, design: Design, missing: Missing) -> tuple[Batch, RowCounts]:
    """Returns the rows that a fit uses, and their counts. Raises at a fault that it cannot drop."""
    if design.where is None and design.counts is None:
        return _sound_rows(batch, design, missing)
    chosen, left_out = _chosen_rows(batch, design)
    used, counts = _sound_rows(chosen, design, missing)
    return used, counts + left_out


def _sound_rows(batch: Batch, design: Design, missing: Missing) -> tuple[Batch, RowCounts]:
    suspects = batch.suspects(design.weights)
    if suspects is None:
        return batch, RowCounts(batch.rows, batch.rows)
    counted_rows, usable = np.ones((2, suspects.rows), bool)
    dropped, imputed, aside = {}, {}, Counter[str]()
    for kind, name, rows in faults(suspects, design):
        if not (rows := rows & counted_rows).any():
            continue
        if kind == "imputed":
            imputed[name] = rows
            continue
        usable &= ~rows
        if kind in ("weightless", "first"):
            counted_rows &= ~rows
            aside[kind] += int(rows.sum())
        elif kind != "missing" or missing == "error":
            raise _refusal(suspects, Fault(kind, name, rows), name not in design.types)
        else:
            dropped[name] = int(rows.sum())
    filled = {name: int((rows & usable).sum()) for name, rows in imputed.items()}
    used = batch.without(suspects, usable)
    counts = RowCounts(batch.rows, used.rows, aside["weightless"], dropped, +Counter(filled))
    return used, replace(counts, first=aside["first"])


def _refusal(batch: Batch, fault: Fault, is_shift: bool) -> LinealError:
    row = int(fault.rows.argmax())
    if is_shift:
        problem = "infinite, or outside a function's domain. Correct it, or make it missing"
        if fault.kind == "missing":
            problem = f"missing. Fill it in, or allow that with {option('missing', 'drop')}"
        return LinealError(
            f"{batch.where(row)}: {fault.column} needs a value, of this row's time or an earlier "
            f"one, that is {problem}."
        )
    place = f"{batch.where(row)}, column {quoted(fault.column)}"
    if fault.kind == "infinite":
        return LinealError(
            f"{place}: the value is infinite ({batch.numbers[fault.column][row]}). "
            "Correct it, or make it missing."
        )
    return LinealError(
        f"{place}: the value is missing. Fill it in, or allow that with "
        f"{option('missing', 'drop')}, or impute."
    )


def refuse_undefined(design: Design, batch: Batch, undefined: Sequence[tuple[Node, Mask]]) -> None:
    """Raises at the first row of a fit where a term has no value, or a code has lost its digits."""
    design.refuse_case_twins(batch)
    for variable, rows in undefined:
        row = int(rows.argmax())
        why = evaluation.why_undefined(variable, design.scope(batch.take(np.array([row]))))
        raise LinealError(
            f"{batch.where(row)}: {why}. Correct or remove such rows, or change the formula."
        )
    for name in filter(batch.numbers.__contains__, design.coded):
        refuse_long_codes(batch, name)


def refuse_long_codes(batch: Batch, name: str) -> None:
    """Refuses codes that float64 would merge. As with a word, the fit then reads them as text."""
    values = batch.numbers[name]
    if max(values.max(initial=0), -values.min(initial=0)) < 2.0**53:
        return
    if (long := np.isfinite(values) & (np.abs(values) >= 2.0**53)).any():
        error = StrayWord(
            f"{batch.where(int(long.argmax()))}, column {quoted(name)}: this code "
            "has too many digits to be a number too. Use the column only as a category."
        )
        error.column = name
        raise error
