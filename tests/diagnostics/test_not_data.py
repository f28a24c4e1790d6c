"""Totals and codes among the rows under check are named as the cause of what they distort."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import lineal

REFUSED = "A fit would refuse these rows."


def rows(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(10, 50, 200).round(2)
    return pl.DataFrame({"x": x, "y": (3 * x + 20 + rng.normal(size=200)).round(2)})


def with_totals(data):
    return pl.concat([data, data.sum()])


def with_codes(data):
    return data.with_columns(x=data["x"].clone().scatter([5, 50, 90], -999))


@pytest.mark.parametrize("kind", ["polars", "lazy", "dict", "arrow", "dask", "csv", "parquet"])
@pytest.mark.parametrize(("spoil", "cause"), [(with_totals, "totals"), (with_codes, "-999 looks")])
def test_the_first_finding_names_the_cause(kind, spoil, cause, tmp_path):
    model, table = lineal.fit(rows(), "y ~ x"), spoil(rows(1))
    table.write_csv(tmp_path / "t.csv")
    table.write_parquet(tmp_path / "t.parquet")
    data = {
        "polars": table,
        "lazy": table.lazy(),
        "dict": table.to_dict(as_series=False),
        "arrow": table.to_arrow(),
        "dask": dd.from_pandas(table.to_pandas(), 2),
        "csv": tmp_path / "t.csv",
        "parquet": tmp_path / "t.parquet",
    }[kind]
    first = model.check(data).findings[0]
    assert first.startswith(REFUSED)
    assert cause in first


def test_the_report_names_the_cause(tmp_path):
    lineal.fit(rows(), "y ~ x").report(with_totals(rows()), tmp_path / "r.html")
    assert "is a row of totals" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("spoil", [with_totals, with_codes])
def test_rows_that_were_fitted_as_they_are_stay_data(spoil):
    data = spoil(rows())
    checks = lineal.fit(data, "y ~ x", as_is=True).check(data)
    assert checks.findings
    assert REFUSED not in str(checks.findings)


def test_honest_rows_get_only_their_own_findings(tmp_path):
    model, shifted = lineal.fit(rows(), "y ~ x"), rows(1).with_columns(pl.col("y") + 5)
    expected = model.check(shifted).findings
    assert expected[0].startswith("The predictions are too low")
    # These can be read only once.
    assert model.check(shifted.to_arrow().to_reader()).findings == expected
    model.save(tmp_path / "m.json")
    command = [sys.executable, "-m", "lineal", "check", tmp_path / "m.json", "-"]
    done = subprocess.run(
        command, input=shifted.write_csv().encode(), capture_output=True, check=True
    )
    assert b"- The predictions are too low" in done.stdout
