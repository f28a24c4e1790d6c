"""The contract of every source with every estimator and covariance.

Each is refused up front for its declared reason, or gives the model that NumPy arrays give, which
prints, predicts, gives intervals, checks itself, and is saved and loaded bit for bit.
"""

import functools
import importlib.util
import itertools
import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import lineal
import lineal.sklearn
from lineal.estimators.choice import ESTIMATORS, choose
from lineal.estimators.ols import OLS
from lineal.estimators.pooled.estimator import Pooled

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 2))
Y = X @ [2.0, -3.0] + 4 + 0.1 * RNG.normal(size=240)
GROUPS = np.arange(240) % 40
TABLE = pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": Y, "g": GROUPS})

SOLVERS = [None, lineal.SGD()]
PENALTIES = [None, lineal.Ridge(1e-3), lineal.Lasso(folds=3), lineal.ElasticNet(1e-3)]
NOISES = ["gaussian", "huber", "laplace"]
ERRORS = ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"]
DEFAULTS = ("gaussian", "classical")
NUMBERS = ("coef", "se", "p_values", "n", "df_resid", "sigma", "r2", "loglik", "f_statistic")
ARRAYS = ["array", "sparse", "tensor", "dask array"]
TABLES = ["dict", "polars", "lazy", "pandas", "arrow", "csv", "parquet", "excel", "dask frame"]


def source(kind, folder):
    if kind == "tensor":
        return pytest.importorskip("torch").tensor(X), Y, GROUPS
    if kind == "dask array":
        return da.from_array(X, (120, 2)), da.from_array(Y, 120), da.from_array(GROUPS, 120)
    if kind in ARRAYS:
        return (X if kind == "array" else sparse.csr_array(X)), Y, GROUPS
    TABLE.write_csv(folder / "t.csv")
    TABLE.write_parquet(folder / "t.parquet")
    TABLE.write_excel(folder / "t.xlsx")
    data = {
        "dict": TABLE.to_dict(as_series=False),
        "polars": TABLE,
        "lazy": TABLE.lazy(),
        "pandas": TABLE.to_pandas(),
        "arrow": TABLE.to_arrow(),
        "csv": folder / "t.csv",
        "parquet": folder / "t.parquet",
        "excel": folder / "t.xlsx",
        "dask frame": dd.from_pandas(TABLE.to_pandas(), 2),
    }
    return data[kind], "y ~ x1 + x2", "g"


def reason_to_refuse(kind, solver, penalty, noise, errors):
    if errors != "classical" and (solver or penalty or noise != "gaussian"):
        return "standard errors"
    if penalty and noise != "gaussian":
        return "squared loss"
    return "Dask" if "dask" in kind and (solver or noise != "gaussian") else None


def choices():
    yield from itertools.product(SOLVERS, PENALTIES, NOISES, ERRORS)
    yield from itertools.product([None], [lineal.Pooling(folds=3)], NOISES, ERRORS)
    if importlib.util.find_spec("torch"):  # its steps are slow, so it meets each option once
        solver = lineal.SGD(engine="torch", batch_size=60)
        yield from ((solver, penalty, "gaussian", "classical") for penalty in PENALTIES)
        yield from ((solver, None, noise, "classical") for noise in NOISES[1:])
        yield from ((solver, None, "gaussian", errors) for errors in ERRORS[1:])


def options_of(choice, groups):
    """Returns the options of `fit` that are not at their defaults."""
    solver, penalty, noise, errors = choice
    options = {"solver": solver, "penalty": penalty, "noise": noise}
    options |= {"cluster": groups} if errors == "cluster" else {"se": errors}
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, str) and value in DEFAULTS)
    }


@functools.cache
def reference(choice):
    """Returns the model from NumPy arrays, with its intervals and its checks."""
    model = lineal.fit(X, Y, **options_of(choice, GROUPS))
    return model, model.intervals(X), model.check(X, Y)


def test_every_estimator_has_a_case():
    accepted = [choice for choice in choices() if not reason_to_refuse("array", *choice)]
    options = [options_of(each, "g") for each in accepted] + [{"absorbed": True}]
    options += [{"instruments": True}, {"quantile": 0.9}]
    assert {type(choose(each)) for each in options} == {OLS, Pooled, *ESTIMATORS}


@pytest.mark.parametrize("kind", ARRAYS + TABLES)
def test_every_source_in_one_process_fits_a_quantile(kind, tmp_path):
    data, target, _ = source(kind, tmp_path)
    if "dask" in kind:
        with pytest.raises(lineal.LinealError, match="one process"):
            lineal.fit(data, target, quantile=0.87)
        return
    model, expected = lineal.fit(data, target, quantile=0.87), lineal.fit(X, Y, quantile=0.87)
    assert_close([model.coef, model.se], [expected.coef, expected.se], kind)
    assert_saves_and_loads(model, model.intervals(data), data, tmp_path, kind)


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_absorbs_effects_as_dummies_do(kind, tmp_path):
    data, formula, groups = source(kind, tmp_path)
    for errors in ("classical", "hc0", "hc1"):
        model = lineal.fit(data, f"{formula} | {groups}", se=errors)
        whole = lineal.fit(np.c_[X, np.eye(40)[GROUPS, 1:]], Y, se=errors)
        assert_close([model.coef, model.se], [whole.coef[1:3], whole.se[1:3]], errors)
        assert all(term in str(model) for term in model.terms), errors


@pytest.mark.parametrize("kind", ARRAYS + TABLES)
def test_refusals_come_before_any_row_and_give_the_declared_reason(kind, tmp_path, monkeypatch):
    data, target, groups = source(kind, tmp_path)
    for estimator in (OLS, Pooled, *ESTIMATORS):
        monkeypatch.setattr(estimator, "fit", lambda *_: pytest.fail("It began to fit."))
    for choice in choices():
        if reason := reason_to_refuse(kind, *choice):
            options = options_of(choice, groups)
            with pytest.raises(lineal.LinealError, match=reason) as refused:
                lineal.fit(data, target, **options)
            declared = [each.refusal for each in ESTIMATORS if each.option in options]
            assert any(each and each in str(refused.value) for each in declared), choice


@pytest.mark.parametrize("kind", ARRAYS + TABLES)
def test_every_other_choice_gives_the_reference_model(kind, tmp_path):
    data, target, groups = source(kind, tmp_path)
    for choice in choices():
        if reason_to_refuse(kind, *choice):
            continue
        solver, _, _, errors = choice
        options = options_of(choice, groups)
        model = lineal.fit(data, target, **options)
        assert_close(model.coef, [4, 2, -3], choice, atol=0.03)
        assert not any("converge" in note for note in model.notes), choice
        intervals = model.intervals(data)
        assert_like_the_reference(model, intervals, data, kind, choice)
        assert_saves_and_loads(model, intervals, data, tmp_path, choice)
        if errors == "classical" and (solver is None or solver.engine == "native"):
            assert 0.08 < lineal.cross_validate(data, target, 2, **options).rmse < 0.12, choice


def assert_close(found, wanted, choice, atol=1e-12):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=atol, err_msg=str(choice))


def assert_like_the_reference(model, intervals, data, kind, choice):
    # SGD does not centre sparse columns, so it takes other steps, and stops at another point
    # within its tolerance. A standard error is 6e-3 here.
    other_steps = kind == "sparse" and bool(model.history)
    slack = 1e-5 if other_steps else 1e-12
    expected, expected_intervals, expected_checks = reference(choice)
    assert (model.terms, model.notes) == (expected.terms, expected.notes), choice
    for name in NUMBERS:
        assert_close(getattr(model, name), getattr(expected, name), (name, choice), slack)
    assert all(term in str(model) for term in model.terms), choice
    assert "<td" in model._repr_html_()

    predictions = model.predict(data)
    assert_close(predictions, model.coef[0] + X @ model.coef[1:], choice)
    assert_close(intervals["prediction"], predictions, choice)
    # Some predictions are near 0, so these digits are counted on the scale of the target.
    assert_close(intervals.drop("note"), expected_intervals.drop("note"), choice, max(slack, 1e-9))
    assert intervals["note"].equals(expected_intervals["note"]), choice
    if model.estimated.intervals:
        inside = (intervals["lower"].to_numpy() < Y) & (intervals["upper"].to_numpy() > Y)
        assert 0.9 < inside.mean() < 1, choice
    else:
        assert intervals["lower"].is_nan().all(), choice

    checks = model.check(data, Y if kind in ARRAYS else None)
    assert checks.rows == len(Y), choice
    assert not any("not the data" in note for note in checks.notes), choice
    assert (checks.findings, checks.notes) == (expected_checks.findings, expected_checks.notes)
    # Residuals are a tenth in size, and the statistics sum 240 of their powers.
    assert_close(checks.tests["statistic"], expected_checks.tests["statistic"], choice, 1e3 * slack)
    if not other_steps:  # or a last digit may round the other way
        assert str(checks) == str(expected_checks), choice
        # An array lacks the formula, which is the first line, and a name for its clusters.
        summary = re.sub(r"clustered by \w+ \((\d+)\)", r"clustered in \1 groups", str(model))
        assert summary.splitlines()[1:] == str(expected).splitlines()[1:], choice


def assert_saves_and_loads(model, intervals, data, folder, choice):
    model.save(folder / "model.json")
    loaded = lineal.load(folder / "model.json")
    assert str(loaded) == str(model), choice
    for name in NUMBERS:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name), str(choice))
    assert loaded.intervals(data).equals(intervals), choice
    loaded.save(folder / "again.json")
    assert (folder / "again.json").read_bytes() == (folder / "model.json").read_bytes(), choice


def readers(X, y, w):
    """A few numbers from each thing that reads blocks."""
    for options in [
        {"penalty": lineal.Ridge(0.1)},
        {"penalty": lineal.Lasso(folds=3)},
        {"noise": "huber"},
        {"noise": "laplace"},
        {"se": "hc3"},
        {"cluster": GROUPS},
    ]:
        model = lineal.fit(X, y, weights=w, **options)
        tied = options.get("noise") == "laplace"  # on indicators, many fits are as good
        yield model.estimated.settings["objective"] if tied else [*model.coef, *model.se, model.r2]
        yield lineal.cross_validate(X, y, 2, weights=w, **options).rmse
    for penalty in (None, lineal.Ridge(0.1)):
        yield lineal.cross_validate(X, y, "loo", weights=w, penalty=penalty).rmse
        yield lineal.Accumulator().add(X, y, weights=w).add(X[:50], y[:50]).fit(penalty).coef
    if not np.isnan(y).any():
        for name in ("LinearRegression", "RidgeCV", "LassoCV"):
            yield getattr(lineal.sklearn, name)().fit(X, y, w).coef_


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool])
def test_sparse_blocks_give_the_dense_answer(dtype, large, tune):
    rng = np.random.default_rng(1)
    dense = rng.uniform(1, 100, (240, 20)) * (rng.random((240, 20)) < [0.8, *[0.1] * 19])
    dense, w = dense.astype(dtype), None
    y = dense @ rng.normal(size=20) + rng.normal(size=240)
    if dtype in (np.float32, np.int8):
        w = rng.uniform(-0.1, 2, 240).clip(0)
    if dtype == np.float32:
        dense[::31, 2] = y[5::47] = np.nan
    expected = list(readers(dense, y, w))
    if large:
        tune(compiled_cells=0)
    for found, wanted in zip(readers(sparse.csr_matrix(dense), y, w), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9)
