"""Pictures of a model. Each function returns a Matplotlib figure.

Those that take data read it once, and draw a seeded sample together with the extreme rows. `y` is
the target where the data does not hold it, and `weights` likewise.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lineal.diagnostics.scan import MOST_INPUTS, scan
from lineal.errors import LinealError, option, quoted, suggestion
from lineal.fitted.hints import check_model
from lineal.fitted.statistics import Fitted
from lineal.inference.distributions import check_level
from lineal.notes import Unavailable
from lineal.report import drawing
from lineal.report.effects import effects

MOST_EFFECTS = 12
_MOST_COEFFICIENTS = 40


def drawn(draw: Callable[..., None], *what: Any, size: tuple[float, ...] = ()) -> Figure:
    figure = drawing.new_figure(*size)
    draw(figure.subplots(), *what)
    return figure


def plot_coefficients(model: Fitted, level: float = 0.95) -> Figure:
    """Plot each coefficient but the intercept, with its interval; of many, the 40 of largest |t|.

    A fit without standard errors has no intervals, and shows its 40 largest coefficients.
    """
    check_model(model)
    terms = np.flatnonzero(~np.isnan(model.coef))
    terms = terms[1:] if model.design.intercept and len(terms) > 1 else terms
    sizes = model.t_values if model.estimated.covariance else model.coef
    strongest = np.argsort(-np.abs(sizes[terms]), kind="stable")[:_MOST_COEFFICIENTS]
    chosen = np.sort(terms[strongest]).tolist()
    return drawn(drawing.coefficients, model, chosen, level, size=(6, 1.2 + 0.28 * len(chosen)))


def plot_predictions(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot actual against predicted values, on the formula's scale."""
    return drawn(drawing.predictions, scan(model, data, y, weights))


def plot_residuals(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot residuals against fitted values, with their local mean."""
    return drawn(drawing.residuals, scan(model, data, y, weights))


def plot_qq(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot the residuals' quantiles against the normal's."""
    return drawn(drawing.qq, scan(model, data, y, weights))


def plot_influence(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot studentized residuals against leverage, with the five most influential rows ranked."""
    check_model(model)
    if isinstance(leverage := model.estimated.leverage, Unavailable):
        raise LinealError(f"There is no influence to draw: {leverage.reason}. Use plot_residuals.")
    return drawn(drawing.influence, scan(model, data, y, weights))


def plot_effects(
    model: Fitted,
    data: Any,
    y: Any = None,
    *,
    weights: Any = None,
    columns: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> Figure:
    """Plot the prediction and its band along `columns`; by default the 12 that move it most."""
    check_model(model)
    check_level(level)
    if model.design.looks_back:
        raise LinealError(
            "With lag() or diff() among the terms, a prediction depends on earlier rows, so it "
            "has no curve along one column. Use plot_coefficients."
        )
    known, names = model.design.inputs, [columns] if isinstance(columns, str) else columns
    for name in names or ():
        if name not in known:
            raise LinealError(f"The model has no column {quoted(name)}.{suggestion(name, known)}")
    found = {effect.name: effect for effect in effects(scan(model, data, y, weights), level)[0]}
    names = names or list(found)[:MOST_EFFECTS]
    if not names or not found.keys() >= set(names):
        raise LinealError(
            "There is no effect to draw. That takes a column that varies and is not part of an "
            f"aliased term, in a model of at most {MOST_INPUTS} columns."
        )
    across = min(len(names), 3)
    down = -(-len(names) // across)
    figure = drawing.new_figure(3.8 * across, 2.9 * down)
    for place, name in enumerate(names, 1):
        drawing.effect(figure.add_subplot(down, across, place), model, found[name])
    return figure


def plot_history(model: Fitted) -> Figure:
    """Plot the loss after each epoch of SGD."""
    check_model(model)
    if not (losses := model.history):
        raise LinealError(
            "This model has no history: only a fit by SGD has one. Choose that with "
            f"{option('solver')}."
        )
    return drawn(drawing.history, losses)


def plot_path(model: Fitted) -> Figure:
    """Plot each coefficient against alpha, from `model.path()`, and mark the chosen alpha."""
    check_model(model)
    return drawn(drawing.path, model)


def plot_cv_curve(model: Fitted) -> Figure:
    """Plot the held-out error against alpha, from `model.cv_curve()`, with one standard error."""
    check_model(model)
    return drawn(drawing.cv_curve, model)
