"""The focal variables of means and effects: a column, a lag, or a step such as x > 5."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from lineal.design.design import Design
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.fitted.names import plain_name
from lineal.formula import conditions, derivatives, functions
from lineal.formula.parser import Node
from lineal.questions.term_sums import Term, terms_of


class Setting(NamedTuple):
    """One value of a focal variable, as a level and as a number."""

    label: str
    number: float


OFF_AND_ON = Setting("0", 0.0), Setting("1", 1.0)


def names(given: str | Sequence[str] | None) -> list[str]:
    """Returns the distinct names in an option that takes one or several."""
    if given is None:
        return []
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if wrong := [each for each in found if not isinstance(each, str)]:
        raise LinealError(
            f"Give a column by its name, and not by a value such as {quoted(wrong[0])}."
        )
    return list(dict.fromkeys(found))


class FocalVariables:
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

    def terms_with(self, focal: Node) -> list[Term]:
        found = {i for v in self.holders[focal] for i in self._terms_by_variable.get(v, ())}
        return [self.terms[index] for index in sorted(found)]

    def is_label(self, focal: Node) -> bool:
        return focal.kind == "name" and self.design.types[focal.value].kind == "label"

    def settings(self, focal: Node) -> Sequence[Setting]:
        """Returns the values that the formula gives it, baseline first; none for a number."""
        if focal in self._factors:
            levels = self.design.levels[self._factors[focal]]
            return [self.setting(focal, level) for level in levels]
        if focal.kind == "name" and self.design.types[focal.value].kind == "boolean":
            return Setting("False", 0.0), Setting("True", 1.0)
        return OFF_AND_ON if conditions.is_logical(focal) else ()

    def setting(self, focal: Node, level: str) -> Setting:
        if level == MISSING_LEVEL:
            return Setting(level, (self.design.fills or {}).get(plain_name(focal), math.nan))
        number = conditions.value_of(level)
        return Setting(level, math.nan if number is None else number)

    def steps(self, focal: Node) -> list[Node]:
        """Returns the expressions of a variable in which the fit jumps."""
        return list(
            dict.fromkeys(s for v in self.holders[focal] for s in derivatives.steps(v, focal))
        )

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        """The variables by name. A step also goes by that of its term, as in I(x > 5)."""
        found = {}
        for piece in self.holders:
            wraps = piece.kind == "call" and (piece.value == "I" or functions.is_factor_call(piece))
            focal = piece.parts[0] if wraps else piece
            if focal.columns and (derivatives.is_step(focal) or focal in self._factors):
                found[piece.text] = focal
        return found | {plain_name(focal): focal for focal in self.predictors}

    def find(self, name: str) -> list[Node]:
        """Returns the variable of this name and, for a column, each of its lags and differences."""
        lags = [each for each in self.predictors if each.kind != "name" and name in each.columns]
        if found := [*filter(None, [self._by_name.get(name)]), *lags]:
            return found
        if name in self.design.absorbed_columns:
            raise LinealError(
                f"{quoted(name)} is absorbed, so its levels have no errors. See "
                "absorbed_effects(), or fit it as a term."
            )
        known = list(map(plain_name, self.predictors))
        choices = (
            f"Its predictors are {listed(map(quoted, known), 25)}." if known else "It has none."
        )
        raise LinealError(
            f"{quoted(name)} is not a predictor of this model.{suggestion(name, known)} {choices}"
        )

    def note_on_lags(self, focal: Node) -> str | None:
        """Says which lags of the same column stay as they are, if any do."""
        if not self.design.looks_back:
            return None
        others = [
            plain_name(other)
            for other in self.predictors
            if other not in derivatives.pieces(focal) and set(other.columns) & set(focal.columns)
        ]
        return f"with {listed(others)} held fixed" if others else None
