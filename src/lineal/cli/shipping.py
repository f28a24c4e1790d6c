"""The commands that put a model to work: `predict` and `export`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import lineal
from lineal.cli.output import showing_progress
from lineal.cli.parameters import (
    LEVEL,
    MODEL,
    OUTPUT,
    SCHEDULER,
    WEIGHTS,
    Command,
    option,
)
from lineal.cli.reading import connected, reads_data
from lineal.cli.writing import TABLE, check_name, write_table
from lineal.data.options import File
from lineal.errors import counted, warn

if TYPE_CHECKING:
    import polars as pl


@click.command(cls=Command)
@MODEL
@reads_data
@OUTPUT
@LEVEL
@option("--keep", "COLUMN", "Copy this column to the output. Repeatable.", multiple=True)
@option("--scale", ["target", "formula"], "For log(y), predict y or log(y).", default="target")
@WEIGHTS
@SCHEDULER
def predict(model: str, data: File, output: str, scheduler: str | None, **options: Any) -> None:
    """Predict each row of a table, with intervals, as CSV.

    Example: lineal predict model.json new.csv --keep id -o predictions.csv

    lower and upper bound a new observation; mean_lower and mean_upper bound its expected value.
    A row that cannot be predicted has empty cells, and a note that says why.
    """
    from lineal.prediction.predictor import withheld_limits

    check_name(output, TABLE, model, *data.paths)
    fitted, refused, doubtful = lineal.load(model), 0, 0
    usual = withheld_limits(fitted)  # every row has this note, which casts no doubt on it

    def tables(client: Any) -> Iterator["pl.DataFrame"]:
        nonlocal refused, doubtful
        for table in fitted.stream_intervals(data, client=client, **options):
            refused += int(table["prediction"].is_nan().sum())
            noted = table["note"].is_not_null() & table["note"].ne_missing(usual)
            doubtful += int((noted & table["prediction"].is_not_nan()).sum())
            yield table

    with showing_progress(printing=output == "-"), connected(scheduler) as client:
        write_table(tables(client), output)
    if refused:
        warn(f"{counted(refused, 'row')} could not be predicted; the note column says why.")
    if doubtful:
        warn(f"See the note column before you rely on {counted(doubtful, 'prediction')}.")


COMMANDS = [predict]
