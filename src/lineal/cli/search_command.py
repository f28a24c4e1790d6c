"""`lineal search`."""

from functools import partial
from typing import Any

import click

import lineal
from lineal.cli.output import print_model, quietly, showing_progress
from lineal.cli.parameters import ALL_LEVELS, AS_JSON, SCHEDULER, Command, option
from lineal.cli.reading import connected, reads_data, rereading
from lineal.cli.writing import check_name
from lineal.data.options import File
from lineal.errors import LinealError

_model = partial(option, group="The model")


@click.command(cls=Command)
@reads_data
@click.argument("target", help="A column, or a left side such as 'log(price)'.")
@option("-o --output", "FILE", "Save the model as JSON.")
@option("--report", "FILE", "Also write an HTML report here.")
@ALL_LEVELS
@AS_JSON
@option("--seconds", float, "Stop adding terms after about this long.")
@option("--seed", int, "Fixes the sample and the rows that are held out.", default=0)
@SCHEDULER
@_model("--exclude", "COLUMN", "Leave it out. Repeatable.", multiple=True)
@_model("--trust", "COLUMN", "It is no identifier and no leak. Repeatable.", multiple=True)
@_model("--time", "COLUMN", "Score on its latest times.")
@_model("--groups", "COLUMN", "Score on whole groups of it. It is no predictor.")
@_model("--weights", "COLUMN", "The column of precision weights.")
@_model("--where", "CONDITION", "Use only the rows that meet this, such as 'year > 1990'.")
@_model("--as-is", bool, "Look for no totals, and no codes for missing values.")
def search(data: File, target: str, output: str | None, report: str | None, **flags: Any) -> None:
    """Find a formula for a target, fit it, and print its summary.

    Example: lineal search houses.csv price -o model.json

    It tries logs, curves, categories, parts of dates and pairs of columns, and scores the result
    on rows that had no part in any choice.
    """
    if output == "-":
        raise LinealError("-o needs the name of a file. For JSON on standard output, pass --json.")
    check_name(output, (".json",), *data.paths)
    check_name(report, (".html",), *data.paths, *filter(None, [output]))
    all_levels, as_json, scheduler = map(flags.pop, ("all_levels", "as_json", "scheduler"))
    with rereading(data, bool(report)) as read, showing_progress():
        with quietly(), connected(scheduler) as client:
            model = lineal.search(read(), target, client=client, **flags)
        if output:
            model.save(output)
        if report:
            model.report(read(), report)
    print_model(model, 0.95, all_levels, as_json, None)
