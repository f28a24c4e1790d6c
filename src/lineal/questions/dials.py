"""What a question can move: a column, a lag, or a step such as month(date) or x > 5."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from lineal.design.design import Design
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.formula import conditions, derivatives, functions
from lineal.formula.parser import Node
from lineal.questions.term_sums import Term, terms_of


class Setting(NamedTuple):
    """One value of a dial, as a level and as a number."""

    label: str
    number: float


OFF_AND_ON = Setting("0", 0.0), Setting("1", 1.0)


def name_of(dial: Node) -> str:
    return dial.value if dial.kind == "name" else dial.text


def names(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if wrong := [each for each in found if not isinstance(each, str)]:
        raise LinealError(
            f"Give a column by its name, and not by a value such as {quoted(wrong[0])}."
        )
    return list(dict.fromkeys(found))


class Dials:
    """A design's predictors, and the terms that each is in."""

    def __init__(self, design: Design) -> None:
        self.design, self.terms = design, terms_of(design)
        self.holders: dict[Node, list[Node]] = {}  # the variables and offsets that hold each piece
        for variable in (*design.variables, *design.offsets):
            for piece in dict.fromkeys(derivatives.pieces(variable)):
                self.holders.setdefault(piece, []).append(variable)
        self.predictors = [p for p in self.holders if p.kind == "name" or functions.is_shift(p)]
        self._factors = {functions.bare(factor): i for i, factor in enumerate(design.factors)}

    @cached_property
    def _terms_by_variable(self) -> dict[Node, list[int]]:
        found: dict[Node, list[int]] = {}
        for index, term in enumerate(self.terms):
            for variable in term.variables:
                found.setdefault(variable, []).append(index)
        return found

    def terms_with(self, dial: Node) -> list[Term]:
        found = {i for v in self.holders[dial] for i in self._terms_by_variable.get(v, ())}
        return [self.terms[index] for index in sorted(found)]

    def is_label(self, dial: Node) -> bool:
        return dial.kind == "name" and self.design.types[dial.value].kind == "label"

    def settings(self, dial: Node) -> Sequence[Setting]:
        """Returns the values that the formula gives it, baseline first; none for a number."""
        if dial in self._factors:
            levels = self.design.levels[self._factors[dial]]
            return [self.setting(dial, level) for level in levels]
        if dial.kind == "name" and self.design.types[dial.value].kind == "boolean":
            return Setting("False", 0.0), Setting("True", 1.0)
        return OFF_AND_ON if conditions.is_logical(dial) else ()

    def setting(self, dial: Node, level: str) -> Setting:
        if level == MISSING_LEVEL:
            return Setting(level, (self.design.fills or {}).get(name_of(dial), math.nan))
        number = conditions.value_of(level)
        return Setting(level, math.nan if number is None else number)

    def steps(self, dial: Node) -> list[Node]:
        return list(
            dict.fromkeys(s for v in self.holders[dial] for s in derivatives.steps(v, dial))
        )

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        """A step also goes by the name of its term, as in I(x > 5) or factor(k)."""
        found = {}
        for piece in self.holders:
            wraps = piece.kind == "call" and (piece.value == "I" or functions.is_factor_call(piece))
            dial = piece.parts[0] if wraps else piece
            if dial.columns and (derivatives.is_step(dial) or dial in self._factors):
                found[piece.text] = dial
        return found | {name_of(dial): dial for dial in self.predictors}

    def find(self, name: str) -> list[Node]:
        """Returns the dial of this name and, for a column, each of its lags and differences."""
        lags = [dial for dial in self.predictors if dial.kind != "name" and name in dial.columns]
        if found := [*filter(None, [self._by_name.get(name)]), *lags]:
            return found
        if name in self.design.absorbed_columns:
            raise LinealError(
                f"{quoted(name)} is absorbed, so its levels have no errors. See "
                "absorbed_effects(), or fit it as a term."
            )
        known = list(map(name_of, self.predictors))
        choices = (
            f"Its predictors are {listed(map(quoted, known), 25)}." if known else "It has none."
        )
        raise LinealError(
            f"{quoted(name)} is not a predictor of this model.{suggestion(name, known)} {choices}"
        )

    def note_on_lags(self, dial: Node) -> str | None:
        if not self.design.looks_back:
            return None
        others = [
            name_of(other)
            for other in self.predictors
            if other not in derivatives.pieces(dial) and set(other.columns) & set(dial.columns)
        ]
        return f"with {listed(others)} held fixed" if others else None
