"""The report's account of how well the model predicts rows that it has not seen."""

from typing import NamedTuple

from lineal.errors import printable
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.formatting import Column, Table
from lineal.notes import Unavailable
from lineal.report.tables import shown, shown_r2
from lineal.validation.result import CrossValidation


class HeldOut(NamedTuple):
    """The table of held-out scores, if there are any, and the notes on them."""

    table: Table | None
    has_forward: bool
    notes: list[str]


def held_out(model: Fitted, scores: CrossValidation | Unavailable | None) -> HeldOut | None:
    """Returns a column of scores for each kind of folds, or else says why there are none."""
    if scores is None:
        return None
    if isinstance(scores, Unavailable):
        return HeldOut(None, False, [printable(f"There are no held-out scores: {scores.reason}.")])
    forward = scores.forward
    runs = [scores, forward] if forward else [scores]
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if isinstance(forward, Unavailable):
        notes.append(f"There is no score forward in time: {forward.reason}.")
    rows = [
        ["Root mean square error", *(shown(run.target_rmse) for run in runs)],
        ["Mean absolute error", *(shown(run.target_mae) for run in runs)],
        ["R²", *(shown_r2(run.target_r2) for run in runs)],
    ]
    if inverse_of(model.design.target):
        target = printable(model.design.target.text)
        rows.append([f"Root mean square error of {target}", *(shown(run.rmse) for run in runs)])
        rows.append([f"R² of {target}", *(shown_r2(run.r2) for run in runs)])
    if model.quantile:  # squared error is no measure of it
        rows = [
            ["Pinball loss", *(shown(run.target_pinball or 0.0) for run in runs)],
            ["Rows below the prediction", *(f"{run.below:.1%}" for run in runs)],
        ]
    rows.append(["Rows scored", *(f"{run.n:,}" for run in runs)])
    columns = [Column("", css="name"), *(Column(printable(run.method), "right") for run in runs)]
    # The fit's own notes are on the page already.
    own = [printable(note) for note in notes if note not in model.notes]
    return HeldOut(Table(columns, rows), bool(forward), own)
