"""What `Model.check` returns."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from lineal.diagnostics.findings import SIGNIFICANT, findings
from lineal.diagnostics.scan import Scan, scan
from lineal.diagnostics.vif import factor_of
from lineal.errors import counted, option
from lineal.fitted.statistics import Fitted
from lineal.formatting import Column, Table, bullets, notes_section, number, p_value
from lineal.notes import Unavailable

_SCHEMA = {
    "test": pl.String,
    "of": pl.String,
    "statistic": pl.Float64,
    "df": pl.Int64,
    "p": pl.Float64,
    "note": pl.String,
}
_COLUMNS = (
    Column("Test"),
    Column("Of"),
    Column("Statistic", "right", least_width=12),
    Column("p", "right", least_width=7),
    Column(""),
)


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """Whether a model's assumptions hold, as `model.check` returns it. Print it for a summary.

    Attributes:
        findings: The faults that are significant and large enough to matter, each with its remedy.
        tests: A row for each test, with `test`, `of`, `statistic`, `df`, `p` and `note`.
        notes: Which checks were left out, or hold only roughly.
        rows: The number of rows that were checked.
    """

    tests: pl.DataFrame
    findings: list[str]
    notes: list[str]
    rows: int

    def __repr__(self) -> str:
        count = counted(len(self.findings), "finding") if self.findings else "no findings"
        lines = [f"Checked {counted(self.rows, 'row')}: {count}.", *bullets(self.findings)]
        rows = [
            (test, of, number(statistic), p_value(p), note or "")
            for test, of, statistic, _, p, note in self.tests.iter_rows()
        ]
        lines += ["", Table(_COLUMNS, rows).text(ruled=False)]
        return "\n".join([*lines, *notes_section(self.notes)])


def caveats(found: Scan) -> list[str]:
    """Returns a sentence on each check that was left out, or holds only roughly."""
    notes = [found.mismatch] if found.mismatch else []
    if found.mismatch and found.unmet:
        notes.append(
            f"Left out {counted(found.unmet, 'row')} outside the model's condition. To include "
            f"them, use {option('all_rows', True)}."
        )
    estimate = found.model.estimated
    if isinstance(lacking := estimate.leverage, Unavailable):
        what = "Influence" if factor_of(found.model) else "Influence and collinearity"
        notes.append(f"{what} went unchecked: {lacking.reason}.")
    elif not (why := estimate.projection):
        notes.append(f"Influence went unchecked, as Cook's distance fails: {why.reason}.")
    if math.isnan((test := found.tests.breusch_pagan).p):
        notes.append(f"The spread went unchecked: {test.note}.")
    if estimate.spread and found.over_spread is None:
        notes.append("The spread went unchecked: the data lacks what the model's intervals follow.")
    if estimate.spread and test.p < SIGNIFICANT:
        note = "The spread is uneven. The prediction intervals follow it"
        if found.model.covariance and found.model.se_type == "classical":
            note += f", but the coefficients' errors allow for it only with {option('se', 'hc3')}"
        notes.append(note + ".")
    if found.model.quantile:
        notes.append(
            "A quantile fit assumes neither an even spread nor normal noise, so the tests of those "
            "only describe the residuals."
        )
    if estimate.instruments:
        notes.append(
            "Curves along the endogenous terms and the prediction went unchecked: the residuals "
            "are related to those even if the model is right."
        )
    if found.model.design.absorbed:
        notes.append(
            "The tests allow only roughly for what the effects take from the residuals, and curves "
            "were sought only along the predictors."
        )
    if found.rows < 30:
        notes.append("With so few rows, only a gross fault would show.")
    return notes


def check(
    model: Fitted, data: Any, y: Any = None, weights: Any = None, all_rows: bool = False
) -> Checks:
    """Reads the data once, and returns the tests and the findings."""
    found = scan(model, data, y, weights, named=3, all_rows=all_rows)
    sentences = [f"{finding.problem} {finding.remedy}" for finding in findings(found, data)]
    tests = pl.DataFrame([tuple(test) for test in found.tests], _SCHEMA, orient="row")
    return Checks(tests, sentences, caveats(found), found.rows)
