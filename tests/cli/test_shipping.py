"""`lineal export`, and `lineal predict --no-intervals`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError, LinealWarning
from lineal.cli.commands import app


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    data = {"x": rng.random(40), "g": ["é", "b"] * 20, "y": 1 + rng.random(40)}
    (fitted := lineal.fit(data, "log(y) ~ x + g")).save("m.json")
    Path("new.csv").write_text("id,x,g\n007,0.5,b\n008,0.1,new\n009,90,b\n")
    return fitted


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def test_export(model):
    assert run("export m.json --to sql") == model.to_sql() + "\n"
    run("export m.json --to sql --dialect postgres -o m.sql")
    assert Path("m.sql").read_text(encoding="utf-8") == model.to_sql("postgres") + "\n"
    run("export m.json --to python -o m.py")
    assert Path("m.py").read_text() == model.to_python()


def test_only_an_id_and_a_prediction(model):
    with pytest.warns(LinealWarning) as caught:
        text = run("predict m.json new.csv --no-intervals --keep id")
    table = pl.read_csv(text.encode(), schema_overrides={"id": pl.String})
    assert table.columns == ["id", "prediction"] and table["id"].to_list() == ["007", "008", "009"]
    assert_allclose(table["prediction"], model.predict("new.csv"), rtol=1e-15)
    refused, doubtful = (str(each.message) for each in caught)
    assert "1 row could not be predicted (the first: unseen level 'new'" in refused
    assert "'x' is far outside" in doubtful


def test_a_lone_gap_is_no_blank_line(model):
    lines = run("predict m.json new.csv --no-intervals --scale formula").splitlines()
    assert float(lines[1]) == model.predict("new.csv", scale="formula")[0]
    assert lines[2] == '""'


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export m.json --to python --dialect sqlite", "is for --to sql"),
        ("export m.json --to python -o m.sql", r"End its name in \.py"),
        ("export m.json --to sql -o m.json", "also an input"),
        ("predict m.json new.csv --no-intervals --level 0.9", "--level sets the intervals"),
    ],
)
def test_refusals(model, command, message):
    with pytest.raises(LinealError, match=message):
        run(command)
