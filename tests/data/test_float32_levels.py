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
