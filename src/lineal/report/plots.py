"""Pictures of a model. Each function returns a Matplotlib figure.

Those that take data read it once, and draw a seeded sample together with the extreme rows. `y` is
the target where the data does not hold it, and `weights` likewise.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lineal.diagnostics.scan import MOST_INPUTS, Scan, scan
from lineal.errors import LinealError, listed, option, quoted, suggestion, warn
from lineal.fitted.hints import check_model
from lineal.fitted.statistics import Fitted
from lineal.inference.distributions import check_level
from lineal.notes import Unavailable
from lineal.prediction.predictor import Predictor
from lineal.questions.importance import importance
from lineal.report import drawing
from lineal.report.coefficients import MOST_RANKED, is_ranked, ranked_terms
from lineal.report.curves import curves
from lineal.report.sample import Sample, by_column

_MOST_BARS = 20


def drawn(draw: Callable[..., None], *what: Any, size: tuple[float, ...] = ()) -> Figure:
    """Returns a new figure on which `draw` has drawn `what`."""
    figure = drawing.new_figure(*size)
    draw(figure.subplots(), *what)
    return figure


def scanned(model: Fitted, data: Any, y: Any, weights: Any, **options: Any) -> Scan:
    """Scans the data, with a warning if it is not the training data."""
    found = scan(model, data, y, weights, **options)
    if found.mismatch:
        warn(found.mismatch)
    return found


def plot_coefficients(model: Fitted, level: float = 0.95) -> Figure:
    """Plot each coefficient but the intercept, with its interval if the fit has standard errors.

    Of more than 40, or more than 20 with some at 0, it shows the largest terms first.
    """
    check_model(model)
    terms = np.flatnonzero(~np.isnan(model.coef))
    terms = terms[1:] if model.design.intercept and len(terms) > 1 else terms
    if len(terms) > MOST_RANKED or is_ranked(model):
        terms = np.concatenate([terms[:0], *(places for _, places in ranked_terms(model))])
    chosen = terms[~np.isnan(model.coef[terms])][:MOST_RANKED].tolist()
    return drawn(drawing.coefficients, model, chosen, level, size=(6, 1.2 + 0.28 * len(chosen)))


def largest(sizes: Mapping[str, float], most: int) -> list[str]:
    """Returns the first names of a ranking, without those of size 0."""
    return [name for name, size in sizes.items() if size > 0][:most]


def plot_importance(model: Fitted, data: Any) -> Figure:
    """Plot `model.importance(data)`: the 20 columns that move the fit most, largest first."""
    check_model(model)
    sizes = by_column(importance(Predictor(model), data))
    names = largest(sizes, _MOST_BARS)
    return drawn(drawing.importance, model, sizes, names, size=(6, 1.2 + 0.28 * len(names)))


def plot_predictions(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot actual against predicted values, on the formula's scale."""
    return drawn(drawing.predictions, scanned(model, data, y, weights))


def plot_residuals(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot residuals against fitted values, with their local mean."""
    return drawn(drawing.residuals, scanned(model, data, y, weights))


def plot_qq(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot the residuals' quantiles against the normal's."""
    return drawn(drawing.qq, scanned(model, data, y, weights))


def plot_influence(model: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Plot studentized residuals against leverage, with the five most influential rows ranked."""
    check_model(model)
    if isinstance(leverage := model.estimated.leverage, Unavailable):
        raise LinealError(f"There is no influence to draw: {leverage.reason}. Use plot_residuals.")
    return drawn(drawing.influence, scanned(model, data, y, weights))


def plot_effects(
    model: Fitted,
    data: Any,
    y: Any = None,
    *,
    weights: Any = None,
    columns: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> Figure:
    """Plot how the prediction changes along each column, with a confidence band.

    A column that interacts has a line for each level of the other one, or for three values of a
    number. A footnote says where the rest are held, and names any that cannot be drawn.

    Args:
        model: A fitted model.
        data: Its training data.
        y: The target, if the fit took it as an array.
        weights: The weights, if the fit took them as an array.
        columns: The columns to plot. The default is the 12 most important.
        level: The confidence level of the bands.
    """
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
    found = curves(Sample(scanned(model, data, y, weights)), level, names)
    if not found.each or (names and len(found.each) < len(names)):
        problem = (
            "There is no effect to draw. That takes a column that varies and is not part of an "
            f"aliased term, in a model of at most {MOST_INPUTS} columns."
        )
        raise LinealError(f"{problem} {found.undrawn}".strip())
    across = min(len(found.each), 3)
    down = -(-len(found.each) // across)
    figure = drawing.new_figure(3.8 * across, drawing.curve_height(found) * down + 0.4)
    for place, curve in enumerate(found.each, 1):
        drawing.effect(figure.add_subplot(down, across, place), model, curve)
    held = f"Held fixed, where not varied: {listed(found.held, 12)}." if found.held else ""
    if footnote := f"{held} {found.undrawn}".strip():
        drawing.footnote(figure, footnote)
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
