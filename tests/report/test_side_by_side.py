"""Tables of several models: their numbers, and users' text in each format."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import lineal
from lineal.cli.commands import app

HOSTILE = [
    "[a]_b_ 5% & #1",
    "*c* $x$ {y} ~z~ ^2^",
    r"\end{tabular}\\ | \| <b>&amp;</b>",
    "[link](x) `q` \"r\" '' -- !`",
    "two\nlines\x1b[31m",
    "Zürich Łódź β € 東京 Москва 🙂 \u2018ő\u2019 ± £ ç ß",
]
SHOWN = [name.replace("\n", r"\n").replace("\x1b", r"\x1b") for name in HOSTILE]


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    x, z, e, u = rng.normal(size=(4, 1200))
    columns = {"firm": np.arange(1200) % 40, "g": rng.choice(list("abc"), 1200), "d": z + u}
    return pd.DataFrame({"y": 1500 - 2 * x + z + u + e, "x": x, "z": z, **columns})


@pytest.fixture(scope="module")
def models(d):
    return {
        "plain": lineal.fit(d, "y ~ x * g"),
        "within": lineal.fit(d, "y ~ g * x | firm", cluster="firm"),
        "iv": lineal.fit(d, "y ~ x | d ~ z", se="hc1"),
    }


@pytest.fixture(scope="module")
def hostile(d):
    fits = []
    for name in HOSTILE:
        column = re.sub(r"[`\\]", "", name)
        data = d.assign(g=np.resize(["!", *HOSTILE], 1200), x=d.x * 1e12, **{column: d.firm})
        data = data.rename(columns={"z": f"{column}!"})
        fits.append(lineal.fit(data, f"y ~ x + g + `{column}!` | `{column}`", cluster=column))
    return lineal.side_by_side(fits, HOSTILE, stars=True)


def cells(markup):
    rows = ElementTree.fromstring(f"<div>{markup}</div>").iter("tr")
    return [["".join(cell.itertext()).strip() for cell in row] for row in rows]


def test_estimates_errors_and_facts(models):
    rows = cells(lineal.side_by_side(models, stars=True)._repr_html_())
    labels, by_label = [row[0] for row in rows], {row[0]: row[1:] for row in rows}
    assert rows[0] == ["", *models]
    for term in ("x", "d"):
        above, below = (rows[labels.index(term) + i][-1] for i in (0, 1))
        found = models["iv"][term]
        assert (above, below) == (f"{found.coef:.3f}***", f"({found.se:.3f})")
    assert by_label["d"][:2] == ["", ""] and "g[b]:x" not in labels
    assert float(by_label["x:g[b]"][1]) == pytest.approx(models["within"]["g[b]:x"].coef, abs=1e-3)
    assert by_label["Target"] == ["y"] * 3 and by_label["n"] == ["1,200"] * 3
    assert by_label["R²"] == [f"{model.r2:.3f}" for model in models.values()]
    assert by_label["Within R²"] == ["", f"{models['within'].within_r2:.3f}", ""]
    assert by_label["Absorbed: firm"] == ["No", "Yes", "No"]
    assert by_label["Instruments"] == ["", "", "z"]
    assert by_label["Standard errors"] == ["classical", "clustered", "HC1"]
    assert by_label["Clustered by"] == ["", "firm", ""]
    assert by_label["Method"] == ["OLS", "OLS", "2SLS"]


def test_decimal_points_line_up(models):
    lines = str(lineal.side_by_side(models, stars=True)).splitlines()[:-2]
    assert len({found.start() for line in lines for found in re.finditer(r"\.\d", line)}) == 3


def test_keep_stars_and_digits(models):
    table = lineal.side_by_side(models.values(), keep=["d", "g"], stars=[0.999], digits=6)
    rows = cells(table.to_html())
    assert table.to_dict()["terms"] == ["d", "g[b]", "g[c]"] == [row[0] for row in rows[1:7:2]]
    assert rows[0][1:] == ["(1)", "(2)", "(3)"] and rows[-1] == ["* p < 0.999"]
    assert rows[1][3] == f"{models['iv']['d'].coef:#.6g}*"
    assert "*" not in str(lineal.side_by_side(models))


def test_numbers_that_would_mislead_are_not_shown_as_others(d):
    fits = [
        lineal.fit(d, "y ~ x + I(2 * x) + factor(firm) + g", cluster="firm"),
        lineal.fit(d, "y ~ x", penalty=lineal.Ridge(1)),
        lineal.fit(d, "y ~ 0 + x"),
        lineal.fit(d.assign(g=pd.Categorical(d.g, list("cab"))), "y ~ g"),
        lineal.fit(np.c_[d.x, d.z], d.y.to_numpy()),
    ]
    table = lineal.side_by_side(fits, keep=["factor(firm)[1]", "x", "I(2 * x)", "x2"], stars=True)
    rows = cells(table.to_html())
    by_label = {row[0]: row[1:] for row in rows}
    assert "*" not in rows[1][1] and rows[2][1] == "(–)"
    assert rows[3][2] and not rows[4][2] and rows[5][1] == "aliased"
    assert [bool(cell) for cell in by_label["R² (uncentred)"]] == [0, 0, 1, 0, 0]
    assert by_label["Baseline: g"] == ["a", "", "", "c", ""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["a"]}, "1 name for 3 models"),
        ({"keep": "xx"}, "mean 'x'"),
        ({"keep": "x,d"}, "repeat --keep"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"digits": 0}, "whole number"),
        ({"models": []}, "no models"),
        ({"models": ["a.json"]}, "where a model belongs"),
    ],
)
def test_bad_options_are_refused(models, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.side_by_side(**{"models": models} | options)


def test_text_stays_text(hostile):
    rows = cells(hostile.to_html())
    assert rows[0][1:] == SHOWN and {f"g[{name}]" for name in SHOWN} < {row[0] for row in rows}
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    assert cells(parser.render(hostile.to_markdown())) == rows[:-2]
    lines = str(hostile).split("\n")
    assert all(name in lines[0] for name in SHOWN) and all(line.isprintable() for line in lines)
    assert r"{[}a{]}\_b\_ 5\% \& \#1 & {*}c{*} \$x\$ \{y\}" in hostile.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no TeX")
def test_the_latex_compiles(hostile, models, tmp_path):
    body = "\n\n".join(each.to_latex() for each in (hostile, lineal.side_by_side(models)))
    page = f"\\documentclass{{article}}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
    (tmp_path / "t.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Missing character" not in (tmp_path / "t.log").read_bytes()


def test_the_command(models, tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, ["show", *arguments], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    files = [f"{name}.json" for name in models]
    for model, file in zip(models.values(), files, strict=True):
        model.save(file)
    assert run(*files) == f"{lineal.side_by_side(models)}\n"
    table = lineal.side_by_side(models, list("abc"), ["x", "d"], True)
    flags = ["--names", "a,b,c", "--keep", "x", "--keep", "d", "--stars"]
    for form in ("markdown", "latex", "html"):
        assert run(*files, *flags, "--format", form) == getattr(table, f"to_{form}")() + "\n"
    found = json.loads(run(*files, *flags, "--json"), parse_constant=pytest.fail)
    assert found["models"][0]["coef"] == [models["plain"]["x"].coef, None]
    assert run(files[0], "--stars-at", "0.1,0.05").endswith("* p < 0.1, ** p < 0.05\n")
    for more in (["--level", "0.9"], ["--json", "--format", "html"], ["--stars-at", "x"]):
        with pytest.raises(lineal.LinealError, match=more[0]):
            run(*files, *more)


def test_a_set_of_fits_has_a_column_for_each(d):
    data = d.assign(x=d.x.mask(d.g == "b"))
    with pytest.warns(lineal.LinealWarning, match="leaves out 'b'"):
        shown = lineal.side_by_side(lineal.fit_each(data, "y ~ x", by="g"))
    apart = {key: lineal.fit(data[data.g == key], "y ~ x") for key in "ac"}
    assert str(shown) == str(lineal.side_by_side(apart))


def test_a_huber_fit_is_not_described_as_least_squares(d):
    (facts,) = lineal.side_by_side(lineal.fit(d, "y ~ x", noise="huber")).to_dict()["models"]
    assert (facts["errors"], facts["r2"]) == ("Huber", None)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_four_panel_models_fit_the_page(d, tmp_path):
    formulas = "y ~ x + g", "y ~ x | firm", "y ~ x | firm + g", "y ~ x | firm | d ~ z"
    fits = [lineal.fit(d.assign(y=d.y - 1500), each, cluster="firm") for each in formulas]
    table = lineal.side_by_side(fits, stars=True).to_latex()
    page = rf"\documentclass{{article}}\begin{{document}}\noindent{table}\end{{document}}"
    (tmp_path / "page.tex").write_text(page)
    command = ["pdflatex", "-interaction=nonstopmode", "page.tex"]
    assert b"Overfull" not in subprocess.check_output(command, cwd=tmp_path)
