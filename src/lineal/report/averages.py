"""The report's table of what each column does on average, and within each group that differs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import counted, listed, printable
from lineal.formatting import Column, Html, Remark, Row, Table, escaped
from lineal.notes import Unavailable
from lineal.questions.effects import effects
from lineal.report.coefficients import MOST_RANKED
from lineal.report.curves import commonest
from lineal.report.sample import MOST_LEVELS, Sample, answer
from lineal.report.tables import shown

_MOST_PARTNERS = 2
_MOST_GROUPED = 12  # columns; each takes several questions
_MOST_GROUPS = 6

_Record = dict[str, Any]


class Averages(NamedTuple):
    """The table of average effects, with what its caption must explain."""

    table: Table
    notes: list[str]
    slopes: bool = False  # whether a row is a slope
    grouped: bool = False  # whether a row is of one group


class _Effect(NamedTuple):
    record: _Record  # a row of `effects`
    group: str = ""


def _records(sample: Sample, rows: Any, name: str) -> list[_Record] | Unavailable:
    table = answer(effects, sample.predictor, rows, name)
    return table if isinstance(table, Unavailable) else table.to_dicts()


def _groups(sample: Sample, by: str) -> Iterator[tuple[str, Any]]:
    """Yields words and rows: those of each level, or all the rows at each of a few values."""
    column = sample.scan.inputs[by]
    if by in sample.categories:
        levels = commonest(sample.known[by], _MOST_GROUPS)[0]
        for level, label in zip(levels, sample.spelled(by, levels), strict=True):
            yield f"where {by} is {label}", sample.rows(column == level)
    else:
        values = sample.quantiles(by)
        for value, label in zip(values, sample.spelled(by, values), strict=True):
            fixed = sample.typed(by, np.full(len(column), value))
            yield f"with {by} set to {label}", sample.rows() | {by: fixed}


def _move(record: _Record) -> tuple[str, str]:
    return record["column"], record["contrast"]


def _with_groups(sample: Sample, name: str, overall: list[_Record]) -> list[_Effect]:
    """Each change over all the rows, and below it the same change in each group."""
    within = [
        _Effect(record, group)
        for by in sample.partners(name)[:_MOST_PARTNERS]
        if len(sample.known[by])
        for group, rows in _groups(sample, by)
        for record in _records(sample, rows, name) or ()
    ]
    found = list[_Effect]()
    for record in overall:
        same = [each for each in within if _move(each.record) == _move(record)]
        found += [_Effect(record, "over all rows" if same else ""), *same]
    return found


def _is_slope(record: _Record) -> bool:
    return bool(record["contrast"] == "slope")


def _change(sample: Sample, record: _Record) -> str:
    if _is_slope(record):
        kind = sample.design.types.get(record["column"])
        return "per day" if kind and kind.kind == "date" else "per unit"
    if record["contrast"] == "1 - 0" and record["column"] not in sample.design.inputs:
        return "true against false"  # of a comparison
    if record["contrast"].count(" - ") > 1:  # a label has one too
        return str(record["contrast"])
    return str(record["contrast"].replace(" - ", " against "))


def _signed(value: float) -> str:
    return f"+{shown(value, 3)}" if value > 0 else shown(value, 3)


def _row(sample: Sample, effect: _Effect, limits: bool) -> Row:
    record, name = effect.record, effect.record["column"]
    # A slope leaves out any jumps, which is all of a note that the heading does not say.
    jumps = [part for part in (record["note"] or "").split("; ") if part.startswith("without")]
    words = ", ".join(filter(None, [_change(sample, record), *jumps, effect.group]))
    label = Html(f'<b>{escaped(name)}</b> <span class="soft">{escaped(words)}</span>')
    if math.isnan(record["estimate"]):
        return Remark(label, printable(record["note"] or "the fit does not identify it"))
    cells: list[str] = [label, _signed(record["estimate"])]
    if limits:
        cells += [shown(record["lower"], 3), shown(record["upper"], 3)]
    if "percent" in record:
        cells.append("–" if math.isnan(percent := record["percent"]) else f"{_signed(percent)}%")
    return cells


def averages(sample: Sample) -> Averages:
    """Asks `effects` about the most important columns; what it cannot answer becomes a note."""
    if (lack := sample.lack) is not None:
        return Averages(Table([], []), [f"There are no average effects: {lack.reason}."])
    in_terms = {name for variable in sample.design.variables for name in variable.columns}
    names = [name for name in sample.ranked if name in in_terms]
    notes = _left_out(len(names[MOST_RANKED:]), len(in_terms) - len(names))
    found, grouped, rows = list[_Effect](), 0, sample.rows()
    for name in names[:MOST_RANKED]:
        records = _records(sample, rows, name)
        if isinstance(records, Unavailable):
            notes.append(f"There is no average effect of {name}. {records.reason}.")
        elif len(records) > MOST_LEVELS:
            notes.append(_range_of_levels(name, records))
        elif sample.partners(name) and (grouped := grouped + 1) <= _MOST_GROUPED:
            found += _with_groups(sample, name, records)
        else:
            group = "over all rows" if sample.partners(name) else ""
            found += [_Effect(record, group) for record in records]
    records = [effect.record for effect in found]
    limits = any(math.isfinite(record["lower"]) for record in records)
    headings = ["Effect", *(["95% lower", "95% upper"] if limits else [])]
    if records and "percent" in records[0]:
        headings.append("In percent")
        notes.append("Percentages come from the average change in the logarithm.")
    if limits and sample.design.absorbed and sample.predictor.inverse:
        notes.append("The limits take the absorbed effects as known.")
    columns = [Column("Column", css="name"), *(Column(each, "right") for each in headings)]
    return Averages(
        Table(columns, [_row(sample, effect, limits) for effect in found]),
        list(map(printable, notes)),
        any(map(_is_slope, records)),
        any(effect.group for effect in found),
    )


def _left_out(weaker: int, zeros: int) -> list[str]:
    parts = [counted(weaker, "less important column")] if weaker else []
    parts += [f"{counted(zeros, 'column')} whose coefficients are 0"] if zeros else []
    return [f"Left out: {listed(parts)}."] if parts else []


def _range_of_levels(name: str, records: list[_Record]) -> str:
    sizes = [record["estimate"] for record in records if not math.isnan(record["estimate"])]
    text = f"{name} has {len(records):,} effects, too many to list."
    if not sizes:
        return text
    low, high = _signed(min(sizes)), _signed(max(sizes))
    return f"{text} Against the baseline, they run from {low} to {high}."
