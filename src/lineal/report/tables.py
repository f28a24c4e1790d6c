"""The report's tables."""

import math
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from lineal.diagnostics.scan import Scan
from lineal.errors import printable
from lineal.fitted.anova import tests_of_terms
from lineal.fitted.coefficient import Coefficient
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.formatting import Column, Html, Remark, Row, Table, escaped, number, p_value
from lineal.place import Place
from lineal.report.coefficients import MOST_ROWS, coefficient_rows, is_ranked, ranked_terms, written

MOST_UNFOLDED = 25
_ROWS_ABOVE_A_FOLD = 15
_TERM = Column("Term", css="name")


def shown(value: float, digits: int = 4) -> str:
    """Writes a number for the page: with a true minus sign, and a dash for NaN."""
    return "–" if math.isnan(value) else number(value, digits).replace("-", "−")


def shown_r2(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.3f}".replace("-", "−")


def shown_p(p: float) -> str:
    return "–" if math.isnan(p) else p_value(p)


def _numbers(*headings: str, optional: bool = False) -> list[Column]:
    return [Column(heading, "right", optional=optional) for heading in headings]


def split(table: Table) -> tuple[Table, Table]:
    """Returns the rows to show, and those of a long table that wait behind a fold."""
    rows = list(table.rows)
    if len(rows) <= MOST_UNFOLDED:
        return table, Table(table.columns, [])
    top, rest = rows[:_ROWS_ABOVE_A_FOLD], rows[_ROWS_ABOVE_A_FOLD:]
    return Table(table.columns, top), Table(table.columns, rest)


def _bar(row: Coefficient) -> Html:
    """Draws the interval about a line at zero, in colour if it leaves zero out."""
    reach = max(abs(row.lower), abs(row.upper))
    if not 0 < reach < math.inf:
        return Html()
    low, middle, high = (50 + 46 * end / reach for end in (row.lower, row.coef, row.upper))
    css = "bar clear" if row.lower > 0 or row.upper < 0 else "bar"
    return Html(
        f'<div class="{css}"><i style="left:{low:.1f}%;width:{high - low:.1f}%"></i>'
        f'<b style="left:{middle:.1f}%"></b></div>'
    )


def coefficients(model: Fitted) -> tuple[Table, bool]:
    """Returns the table, and whether it has confidence limits."""
    ranked = MOST_ROWS if is_ranked(model, MOST_UNFOLDED) else None
    found, rows = coefficient_rows(model, shown, ranked=ranked), list[Row]()
    limits = any(isinstance(row, Coefficient) and _bar(row) for row in found)
    columns = [_TERM, *_numbers("Estimate")]
    if limits:
        columns += _numbers("Std. error", optional=True) + _numbers("95% lower", "95% upper", "p")
        columns += _numbers("Interval against zero", optional=True)
    others = "the absorbed effects or other terms" if model.design.absorbed else "other terms"
    for row in found:
        if isinstance(row, Remark):
            rows.append(row)
        elif math.isnan(row.coef):
            rows.append(Remark(printable(row.term), f"aliased: it repeats {others}"))
        else:
            cells = [printable(row.term), *written(row, shown), shown_p(row.p), _bar(row)]
            rows.append(cells[: len(columns)])
    return Table(columns, rows), limits


def term_tests(model: Fitted) -> Table:
    """Returns the type II tests; of many terms, those of the largest first."""
    tests = []
    if model.covariance:
        tests = list(zip(model.design.spans, tests_of_terms(model, 2), strict=True))
    if len(tests) > MOST_UNFOLDED:
        order = {name: place for place, (name, _) in enumerate(ranked_terms(model))}
        tests.sort(key=lambda test: order.get(test[0], len(order)))
    rows = [
        (_noted(term, test.note), f"{test.df:,.0f}", shown(test.f), shown_p(test.p))
        for term, test in tests[:MOST_ROWS]
    ]
    df_heading = Html('<abbr title="degrees of freedom">df</abbr>')
    return Table([_TERM, *_numbers(df_heading, "F", "p")], rows)


def _noted(name: str, note: str | None) -> Html:
    return Html(escaped(name) + (f'<div class="soft">{escaped(note)}</div>' if note else ""))


def residual_tests(scan: Scan) -> Table:
    columns = [Column("Assumption"), Column("Test"), *_numbers("Statistic", "p")]
    rows = [
        (test.of.capitalize(), test.test, shown(test.statistic), shown_p(test.p), test.note or "")
        for test in scan.tests
    ]
    return Table([*columns, Column("", css="soft", optional=True)], rows)


def without_folders(places: list[Place]) -> list[Place]:
    """Shortens each place's path to the file's name, unless names repeat."""
    names = {place.source: place.source and PurePath(place.source).name for place in places}
    if len(set(names.values())) < len(names):
        return places
    return [replace(place, source=names[place.source]) for place in places]


@np.errstate(all="ignore")
def influential(scan: Scan) -> Table:
    """Lists place, actual and predicted in the target's own units, and the measures that apply."""
    top, inverse = scan.influential, inverse_of(scan.model.design.target)
    values = [inverse.quantile(top[k]) if inverse else top[k] for k in ("actual", "fitted")]
    columns = [Column("#", css="soft"), Column("Where", css="name")]
    columns += _numbers("Actual", "Predicted")
    if scan.has_influence:
        measures = ["studentized", "leverage", "cooks_distance"]
        columns += _numbers("Studentized residual", "Leverage", optional=True)
        columns += _numbers("Cook's distance")
    else:
        measures = ["scaled"]
        columns += _numbers(f"Residual, in {scan.unit}")
    places = [replace(place, from_zero=False) for place in scan.places]
    if len({place.source for place in places}) == 1:
        places = [replace(place, source=None) for place in places]
    rows = [
        (
            str(row + 1),
            str(place),
            *(shown(column[row]) for column in values),
            *(shown(top[name][row], 3) for name in measures),
        )
        for row, place in enumerate(places)
    ]
    return Table(columns, rows)
