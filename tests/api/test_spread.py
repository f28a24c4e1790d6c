"""Limits that follow the spread."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import lineal
from lineal import LinealError, LinealWarning

SIGMAS = {"a": 1.0, "b": 3.0, "c": 12.0}
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_t(2.5, n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
}


def table(seed, n=6000, noise="normal"):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.uniform(1, 5, n), "g": rng.choice([*SIGMAS], n)})
    d["w"] = rng.uniform(0.2, 5, n)
    return d.assign(y=200 + 4 * d.x + d.g.map(SIGMAS) * NOISES[noise](rng, n))


def widths(model, data, **options):
    limits = model.intervals(data, **options)
    return (limits["upper"] - limits["lower"]).to_numpy() / 2


def assert_covers(model, new, by):
    for _, rows in new.groupby(by):
        assert 0.925 < model.score(rows).coverage < 0.975


@pytest.fixture(scope="module")
def model():
    return lineal.fit(table(0), "y ~ x", spread="~ g + log(w)")


def test_limits_are_those_of_the_true_sigmas(model):
    new = {"x": 3.0, "g": [*SIGMAS], "w": 1.0}
    np.testing.assert_allclose(widths(model, new), 1.96 * np.array([*SIGMAS.values()]), 0.07)
    np.testing.assert_allclose(widths(model, new, level=0.5)[2], 0.6745 * 12, 0.07)
    assert any("~ g + log(w)" in note for note in model.notes)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("options", [{}, {"se": "hc3"}, {"penalty": lineal.Lasso()}])
def test_each_group_is_covered_and_the_fit_is_unchanged(noise, options):
    data = table(0, noise=noise)
    plain = lineal.fit(data, "y ~ x", **options)
    found = lineal.fit(data, "y ~ x", spread="~ g", **options)
    np.testing.assert_array_equal([found.coef, found.se], [plain.coef, plain.se])
    assert_covers(found, table(1, noise=noise), "g")


def test_groups_whose_noise_differs_in_shape():
    def shaped(seed):
        d, rng = table(seed), np.random.default_rng(seed + 5)
        flat = rng.uniform(-1, 1, len(d))
        return d.assign(y=d.x + np.where(d.g == "a", flat, 5 * rng.laplace(size=len(d))))

    assert_covers(lineal.fit(shaped(0), "y ~ x", spread="~ g"), shaped(1), "g")


def test_a_logged_target_and_the_fitted_value():
    def growing(seed):
        d, rng = table(seed), np.random.default_rng(seed + 5)
        return d.assign(y=np.exp(d.x + 0.05 * d.x**2 * rng.normal(size=len(d))))

    found, new = lineal.fit(growing(0), "log(y) ~ x", spread="~ log(.fitted)"), growing(1)
    assert_covers(found, new, new.x // 1)
    limits = found.intervals(new).to_pandas()
    assert found.score(new).coverage == new.y.between(limits.lower, limits.upper).mean()


def test_weights_and_a_condition():
    def weighted(seed):
        d = table(seed)
        return d.assign(y=np.where(d.x > 2, (d.y - 200 - 4 * d.x) / d.w**0.5, 1e6))

    data, new = weighted(0), weighted(1).query("x > 2")
    found = lineal.fit(data, "y ~ x", weights="w", where="x > 2", spread="~ g")
    assert_covers(found, new, "g")
    assert_covers(found, new, new.w > 1)


def test_counts_are_repeated_rows():
    data = table(0, 400).assign(n=np.arange(400) % 3 + 1)
    counted = lineal.fit(data, "y ~ x", counts="n", spread="~ g")
    repeated = lineal.fit(data.loc[data.index.repeat(data.n)], "y ~ x", spread="~ g")
    np.testing.assert_allclose(widths(counted, data), widths(repeated, data), 1e-6)


@pytest.mark.parametrize("penalty", [None, lineal.Ridge(alpha=1e-3)])
def test_residuals_of_many_terms_do_not_flatter(penalty):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(600, 200)), rng.normal(size=(4000, 200))
    y, truth = (np.exp(each[:, 0] / 2) * rng.normal(size=len(each)) for each in (X, new))
    found = lineal.fit(X, y, spread="~ x1", penalty=penalty)
    assert 0.925 < found.score(new, truth).coverage < 0.98


def test_rare_levels_and_zero_residuals_get_no_absurd_sigma():
    rng = np.random.default_rng(0)
    g = ["big"] * 2000 + ["twins"] * 2 + ["single"]
    data = pd.DataFrame({"g": g, "y": [*rng.normal(size=2000), 5, 5, 9]})
    found = widths(lineal.fit(data, "y ~ g", spread="~ g"), data[-4:])
    assert (found[1:] > found[0] / 2).all() and (found < 2 * found[0]).all()


def test_gaps_in_its_own_columns_drop_no_rows():
    data = table(0).assign(g=lambda d: d.g.where(d.g != "c"), w=lambda d: d.w.where(d.w < 4))
    found = lineal.fit(data, "y ~ x", spread="~ g + w")
    assert found.n == len(data)
    assert_covers(found, data, data.g.isna())
    with pytest.warns(LinealWarning, match="Imputed"):
        found = lineal.fit(data, "y ~ x + w", spread="~ g + w", missing="impute")
    assert_covers(found, data, data.g.isna())


def test_rows_that_lack_what_the_spread_needs(model):
    bare = model.intervals({"x": 3.0})
    assert bare["prediction"][0] == model.predict({"x": 3.0})[0]
    assert bare["lower"].is_nan().all() and "without 'g' and 'w'" in bare["note"][0]
    new = {"x": 3.0, "g": ["new", None, "a", "a"], "w": [1, 1, None, 1]}
    found = model.intervals(new)
    assert (found["prediction"] == bare["prediction"][0]).all()
    assert "unseen level 'new'" in found["note"][0] and found["note"][3] is None
    assert all(note.startswith("rough prediction interval") for note in found["note"][:3])
    pooled = np.quantile(abs(table(0).y - model.predict(table(0))), 0.95)
    np.testing.assert_allclose(widths(model, new)[:3], pooled, 0.02)
    with pytest.warns(LinealWarning, match="without a prediction interval"):
        assert np.isnan(model.score(table(1)[["x", "y"]]).coverage)


def test_sigma_is_held_beyond_the_training_range(model):
    ends = table(0).w.min(), table(0).w.max()
    beyond, at = (widths(model, {"x": 3.0, "g": "b", "w": w}) for w in ([-5, 1e9], [*ends]))
    np.testing.assert_allclose(beyond, at)


def test_saved_bit_for_bit(model):
    model.save(file := io.BytesIO())
    file.seek(0)
    loaded, new = lineal.load(file), table(1, 200).assign(g=["a", "c", "new", None] * 50)
    assert loaded.intervals(new).equals(model.intervals(new))
    assert loaded.notes == model.notes


def test_a_sample_is_the_same_from_every_source(tmp_path, tune):
    import dask.dataframe as dd

    tune(spread_rows=3000)
    data, options = table(0), {"spread": "~ g + ns(w, df=2)"}
    data.to_csv(tmp_path / "d.csv", index=False)
    expected = lineal.fit(data, "y ~ x", **options)
    assert_covers(expected, table(1), "g")
    for source in (tmp_path / "d.csv", dd.from_pandas(data, 3)):
        found = lineal.fit(source, "y ~ x", **options)
        np.testing.assert_allclose(widths(found, source), widths(expected, data), 1e-6)


def test_on_a_cluster(tmp_path, model):
    from distributed import Client, LocalCluster

    table(0).to_csv(path := tmp_path / "d.csv", index=False)
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        found = lineal.fit(path, "y ~ x", spread="~ g + log(w)", client=client)
        np.testing.assert_allclose(widths(found, path, client=client), widths(model, path), 1e-6)


def test_cross_validation_takes_it():
    data = table(0, 300)
    plain = lineal.cross_validate(data, "y ~ x")
    assert lineal.cross_validate(data, "y ~ x", spread="~ g").rmse == plain.rmse


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"spread": "y ~ g"}, "right side"),
        ("y ~ x", {"spread": ["g"]}, "right side"),
        ("y ~ x", {"spread": "~ gg"}, "gg"),
        ("log(y) ~ x", {"spread": "~ y"}, "not known for a new row"),
        ("y ~ lag(y)", {"spread": "~ y", "time": "w"}, "not known for a new row"),
        ("y ~ x", {"spread": "~ x | g"}, "takes no"),
        ("y ~ x", {"spread": "~ lag(x)", "time": "w"}, "takes no lag"),
        ("y ~ x", {"spread": "~ g", "quantile": 0.9}, "does not go with quantile"),
        ("y ~ x", {"spread": "~ g", "noise": "huber"}, "does not go with noise"),
        ("y ~ x", {"spread": "~ g", "solver": lineal.SGD()}, "does not go with solver"),
        ("y ~ x | g", {"spread": "~ g"}, "for effects"),
        ("y ~ 1 | x ~ w", {"spread": "~ g"}, "for instruments"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(table(0, 100), formula, **options)


def test_many_fits_refuse_it():
    with pytest.raises(LinealError, match="is for one fit"):
        lineal.fit_each(table(0, 100), "y ~ x", by="g", spread="~ x")


def test_too_few_rows_keep_one_sigma():
    data = table(0, 12)
    with pytest.warns(LinealWarning, match="has no effect"):
        found = lineal.fit(data, "y ~ x", spread="~ g")
    assert found.intervals(data).equals(lineal.fit(data, "y ~ x").intervals(data))


def test_check_advises_it_and_is_then_content():
    data = table(0)
    found = lineal.fit(data, "y ~ x + g").check(data).findings
    assert any("spread=\"~ g\" (--spread '~ g')" in each for each in found)
    after = lineal.fit(data, "y ~ x + g", spread="~ g").check(data)
    assert not after.findings and any("hc3" in note for note in after.notes)
    found = lineal.fit(data, "y ~ x + g", spread="~ x").check(data).findings
    assert any('spread="~ x + g"' in each for each in found)


def test_check_advises_a_search_for_interactions():
    data = table(0).assign(y=lambda d: d.y / 100 + d.x * d.w)
    found = " ".join(lineal.fit(data, "y ~ x + w").check(data).findings)
    assert 'lineal.search(data, "y") (lineal search DATA y)' in found


def test_the_commands(tmp_path):
    from lineal.cli.commands import app

    data, saved, page = (str(tmp_path / name) for name in ("d.csv", "m.json", "r.html"))
    table(0).to_csv(data, index=False)
    run = CliRunner().invoke
    flags = ["--spread", "~ g", "-o", saved, "--report", page]
    assert (
        "follow the spread"
        in run(app, ["fit", data, "y ~ x", *flags], catch_exceptions=False).stdout
    )
    limits = pd.read_csv(io.StringIO(run(app, ["predict", saved, data]).stdout))
    np.testing.assert_allclose((limits.upper - limits.lower) / 2, widths(lineal.load(saved), data))
    assert (
        f"{lineal.load(saved).score(data).coverage:.4f}"[:-1]
        in run(app, ["score", saved, data, "--json"]).stdout
    )
