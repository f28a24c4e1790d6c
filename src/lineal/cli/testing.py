"""The command `test`: the ANOVA table, restrictions, or a nested model."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli.many_fits import load_one
from lineal.cli.output import for_json
from lineal.cli.parameters import AS_JSON, MODEL, Command, option
from lineal.errors import LinealError, counted, printable

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model


class _Test(Command):
    on_surplus = 'Put the restrictions in one pair of quotes, with commas between, as in "a, b".'


@click.command(cls=_Test)
@MODEL
@click.argument("restrictions", required=False, help="Such as 'area = 2 * age, town[Ely] = 0'.")
@option("--against", "MODEL", "A nested model to compare with.")
@option("--type kind", ["1", "2", "3"], "The type of the tests of whole terms; 2 unless given.")
@AS_JSON
def test(
    model: str, restrictions: str | None, against: str | None, kind: str | None, as_json: bool
) -> None:
    """Test each whole term, or restrictions, or a nested model."""
    if restrictions is not None and against is not None:
        raise LinealError("Give restrictions or --against, and not both.")
    if restrictions is None and against is None:
        _print_anova(load_one(model), int(kind or 2), as_json)
        return
    if kind is not None:
        raise LinealError(
            "--type is for the tests of whole terms, without restrictions or --against."
        )
    fitted = load_one(model)
    if against is None:
        found = fitted.test(restrictions)
    else:
        found = lineal.compare(fitted, load_one(against))
    members = for_json(found._asdict() | {"p": found.p})
    print(json.dumps(members) if as_json else printable(repr(found)))


def _print_anova(model: "Model", kind: Any, as_json: bool) -> None:
    from lineal.fitted.anova import why_no_sums

    table, norm = model.term_tests(kind), model.solution.residual_norm
    left = math.nan if why_no_sums(model) else norm * norm
    if as_json:
        residuals = {"df": model.df_resid, "sum_sq": left}
        members = {"type": kind, "df_resid": model.df_tests, "residuals": residuals}
        print(json.dumps(for_json(table.to_dict(as_series=False) | members)))
    else:
        print(_anova_text(model, table, left))


def _anova_text(model: "Model", table: "pl.DataFrame", left: float) -> str:
    from lineal.formatting import Column, Table, bullets, number, p_value

    rows = [
        [printable(term), f"{df:,}", number(sum_sq), number(f), p_value(p)]
        for term, df, sum_sq, f, p, _ in table.iter_rows()
    ]
    rows.append(["Residuals", f"{max(model.df_resid, 0):,}", number(left), "", ""])
    columns = [Column("Term"), *(Column(name, "point") for name in ("df", "Sum sq", "F", "p"))]
    if math.isnan(left):
        del columns[2]
        rows = [row[:2] + row[3:] for row in rows]
    terms: dict[str, list[str]] = {}
    for term, *_, note in table.iter_rows():
        if note:
            terms.setdefault(note, []).append(term)
    notes = [
        f"{note}." if len(names) == len(table) else f"{', '.join(names)}: {note}."
        for note, names in terms.items()
    ]
    if model.df_tests != model.df_resid:
        notes.append(f"The denominator of F has {counted(model.df_tests, 'degree')} of freedom.")
    text = Table(columns, rows).text()
    return "\n".join([text, "", *bullets(notes)]) if notes else text
