"""The results of scoring, and how they are shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from lineal.errors import counted, printable
from lineal.formatting import Column, Table, bullets, escaped, for_notebook, html_bullets, number

MEASURES = ("n", "rmse", "mae", "r2", "bias", "coverage")
_OF_QUANTILES = ("quantile", "pinball", "below")
_NO_BIAS = 5e-5  # of the RMSE: below the last of its digits that is shown


@dataclass(frozen=True, repr=False)
class Score:
    """A model's prediction errors in the target's units, as `model.score` returns them.

    Attributes:
        n: The number of rows scored.
        rmse: The root mean squared error.
        mae: The mean absolute error.
        r2: R², measured about the mean of these rows.
        bias: The mean prediction minus the mean target.
        coverage: The share of the rows inside their prediction intervals.
        level: The level of those intervals.
        target: The name of the target.
        notes: Sentences that count the rows left out, and explain any NaN.
        quantile: The quantile that was fitted. This and the next two are None for other models.
        pinball: The mean pinball loss.
        below: The share of the rows that lie below their predictions.
    """

    n: int
    rmse: float
    mae: float
    r2: float
    bias: float
    coverage: float
    level: float
    target: str
    notes: tuple[str, ...]
    quantile: float | None = None
    pinball: float | None = None
    below: float | None = None

    def table(self) -> pl.DataFrame:
        """Return the measures as one row: n, rmse, mae, r2, bias, coverage, and a quantile's."""
        names = (*MEASURES, *_OF_QUANTILES) if self.quantile else MEASURES
        return pl.DataFrame({name: [getattr(self, name)] for name in names})

    def __repr__(self) -> str:
        return repr(Scores({"": self}))

    def _repr_html_(self) -> str:
        return Scores({"": self})._repr_html_()


class Scores(Mapping[str, Score]):
    """A mapping from each model's name to its `Score`, as `lineal.scores` returns it."""

    def __init__(self, scores: Mapping[str, Score]) -> None:
        self._scores = dict(scores)

    def __getitem__(self, name: str) -> Score:
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def table(self) -> pl.DataFrame:
        """Return a row for each model: model, n, rmse, mae, r2, bias, coverage."""
        measures = pl.concat((score.table() for score in self.values()), how="diagonal")
        return measures.insert_column(0, pl.Series("model", list(self)))

    @property
    def notes(self) -> list[str]:
        """The models' notes. One that does not hold for all begins with its models' names."""
        shared = shared_notes({name: score.notes for name, score in self.items()})
        return [f"{', '.join(names)}: {text}" if names else text for text, names in shared.items()]

    def _shown(self) -> tuple[str, Table]:
        first = next(iter(self.values()))
        headings = "RMSE", "MAE", "R²", "Bias", f"Inside {100 * first.level:.10g}% interval"
        columns = [Column("Model"), *(Column(heading, "point") for heading in headings)]
        rows = [[printable(name), *_cells(score)] for name, score in self.items()]
        if any(score.quantile for score in self.values()):
            columns += [Column(heading, "point") for heading in ("Quantile", "Pinball", "Below")]
            for row, score in zip(rows, self.values(), strict=True):
                row += _quantile_cells(score)
        start = 0 if any(self) else 1
        same = "the same " if len(self) > 1 else ""
        title = f"Errors in {printable(first.target)}, on {same}{counted(first.n, 'row')}"
        return title, Table(columns[start:], [row[start:] for row in rows])

    def without_notes(self) -> str:
        """Return the text that `print` shows above the notes."""
        title, table = self._shown()
        return f"{title}\n\n{table.text()}"

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.without_notes(), "\n".join(bullets(self.notes))]))

    def _repr_html_(self) -> str:
        title, table = self._shown()
        return for_notebook(f"<p>{escaped(title)}</p>{table.html()}{html_bullets(self.notes)}")


def shared_notes(notes: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Returns each distinct note with the models that have it, or with none if all do."""
    found: dict[str, list[str]] = {}
    for name, texts in notes.items():
        for text in texts:
            found.setdefault(text, []).append(name)
    return {text: names if len(names) < len(notes) else [] for text, names in found.items()}


def _quantile_cells(score: Score) -> list[str]:
    if score.pinball is None:
        return [""] * len(_OF_QUANTILES)
    return [f"{score.quantile:.15g}", number(score.pinball), f"{score.below:.1%}"]


def _cells(score: Score) -> list[str]:
    r2 = f"{score.r2:.4f}" if score.r2 > -1 else number(score.r2)
    coverage = f"{score.coverage:.1%}" if score.coverage >= 0 else "NaN"
    bias = "0" if abs(score.bias) < _NO_BIAS * score.rmse else number(score.bias)
    return [number(score.rmse), number(score.mae), r2, bias, coverage]
