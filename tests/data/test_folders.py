"""Folders of files, as Spark, Dask and pandas write them."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.cli.commands import app

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(size=120),
        "y": RNG.normal(size=120),
        "year": np.repeat([8, 9, 10], 40),
        "city": np.tile(np.repeat(["A/B=1", "São Paulo", None, "c%d"], 10), 3),
    }
)
FOLDERS = {"A/B=1": "A%2FB%3D1", "São Paulo": "São Paulo", "c%d": "c%25d"}
FORMULA = "y ~ x + year + city"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["parquet", "csv", "csv.gz"])
def ending(request):
    """Writes the table to set/, with all that Spark leaves beside it."""
    ending = request.param
    for (year, city), rows in TABLE.groupby(["year", "city"], dropna=False):
        folder = Path(f"set/year={year}/city={FOLDERS.get(city, '__HIVE_DEFAULT_PARTITION__')}")
        (folder / "_temporary").mkdir(parents=True)
        for name, part in {"part-0": rows, "part-1": rows[:0], "_temporary/part-0": rows}.items():
            write = getattr(part[["x", "y"]], f"to_{ending.removesuffix('.gz')}")
            write(folder / f"{name}.{ending}", index=False)
        (folder / f".part-0.{ending}.crc").write_bytes(b"crc\0")
        (folder / f"part-2.{ending}").write_bytes(gzip.compress(b"") if "gz" in ending else b"")
    Path("set/_SUCCESS").touch()
    return ending


def assert_same(found, expected):
    assert (found.terms, found.n) == (expected.terms, expected.n)
    assert_allclose(found.coef, expected.coef)


@pytest.mark.parametrize("data", ["set", "set/", "set/*", "set/**", "set/**/*.{}", "set/*/*/*"])
def test_partition_columns_come_back(ending, data):
    assert_same(lineal.fit(data.format(ending), "y ~ ."), lineal.fit(TABLE, "y ~ ."))


def test_every_entry_point(ending):
    model = lineal.fit(TABLE, FORMULA)
    assert_allclose(model.predict("set"), model.predict(TABLE))
    assert model.check("set").rows == 90
    assert_same(lineal.fit(["set/year=8", "set/year=9"], FORMULA), lineal.fit(TABLE[:80], FORMULA))
    model.save("m.json")
    result = CliRunner().invoke(app, ["predict", "m.json", "set", "--keep", "year", "-o", "p.csv"])
    assert result.exit_code == 0, result.output
    assert pl.read_csv("p.csv")["year"].to_list() == TABLE.year.tolist()


def test_with_a_client():
    TABLE.to_parquet("set", partition_cols=["year", "city"])
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert_same(lineal.fit("set", FORMULA, client=client), lineal.fit(TABLE, FORMULA))


@pytest.mark.parametrize(
    "keys",
    [
        ["007", "7", "08"],
        ["1", "x", "z"],
        [0.5, -1.25, 3.0],
        [True, False, True],
        pd.to_datetime(["2020-01-01", "2020-03-01", "2021-01-01"]).date,
    ],
    ids=["padded", "mixed", "fractions", "booleans", "dates"],
)
def test_keys_get_their_types_back(keys):
    (table := TABLE[["x", "y"]].assign(k=np.repeat(keys, 40))).to_parquet("set", partition_cols="k")
    assert_same(lineal.fit("set", "y ~ x + k"), lineal.fit(table, "y ~ x + k"))


def test_keys_that_the_files_hold_too():
    pl.DataFrame(TABLE).write_parquet("set", partition_by="year")
    assert_same(lineal.fit("set", "y ~ ."), lineal.fit(TABLE, "y ~ ."))


def test_parts_are_read_in_the_order_of_their_numbers():
    Path("set").mkdir()
    for number in range(12):
        TABLE[10 * number : 10 * number + 10].to_csv(f"set/{number}.part", index=False)
    Path("set/README.md").write_text("Twelve parts")
    model = lineal.fit(TABLE, "y ~ x")
    assert_allclose(model.predict("set"), model.predict(TABLE))


def test_folders_that_are_not_one_table():
    Path("set").mkdir()
    TABLE.to_csv("set/d.csv")
    TABLE.to_parquet("set/d.parquet")
    with pytest.raises(LinealError, match=r"several kinds.*set/\*\*/\*\.parquet"):
        lineal.fit("set", "y ~ x")
    Path("set/_delta_log").mkdir()
    for data in ("set", "set/*.parquet"):
        with pytest.raises(LinealError, match="Delta Lake"):
            lineal.fit(data, "y ~ x")
