"""explain and score on a million rows, against predict and the making of their output."""

import functools
import tempfile

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, case


@functools.cache
def folder():
    return tempfile.TemporaryDirectory()


def fitted(source):
    """A model, its data, and any target that the data lacks."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 10))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    if source == "array":
        return lineal.fit(X[:9999], y[:9999]), X, y
    frame = pl.DataFrame(X, list("abcdefhijk")).with_columns(y=y, g=rng.integers(0, 8, len(X)))
    model = lineal.fit(frame[:9999], "y ~ a * C(g) + b + c + d + e + f + h + i + j + k")
    if source == "frame":
        return model, frame
    frame.write_parquet(path := f"{folder().name}/rows.parquet", compression="uncompressed")
    return model, path


def explain(source):
    model, data, *_ = fitted(source)
    shape = model.explain(data).shape
    floor = "predict and an output", lambda: (model.predict(data), np.ones(shape))
    return Race(lambda: model.explain(data), {}, {}, floor=floor)


def score(source):
    model, data, *y = fitted(source)
    floor = "predict", lambda: model.predict(data)
    return Race(lambda: model.score(data, *y), {}, {}, floor=floor)


for source in ("array", "frame", "Parquet"):
    for race in (explain, score):
        case(f"explaining: {race.__name__}, 1M x 10, {source}")(functools.partial(race, source))
