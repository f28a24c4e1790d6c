"""`Model.explain`: what each term adds to each row's fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predict import with_kept
from lineal.prediction.predictor import Predictor, Shortfall, warn_of
from lineal.questions.focal import names
from lineal.questions.term_parts import TermParts


def explain(predictor: Predictor, data: Any, keep: str | Sequence[str] = ()) -> pl.DataFrame:
    """Returns a row for each input row: the baseline, and then each term's part."""
    return pl.concat(explanations(predictor, data, names(keep)))


def explanations(
    predictor: Predictor, data: Any, keep: Sequence[str] = (), client: Any = None
) -> Iterator[pl.DataFrame]:
    """Yields `explain` in consecutive pieces, after any columns of `data` to `keep`."""
    split = TermParts(predictor.model)

    def run(rows: NewRows) -> tuple[pl.DataFrame, Shortfall]:
        shortfall, parts = predictor.predict(rows, False)[1], split(rows)
        if rows.refused is not None:
            parts[:, np.flatnonzero(rows.refused)] = np.nan
        return with_kept(pl.DataFrame(list(map(pl.Series, split.names, parts))), rows), shortfall

    request, shortfalls = Request(keep=list(dict.fromkeys(keep)), client=client), []
    for table, shortfall in map_new_rows(predictor.model.design, data, run, request):
        shortfalls.append(shortfall)
        yield table
    if not shortfalls:
        yield pl.DataFrame(schema=dict.fromkeys(split.names, pl.Float64))
    warn_of(shortfalls)
