"""The report and its plots."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lineal

NAME, LABEL = "<script>alert(1)</script>", '"><img src=x> $\\frac{$ 東京 & {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.text = path.read_text(encoding="utf-8"), [], ""
        self.feed(self.source)
        self.images = {a["alt"]: a["src"] for tag, a in self.tags if tag == "img"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + "|"

    def picture(self, alt):
        return ElementTree.fromstring(base64.b64decode(self.images[alt].partition(",")[2]))


def houses(rows=200):
    rng = np.random.default_rng(0)
    area, district = rng.uniform(40, 200, rows), rng.choice(["North", "South", LABEL], rows)
    price = area * 3000 * (1 + 0.3 * (district == "South")) * np.exp(rng.normal(0, 0.15, rows))
    price[17] *= 4
    columns = {NAME: area, "district": district, "price": price, "w": rng.uniform(1, 2, rows)}
    return pl.DataFrame(columns | {"a_very_long_name_" * 8: rng.normal(size=rows)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    houses().write_csv(folder / "houses.csv")
    model = lineal.fit(folder / "houses.csv", "price ~ . - w")
    model.report(folder / "houses.csv", folder / "report.html")
    return folder


def test_findings_come_first_and_the_numbers_are_the_models(folder):
    page, model = Page(folder / "report.html"), lineal.fit(houses(), "price ~ . - w")
    headings = re.findall("<h2>(.*?)</h2>", page.source)
    assert headings[:4] == ["Findings", "What each column does", "Coefficients", "How well it fits"]
    findings = model.check(folder / "houses.csv").findings
    assert findings
    for finding in findings:
        assert finding[:40] in page.text
    for value in (model.coef[1], *np.transpose(model.limits())[1]):
        assert f"|{value:,.0f}|" in page.text
    assert f"|district|2|{model.term_tests()['f'][1]:.4g}" in page.text
    assert f"|1|Line 19|{houses()['price'][17]:,.0f}|" in page.text
    assert len(page.images) == 5 + 3
    assert str(folder) not in page.source


def test_names_and_labels_are_only_ever_text(folder):
    page = Page(folder / "report.html")
    assert NAME in page.text
    assert f"compared with district[{LABEL}]" in page.text
    assert LABEL[:9] in "".join(page.picture("The effect of district").itertext())
    assert "script" not in {tag for tag, _ in page.tags}
    assert NAME in page.picture(f"The effect of {NAME}").itertext()
    data = houses().with_columns(pl.col("district").replace(LABEL, "$\\frac{$"))
    model = lineal.fit(data.rename({"price": "$\\x$"}), "`$\\x$` ~ 0 + district")
    for figure in (
        lineal.plot_coefficients(model),
        lineal.plot_effects(model, data, "price"),
        lineal.plot_predictions(model, data, "price"),
    ):
        figure.savefig(io.BytesIO(), format="svg")  # would raise on the broken TeX
    assert figure.axes[0].get_ylabel() == "Actual $\\x$"


def test_it_needs_no_network(folder):
    page = Page(folder / "report.html")
    assert not re.search(r"https?:|url\(|@import|href=", page.source)
    assert all(a["src"].startswith("data:") for _, a in page.tags if "src" in a)
    for alt in page.images:
        links = [v for e in page.picture(alt).iter() for k, v in e.items() if k.endswith("href")]
        assert all(link.startswith(("#", "data:")) for link in links)


def test_a_large_report_is_small_and_keeps_the_outliers(tmp_path):
    X, y = lineal.synthetic_data([2, -1], 0, n=300_000, noise=1, seed=0)
    y[[123_456, 299_999]] += [40, -30]
    model = lineal.fit(X, y)
    model.report(X, tmp_path / "r.html", y)
    page = Page(tmp_path / "r.html")
    assert len(page.source) < 1_500_000
    assert "|Row 123456|" in page.text
    assert "|Row 299999|" in page.text
    residuals = np.sort(y - model.predict(X))
    points = lineal.plot_residuals(model, X, y).axes[0].collections[0].get_offsets()
    assert len(points) < 6000
    assert_allclose(np.sort(points[:, 1])[np.r_[:200, -200:0]], residuals[np.r_[:200, -200:0]])
    normal, values = lineal.plot_qq(model, X, y).axes[0].collections[0].get_offsets().data.T
    exact = residuals[(stats.norm.cdf(normal) * len(y)).astype(int)] / model.sigma
    assert_allclose(values[-200:], exact[-200:])
    assert np.median(np.abs(values - exact)) < 0.03


def test_effects_are_the_models_intervals():
    data = houses().rename({NAME: "area"})
    model = lineal.fit(data, "log(price) ~ ns(area, 3) + district")
    curve, levels = lineal.plot_effects(model, data, columns=["area", "district"], level=0.9).axes
    x, y = curve.lines[0].get_data()
    common = data["district"].mode()[0]
    expected = model.intervals({"area": x, "district": [common] * len(x)}, level=0.9)
    assert_allclose(y, expected["prediction"])
    band = curve.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(expected["mean_upper"].max())
    assert [label.get_text() for label in levels.get_yticklabels()][1:] == ["North", "South"]
    with pytest.raises(lineal.LinealError, match="Did you mean 'area'"):
        lineal.plot_effects(model, data, columns="aera")


def test_plots_show_the_rows():
    data = houses()
    model = lineal.fit(data, "price ~ district + w")
    rows = model.diagnostics(data).with_columns(data["price"])
    for plot, columns in [
        (lineal.plot_predictions, ["fitted", "price"]),
        (lineal.plot_residuals, ["fitted", "residual"]),
        (lineal.plot_influence, ["leverage", "studentized"]),
    ]:
        assert_allclose(plot(model, data).axes[0].collections[0].get_offsets(), rows[columns])
    assert_allclose(lineal.plot_coefficients(model).axes[0].lines[1].get_xdata(), model.coef[1:])


@pytest.mark.parametrize(
    ("formula", "options", "words", "effects"),
    [
        ("y ~ x", {"solver": lineal.SGD()}, "Loss after each epoch", ["x"]),
        ("y ~ x", {"noise": "laplace"}, "Largest residuals", ["x"]),
        ("y ~ day + flag", {"weights": "w", "se": "hc3"}, "at weight 1", ["day", "flag"]),
        ("y ~ gappy + factor(k)", {"missing": "impute"}, "Imputed", ["gappy", "k"]),
        ("y ~ x + w + sum + k", {}, "aliased", ["k"]),
        ("sum ~ x + w", {}, "the fit is exact", ["w", "x"]),
        ("y ~ 1", {}, "no term varies", []),
    ],
)
def test_every_kind_of_model(formula, options, words, effects, tmp_path):
    rng = np.random.default_rng(1)
    x, w, k = rng.normal(size=60), rng.uniform(1, 2, 60), rng.integers(3, size=60)
    data = {"x": x, "w": w, "sum": x + w, "k": k, "flag": x > 0, "y": x + rng.normal(size=60)}
    data |= {"day": np.datetime64("2024-01-01") + np.arange(60), "gappy": np.where(k, x, np.nan)}
    data["gappy"] = rng.permutation(data["gappy"])
    lineal.fit(data, formula, **options).report(data, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert words in page.text
    assert sorted(alt.split()[-1] for alt in page.images if "effect" in alt) == effects
    assert not re.search(r"\|(nan|NaN|None)\|", page.text)


def test_standard_input_is_read_once(folder, tmp_path, monkeypatch):
    model = lineal.fit(houses(), "price ~ district")
    with (folder / "houses.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        model.report("-", tmp_path / "r.html")
    assert "|1|Line 19|" in Page(tmp_path / "r.html").text


def test_the_input_is_not_overwritten(folder):
    model, path = lineal.fit(houses(), "price ~ district"), folder / "houses.csv"
    before = path.read_bytes()
    for data in (path, [path], str(folder / "*.csv"), lineal.File(path)):
        with pytest.raises(lineal.LinealError, match="also an input"):
            model.report(data, path)
    assert path.read_bytes() == before


# The report forbids scripts, and a window cannot be as narrow as a phone, so it goes in a frame.
MEASURE = """<body><script>
const frame = Object.assign(document.createElement("iframe"), {width: 375, srcdoc: PAGE});
frame.onload = () => {
  const page = frame.contentDocument, boxes = [page.documentElement];
  boxes.push(...page.querySelectorAll(".scroll"));
  document.body.textContent = JSON.stringify({
    width: frame.contentWindow.innerWidth,
    overflow: boxes.map(box => box.scrollWidth - box.clientWidth),
    drawn: [...page.images].filter(image => image.naturalWidth > 0).length,
  });
};
document.body.append(frame);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_it_fits_a_phone(folder, tmp_path):
    source = json.dumps(Page(folder / "report.html").source).replace("<", "\\u003c")
    (tmp_path / "phone.html").write_text(MEASURE.replace("PAGE", source), encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "phone.html").as_uri()]
    run = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    measured = json.loads(re.search("<body>(.*)</body>", run.stdout)[1])
    assert len(measured["overflow"]) >= 6 and not any(measured.pop("overflow"))
    assert measured == {"width": 375, "drawn": 8}


def test_a_notebook_can_show_a_plot_without_pyplot():
    model = lineal.fit(*lineal.synthetic_data([1, 2], 0, n=30, seed=0))
    assert lineal.plot_coefficients(model)._repr_png_().startswith(b"\x89PNG")


def test_arguments_in_the_wrong_order(tmp_path):
    X, y = lineal.synthetic_data([1, 2], 0, n=30, seed=0)
    model = lineal.fit(X, y)
    with pytest.raises(lineal.LinealError, match=r"report\(data, path\)"):
        model.report(X, y, tmp_path / "r.html")
    for plot in (lineal.plot_residuals, lineal.plot_influence, lineal.plot_effects):
        with pytest.raises(lineal.LinealError, match="where a model belongs"):
            plot(X, model)
