"""The commands that ask a saved model for a table."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import lineal
from lineal.cli.commands import app


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), ["y", "d", "z1", "z2"])
    data.with_columns(firm=pl.Series(["a", "b", "c"] * 20)).write_csv("d.csv")
    (fitted := lineal.fit("d.csv", "y ~ 1 | firm | d ~ z1 + z2")).save("m.json")
    return fitted


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_a_table_as_text_json_or_a_file(model):
    table = model.absorbed_effects()
    lines = run("absorbed-effects", "m.json").splitlines()
    assert lines[0].split() == table.columns
    assert float(lines[2].split()[2]) == pytest.approx(table["estimate"][0], rel=1e-3)
    assert pl.DataFrame(json.loads(run("absorbed-effects", "m.json", "--json"))).equals(table)
    assert run("absorbed-effects", "m.json", "-o", "e.parquet") == ""
    assert pl.read_parquet("e.parquet").equals(table)
    assert pl.read_csv(run("absorbed-effects", "m.json", "-o", "-").encode()).equals(table)
    with pytest.raises(lineal.LinealError, match="Give one"):
        run("absorbed-effects", "m.json", "--json", "-o", "e.csv")


def test_the_first_stage_comes_with_the_test_of_agreement(model):
    found, test = json.loads(run("first-stage", "m.json", "--json")), model.overidentification()
    assert (found["f"], found["overidentification"]["p"]) == ([model.first_stage()["f"][0]], test.p)
    assert repr(test) in run("first-stage", "m.json")
    assert json.loads(run("show", "m.json", "--json"))["within_r2"] == model.within_r2


def test_withheld_limits_cast_no_doubt_on_predictions(model):
    with warnings.catch_warnings(action="error", category=lineal.LinealWarning):
        table = pl.read_csv(run("predict", "m.json", "d.csv").encode())
    assert table["prediction"].to_list() == model.predict("d.csv").tolist()


def test_estimates_with_each_note_once_beneath(model):
    lineal.fit("d.csv", "y ~ d + z1 + I(2 * z1)").save("m.json")
    table = lineal.load("m.json").estimate(["-d", "2 * d"], 0.8)
    found = json.loads(run("estimate", "m.json", "--level", "0.8", "--json", "--", "-d", "2 * d"))
    assert found == table.to_dict(as_series=False)
    assert run("estimate", "m.json", "d").split("\n")[0].split() == table.columns[:-1]
    text = run("estimate", "m.json", "d", "z1", "d + z1")
    assert (text.count("[1]"), text.count("aliased")) == (3, 1)
    text = run("estimate", "m.json", "z1", "d + z1")
    assert "[1]" not in text and text.endswith("since I(2 * z1) is aliased.\n")
