"""--where, --counts, --time and --panel, from a file to its predictions."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import lineal
from lineal.cli.commands import app

# Within each shop, y doubles each year and gains 1.
TABLE = "shop,t,y,k\nb,2,5,1\na,1,1,2\na,3,7,1\nb,1,2,3\na,2,3,1\nb,3,11,2\na,4,,1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(TABLE)


def run(*arguments, **options):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_lags_are_fitted_and_forecast():
    flags = "--time", "t", "--panel", "shop", "--json", "-o", "m.json"
    fitted = json.loads(run("fit", "-", "y ~ lag(y)", *flags, input=TABLE))
    assert fitted["coef"] == pytest.approx([1, 2])
    lines = run("predict", "m.json", "-", input=TABLE).splitlines()
    assert float(lines[-1].split(",")[0]) == pytest.approx(15)
    assert "no earlier row" in lines[2]


def test_where_and_counts():
    flags = "--where", "shop == 'b'", "--counts", "k", "--json", "-o", "m.json"
    assert json.loads(run("fit", "d.csv", "y ~ t", *flags, "--report", "r.html"))["n"] == 6
    assert run("check", "m.json", "d.csv").startswith("Checked 6 rows")


def test_refusals():
    with pytest.raises(lineal.LinealError, match="Cross-validation does not go with"):
        run("fit", "d.csv", "y ~ t", "--counts", "k", "--cv", "2")
    with pytest.raises(lineal.LinealError, match="at most 3"):
        run("fit", "d.csv", "y ~ t", *(f"--cluster={name}" for name in ("shop", "t", "y", "k")))
