"""`lineal.inspect`: how a table is read, and what is in each column."""

import copy
import heapq
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from lineal import formatting
from lineal.data import spelling
from lineal.data.batch import Batch, ColumnType, labels_of_numbers, number_label
from lineal.data.checks.audit import Auditor
from lineal.data.checks.codes import Ends
from lineal.data.faults import Fault
from lineal.data.kinds import nearly_unique
from lineal.data.opening import open_table
from lineal.data.options import File
from lineal.data.reader import Reader
from lineal.data.remedies import with_footer
from lineal.data.scan import Scheduler
from lineal.data.table import Table
from lineal.errors import LinealError, counted, file_option, listed, printable, quoted

_MOST_COUNTED = 20_000
_ID_NAME = re.compile(r"(?i)(?:^|[\W_])(?:id|key|uuid|index|no|nr)$|(?-i:[a-z]I[dD]$)")
_CODE_NAME = re.compile(r"(?i)zip|postal|postcode|code|type|class|category|origin|region|group")


def looks_like_code(name: str, distinct: int, rows: int, low: float, high: float) -> bool:
    """Whether whole numbers seem to name groups: by the column's name, or as postal codes do."""
    postal = low >= 10_000 and high <= 99_999 and high - low < 0.05 * low
    named = bool(_CODE_NAME.search(name) or _ID_NAME.search(name))
    return distinct > 2 and not nearly_unique(distinct, rows) and (named or postal)


@dataclass
class _Column:
    name: str
    kind: ColumnType
    problem: LinealError | None = None
    rows: int = 0
    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    whole: bool = True
    ends: Ends = field(default_factory=Ends)
    counts: Counter[str] = field(default_factory=Counter)  # stops growing at _MOST_COUNTED

    def add(self, batch: Batch) -> None:
        self.rows += batch.rows
        self.missing += int((missing := batch.missing(self.name)).sum())
        if self.name in batch.numbers:
            values = batch.numbers[self.name][~missing]
            self.low, self.high = values.min(initial=self.low), values.max(initial=self.high)
            self.ends += Ends.of(values)
            self.whole = self.whole and bool((values == np.rint(values)).all())
        if len(self.counts) < _MOST_COUNTED:
            codes, labels = batch.labels.get(self.name) or labels_of_numbers(values, self.kind.kind)
            for label, count in zip(labels, np.bincount(codes[codes >= 0]).tolist(), strict=False):
                if count:
                    self.counts[label] += count

    def values(self) -> str:
        if not self.counts:
            return ""
        if self.kind.kind in ("label", "boolean"):
            first = heapq.nsmallest(3, self.counts, key=lambda label: (-self.counts[label], label))
            commonest = (quoted(label[:24]) for label in first)
            size = "over " * (len(self.counts) >= _MOST_COUNTED) + counted(
                len(self.counts), "level"
            )
            return f"{size}: {', '.join(commonest)}{', ...' * (len(self.counts) > 3)}"
        ends = (float(self.low), float(self.high))
        if self.kind.kind == "date":
            return " to ".join(number_label(end, "date") for end in ends)
        return " to ".join(f"{end:.{15 if self.whole else 6}g}" for end in ends)

    def hints(self, options: File, refusal: LinealError | None) -> Iterator[str]:
        distinct, counts = len(self.counts), self.counts
        unique = nearly_unique(distinct, counts.total())
        if self.problem:
            yield "see the notes"
        if math.inf in (self.high, -self.low):
            yield "has infinite values"
        if distinct < 2:
            yield "is constant" if distinct else "is empty"
        elif self.kind.kind == "label" and not self.problem:
            if unique:
                yield "looks like an identifier: a formula's . leaves it out"
            if len({label.casefold() for label in counts}) < distinct:
                yield "has labels that differ only in letter case"
            if kept := sorted(label for label in counts if label.lower() in spelling.MISSING):
                yield f"keeps {listed(map(quoted, kept))} as a level{_see_na(kept, options)}"
        elif self.kind.kind == "number" and self.whole:
            numbered = distinct >= 20 and self.high - self.low + 1 == self.rows - self.missing
            written = spelling.in_formula(self.name)
            if unique and (numbered or _ID_NAME.search(self.name)):
                yield "looks like an identifier: leave it out"
            elif looks_like_code(self.name, distinct, counts.total(), self.low, self.high):
                yield f"looks like a code: write factor({written})"
            elif 2 < distinct <= 6 and self.rows >= 10 * distinct:
                yield f"has {distinct} values: if they are codes, write factor({written})"
        if self.kind.kind == "number" and (codes := self.ends.codes()):
            labels = list(map(number_label, codes))
            see = ": see the notes" if refusal else _see_na(labels, options)
            frequent = "frequent, and " * (self.ends.counts[codes[0]] > 1)
            yield f"{labels[0]} is {frequent}far from the rest{see}"
        elif self.kind.kind == "number" and distinct >= 20 and self._has_far_zeros():
            yield "0 is frequent, and far from the rest: does it mean none or missing?"

    def _has_far_zeros(self) -> bool:
        """Whether many zeros lie far below the rest, as among years. A fit takes them as data."""
        low, second, *_ = sorted(self.ends.counts)
        far = low == 0 and second > 5 * (self.high - second)
        return far and self.ends.counts[low] >= max(3, (self.rows - self.missing) / 100)


def _see_na(cells: list[str], options: File) -> str:
    markers = [*sorted(options.missing_markers), *cells]
    return f": see {file_option('na', markers)}" if options.path else ""


@dataclass(frozen=True, repr=False)
class Inspection:
    """How a table is read, as `lineal.inspect` returns it. Print it for a summary.

    Attributes:
        reading: A line on how each file was read.
        rows: The number of rows.
        table: A row for each `column`, with its `type`, the count of `missing` values, its `values`
            and a `hint`.
        notes: Remarks on the table, including what `fit` would refuse.
    """

    reading: list[str]  # a line for each file
    rows: int
    table: pl.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        columns = [formatting.Column(name) for name in ("Column", "Type", "Values", "Hint")]
        columns.insert(2, formatting.Column("Missing", "right"))
        rows = [
            (printable(name), kind, f"{missing:,}", values, printable(hint or ""))
            for name, kind, missing, values, hint in self.table.rows()
        ]
        size = f"{counted(self.rows, 'row')}, {counted(self.table.height, 'column')}"
        lines = [*self.reading, size, "", formatting.Table(columns, rows).text(ruled=False)]
        if self.notes:
            lines += ["", "Notes", *("- " + note.replace("\n", "\n  ") for note in self.notes)]
        return "\n".join(lines)


def inspect(data: Any) -> Inspection:
    """Read a table as `fit` would, and describe each column.

    What `fit` would refuse becomes a note. Closing lines, such as totals, are left out of the
    description.

    Args:
        data: A table or files, as for `fit`.

    Returns:
        Each column's type, missing values, and range or levels, with hints.
    """
    with open_table(data) as opened, ExitStack() as cleanup:
        table, notes = _with_distinct_names(opened, cleanup)
        columns, unusable = _typed(table)
        try:
            columns = _filled(table, columns)
            refusal = _refusal(table, columns)
        except Fault as fault:  # of a line, which closing lines may explain
            if not fault.footers:
                raise
            refusal = _refusal(table, columns) or fault
        if isinstance(refusal, Fault) and refusal.footers:
            table = Table(Scheduler([*map(with_footer, table.readers, refusal.footers)]), cleanup)
            columns, unusable = _typed(table)
            columns = _filled(table, columns)
        own = [c.problem for c in columns if c.problem and not isinstance(c.problem, Fault)]
        notes += map(str, filter(None, [*unusable, *table.notes, *own, refusal]))
        rows = [
            (
                column.name,
                _type_name(column.kind),
                column.missing,
                column.values(),
                "; ".join(column.hints(table.options, refusal)) or None,
            )
            for column in columns
        ]
        reading = [f"{r.source.subject}: {r.source.description}" for r in table.readers]
    schema = {"column": str, "type": str, "missing": int, "values": str, "hint": str}
    frame = pl.DataFrame(rows, schema, orient="row")
    return Inspection(reading, columns[0].rows if columns else 0, frame, notes)


def _typed(table: Table) -> tuple[list[_Column], list[LinealError]]:
    """Returns the columns that have a type, and the reasons why any others have none."""
    columns, unusable = [], []
    for name in table.header:
        try:
            columns.append(_Column(name, table.column_type(name, "any")))
        except LinealError as error:
            unusable.append(error)
    return columns, unusable


def _filled(table: Table, columns: list[_Column]) -> list[_Column]:
    """Reads the columns together or, if one is at fault, each by itself."""
    try:
        _fill(table, columns)
    except LinealError:
        return [_alone(table, column) for column in columns]
    return columns


def _refusal(table: Table, columns: list[_Column]) -> LinealError | None:
    """Returns the one message that a fit of all the columns would give on what is not data."""
    types = {
        column.name: kind
        for column in columns
        if isinstance(column.problem, Fault | None)
        and ((kind := table.column_type(column.name, "any")).kind == "number" or column.problem)
    }
    try:
        list(table.audited(Auditor(), types).map(types, lambda batch: None, fitting=True))
    except LinealError as refusal:
        return refusal
    return None


def _with_distinct_names(table: Table, cleanup: ExitStack) -> tuple[Table, list[str]]:
    notes, readers = [], []
    for source in (copy.copy(reader.source) for reader in table.readers):
        seen = Counter(source.header)
        repeated = {name: count for name, count in seen.items() if name and count > 1}
        notes += [f"{count} columns are named {quoted(name)}." for name, count in repeated.items()]
        source.header = [
            name if name and seen[name] == 1 else f"{name} (column {number})".strip()
            for number, name in enumerate(source.header, 1)
        ]
        readers.append(Reader(source, table.options))
    return Table(Scheduler(readers), cleanup), notes


def _fill(table: Table, columns: list[_Column]) -> None:
    batches = table.map({column.name: column.kind for column in columns}, lambda batch: batch)
    for batch in batches:
        for column in columns:
            column.add(batch)
    for column, kind in zip(columns, batches.types.values(), strict=True):
        column.kind = kind


def _alone(table: Table, column: _Column) -> _Column:
    """Reads one column. If its type does not fit it, it is shown as text, with the reason."""
    try:
        _fill(table, [column := _Column(column.name, column.kind)])
    except LinealError as error:
        _fill(table, [column := _Column(column.name, ColumnType("label"), error)])
    return column


def _type_name(kind: ColumnType) -> str:
    detail = {",": " (decimal comma)", "dmy": " (day first)", "mdy": " (month first)"}
    return kind.kind.replace("label", "text") + detail.get(kind.spelling or "", "")
