"""The summary that a person reads, as text or as HTML."""

import html
import math
from collections.abc import Iterator, Sequence

import numpy as np
from rich.cells import cell_len

from lineal.errors import counted, printable
from lineal.fitted.hypotheses import term_tests
from lineal.fitted.statistics import Fitted
from lineal.formatting import bullets, number, p_value
from lineal.report.listing import Folded, certain_digits, listing


class Text(str):
    """Shows as it prints, where a notebook or a prompt would quote it onto one line."""

    def __repr__(self) -> str:
        return str(self)


def _share(value: float) -> str:
    """Enough decimals to tell a nearly perfect fit from a perfect one."""
    decimals = min(12, max(4, 1 - math.floor(math.log10(1 - value)))) if 0 < value < 1 else 4
    return "NaN" if math.isnan(value) else f"{value:.{decimals}f}"


def term_rows(model: Fitted, level: float, all_levels: bool) -> list[list[str]]:
    """The heading, then a row for each term. A row of two cells is a remark across the table."""
    names, coef, se, t = model.terms, model.coef, model.se, model.t_values
    p, (lower, upper) = model.p_values, model.limits(level)
    rows = [["Term", "Estimate", "Std. error", "t", "p", f"{100 * level:g}% lower", "upper"]]
    for i in range(len(names)) if all_levels else listing(model, number):
        if isinstance(i, Folded):
            rows.append([i.name, f"{i.remark} (folded)"])
            continue
        digits = certain_digits(t[i])
        ratio = f"{t[i]:.2f}" if abs(t[i]) < 1e4 else number(t[i], 3)
        cells = [number(coef[i], digits), number(se[i], 3), ratio, p_value(p[i])]
        cells += [number(lower[i], digits), number(upper[i], digits)]
        rows.append([printable(names[i]), *(["aliased"] if math.isnan(coef[i]) else cells)])
    return rows if model.estimate.covariance else [row[:2] for row in rows]


def method_line(model: Fitted) -> str:
    method, covariance = model.estimate.method, model.estimate.covariance
    method = f"Weighted {method}" if model.weighted else method[0].upper() + method[1:]
    line = f"{method}: {counted(model.rows_read, 'row')} read, {model.n:,} used"
    if covariance and covariance.kind != "classical":
        return f"{line}; {covariance.description}"
    return line


def fit_lines(model: Fitted) -> Iterator[tuple[str, str]]:
    label = "R²" if model.design.intercept else "R² (uncentred)"
    if model.estimate.shrunk:
        yield label, _share(model.r2)
        slopes = model.coef[model.design.intercept :]
        yield "Terms in use", f"{np.count_nonzero(slopes):,} of {len(slopes):,}"
        if path := model.estimate.path:
            yield "Held-out RMSE", number(math.sqrt(path.errors.min()))
        return
    yield label, f"{_share(model.r2)}, adjusted {_share(model.adj_r2)}"
    yield (
        "Sigma",
        f"{number(model.sigma)} on {counted(max(model.df_resid, 0), 'degree')} of freedom",
    )
    if model.history:
        yield "Loss", number(model.history[-1], 6)
    if not math.isnan(model.f_statistic):
        df = f"{model.df_model:,} and {model.df_tests:,}"
        yield "F", f"{number(model.f_statistic)} on {df}, p {p_value(model.f_p_value)}"
    if not math.isnan(model.loglik):
        yield "Log-likelihood", f"{model.loglik:,.2f}, AIC {model.aic:,.2f}, BIC {model.bic:,.2f}"


def _is_remark(row: Sequence[str]) -> bool:
    return row[-1] == "aliased" or row[-1].endswith("(folded)")


def _on_the_point(cells: Sequence[str]) -> list[str]:
    split = [cell.partition(".") for cell in cells]
    tail = max((len(point + rest) for _, point, rest in split), default=0)
    return [whole + (point + rest).ljust(tail) for whole, point, rest in split]


def _number_columns(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """With their headings, without the remarks, and padded so that the points line up."""
    heading, full = rows[0], [row for row in rows[1:] if not _is_remark(row)]
    return [[heading[j], *_on_the_point([row[j] for row in full])] for j in range(1, len(heading))]


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    columns = _number_columns(rows)
    widths = [max(map(len, column)) for column in columns]
    numbers = ("  ".join(map(str.rjust, cells, widths)) for cells in zip(*columns, strict=True))
    first = max(cell_len(row[0]) for row in rows) + 2
    for index, row in enumerate(rows):
        rest = next(numbers) if not _is_remark(row) else row[1]
        yield (row[0] + " " * (first - cell_len(row[0])) + rest).rstrip()
        if not index:
            yield "-" * (first + len(rest))


def _notes(model: Fitted, rows: Sequence[Sequence[str]]) -> list[str]:
    hint = "To unfold the table, pass --all-levels, or call summary(all_levels=True)."
    return model.notes + [hint] * any(row[-1].endswith("(folded)") for row in rows)


def as_text(model: Fitted, level: float, all_levels: bool) -> str:
    rows = term_rows(model, level, all_levels)
    lines = [printable(model.formula), method_line(model), "", *aligned(rows), ""]
    lines += [f"{label:<16}{value}" for label, value in fit_lines(model)]
    if notes := _notes(model, rows):
        lines += ["", "Notes", *bullets(notes)]
    return Text("\n".join(lines))


def term_test_lines(model: Fitted) -> str:
    tests = term_tests(model).rows()
    rows = [[printable(term), f"{df:,}", number(f), p_value(p)] for term, df, f, p, _ in tests]
    notes = [f"- {printable(term)}: {note}." for term, *_, note in tests if note]
    return "\n".join([*aligned([["Term", "df", "F", "p"], *rows]), *[""] * bool(notes), *notes])


def as_html(model: Fitted) -> str:
    rows = term_rows(model, 0.95, False)
    numbers = zip(*_number_columns(rows), strict=True)
    left = 'style="text-align:left"'
    right = 'style="text-align:right;padding-left:1em;white-space:pre;font-family:monospace"'

    def line(row: Sequence[str], tag: str) -> str:
        cells = [(row[0], left)]
        if _is_remark(row):
            cells.append((row[1], f'colspan="{len(rows[0]) - 1}" {left}'))
        else:
            cells += [(cell, right) for cell in next(numbers)]
        return f"<tr>{''.join(f'<{tag} {how}>{html.escape(c)}</{tag}>' for c, how in cells)}</tr>"

    facts = "<br>".join(f"<b>{label}</b> {html.escape(value)}" for label, value in fit_lines(model))
    notes = "".join(f"<li>{html.escape(printable(note))}</li>" for note in _notes(model, rows))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>'
        f"<code>{html.escape(printable(model.formula))}</code><br>"
        f"{html.escape(method_line(model))}</p><table><thead>{line(rows[0], 'th')}</thead><tbody>"
        f"{''.join(line(row, 'td') for row in rows[1:])}</tbody></table><p>{facts}</p>"
        f"<ul>{notes}</ul></div>"
    )
