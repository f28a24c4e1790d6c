"""An offset gives the fit of the target less the offset, and comes back in each prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

RNG = np.random.default_rng(8)
x, z, w = RNG.uniform(1, 4, (3, 60))
y = np.exp(0.3 * x + z + RNG.normal(0, 0.3, 60))
DATA = pd.DataFrame(
    {"x": x, "z": z, "w": w, "y": y, "g": np.resize([*"abc"], 60), "row": range(60)}
)
OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "hc3": {"se": "hc3"},
    "cluster": {"cluster": "g"},
    "ridge": {"penalty": lineal.Ridge(alpha=0.1)},
    "lasso": {"penalty": lineal.Lasso()},
    "huber": {"noise": "huber"},
    "laplace": {"noise": "laplace"},
    "sgd": {"solver": lineal.SGD()},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_each_estimator(name):
    model = lineal.fit(DATA, "y ~ x + offset(9 * z)", **OPTIONS[name])
    less = lineal.fit(DATA, "I(y - 9 * z) ~ x", **OPTIONS[name])
    assert_allclose([*model.coef, *model.se, model.r2], [*less.coef, *less.se, less.r2])
    for column in ("prediction", "lower", "mean_upper"):
        assert_allclose(model.intervals(DATA)[column], less.intervals(DATA)[column] + 9 * z)
    ours, theirs = model.diagnostics(DATA), less.diagnostics(DATA)
    assert_allclose(ours.drop("fitted"), theirs.drop("fitted"), atol=1e-9)
    assert_allclose(ours["fitted"] + ours["residual"], y)


@pytest.mark.parametrize("noise", ["huber", "laplace"])
def test_a_robust_fit_whose_rows_go_to_disk(noise, tmp_path, monkeypatch):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    monkeypatch.setattr("lineal.design.cached._MOST_HELD_BYTES", 0)
    model = lineal.fit(tmp_path / "d.csv", "log(y) ~ x + offset(z)", noise=noise)
    assert_allclose(model.coef, lineal.fit(DATA, "I(log(y) - z) ~ x", noise=noise).coef)


def test_predictions_keep_the_total():
    assert_allclose(lineal.fit(DATA, "log(y) ~ x + offset(z)").predict(DATA).sum(), y.sum())


@pytest.mark.filterwarnings("ignore:Predictions are scaled")
@pytest.mark.parametrize("name", ["plain", "weights", "ridge"])
@pytest.mark.parametrize("right", ["x", "scale(x)"])  # the second takes no shortcut
@pytest.mark.parametrize("target", ["y", "log(y)", "sqrt(y)"])
def test_cross_validation_is_that_of_separate_fits(target, right, name):
    formula, options, data = f"{target} ~ {right} + offset(z)", OPTIONS[name], DATA[:12]
    weights = data.w if "weights" in options else None
    for groups, how in ((data.g, {"folds": 3, "groups": "g"}), (data.row, {"folds": "loo"})):
        predicted = np.empty(len(data))
        for held in (groups == group for group in groups.unique()):
            predicted[held] = lineal.fit(data[~held], formula, **options).predict(data[held])
        found = lineal.cross_validate(data, formula, **how, **options)
        squares = np.average((data.y - predicted) ** 2, weights=weights)
        total = np.average((data.y - np.average(data.y, weights=weights)) ** 2, weights=weights)
        assert_allclose([found.target_rmse**2, found.target_r2], [squares, 1 - squares / total])


def test_held_out_r2_is_of_the_target_less_the_offset():
    ours, theirs = (lineal.cross_validate(DATA, f) for f in ("y ~ x + offset(z)", "I(y - z) ~ x"))
    assert_allclose([ours.r2, ours.rmse], [theirs.r2, theirs.rmse])


def test_an_offset_is_never_imputed():
    gappy = DATA.assign(z=DATA.z.mask(DATA.row < 5))
    with pytest.warns(UserWarning, match="Dropped 5 rows"):
        model = lineal.fit(gappy, "y ~ x + offset(z)", missing="impute")
    assert_allclose(model.coef, lineal.fit(DATA[5:], "y ~ x + offset(z)").coef)
    with pytest.warns(UserWarning, match="5 rows could not be predicted"):
        model.predict(gappy)


def test_an_undefined_offset_is_named():
    with pytest.raises(lineal.LinealError, match=r"log\(z - 2\) needs a positive number"):
        lineal.fit(DATA, "y ~ x + offset(log(z - 2))")


def test_comparing_models():
    ours = [lineal.fit(DATA, f"y ~ {right} + offset(z)") for right in ("1", "x + g")]
    theirs = [lineal.fit(DATA, f"I(y - z) ~ {right}") for right in ("1", "x + g")]
    assert_allclose(lineal.compare(*ours).f, lineal.compare(*theirs).f)
    with pytest.raises(lineal.LinealError):
        lineal.compare(ours[0], lineal.fit(DATA, "y ~ x"))


def test_accumulators_with_other_offsets_do_not_merge():
    first, second = (lineal.Accumulator(f"y ~ x + offset({k} * z)").add(DATA) for k in (1, 2))
    with pytest.raises(lineal.LinealError, match="differ in their terms"):
        first.merge(second)


def test_the_tests_of_residuals_are_those_of_the_difference():
    formulas = "log(y) ~ x + offset(z)", "I(log(y) - z) ~ x"
    ours, theirs = (lineal.fit(DATA, formula).check(DATA).tests for formula in formulas)
    assert_allclose(ours["statistic"], theirs["statistic"])


def test_a_torch_module_is_refused():
    pytest.importorskip("torch")
    with pytest.raises(lineal.LinealError, match="would leave out an offset"):
        lineal.fit(DATA, "y ~ x + offset(z)").to_torch()
