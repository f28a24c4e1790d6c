"""Which coefficients a table shows one by one, and which it folds into a line."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lineal.errors import counted, printable
from lineal.fitted.statistics import Fitted

MOST_ROWS = 200
_MOST_LEVELS = 12


class Folded(NamedTuple):
    name: str
    remark: str


def listing(model: Fitted, show: Callable[[float], str]) -> Iterator[int | Folded]:
    """A term's index, or a line that stands for several terms."""
    coef, rows, zeros = model.coef, 0, 0
    spans = [("", range(model.design.intercept)), *model.design.spans.items()]
    needed = sum(len(span) if len(span) <= _MOST_LEVELS else 1 for _, span in spans)
    # Zeros must not crowd out the few terms that a lasso keeps.
    hide_zeros = model.estimate.shrunk and needed > MOST_ROWS
    for name, span in spans:
        values = coef[span.start : span.stop]
        if hide_zeros and not values.any():
            zeros += len(span)
        elif rows >= MOST_ROWS:
            yield Folded("...", counted(len(coef) - span.start, "more term"))
            break
        elif len(span) > _MOST_LEVELS and not np.isnan(values).all():
            spread = f"from {show(np.nanmin(values))} to {show(np.nanmax(values))}"
            yield Folded(printable(name), f"{len(span):,} coefficients, {spread}")
            rows += 1
        else:
            yield from span
            rows += len(span)
    if zeros:
        yield Folded("...", f"{counted(zeros, 'term')} at 0")


def certain_digits(t: float) -> int:
    """An estimate shows at least the digits that its error leaves certain."""
    return 2 + int(math.log10(min(abs(t), 1e8))) if abs(t) > 100 else 4
