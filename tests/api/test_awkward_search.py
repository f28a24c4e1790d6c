"""`lineal.search` on tables with faults, and the advice on its result."""

import numpy as np
import polars as pl
import pytest

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def uneven(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(1, 50, rows), rng.normal(size=rows)
    return {"a": a, "b": b, "y": 5 * b + rng.normal(size=rows) * (0.2 + a / 10)}


@pytest.mark.parametrize("seed", range(4))
def test_a_wild_value_gives_no_wild_limits(seed):
    data = uneven(500)
    data["a"][5] = 1e9
    model = lineal.search(data, "y", seed=seed)
    assert "spread=" in model.search.call
    limits = model.intervals({"a": [3, 48, 1e12], "b": 0.0})
    narrow, wide, wild = limits["upper"] - limits["lower"]
    assert 3 * narrow < wide
    assert wild < 20 * wide


def test_check_advises_nothing_that_the_search_has_tried():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600)
    data = {"x": x, "y": 1 + 5 * x + rng.exponential(size=600)}
    model = lineal.search(data, "y")
    bent = {"x": x, "y": data["y"] + (x - 5) ** 2}
    assert "log(y)" in str(lineal.fit(data, "y ~ x").check(data))
    for rows in (data, bent):
        findings = " ".join(model.check(rows).findings)
        assert findings
        assert "log(y)" not in findings
        assert "lineal.search" not in findings


def test_check_says_that_the_limits_follow_an_uneven_spread():
    data = uneven(500)
    model = lineal.fit(data, "y ~ a + b", penalty=lineal.Pooling(), spread="~ log(a)")
    notes = model.check(data).notes
    assert "The spread is uneven. The prediction intervals follow it." in notes


@pytest.mark.parametrize("role", ["time", "trust"])
@pytest.mark.parametrize("target", ["a", "log(a)"])
def test_the_target_takes_no_other_role(role, target):
    with pytest.raises(lineal.LinealError, match=f"{role}.* names 'a', which is the target"):
        lineal.search(uneven(60), target, **{role: "a"})


def test_a_column_too_small_to_square_is_named():
    data = uneven(60)
    data["b"] *= 1e-200
    with pytest.raises(lineal.LinealError, match="Column 'b' varies by under 1e-140"):
        lineal.search(data, "y")
    assert lineal.search(data, "y", exclude="b").formula == "y ~ 1"


def test_codes_that_look_like_numbers_get_a_remedy_that_keeps_them(tmp_path):
    rng = np.random.default_rng(0)
    code = np.tile(["10", "20", "30", "40", "A1"], 30)
    data = pl.DataFrame({"code": code, "y": 3 * (code == "A1") + rng.normal(size=150)})
    with pytest.raises(lineal.LinealError, match="make it a categorical column"):
        lineal.search(data, "y")
    data = data.cast({"code": pl.Categorical})
    data.write_parquet(tmp_path / "codes.parquet")
    for source in (data, tmp_path / "codes.parquet"):
        assert lineal.search(source, "y").formula == "y ~ code"


def test_a_target_of_text_is_refused():
    with pytest.raises(lineal.LinealError, match="needs a target of numbers"):
        lineal.search(uneven(60) | {"kind": ["u", "v", "w"] * 20}, "kind")


def test_one_wild_value_does_not_widen_the_clip_of_a_small_table():
    rng = np.random.default_rng(0)
    a = rng.uniform(1, 100, 150)
    y = a + rng.normal(size=150)
    a[:2] = 1e9, 50.0
    y[1] = 50.0
    assert abs(lineal.search({"a": a, "y": y}, "y").predict({"a": 1e5})[0]) < 200
