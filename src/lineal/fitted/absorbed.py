"""The estimates of a model's absorbed effects, as a table."""

from typing import TYPE_CHECKING

import numpy as np

from lineal.data.batch import Kind, number_label
from lineal.design.design import Design
from lineal.design.effects import KeyValues
from lineal.errors import LinealError
from lineal.estimators.estimate import NO_EFFECTS

if TYPE_CHECKING:
    import polars as pl


def _labels(values: KeyValues, kind: Kind) -> "pl.Series":
    """Spells ids as `factor()` spells its levels."""
    import polars as pl

    if not isinstance(values, np.ndarray):
        return values
    if kind == "number" and not (values % 1).any():
        return pl.Series(values.astype(np.int64)).cast(pl.String)
    distinct, codes = np.unique(values, return_inverse=True)
    return pl.Series([number_label(value, kind) for value in distinct.tolist()]).gather(codes)


def absorbed_effects(design: Design) -> "pl.DataFrame":
    """Returns the table of `Model.absorbed_effects`."""
    import polars as pl

    if not design.effects:
        raise LinealError(f"There are no absorbed effects: {NO_EFFECTS.reason}.")
    tables = []
    for names, effect in zip(design.absorbed, design.effects.each, strict=True):
        columns = zip(effect.levels, names, strict=True)
        level, *others = (_labels(values, design.types[name].kind) for values, name in columns)
        for other in others:
            level = level + ":" + other
        column = pl.Series([":".join(names)]).new_from_index(0, len(level))
        tables.append(
            pl.DataFrame({"column": column, "level": level, "estimate": effect.estimates})
        )
    return pl.concat(tables)
