"""The summary that a person reads, as text or as HTML."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lineal.errors import counted, listed, option, printable
from lineal.fitted.coefficient import Coefficient
from lineal.fitted.instruments import overidentification
from lineal.fitted.statistics import Fitted
from lineal.formatting import (
    Column,
    Remark,
    Row,
    Table,
    escaped,
    for_notebook,
    html_bullets,
    labelled_lines,
    notes_section,
    number,
    p_value,
)
from lineal.report import searched
from lineal.report.coefficients import MOST_RANKED, coefficient_rows, is_ranked, written
from lineal.report.setup import setup_lines

_MOST_FIRST_STAGES = 4


class Text(str):
    """Shows as it prints, where a notebook or a prompt would quote it onto one line."""

    def __repr__(self) -> str:
        return str(self)


def _share(value: float) -> str:
    """Writes an R², with enough decimals to tell a nearly perfect fit from a perfect one."""
    decimals = min(12, max(4, 1 - math.floor(math.log10(1 - value)))) if 0 < value < 1 else 4
    return "NaN" if math.isnan(value) else f"{value:.{decimals}f}"


def _coefficient_table(
    model: Fitted, rows: Sequence[Coefficient | Remark], level: float, name: Callable[[str], str]
) -> Table:
    headings = ["Estimate"]
    if model.covariance:
        headings += ["Std. error", "t", "p", f"{100 * level:g}% lower", "upper"]

    def cells(row: Coefficient | Remark) -> Row:
        if isinstance(row, Remark):
            return Remark(name(row.name), row.text)
        term = name(printable(row.term))
        if math.isnan(row.coef):
            return Remark(term, "aliased")
        coef, se, lower, upper = written(row, number)
        t = f"{row.t:.2f}" if abs(row.t) < 1e4 else number(row.t, 3)
        return [term, coef, se, t, p_value(row.p), lower, upper][: 1 + len(headings)]

    columns = [Column("Term"), *(Column(heading, "point") for heading in headings)]
    return Table(columns, list(map(cells, rows)))


def method_line(model: Fitted) -> str:
    """Says how the model was fitted, and on how many rows."""
    method, covariance = model.estimated.method, model.estimated.covariance
    method = f"Weighted {method}" if model.weighted else method[0].upper() + method[1:]
    line = f"{method}: {counted(model.rows_read, 'row')} read, {model.n:,} used"
    if covariance and covariance.kind != "classical":
        return f"{line}; {covariance.description}"
    return line


def fact_lines(model: Fitted) -> list[tuple[str, str]]:
    """Returns a label and a text for each line below the table."""
    if model.search:  # the fit's own measures would flatter a formula that was chosen to suit them
        size = (
            f"{counted(len(model.design.terms), 'term')}, {counted(len(model.coef), 'coefficient')}"
        )
        return [*setup_lines(model.design), ("Size", size), *model.search.score_lines()]
    return [*setup_lines(model.design), *_fit_lines(model), *_instrument_lines(model)]


def _instrument_lines(model: Fitted) -> Iterator[tuple[str, str]]:
    if not (tests := model.estimated.instruments):
        return
    each = (f"{number(test.f)} for {printable(term)}" for term, test in tests.first_stages.items())
    yield "First-stage F", listed(each, _MOST_FIRST_STAGES)
    if not (test := overidentification(model)).note:
        value = f"{number(test.statistic)} on {test.df:,}, p {p_value(test.p)}"
        yield "Over-identified", f"{test.name} {value}"


def _fit_lines(model: Fitted) -> Iterator[tuple[str, str]]:
    label = "R²" if model.centred else "R² (uncentred)"
    if model.estimated.shrunk:
        yield label, _share(model.r2)
        slopes = model.coef[model.design.intercept :]
        yield "Terms in use", f"{np.count_nonzero(slopes):,} of {len(slopes):,}"
        if path := model.estimated.path:
            yield "Held-out RMSE", number(math.sqrt(path.errors.min()))
        elif model.estimated.settings.get("penalty") == "pooling":
            error, held_out = model.estimated.typical_error
            if held_out:
                yield "Held-out RMSE", number(error)
        return
    within = f", within {_share(model.within_r2)}" if model.solution.absorbed else ""
    degrees = f"on {counted(max(model.df_resid, 0), 'degree')} of freedom"
    if model.quantile:
        yield "Pseudo-R¹", _share(model.pseudo_r1) + ("" if model.centred else " (uncentred)")
        yield "Pinball loss", f"{number(model.pinball)} at quantile {model.quantile:.15g}"
    else:
        yield label, f"{_share(model.r2)}, adjusted {_share(model.adj_r2)}{within}"
    if model.quantile in (None, 0.5):
        yield "Sigma", f"{number(model.sigma)} {degrees}"
    if model.history:
        yield "Loss", number(model.history[-1], 6)
    if not math.isnan(model.f_statistic):
        df = f"{model.df_model:,} and {model.df_tests:,}"
        yield "F", f"{number(model.f_statistic)} on {df}, p {p_value(model.f_p_value)}"
    if not math.isnan(model.loglik):
        yield "Log-likelihood", f"{model.loglik:,.2f}, AIC {model.aic:,.2f}, BIC {model.bic:,.2f}"


def _parts(
    model: Fitted, level: float = 0.95, all_levels: bool = False
) -> tuple[str, list[Table], list[str]]:
    """Returns the formula, the tables and the notes. A search's may be shortened."""
    ranked, notes = not all_levels and is_ranked(model), model.notes
    rows = coefficient_rows(model, number, level, all_levels, MOST_RANKED if ranked else None)
    if any(isinstance(row, Remark) for row in rows):
        order = "The terms that move the fit most come first. " if ranked else ""
        notes.append(f"{order}To list all, give the summary {option('all_levels', True)}.")
    if model.search and searched.is_long(model) and not all_levels:
        table = _coefficient_table(model, rows, level, searched.without_clips)
        tables = [table, searched.main_steps(model.search)]
        return searched.without_clips(model.formula), tables, [*notes, searched.SHORTENED]
    steps = [model.search.step_table()] if model.search else []
    return model.formula, [_coefficient_table(model, rows, level, str), *steps], notes


def as_text(model: Fitted, level: float, all_levels: bool, for_a_shell: bool = False) -> str:
    """Returns the summary for a terminal. `for_a_shell` ends a search's with a command."""
    formula, tables, notes = _parts(model, level, all_levels)
    lines = [searched.wrapped(formula) if model.search else printable(formula), method_line(model)]
    lines += ["", *(f"{table.text()}\n" for table in tables)]
    lines += [*labelled_lines(fact_lines(model)), *notes_section(notes)]
    if model.search:
        again = model.search.command if for_a_shell else model.search.call
        lines += ["", "To fit it again, or edit it", printable(again)]
    return Text("\n".join(lines))


def as_html(model: Fitted) -> str:
    """Returns the summary for a notebook."""
    formula, tables, notes = _parts(model)
    heading = f"<p><code>{escaped(formula)}</code><br>{escaped(method_line(model))}</p>"
    shown = "".join(table.html() for table in tables)
    facts = "<br>".join(f"<b>{label}</b> {escaped(text)}" for label, text in fact_lines(model))
    call = f"<p><code>{escaped(model.search.call)}</code></p>" if model.search else ""
    return for_notebook(f"{heading}{shown}<p>{facts}</p>{html_bullets(notes)}{call}")
