"""The record of a search, as it is saved. Null is NaN."""

import math

from msgspec import Struct

from lineal.export.document import Count, Number
from lineal.fitted.search import Search, SearchStep


class SavedScore(Struct):
    n: Count
    rmse: Number | None
    mae: Number | None
    r2: Number | None
    bias: Number | None
    coverage: Number | None
    level: Number
    target: str
    notes: tuple[str, ...]


class SavedSearch(Struct):
    call: str
    command: str
    steps: list[tuple[str, Number | None, Number | None]]
    score: SavedScore
    held_out: str
    rows: Count
    mean_rmse: Number | None
    main_rmse: Number | None


def _saved(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _number(saved: float | None) -> float:
    return math.nan if saved is None else saved


def saved_search(search: Search) -> SavedSearch:
    s = search.score
    rmse, mae, r2, bias, coverage = map(_saved, (s.rmse, s.mae, s.r2, s.bias, s.coverage))
    return SavedSearch(
        search.call,
        search.command,
        [(change, _saved(error), _saved(gain)) for change, error, gain in search.changes],
        SavedScore(int(s.n), rmse, mae, r2, bias, coverage, s.level, s.target, s.notes),
        search.held_out,
        search.rows,
        _saved(search.mean_rmse),
        _saved(search.main_rmse),
    )


def search_from(saved: SavedSearch) -> Search:
    from lineal.questions.scores import Score  # which loads Polars

    s = saved.score
    rmse, mae, r2, bias, coverage = map(_number, (s.rmse, s.mae, s.r2, s.bias, s.coverage))
    return Search(
        saved.call,
        saved.command,
        tuple(SearchStep(text, _number(error), _number(gain)) for text, error, gain in saved.steps),
        Score(s.n, rmse, mae, r2, bias, coverage, s.level, s.target, s.notes),
        saved.held_out,
        saved.rows,
        _number(saved.mean_rmse),
        _number(saved.main_rmse),
    )
