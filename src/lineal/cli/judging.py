"""The commands `explain`, `importance` and `score`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lineal.cli.output import showing_progress
from lineal.cli.parameters import KEEP, LEVEL, SCHEDULER, WEIGHTS, option
from lineal.cli.questions import Answer, question
from lineal.cli.reading import connected
from lineal.data.options import File
from lineal.errors import printable

if TYPE_CHECKING:
    import polars as pl

    from lineal.model import Model

ALL_ROWS = option("--all-rows", bool, "Also use the rows that do not meet a model's --where.")


@question
@KEEP
@SCHEDULER
def explain(
    model: "Model", data: File, keep: tuple[str, ...], scheduler: str | None
) -> Iterator["pl.DataFrame"]:
    """Split each row's fit into a baseline and each term's part, as CSV.

    Example: lineal explain model.json new.csv --keep id -o parts.csv

    They sum to the fit on the formula's scale. A row that cannot be predicted has empty cells.
    """
    from lineal.prediction.predictor import Predictor
    from lineal.questions.explanation import explanations

    with connected(scheduler) as client:
        yield from explanations(Predictor(model), data, keep, client)


@question
def importance(model: "Model", data: File) -> Answer:
    """Rank the columns by how much each moves the fit over a table."""
    remark = f"Each is a standard deviation of the fit of {printable(model.design.target.text)}."
    with showing_progress():
        return Answer(model.importance(data), remark)


@question
@LEVEL
@WEIGHTS
@ALL_ROWS
def score(models: dict[str, "Model"], data: File, **options: Any) -> Answer:
    """Measure the errors of one model, or several, on the same labelled rows.

    Example: lineal score a.json b.json new.csv
    """
    from lineal.formatting import bullets
    from lineal.questions.scoring import scores_and_warnings

    with showing_progress():
        scores, _ = scores_and_warnings(models, data, **options)
    first = next(iter(scores.values()))
    members = {"target": first.target, "level": first.level, "notes": scores.notes}
    return Answer(scores.table(), "\n".join(bullets(scores.notes)), members, scores.without_notes())


COMMANDS: list[click.Command] = [explain, importance, score]
