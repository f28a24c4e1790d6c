"""Robust and clustered errors keep ten digits, against exact fractions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import exact_robust_errors, with_ones
from numpy.testing import assert_allclose

import lineal
from lineal.inference import sandwich

ROWS = 48
CLUSTERS = np.arange(ROWS) % 12


def close_fit(rng):
    clock = 1.7e9 + 60.0 * np.arange(ROWS)
    return clock[:, None], clock * (1 + 2e-6) + rng.normal(0, 1e-5, ROWS)


def far_target(rng):
    return rng.normal(size=(ROWS, 2)), 1e11 + rng.normal(size=ROWS)


def near_copies(rng):
    x = rng.normal(size=ROWS)
    return np.column_stack([x, x + rng.normal(0, 1e-9, ROWS)]), x + rng.normal(size=ROWS)


def raw_powers(rng):
    x = rng.uniform(-9, -3, ROWS)
    return x[:, None] ** np.arange(1, 9), np.sin(x) + rng.normal(0, 0.01, ROWS)


def high_leverage(rng):
    X = rng.normal(size=(ROWS, 2))
    X[7, 0] = 4e4
    return X, X.sum(axis=1) + rng.normal(size=ROWS)


def quiet_group(rng):
    loud = np.arange(ROWS) >= ROWS // 2
    return loud[:, None] * 1.0, 3 + rng.normal(size=ROWS) * np.where(loud, 1, 1e-4)


def options(kind, clusters=CLUSTERS):
    return {"cluster": clusters} if kind == "cluster" else {"se": kind}


@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc2", "hc3", "cluster"])
@pytest.mark.parametrize(
    "make", [close_fit, far_target, near_copies, raw_powers, high_leverage, quiet_group]
)
def test_hard_cases_keep_ten_digits(make, kind):
    rng = np.random.default_rng(0)
    X, y = make(rng)
    weights = rng.uniform(0.2, 3, ROWS) if kind in ("hc1", "hc3", "cluster") else None
    model = lineal.fit(X, y, weights=weights, **options(kind))
    exact = exact_robust_errors(with_ones(X), y, kind, weights, CLUSTERS)
    assert_allclose(model.se, exact, rtol=1e-10)
    assert not any("digit" in note for note in model.notes)


@pytest.mark.parametrize("kind", ["hc3", "cluster"])
def test_files_categories_and_aliases_keep_them_too(kind, tmp_path, tune):
    tune(piece_bytes=600)
    X, y = close_fit(np.random.default_rng(1))
    late = np.arange(ROWS) % 5 < 2
    d = pd.DataFrame({"x": X[:, 0], "y": y, "g": np.where(late, "b", "a"), "firm": CLUSTERS})
    d.to_csv(tmp_path / "d.csv", index=False)
    model = lineal.fit(tmp_path / "d.csv", "y ~ x + I(2 * x) + g", **options(kind, "firm"))
    exact = exact_robust_errors(with_ones(np.column_stack([X, late])), y, kind, None, CLUSTERS)
    assert_allclose(model.se, np.insert(exact, 2, np.nan), rtol=1e-10)
    model.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").table().equals(model.table())


@pytest.mark.parametrize("kind", ["hc2", "cluster"])
@pytest.mark.parametrize("unit", [1e-140, 1.0, 1e130])
def test_sparse_rows_in_any_unit_without_an_intercept(kind, unit):
    X, y = close_fit(rng := np.random.default_rng(2))
    y += rng.normal(0, 1e-3, ROWS)
    model = lineal.fit(scipy.sparse.csr_array(X), y * unit, intercept=False, **options(kind))
    assert_allclose(model.se, exact_robust_errors(X, y * unit, kind, None, CLUSTERS), rtol=1e-10)


def test_digits_that_cannot_be_kept_are_noted():
    rng, loud = np.random.default_rng(3), np.arange(ROWS) >= ROWS // 2
    y = rng.normal(size=ROWS) * np.where(loud, 1, 1e-6)
    with pytest.warns(lineal.LinealWarning, match="trust about 9 digits"):
        model = lineal.fit(loud[:, None] * 1.0, y, se="hc0")
    assert_allclose(model.se, exact_robust_errors(with_ones(loud), y, "hc0"), rtol=1e-9)


@pytest.mark.parametrize("kind", ["hc0", "hc3", "cluster"])
def test_ordinary_data_takes_no_precise_pass(kind, monkeypatch):
    monkeypatch.delattr(sandwich, "PreciseScores")
    rng, n = np.random.default_rng(4), 20_000
    d = pd.DataFrame({"year": rng.integers(1990, 2020, n), "area": rng.lognormal(5, 1, n)})
    d = d.assign(g=rng.zipf(1.5, n).clip(max=100), firm=rng.integers(0, 40, n))
    d["y"] = 3e3 * d.area + 50 * d.year + rng.normal(size=n) * 20 * d.area
    model = lineal.fit(d, "y ~ year + area + I(area^2) + factor(g)", **options(kind, "firm"))
    assert (model.se > 0).all()
