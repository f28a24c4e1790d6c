"""Ten digits against exact arithmetic, on both sets of kernels."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from exact import assert_digits, exact_fit, with_ones
from scipy import sparse

import lineal
from lineal.estimators import least_squares


@pytest.fixture(params=["portable", "compiled"], autouse=True)
def kernels(request, tune):
    limit = 0 if request.param == "compiled" else float("inf")
    tune(compiled_cells=limit)


def awkward(kind, rng, rows=700):
    X, noise = rng.normal(size=(rows, 3)), 1.0
    match kind:
        case "close fit":
            noise = 1e-7
        case "correlated":
            X = X * 1e-7 + rng.normal(size=(rows, 1))
        case "powers":
            X = rng.uniform(1990, 2020, (rows, 1)) ** [1, 2, 3]
        case "heavy tails":
            X = np.exp(4 * X)
        case "repeated values":
            X, noise = np.sort(rng.random((rows, 3)) < [0.2, 0.5, 0.7], axis=0) * 1.1, 0.01
    y = X @ [1.0, 0.0, -2.0] + noise * rng.normal(size=rows)
    match kind:
        case "offsets":
            X, y = X + np.array([1.7e9, 1e13, -4e6]), y + 1e11
        case "units":
            X, y = X * [1e-170, 1e160, 1.0], y * 1e100
        case "sorted":
            X, y = X[np.argsort(y)], np.sort(y)
    return X, y


def stated_digits(model):
    return int(model.notes[0].split("trust about ")[1].split()[0])


KINDS = ["plain", "close fit", "correlated", "powers", "heavy tails", "repeated values"]


@pytest.mark.parametrize("kind", [*KINDS, "offsets", "units", "sorted"])
@pytest.mark.parametrize("weighted", [False, True])
def test_awkward_data(kind, weighted):
    rng = np.random.default_rng(1)
    X, y = awkward(kind, rng)
    weights = np.exp(3 * rng.normal(size=len(y))) if weighted else None
    model = lineal.fit(X, y, weights=weights)
    assert_digits(model, exact_fit(with_ones(X), y, weights))
    assert model.notes == []


@pytest.mark.parametrize("kind", KINDS)
def test_without_intercept(kind):
    X, y = awkward(kind, np.random.default_rng(2))
    assert_digits(lineal.fit(X, y, intercept=False), exact_fit(X, y))


@pytest.mark.parametrize("kind", ["plain", "close fit", "repeated values", "offsets"])
def test_a_million_rows_whose_roundings_all_lean_one_way(kind):
    X, y = awkward(kind, np.random.default_rng(3), rows=100)
    model = lineal.fit(X.repeat(10_000, axis=0), y.repeat(10_000))
    assert_digits(model, exact_fit(with_ones(X), y, repeats=10_000))


@pytest.mark.parametrize(("offset", "spread"), [(0, 30), (1.7e9, 86400), (1.7e9, 30)])
@pytest.mark.parametrize("repeats", [1, 400])
def test_categories_and_their_slopes(offset, spread, repeats):
    rng = np.random.default_rng(4)
    a, b = rng.integers(0, 3, 400), rng.integers(0, 2, 400)
    x, w = offset + spread * rng.normal(size=400), rng.uniform(0.1, 5, 400)
    y = 30 * a * (x - offset) / spread + b + rng.normal(size=400)
    A = [a == 1, a == 2]
    design = with_ones(np.column_stack([x, *A, b, *(x * d for d in A), *(b * d for d in A)]))
    table = pl.DataFrame({"y": y, "x": x, "a": np.array(list("pqr"))[a], "b": b == 1, "w": w})
    table = pl.concat([table] * repeats).sort("a", descending=True)
    model = lineal.fit(table, "y ~ x * a + a * b", weights="w")
    # A slope by category is not shifted, so a minute of epoch seconds may cost digits, with a note.
    digits = stated_digits(model) if offset / spread > 1e7 and model.notes else 10
    assert_digits(model, exact_fit(design, y, w, repeats), digits)


def test_many_levels_take_one_pass_and_keep_their_digits(monkeypatch):
    monkeypatch.delattr(least_squares, "solve_extended")
    rng, levels, repeats = np.random.default_rng(11), 450, 500
    y = rng.normal(size=(levels, 4)) + 3 * rng.normal(size=(levels, 1)) * (np.c_[:levels] % 2)
    table = {"y": y.repeat(repeats), "g": np.arange(levels).repeat(4 * repeats)}
    model = lineal.fit(table, "y ~ factor(g)")
    means = [sum(map(Fraction, row)) / 4 for row in y]
    squares = sum(
        (Fraction(v) - mean) ** 2 for row, mean in zip(y, means, strict=True) for v in row
    )
    variance = float(squares * repeats / (y.size * repeats - levels) / (4 * repeats))
    coef = np.array([means[0], *(mean - means[0] for mean in means[1:])], float)
    assert_digits(model, (coef, np.sqrt(variance * np.r_[1, [2] * (levels - 1)])))


@pytest.mark.parametrize("width", [1, 2, 3, 5, 6, 7, 45, 47, 48, 70, 101, 170])
def test_every_shape_of_panel(width, monkeypatch):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(1111, width))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    expected = np.linalg.lstsq(with_ones(X), y)[0]
    np.testing.assert_allclose(lineal.fit(X, y).coef, expected, atol=1e-11)
    monkeypatch.setattr(least_squares, "solve_plain", lambda *_: None)  # for the extended pass
    copied = lineal.fit(np.column_stack([X, X[:, 0]]), y)
    np.testing.assert_allclose(copied.coef, [*expected, np.nan], atol=1e-11)


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
    ],
)
def test_any_dtype_and_layout(arrange):
    rng = np.random.default_rng(5)
    X = rng.integers(-300, 300, (1000, 7)).astype(float)
    y = X.sum(axis=1) + 100 * rng.normal(size=len(X))
    given = arrange(X.copy())
    assert_digits(lineal.fit(given, y[:, None]), exact_fit(with_ones(X), y))
    np.testing.assert_array_equal(given, X)


@pytest.mark.parametrize("kind", ["plain", "close fit", "offset", "one-hot", "correlated"])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_rows(kind, weighted, tune):
    tune(sparse_share=2)
    rng = np.random.default_rng(10)
    X = rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.2)
    match kind:
        case "offset":
            X[:, 2] = (1e9 + rng.normal(size=300)) * (np.arange(300) != 7)
        case "one-hot":
            X[:, 2:] = np.eye(3)[rng.integers(0, 3, 300)] * 1.1
        case "correlated":
            X[:, 4] = X[:, 0] + 1e-8 * X[:, 4]
    y = X @ [1, -2, 0, 3, 0.5] + rng.normal(size=300) * (1e-7 if kind == "close fit" else 1)
    weights = np.exp(rng.normal(size=300)) if weighted else None
    given = sparse.csr_array(np.tile(X, (40, 1)))
    model = lineal.fit(given, np.tile(y, 40), weights=np.tile(weights, 40) if weighted else None)
    kept = ~np.isnan(model.coef)
    assert kept.tolist() == [True] * 5 + [kind != "one-hot"]
    coef, se = exact_fit(with_ones(X)[:, kept], y, weights, repeats=40)[:2]
    assert (np.abs(model.coef[kept] - coef) <= 1e-10 * np.maximum(np.abs(coef), se)).all()
    np.testing.assert_allclose(model.se[kept], se, rtol=1e-10)


def test_thread_count_changes_no_bit(monkeypatch):
    rng = np.random.default_rng(6)
    table = {"x": rng.normal(size=700_000), "y": rng.normal(size=700_000)}
    table["g"] = np.sort(rng.integers(0, 30, 700_000))[::-1]
    found = []
    for threads in ("1", "3"):
        monkeypatch.setenv("LINEAL_THREADS", threads)
        model = lineal.fit(table, "y ~ x * factor(g)")
        found.append((model.coef.tobytes(), model.se.tobytes()))
    assert found[0] == found[1]


def test_digits_are_stated_when_extended_precision_falls_short():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(200, 1)) + 3e-13 * rng.normal(size=(200, 2))
    y = rng.normal(size=200)
    with pytest.warns(lineal.LinealWarning, match="ill-conditioned"):
        model = lineal.fit(X, y)
    digits = stated_digits(model)
    assert 2 <= digits < 10
    assert_digits(model, exact_fit(with_ones(X), y), digits)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_a_sum_that_is_exact_only_to_rounding_is_aliased(dtype, unit):
    rng = np.random.default_rng(8)
    net, tax = rng.uniform(100, 900, (2, 300)).round(2)
    X = (np.column_stack([net, tax, (net + tax).round(2)]) * unit).astype(dtype)
    y = net + rng.normal(size=300)
    model = lineal.fit(X, y)
    assert np.isnan(model.coef).tolist() == [False, False, False, True]
    assert "x3 is a combination of x1 and x2" in model.notes[0]
    np.testing.assert_allclose(model.coef[:3], exact_fit(with_ones(X[:, :2]), y)[0], rtol=1e-10)
    assert np.isfinite(model.predict(X)).all()


def dependent(kind, rng, rows):
    x, z = (100 * rng.normal(size=(2, rows))).round(2)
    last = {"sum": (x + z).round(2), "affine": 1.8 * x + 32, "constant": 0 * x + 1.1, "zero": 0 * x}
    return np.column_stack([x, z, last[kind], rng.normal(size=rows)])


@pytest.mark.parametrize("kind", ["sum", "affine", "constant", "zero"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_plain_alias_needs_no_extended_pass(kind, weighted, monkeypatch):
    monkeypatch.delattr(least_squares, "solve_extended")
    rng = np.random.default_rng(12)
    X, weights = dependent(kind, rng, 200), rng.uniform(1, 9, 200) if weighted else None
    y = X[:, 0] + 10 * rng.normal(size=200)
    given = (None if v is None else v.repeat(300, axis=0) for v in (X, y, weights))
    model = lineal.fit(next(given), next(given), weights=next(given))
    coef, se = exact_fit(with_ones(X[:, [0, 1, 3]]), y, weights, repeats=300)
    np.testing.assert_allclose(model.coef, np.insert(coef, 3, np.nan), rtol=1e-10)
    np.testing.assert_allclose(model.se, np.insert(se, 3, np.nan), rtol=1e-10)
    X[1, 2] += 0.01
    assert np.flatnonzero(np.isnan(model.predict(X))).tolist() == [1]


@pytest.mark.parametrize("kind", ["sum", "zero"])
def test_one_late_row_that_breaks_a_relation_keeps_the_term(kind):
    rng = np.random.default_rng(13)
    X, y = dependent(kind, rng, 20_000), rng.normal(size=20_000)
    X[-2, 2] += 1e-5 if kind == "sum" else 1e-100
    assert_digits(lineal.fit(X, y), exact_fit(with_ones(X), y))


def test_extreme_units_decide_no_rank(tmp_path):
    x, z, y = np.random.default_rng(14).normal(size=(3, 20_000))
    assert lineal.fit(np.c_[x, z * 1e-303], y * 1e-10).rank == 3
    lineal.fit(np.c_[x, np.full(len(x), 1e200)], y).save(tmp_path / "model.json")
    found = lineal.load(tmp_path / "model.json").predict([[1, 1e200], [1, 2e200]])
    assert np.isnan(found).tolist() == [False, True]


def test_gaps_in_a_large_array_are_dropped_and_infinities_named():
    rng = np.random.default_rng(9)
    X, y = rng.normal(size=(400_000, 2)), rng.normal(size=400_000)
    X[:250_000, 1], y[-1] = np.nan, np.nan
    model = lineal.fit(X, y)
    np.testing.assert_allclose(
        model.coef, lineal.fit(X[250_000:-1], y[250_000:-1]).coef, atol=1e-13
    )
    assert model.notes == [
        "Dropped 250,001 rows with missing values: 'x2' in 250,000 and 'y' in 1. To keep the rows "
        'that have a target, use missing="impute" (--missing impute).'
    ]
    X[300_001, 0] = -np.inf
    with pytest.raises(lineal.LinealError, match=r"Row 300001 .*'x1'.*infinite"):
        lineal.fit(X, y)


@pytest.mark.parametrize("huge", [1e14, 1e17, 1e40, 1e140])
@pytest.mark.parametrize("kind", ["target and predictor", "target with a dummy", "two rows"])
def test_huge_rows_that_the_fit_passes_through_hide_no_residual(kind, huge):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.uniform(0.5, 2, 200)
    y = 1 + X @ [2, 1] + rng.normal(size=200)
    rows = [3, 90] if kind == "two rows" else [3]
    X[rows, 0] = y[rows] = huge
    X[rows, 1] = 0.0
    if kind == "target with a dummy":
        X[:, 0] = np.arange(200) == 3
    model = lineal.fit(X, y, weights=weights)
    assert_digits(model, exact_fit(with_ones(X), y, weights))
    assert not model.notes
    np.testing.assert_allclose(model.predict(X[:3]), with_ones(X[:3]) @ model.coef, rtol=1e-12)


@pytest.mark.parametrize("huge", [1e17, 1e40])
def test_an_exact_fit_stays_exact_beside_a_huge_row(huge):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[3, 0] = huge
    model = lineal.fit(X, 1 + X @ [2, 0.3])
    assert model.sigma == 0
    np.testing.assert_allclose(model.coef, [1, 2, 0.3], rtol=1e-12)
