"""What the model predicts as one predictor varies and the others stay put."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lineal.diagnostics.influence import Values
from lineal.diagnostics.scan import Scan, as_labels
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.formula import conditions, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Floats
from lineal.prediction.predict import interval_tables
from lineal.prediction.predictor import Predictor

_STEPS = 48
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Effect:
    name: str
    at: Array  # numbers, dates, or the names of levels
    prediction: Floats
    lower: Floats  # of the expected value
    upper: Floats
    seen: Array  # some of the predictor's values; none for a category
    hidden_levels: int

    @property
    def size(self) -> float:
        return float(np.ptp(self.prediction))


def plain_name(node: Node) -> str:
    """A column's name without its backticks."""
    return node.value if node.kind == "name" else node.text


def own_name(model: Fitted) -> str:
    """What predictions in the target's own units are of."""
    target = model.design.target
    return plain_name(target.parts[0] if inverse_of(target) else target)


def _categories(model: Fitted) -> set[str]:
    """The columns that can be moved only to values that they have had."""

    def takes_any_value(node: Node) -> bool:
        of_dates = node.kind == "call" and functions.FUNCTIONS[node.value].of_dates
        return of_dates or conditions.is_logical(node)

    design = model.design
    levelled = (node for node in map(functions.bare, design.factors) if not takes_any_value(node))
    labels = (name for name in design.inputs if design.types[name].kind in ("label", "boolean"))
    return {
        *(name for node in levelled for name in node.columns),
        *labels,
        *design.absorbed_columns,
    }


def _known(values: Array) -> Array:
    return values[values != "" if values.dtype == object else np.isfinite(values)]


def _grid(values: Array, category: bool) -> tuple[Array, Any, int]:
    """Where to predict, the typical value, and how many levels that leaves out."""
    distinct, counts = np.unique(values, return_counts=True)
    if category:
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return distinct[np.sort(common)], distinct[common[0]], len(distinct) - len(common)
    # The ends are cut, so that one wild value does not squeeze the rest into a corner.
    low, middle, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    low, high = (low, high) if high > low else (distinct[0], distinct[-1])
    return np.linspace(low, high, _STEPS), middle, 0


def _typed(model: Fitted, name: str, values: Array) -> Any:
    """As a user would pass the column."""
    match model.design.types[name].kind:
        case "date":
            return np.round(values * 86_400_000).astype(np.int64).astype("datetime64[ms]")
        case "boolean":
            return values > 0.5
        case "label":
            return values.tolist()
    return values


def _predict(model: Fitted, columns: Values, level: float) -> Floats:
    rows = {name: _typed(model, name, values) for name, values in columns.items()}
    table = pl.concat(interval_tables(Predictor(model), rows, level))
    # By column, since a forked process may lack the threads with which Polars selects.
    return np.array([table[name].to_numpy() for name in ("prediction", "mean_lower", "mean_upper")])


def effects(scan: Scan, level: float = 0.95) -> tuple[list[Effect], str]:
    """Largest first, and a phrase for where the other predictors stay."""
    model, categories = scan.model, _categories(scan.model)
    if model.design.looks_back:
        return [], ""  # made-up rows have no earlier ones
    known = {name: _known(values) for name, values in scan.inputs.items()}
    if not known or not all(map(len, known.values())):
        return [], ""
    grids = {name: _grid(values, name in categories) for name, values in known.items()}
    base = {name: np.array([grid[1]], known[name].dtype) for name, grid in grids.items()}
    held = "their median or most common value"
    if np.isnan(_predict(model, base, level)[0, 0]):
        # Medians need not keep the relation that made a term aliased; a real row does.
        row = np.argsort(scan.sample["fitted"])[len(scan.sample["fitted"]) // 2]
        for name, values in scan.inputs.items():
            base[name] = np.concatenate([_known(values[row : row + 1]), base[name]])[:1]
        held = "their values in a row with a middling prediction"
    columns = {
        name: np.concatenate(
            [at if other == name else value.repeat(len(at)) for other, (at, *_) in grids.items()]
        )
        for name, value in base.items()
    }
    ends = np.cumsum([len(at) for at, *_ in grids.values()])[:-1]
    parts, found = np.split(_predict(model, columns, level), ends, axis=1), []
    for (name, (at, _, hidden)), part in zip(grids.items(), parts, strict=True):
        finite = np.isfinite(part[0])
        if len(np.unique(at := at[finite])) < 2:
            continue
        seen = known[name][:0]
        if name not in categories:
            seen = known[name][(known[name] >= at[0]) & (known[name] <= at[-1])][:150]
            at, seen = _typed(model, name, at), _typed(model, name, seen)
        else:
            at = as_labels(model, name, at)
        prediction, lower, upper = part[:, finite]
        found.append(Effect(name, at, prediction, lower, upper, seen, hidden))
    return sorted(found, key=lambda effect: -effect.size), held
