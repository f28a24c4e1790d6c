"""The rows of a table of coefficients, for the summary, the notebook and the report."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lineal.errors import counted, printable
from lineal.fitted.statistics import Fitted

MOST_ROWS = 200
_MOST_LEVELS = 12


Show = Callable[[float, int], str]  # writes a number to so many significant digits


class Coefficient(NamedTuple):
    name: str
    coef: float
    se: float
    t: float
    p: float
    lower: float
    upper: float

    def written(self, show: Show) -> tuple[str, str, str, str]:
        """Returns coef, se, lower and upper, with at least the digits that are certain."""
        digits = 2 + int(math.log10(min(abs(self.t), 1e8))) if abs(self.t) > 100 else 4
        coef, lower, upper = (show(value, digits) for value in (self.coef, self.lower, self.upper))
        return coef, show(self.se, 3), lower, upper


class Aliased(NamedTuple):
    name: str


class Folded(NamedTuple):
    """Stands for several coefficients."""

    name: str
    remark: str


CoefficientRow = Coefficient | Aliased | Folded


def coefficient_rows(
    model: Fitted, show: Show, level: float = 0.95, all_levels: bool = False
) -> list[CoefficientRow]:
    """Returns a row for each coefficient, and folds long runs of them unless `all_levels`."""
    names, rows = model.terms, list[CoefficientRow]()
    columns = model.coef, model.se, model.t_values, model.p_values, *model.limits(level)
    for i in range(len(names)) if all_levels else _listing(model, show):
        if isinstance(i, Folded):
            rows.append(i)
        elif math.isnan(columns[0][i]):
            rows.append(Aliased(printable(names[i])))
        else:
            rows.append(Coefficient(printable(names[i]), *(float(each[i]) for each in columns)))
    return rows


def _listing(model: Fitted, show: Show) -> Iterator[int | Folded]:
    """Yields a coefficient's index, or a line that stands for several."""
    coef, rows, zeros = model.coef, 0, 0
    spans = [("", range(model.design.intercept)), *model.design.spans.items()]
    needed = sum(len(span) if len(span) <= _MOST_LEVELS else 1 for _, span in spans)
    # Zeros must not crowd out the few terms that a lasso keeps.
    hide_zeros = model.estimated.shrunk and needed > MOST_ROWS
    for name, span in spans:
        values = coef[span.start : span.stop]
        if hide_zeros and not values.any():
            zeros += len(span)
        elif rows >= MOST_ROWS:
            yield Folded("...", counted(len(coef) - span.start, "more term"))
            break
        elif len(span) > _MOST_LEVELS and not np.isnan(values).all():
            spread = f"from {show(np.nanmin(values), 4)} to {show(np.nanmax(values), 4)}"
            yield Folded(printable(name), f"{len(span):,} coefficients, {spread}")
            rows += 1
        else:
            yield from span
            rows += len(span)
    if zeros:
        yield Folded("...", f"{counted(zeros, 'term')} at 0")
