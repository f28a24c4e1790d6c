"""The report's tables, as text."""

import math
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from lineal.design.design import title
from lineal.diagnostics.scan import Scan
from lineal.errors import listed, printable
from lineal.fitted import hypotheses
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.formatting import number, p_value
from lineal.place import Place
from lineal.report.listing import MOST_ROWS, Folded, certain_digits, listing


class Coefficient(NamedTuple):
    name: str
    remark: str = ""  # instead of numbers
    cells: tuple[str, ...] = ()  # estimate, error, lower, upper, p
    bar: tuple[float, ...] = ()  # lower, estimate and upper, in percent with zero at 50
    clear: bool = False  # whether the interval leaves out zero


def shown(value: float, digits: int = 4) -> str:
    return "–" if math.isnan(value) else number(value, digits).replace("-", "−")


def shown_p(p: float) -> str:
    return "–" if math.isnan(p) else p_value(p)


def coefficients(model: Fitted) -> list[Coefficient]:
    names, coef, se, t, p = model.terms, model.coef, model.se, model.t_values, model.p_values
    (lower, upper), rows = model.limits(0.95), list[Coefficient]()
    for i in listing(model, shown):
        if isinstance(i, Folded):
            rows.append(Coefficient(i.name, i.remark))
        elif math.isnan(coef[i]):
            rows.append(Coefficient(printable(names[i]), "aliased: it repeats other terms"))
        else:
            digits = certain_digits(t[i])
            low, middle, high = ends = lower[i], coef[i], upper[i]
            cells = shown(middle, digits), shown(se[i], 3), shown(low, digits), shown(high, digits)
            reach = max(abs(low), abs(high))
            bar = tuple(50 + 46 * end / reach for end in ends) if 0 < reach < math.inf else ()
            clear = bool(low > 0 or high < 0)
            rows.append(Coefficient(printable(names[i]), "", (*cells, shown_p(p[i])), bar, clear))
    return rows


def baselines(model: Fitted) -> str:
    """The levels that have no coefficient, since the others are measured from them."""
    design = model.design
    firsts = zip(design.factors, design.levels, strict=True)
    names = (f"{title(factor)}[{levels[0]}]" for factor, levels in firsts)
    return printable(listed(name for name in names if name not in design.names))


def term_tests(model: Fitted) -> list[tuple[str, ...]]:
    if not model.estimate.covariance:
        return []
    table = hypotheses.term_tests(
        model
    )  # read by column, since a forked process may be unable to select
    tests = [table[name].to_list()[:MOST_ROWS] for name in ("term", "df", "f", "p", "note")]
    return [
        (printable(term), f"{df:,.0f}", shown(f), shown_p(p), printable(note or ""))
        for term, df, f, p, note in zip(*tests, strict=True)
    ]


def noise_tests(scan: Scan) -> list[tuple[str, ...]]:
    return [
        (test.of.capitalize(), test.test, shown(test.statistic), shown_p(test.p), test.note or "")
        for test in scan.tests
    ]


def without_folders(places: list[Place]) -> list[Place]:
    """A reader needs the file's name, and its folders only where names repeat."""
    names = {place.source: place.source and PurePath(place.source).name for place in places}
    if len(set(names.values())) < len(names):
        return places
    return [replace(place, source=names[place.source]) for place in places]


@np.errstate(all="ignore")
def influential(scan: Scan) -> list[tuple[str, ...]]:
    """Place, actual and predicted in the target's own units, and the measures that apply."""
    top, inverse = scan.influential, inverse_of(scan.model.design.target)
    columns = [inverse.quantile(top[k]) if inverse else top[k] for k in ("actual", "fitted")]
    measures = ["studentized", "leverage", "cooks_distance"] if scan.has_influence else ["scaled"]
    places = [replace(place, from_zero=False) for place in scan.places]
    if len({place.source for place in places}) == 1:
        places = [replace(place, source=None) for place in places]
    return [
        (
            str(place),
            *(shown(column[row]) for column in columns),
            *(shown(top[name][row], 3) for name in measures),
        )
        for row, place in enumerate(places)
    ]
