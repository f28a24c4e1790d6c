"""The report's table of what each column does on average, and within each group that differs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import counted, listed, printable
from lineal.formatting import Column, Html, Remark, Row, Table, escaped
from lineal.linalg.arrays import Array, Mask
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
    """The tables of average effects, with what their captions must explain."""

    table: Table  # each column once
    by_group: Table  # those that interact, again within each group
    notes: list[str]
    slopes: bool = False  # whether a row is a slope


class _Effect(NamedTuple):
    record: _Record  # a row of `effects`
    step: float  # of the column, for which a slope is given
    group: str = ""


def _records(sample: Sample, rows: Any, name: str) -> list[_Record] | Unavailable:
    table = answer(effects, sample.predictor, rows, name)
    return table if isinstance(table, Unavailable) else table.to_dicts()


def _groups(sample: Sample, by: str) -> Iterator[tuple[str, Any, Mask | slice]]:
    """Yields words, rows and their places: each level's, or all the rows at a few values."""
    column = sample.scan.inputs[by]
    if by in sample.categories:
        levels = commonest(sample.known[by], _MOST_GROUPS)[0]
        for level, label in zip(levels, sample.spelled(by, levels), strict=True):
            yield f"where {by} is {label}", sample.rows(column == level), column == level
    else:
        values = sample.quantiles(by)
        for value, label in zip(values, sample.spelled(by, values), strict=True):
            fixed = sample.typed(by, np.full(len(column), value))
            yield f"with {by} set to {label}", sample.rows() | {by: fixed}, slice(None)


def _move(record: _Record) -> tuple[str, str]:
    return record["column"], record["contrast"]


def _step(values: Array) -> float:
    """Returns 1, or for a narrower column the largest power of ten that its middle 80% span."""
    if values.dtype == object:
        return 1.0
    values = values[np.isfinite(values)]
    if not (values % 1).any() or not np.ptp(values):  # whole numbers differ by whole units
        return 1.0
    spread = np.ptp(np.quantile(values, [0.1, 0.9])) or np.ptp(values)
    return 10.0 ** min(0, math.floor(math.log10(spread)))


def _within_groups(sample: Sample, name: str, overall: list[_Record]) -> Iterator[_Effect]:
    """Yields each change in each group. The groups of one column share the narrowest step."""
    values = sample.scan.inputs[name]
    for by in sample.partners(name)[:_MOST_PARTNERS]:
        groups = list(_groups(sample, by)) if len(sample.known[by]) else []
        step = min([_step(values), *(_step(values[places]) for *_, places in groups)])
        within = [
            _Effect(record, step, group)
            for group, rows, _ in groups
            for record in _records(sample, rows, name) or ()
        ]
        for record in overall:
            yield from (each for each in within if _move(each.record) == _move(record))


def _is_slope(record: _Record) -> bool:
    return bool(record["contrast"] == "slope")


def _change(sample: Sample, record: _Record, step: float) -> str:
    if _is_slope(record):
        kind = sample.design.types.get(record["column"])
        if kind and kind.kind == "date":
            return "per day" if step == 1 else f"per {step:g} days"
        return "per unit" if step == 1 else f"per {step:g}"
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
    words = ", ".join(filter(None, [_change(sample, record, effect.step), *jumps, effect.group]))
    label = Html(f'<b>{escaped(name)}</b> <span class="soft">{escaped(words)}</span>')
    if math.isnan(record["estimate"]):
        return Remark(label, printable(record["note"] or "the fit does not identify it"))
    step = effect.step if _is_slope(record) else 1.0
    cells: list[str] = [label, _signed(step * record["estimate"])]
    if limits:
        cells += [shown(step * record["lower"], 3), shown(step * record["upper"], 3)]
    if "percent" in record:
        percent = step * record["percent"]
        cells.append("–" if math.isnan(percent) else f"{_signed(percent)}%")
    return cells


def averages(sample: Sample) -> Averages:
    """Asks `effects` about the most important columns; what it cannot answer becomes a note."""
    if (lack := sample.lack) is not None:
        return Averages(
            Table([], []), Table([], []), [f"There are no average effects: {lack.reason}."]
        )
    in_terms = {name for variable in sample.design.variables for name in variable.columns}
    names = [name for name in sample.ranked if name in in_terms]
    notes = _left_out(len(names[MOST_RANKED:]), len(in_terms) - len(names))
    found, within, grouped, rows = list[_Effect](), list[_Effect](), 0, sample.rows()
    for name in names[:MOST_RANKED]:
        records = _records(sample, rows, name)
        if isinstance(records, Unavailable):
            notes.append(f"There is no average effect of {name}. {records.reason}.")
        elif len(records) > MOST_LEVELS:
            notes.append(_range_of_levels(name, records))
        else:
            step, interacts = _step(sample.known[name]), bool(sample.partners(name))
            found += [_Effect(record, step, "over all rows" * interacts) for record in records]
            if interacts and (grouped := grouped + 1) <= _MOST_GROUPED:
                within += _within_groups(sample, name, records)
    records = [effect.record for effect in (*found, *within)]
    limits = any(math.isfinite(record["lower"]) for record in records)
    headings = ["Effect", *(["95% lower", "95% upper"] if limits else [])]
    if records and "percent" in records[0]:
        headings.append("In percent")
        notes.append("A percentage is of the average prediction before the change.")
    if limits and sample.design.absorbed and sample.predictor.inverse:
        notes.append("The intervals take the absorbed effects as known.")
    columns = [Column("Column", css="name"), *(Column(each, "right") for each in headings)]
    return Averages(
        Table(columns, [_row(sample, effect, limits) for effect in found]),
        Table(columns, [_row(sample, effect, limits) for effect in within]),
        list(map(printable, notes)),
        any(map(_is_slope, records)),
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
