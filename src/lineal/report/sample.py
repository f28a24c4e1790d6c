"""The scan's sample as rows to ask a model about, so that no question reads the data again."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType
from lineal.design.design import Design
from lineal.diagnostics.influence import Values
from lineal.diagnostics.scan import MOST_INPUTS, Scan, as_labels
from lineal.errors import LinealError, LinealWarning
from lineal.fitted.statistics import Fitted
from lineal.formula import conditions, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Mask
from lineal.notes import Unavailable
from lineal.prediction.predictor import Predictor
from lineal.questions.importance import importance
from lineal.report.sizes import term_sizes

MOST_LEVELS = 12
_WEIGHTS = "(weights of the sample)"


def answer(question: Callable[..., pl.DataFrame], *arguments: Any) -> pl.DataFrame | Unavailable:
    """Asks a question without its warnings, which would be of rows that the user did not give."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LinealWarning)
        try:
            return question(*arguments)
        except LinealError as error:
            return Unavailable(str(error).rstrip("."))


def by_column(table: pl.DataFrame) -> dict[str, float]:
    return dict(zip(table["column"].to_list(), table["importance"].to_list(), strict=True))


def _makes_steps(node: Node) -> bool:
    of_dates = node.kind == "call" and functions.FUNCTIONS[node.value].of_dates
    return of_dates or conditions.is_comparison(node) or functions.is_factor_call(node)


def _for_the_sample(model: Fitted) -> Design:
    """Returns the design without its condition and counts, which the sample has allowed for."""
    design = model.design
    if design.where or design.counts:
        design = replace(design, where=None, counts=None)
    if model.weighted and not design.weights:
        types = {**design.types, _WEIGHTS: ColumnType("number")}
        design = replace(design, weights=_WEIGHTS, types=types)
    return design


class Sample:
    """The predictors of the sampled rows, and the part that each plays in the model."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.model, self.design = scan, scan.model, scan.model.design
        self.predictor = Predictor(replace(self.model, design=_for_the_sample(self.model)))

    @property
    def lack(self) -> Unavailable | None:
        """Why no column can be varied, if none can."""
        if self.design.looks_back:
            return Unavailable("with lag() or diff(), a prediction depends on earlier rows")
        if len(self.design.inputs) > MOST_INPUTS:
            return Unavailable(f"the model has more than {MOST_INPUTS} columns")
        return None if self.scan.inputs else Unavailable("the model has no column that varies")

    def typed(self, name: str, values: Array) -> Any:
        """Returns values as a user would pass them."""
        match self.design.types[name].kind:
            case "date":
                return np.round(values * 86_400_000).astype("datetime64[ms]")
            case "boolean":
                return [None if np.isnan(value) else value > 0.5 for value in values.tolist()]
            case "label":
                return [value or None for value in values.tolist()]
        return values

    def table(self, columns: Values) -> dict[str, Any]:
        return {name: self.typed(name, values) for name, values in columns.items()}

    def rows(self, chosen: Mask | slice = slice(None)) -> dict[str, Any]:
        """Returns some or all of the sampled rows, with their weights if the model has any."""
        rows = self.table({name: values[chosen] for name, values in self.scan.inputs.items()})
        if weights := self.predictor.model.design.weights:
            rows.setdefault(weights, self.scan.sample["root_weight"][chosen] ** 2)
        return rows

    @cached_property
    def known(self) -> Values:
        """Each column without its missing values."""
        return {
            name: values[values != "" if values.dtype == object else np.isfinite(values)]
            for name, values in self.scan.inputs.items()
        }

    @cached_property
    def stepped(self) -> set[str]:
        """The columns along which the prediction jumps."""
        nodes = (n for each in (*self.design.variables, *self.design.offsets) for n in each.walk())
        names = (name for node in filter(_makes_steps, nodes) for name in node.columns)
        return {*names, *self.design.absorbed_columns}

    @cached_property
    def categories(self) -> set[str]:
        """The columns that have levels, or so few values that nothing lies between them."""
        coded = map(functions.bare, self.design.factors)
        found = {node.value for node in coded if node.kind == "name"}
        for name, values in self.known.items():
            most = MOST_LEVELS if name in self.stepped else 2
            if values.dtype == object or len(np.unique(values)) <= most:
                found.add(name)
        return found.union(self.design.absorbed_columns)

    @cached_property
    def importance(self) -> dict[str, float] | Unavailable:
        """The importance of each column, largest first."""
        if (lack := self.lack) is not None:
            return lack
        table = answer(importance, self.predictor, self.rows())
        return table if isinstance(table, Unavailable) else by_column(table)

    @cached_property
    def _terms_in_use(self) -> list[tuple[str, ...]]:
        """The columns of each offset, and of each term that is not all zeros, largest first."""
        design, coef = self.design, self.model.solution.coef
        spans, order = list(design.spans.values()), np.argsort(-term_sizes(self.model))
        used = (design.terms[i] for i in order if coef[spans[i].start : spans[i].stop].any())
        return [
            tuple(dict.fromkeys(name for variable in term for name in variable.columns))
            for term in (*used, *([offset] for offset in design.offsets))
        ]

    @cached_property
    def ranked(self) -> list[str]:
        """The columns that a penalty has not removed, the most important first."""
        used = [name for term in self._terms_in_use for name in term]
        names = dict.fromkeys((*used, *self.design.absorbed_columns))
        order = {name: place for place, name in enumerate(self.importance or ())}
        return sorted(names, key=lambda name: order.get(name, len(order)))

    def partners(self, name: str) -> list[str]:
        """Returns the columns that share a term with one, those of its largest term first."""
        others = (other for term in self._terms_in_use if name in term for other in term)
        return [other for other in dict.fromkeys(others) if other != name]

    def quantiles(self, name: str) -> Array:
        """Returns a low, a middling and a high value of a number."""
        values = self.known[name]
        found = np.unique(np.quantile(values, [0.1, 0.5, 0.9], method="nearest"))
        return found if len(found) > 1 else np.unique(values)[[0, -1]]

    def spelled(self, name: str, values: Array) -> list[str]:
        """Returns values in words for a legend or a table."""
        if name in self.categories or self.design.types[name].kind != "number":
            return list(as_labels(self.model, name, values))
        return [_plain(value) for value in values.tolist()]


def _plain(value: float) -> str:
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value:.4g}"
