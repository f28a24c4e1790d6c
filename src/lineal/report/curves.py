"""What the model predicts as one column varies, at each level of one that it interacts with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.diagnostics.influence import Values
from lineal.errors import listed, printable
from lineal.fitted.names import plain_name
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Array, Floats
from lineal.prediction.predict import interval_tables
from lineal.report.sample import MOST_LEVELS, Sample

MOST_CURVES = 12
MOST_LINES = 6
_STEPS = 48


class Line(NamedTuple):
    """The predictions along a curve, with their band."""

    label: str  # the value of the column that it interacts with, if there is one
    prediction: Floats
    lower: Floats  # of the expected value
    upper: Floats


@dataclass(frozen=True)
class Curve:
    """The predictions as one column varies."""

    name: str
    at: Array  # numbers, dates, or the names of levels
    lines: list[Line]
    by: str | None  # the column that differs between the lines
    joined: bool  # whether the model says anything between neighbouring points
    seen: Array  # some of the column's values; none for a category
    hidden_levels: int
    hidden_lines: int


class Curves(NamedTuple):
    """Several curves, and the values at which they hold the other columns."""

    each: list[Curve]
    held: list[str]  # such as "educ = 12", the most important first
    rule: str  # how those values were chosen
    undrawn: str = ""  # sentences on the columns that were tried, and have no curve

    @property
    def interacting(self) -> bool:
        return any(curve.by for curve in self.each)


def own_name(model: Fitted) -> str:
    """What predictions in the target's own units are of."""
    target = model.design.target
    return plain_name(target.parts[0] if inverse_of(target) else target)


def commonest(values: Array, most: int) -> tuple[Array, int]:
    """Returns the commonest values in their own order, and how many others there are."""
    distinct, counts = np.unique(values, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:most]
    return distinct[np.sort(common)], len(distinct) - len(common)


def _grid(sample: Sample, name: str) -> tuple[Array, int]:
    """Where to predict, and how many levels that leaves out."""
    values = sample.known[name]
    if name in sample.categories:
        return commonest(values, MOST_LEVELS)
    if name in sample.stepped:
        distinct = np.unique(values)
        return distinct[np.unique(np.linspace(0, len(distinct) - 1, _STEPS).astype(int))], 0
    # The ends are cut, so that one wild value does not squeeze the rest into a corner.
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    low, high = (low, high) if high > low else (values.min(), values.max())
    return np.linspace(low, high, _STEPS), 0


def _typical(sample: Sample, name: str) -> Array:
    if name in sample.categories:
        return commonest(sample.known[name], 1)[0]
    return np.quantile(sample.known[name], [0.5], method="nearest")


def _predict(sample: Sample, columns: Values, level: float) -> Floats:
    table = pl.concat(interval_tables(sample.predictor, sample.table(columns), level))
    # By column, since a forked process may lack the threads with which Polars selects.
    return np.array([table[name].to_numpy() for name in ("prediction", "mean_lower", "mean_upper")])


def _base(sample: Sample, level: float) -> tuple[Values, str]:
    """One value for each column, at which it is held."""
    base = {name: _typical(sample, name) for name in sample.known}
    if not np.isnan(_predict(sample, base, level)[0, 0]):
        return base, "their median or most common value"
    # Medians need not keep the relation that made a term aliased; a real row does.
    fitted = sample.scan.sample["fitted"]
    row = np.argsort(fitted)[len(fitted) // 2]
    for name, values in sample.scan.inputs.items():
        if values[row] != "" and values[row] == values[row]:
            base[name] = values[row : row + 1]
    return base, "their values in a row with a middling prediction"


def _curve(sample: Sample, base: Values, name: str, by: str | None, level: float) -> Curve | None:
    at, hidden = _grid(sample, name)
    varied, labels, hidden_lines = {name: at}, [""], 0
    if by is not None:
        if by in sample.categories:
            levels, hidden_lines = commonest(sample.known[by], MOST_LINES)
        else:
            levels = sample.quantiles(by)
        varied = {name: np.tile(at, len(levels)), by: levels.repeat(len(at))}
        labels = sample.spelled(by, levels)
    columns = {other: value.repeat(len(varied[name])) for other, value in base.items()} | varied
    found = _predict(sample, columns, level).reshape(3, len(labels), len(at))
    finite = np.isfinite(found[0])
    if finite.sum(axis=1).max() < 2:
        return None
    at, found = at[finite.any(axis=0)], found[:, :, finite.any(axis=0)]
    lines = [Line(label, *found[:, i]) for i, label in enumerate(labels) if finite[i].any()]
    known = sample.known[name]
    if name in sample.categories:
        at, seen = np.array(sample.spelled(name, at), object), known[:0]
    else:
        seen = known[(known >= at[0]) & (known <= at[-1])][:150]
        at, seen = sample.typed(name, at), sample.typed(name, seen)
    joined = name not in sample.stepped and name not in sample.categories
    return Curve(name, at, lines, by, joined, seen, hidden, hidden_lines)


def curves(sample: Sample, level: float = 0.95, names: Sequence[str] | None = None) -> Curves:
    """Returns those of `names`, or of the most important columns, that can vary alone."""
    if sample.lack is not None or not all(map(len, sample.known.values())):
        return Curves([], [], "")
    base, rule = _base(sample, level)
    found, tied, ids = list[Curve](), list[str](), list[str]()
    for name in names or sample.ranked:
        by = next(iter(sample.partners(name)), None)
        curve = _curve(sample, base, name, by, level)
        if curve is None and by is not None:  # its partner may be tied to a column that is held
            curve = _curve(sample, base, name, None, level)
        if curve is None:
            tied.append(name)
            continue
        # A dozen of a panel's ids tell nothing, unless they were asked for or are all there is.
        is_id = curve.hidden_levels and name in sample.design.absorbed_columns
        if names or not is_id or not sample.design.terms:
            found.append(curve)
        else:
            ids.append(name)
        if not names and len(found) == MOST_CURVES:
            break
    held = [
        printable(f"{name} = {sample.spelled(name, base[name])[0]}")
        for name in sample.ranked
        if any(name not in (curve.name, curve.by) for curve in found)
    ]
    reasons = {"constant or tied to other columns": tied, "absorbed, with many levels": ids}
    undrawn = (
        f"Not drawn, being {why}: {listed(each, 12)}." for why, each in reasons.items() if each
    )
    return Curves(found, held, rule, printable(" ".join(undrawn)))
