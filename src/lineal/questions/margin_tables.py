"""What means, contrasts and effects share: the back-transformation, and their table."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from lineal.errors import check_choice
from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.inference.distributions import check_level
from lineal.linalg.arrays import Floats, Mask
from lineal.prediction.predictor import Predictor

Notes = Sequence[str | None]  # for each row of a table

NUMBERS = ("estimate", "se", "t", "p", "lower", "upper")
GIVEN_EFFECTS = "its error takes the fitted level, with the absorbed effects, as known"
_PERCENTS = {"percent": "estimate", "percent_lower": "lower", "percent_upper": "upper"}
_PIECE_CELLS = 1 << 21


def checked_inverse(predictor: Predictor, level: float, scale: str) -> Inverse | None:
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
    step = max(1, _PIECE_CELLS // (width or 1))
    return (slice(start, start + step) for start in range(0, rows or 1, step))


def withdrawn(table: pl.DataFrame, reasons: Notes, names: Sequence[str] = NUMBERS) -> pl.DataFrame:
    """Makes these columns NaN in each row that has a reason, which becomes its note."""
    lost = np.array([reason is not None for reason in reasons], bool)
    numbers = {name: np.where(lost, np.nan, table[name].to_numpy()) for name in names}
    return changed(table, numbers, [a or b for a, b in zip(reasons, table["note"], strict=True)])


def changed(
    table: pl.DataFrame, numbers: dict[str, Floats], notes: Notes | None = None
) -> pl.DataFrame:
    """Sets some columns, without an expression: a forked process lacks the threads to run one."""
    kept = {name: table[name] for name in table.columns if name != "note"}
    note = table["note"] if notes is None else pl.Series(notes, dtype=pl.String)
    return pl.DataFrame({**kept, **numbers, "note": note})


def refusals(table: pl.DataFrame) -> Notes:
    """Returns why each row has no estimate, and None where it has one."""
    pairs = zip(np.isnan(table["estimate"].to_numpy()), table["note"], strict=True)
    return [note if lost else None for lost, note in pairs]


def noted(table: pl.DataFrame, notes: Notes | str | None, beside: str) -> pl.DataFrame:
    """Adds one note, or one for each row, where the column `beside` has a value."""
    if not notes:
        return table
    more = [notes] * len(table) if isinstance(notes, str) else notes
    rows = zip(table["note"], more, np.isnan(table[beside].to_numpy()), strict=True)
    return changed(table, {}, [joined([old, None if lost else new]) for old, new, lost in rows])


def joined(notes: Iterable[str | None]) -> str | None:
    """Returns some clauses as one note, or None if there are none."""
    return "; ".join(filter(None, notes)) or None


def has_percent(inverse: Inverse | None) -> bool:
    """Whether a difference on the formula's scale is a ratio of the target. One of log1p is not."""
    return inverse is not None and inverse.function not in ("sqrt", "log1p")


@np.errstate(over="ignore")
def with_percent(
    table: pl.DataFrame, logs: pl.DataFrame, inverse: Inverse | None, slopes: Mask | bool = False
) -> pl.DataFrame:
    """Adds the differences in `logs` as percent.

    A slope is a rate, and is not compounded: a whole unit may lie far beyond the data.
    """
    if inverse is None or not has_percent(inverse):
        return table
    percents = {}
    for new, old in _PERCENTS.items():
        change = LOG_OF_BASE[inverse.function] * logs[old].to_numpy()
        percents[new] = 100 * np.where(slopes, change, np.expm1(change))
    return changed(table, percents)


def labelled(table: pl.DataFrame, labels: Sequence[tuple[str, Sequence[str]]]) -> pl.DataFrame:
    """Puts label columns first. One whose name is taken gets input_ before it."""
    for index, (name, values) in enumerate(labels):
        while name in table:
            name = f"input_{name}"
        table.insert_column(index, pl.Series(name, values, pl.String))
    return table
