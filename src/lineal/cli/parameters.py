"""How commands declare their parameters, and those that several share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from lineal.errors import LinealError

_GROUPS = ("Options", "The model", "Cross-validation", "Penalties", "SGD", "Reading the file")


class _Option(click.Option):
    def __init__(self, names: list[str], group: str = "Options", **settings: Any) -> None:
        super().__init__(names, show_default=True, **settings)
        self.group = group


def option(names: str, kind: Any, text: str, **settings: Any) -> Callable[[Any], Any]:
    """`kind` is a type, a list of choices, or the word that stands for a text value in the help."""
    if kind is bool:
        settings["is_flag"] = True
    elif isinstance(kind, str):
        settings["metavar"] = kind
    else:
        settings["type"] = click.Choice(kind, False) if isinstance(kind, list) else kind
    return click.option(*names.split(), cls=_Option, help=text, **settings)


class Command(click.Command):
    """Lists its options in groups, and refuses repeated options and surplus arguments."""

    allow_extra_args = True
    on_surplus = (
        'Put quotes around a formula or a glob, as in "y ~ a + b" or "*.csv", and repeat an option '
        "for each of its values."
    )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for each in given:
            if isinstance(each, _Option) and not each.multiple and given.count(each) > 1:
                names = " / ".join([*each.opts, *each.secondary_opts])
                ctx.fail(f"Option {names} is given {given.count(each)} times. Give it once.")
        try:
            surplus = super().parse_args(ctx, args)
        except click.MissingParameter as error:
            # Click fills the arguments after a list first, though the list comes first in the line.
            arguments = [each for each in self.params if isinstance(each, click.Argument)]
            is_list = error.param in arguments[:-1] and error.param and error.param.nargs < 0
            if is_list and isinstance(values.get(str(arguments[-1].name)), str):
                error.param = arguments[-1]
            raise
        if surplus:
            ctx.fail(f"Too many arguments: {' '.join(surplus)!r}. {self.on_surplus}")
        return surplus

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in _GROUPS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                groups[getattr(parameter, "group", "Options")].append(row)
        for title in filter(groups.get, groups):
            with formatter.section(title):
                formatter.write_dl(groups[title])


def was_given(name: str) -> bool:
    """Whether the command line has this option, even at its default."""
    source = click.get_current_context().get_parameter_source(name)
    return source is not click.ParameterSource.DEFAULT


def refuse_given(names: list[str], reason: str) -> None:
    """Refuses any of these options that was given, since it would do nothing."""
    for name in names:
        if was_given(name):
            raise LinealError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


def _checked_level(context: click.Context, parameter: click.Parameter, level: float) -> float:
    from lineal.inference.distributions import check_level

    check_level(level)
    return level


MODEL = click.argument("model", help="A file that `lineal fit -o` wrote.")
MODELS = click.argument("models", nargs=-1, required=True, help="Files that `lineal fit -o` wrote.")
LEVEL = option(
    "--level", float, "The intervals' confidence.", default=0.95, callback=_checked_level
)
AS_JSON = option("--json as_json", bool, "Print one JSON object instead.")
ALL_LEVELS = option("--all-levels", bool, "Give every level its own line.")
SCHEDULER = option("--scheduler", "ADDRESS", "A Dask scheduler, whose workers read the files.")
OUTPUT = option("-o --output", "FILE", "A .csv, .csv.gz or .parquet; - prints.", default="-")
WEIGHTS = option("--weights", "COLUMN", "A weighted model's weights, if they have a new name.")
KEEP = option("--keep", "COLUMN", "Copy this column to the output. Repeatable.", multiple=True)
REPORT = option("--report", "FILE", "Also write an HTML report here.")

# Those of the commands that fit.
model_option = partial(option, group="The model")
FIT_WEIGHTS = model_option("--weights", "COLUMN", "The column of precision weights.")
WHERE = model_option(
    "--where", "CONDITION", "Use only the rows that meet this, such as 'year > 1990'."
)
PANEL = model_option("--panel", "COLUMN", "Names each row's series.")
AS_IS = model_option("--as-is", bool, "Look for no totals, and no codes for missing values.")
