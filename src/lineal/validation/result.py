"""The result of a cross-validation, and how it is shown."""

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.errors import counted
from lineal.formatting import Column, Table, bullets, for_notebook, html_bullets, number
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl

_HEADINGS = ("RMSE", "Mean absolute error", "R²")


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """The errors on held-out rows, as `lineal.cross_validate` returns them.

    They are pooled over all the folds, and weighted as in the fit.

    Attributes:
        n: The number of rows scored.
        rmse: The root mean squared error, on the formula's scale.
        mae: The mean absolute error, on the formula's scale.
        r2: R² on the formula's scale. With an offset, it is of the target less the offset.
        target_rmse: The RMSE in the target's units, which differ for a target such as `log(price)`.
        target_mae: The mean absolute error in the target's units.
        target_r2: R² of the whole target, in its units.
        method: How the folds were made, in words.
        notes: Sentences on what limits the scores.
        forward: If a date is a predictor and the folds ignore it, the score forward in that date.
            If that cannot be computed, this is false and has a `reason`. Without a date it is None.
        quantile: The quantile that was fitted. This and the next three are None for other fits.
        pinball: The mean pinball loss, on the formula's scale.
        target_pinball: The same loss in the target's units.
        below: The share of the rows that lie below their predictions.
    """

    n: int
    rmse: float
    mae: float
    r2: float
    target_rmse: float
    target_mae: float
    target_r2: float
    method: str
    by_fold: tuple[dict[str, Any], ...]
    notes: tuple[str, ...]
    forward: "CrossValidation | Unavailable | None" = None
    quantile: float | None = None
    pinball: float | None = None
    target_pinball: float | None = None
    below: float | None = None

    def table(self) -> "pl.DataFrame":
        """Return the same numbers for each fold. Leave-one-out has a single row.

        Forward folds also have their `first` and `last` time, and their `training_rows`.
        """
        import polars as pl

        table = pl.DataFrame(self.by_fold, infer_schema_length=None)
        if table.schema.get("first") != pl.String:
            return table
        ends = np.array(table["first", "last"].rows(), "datetime64")
        if ends.dtype != "datetime64[D]":
            ends = ends.astype("datetime64[us]")
        return table.with_columns(first=pl.Series(ends[:, 0]), last=pl.Series(ends[:, 1]))

    @property
    def _title(self) -> str:
        return f"{self.method} on {counted(self.n, 'row')}"

    def _scores(self, name: str = "Held out") -> list[tuple[str, str, str, str]]:
        scores = [(name, self.rmse, self.mae, self.r2)]
        if self.target_rmse != self.rmse or abs(self.target_r2 - self.r2) > 0:
            scores.append(("Target's units", self.target_rmse, self.target_mae, self.target_r2))
        return [(row, number(rmse), number(mae), f"{r2:.4f}") for row, rmse, mae, r2 in scores]

    def _of_quantile(self) -> str:
        assert self.pinball is not None and self.target_pinball is not None
        loss = number(self.pinball)
        if self.target_pinball != self.pinball:
            loss += f" ({number(self.target_pinball)} in the target's units)"
        return f"pinball loss {loss}, with {self.below:.1%} of the rows below the prediction"

    def _lines(self, name: str) -> list[str]:
        lines = [self._title]
        if self.quantile:
            lines.append(f"{name:<16}quantile {self.quantile:.15g}: {self._of_quantile()}")
            if self.by_fold[1:]:
                losses = [fold["pinball"] for fold in self.by_fold]
                lines.append(f"{'By fold':<16}from {number(min(losses))} to {number(max(losses))}")
            return lines
        for row, rmse, mae, r2 in self._scores(name):
            lines.append(f"{row:<16}RMSE {rmse}, mean absolute error {mae}, R² {r2}")
        if self.by_fold[1:]:
            each = [fold["rmse"] for fold in self.by_fold]
            lines.append(f"{'By fold':<16}RMSE from {number(min(each))} to {number(max(each))}")
        return lines

    def _forward_notes(self) -> list[str]:
        if isinstance(self.forward, Unavailable):
            return [f"There is no forward score: {self.forward.reason}."]
        notes = self.forward.notes if self.forward else ()
        return [note for note in notes if note not in self.notes]

    def __repr__(self) -> str:
        lines = self._lines("Held out")
        if self.forward:
            lines += ["", *self.forward._lines("Forward")]
        return "\n".join([*lines, *bullets(self._forward_notes())])

    def _tables(self, name: str) -> str:
        if self.quantile:
            title, *lines = map(html.escape, self._lines(name))
            return f"<p><b>{title}</b></p><pre>{'<br>'.join(lines)}</pre>"
        numbers = [Column(heading, "point") for heading in _HEADINGS]
        pooled = Table([Column(""), *numbers], self._scores(name)).html()
        start = f"<p><b>{html.escape(self._title)}</b></p>{pooled}"
        if not self.by_fold[1:]:
            return start
        ends = [end for end in ("first", "last") if end in self.by_fold[0]]
        columns = [Column(key.title(), "right") for key in ("fold", *ends, "rows")]
        rows = [
            [
                *(str(fold[key]) for key in ("fold", *ends)),
                *(f"{fold['n']:,}", number(fold["rmse"]), number(fold["mae"]), f"{fold['r2']:.4f}"),
            ]
            for fold in self.by_fold
        ]
        by_fold = Table([*columns, *numbers], rows).html()
        return f"{start}<details><summary>By fold</summary>{by_fold}</details>"

    def _repr_html_(self) -> str:
        parts = [self._tables("Held out")]
        if self.forward:
            parts.append(self.forward._tables("Forward"))
        return for_notebook("".join(parts) + html_bullets([*self.notes, *self._forward_notes()]))
