"""How far each term moves the fit, from what a model holds and without the rows."""

from collections.abc import Mapping

import numpy as np

from lineal.design.design import Design
from lineal.fitted.statistics import Fitted
from lineal.formula import evaluation, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation

_POINTS = 64


@np.errstate(all="ignore")
def term_sizes(model: Fitted) -> Floats:
    """Returns a size for each whole term, which does not depend on its columns' units.

    With a factorisation it is the standard deviation of the term's part of the fit. Without one,
    it is how far that part moves over the ranges of the training rows.
    """
    coef, spans = np.nan_to_num(model.solution.coef), model.design.spans.values()
    if factorisation := _factorisation(model):
        # Below the intercept's row, the factor is that of the centred columns.
        factor = factorisation.factor()[model.design.intercept :] / np.sqrt(factorisation.weight)
        parts = (factor[:, s.start : s.stop] @ coef[s.start : s.stop] for s in spans)
    else:
        moves = np.where(coef == 0, 0.0, coef * _widths(model))
        parts = (moves[s.start : s.stop] for s in spans)
    return np.array([np.hypot.reduce(np.abs(part), initial=0.0) for part in parts])


def _factorisation(model: Fitted) -> Factorisation | None:
    estimate = model.estimated
    if estimate.instruments or not estimate.covariance:  # two stages factorise other columns
        return None
    return estimate.leverage or estimate.covariance.bread


def _widths(model: Fitted) -> Floats:
    """The range of each coefficient's column, or 1 where the model does not tell."""
    design, widths = model.design, np.ones(len(model.solution.coef))
    if model.ranges is None:
        return widths
    if design.by_position:
        widths[design.intercept :] = np.ptp(model.ranges, axis=0)
        return widths
    ranges = dict(zip(design.measured, model.ranges.T, strict=True))
    ends = {variable: _ends(design, variable, ranges) for variable in design.variables}
    for j, parts in enumerate(design.column_parts(), design.intercept):
        corners = np.ones(1)
        for variable, which in parts:
            both = ends[variable][:, 0 if isinstance(which, str) else which]
            corners = np.outer(corners, both).ravel()
            corners = np.array([corners.min(), corners.max()])
        widths[j] = np.ptp(corners)
    return np.where(np.isfinite(widths), widths, 1.0)


def _ends(design: Design, variable: Node, ranges: Mapping[str, Floats]) -> Floats:
    """The least and the greatest value of each of a variable's columns."""
    if design.is_factor(variable):
        return np.array([[0.0], [1.0]])
    if variable.kind == "name":
        return ranges[variable.value][:, None]
    if not ranges.keys() >= set(variable.columns) or "missing" in map(
        functions.role, variable.walk()
    ):
        return np.array([[0.0], [1.0]]).repeat(functions.width(variable), axis=1)
    rng = np.random.default_rng(0)
    numbers = dict[str, Floats]()
    for name in variable.columns:
        low, high = ranges[name]
        numbers[name] = rng.permutation(np.linspace(low, high, _POINTS))
    for shift in filter(functions.is_shift, variable.walk()):  # inner ones first
        values = evaluation.evaluate(shift.parts[0], _scope(design, numbers))
        numbers[shift.text] = values if shift.value == "lag" else values - np.roll(values, 1)
    values = evaluation.evaluate(variable, _scope(design, numbers)).reshape(_POINTS, -1)
    values = np.where(np.isfinite(values), values, np.nan)
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])


def _scope(design: Design, numbers: Mapping[str, Floats]) -> evaluation.Scope:
    return evaluation.Scope(numbers, {}, design.learned, str)
