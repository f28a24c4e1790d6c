"""`lineal.rolling`: a fit for each window of a series."""

from dataclasses import replace
from typing import Any

import numpy as np

from lineal.api.options import keywords_of, refuse_options
from lineal.design.design import Design
from lineal.design.groups import StoredType
from lineal.design.selection import Missing
from lineal.errors import LinealError, check_whole, counted, option
from lineal.estimators.ols import OLS
from lineal.estimators.windows.fitting import fit_windows
from lineal.estimators.windows.notes import tie_notes, window_notes
from lineal.estimators.windows.plan import plan_windows
from lineal.estimators.windows.result import Panels, Times, Windows
from lineal.estimators.windows.rows import Rows, array_rows, table_rows
from lineal.estimators.windows.spans import Span
from lineal.execution.resources import memory_bytes
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.notes import Note, by_severity, warn_of_notes

__all__ = ["Windows", "rolling"]

_MOST_TERMS = 500
_ONE_WINDOW = "Call lineal.fit on the windows that you need."
_RESIDUALS = f"such errors need every window's own residuals. {_ONE_WINDOW}"
_ITERATED = f"such a fit cannot be made from a window's sums. {_ONE_WINDOW}"
REFUSALS = {
    **dict.fromkeys(("se", "cluster", "lags"), _RESIDUALS),
    **dict.fromkeys(("noise", "quantile", "solver", "spread"), _ITERATED),
    "penalty": f"each window would have to learn its own scales and alpha. {_ONE_WINDOW}",
    "counts": "a window's edge would divide the copies of a row. Repeat the rows, or use weights=.",
    "client": "the result has every row, so it is made in this process. Leave it out.",
    "by": f"the column that names each series is {option('panel')}.",
}
_OTHER_NAMES = {"min_periods": "min_rows", "min_nobs": "min_rows", "window_size": "window"}
_FIXED_FORMS = {
    "scale": "Use the column as it is, or fix its centre and unit, as in I((x - 10) / 2)",
    "poly": "Write the powers, as in x + I(x^2)",
}


class _WholeArrays(OLS):
    whole, on_device = True, False


def rolling(
    data: Any,
    target: Any,
    *,
    window: Any,
    min_rows: int | None = None,
    time: Any = None,
    panel: Any = None,
    weights: Any = None,
    where: str | None = None,
    missing: Missing = "drop",
    intercept: bool = True,
    as_is: bool = False,
    **others: Any,
) -> Windows:
    """Fit least squares to the window that ends at each row.

    Args:
        data: Anything that `fit` takes.
        target: A formula, a column's name or an array, as for `fit`.
        window: A number of rows, a length of time (`"90d"`, `"12h"`, `"6mo"` or a timedelta), or
            None for all the rows so far. For times that are numbers, write a length as `"10i"`.
        min_rows: A window with fewer usable rows is NaN. The default is `window` if that is a
            number of rows, and otherwise one more than the number of terms.
        time: The column that orders the rows, which are otherwise taken as they come. Rows of one
            time share a window.
        panel: The column that says which series each row belongs to. No window crosses from one
            series to another.
        weights: As for `fit`.
        where: As for `fit`.
        missing: `"drop"` or `"error"`. A dropped row still takes up its place in a window of rows.
        intercept: As for `fit`.
        as_is: As for `fit`.
        **others: Any other option of `fit` is refused, with the reason.

    Returns:
        A fit for each input row.

    Examples:
        >>> rolling({"x": [1, 2, 3, 4], "y": [3, 5, 7, 10]}, "y ~ x", window=2).coef[:, 1]
        array([nan,  2.,  2.,  3.])
    """
    refuse_options("rolling", others, REFUSALS, keywords_of(rolling), _OTHER_NAMES)
    span = Span.of(window)
    if span.is_time and time is None:
        raise LinealError(
            f"A window of {span.text} needs each row's time. Name its column with {option('time')}."
        )
    if min_rows is not None:
        check_whole("min_rows", min_rows, 1)
        if span.kind == "rows" and min_rows > span.length:
            raise LinealError(
                f"{option('min_rows', min_rows)} is more than the window's {span.text}. Lower it."
            )
    job = Job(intercept, weights, missing, as_is, {"time": time, "panel": panel}, where=where)
    if missing == "impute":
        raise LinealError(
            f"{option('missing', 'impute')} would put the mean of later rows into a window. Fill "
            f"the gaps from earlier rows first, or drop them and lower {option('min_rows')}."
        )
    job.estimator = _WholeArrays()
    windows = with_input(data, target, job, lambda given: _windows(given, span, min_rows))
    warn_of_notes(windows.coded_notes)
    return windows


def _check_design(design: Design, span: Span) -> None:
    if design.absorbed:
        raise LinealError(
            "rolling does not absorb effects, as each window would need its own. Write them as "
            f"terms, as in factor(firm), or fit each series apart with {option('panel')}."
        )
    if design.endogenous:
        raise LinealError(f"rolling fits least squares, with no instruments. {_ONE_WINDOW}")
    for node in design.transforms:
        knots = f"Fix its knots, as in {node.value}(x, knots=c(2, 5), Boundary.knots=c(0, 10))"
        raise LinealError(
            f"{node.text} learns from all the rows, so later ones would enter each window. "
            f"{_FIXED_FORMS.get(node.value, knots)}."
        )
    if design.time is not None and design.types[design.time].kind != "label":
        span.check_times(design.time, design.types[design.time].kind == "date")


def _check_size(terms: int, rows: int, span: Span) -> None:
    if terms > _MOST_TERMS:
        raise LinealError(
            f"The model has {terms:,} terms, and rolling takes {_MOST_TERMS}. Use fewer columns "
            f"or levels. To fit each series apart, name its column with {option('panel')}."
        )
    if 16 * terms * rows > memory_bytes():
        raise LinealError(
            f"Coefficients and errors of {counted(terms, 'term')} for {rows:,} rows would not fit "
            "in memory. Use fewer terms, or fit a part of the rows at a time."
        )
    if span.kind == "rows" and span.length < terms:
        raise LinealError(
            f"A window of {span.text} cannot tell {terms:,} terms. Lengthen {option('window')}."
        )


def _read(given: Input, span: Span) -> tuple[Rows, Design, list[Note]]:
    missing, estimator = given.job.missing, given.job.estimator
    if given.design.by_position:
        source = given.source(estimator)
        _check_size(given.design.columns.size, source.rows_in_memory, span)
        rows, counts = array_rows(source, given.design, missing)
        return rows, given.design, [*counts.notes()]
    dataset = given.dataset(estimator)
    layout = dataset.layout
    layout.design.check_references()
    _check_size(dataset.columns.size, layout.counts.read, span)
    notes = [*layout.counts.notes(), *(n for n in given.notes(layout) if n.code != "idle-panel")]
    return table_rows(dataset.source, dataset.design, layout, missing), layout.design, notes


def _stored(given: Input, column: Any) -> StoredType | None:
    """Returns the type in which a column came, by its name or as a series beside the data."""
    from lineal.data.opening import open_table
    from lineal.design.shifts import ShiftedTable
    from lineal.jobs.group_keys import stored_type

    if isinstance(column, str):
        source: Any = given.source(given.job.estimator)
        return stored_type(source.table if isinstance(source, ShiftedTable) else source, column)
    with open_table({"column": column}) as table:
        return stored_type(table, "column")


def _times(rows: Rows, design: Design, given: Input) -> Times | None:
    if design.time is None or rows.times is None:
        return None
    dated, column = design.types[design.time].kind == "date", given.job.method["time"]
    stored = _stored(given, column) if dated and (rows.zoned or hasattr(column, "dt")) else None
    zone = (stored and stored.zone) or ("UTC" if rows.zoned else None)
    return Times(design.time, rows.times, dated, zone)


def _panels(rows: Rows, design: Design, given: Input) -> Panels | None:
    if design.panel is None or rows.panels is None:
        return None
    panels = Panels(design.panel, rows.panels, rows.panel_names, design.types[design.panel])
    if isinstance(labels := given.job.method.get("panel"), str):
        return replace(panels, stored=_stored(given, labels))
    # An array of labels was read as numbers, so each panel takes the name in one of its rows.
    examples = np.zeros(len(panels.values) + 1, np.intp)
    examples[panels.codes] = np.arange(len(panels.codes))
    return replace(panels, values=np.asarray(labels).ravel()[examples[:-1]].tolist())


def _windows(given: Input, span: Span, min_rows: int | None) -> Windows:
    _check_design(given.design, span)
    rows, design, notes = _read(given, span)
    least = int(min_rows or (span.length if span.kind == "rows" else design.columns.size + 1))
    plan = plan_windows(rows, span)
    fits, n = fit_windows(rows, design, plan, least, span.kind == "expanding")
    notes += [*tie_notes(design, plan, span), *window_notes(design, plan, fits.states, least)]
    arrays = fits.coef, fits.se, n, fits.df, fits.sigma, fits.r2, fits.forecast

    return Windows(
        design.formula,
        span.text,
        least,
        list(design.names),
        *arrays,
        by_severity(map(_without_imputing, notes)),
        _times(rows, design, given),
        _panels(rows, design, given),
    )


def _without_imputing(note: Note) -> Note:
    """A single fit that drops most of its rows advises imputing, which is refused here."""
    if note.code != "dropped":
        return note
    return replace(note, text=note.text.partition(" To keep the rows")[0])
