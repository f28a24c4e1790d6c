"""What a user must know of the windows, counted."""

from collections.abc import Iterator

import numpy as np

from lineal.design.design import Design
from lineal.errors import counted, option, quoted
from lineal.estimators.windows.kernels import (
    ABSENT_LEVEL,
    ALIASED,
    FEW_DIGITS,
    HIDDEN_RESIDUALS,
    OVERFLOWED,
)
from lineal.estimators.windows.plan import Plan
from lineal.estimators.windows.spans import Span
from lineal.linalg.arrays import Array
from lineal.notes import Note

_ON_STATES = {
    ALIASED: (
        "aliased",
        "In {}, a term is constant or a combination of earlier ones. It is NaN there, and those "
        "terms take up its effect.",
    ),
    ABSENT_LEVEL: (
        "absent-level",
        "In {}, a level is absent or cannot be told from other terms. It is NaN there, as is each "
        "coefficient that would change its meaning without it.",
    ),
    FEW_DIGITS: (
        "digits",
        "In {}, the fit is so nearly exact, or the terms so nearly dependent, that fewer than ten "
        "digits may be right.",
    ),
    HIDDEN_RESIDUALS: (
        "huge-row",
        "In {}, a row is so large that the others' residuals are lost in its rounding, and all "
        "results are NaN. Correct that row, or call lineal.fit on those windows.",
    ),
    OVERFLOWED: (
        "overflow",
        "In {}, a value is too large to be squared in float64, and all results are NaN. Correct "
        "it, or fit its logarithm.",
    ),
}


def tie_notes(design: Design, plan: Plan, span: Span) -> Iterator[Note]:
    """Warns if rows of one time make a window of rows larger than was asked."""
    if span.kind != "rows" or len(plan.stops) == len(plan.order):
        return
    lengths = plan.stops - plan.starts if plan.lengths is None else plan.lengths
    if (most := int(lengths.max())) > span.length:
        unit = "d" if design.types[str(design.time)].kind == "date" else "i"
        yield Note.warning(
            "tied-times",
            f"Rows share their {quoted(design.time)}, and a window never splits a time, so windows "
            f"of {span.text} hold up to {most:,}. For a length of time, give a unit, as in "
            f"{option('window', f'{span.length:.0f}{unit}')}. To fit each series apart, name its "
            f"column with {option('panel')}.",
        )


def window_notes(design: Design, plan: Plan, states: Array, least: int) -> Iterator[Note]:
    """Yields a note for each kind of window that lacks a result, with their number."""
    counts = plan.stops - plan.starts
    if (most := int(counts.max())) < least:
        yield Note.warning(
            "no-window",
            f"Every result is NaN: a window needs {counted(least, 'usable row')}, and the fullest "
            f"has {most:,}. Lower {option('min_rows')}, or change {option('window')}.",
        )
    elif plan.lengths is not None:
        # The first rows of a panel lack their lags, and so only put off its first window.
        ends = np.append(-1, np.flatnonzero(~plan.continues))
        opening = plan.starts[ends[:-1] + 1].repeat(np.diff(ends))
        lost = (counts < least) & (plan.lengths >= least) & (plan.stops - opening >= least)
        if lost.any():
            yield Note.warning(
                "short-windows",
                f"Rows that cannot be used leave {counted(int(lost.sum()), 'window')} with fewer "
                f"than {least:,}, and so NaN. To fit them, lower {option('min_rows')}.",
            )
    for bit, (code, text) in _ON_STATES.items():
        if found := int(np.count_nonzero(states & bit)):
            yield Note.warning(code, text.format(counted(found, "window")))
    if design.target.kind != "name":
        yield Note.remark("forecast-scale", f"The forecasts are of {design.target.text}.")
