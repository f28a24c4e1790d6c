"""Synthetic data, minibatches, the losses and the plot of the history."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import lineal
from lineal import LinealError
from lineal.cli.commands import app


def test_synthetic_data_has_the_stated_distribution():
    X, y = lineal.synthetic_data([2, -3.4], 4.2, n=200_000, noise=0.5, seed=0)
    assert (X.shape, y.shape, X.dtype, y.dtype) == ((200_000, 2), (200_000,), float, float)
    standard = np.c_[X, (y - X @ [2, -3.4] - 4.2) / 0.5]
    assert_allclose(standard.mean(axis=0), 0, atol=0.01)
    assert_allclose(np.cov(standard.T), np.eye(3), atol=0.01)


def test_the_seed_fixes_synthetic_data():
    first, again, other = (lineal.synthetic_data([1], 0, seed=seed)[1] for seed in (1, 1, 2))
    assert len(first) == 1000
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize(
    "bad", [{"n": 0}, {"noise": -1}, {"seed": -1}, {"b": np.nan}, {"w": [np.inf]}, {"w": ["a"]}]
)
def test_synthetic_data_refuses_bad_input(bad):
    with pytest.raises(LinealError):
        lineal.synthetic_data(**{"w": [1], "b": 0} | bad)


def test_synth_streams_the_same_data(tmp_path, tune):
    tune(synthetic_cells=100)
    options = [
        "--rows",
        "77",
        "--coef",
        "-1,2,3",
        "--intercept",
        "5",
        "--noise",
        "2",
        "--seed",
        "3",
    ]
    CliRunner().invoke(app, ["synth", "-o", str(tmp_path / "d.csv"), *options])
    table = pl.read_csv(tmp_path / "d.csv")
    assert table.columns == ["x1", "x2", "x3", "y"]
    assert_array_equal(table, np.c_[lineal.synthetic_data([-1, 2, 3], 5, 77, 2, seed=3)])
    assert CliRunner().invoke(app, ["synth", *options]).stdout == (tmp_path / "d.csv").read_text()


@pytest.mark.parametrize("option", [["--rows", "0"], ["--coef", "a"], ["--noise", "-1"]])
def test_synth_writes_nothing_from_bad_options(option, tmp_path):
    with pytest.raises(LinealError):
        CliRunner().invoke(
            app, ["synth", "-o", str(tmp_path / "d.csv"), *option], catch_exceptions=False
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "form", [np.array, list, pl.Series, lambda y: pd.Series(y, index=y[::-1]), pd.DataFrame]
)
def test_minibatches_give_each_row_once_and_keep_rows_together(form):
    y = np.arange(25)
    batches = list(lineal.minibatches(sparse.csr_array(y[:, None]), form(y), batch_size=10, seed=0))
    assert [len(rows) for _, rows in batches] == [10, 10, 5]
    order = np.random.default_rng(0).permutation(25)
    assert_array_equal(np.concatenate([X.toarray()[:, 0] for X, _ in batches]), order)
    assert_array_equal(np.concatenate([np.asarray(rows).ravel() for _, rows in batches]), order)


def test_minibatches_reshuffle_from_a_generator_or_not_at_all():
    def epoch(**options):
        return [y.tolist() for (y,) in lineal.minibatches(np.arange(5), batch_size=3, **options)]

    rng = np.random.default_rng(0)
    assert epoch(seed=rng) != epoch(seed=rng)
    assert epoch(shuffle=False) == [[0, 1, 2], [3, 4]]


def test_minibatches_refuse_bad_input_at_once():
    with pytest.raises(LinealError, match="one length"):
        lineal.minibatches(np.ones(3), np.ones(4), batch_size=2)
    with pytest.raises(LinealError, match="batch_size"):
        lineal.minibatches(np.ones(3), batch_size=0)


@pytest.mark.parametrize(
    ("predicted", "actual"),
    [
        ([1, 5], [2, 3]),
        ([[1], [5]], [2, 3]),
        ([1, 5], [[2], [3]]),
        (np.uint8([1, 5]), np.uint8([2, 3])),
        (pd.Series([1, 5]), pd.Series([2, 3], index=[1, 2])),
        ([[1], [5]], pd.Series([2, 3])),
    ],
)
def test_squared_loss_pairs_rows_by_position(predicted, actual):
    assert np.ravel(lineal.squared_loss(predicted, actual)).tolist() == [0.5, 2]


def test_the_losses_refuse_bad_input():
    with pytest.raises(LinealError, match="do not match"):
        lineal.squared_loss(np.ones((3, 3)), np.ones(3))
    with pytest.raises(LinealError, match="positive"):
        lineal.normal_density(0, sd=0)


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (0, 2), (3, 1)])
def test_the_density_and_the_likelihood_are_scipys(mean, sd):
    x = np.linspace(-7, 7, 29)
    assert_allclose(lineal.normal_density(x, mean, sd), stats.norm.pdf(x, mean, sd), rtol=1e-13)
    assert_allclose(lineal.gaussian_nll(mean, x, sd), -stats.norm.logpdf(x, mean, sd), rtol=1e-13)


def test_the_losses_are_the_models():
    X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    model = lineal.fit(X, y)
    assert lineal.squared_loss(model.predict(X), y).mean() == pytest.approx(model.loss)
    nll = lineal.gaussian_nll(model.predict(X), y, np.sqrt(2 * model.loss))
    assert nll.sum() == pytest.approx(-model.loglik)


def test_plot_history():
    X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    model = lineal.fit(X, y, solver=lineal.SGD(0.03, 10, 3, standardize=False))
    (axes,) = lineal.plot_history(model).axes
    assert_array_equal(axes.lines[0].get_xydata(), np.c_[[1, 2, 3], model.history])
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_yscale()) == ("Epoch", "Loss", "log")
    with pytest.raises(LinealError, match="no history"):
        lineal.plot_history(lineal.fit(X, y))
