"""Calendar functions and comparisons read the clock; all else reads the instant."""

import datetime as dt
import sqlite3
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lineal

ROWS = 300
RANDOM = np.random.default_rng(0)
MINUTES = np.sort(RANDOM.choice(3 * 365 * 24 * 2, ROWS, replace=False)) * 30
INSTANTS = pd.Timestamp("2019-01-01", tz="UTC") + pd.to_timedelta(MINUTES, "m")
Y = RANDOM.normal(size=ROWS)
ZONES = {
    "named": ZoneInfo("America/New_York"),
    "fixed": dt.timezone(dt.timedelta(hours=-3, minutes=-30)),
}


def frame(zone):
    return pd.DataFrame({"t": INSTANTS.tz_convert(zone), "y": Y})


def arrow(data):
    return pa.Table.from_pandas(data).replace_schema_metadata()


def as_csv(data, folder, layout=None):
    data.to_csv(folder / "data.csv", index=False, date_format=layout)
    return folder / "data.csv"


def as_parquet(data, folder):
    pq.write_table(arrow(data), folder / "data.parquet")
    return folder / "data.parquet"


def as_partitioned(data, folder):
    (folder / "part=1").mkdir(exist_ok=True)
    as_parquet(data, folder / "part=1")
    return folder


def as_json(data, folder):
    data.astype({"t": str}).to_json(
        folder / "data.jsonl", orient="records", lines=True, double_precision=15
    )
    return folder / "data.jsonl"


def as_dict(data, folder=None):
    return {"t": [t.to_pydatetime() for t in data.t], "y": data.y.tolist()}


def as_cursor(data, folder):
    base = sqlite3.connect(":memory:")
    base.row_factory = lambda cursor, row: (dt.datetime.fromisoformat(row[0]), row[1])
    base.execute("create table d (t, y)")
    base.executemany("insert into d values (?, ?)", zip(map(str, data.t), data.y, strict=True))
    return base.execute("select * from d")


def as_dask(data, folder):
    return pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3)


SOURCES = {
    "pandas": lambda data, _: data,
    "pandas objects": lambda data, _: data.astype({"t": object}),
    "pandas on arrow": lambda data, _: arrow(data).to_pandas(types_mapper=pd.ArrowDtype),
    "dict": as_dict,
    "dict with an index": lambda data, _: {"t": pd.DatetimeIndex(data.t), "y": data.y.to_numpy()},
    "dict of arrow": lambda data, _: {name: pa.array(data[name]) for name in data},
    "arrow": lambda data, _: arrow(data),
    "arrow stream": lambda data, _: arrow(data).to_reader(100),
    "polars": lambda data, _: pl.from_pandas(data),
    "polars lazy": lambda data, _: pl.from_pandas(data).lazy(),
    "csv": as_csv,
    "csv with month names": lambda data, at: as_csv(data, at, "%b %d, %Y %I:%M %p %z"),
    "parquet": as_parquet,
    "partitioned": as_partitioned,
    "json": as_json,
    "cursor": as_cursor,
    "dask": as_dask,
}


@pytest.mark.parametrize(
    ("source", "zone"),
    [(s, z) for s in SOURCES for z in ZONES if z == "named" or "polars" not in s],
)
def test_each_source_gives_the_clock_and_the_instant(source, zone, tmp_path):
    data = frame(ZONES[zone])
    t, clock = data.t.dt, data.t.dt.tz_localize(None)
    edge, instant = clock[100] + pd.Timedelta("1min"), data.t[200].isoformat()
    formula = (
        f'y ~ hour(t) + weekday(t) + month(t) + year(t) + I(t >= "{edge}") + I("{instant}" < t)'
        f' + I(t %in% c("{clock[5]}", "{data.t[9].isoformat()}")) + t'
    )
    row = np.arange(ROWS)
    parts = t.hour, t.day_of_week + 1, t.month, t.year
    columns = *parts, row > 100, row > 200, np.isin(row, (5, 9))
    design = np.column_stack([np.ones(ROWS), *columns, MINUTES / 1440])
    coef = np.linalg.lstsq(design, Y)[0]
    model = lineal.fit(SOURCES[source](data, tmp_path), formula)
    np.testing.assert_allclose(model.coef[1:], coef[1:], rtol=1e-6)
    predicted = model.predict(SOURCES[source](data, tmp_path))
    np.testing.assert_allclose(predicted, design @ coef, atol=1e-7)


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_new_rows_go_by_their_own_clock(tmp_path):
    data = frame(ZONES["named"])
    lineal.fit(data.assign(y=data.t.dt.hour), "y ~ hour(t)").save(tmp_path / "model.json")
    model = lineal.load(tmp_path / "model.json")
    late = dt.datetime(2020, 1, 31, 23, 30, tzinfo=ZONES["named"])
    for time, hour in [
        (late, 23),
        (pd.Timestamp(late), 23),
        (late.isoformat(), 23),
        (late.replace(tzinfo=None), 23),
        (late.astimezone(dt.UTC), 4),
        (late.astimezone(ZoneInfo("Asia/Tokyo")), 13),
    ]:
        np.testing.assert_allclose(model.predict({"t": time}), [hour])
    np.testing.assert_allclose(model.predict({"t": [None, late]}), [np.nan, 23])


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_where_batches_and_imputation():
    data = frame(ZONES["named"])
    hours = data.t.dt.hour
    assert lineal.fit(data, "y ~ 1", where="hour(t) < 3").n == (hours < 3).sum()
    total = lineal.Accumulator("y ~ hour(t)")
    total.add(data[:100])
    total.add(as_dict(data[100:]))
    np.testing.assert_allclose(total.fit().coef, np.polyfit(hours, Y, 1)[::-1])
    gappy = data.assign(t=data.t.where(data.index > 0))
    imputed = lineal.fit(gappy, "y ~ hour(t)", missing="impute")
    np.testing.assert_allclose(imputed.coef[1], np.polyfit(hours[1:], Y[1:], 1)[0])


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_the_hour_that_repeats_is_no_repeated_time():
    t = pd.date_range("2020-10-31 20:00", periods=12, freq="h", tz="America/New_York")
    data = pd.DataFrame({"t": t, "y": Y[:12]})
    model = lineal.fit(data, "y ~ hour(t) + lag(hour(t))", time="t")
    design = np.column_stack([np.ones(11), t.hour[1:], t.hour[:-1]])
    np.testing.assert_allclose(model.coef, np.linalg.lstsq(design, Y[1:12])[0])
    with pytest.raises(lineal.LinealError, match=r"as in lag\(hour\(t\)\)"):
        lineal.fit(data, "y ~ hour(lag(t))", time="t")
