"""A design's expressions: the columns that each needs, and its values in a batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from lineal.data.batch import Batch, ColumnType, clean_label
from lineal.design.roles import Roles
from lineal.errors import LinealError, file_option, quoted
from lineal.formula import conditions, evaluation, functions
from lineal.formula.parser import Node
from lineal.formula.terms import Term
from lineal.linalg.arrays import Floats, Mask


def _folded_label(label: str) -> str:
    return clean_label(label).casefold()


def _nodes(expressions: Iterable[Node]) -> Iterable[Node]:
    return dict.fromkeys(node for each in expressions if each.parts for node in each.walk())


@dataclass(frozen=True)
class Variables(Roles):
    formula: str
    target: Node
    intercept: bool
    terms: Sequence[Term]
    types: Mapping[str, ColumnType]  # of every column that is read
    weights: str | None = None  # a column
    learned: functions.Learned = field(default_factory=dict)
    merge_case: bool = field(default=False, kw_only=True)  # whether labels match in any letter case
    # The compared columns in which nobody has said what a difference in letter case means.
    one_case: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    # Whether each part of `target` is a target, with a column of its own in a block.
    stacked: bool = field(default=False, kw_only=True)

    def is_factor(self, variable: Node) -> bool:
        if variable.kind == "name":
            return self.types[variable.value].kind in ("label", "boolean")
        return functions.is_factor_call(variable)

    def type_of(self, factor: Node) -> ColumnType:
        """Returns the type of the values that name a factor's levels."""
        inside = functions.bare(factor)
        return self.types[inside.value] if inside.kind == "name" else ColumnType("number")

    @property
    def fold(self) -> Callable[[str], str]:
        """Makes the same text of two labels that match."""
        return str.casefold if self.merge_case else str

    @cached_property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @cached_property
    def factors(self) -> list[Node]:
        return list(filter(self.is_factor, self.variables))

    @cached_property
    def expressions(self) -> list[Node]:
        """All that is evaluated: the target, the variables, the offsets and the condition."""
        return [self.target, *self.variables, *self.offsets, *filter(None, [self.where])]

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        names = (name for node in (*self.variables, *self.offsets) for name in node.columns)
        return list(dict.fromkeys((*names, *self.absorbed_columns)))

    @property
    def date_predictor(self) -> str | None:
        """The first column of dates that a term uses."""
        used = (name for variable in self.variables for name in variable.columns)
        return next((name for name in used if self.types[name].kind == "date"), None)

    @cached_property
    def measured(self) -> list[str]:
        """The inputs that serve as numbers, and so have a range."""
        numbers = (*(v for v in self.variables if not self.is_factor(v)), *self.offsets)
        names = dict.fromkeys(name for variable in numbers for name in variable.columns)
        return [name for name in names if self.types[name].kind != "label"]

    @cached_property
    def transforms(self) -> list[Node]:
        """The calls that learn from the rows, such as ns(x), inner ones first."""
        return list(filter(functions.learns, _nodes(self.expressions)))

    @cached_property
    def shifts(self) -> list[Node]:
        """The calls of lag and diff, inner ones first. A batch holds each under its text."""
        return list(filter(functions.is_shift, _nodes(self.expressions)))

    @cached_property
    def looks_back(self) -> bool:
        """Whether a prediction needs earlier rows."""
        used = _nodes((*self.variables, *self.offsets)) if self.shifts else ()
        return any(map(functions.is_shift, used))

    @cached_property
    def own_columns(self) -> frozenset[str]:
        """The columns in which a row needs a value of its own, once it has met the condition."""
        used = (self.target, *self.variables, *self.offsets)
        names = (name for node in used for name in functions.own_columns(node))
        return frozenset((*names, *self.keys, *filter(None, (self.weights, self.counts))))

    @cached_property
    def lagged_columns(self) -> list[str]:
        """The columns under a lag in which a row needs no value of its own."""
        names = dict.fromkeys(name for shift in self.shifts for name in shift.columns)
        return [name for name in names if name not in self.own_columns]

    @cached_property
    def coded(self) -> list[str]:
        """The columns whose values, even if they are numbers, only name levels or groups."""
        inside = (factor.parts[0] for factor in self.factors if factor.parts)
        return [*(node.value for node in inside if node.kind == "name"), *self.keys]

    @cached_property
    def comparisons(self) -> list[Node]:
        return list(filter(conditions.is_comparison, _nodes(self.expressions)))

    @cached_property
    def compared(self) -> dict[str, list[str]]:
        """The columns of labels that are compared, each with the text that it is compared to."""
        found: dict[str, dict[str, None]] = {}
        for side, other in (pair for each in self.comparisons for pair in conditions.pairs(each)):
            if side.kind == "name" and self.types[side.value].kind == "label":
                texts = found.setdefault(side.value, {})
                if other.kind == "text":
                    texts[clean_label(other.value)] = None
        return {name: list(texts) for name, texts in found.items()}

    def with_instruments(self) -> Self:
        """Returns it with its instruments among its terms, to tell which rows a fit can use."""
        return replace(self, terms=[*self.terms, *self.instruments]) if self.instruments else self

    def with_labels_in(self, column: str) -> Self | None:
        """Returns it with a column as text, if that only names levels or is compared with text."""
        bare = Node("name", column)

        def as_text(node: Node) -> bool:
            if conditions.is_equality(node):
                others = [other for side, other in conditions.pairs(node) if side == bare]
                return all(other.kind == "text" for other in others)
            return functions.is_factor_call(node)

        users = (node for node in _nodes(self.expressions) if bare in node.parts)
        if column == self.weights or bare in self.expressions or not all(map(as_text, users)):
            return None
        return replace(self, types={**self.types, column: ColumnType("label")})

    def scope(self, batch: Batch) -> evaluation.Scope:
        key = _folded_label if self.merge_case else clean_label
        return evaluation.Scope(batch.numbers, batch.labels, self.learned, key)

    def evaluate(self, node: Node, batch: Batch) -> Floats:
        """Returns an expression's value in each row, which is NaN where it has none."""
        return evaluation.evaluate(node, self.scope(batch))

    def meets(self, batch: Batch) -> Mask:
        """Returns the rows for which the condition is true, and so neither false nor missing."""
        if self.where is None:
            return np.ones(batch.rows, bool)
        self.refuse_case_twins(batch)
        values = self.evaluate(self.where, batch)
        met: Mask = values == 1
        if not conditions.is_logical(self.where) and (odd := ~met & (np.abs(values) > 0)).any():
            row = int(odd.argmax())
            raise LinealError(
                f"{batch.where(row)}: the condition {self.where.text} is {values[row]:g}, which "
                f"is neither true nor false. Compare it, as in {self.where.text} > 0."
            )
        return met

    def case_twins(self, batch: Batch) -> Iterator[tuple[str, Mask, str]]:
        """Yields the labels that fail a comparison only by letter case: column, rows, and why."""
        for name in filter(batch.labels.__contains__, self.one_case):
            codes, labels = batch.labels[name]
            wanted = {text.casefold(): text for text in self.compared[name]}
            for code, label in enumerate(labels):
                is_twin = label.casefold() in wanted and label not in self.compared[name]
                if is_twin and (rows := codes == code).any():
                    pair = f"{quoted(wanted[label.casefold()])} and {quoted(label)}"
                    yield name, rows, f"the labels {pair} differ only in letter case"

    def refuse_case_twins(self, batch: Batch) -> None:
        for name, rows, why in self.case_twins(batch) if self.one_case else ():
            raise LinealError(
                f"{batch.where(int(rows.argmax()))}, column {quoted(name)}: {why}. Spell them one "
                f"way or, of a file, say what they are with {file_option('case', 'merge')}, "
                "or keep."
            )
