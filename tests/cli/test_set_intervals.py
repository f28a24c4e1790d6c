"""`lineal predict --level` on a set of fits gives each row the intervals of its group's own fit."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app

RNG = np.random.default_rng(4)
SIZES = [30, 12, 25, 9, 3]  # the last is fitted exactly
GROUP = RNG.permutation(np.repeat(np.arange(len(SIZES)), SIZES))
X, Z, W = RNG.uniform(1, 3, (3, len(GROUP)))
Z[GROUP == 1] = 2 * X[GROUP == 1]  # aliased in one group
Y = np.exp(0.3 * X - 0.2 * Z + RNG.normal(0, 0.2, len(GROUP)))
TABLE = pl.DataFrame({"g": GROUP, "x": X + 1e4, "z": Z, "w": W, "y": Y})
COLUMNS = ["prediction", "lower", "upper", "mean_lower", "mean_upper"]


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"se": "hc1"}, {"se": "hc3"}])
@pytest.mark.parametrize("formula", ["y ~ x + z", "log(y) ~ x + z", "sqrt(y) ~ 0 + x + offset(z)"])
def test_intervals_are_those_of_a_fit_on_the_group(formula, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_parquet("t.parquet")
    lineal.fit_each(TABLE, formula, by="g", **options).save("m.json")
    line = "predict m.json t.parquet --level 0.8 --keep g -o out.parquet"
    assert CliRunner().invoke(app, line.split()).exit_code == 0
    written = pl.read_parquet("out.parquet")
    for group in range(len(SIZES)):
        rows = TABLE.filter(g=group)
        wanted = lineal.fit(rows, formula, **options).intervals(rows, 0.8).select(COLUMNS)
        assert_allclose(written.filter(g=group).select(COLUMNS), wanted, rtol=1e-8)
    assert written.filter(pl.col("upper").is_null())["note"].null_count() == 0


def test_an_unseen_level_and_a_gap_beside_whole_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = TABLE.filter(pl.col("g").is_in([0, 2])).with_columns(k=pl.int_range(55) % 3)
    formula = "y ~ x + factor(k)"
    lineal.fit_each(table, formula, by="g", missing="impute").save("m.json")
    new = pl.DataFrame({"g": 2, "x": [10_002, 10_002, None], "k": [1, 7, 1]})
    new.write_parquet("t.parquet")
    line = "predict m.json t.parquet --level 0.8 -o out.parquet"
    assert CliRunner().invoke(app, line.split()).exit_code == 0
    written = pl.read_parquet("out.parquet").select(COLUMNS)
    wanted = lineal.load("m.json")[2].intervals(new, 0.8).select(COLUMNS)
    assert_allclose(written, wanted, rtol=1e-8, equal_nan=False)
    whole = lineal.fit(table.filter(g=2), formula).intervals(new[:1], 0.8).select(COLUMNS)
    assert_allclose(written[:1], whole, rtol=1e-8)
