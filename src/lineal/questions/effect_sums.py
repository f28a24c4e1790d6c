"""Sums over a batch of rows for an average effect: its size, and its gradient in the coefficients.

Only the terms that hold the focal variable are evaluated again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.fitted.statistics import Fitted
from lineal.formula import derivatives
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Ints
from lineal.questions.focal import FocalVariables, Setting
from lineal.questions.margin_tables import has_percent, rate
from lineal.questions.scenarios import Scenario
from lineal.questions.term_sums import Factors, Term, Weights
from lineal.questions.used_rows import UsedRows


@dataclass(frozen=True)
class Change:
    """A variable's slope or, if it has settings, the difference of each from the first."""

    focal: Node
    settings: Sequence[Setting]
    terms: Sequence[Term]

    @cached_property
    def places(self) -> Ints:
        """The places of the coefficients that it touches."""
        spans = (np.arange(term.span.start, term.span.stop) for term in self.terms)
        return np.concatenate([np.empty(0, np.intp), *spans])


class _Part(NamedTuple):
    """What some terms and offsets add to the fit, or to its slope."""

    terms: Sequence[Term]
    products: list[list[Factors]]  # for each term, the products that add up to it
    offset: Floats

    def fit(self, coef: Floats) -> Floats:
        fit = self.offset
        for term, products in zip(self.terms, self.products, strict=True):
            for factors in products:
                fit = fit + term.fit(factors, coef)
        return fit

    def sums(self, weights: Weights) -> Floats:
        found = [np.empty((weights.count, 0))]
        for term, products in zip(self.terms, self.products, strict=True):
            zeros = np.zeros((weights.count, term.span.stop - term.span.start))
            found.append(sum((term.sums(factors, weights) for factors in products), zeros))
        return np.hstack(found)


def has_full_gradients(model: Fitted) -> bool:
    """Whether an effect in the target's own units has a gradient in every coefficient.

    Absorbed effects would change with those, so as to keep each row's fit nearly as it is.
    """
    return bool(model.estimated.covariance) and not model.design.absorbed


class EffectSums:
    """Sums each effect over a batch, into an array with a row for each group.

    It holds the offsets' part and the gradient on the formula's scale, at the change's `places`.
    With an `inverse`, the size and the gradient in the target's own units follow.
    """

    def __init__(
        self, model: Fitted, focals: FocalVariables, inverse: Inverse | None, rows: UsedRows
    ) -> None:
        self._model, self._focals, self._inverse, self._rows = model, focals, inverse, rows
        self._coef, self._full = np.nan_to_num(model.solution.coef), has_full_gradients(model)
        self._base = LOG_OF_BASE.get(inverse.function, 0.0) if inverse else 0.0
        weights = rows.counts if rows.weights is None else rows.weights
        self.weights = Weights(weights, rows.groups, len(rows.labels))
        self.actual = Scenario(focals, rows.scope, {})
        self.actual.known.update(zip(model.design.factors, rows.block.codes, strict=True))

    def of(self, change: Change) -> Iterator[Floats]:
        """Yields the sums of each effect, after those of the prediction that a percent is of."""
        if not change.settings:
            if has_percent(self._inverse):
                yield np.column_stack(self._prediction(change))
            yield np.column_stack(self._slope(change))
            return
        found = map(np.column_stack, self._at_settings(change))
        baseline = next(found)
        if has_percent(self._inverse):
            yield baseline
        yield from (each - baseline for each in found)

    def _prediction(self, change: Change) -> list[Floats]:
        """The rows' own predictions under a logarithm, with zeros for the formula's scale."""
        zeros = np.zeros((self.weights.count, 1 + len(change.places)))
        gradient = self._of_block(self._rates) if self._full else zeros[:, 1:]
        return [zeros, self._rates.total / self._base, gradient]

    def _offsets(self, change: Change) -> list[Node]:
        return [v for v in self._model.design.offsets if v in self._focals.holders[change.focal]]

    def _rated(self, fit: Floats) -> Weights:
        assert self._inverse
        return self.weights.times(rate(self._inverse, fit, self._model.correction))

    @cached_property
    def _rates(self) -> Weights:
        """The weights times the first derivative of the back-transformation."""
        return self._rated(self._rows.fit)

    @cached_property
    def _curvatures(self) -> Weights:
        """The weights times its second derivative."""
        if self._base:
            return self._rates.times(np.array([self._base]))
        return self.weights.times(np.where(self._rows.fit > 0, 2.0, 0.0))

    def _of_block(self, weights: Weights) -> Floats:
        return weights.of_block(self._rows.block, self._model.design.columns)

    def _slope_part(self, change: Change) -> _Part:
        slopes = {
            variable: derivatives.slope(variable, change.focal, self.actual.scope)
            for variable in self._focals.holders[change.focal]
            if derivatives.has_slope(variable, change.focal)
        }
        products: list[list[Factors]] = [
            [
                [slopes[v] if v == moved else self.actual.value(v) for v in term.variables]
                for moved in filter(slopes.__contains__, term.variables)
            ]
            for term in change.terms
        ]
        offsets = (slopes[v] for v in self._offsets(change) if v in slopes)
        return _Part(change.terms, products, sum(offsets, np.zeros(1)))

    def _slope(self, change: Change) -> list[Floats]:
        part = self._slope_part(change)
        found = [self.weights.of(part.offset), part.sums(self.weights)]
        if not self._inverse:
            return found
        slope, gradient = part.fit(self._coef), part.sums(self._rates)
        if self._full:
            if len(slope) == 1:
                whole = self._of_block(self._curvatures) * slope
            else:
                whole = self._of_block(self._curvatures.times(slope))
            whole[:, change.places] += gradient
            gradient = whole
        return [*found, self._rates.of(slope), gradient]

    def _part(self, change: Change, scenario: Scenario) -> _Part:
        products: list[list[Factors]] = [[scenario.factors(term)] for term in change.terms]
        offset = sum(map(scenario.value, self._offsets(change)), np.zeros(1))
        if scenario.has_unseen_level:
            offset = offset + np.nan
        return _Part(change.terms, products, offset)

    def _at_settings(self, change: Change) -> Iterator[list[Floats]]:
        parts = (self._part(change, self.actual.at(change.focal, each)) for each in change.settings)
        if not self._inverse:
            yield from ([self.weights.of(p.offset), p.sums(self.weights)] for p in parts)
            return
        actual = self._part(change, self.actual)
        rest = self._rows.fit - actual.fit(self._coef)
        first: tuple[Floats, Weights] | None = None
        for part in parts:
            added, scale = part.fit(self._coef), 1.0
            if first and self._base and len(added) == len(first[0]) == 1:
                # Under a logarithm a constant is a factor, so many levels share one set of sums.
                rates, scale = first[1], np.exp(self._base * (added - first[0]))[0]
            else:
                rates = self._rated(rest + added)
                first = first or (added, rates)
            # Either size is off by a constant, which every difference removes.
            size = rates.total / self._base if self._base else rates.of((rest + added).clip(0) / 2)
            if self._full:
                gradient = self._of_block(rates).copy()
                gradient[:, change.places] = part.sums(rates)
            else:
                gradient = part.sums(rates) - actual.sums(rates)
            plain = [self.weights.of(part.offset), part.sums(self.weights)]
            yield [*plain, scale * size, scale * gradient]
