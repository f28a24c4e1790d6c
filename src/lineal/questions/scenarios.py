"""The values of a design's variables in some rows, with some focal ones set to other values."""

from collections.abc import Mapping, Sequence

import numpy as np

from lineal.data.batch import Labels, labels_of_numbers
from lineal.design.levels import MISSING_LEVEL
from lineal.formula import functions
from lineal.formula.evaluation import Scope, evaluate
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Ints
from lineal.questions.focal import FocalVariables, Setting
from lineal.questions.term_sums import Term

Assigned = Mapping[Node, tuple[Sequence[Setting], Ints]]  # the settings, and which each row takes


class Scenario:
    """Evaluates variables with some `assigned` values. Any others come from the one `before`."""

    def __init__(
        self,
        focals: FocalVariables,
        scope: Scope,
        assigned: Assigned,
        before: "Scenario | None" = None,
    ) -> None:
        self.focals, self._assigned, self._before = focals, assigned, before
        self._changed = {variable for focal in assigned for variable in focals.holders[focal]}
        self.known: dict[Node, Array] = {}
        self.has_unseen_level = False
        labels, given = dict(scope.labels), {}
        for focal, (settings, which) in assigned.items():
            if focals.is_label(focal):
                labels[focal.value] = which, [each.label for each in settings]
            else:
                given[focal] = np.array([each.number for each in settings])[which]
        self.scope = scope._replace(labels=labels, given=given)

    def at(self, focal: Node, setting: Setting) -> "Scenario":
        return Scenario(self.focals, self.scope, {focal: ([setting], np.zeros(1, np.intp))}, self)

    def factors(self, term: Term) -> list[Array]:
        return list(map(self.value, term.variables))

    def value(self, variable: Node) -> Array:
        """Returns a category's codes, or else numbers."""
        if self._before and variable not in self._changed:
            return self._before.value(variable)
        if variable not in self.known:
            if self.focals.design.is_factor(variable):
                self.known[variable] = self._codes(variable)
            else:
                self.known[variable] = np.atleast_1d(evaluate(variable, self.scope))
        return self.known[variable]

    def _codes(self, factor: Node) -> Ints:
        design, inside = self.focals.design, functions.bare(factor)
        if inside in self._assigned:
            settings, which = self._assigned[inside]
            labels = Labels(which, [each.label for each in settings])
        else:
            labels = labels_of_numbers(np.atleast_1d(evaluate(inside, self.scope)))
            labels = Labels(
                labels.codes % (len(labels.values) + 1), [*labels.values, MISSING_LEVEL]
            )
        codes = design.known_codes(design.factors.index(factor), labels)
        self.has_unseen_level |= bool(codes.min() < 0)
        return np.maximum(codes, 0)
