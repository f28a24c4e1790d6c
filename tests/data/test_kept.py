"""Columns that are copied to the predictions keep their types."""

import datetime as dt
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import lineal

WANT = pl.DataFrame(
    {
        "x": [1, 2, 3, 4],
        "id": [2**62 + 1, None, 3, 4],
        "day": [dt.datetime(2024, 1, day) for day in (1, 2, 3, 4)],
        "flag": [True, None, False, True],
        "zip": ["007", None, "1", "2"],
        "kind": ["a", "b", "a", "c"],
    }
)
PANDAS = WANT.to_pandas().assign(
    id=pd.array(WANT["id"].to_list(), "Int64"),
    flag=lambda d: d.flag.astype("boolean"),
    kind=lambda d: d.kind.astype("category"),
)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANDAS.to_parquet("d.parquet")
    return lineal.fit({"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}, "y ~ x")


SOURCES = {
    "pandas": PANDAS,
    "polars": WANT.cast({"kind": pl.Categorical}),
    "lazy": WANT.lazy(),
    "arrow": pa.table(PANDAS),
    "dict": WANT.to_dict(as_series=False),
    "parquet": "d.parquet",
    "dask": dd.from_pandas(PANDAS, npartitions=2),
}


@pytest.mark.parametrize("data", SOURCES.values(), ids=SOURCES)
def test_types(model, data):
    assert_frame_equal(model.intervals(data, keep=WANT.columns)[WANT.columns], WANT)


def test_a_long_frame_stays_in_order(model):
    d = pd.DataFrame({"x": np.ones(200_000), "id": pd.array(range(200_000), "Int32")})
    assert (model.intervals(d, keep="id")["id"].to_numpy() == np.arange(200_000)).all()


def test_objects(model):
    d = pd.DataFrame({"x": [1, 2], "day": [dt.date(2024, 1, 1), None], "mixed": [1, "b"]})
    found = model.intervals(d, keep=["day", "mixed"])
    assert found["day", "mixed"].rows() == [(dt.date(2024, 1, 1), "1"), (None, "b")]


def test_text_files_stay_as_written(model, tmp_path):
    (tmp_path / "d.csv").write_text("x,id\n1.50,007\n")
    assert model.intervals("d.csv", keep=["x", "id"]).row(0)[:2] == ("1.50", "007")
    both = model.intervals(["d.csv", "d.parquet"], keep="id")["id"]
    assert both.to_list() == ["007", str(2**62 + 1), None, "3", "4"]


def test_the_command(model, tmp_path):
    def predict(*options):
        command = [sys.executable, "-m", "lineal", "predict", "m.json", "d.parquet", *options]
        return subprocess.run(command, capture_output=True, text=True)

    model.save("m.json")
    data = WANT.with_columns(span=dt.timedelta(hours=2), tags=pl.lit([1]), on=dt.date(2024, 1, 2))
    data.write_parquet("d.parquet")
    predict(*(f"--keep={name}" for name in data.columns), "-o", "o.parquet")
    assert_frame_equal(pl.read_parquet("o.parquet")[data.columns], data)
    first = predict("--keep=id", "--keep=on", "--keep=span").stdout.splitlines()[1]
    assert first.startswith(f"{2**62 + 1},2024-01-02,PT2H,")
    assert "'tags' holds lists" in predict("--keep=tags").stderr
