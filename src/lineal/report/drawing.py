"""Draws each picture on the axes that it is given."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter
from scipy.special import ndtri

from lineal.diagnostics.scan import Scan, in_target_units
from lineal.errors import counted, listed, printable
from lineal.fitted.names import plain_name
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.report.curves import Curve, Curves, own_name

_BLUE, _ORANGE, GREY, _INK = "#2563a8", "#c8590f", "#8a94a0", "#39424e"
COLOURS = (_BLUE, _ORANGE, "#2b7d4f", "#8a4fb0", "#b8900a", "#1d9bb0")
_MOST_LINES = 200
_MARKERS = "osD^vP"  # so that colour is not all that tells lines apart


class _Thousands(ScalarFormatter):
    """1,200,000 rather than 1.2 with a factor in the corner. Years keep their look."""

    def __init__(self) -> None:
        super().__init__()
        self.set_powerlimits((-5, 10))
        self._grouped = False

    def set_locs(self, locs: Any) -> None:
        super().set_locs(locs)
        self._grouped = np.abs(locs).max(initial=0) >= 10_000

    def __call__(self, x: float, pos: int | None = None) -> str:
        text = super().__call__(x, pos)
        digits = text.lstrip("−-")
        if self._grouped and digits.isdecimal():
            return text.removesuffix(digits) + f"{int(digits):,}"
        return text


class _NotebookFigure(Figure):
    """IPython draws a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float = 5.2, height: float = 3.7) -> Figure:
    return _NotebookFigure(figsize=(width, height), layout="constrained")


def shortened(text: str, most: int = 40) -> str:
    """Returns a printable label, without its middle if it is too long."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def style_axes(axes: Axes, x: str, y: str) -> None:
    """Labels the axes, and gives them the look that all plots share."""
    # Without parse_math, a label with two $ would be read as TeX.
    axes.set_xlabel(shortened(x), parse_math=False, color=_INK)
    axes.set_ylabel(shortened(y, 32), parse_math=False, color=_INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c5ccd4")
    axes.tick_params(color="#c5ccd4", labelcolor=_INK, labelsize=9)
    axes.grid(color="#edf0f3")
    axes.set_axisbelow(True)
    for axis, ticks in ((axes.xaxis, 4), (axes.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(ticks + 1, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_Thousands())


def date_ticks(axes: Axes, least: int, most: int) -> None:
    locator = AutoDateLocator(minticks=least, maxticks=most)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def without_math(legend: Legend) -> None:
    """Keeps a legend's labels from being read as TeX."""
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def curve_height(curves: Curves) -> float:
    """Returns the inches for one curve's panel, with room for any legend."""
    return 3.3 if curves.interacting else 2.9


def _dots(axes: Axes, x: Any, y: Any) -> None:
    size, alpha = (16, 0.65) if len(x) < 1000 else (7, 0.4)
    axes.scatter(x, y, size, _BLUE, alpha=alpha, linewidths=0, rasterized=len(x) > 500)


def _names(axes: Axes, names: Any, most: int) -> None:
    labels = [shortened(name, most) for name in names]
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def _ranges(axes: Axes, middle: Any, lower: Any, upper: Any, line: int = 0, lines: int = 1) -> Any:
    """Draws a row of each, and of several lines each a little below the last."""
    rows = np.arange(len(middle)) + (line - (lines - 1) / 2) * 0.6 / lines
    axes.hlines(rows, lower, upper, COLOURS[line], alpha=0.4, linewidth=4 if lines < 3 else 2)
    return axes.plot(middle, rows, _MARKERS[line], color=COLOURS[line], markersize=5)[0]


def set_heading(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", parse_math=False, color=_INK, size=10.5, weight="bold")


def _left_out(axes: Axes, smaller: int, zeros: int, noun: str) -> None:
    parts = [counted(smaller, f"smaller {noun}")] if smaller else []
    parts += [f"{counted(zeros, noun)} at 0"] if zeros else []
    if parts:
        axes.set_title(f"Not shown: {listed(parts)}", loc="right", color=_INK, size=9)


def footnote(figure: Figure, text: str) -> None:
    lines = textwrap.fill(text, int(figure.get_figwidth() * 14))
    figure.supxlabel(lines, x=0.01, ha="left", size=9, color=_INK, parse_math=False)


def importance(axes: Axes, model: Fitted, sizes: Mapping[str, float], names: Sequence[str]) -> None:
    style_axes(axes, f"Importance, in {plain_name(model.design.target)}", "")
    axes.barh(range(len(names)), [sizes[name] for name in names], 0.65, color=_BLUE)
    axes.grid(False, axis="y")
    _names(axes, names, 24)
    zeros = sum(size == 0 for size in sizes.values())
    _left_out(axes, len(sizes) - zeros - len(names), zeros, "column")


def coefficients(axes: Axes, model: Fitted, terms: list[int], level: float) -> None:
    lower, upper = model.limits(level)
    interval = f", with its {100 * level:g}% interval" if np.isfinite(lower).any() else ""
    style_axes(axes, f"Coefficient{interval}", "")
    axes.axvline(0, color=GREY, linewidth=1)
    _ranges(axes, model.coef[terms], lower[terms], upper[terms])
    _names(axes, np.array(model.terms, object)[terms], 32)
    others = np.delete(model.coef, [*terms, *range(model.design.intercept)])
    _left_out(axes, int((np.abs(others) > 0).sum()), int((others == 0).sum()), "term")


def predictions(axes: Axes, scan: Scan, in_own_units: bool = False) -> None:
    """Draws actual against predicted values."""
    model, rows = scan.model, scan.shown
    fitted, actual, target = rows["fitted"], rows["actual"], plain_name(model.design.target)
    if in_own_units and inverse_of(model.design.target):
        own = np.array(in_target_units(model, rows))
        if np.isfinite(own).all():  # a wild row may overflow
            (fitted, actual), target = own, own_name(model)
    style_axes(axes, f"Predicted {target}", f"Actual {target}")
    _dots(axes, fitted, actual)
    ends = [fitted.min(), fitted.max()]
    axes.plot(ends, ends, color=_INK, linewidth=1)


def residuals(axes: Axes, scan: Scan) -> None:
    """Draws residuals against predictions, with their local mean or quantile."""
    rows, sample = scan.shown, scan.sample
    key = "scaled" if scan.model.weighted else "residual"
    label = f"Weighted residual, in {scan.unit}" if scan.model.weighted else "Residual"
    style_axes(axes, f"Predicted {plain_name(scan.model.design.target)}", label)
    _dots(axes, rows["fitted"], rows[key])
    axes.axhline(0, color=_INK, linewidth=1)
    # From the sample alone, since the extreme rows would pull the means.
    if (count := min(len(sample["fitted"]) // 30, 20)) > 2:
        bins = np.array_split(np.argsort(sample["fitted"]), count)
        x, y = ([sample[name][each].mean() for each in bins] for name in ("fitted", key))
        if quantile := scan.model.quantile:
            y = [np.quantile(sample[key][each], quantile) for each in bins]
        axes.plot(x, y, color=_ORANGE, linewidth=2)


def qq(axes: Axes, scan: Scan) -> None:
    """Draws the residuals' quantiles against the normal's."""
    values, count = np.sort(scan.sample["scaled"]), scan.rows
    quartiles = np.quantile(values, [0.25, 0.75])
    ranks = np.arange(len(values)) + 0.5
    if count > len(values):
        # The tails are known row by row; the sample stands for the ranks between them.
        low, high = scan.lowest["scaled"], scan.highest["scaled"][::-1]
        middle = values[(values >= low[-1]) & (values <= high[0])]
        between = (np.arange(len(middle)) + 0.5) / len(middle) * (count - 2 * len(low))
        tail = np.arange(len(low)) + 0.5
        values = np.concatenate([low, middle, high])
        ranks = np.concatenate([tail, len(low) + between, count - tail[::-1]])
    normal = ndtri(ranks / count)
    style_axes(axes, "Normal quantile", f"Residual, in {scan.unit}")
    _dots(axes, normal, values)
    ends, slope = normal[[0, -1]], np.ptp(quartiles) / (2 * ndtri(0.75))
    axes.plot(ends, quartiles.mean() + slope * ends, color=_INK, linewidth=1)


def influence(axes: Axes, scan: Scan) -> None:
    """Draws studentized residuals against leverage, and ranks five rows."""
    rows, top = scan.shown, scan.influential
    style_axes(axes, "Leverage", "Studentized residual")
    _dots(axes, rows["leverage"], rows["studentized"])
    axes.axhline(0, color=_INK, linewidth=1)
    x, y = top["leverage"][:5], top["studentized"][:5]
    axes.scatter(x, y, 26, _ORANGE, linewidths=0)
    for rank, point in enumerate(zip(x, y, strict=True), 1):
        axes.annotate(str(rank), point, (4, 3), textcoords="offset points", color=_ORANGE, size=9)


def effect(axes: Axes, model: Fitted, curve: Curve) -> None:
    """Draws the predictions along one column."""
    target = f"Predicted {own_name(model)}"
    if curve.at.dtype == object:
        style_axes(axes, target, "")
        axes.xaxis.set_major_locator(MaxNLocator(3))
        count = len(curve.lines)
        marks = [_ranges(axes, *line[1:], i, count) for i, line in enumerate(curve.lines)]
        _names(axes, curve.at, 18)
        title = shortened(curve.name, 20)
        if curve.hidden_levels:
            title += f" ({len(curve.at)} commonest)"
    else:
        style_axes(axes, "", target)
        marks, title = _along(axes, curve), shortened(curve.name, 28)
    set_heading(axes, title)
    if curve.by is not None:
        _legend(axes, curve, marks)


def _along(axes: Axes, curve: Curve) -> list[Any]:
    """Draws each line along a number or a date; as points, where the prediction jumps."""
    at, marks = curve.at, []
    if at.dtype.kind == "M":
        date_ticks(axes, 2, 6)
    elif np.abs(at).max() >= 10_000:
        axes.xaxis.set_major_locator(MaxNLocator(3))
    for line, colour, marker in zip(curve.lines, COLOURS, _MARKERS, strict=False):
        if curve.joined:
            alpha = 0.12 if curve.lines[1:] else 0.2
            axes.fill_between(at, line.lower, line.upper, color=colour, alpha=alpha, linewidth=0)
            marks += axes.plot(at, line.prediction, color=colour, linewidth=2)
        else:
            axes.vlines(at, line.lower, line.upper, colour, alpha=0.3, linewidth=2)
            marks += axes.plot(at, line.prediction, marker, color=colour, markersize=3)
    floor = np.full(len(curve.seen), 0.015)
    axes.plot(curve.seen, floor, "|", c=GREY, alpha=0.5, transform=axes.get_xaxis_transform())
    return marks


def _legend(axes: Axes, curve: Curve, marks: list[Any]) -> None:
    title = shortened(str(curve.by), 24)
    if curve.hidden_lines:
        title += f" ({len(marks)} commonest)"
    labels = [shortened(line.label, 12) for line in curve.lines]
    below = -0.26 if curve.at.dtype == object else -0.15
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, below), "ncols": 3}
    look: Any = {"fontsize": 8.5, "title_fontsize": 9, "handlelength": 1.2, "columnspacing": 1}
    legend = axes.legend(marks, labels, title=title, frameon=False, borderpad=0, **place, **look)
    without_math(legend)


def history(axes: Axes, losses: list[float]) -> None:
    style_axes(axes, "Epoch", "Loss")
    axes.plot(range(1, len(losses) + 1), losses, marker="o", markersize=3, color=_BLUE)
    if max(losses) > 10 * min(losses) > 0:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _alphas(axes: Axes, model: Fitted, label: str) -> None:
    style_axes(axes, "Penalty strength, alpha", label)
    axes.set_xscale("log")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axvline(model.alpha or 0, color=_INK, linewidth=1, linestyle="--")


def cv_curve(axes: Axes, model: Fitted) -> None:
    curve = model.cv_curve()  # read by column, since a forked process may be unable to select
    alphas, errors, spreads = (curve[name].to_numpy() for name in ("alpha", "mse", "se"))
    _alphas(axes, model, "Held-out mean squared error")
    axes.plot(alphas, errors, color=_BLUE, linewidth=2)
    axes.fill_between(alphas, errors - spreads, errors + spreads, color=_BLUE, alpha=0.2, lw=0)
    axes.plot(model.alpha or 0, errors.min(), "o", color=_ORANGE)
    if errors.max() > 30 * errors.min() > 0:
        axes.set_yscale("log")


def path(axes: Axes, model: Fitted) -> None:
    """Draws each coefficient against the penalty's strength."""
    table, names, first = model.path(), model.terms, int(model.design.intercept)
    alphas = table["alpha"].to_numpy()[:: len(names)]
    coef = table["coef"].to_numpy().reshape(len(alphas), -1)[:, first:]
    # Those that resist the penalty longest, which does not depend on their units; then by size.
    sizes = np.abs(coef).max(axis=0)
    order = np.lexsort((-np.abs(model.coef[first:]), (coef != 0).argmax(axis=0)))
    order = order[sizes[order] > 0][:_MOST_LINES]
    named, others = order[: len(COLOURS)], order[len(COLOURS) :]
    _alphas(axes, model, "Coefficient")
    axes.plot(alphas, coef[:, others], color=GREY, linewidth=0.7, alpha=0.5)
    lines = [
        axes.plot(alphas, coef[:, j], color=c)[0] for j, c in zip(named, COLOURS, strict=False)
    ]
    if not lines:
        return
    if sizes.max() > 30 * (least := sizes[named[:3]].min()):  # columns in very different units
        unit = 10 ** np.floor(np.log10(max(least, 1e-6 * sizes.max())))
        axes.set_yscale("symlog", linthresh=unit)
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.label.set_text("Coefficient, on a log scale")
    labels = [shortened(names[first + j], 18) for j in named]
    place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3, "frameon": False}
    without_math(axes.legend(lines, labels, fontsize=8, handlelength=1, columnspacing=1, **place))
