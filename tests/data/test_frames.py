"""Every kind of table in memory gives the same model."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lineal

FORMULA = "y ~ x + g + day + flag"
RANDOM = np.random.default_rng(0)
DAYS = RANDOM.integers(19_000, 19_400, 30)
COLUMNS = {
    "x": RANDOM.integers(1, 90, 30).tolist(),
    "g": ["b", "a", "c"] * 10,
    "day": [dt.date(1970, 1, 1) + dt.timedelta(int(day)) for day in DAYS],
    "flag": (RANDOM.random(30) < 0.5).tolist(),
    "y": RANDOM.normal(size=30).tolist(),
}
G = np.array(COLUMNS["g"])
DESIGN = np.column_stack([np.ones(30), COLUMNS["x"], G == "b", G == "c", DAYS, COLUMNS["flag"]])


def with_pandas(**dtypes):
    def build(columns):
        frame = pd.DataFrame(columns, index=np.arange(len(columns["y"]))[::-1], dtype=object)
        return frame.astype(dtypes)

    return build


def zoned(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(day=pd.to_datetime(frame["day"], utc=True).dt.tz_convert("Asia/Tokyo"))


def as_text(columns):
    text = {name: [v if v is None else str(v) for v in values] for name, values in columns.items()}
    return {**text, "x": [v and v + ".0" for v in text["x"]]}


def in_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 1), table.slice(1)])


BUILDERS = {
    "dict": dict,
    "dict of arrays": lambda c: {name: np.array(values) for name, values in c.items()},
    "dict of decimals": lambda c: {**c, "x": [v and Decimal(v) for v in c["x"]]},
    "dict of numpy scalars": lambda c: {**c, "x": [v and np.int16(v) for v in c["x"]]},
    "dict with pd.NA": lambda c: {k: [pd.NA if v is None else v for v in c[k]] for k in c},
    "dict with nan": lambda c: {k: [np.nan if v is None else v for v in c[k]] for k in c},
    "dict of text": as_text,
    "pandas": pd.DataFrame,
    "pandas objects": with_pandas(),
    "pandas text": lambda c: pd.DataFrame(as_text(c), dtype="str"),
    "pandas nullable": with_pandas(x="Int64", g="string", flag="boolean", y="Float64"),
    "pandas categorical": with_pandas(g="category", day="datetime64[ns]", x="float32"),
    "pandas zoned": zoned,
    "pandas on arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars text": lambda c: pl.DataFrame(as_text(c)),
    "polars lazy": pl.LazyFrame,
    "polars lazy text": lambda c: pl.LazyFrame(as_text(c)),
    "polars enum": lambda c: pl.DataFrame(c).cast({"g": pl.Enum(["a", "b", "unused", "c"])}),
    "polars categorical": lambda c: pl.DataFrame(c).cast(
        {"g": pl.Categorical, "day": pl.Datetime("ms"), "x": pl.Decimal(9, 2)}
    ),
    "arrow": in_chunks,
    "arrow batch": pa.record_batch,
    "arrow dictionary": lambda c: pa.table(
        {**c, "g": pl.Series(c["g"], dtype=pl.Enum(["a", "b", "c"])).to_arrow()}
    ),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_same_model_and_predictions(name):
    build, coef = BUILDERS[name], np.linalg.lstsq(DESIGN, COLUMNS["y"])[0]
    model = lineal.fit(build(COLUMNS), FORMULA)
    assert list(model.terms) == ["Intercept", "x", "g[b]", "g[c]", "day", "flag[True]"]
    np.testing.assert_allclose(model.coef, coef, rtol=1e-8)
    np.testing.assert_allclose(model.predict(pl.DataFrame(COLUMNS)), DESIGN @ coef, rtol=1e-7)
    one = build({name: values[:1] for name, values in COLUMNS.items()})
    np.testing.assert_allclose(model.predict(one), DESIGN[:1] @ coef, rtol=1e-7)


@pytest.mark.parametrize("name", BUILDERS)
def test_a_gap_in_each_column(name):
    gappy = {key: [*c[:i], None, *c[i + 1 :]] for i, (key, c) in enumerate(COLUMNS.items())}
    data = BUILDERS[name](gappy)
    model, coef = lineal.fit(data, FORMULA), np.linalg.lstsq(DESIGN[5:], COLUMNS["y"][5:])[0]
    assert model.n == 25
    np.testing.assert_allclose(model.coef, coef, rtol=1e-8)
    np.testing.assert_allclose(model.predict(data), [np.nan] * 4 + [*DESIGN[4:] @ coef], rtol=1e-7)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.Categorical(["a", "b", "a", "b"], ["b", "a"])),
        pd.Categorical(["a", "b", "a", "b"], ["b", "a"]),
        pl.Series(["a", "b", "a", "b"], dtype=pl.Enum(["b", "a"])),
        pa.DictionaryArray.from_arrays([1, 0, 1, 0], ["b", "a"]),
    ],
    ids=["pandas", "bare pandas", "polars", "arrow"],
)
def test_a_categorical_chooses_its_baseline(column):
    model = lineal.fit({"g": column, "y": [1, 5, 3, 7]}, "y ~ g")
    assert list(model.terms) == ["Intercept", "g[a]"]
    np.testing.assert_allclose(model.coef, [6, -4])


def test_categories_that_are_floats_match_plain_numbers():
    frame = pd.DataFrame({"g": pd.Categorical([1.0, 2.0, 1.0, 2.0]), "y": [1, 5, 3, 7]})
    np.testing.assert_allclose(lineal.fit(frame, "y ~ g").predict({"g": [2, 1]}), [6, 2])


@pytest.mark.parametrize("build", [dict, pd.DataFrame])
def test_a_question_mark_makes_no_dummies(build):
    model = lineal.fit(build({"x": [1, "2", "?", 4, 5.5], "y": [3, 5, 0, 9, 12]}), "y ~ x")
    np.testing.assert_allclose(model.coef, [1, 2])


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_long_identifiers_stay_apart(build):
    data = build({"g": [2**60, 2**60 + 1] * 2, "y": [1, 5, 3, 7]})
    model = lineal.fit(data, "y ~ factor(g)")
    np.testing.assert_allclose(model.coef, [2, 4])


def test_columns_not_in_use_may_hold_anything():
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [3, 5, 9], "other": [[1], {}, None]})
    np.testing.assert_allclose(lineal.fit(frame, "y ~ x").coef, [1, 2])
