"""Pictures of a model. Each function returns a Matplotlib figure.

Those that take data read it once, and draw a seeded sample together with the extreme rows. `y` is
the target where the data does not hold it, and `weights` likewise.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from lineal.errors import LinealError, quoted, suggestion
from lineal.inference.gaussian import check_level
from lineal.model.diagnostics.scan import MOST_INPUTS, input_names, scan
from lineal.model.mistakes import check_model
from lineal.model.report import drawing
from lineal.model.report.effects import effects

if TYPE_CHECKING:
    from lineal.model.model import Model

MOST_EFFECTS = 12
_MOST_COEFFICIENTS = 40


def drawn(draw: Callable[..., None], *what: Any, size: tuple[float, ...] = ()) -> Figure:
    figure = drawing.new_figure(*size)
    draw(figure.subplots(), *what)
    return figure


def plot_coefficients(model: "Model", level: float = 0.95) -> Figure:
    """Each coefficient but the intercept, with its interval; of many, the 40 of largest |t|.

    A fit without standard errors has no intervals, and shows its 40 largest coefficients.
    """
    check_model(model)
    terms = np.flatnonzero(~np.isnan(model.coef))
    terms = terms[1:] if model.design.intercept and len(terms) > 1 else terms
    sizes = model.coef if model.solution.whitener is None else model.t_values
    strongest = np.argsort(-np.abs(sizes[terms]), kind="stable")[:_MOST_COEFFICIENTS]
    chosen = np.sort(terms[strongest]).tolist()
    return drawn(drawing.coefficients, model, chosen, level, size=(6, 1.2 + 0.28 * len(chosen)))


def plot_predictions(model: "Model", data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Actual against predicted values, on the formula's scale."""
    return drawn(drawing.predictions, scan(model, data, y, weights))


def plot_residuals(model: "Model", data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Residuals against fitted values, with their local mean."""
    return drawn(drawing.residuals, scan(model, data, y, weights))


def plot_qq(model: "Model", data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """The residuals' quantiles against the normal's."""
    return drawn(drawing.qq, scan(model, data, y, weights))


def plot_influence(model: "Model", data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Studentized residuals against leverage, with the five most influential rows ranked."""
    check_model(model)
    if model.solution.penalty:
        raise LinealError("A penalised fit has no leverage. Use plot_residuals.")
    if model.solution.whitener is None:
        raise LinealError("A fit by SGD has no leverage. Use the closed form, or plot_residuals.")
    return drawn(drawing.influence, scan(model, data, y, weights))


def plot_effects(
    model: "Model",
    data: Any,
    y: Any = None,
    *,
    weights: Any = None,
    columns: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> Figure:
    """The prediction and its band along each of `columns`; by default the 12 that move it most."""
    check_model(model)
    check_level(level)
    known, names = input_names(model), [columns] if isinstance(columns, str) else columns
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


def plot_history(model: "Model") -> Figure:
    """The loss after each epoch of SGD."""
    check_model(model)
    if not (losses := model.history):
        raise LinealError("This model has no history: only a fit with solver=lineal.SGD() has one.")
    return drawn(drawing.history, losses)


def plot_path(model: "Model") -> Figure:
    """Each coefficient against alpha, from `model.path()`. A dashed line marks the chosen alpha."""
    check_model(model)
    return drawn(drawing.path, model)


def plot_cv_curve(model: "Model") -> Figure:
    """The held-out error against alpha, from `model.cv_curve()`, with one standard error."""
    check_model(model)
    return drawn(drawing.cv_curve, model)
