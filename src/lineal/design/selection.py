"""The one rule for which rows are usable, and the counts of those that were not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from lineal.data.batch import Batch, StrayWord
from lineal.design.design import Design
from lineal.errors import LinealError, counted, listed, option, quoted
from lineal.formula import evaluation
from lineal.formula.parser import Node
from lineal.linalg.arrays import Mask
from lineal.notes import Note

Missing = Literal["drop", "impute", "error"]

_IMPUTE = f"use {option('missing', 'impute')}"


class Fault(NamedTuple):
    """Some rows whose cell in one column cannot be used as it stands."""

    kind: Literal["weightless", "infinite", "missing", "imputed"]
    column: str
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
    for name in filter(batch.numbers.__contains__, gappy):
        yield Fault("infinite", name, np.isinf(batch.numbers[name]))
    for name in gappy:
        yield Fault("imputed" if design.imputes(name) else "missing", name, batch.missing(name))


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

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.read + other.read,
            self.used + other.used,
            self.weightless + other.weightless,
            _added(self.missing, other.missing),
            _added(self.imputed, other.imputed),
        )

    def notes(self) -> Iterator[Note]:
        if dropped := self.read - self.used - self.weightless:
            gaps = _by_column(self.missing)
            text = f"Dropped {counted(dropped, 'row')} with missing values: {gaps}."
            if dropped > self.used and not self.imputed:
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

    def nothing_usable(self, name: str) -> "NothingUsable":
        if not self.read:
            why = f": {name} has no rows of data."
        elif self.weightless == self.read:
            why = f" in {name}: every weight is 0."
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


def usable_rows(batch: Batch, design: Design, missing: Missing) -> tuple[Batch, RowCounts]:
    """Returns the rows that a fit uses, and their counts. Raises at a fault that it cannot drop."""
    suspects = batch.suspects(design.weights)
    if suspects is None:
        return batch, RowCounts(batch.rows, batch.rows)
    counted_rows, usable = np.ones((2, suspects.rows), bool)
    dropped, imputed = {}, {}
    for kind, name, rows in faults(suspects, design):
        if not (rows := rows & counted_rows).any():
            continue
        if kind == "imputed":
            imputed[name] = rows
            continue
        usable &= ~rows
        if kind == "weightless":
            counted_rows &= ~rows
        elif kind == "infinite" or missing == "error":
            raise _refusal(suspects, Fault(kind, name, rows))
        else:
            dropped[name] = int(rows.sum())
    filled = {name: int((rows & usable).sum()) for name, rows in imputed.items()}
    used = batch.without(suspects, usable)
    weightless = suspects.rows - int(counted_rows.sum())
    return used, RowCounts(batch.rows, used.rows, weightless, dropped, +Counter(filled))


def _refusal(batch: Batch, fault: Fault) -> LinealError:
    row = int(fault.rows.argmax())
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
        values = batch.numbers[name]
        if max(values.max(initial=0), -values.min(initial=0)) >= 2.0**53:
            # float64 would merge them. As with a word, the fit starts again with them as text.
            error = StrayWord(
                f"{batch.where(int(np.abs(values).argmax()))}, column {quoted(name)}: this code "
                "has too many digits to be a number too. Use the column only as a category."
            )
            error.column = name
            raise error
