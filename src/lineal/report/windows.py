"""The picture of coefficients over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.estimators.windows.result import Windows
from lineal.estimators.windows.spans import microseconds
from lineal.inference.distributions import check_level
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.report import drawing
from lineal.report.drawing import COLOURS, GREY, set_heading, shortened, style_axes

_MOST_TERMS = 12
_MOST_POINTS = 2000  # of a band
_DASHES = "-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1))


def plot_windows(
    windows: Windows,
    terms: str | Sequence[str] | None = None,
    panel: Any = None,
    level: float = 0.95,
) -> Figure:
    """Plot each coefficient against the end of its window, with its confidence band.

    Args:
        windows: The result of `lineal.rolling`.
        terms: The terms to plot. The default is the first 12.
        panel: One panel's name, or a list of up to six. The default is the first six.
        level: The confidence level of the bands.
    """
    if not isinstance(windows, Windows):
        raise LinealError(
            f"plot_windows takes the result of lineal.rolling, not a {type(windows).__name__}."
        )
    check_level(level)
    places, (series, more) = _terms(windows, terms), _series(windows, panel)
    if not any((windows.n[rows] >= windows.min_rows).any() for rows in series.values()):
        raise LinealError("There is nothing to draw, as no window here has min_rows usable rows.")
    across = 1 if len(places) <= 4 else 2
    down = -(-len(places) // across)
    figure = drawing.new_figure(7.2 if across == 1 else 11, 1.9 * down + 0.9)
    limits = [windows.limits(level, rows) for rows in series.values()]
    for number, term in enumerate(places):
        axes = figure.add_subplot(down, across, number + 1, sharex=next(iter(figure.axes), None))
        along = windows.times.name if windows.times else "row"
        style_axes(axes, along if number + across >= len(places) else "", "")
        set_heading(axes, shortened(windows.terms[term], 60))
        bands = [(lower[:, term], upper[:, term]) for lower, upper in limits]
        _draw(axes, windows, term, list(series.values()), bands)
    if windows.panels:
        names = [shortened(name, 20) for name in series]
        lines = figure.axes[0].lines[: len(names)]
        legend = figure.legend(lines, names, loc="outside upper right", ncols=6, frameon=False)
        drawing.without_math(legend)
    said = [f"Window: {windows.window}. Bands are {100 * level:g}% confidence intervals."]
    if terms is None and len(places) < len(windows.terms):
        said.append(f"These are the first {len(places)} of {len(windows.terms):,} terms.")
    if more:
        said.append(f"These are the first {len(series)} of {len(series) + more:,} panels.")
    drawing.footnote(figure, " ".join(said))
    return figure


def _terms(windows: Windows, terms: str | Sequence[str] | None) -> list[int]:
    if terms is None:
        return list(range(len(windows.terms)))[:_MOST_TERMS]
    names = [terms] if isinstance(terms, str) else list(terms)
    for name in names:
        if name not in windows.terms:
            hint = suggestion(str(name), windows.terms) or f" It has {listed(windows.terms)}."
            raise LinealError(f"The model has no term {quoted(name)}.{hint}")
    if not names:
        raise LinealError("terms is empty. Name at least one, or leave it out.")
    return list(map(windows.terms.index, names))


def _series(windows: Windows, panel: Any) -> tuple[dict[str, Ints], int]:
    """The rows of each panel to draw, in order of time, and how many panels were left out."""
    placed, more = windows.n > 0, 0
    series: dict[str, Ints]
    if windows.panels is None:
        if panel is not None:
            raise LinealError("These windows have no panels. Leave panel= out.")
        series = {"": np.flatnonzero(placed)}
    else:
        codes, names = windows.panels.codes, list(map(str, windows.panels.distinct()))
        if panel is None:
            found = np.unique(codes[windows.n >= windows.min_rows]).tolist()
            wanted = [names[code] for code in found[: len(COLOURS)]]
            more = len(found) - len(wanted)
        else:
            wanted = list(map(str, panel if np.ndim(panel) else [panel]))
        if len(wanted) > len(COLOURS):
            raise LinealError(f"One plot has room for {len(COLOURS)} panels. Name fewer.")
        for name in wanted:
            if name not in names:
                raise LinealError(f"There is no panel {quoted(name)}.{suggestion(name, names)}")
        series = {name: np.flatnonzero(placed & (codes == names.index(name))) for name in wanted}
    if times := windows.times:
        for name, rows in series.items():
            series[name] = rows[np.unique(times.values[rows], return_index=True)[1]]
    return series, more


def _along(windows: Windows, rows: Ints) -> Array:
    if windows.times is None:
        return np.arange(len(rows)) if windows.panels else rows
    times = windows.times.values[rows]
    return microseconds(times).astype("M8[us]") if windows.times.dated else times


def _draw(
    axes: Axes,
    windows: Windows,
    term: int,
    series: list[Ints],
    bands: list[tuple[Floats, Floats]],
) -> None:
    if windows.times and windows.times.dated:
        drawing.date_ticks(axes, 3, 8)
    shown = []
    for rows, (lower, upper), colour, dashes in zip(series, bands, COLOURS, _DASHES, strict=False):
        at, coef = _along(windows, rows), windows.coef[rows, term]
        axes.plot(at, coef, color=colour, linewidth=1.3, linestyle=dashes)
        cuts = np.arange(0, len(rows), len(rows) // _MOST_POINTS + 1)
        band = np.fmin.reduceat(lower, cuts), np.fmax.reduceat(upper, cuts)
        alpha = 0.12 if series[1:] else 0.2
        axes.fill_between(at[cuts], *band, color=colour, alpha=alpha, linewidth=0)
        shown.append(coef[np.isfinite(coef)])
        # A few first windows, with hardly any degrees of freedom, would flatten all the others.
        if len(ends := np.concatenate([lower, upper])[np.tile(np.isfinite(lower), 2)]):
            shown.append(np.quantile(ends, [0.01, 0.99]))
    if len(values := np.concatenate(shown)) and (height := np.ptp(values)) > 0:
        axes.set_ylim(values.min() - 0.08 * height, values.max() + 0.08 * height)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
