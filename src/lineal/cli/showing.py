"""The command `show`: one model's summary, or several models side by side."""

import json
from pathlib import PurePath

import click

import lineal
from lineal.cli.many_fits import load_one, print_models
from lineal.cli.output import for_json, print_model
from lineal.cli.parameters import (
    ALL_LEVELS,
    AS_JSON,
    LEVEL,
    MODELS,
    Command,
    option,
    refuse_given,
    was_given,
)
from lineal.errors import LinealError, quoted

_FORMATS = {"text": "__str__", "markdown": "to_markdown", "latex": "to_latex", "html": "to_html"}
_OF_A_TABLE = {"form", "names", "keep", "stars", "stars_at", "digits"}


@click.command(cls=Command)
@MODELS
@LEVEL
@ALL_LEVELS
@AS_JSON
@option("--format form", list(_FORMATS), "How to write the table.", default="text")
@option("--names", "NAME", "A heading for each model: repeat it, or use commas.", multiple=True)
@option("--keep", "TERM", "A term to show in the table; repeat it for more.", multiple=True)
@option("--stars", bool, "Mark p below 0.05, 0.01 and 0.001.")
@option("--stars-at", "LIST", "Mark p below these instead, as in 0.1,0.05,0.01.")
@option("--digits", int, "The significant digits of the table's estimates.", default=3)
@click.pass_context
def show(
    context: click.Context,
    models: tuple[str, ...],
    level: float,
    all_levels: bool,
    as_json: bool,
    form: str,
    names: tuple[str, ...],
    keep: tuple[str, ...],
    stars: bool,
    stars_at: str | None,
    digits: int,
) -> None:
    """Print a saved model's summary, or a table of several side by side."""
    given = set(filter(was_given, context.params))
    if len(models) == 1 and not given & _OF_A_TABLE:
        if isinstance(found := lineal.load(models[0]), lineal.Model):
            print_model(found, level, all_levels, as_json, None)
        else:
            refuse_given(["level", "all_levels"], "is for one model's summary, not for many fits")
            print_models(found, as_json)
        return
    if given & {"level", "all_levels"}:
        raise LinealError(
            "--level and --all-levels are for one model's summary. A table of models has no "
            "limits, and shows every level."
        )
    if as_json and "form" in given:
        raise LinealError("Give --json or --format, and not both.")
    marks = stars if stars_at is None else _thresholds(stars_at)
    fits = [load_one(path) for path in models] if models[1:] else lineal.load(models[0])
    table = lineal.side_by_side(fits, _headings(models, names, fits), keep or None, marks, digits)
    print(json.dumps(for_json(table.to_dict())) if as_json else getattr(table, _FORMATS[form])())


def _headings(paths: tuple[str, ...], names: tuple[str, ...], fits: object) -> list[str] | None:
    if len(names) == 1 and not isinstance(fits, lineal.Model):
        return [name.strip() for name in names[0].split(",")]
    if not isinstance(fits, list | lineal.Model):  # a set, whose fits have their keys
        return list(names) or None
    stems = [PurePath(path).stem for path in paths]
    return list(names or (stems if len(set(stems)) == len(stems) else paths))


def _thresholds(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise LinealError(f"--stars-at is {quoted(text)}; give numbers, as in 0.1,0.05.") from None
