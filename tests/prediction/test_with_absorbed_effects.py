"""Predictions with absorbed effects, fresh and from a file, against the same effects as dummies."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tampering import sealed, tampered

import lineal

rng = np.random.default_rng(0)
N = 240
D = pd.DataFrame(rng.normal(size=(N, 4)), columns=["y", "x", "z", "o"]).assign(
    firm=[f"é{i % 20}" for i in range(N)],
    state=np.arange(N) % 20 // 5,
    year=rng.integers(2000, 2004, N),
    g=rng.choice(list("abc"), N),
    w=rng.uniform(1, 2, N),
    k=rng.integers(1, 4, N),
    size=np.arange(N) % 20 * 1.5,
)
D = D.eval("y = exp((y + x + state) / 3)").eval("d = z + x + o").eval("both = 2 * x + size")
D["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(D.year - 2000, "D")
D["cell"], D["pair"] = D.state * 10_000 + D.year, D.g + D.state.astype(str)
CASES = [
    ("y ~ x + g | firm + year", "y ~ firm + factor(year) + x + g", {}),
    ("log(y) ~ x * g | firm", "log(y) ~ firm + x * g", {"weights": "w", "cluster": "firm"}),
    ("sqrt(y) ~ x | state:year", "sqrt(y) ~ factor(cell) + x", {"se": "hc1"}),
    ("log(y) ~ x + offset(o) | g:state + day", "log(y) ~ pair + factor(day) + x + offset(o)", {}),
    ("y ~ size + x + both | firm + year + g", "y ~ firm + factor(year) + g + x", {}),
    ("y ~ 1 | firm", "y ~ firm", {}),
    ("y ~ x | state * g", "y ~ pair + x", {}),
    ("y ~ x | firm + state + size", "y ~ firm + x", {"weights": "w"}),
    ("log(y) ~ x + g | firm | d ~ z", "log(y) ~ firm + x + g | d ~ z", {}),
    ("log(y) ~ x | firm", "log(y) ~ firm + x", {"counts": "k", "where": "year > 2000"}),
]


def reloaded(model, folder):
    model.save(folder / "m.json")
    return lineal.load(folder / "m.json")


@pytest.mark.parametrize(("formula", "dummies", "options"), CASES)
def test_they_predict_and_save_as_dummies_do(formula, dummies, options, tmp_path):
    model, new = lineal.fit(D, formula, **options), D.eval("x = x + 1").eval("both = both + 2")
    found = model.predict(new)
    assert_allclose(found, lineal.fit(D, dummies, **options).predict(new), rtol=1e-9, atol=1e-10)
    assert model.predict(new.iloc[7].to_dict()) == pytest.approx(found[7])
    assert model.predict(new.drop(columns="day").to_dict("records")[7] | {"day": "2020-01-01"}) > -9
    assert len(model.predict(new[:0])) == 0
    loaded = reloaded(model, tmp_path)
    assert loaded.predict(new).tobytes() == found.tobytes()
    assert loaded.se.tobytes() == model.se.tobytes()
    assert str(loaded) == str(model)
    assert loaded.absorbed_effects().equals(model.absorbed_effects())
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "m.json").read_bytes()
    table = loaded.intervals(new)
    assert np.isnan(table.select("lower", "upper", "mean_lower", "mean_upper").to_numpy()).all()
    assert table["note"].str.contains("uncertainty of the absorbed effects").all()
    checks = loaded.check(D)
    assert checks.rows == model.n and "not the data" not in str(checks)


def test_one_effect_from_a_file(tmp_path, tune):
    tune(piece_bytes=2000, kept_bytes=0)
    data = pd.concat([D, D[:1].assign(firm="alone")])
    data.to_csv(path := tmp_path / "d.csv", index=False)
    model = reloaded(lineal.fit(path, "log(y) ~ x + g + size | firm"), tmp_path)
    table = model.intervals(path)
    assert_allclose(table["prediction"][:N], lineal.fit(D, "log(y) ~ firm + x + g").predict(D))
    assert "singletons" in table["note"][N] and "unseen" not in table["note"][N]
    assert lineal.cross_validate(path, "y ~ x | firm", 3).n == N


def test_the_table_of_effects():
    table = lineal.fit(D, "y ~ x | firm + year").absorbed_effects()
    dummies = lineal.fit(D, "y ~ 0 + firm + factor(year) + x")
    names = [f"{'firm' if c == 'firm' else 'factor(year)'}[{v}]" for c, v, _ in table.rows()]
    expected = dict(zip(dummies.terms, dummies.coef, strict=True)) | {"factor(year)[2000]": 0}
    assert_allclose(table["estimate"], [expected[name] for name in names], atol=1e-10)
    crossed = lineal.fit(D, "y ~ 1 | g:day").absorbed_effects().row(0)
    mean = D.query("g == 'a' and year == 2000").y.mean()
    assert crossed == ("g:day", "a:2020-01-01", pytest.approx(mean))
    with pytest.raises(lineal.LinealError, match="no absorbed effects"):
        dummies.absorbed_effects()


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_each_row_without_a_prediction_says_why(missing, tmp_path):
    apart = D.assign(year=D.year + 10 * (D.state > 1))
    data = pd.concat([apart, apart[:1].assign(firm="alone")])
    new = {"x": 0.0, "firm": ["é0", "new", "alone", None, "é0", "é0"]}
    new["year"] = [2000, 2000, 2000, 2000, 2010, np.inf]
    reasons = [
        "uncertainty",
        "unseen level of firm",
        "singletons",
        "missing",
        "connect",
        "infinite",
    ]
    model = lineal.fit(data, "y ~ x | firm + year", missing=missing)
    for each in (model, reloaded(model, tmp_path)):
        table = each.intervals(new)
        assert table["prediction"].is_nan().to_list() == [False] + [True] * 5
        assert all(map(str.__contains__, table["note"], reasons)), table["note"].to_list()
        assert "singleton" not in table["note"][1] and "aliased" not in table["note"][4]
    assert "not the data" not in str(model.check(data))


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_a_row_must_keep_to_what_the_effects_absorb(scale):
    data = D.assign(size=D["size"] * scale)
    model = lineal.fit(data, "y ~ size + x + both | firm + year")
    assert np.isfinite(model.predict(data)).all()
    for column, step in (("size", scale / 100), ("both", 0.01)):
        table = model.intervals(data.assign(**{column: data[column] + step}))
        assert table["prediction"].is_nan().all()
        assert "effects absorb" in table["note"][0] and "connect" not in table["note"][0]


def test_many_crossed_text_levels(tmp_path, tune):
    ids = np.arange(60_000) // 2
    data = pd.DataFrame({"a": [f"id{i}" for i in ids // 2], "b": ids % 2 + ids // 2 % 3})
    data["y"] = np.random.default_rng(1).normal(size=len(ids))
    model = reloaded(lineal.fit(data, "y ~ 1 | a:b"), tmp_path)
    assert (tmp_path / "m.json").stat().st_size < 32 * 30_000
    means = data.groupby(["a", "b"]).y.transform("mean")
    assert_allclose(model.predict(data), means, atol=1e-12)
    shifted = data.assign(b=data.b + 1)
    assert (np.isnan(model.predict(shifted)) == (ids % 2 == 1)).all()
    tune(model_bytes=1000)
    with pytest.raises(lineal.LinealError, match="cannot be opened"):
        model.save(tmp_path / "large.json")
    assert not (tmp_path / "large.json").exists()


def test_changed_fields_with_a_valid_checksum(tmp_path):
    data = pd.concat([D, D[:1].assign(firm="alone")])
    lineal.fit(data, "y ~ x + size | firm + g:year | d ~ z").save(path := tmp_path / "m.json")
    original, chance, loaded = json.loads(path.read_text()), random.Random(0), 0
    for turn in range(600):
        content = original | {"effects": tampered(original["effects"], chance)}
        try:
            model = lineal.load(sealed(content if turn % 2 else tampered(original, chance), path))
            assert len(model.predict(data[-3:])) == 3 and len(model.absorbed_effects()) == 32
            loaded += 1
        except lineal.LinealError:
            pass
    assert 20 < loaded < 400
    del original["effects"]
    with pytest.raises(lineal.LinealError, match="effects are incomplete"):
        lineal.load(sealed(original, path))


@pytest.mark.parametrize(("formula", "dummies", "options"), CASES[:7])
def test_cross_validation_scores_as_dummies_do(formula, dummies, options):
    ours, theirs = (lineal.cross_validate(D, f, 5, **options) for f in (formula, dummies))
    for name in ("n", "rmse", "r2", "target_rmse", "target_r2"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-8), name


def test_cross_validation_counts_rows_of_unseen_levels():
    data = pd.concat([D, D[:2].assign(firm=["one", "other"])])
    scores = lineal.cross_validate(data, "y ~ x | firm", 5)
    assert scores.n == N and "leaves out 2 rows" in scores.notes[0] and "unseen" in scores.notes[0]
    with pytest.raises(lineal.LinealError, match="No fold could predict"):
        lineal.cross_validate(D, "y ~ x | firm", 5, groups="firm")


def test_cross_validation_with_instruments_refits_both_stages():
    data = D.assign(z=D.z.mask(D.index < 9))
    formula, where = "y ~ x + offset(o) | d ~ z", "year > 2000"
    folds, errors = lineal.fold_numbers(N, 4), []
    for fold in range(4):
        held = data[folds == fold].dropna().query(where)
        errors += [*held.y - lineal.fit(data[folds != fold], formula, where=where).predict(held)]
    scores = lineal.cross_validate(data, formula, 4, where=where)
    assert (scores.n, scores.rmse) == (
        len(errors),
        pytest.approx(np.mean(np.square(errors)) ** 0.5),
    )
    assert "leaves out" not in " ".join(scores.notes)
