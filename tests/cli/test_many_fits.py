"""The commands, with a fit for each group or target."""

import io
import json

import click
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, a, b = np.random.default_rng(0).normal(size=(3, 200))
    found = pl.DataFrame({"shop": [*"uv"] * 100, "k": [1, 1, 2, 2] * 50, "x": x, "a": a + x})
    (found := found.with_columns(b=np.exp(b / 4))).write_csv("d.csv")
    return found


def run(*arguments, **options):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def read(text):
    return pl.read_csv(io.StringIO(text))


def test_targets(table):
    formula = "cbind(a, log(b)) ~ x"
    printed = run(
        "fit", "-", formula, "-o", "m.json", "--table", "t.parquet", input=table.write_csv()
    )
    assert "2 fits" in printed and printed == run("show", "m.json")
    one = lineal.fit(table, "log(b) ~ x")
    assert_allclose(pl.read_parquet("t.parquet")["se"][2:], one.se, rtol=1e-10)
    members = json.loads(run("show", "m.json", "--json"))
    assert members == json.loads(run("fit", "d.csv", formula, "--json"))
    assert members["keys"] == ["a", "log(b)"]
    predicted = read(run("predict", "m.json", "d.csv", "--keep", "k"))
    assert predicted.columns == ["k", "prediction_a", "prediction_b", "note"]
    assert_allclose(predicted["prediction_b"], one.predict(table), rtol=1e-10)
    assert read(run("fit", "d.csv", formula, "-o", "-"))["target"][0] == "a"


def test_groups(table):
    tidy = read(run("fit", "d.csv", "a ~ x", "--by", "shop", "--by", "k", "-o", "-"))
    assert tidy.columns[:3] == ["shop", "k", "term"] and len(tidy) == 8
    run("fit", "d.csv", "a ~ x", "--by", "shop", "-o", "m.json")
    with pytest.warns(lineal.LinealWarning, match="1 row could not be predicted"):
        predicted = read(run("predict", "m.json", "-", input="shop,x\nv,0\nw,0\n"))
    one = lineal.fit(table.filter(shop="v"), "a ~ x")
    assert predicted["prediction"].to_list() == [pytest.approx(one.coef[0]), None]
    assert "group" in predicted["note"][1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit d.csv a~x --by shop --cv 3", "--cv is for one fit"),
        ("fit d.csv cbind(a,b)~x --report r.html", "--report is for one fit"),
        ("fit d.csv cbind(a,b)~x -o - --json", "both be printed"),
        ("fit d.csv cbind(a,b)~x -o d.csv", "d.csv"),
        ("fit d.csv a~x --table t.csv", "--by or cbind"),
        ("predict m.json d.csv --weights x", "only with --level"),
        ("check m.json d.csv", "holds 2 fits"),
        ("score m.json d.csv", "holds 2 fits"),
        ("test m.json", "holds 2 fits"),
        ("export m.json --to sql", "holds 2 fits"),
        ("show m.json m.json", "holds 2 fits, which make a table of their own"),
        ("rolling d.csv a~x --window 9 --cluster k", "every window's own residuals"),
        ("fit d.csv a~x --cluster shop,k", "--cluster shop --cluster k"),
        ("fit d.csv a~x --se cluster", "--cluster"),
    ],
)
def test_refusals(line, message):
    run("fit", "d.csv", "cbind(a, b) ~ x", "-o", "m.json")
    with pytest.raises(lineal.LinealError, match=message):
        run(*line.split())


@pytest.mark.parametrize(("given", "missing"), [(["m.json"], "DATA"), ([], "MODELS")])
def test_score_names_the_argument_that_is_missing(given, missing):
    with pytest.raises(click.UsageError) as error:
        app.main(["score", *given], standalone_mode=False)
    assert missing in error.value.format_message()


def test_a_set_is_shown_side_by_side():
    run("fit", "d.csv", "cbind(a, b) ~ x", "-o", "m.json")
    assert " & a & b" in run("show", "m.json", "--format", "latex")
    assert run("show", "m.json", "--names", "A,B").split()[:2] == ["A", "B"]


def test_restrictions_without_a_comma():
    with pytest.raises(click.UsageError, match="commas"):
        app.main(["test", "m.json", "a", "b"], standalone_mode=False)


def test_predictions_are_named_for_what_they_hold(table):
    run("fit", "d.csv", "cbind(b, log(b), sqrt(k)) ~ x", "-o", "m.json")
    names = read(run("predict", "m.json", "d.csv")).columns[:3]
    assert names == ["prediction_b", "prediction_b_from_log(b)", "prediction_k"]
    names = read(run("predict", "m.json", "d.csv", "--scale", "formula")).columns[:3]
    assert names == ["prediction_b", "prediction_log(b)", "prediction_sqrt(k)"]


def test_quantile_fits_show_their_own_measure(table):
    printed = run("fit", "d.csv", "a ~ x", "--by", "shop", "--quantile", "0.9")
    first = table.filter(pl.col("shop") == table["shop"].min())
    assert "Pseudo-R¹" in printed
    assert f"{lineal.fit(first, 'a ~ x', quantile=0.9).pseudo_r1:.3f}" in printed


def test_a_key_named_like_a_pattern(table):
    (named := table.rename({"shop": "^a$"})).write_parquet("d.parquet")
    for data in (named, "d.parquet"):
        assert lineal.fit_each(data, "a ~ x", by="^a$").table().columns[:2] == ["^a$", "term"]
