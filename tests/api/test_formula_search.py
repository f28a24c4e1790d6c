"""`lineal.search`, around the selection of terms."""

import ast
import io
import json
import shlex
import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def houses(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.lognormal(4.5, 0.4, rows).round(1), rng.integers(0, 90, rows)
    district = rng.choice(["Centre", "North", "South"], rows)
    log = 8 + 0.9 * np.log(area) - 0.004 * age + 0.4 * (district == "Centre")
    price = np.exp(log + rng.normal(0, 0.1, rows)).round()
    return pd.DataFrame({"area": area, "age": age, "district": district, "price": price})


def again(call, data):
    """Makes the call, which must hold nothing but literals and lineal's own names."""

    def value(node):
        if isinstance(node, ast.Name):
            return {"data": data}[node.id]
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        named = {each.arg: value(each.value) for each in node.keywords}
        return getattr(lineal, node.func.attr)(*map(value, node.args), **named)

    return value(ast.parse(call, mode="eval").body)


def run(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def model():
    return lineal.search(houses(), "price")


@pytest.fixture
def seen(monkeypatch):
    """The samples on which terms were selected."""
    from lineal.searching import choosing

    samples, select = [], choosing.select

    def spy(sample, *arguments, **options):
        samples.append(sample)
        return select(sample, *arguments, **options)

    monkeypatch.setattr(choosing, "select", spy)
    return samples


def test_it_is_an_ordinary_model(model):
    new = houses(50, 1)
    predicted, rows = model.predict(new), new.to_dict("records")
    assert model.n == 400
    assert_allclose(again(model.search.call, houses()).predict(new), predicted, rtol=1e-12)
    assert_allclose(model.predict(rows[0]), predicted[:1])
    assert np.isfinite(model.predict(rows[0] | {"area": None, "district": "West"})).all()
    parts = model.explain(new).select(pl.selectors.numeric()).sum_horizontal()
    assert_allclose(parts, model.predict(new, scale="formula"))
    assert model.importance(new)["column"][0] == "area"
    assert model.effects(new, "area")["estimate"][0] > 0
    module = {}
    exec(model.to_python(), module)
    assert_allclose([module["predict"](row) for row in rows], predicted)
    with sqlite3.connect(":memory:") as database:
        new.to_sql("t", database)
        found = database.execute(f"select {model.to_sql('sqlite')} from t").fetchall()
    database.close()
    assert_allclose(np.ravel(found), predicted)


def test_selected_terms_have_no_tests(model, tmp_path):
    assert np.isnan([*model.se, *model.p_values, model.f_statistic]).all()
    assert model.term_tests()["p"].is_nan().all()
    assert model.estimate(np.eye(len(model.coef))[:1])["p"].is_nan().all()
    assert model.intervals(houses(5, 1))["lower"].is_finite().all()
    model.report(houses(), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for text in (str(model), model._repr_html_(), page):
        assert "Held-out RMSE" in text
        assert "lineal.fit(data" in text
        assert "Std. error" not in text
    assert "Does each term matter" not in page


def test_the_search_is_saved(model):
    model.save(file := io.BytesIO())
    loaded = lineal.load(io.BytesIO(file.getvalue()))
    assert str(loaded) == str(model)
    assert loaded.search.score == model.search.score
    assert loaded.search.steps.equals(model.search.steps)
    assert lineal.fit(houses(), "price ~ area").search is None
    errors, gains = model.search.steps["error"].to_numpy(), model.search.steps["gain"]
    assert np.isnan(np.array(gains[:2])).all()  # the start, and the logarithm
    assert_allclose(gains[2:], 1 - errors[2:] / errors[1:-1])


def test_the_score_is_from_rows_that_the_selection_never_saw(seen):
    table = houses()
    found = lineal.search(pd.concat([table] * 3), "price").search
    known = table.price.isin(seen[0].target)
    assert len(seen[0].target) == known.sum() == 320
    training, new = pd.concat([table[known]] * 3), table[~known]
    assert found.score.n == 240
    assert found.score.rmse == pytest.approx(again(found.call, training).score(new).rmse, rel=0.05)
    assert found.mean_rmse == pytest.approx(
        np.mean((new.price - training.price.mean()) ** 2) ** 0.5
    )
    assert found.main_rmse == pytest.approx(lineal.fit(training, "price").score(new).rmse)


def test_times_and_groups_are_held_out_whole(seen):
    table = houses().assign(sold=np.arange(400) // 4, street=[f"s{i % 20}" for i in range(400)])
    assert lineal.search(table, "price", time="sold").search.score.n == 80
    assert set(seen[0].target) == set(table.price[:320])
    assert "street" not in lineal.search(table, "price", groups="street").formula
    assert sorted(table.price.isin(seen[1].target).groupby(table.street).sum())[3:5] == [0, 20]
    assert lineal.search(table, "price", groups="street", time="sold").search.score.n == 16


def test_any_source_and_order_gives_the_same_formula(model, tmp_path, tune):
    table = houses()
    table.to_csv(path := tmp_path / "d.csv", index=False)
    tune(piece_bytes=2000)
    cursor = (database := sqlite3.connect(":memory:")).cursor()
    table.to_sql("t", database, index=False)
    for data in (
        path,
        pl.scan_csv(path),
        table.sample(frac=1, random_state=0),
        io.BytesIO(path.read_bytes()),
        cursor.execute("select * from t"),
    ):
        found = lineal.search(data, "price")
        assert (found.formula, found.n) == (model.formula, 400)
        assert found.search.score.rmse == pytest.approx(model.search.score.rmse)
    database.close()


def test_a_large_table_is_sampled_and_fitted_whole(tmp_path, tune, seen):
    table = houses(3000)
    table.loc[2990:, "district"] = [f"rare {i}" for i in range(10)]
    table.loc[2999, "price"] = 0.0
    table["street"] = [f"s{i // 3}" for i in range(3000)]
    table.to_csv(path := tmp_path / "d.csv", index=False)
    tune(search_rows=300, search_levels=500, piece_bytes=9000)
    found = lineal.search(path, "price")
    assert (found.n, found.search.rows, found.search.score.n) == (3000, 240, 60)
    assert found.formula.startswith("price ~")
    assert "sample of 300 rows" in " ".join(found.notes)
    assert "'street' is" in " ".join(found.notes)
    assert lineal.search(table, "price").formula == found.formula
    assert np.array_equal(seen[0].target, seen[1].target)


def test_levels_that_the_sample_lacks_do_not_break_the_fit(tune):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 8, 20_000)
    y = np.array([0, 9, 2, 7, 1, 8, 3, 6])[shop] + rng.normal(size=20_000)
    shop[:150] = 100 + np.arange(150)
    tune(search_rows=500, search_levels=100)
    found = lineal.search({"shop": shop, "y": y}, "y")
    assert len(found.coef) <= 200
    assert found.n == 20_000
    tune(search_levels=200)
    found = lineal.search({"shop": [f"s{each}" for each in shop], "y": y}, "y")
    assert len(found.coef) == 159


def test_a_category_too_large_to_try_is_named():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 2500, 10_000)
    table = {"shop": [f"s{each}" for each in shop], "y": rng.normal(size=10_000)}
    assert "'shop' has over 1,000 levels" in " ".join(lineal.search(table, "y").notes)


def test_gaps_in_times_and_groups():
    table = houses().assign(t=np.r_[[np.nan] * 100, np.arange(300) // 3])
    table.loc[0, "price"] = 0.0  # which only the final fit meets
    found = lineal.search(table, "price", time="t")
    assert (found.n, found.search.rows, found.search.score.n) == (400, 240, 60)
    with pytest.raises(lineal.LinealError, match=r"has gaps.*!missing\(t\)"):
        lineal.search(table, "price", groups="t")
    assert lineal.search(table, "price", groups="t", where="!missing(t)").n == 300


def test_columns_that_say_nothing_are_left_out(seen):
    rng = np.random.default_rng(1)
    table = houses().assign(
        name=[f"house {i}" for i in range(400)],
        parcel_id=rng.choice(10**9, 400, replace=False),
        seq=np.arange(1, 401),
        country="NL",
        blank=np.nan,
        tags=[[1]] * 400,
    )
    with pytest.warns(lineal.LinealWarning):
        found = lineal.search(table.assign(**{"Unnamed: 0": 1.5}), "price", exclude="age")
    assert list(seen[0].kinds) == ["area", "district"]
    notes = " ".join(note for note in found.notes if note.endswith("the search leaves it out."))
    assert all(f"'{name}'" in notes for name in table.columns[4:])
    lineal.search(table, "price", trust=["seq"])
    assert "seq" in seen[1].kinds


LEAKS = {
    "copy": lambda d: d.price,
    "with gaps": lambda d: d.price.where(d.age > 30),
    "log": lambda d: np.log(d.price).round(3),
    "falling": lambda d: 1 / d.price,
    "rounded": lambda d: d.price.round(-5),
    "flag": lambda d: d.price > d.price.median(),
    "band": lambda d: pd.qcut(d.price, 4, labels=list("dbca")).astype(str),
    "ratio": lambda d: (d.price / d.area).round(),
    "inverse ratio": lambda d: 1000 * d.area / d.price,
    "product": lambda d: d.price * d.area,
    "difference": lambda d: d.price - 1000 * d.area - 50 * d.age,
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_stops_the_search(kind):
    table = houses().assign(told=LEAKS[kind])
    for target in ("price", "log(price)"):
        with pytest.raises(lineal.LinealError, match=r"'told'.* away the target.*exclude="):
            lineal.search(table, target)


def test_a_strong_predictor_is_no_leak():
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(size=(2, 200))
    flag, noise = rng.integers(0, 2, 200), rng.normal(size=200)
    for y in (
        2 * a + 0.01 * noise,
        100 * flag + noise,
        a * b * np.exp(0.02 * noise),
        a + b + noise / 50,
    ):
        assert lineal.search({"a": a, "b": b, "flag": flag, "y": y}, "y").n == 200
    assert lineal.search({"a": a, "y": np.sqrt(a)}, "y", trust="a").search.score.r2 > 0.7


@pytest.mark.parametrize("seed", range(8))
def test_groups_that_lie_apart_are_no_bins(seed):
    rng = np.random.default_rng(seed)
    dose, noise = rng.integers(0, 3, 100), rng.normal(size=100)
    for y in (5 * dose + noise, np.round(10 * dose + noise)):
        assert "dose" in lineal.search({"dose": dose, "y": y}, "y").formula


def test_arrays_weights_and_conditions():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.integers(0, 4, 200)
    y = X @ [2, -3] + rng.normal(size=200)
    found = lineal.search(X, y, weights=weights, where="x1 > -1")
    assert found.n == ((weights > 0) & (X[:, 0] > -1)).sum()
    assert np.median(np.abs(found.predict(X) - X @ [2, -3])) < 0.4


def test_noise_yields_nothing():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcy"))
    found = lineal.search(table[["y"]], "y")
    assert_allclose(found.predict({"a": 1.0}), table.y.mean())
    assert lineal.search(table, "y").predict(table).std() < 0.2


def test_limits_follow_the_spread(seen):
    def table(seed):
        d = houses(3000, seed)
        noise = np.random.default_rng(seed + 9).normal(size=len(d))
        return d.assign(price=25 * d.area + np.where(d.district == "Centre", 600, 100) * noise)

    found = lineal.search(table(0), "price")
    assert "spread=" in found.search.call
    known = table(0).price.isin(seen[0].target)
    trial = again(found.search.call, table(0)[known]).score(table(0)[~known])
    assert found.search.score.coverage == pytest.approx(trial.coverage, abs=0.01)
    for _, rows in table(1).groupby("district"):
        assert 0.92 < found.score(rows).coverage < 0.98


def test_a_long_formula_is_shortened():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (1000, 14))).add_prefix("column")
    found = lineal.search(
        table.assign(y=np.sin(2 * table).sum(axis=1) + rng.normal(size=1000) / 4), "y"
    )
    *lines, call = str(found).splitlines()
    assert call == found.search.call
    assert max(map(len, lines)) <= 100
    assert len(lines) < 65
    assert not any("clip(column" in line for line in lines)
    assert all(term in found.summary(all_levels=True) for term in found.terms)


def test_dates_and_a_time_budget(seen):
    when = pd.date_range("2024-01-01", periods=600, freq="h", tz="Asia/Tokyo")
    noise = np.random.default_rng(0).normal(size=600)
    table = pd.DataFrame({"when": when, "load": 20 + 10 * (when.hour == 8) + noise})
    found = lineal.search(table, "load", time="when")
    assert found.search.score.rmse < 1.3
    assert found.score(table).rmse < 1.1
    assert set(seen[0].target) == set(table.load[:480])
    with pytest.warns(lineal.LinealWarning, match="The time ran out"):
        assert np.isfinite(lineal.search(table, "load", seconds=1e-9).predict(table)).all()


def test_the_command_and_odd_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = houses().rename(columns={"area": 'it\'s "m2" `$(x)` \\', "price": "price (€)"})
    table.to_csv("DATA", index=False, sep=";")
    flags = "--where", "district != 'South'", "--exclude", "age", "--separator", ";"
    printed = run("search", "DATA", "price (€)", *flags, "-o", "m.json")
    found = lineal.load("m.json")
    assert printed.endswith(found.search.command + "\n")
    refit = json.loads(run(*shlex.split(found.search.command)[1:], "--json"))
    assert_allclose(np.array(refit["coef"], float), found.coef)
    assert_allclose(again(found.search.call, table).coef, found.coef)
    piped = run(
        "search", "-", "price (€)", *flags, "--json", input=table.to_csv(index=False, sep=";")
    )
    assert json.loads(piped)["search"]["score"]["rmse"] == found.search.score.rmse


@pytest.mark.parametrize(
    ("rows", "target", "options", "message"),
    [
        (20, "price", {}, "at least 30 different rows"),
        (99, "price", {"exclude": ["aera"]}, "no column 'aera'. Did you mean 'area'"),
        (99, "prize", {}, "no column 'prize'"),
        (99, "price ~ area", {}, "finds the right side itself"),
        (99, "district", {}, "district"),
        (99, "log(age - 5)", {}, r"log\(age - 5\)"),
        (99, "price", {"seconds": 0}, "above 0"),
        (99, "price", {"time": "district"}, "A time must be"),
        (99, "price", {"groups": "district", "where": "district == 'North'"}, "only one value|30"),
        (99, "price", {"weights": np.ones(99)}, "as a column's name"),
    ],
)
def test_refusals(rows, target, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.search(houses(rows), target, **options)


def test_noise_beside_a_count_is_no_leak_and_a_rounded_copy_is():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    assert lineal.search({"x": x, "y": rng.poisson(3, 5000)}, "y").terms == ["Intercept"]
    with pytest.raises(lineal.LinealError, match="exclude"):
        lineal.search({"x": x, "y": (3 * x).round()}, "y")
