"""The rows of a table of coefficients, for the summary, the notebook and the report."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lineal.errors import counted, listed, printable
from lineal.fitted.coefficient import Coefficient, coefficients
from lineal.fitted.statistics import Fitted
from lineal.formatting import Remark
from lineal.formula import functions
from lineal.linalg.arrays import Ints
from lineal.report.sizes import term_sizes

MOST_ROWS = 200
MOST_RANKED = 40
_MOST_LEVELS = 12
_MOST_WITH_ZEROS = 20  # coefficients that are listed in full although a penalty set some to 0
_MOST_SELECTED = 4  # levels of a term that a search chose
_MOST_ZEROS_NAMED = 5


Show = Callable[[float, int], str]  # writes a number to so many significant digits


def written(row: Coefficient, show: Show) -> tuple[str, str, str, str]:
    """Returns coef, se, lower and upper, with at least the digits that are certain."""
    digits = 2 + int(math.log10(min(abs(row.t), 1e8))) if abs(row.t) > 100 else 4
    coef, lower, upper = (show(value, digits) for value in (row.coef, row.lower, row.upper))
    return coef, show(row.se, 3), lower, upper


def is_ranked(model: Fitted, most: int = MOST_ROWS) -> bool:
    """Whether the list must be shortened, and so starts with the terms that matter most."""
    if model.search:
        return False
    slopes = model.coef[model.design.intercept :]
    if model.estimated.shrunk and len(slopes) > _MOST_WITH_ZEROS and (slopes == 0).any():
        return True
    sizes = (len(span) if len(span) <= _MOST_LEVELS else 1 for span in model.design.spans.values())
    return model.design.intercept + sum(sizes) > most


def ranked_terms(model: Fitted) -> list[tuple[str, Ints]]:
    """Returns each whole term and the places of its coefficients that are not 0, largest first."""
    spans, coef = list(model.design.spans.items()), model.coef
    order = np.argsort(-term_sizes(model), kind="stable")
    terms = (spans[i] for i in order.tolist())
    found = ((name, s.start + np.flatnonzero(coef[s.start : s.stop])) for name, s in terms)
    return [(name, places) for name, places in found if len(places)]


def coefficient_rows(
    model: Fitted,
    show: Show,
    level: float = 0.95,
    all_levels: bool = False,
    ranked: int | None = None,
) -> list[Coefficient | Remark]:
    """Returns the coefficients, with each long run folded into a remark unless `all_levels`.

    With `ranked`, it lists about so many, those of the largest terms first, and folds the zeros.
    """
    listing = list(range(len(model.coef)) if all_levels else _listing(model, show, ranked))
    rows = iter(coefficients(model, (i for i in listing if isinstance(i, int)), level))
    return [each if isinstance(each, Remark) else next(rows) for each in listing]


def _has_curve(model: Fitted, name: str) -> bool:
    design = model.design
    term = design.terms[list(design.spans).index(name)]
    return any(not design.is_factor(each) and functions.width(each) > 1 for each in term)


def _listing(model: Fitted, show: Show, ranked: int | None) -> Iterator[int | Remark]:
    """Yields a coefficient's index, or a line that stands for several."""
    coef, first, rows = model.coef, int(model.design.intercept), 0
    if ranked:
        terms = ranked_terms(model)
    else:
        terms = [(name, np.array(span, np.intp)) for name, span in model.design.spans.items()]
    yield from range(first)
    most = _MOST_SELECTED if model.search else _MOST_LEVELS
    for done, (name, places) in enumerate(terms):
        values = coef[places]
        if ranked and rows >= ranked:
            yield Remark("...", counted(sum(len(rest) for _, rest in terms[done:]), "more term"))
            break
        # One coefficient of a curve says nothing, and a search writes many curves.
        is_curve = model.search and len(places) > 1 and _has_curve(model, name)
        if (is_curve or len(places) > most) and not np.isnan(values).all():
            spread = f"from {show(np.nanmin(values), 4)} to {show(np.nanmax(values), 4)}"
            yield Remark(printable(name), f"{len(places):,} coefficients, {spread}")
            rows += 1
        else:
            yield from places.tolist()
            rows += len(places)
    if ranked and len(zeros := first + np.flatnonzero(coef[first:] == 0)):
        remark, names = f"{counted(len(zeros), 'term')} at 0", model.terms
        if len(zeros) <= _MOST_ZEROS_NAMED:
            remark += f": {printable(listed(names[i] for i in zeros))}"
        yield Remark("...", remark)
