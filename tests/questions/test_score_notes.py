"""What is printed beside scores and explanations."""

import polars as pl
from click.testing import CliRunner
from margin_data import table

import lineal
from lineal.cli.commands import app

D = table()


def test_a_searched_model_is_scored_with_its_own_held_out_error():
    model = lineal.search(D.select("x", "y"), "y")
    assert f"its RMSE was {model.search.score.rmse:#.4g}." in " ".join(model.score(D).notes)


def test_the_command_gives_a_note_once_and_no_rounding_for_a_bias(tmp_path):
    data = pl.concat([D.select("x", "y"), pl.DataFrame({"x": [None], "y": [1.0]})])
    files = [str(tmp_path / name) for name in ("m.json", "d.csv")]
    lineal.fit(data, "y ~ x").save(files[0]), data.write_csv(files[1])
    for flags in (["-o", str(tmp_path / "s.csv")], []):
        output = CliRunner().invoke(app, ["score", *files, *flags]).output
        assert output.count("Left out 1 row") == 1
    assert output.splitlines()[4].split()[-2] == "0"


def test_an_explanation_keeps_columns():
    model = lineal.fit(D, "y ~ x")
    assert model.explain(D, keep="g").equals(D.select("g").hstack(model.explain(D)))
