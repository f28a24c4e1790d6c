"""`lineal search`."""

from typing import Any

import click

import lineal
from lineal.cli.output import print_model, quietly, showing_progress
from lineal.cli.parameters import (
    ALL_LEVELS,
    AS_IS,
    AS_JSON,
    FIT_WEIGHTS,
    REPORT,
    SCHEDULER,
    WHERE,
    Command,
    option,
)
from lineal.cli.parameters import model_option as _model
from lineal.cli.reading import connected, reads_data, rereading
from lineal.cli.writing import check_model_names
from lineal.data.options import File


@click.command(cls=Command)
@reads_data
@click.argument("target", help="A column, or a left side such as 'log(price)'.")
@option("-o --output", "FILE", "Save the model as JSON.")
@REPORT
@ALL_LEVELS
@AS_JSON
@option("--seconds", float, "Stop adding terms after about this long.")
@option("--seed", int, "Fixes the sample and the rows that are held out.", default=0)
@SCHEDULER
@_model("--exclude", "COLUMN", "Leave it out. Repeatable.", multiple=True)
@_model("--trust", "COLUMN", "It is no identifier and no leak. Repeatable.", multiple=True)
@_model("--time", "COLUMN", "Score on its latest times.")
@_model("--groups", "COLUMN", "Score on whole groups of it. It is no predictor.")
@FIT_WEIGHTS
@WHERE
@AS_IS
def search(data: File, target: str, output: str | None, report: str | None, **flags: Any) -> None:
    """Find a formula for a target, fit it, and print its summary.

    Example: lineal search houses.csv price -o model.json

    It tries logs, curves, categories, parts of dates and pairs of columns, and scores the result
    on rows that had no part in any choice.
    """
    check_model_names(output, report, *data.paths)
    all_levels, as_json, scheduler = map(flags.pop, ("all_levels", "as_json", "scheduler"))
    with rereading(data, bool(report)) as read, showing_progress():
        with quietly(), connected(scheduler) as client:
            model = lineal.search(read(), target, client=client, **flags)
        if output:
            model.save(output)
        if report:
            model.report(read(), report)
    print_model(model, 0.95, all_levels, as_json, None)
