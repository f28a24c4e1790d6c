"""The record that a model keeps of the search for its formula."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from lineal.errors import counted, printable
from lineal.formatting import Column, Table, labelled_lines, number

if TYPE_CHECKING:
    import polars as pl

    from lineal.questions.scores import Score


class SearchStep(NamedTuple):
    """One change to the formula, in words."""

    change: str
    error: float  # after it, as the selection judged it on its own rows
    gain: float  # the share of the error before it that it took away; NaN before any term


@dataclass(frozen=True, repr=False)
class Search:
    """How `lineal.search` found a model's formula, as kept in `model.search`.

    Attributes:
        call: The Python call that reproduces the model, with the table as `data`.
        command: The same fit as a shell command, with the table as `DATA`.
        score: The errors on held-out rows, which had no part in any choice.
        held_out: Which rows were held out, in words.
        rows: The number of rows on which the formula was chosen.
        mean_rmse: The RMSE of the plain mean on the held-out rows.
        main_rmse: That of least squares on every column as it stands. It is NaN if that fit is too
            large, or cannot predict the rows.
    """

    call: str
    command: str
    changes: tuple[SearchStep, ...]
    score: "Score"
    held_out: str
    rows: int  # on which the formula was chosen
    mean_rmse: float
    main_rmse: float

    @property
    def steps(self) -> "pl.DataFrame":
        """A row for each `step`: the `change`, the `error` after it and the `gain` from it."""
        import polars as pl

        rows = [(place, *step) for place, step in enumerate(self.changes)]
        schema = {"step": int, "change": str, "error": float, "gain": float}
        return pl.DataFrame(rows, schema, orient="row")

    def step_table(self) -> Table:
        columns = [Column("Error", "point"), Column("Gain", "right"), Column("Step", css="name")]
        rows = [
            [number(error), "" if math.isnan(gain) else f"{gain:z.1%}", printable(change)]
            for change, error, gain in self.changes
        ]
        return Table(columns, rows)

    def score_lines(self) -> list[tuple[str, str]]:
        """Return a label and a text for each line on the held-out rows."""
        score, beside = self.score, f"{number(self.mean_rmse)} for the mean"
        if not math.isnan(self.main_rmse):
            beside = f"{number(self.main_rmse)} for main effects and {beside}"
        chosen = f"the formula was chosen on {self.rows:,} others"
        lines = [
            ("Held out", printable(f"{counted(score.n, 'row')}, {self.held_out}; {chosen}")),
            (
                "Held-out RMSE",
                printable(f"{number(score.rmse)} in {score.target}, against {beside}"),
            ),
            ("Held-out R²", f"{score.r2:.4f}"),
        ]
        if not math.isnan(score.coverage):
            inside = f"{score.coverage:.1%} inside their {score.level:.0%} prediction intervals"
            lines.append(("Coverage", inside))
        return lines

    def __repr__(self) -> str:
        facts = "\n".join(labelled_lines(self.score_lines()))
        return "\n\n".join([self.step_table().text(), facts, self.call])
