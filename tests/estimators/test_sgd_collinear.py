"""SGD on nearly dependent columns: it reaches the least loss, or says that it has not."""

import re
import warnings

import numpy as np
import pytest

import lineal
from lineal import SGD, LinealWarning

pytestmark = pytest.mark.filterwarnings("error:SGD did not")
NAMES_THE_PAIR = r"epochs?: x[12](,| and) x[12]\b"


def near_copies(gap, n=2000, d=12, pairs=1):
    """Also the least-squares fit, from the pairs' differences, which are well conditioned."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = X @ rng.normal(size=d) + 2 + rng.normal(size=n)
    first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    X[:, second] = X[:, first] + gap * X[:, second]
    apart = np.c_[X, np.ones(n)]
    apart[:, second] = (X[:, second] - X[:, first]) / gap
    return X, y, apart @ np.linalg.lstsq(apart, y)[0]


@pytest.mark.parametrize("gap", [1e-8, 1e-9, 1e-11])
@pytest.mark.parametrize(("d", "pairs"), [(12, 5), (520, 1)])
def test_columns_that_agree_to_many_digits_are_no_copies(gap, d, pairs):
    X, y, best = near_copies(gap, d=d, pairs=pairs)
    assert np.linalg.norm(lineal.fit(X, y, solver=SGD()).predict(X) - best) < 0.05


@pytest.mark.parametrize(("gap", "epochs"), [(1e-13, None), (1e-10, 20)])
@pytest.mark.parametrize("noise", ["gaussian", "huber"])
def test_a_valley_that_was_not_crossed_is_named(gap, epochs, noise):
    X, y, best = near_copies(gap)
    with warnings.catch_warnings(action="ignore"):
        model = lineal.fit(X, y, solver=SGD(epochs=epochs), noise=noise)
    off = np.linalg.norm(model.predict(X) - best)
    assert off < 2 or re.search(NAMES_THE_PAIR, " ".join(model.notes))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("solver", [SGD(), SGD(epochs=20), SGD(0.02, 20, 3)])
def test_rounding_between_copies_is_no_valley(dtype, solver):
    X, y, _ = near_copies(1.0, 3000, 3, pairs=0)
    model = lineal.fit(np.c_[X, 0.1 * X[:, 0] + X[:, 1]].astype(dtype), y, solver=solver)
    assert np.abs(model.coef).max() < 10


@pytest.mark.parametrize("noise", ["gaussian", "huber", "laplace"])
def test_a_polynomial_as_hard_as_filip(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, -3, 82)
    X, y = x[:, None] ** np.arange(1, 11), np.tanh(2 * x + 12) + 0.03 * rng.normal(size=82)
    exact, model = (lineal.fit(X, y, noise=noise, solver=solver) for solver in (None, SGD()))
    assert (
        np.abs(model.coef - exact.coef) < (0.3 if noise == "laplace" else 0.02) * exact.se
    ).all()


@pytest.mark.parametrize("epochs", [1, 3])
@pytest.mark.parametrize("rows", [3000, 30_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"noise": "huber"}, {"penalty": lineal.Ridge(1e-9)}, {"penalty": lineal.Lasso(1e-7)}],
)
def test_a_short_plain_run_warns_of_a_valley(epochs, rows, options):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, rows))
    X, solver = np.c_[a, a + 0.001 * b, c], SGD(0.03, 10, epochs)
    with pytest.warns(LinealWarning, match=NAMES_THE_PAIR):
        lineal.fit(X, a + b + noise, solver=solver, **options)  # the valley holds half the loss
    lineal.fit(X, a + noise, solver=solver, **options)  # and here next to none


@pytest.mark.parametrize("gap", [1e-7, 1e-8, 1e-10])
def test_huber_steps_settle_at_the_bottom_of_a_valley(gap):
    X, y, _ = near_copies(gap, d=10)
    exact, model = (lineal.fit(X, y, noise="huber", solver=s) for s in (None, SGD()))
    assert (np.abs(model.coef - exact.coef) < 0.02 * exact.se).all()


@pytest.mark.parametrize(("noise", "allowed"), [("huber", 0.02), ("laplace", 0.5)])
@pytest.mark.parametrize("span", [(1, 3), (0, 100), (5, 10)])
@pytest.mark.parametrize("rows", [82, 5000])
def test_robust_fits_reach_the_optimum_on_raw_powers(noise, allowed, span, rows):
    rng = np.random.default_rng(1)
    u = rng.uniform(size=rows)
    y = np.sin(8 * u) + 0.1 * rng.standard_t(3, rows)
    X = np.interp(u, (0, 1), span)[:, None] ** np.arange(1, 11)
    orthogonal = np.polynomial.legendre.legvander(2 * u - 1, 10)[:, 1:]
    exact, model = (
        lineal.fit(orthogonal, y, noise=noise),
        lineal.fit(X, y, noise=noise, solver=SGD()),
    )
    fitted = exact.coef[0] + orthogonal @ exact.coef[1:]
    assert np.linalg.norm(model.coef[0] + X @ model.coef[1:] - fitted) < allowed * exact.sigma


@pytest.mark.parametrize("penalty", [lineal.Lasso(0.01), lineal.ElasticNet(0.01)])
def test_a_lasso_with_more_columns_than_rows(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 80)) + rng.normal(size=(30, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=30)
    exact, model = (lineal.fit(X, y, penalty=penalty, solver=s) for s in (None, SGD()))
    assert np.abs(model.coef - exact.coef).max() < 1e-3


def test_laplace_steps_do_not_stop_short_on_few_rows_of_raw_powers():
    rng = np.random.default_rng(37)
    for _ in range(8):
        u = rng.uniform(size=30) ** 3
        X, y = (2 * u[:, None]) ** np.arange(1, 11), np.sin(8 * u) + 0.1 * rng.standard_t(1, 30)
        exact, model = (lineal.fit(X, y, noise="laplace", solver=s) for s in (None, SGD()))
        assert np.linalg.norm(model.predict(X) - exact.predict(X)) < 0.3 * exact.sigma
