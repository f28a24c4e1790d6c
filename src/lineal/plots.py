"""Pictures of a model. Each function returns a Matplotlib figure."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lineal.errors import LinealError

if TYPE_CHECKING:
    from lineal.model.model import Model


def plot_history(model: "Model") -> Figure:
    """The loss after each epoch of SGD."""
    if not (losses := model.history):
        raise LinealError("This model has no history: only a fit with solver=lineal.SGD() has one.")
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, marker="o", markersize=3)
    wide = max(losses) > 10 * min(losses) > 0
    axes.set(xlabel="Epoch", ylabel="Loss", yscale="log" if wide else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    return figure
