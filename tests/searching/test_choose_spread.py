"""Choosing a spread's formula from residuals."""

import numpy as np
import pandas as pd
import pytest

import lineal
from lineal.data.batch import Labels
from lineal.searching.spread import choose_spread

N = 8000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "size": rng.lognormal(size=N),
            "code": rng.integers(0, 20, N),
            "extra": rng.exponential(size=N) * (rng.random(N) < 0.3),
            "gappy": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
            "open": rng.random(N) < 0.5,
            "shop name": rng.choice([*"abc"], N),
            "t": pd.date_range("2024-01-01", periods=N, freq="h"),
        }
    )


def chosen(data, residuals, fitted=None):
    kinds = dict.fromkeys(data, "number") | {"open": "boolean", "shop name": "label", "t": "date"}
    columns = {name: data[name].to_numpy(float) for name in data.columns[:6]}
    columns["shop name"] = Labels(*pd.factorize(data["shop name"], sort=True))
    columns["t"] = data.t.to_numpy().astype("M8[s]").astype(float) / 86400
    return choose_spread(columns, kinds, np.asarray(residuals), fitted)


@pytest.mark.parametrize("seed", range(5))
def test_even_noise_needs_none(data, seed):
    rng = np.random.default_rng(seed + 1)
    for noise in (rng.normal(size=N), rng.standard_t(2, N), np.zeros(N)):
        assert chosen(data, noise, data.x.to_numpy()) is None


@pytest.mark.parametrize(
    ("sigma", "term"),
    [
        (lambda d: np.exp(d.x / 2), "~ clip(x, "),
        (lambda d: 1 + d.x**2, "ns(clip(x, "),
        (lambda d: d["size"] ** 0.5, "log(clip(size, "),
        (lambda d: 1 + 2 * (d.code % 3 == 0), "factor(code)"),
        (lambda d: 1 + 3 * (d.extra > 0), "I(extra > 0)"),
        (lambda d: 1 + 3 * d.gappy.isna(), "gappy"),
        (lambda d: 1 + 2 * d.open, "open"),
        (lambda d: 1 + 2 * (d["shop name"] == "b"), "`shop name`"),
        (
            lambda d: 1 + 5 * (d.t.dt.hour.isin([8, 17]) & (d.t.dt.day_of_week < 5)),
            "factor(hour(t))",
        ),
    ],
)
def test_the_choice_gives_each_sigma_its_coverage(data, sigma, term):
    sigmas, rng = sigma(data), np.random.default_rng(7)
    train, new = (data.assign(y=sigmas * rng.normal(size=N)) for _ in range(2))
    formula = chosen(data, train.y)
    assert term in formula
    model = lineal.fit(train, "y ~ 1", spread=formula)
    for _, rows in new.groupby(sigmas > sigmas.mean()):
        assert 0.92 < model.score(rows).coverage < 0.98


def test_the_fitted_value(data):
    rng = np.random.default_rng(1)
    fitted = rng.normal(size=N)
    assert chosen(data, np.exp(fitted / 2) * rng.normal(size=N), fitted) == "~ .fitted"
