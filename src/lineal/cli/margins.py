"""The commands `means`, `contrasts` and `effects`."""

from typing import TYPE_CHECKING, Any

import click

from lineal.cli.output import showing_progress
from lineal.cli.parameters import LEVEL, option
from lineal.cli.questions import Answer, question

if TYPE_CHECKING:
    from lineal.data.options import File
    from lineal.model import Model

_LEVELS_OF = click.argument("column", nargs=-1, required=True, help="A category, or several.")
_BY = option("--by", "COLUMN", "Answer for each of its levels. Repeatable.", multiple=True)
_SCALE = option(
    "--scale", ["target", "formula"], "The target's own units, or as written.", default="target"
)


@question
@_LEVELS_OF
@_BY
@LEVEL
@_SCALE
def means(model: "Model", data: "File", **options: Any) -> Answer:
    """Estimate the adjusted mean at each level of a column."""
    with showing_progress():
        return Answer(model.means(data, **options))


@question
@_LEVELS_OF
@_BY
@option("--adjust", ["tukey", "holm", "none"], "How to allow for many pairs.", default="tukey")
@LEVEL
@_SCALE
def contrasts(model: "Model", data: "File", **options: Any) -> Answer:
    """Compare the adjusted means of a column's levels, in pairs."""
    with showing_progress():
        return Answer(model.contrasts(data, **options))


@question
@click.argument("column", nargs=-1, help="Some predictors; without any, all of them.")
@_BY
@LEVEL
@_SCALE
def effects(model: "Model", data: "File", column: tuple[str, ...], **options: Any) -> Answer:
    """Estimate how each predictor moves the prediction, on average."""
    with showing_progress():
        return Answer(model.effects(data, column or None, **options))


COMMANDS: list[click.Command] = [means, contrasts, effects]
