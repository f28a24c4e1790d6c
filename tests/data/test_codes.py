"""Codes for missing values are refused, and honest columns are not."""

import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.data.csv import text

FORMULA = "y ~ x"


def coded(*codes, column="x", rows=400):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.uniform(1, 6, (rows, 3)).round(2), columns=["x", "y", "w"])
    for start, code in enumerate(codes, 7):
        d.loc[start :: rows // 4, column] = code
    return d


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    "codes",
    [(-200,), (-9.99,), (9999,), (99.9,), (-999, -998), (-999, 9999), (999, 998, 997), (-9, -9999)],
    ids=str,
)
def test_codes_are_refused_and_the_remedies_work(codes, column, tmp_path):
    d = coded(*codes, column=column)
    d.to_csv(path := tmp_path / "d.csv", index=False)
    place = rf"d.csv, line (9|10|11), column '{column}'.*--as-is"
    with pytest.raises(lineal.LinealError, match=place) as caught:
        lineal.fit(path, FORMULA)
    remedy = re.sub(r"\(in Python.*?\)\)", "", str(caught.value).partition("--na ")[2])
    markers = re.findall(r"-?[0-9.]*[0-9]", remedy)
    assert sorted(map(float, markers)) == sorted(codes)
    with pytest.raises(lineal.LinealError, match=r"data.replace\({"):
        lineal.fit(d, FORMULA)
    want = lineal.fit(d[~d[column].isin(codes)], FORMULA).coef
    assert_allclose(lineal.fit(lineal.File(path, na=markers), FORMULA).coef, want)
    assert_allclose(lineal.fit(d.replace(list(codes), float("nan")), FORMULA).coef, want)
    assert lineal.fit(path, FORMULA, as_is=True).n == len(d)


def test_the_refusal_does_not_depend_on_the_chunks(tmp_path, tune):
    d = coded(-999, 9999, rows=4000)
    d.loc[100:900, "x"] = np.nan
    d.to_csv(path := tmp_path / "d.csv", index=False)
    messages = set()
    for piece in (text.PIECE_BYTES, 9000, 700):
        tune(piece_bytes=piece)
        with pytest.raises(lineal.LinealError, match=r"line 9.*-999 .* 4 rows") as caught:
            lineal.fit(path, FORMULA)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    "build",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).lazy(),
        lambda d: d.astype("float32"),
        lambda d: dd.from_pandas(d, npartitions=5),
    ],
)
def test_sources(build):
    with pytest.raises(lineal.LinealError, match=r"column 'x': 99\.9 looks like a code"):
        lineal.fit(build(coded(99.9)), FORMULA)
    assert lineal.fit(build(coded(99.9)), FORMULA, as_is=True).n == 400


def test_entry_points():
    d = coded(9999, column="w")
    for call in (
        lambda: lineal.fit(d, FORMULA, weights="w"),
        lambda: lineal.fit(d, "y ~ log(w)", missing="impute"),
        lambda: lineal.cross_validate(d, "y ~ w"),
        lambda: lineal.Accumulator("y ~ w").add(d),
    ):
        with pytest.raises(lineal.LinealError, match="9999"):
            call()
    assert np.isfinite(lineal.fit(d, "y ~ w", as_is=True).predict(d)).all()
    assert "9999 is frequent" in lineal.inspect(d).table["hint"][2]


def test_arrays_are_not_searched():
    d = coded(-999)
    X, y = d[["x"]].to_numpy(), d.y.to_numpy()
    assert lineal.fit(X, y).n == lineal.fit(da.from_array(X, 100), y).n == 400
    assert lineal.fit(d[["w"]], d.x.to_numpy()).n == 400


def test_negative_nines_among_large_positive_values():
    d = coded(-999)
    d["x"] = d.x.where(d.x < 0, d.x * 1e5)
    with pytest.raises(lineal.LinealError, match="-999"):
        lineal.fit(d, FORMULA)


HONEST = {
    "0 and 1": lambda rng, n: rng.integers(0, 2, n),
    "-1 and 1": lambda rng, n: rng.choice([-1, 1], n),
    "-1, 0 and 1": lambda rng, n: rng.integers(-1, 2, n),
    "many zeros": lambda rng, n: rng.normal(1980, 9, n).round() * (rng.random(n) < 0.1),
    "capped": lambda rng, n: rng.lognormal(6, 1, n).round().clip(max=999),
    "floored": lambda rng, n: rng.normal(0, 9, n).round().clip(min=-9),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n).round(1),
    "losses": lambda rng, n: -rng.pareto(1, n).round(2),
    "prices": lambda rng, n: rng.integers(0, 100, n) + 0.99,
}


@pytest.mark.parametrize("make", HONEST.values(), ids=HONEST)
def test_honest_columns(make):
    rng = np.random.default_rng(0)
    for n in (15, 40, 300, 5000) * 3:
        assert lineal.fit({"x": make(rng, n), "y": rng.normal(size=n)}, FORMULA).n == n


def test_a_row_without_weight_may_hold_a_code():
    d = coded(999, column="y")
    d.loc[d.y == 999, "w"] = 0
    for data, weights in ((d, "w"), (d, d.w.to_numpy()), (dd.from_pandas(d, npartitions=3), "w")):
        assert lineal.fit(data, FORMULA, weights=weights).n == 396
    d.loc[[107, 207], "w"] = 1
    with pytest.raises(lineal.LinealError, match=r"row 107 .* 2 rows"):
        lineal.fit(d, FORMULA, weights="w")


def test_an_array_is_not_searched_when_it_is_imputed():
    d = coded(-999)
    assert lineal.fit(d[["x"]].to_numpy(), d.y.to_numpy(), missing="impute").n == 400


def test_levels_and_clusters_are_not_searched():
    d = coded().assign(g=np.tile([-999, *range(19)], 20))
    assert lineal.fit(d, "y ~ factor(g)").rank == 20
    assert lineal.fit(d, "y ~ x", cluster="g").n == 400
    with pytest.raises(lineal.LinealError, match="-999"):
        lineal.fit(d, "y ~ g", cluster="g")
    assert lineal.Accumulator("y ~ factor(g)").add(d).add(d).n == 800


@pytest.mark.parametrize("code", [-99, -999, -9999, -9.99, -999.9])
def test_negative_nines_are_refused_even_in_one_row(code, tmp_path, tune):
    d = coded()
    d.loc[250, "x"] = code
    d.to_csv(path := tmp_path / "d.csv", index=False)
    for piece in (text.PIECE_BYTES, 700):
        tune(piece_bytes=piece)
        with pytest.raises(lineal.LinealError, match=rf"line 252.* {code} looks .* in 1 row,"):
            lineal.fit(path, FORMULA)
    expected = lineal.fit(d.drop(250), FORMULA).coef
    assert_allclose(lineal.fit(lineal.File(path, na=str(code)), FORMULA).coef, expected)
    assert f"{code} is far from the rest" in lineal.inspect(d).table["hint"][0]


@pytest.mark.parametrize(("value", "shift"), [(-200, 0), (999, 0), (-999, -3)])
def test_other_lone_extremes_are_data(value, shift):
    d = coded()
    d["x"] += shift
    d.loc[250, "x"] = value
    assert lineal.fit(d, FORMULA).n == 400
