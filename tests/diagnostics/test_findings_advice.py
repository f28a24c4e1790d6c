"""Checks of rows outside a fit's condition, and advice that can be followed together."""

import warnings

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app


def table(rows=2000):
    rng = np.random.default_rng(0)
    x, area = rng.uniform(1, 5, rows), rng.integers(30, size=rows)
    columns = {"x": x, "t": np.arange(rows), "id": rng.choice(10**9, rows), "zipcode": 98000 + area}
    noise = {"e": rng.normal(size=rows), "wild": rng.standard_t(3, rows)}
    return pl.DataFrame(columns | noise | {"local": rng.normal(size=30)[area]})


def test_later_rows_are_checked_with_all_rows(tmp_path):
    data = table().select("x", "t", y=pl.col("x") + pl.col("e") + (pl.col("t") >= 1500))
    model, late = lineal.fit(data, "y ~ x", where="t < 1500"), data[1500:]
    with pytest.raises(lineal.LinealError, match=r"all_rows=True \(--all-rows\)"):
        model.check(late)
    with warnings.catch_warnings(action="error"):
        checks = model.check(late, all_rows=True)
        assert "Left out 500 rows" in model.check(data[1000:]).notes[1]
    assert checks.rows == 500 and "too low" in checks.findings[0]
    residuals = model.diagnostics(late, all_rows=True)["residual"]
    assert_allclose(residuals, late["y"] - model.predict(late))
    files = [str(tmp_path / name) for name in ("m.json", "late.csv")]
    model.save(files[0]), late.write_csv(files[1])
    assert "too low" in CliRunner().invoke(app, ["check", *files, "--all-rows"]).output
    CliRunner().invoke(app, ["report", *files, "--all-rows", "-o", str(tmp_path / "r.html")])
    assert "too low" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("size", "advised"), [(pl.col("x"), "--spread"), (1, "--noise huber")])
def test_spread_and_huber_are_not_advised_together(size, advised):
    data = table().with_columns(y=pl.col("x") + size * pl.col("wild"))
    text = " ".join(lineal.fit(data, "y ~ x").check(data).findings)
    assert "Large errors are more common" in text
    assert [flag for flag in ("--spread", "--noise huber") if flag in text] == [advised]


def test_identifiers_and_codes_among_the_numbers():
    data = table().select("x", "t", "id", "zipcode", y=pl.sum_horizontal("x", "local", "e"))
    first, second, *_ = lineal.fit(data, "y ~ .").check(data).findings
    assert "slope for 'id'," in first and "Write factor(zipcode)" in second
    assert not lineal.fit(data, "y ~ x + t + factor(zipcode)").check(data).findings
    even = table().with_columns(y=pl.col("zipcode") + pl.col("e"))
    assert not lineal.fit(even, "y ~ zipcode").check(even).findings
