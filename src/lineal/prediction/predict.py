"""Predictions and intervals for whole data sets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.errors import check_choice, warn
from lineal.fitted.scales import Scale
from lineal.inference.distributions import check_level
from lineal.linalg.arrays import Floats
from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor, warn_of

if TYPE_CHECKING:
    import polars as pl


def predictions(predictor: Predictor, data: Any, scale: Scale, client: Any = None) -> Floats:
    check_choice("scale", scale, ("target", "formula"))
    run = partial(predictor.predict, own_units=scale == "target")
    found = list(map_new_rows(predictor.model.design, data, run, Request(client=client)))
    warn_of([shortfall for _, shortfall in found])
    parts = [values for values, _ in found]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])


def with_kept(table: "pl.DataFrame", rows: NewRows) -> "pl.DataFrame":
    """Puts the columns that were asked to be kept before a table's own."""
    for index, (name, column) in enumerate(rows.batch.kept.items()):
        while name in table:
            name = f"input_{name}"
        table.insert_column(index, column.alias(name))
    return table


def interval_tables(
    predictor: Predictor,
    data: Any,
    level: float,
    scale: Scale = "target",
    weights: Any = None,
    keep: str | Sequence[str] = (),
    client: Any = None,
) -> Iterator["pl.DataFrame"]:
    model = predictor.model
    check_level(level)
    check_choice("scale", scale, ("target", "formula"))
    if (rule := model.estimated.intervals) and (shortcoming := rule.shortcoming(level)):
        warn(shortcoming)
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))

    def run(rows: NewRows) -> "pl.DataFrame":
        return with_kept(predictor.intervals(rows, level, scale == "target"), rows)

    request = Request(
        model.weighted, weights, kept, client=client, spread=model.estimated.spread_types
    )
    return map_new_rows(model.design, data, run, request)
