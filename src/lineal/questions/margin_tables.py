"""What means, contrasts and effects share: the way back to the target's units, and their table."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from lineal.errors import check_choice
from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.inference.distributions import check_level
from lineal.linalg.arrays import Floats
from lineal.prediction.predictor import Predictor

NUMBERS = ("estimate", "se", "t", "p", "lower", "upper")
GIVEN_EFFECTS = "its error takes the fitted level, with the absorbed effects, as known"
_PERCENTS = {"percent": "estimate", "percent_lower": "lower", "percent_upper": "upper"}
_PIECE_CELLS = 1 << 21


def way_back(predictor: Predictor, level: float, scale: str) -> Inverse | None:
    """Checks the options, and returns the transform to undo, if any."""
    check_level(level)
    check_choice("scale", scale, ("target", "formula"))
    return predictor.inverse if scale == "target" else None


def rate(inverse: Inverse, fit: Floats, correction: float) -> Floats:
    """Returns the derivative of `inverse.mean` in the fit."""
    if not inverse.is_logarithm:
        return np.asarray(2 * fit.clip(0))
    base = LOG_OF_BASE[inverse.function]
    return np.asarray(base * np.exp(base * (fit + correction)))


def pieces(rows: int, width: int) -> Iterator[slice]:
    """Yields runs of a table's rows whose gradients fit in a few megabytes."""
    step = max(1, _PIECE_CELLS // width)
    return (slice(start, start + step) for start in range(0, rows or 1, step))


def withdrawn(
    table: pl.DataFrame, reasons: pl.Series, names: Sequence[str] = NUMBERS
) -> pl.DataFrame:
    """Makes these columns NaN in each row that has a reason, which becomes its note."""
    return table.with_columns(
        *(pl.when(reasons.is_null()).then(name).otherwise(np.nan).alias(name) for name in names),
        note=reasons.fill_null(table["note"]),
    )


def refusals(table: pl.DataFrame) -> pl.Series:
    """Returns why each row has no estimate, and null where it has one."""
    return table.select(pl.when(pl.col("estimate").is_nan()).then("note")).to_series()


def noted(table: pl.DataFrame, notes: Sequence[str | None] | str, beside: str) -> pl.DataFrame:
    """Adds to the note of each row that has a value in the column `beside`."""
    more = pl.lit(notes) if isinstance(notes, str) else pl.Series(notes, dtype=pl.String)
    both = pl.concat_str(
        "note", pl.when(pl.col(beside).is_not_nan()).then(more), separator="; ", ignore_nulls=True
    )
    return table.with_columns(note=both.replace("", None))


@np.errstate(over="ignore")
def with_percent(table: pl.DataFrame, logs: pl.DataFrame, inverse: Inverse | None) -> pl.DataFrame:
    """Adds the differences in `logs` as percent. Those of log1p are no ratio of the target."""
    if inverse is None or inverse.function in ("sqrt", "log1p"):
        return table
    base = LOG_OF_BASE[inverse.function]
    percents = {new: 100 * np.expm1(base * logs[old].to_numpy()) for new, old in _PERCENTS.items()}
    return table.with_columns(**percents).select(*NUMBERS, *percents, "note")


def labelled(table: pl.DataFrame, labels: Sequence[tuple[str, Sequence[str]]]) -> pl.DataFrame:
    """Puts label columns first. One whose name is taken gets input_ before it."""
    for index, (name, values) in enumerate(labels):
        while name in table:
            name = f"input_{name}"
        table.insert_column(index, pl.Series(name, values, pl.String))
    return table
