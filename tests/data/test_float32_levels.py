"""A number has one level, whether it was stored as float32, as float64 or as text."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

WIDE = pl.DataFrame({"dose": [0.1, 0.2, 0.7] * 2, "y": [1.0, 4, 8, 3, 6, 10]})
NARROW = WIDE.cast({"dose": pl.Float32})
MEANS = [2, 5, 9] * 2


def test_fitting_and_predicting(tmp_path):
    WIDE.write_csv(text := tmp_path / "t.csv")
    NARROW.write_parquet(stored := tmp_path / "t.parquet")
    for data in (NARROW, text, [stored, text]):
        model = lineal.fit(data, "y ~ factor(dose)")
        assert list(model.terms[1:]) == ["factor(dose)[0.2]", "factor(dose)[0.7]"]
        for rows in (NARROW, NARROW.to_pandas(), text):
            assert_allclose(model.predict(rows), MEANS)


def test_exported_code():
    sql = lineal.fit(NARROW, "y ~ factor(dose)").to_sql("sqlite")
    with closing(sqlite3.connect(":memory:")) as connection:
        for dose in (0.2, float(np.float32(0.2))):
            found = connection.execute(f"select {sql} from (select ? as dose)", [dose]).fetchone()
            assert_allclose(found, [5])


def test_a_saved_level_that_has_the_digits_of_float32(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("lineal.data.batch.as_written", lambda values: values)
        model = lineal.fit(NARROW, "y ~ factor(dose)")
    model.save(path := tmp_path / "m.json")
    assert '"0.20000000298023224"' in path.read_text()
    assert_allclose(lineal.load(path).predict(NARROW), MEANS)
    assert_allclose(lineal.load(path).predict({"dose": NARROW["dose"][1]}), 5)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [("dose > 0.2", 2), ("dose >= 0.7", 2), ("dose == 0.1", 2), ("-dose < -0.1", 4)],
)
def test_conditions(condition, rows):
    for data in (WIDE, NARROW, NARROW.to_pandas()):
        assert lineal.fit(data, "y ~ 1", where=condition).n == rows


def test_a_float64_just_above_a_bound_is_above_it():
    data = WIDE.with_columns(pl.col("dose") + 1e-12)
    assert lineal.fit(data, "y ~ 1", where="dose > 0.2").n == 4


@pytest.mark.parametrize("value", [-9.9, 2102.92, 20000.2, 50000.1, 262144.1])
def test_a_decimal_finds_its_float32_wherever_it_is_named(value, tmp_path):
    x = np.repeat([value - 1, value, value + 1], 3).astype(np.float32)
    data = pl.DataFrame({"x": x, "y": np.arange(9.0)})
    conditions = f"x > {value}", f"x >= {value}", f"x > '{value}'", f"x == {value}"
    assert [lineal.fit(data, "y ~ 1", where=each).n for each in conditions] == [3, 6, 3, 3]
    data.write_parquet(path := tmp_path / "d.parquet")
    assert lineal.fit(lineal.File(path, na=[str(value)]), "y ~ x").n == 6
    models = lineal.fit_each(data, "y ~ 1", by="x")
    assert_allclose([models[value].coef, models[x[3]].coef, models.predict({"x": [value]})], 4)
    wide = data.with_columns(pl.col("x").cast(pl.String).cast(pl.Float64))
    for training, new in ((data, wide), (wide, data)):
        assert_allclose(lineal.fit(training, "y ~ 1 | x").predict(new[3:4]), 4)


def test_eighths_in_float64_are_meant():
    data = {"x": [600000.0, 600000.125, 600001.0], "y": [1, 2, 4]}
    assert lineal.fit(data, "y ~ 1", where="x > 600000.1").n == 2
