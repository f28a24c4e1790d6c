"""Which terms a search takes, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import lineal
from lineal.formula.parser import Node
from lineal.searching.choice import Sample
from lineal.searching.selection import select


def table(n, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.normal(size=n) for name in columns}), rng


def chosen(d, y, may_log=False, deadline=None, **roles):
    numbers = {name: d[name].to_numpy(float) for name in d}
    sample = Sample(np.asarray(y), numbers, {}, dict.fromkeys(d, "number"), **roles)
    return select(sample, Node("name", "y"), may_log=may_log, deadline=deadline)


def terms(choice):
    return choice.formula.split(" ~ ")[1].split(" + ")


def test_noise_seldom_yields_a_term():
    empty = 0
    for seed in range(10):
        d, rng = table(300, [f"x{i}" for i in range(30)], seed)
        empty += chosen(d, rng.normal(size=300)).formula == "y ~ 1"
    assert empty >= 8


@pytest.mark.parametrize("noise", [1, 1e-3, 0])
def test_a_plane_stays_a_plane(noise):
    d, rng = table(2000, "abcdef")
    found = terms(chosen(d, 2 * d.a - d.b + noise * rng.normal(size=2000)))
    assert [term[:7] for term in found] == ["clip(a,", "clip(b,"]


def test_a_product_is_found_without_its_margins():
    d, rng = table(2000, "abcdef")
    (term,) = terms(chosen(d, d.c * d.e + rng.normal(size=2000)))
    assert [part[:13] for part in term.split(":")] == ["scale(clip(c,", "scale(clip(e,"]


def test_a_product_of_three():
    d, rng = table(3000, "abcde")
    y = d.a * d.b * (1 + d.c) + d.c + rng.normal(size=3000)
    assert chosen(d, y).steps[-1].error < 1.05


def test_columns_that_matter_only_together():
    d, rng = table(1000, "abc")
    d["b"] = d.a + 0.01 * d.b
    assert chosen(d, 100 * (d.a - d.b) + 0.3 * rng.normal(size=1000)).steps[-1].error < 0.35


def test_the_target_is_logged_only_where_that_predicts_better():
    d, rng = table(2000, "abc")
    total = d.a + d.b + d.c + 0.2 * rng.normal(size=2000)
    assert chosen(d, np.exp(total / 2), may_log=True).formula.startswith("log(y) ~")
    assert chosen(d, total + 10, may_log=True).formula.startswith("y ~")


def test_no_term_only_tells_groups_apart():
    d, rng = table(2000, "a")
    groups = np.arange(2000) % 40
    d["size"] = rng.normal(size=40)[groups]
    y = d.a + rng.normal(size=40)[groups] + 0.3 * rng.normal(size=2000)
    assert "size" in chosen(d, y).formula
    assert "size" not in chosen(d, y, groups=groups).formula


def test_no_curve_interpolates_in_time():
    d, rng = table(1000, "a")
    d["t"] = times = np.arange(1000.0)
    y = d.a + rng.normal(size=1000).cumsum() / 5
    assert "ns(clip(t" in chosen(d, y).formula
    assert all(t.startswith("clip(") for t in terms(chosen(d, y, times=times)) if "(t" in t)


def test_a_passed_deadline_leaves_the_main_effects():
    d, rng = table(1000, "abc")
    choice = chosen(d, d.a + d.b * d.c + rng.normal(size=1000), deadline=0.0)
    assert choice.cut_short
    assert terms(choice)[0].startswith("clip(a,")
    assert ":" not in choice.formula


def mixed(n, seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(
        {
            "east": rng.random(n),
            "north": rng.random(n),
            "floor area": rng.lognormal(4, 1, n),
            "code": rng.integers(0, 12, n),
            "member": rng.random(n) < 0.4,
            "age": rng.integers(18, 80, n),
            "kind": rng.choice(["a", "b", "c", None], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
        }
    )
    y = 2 * np.sin(6 * d.east) * np.sin(6 * d.north) + np.log(d["floor area"]) + d.code * 7 % 3
    y += (
        3 * d.member * (d.age >= 50) + (d.kind == "b") + d.day.isin(d.day[d.day.dt.day_of_week > 4])
    )
    gaps = rng.random(n) < 0.1
    return d.assign(y=y + gaps + 0.3 * rng.normal(size=n), rooms=np.where(gaps, np.nan, d.age % 5))


def test_a_mixed_table_is_fitted_to_its_noise_and_stays_sane():
    model, new = lineal.search(mixed(3000, 0), "y"), mixed(2000, 1)
    for term in ("factor(code)", "factor(weekday(day))", "I(age >= 50):member", "log(clip(`floor"):
        assert term in model.formula
    assert model.score(new).rmse < 0.34
    far = new.assign(east=1e6, north=-1e6, age=1000, **{"floor area": -5.0})
    with pytest.warns(lineal.LinealWarning):
        assert np.abs(model.predict(far)).max() < 3 * new.y.abs().max()


def test_fit_gives_the_model_that_was_scored():
    d, rng = table(1500, "abc")
    y = np.sin(2 * d.a) * np.cos(d.b) + d.c**2 + 0.3 * rng.normal(size=1500)
    choice, d = chosen(d, y), d.assign(y=y)
    model = lineal.fit(d, choice.formula, **choice.options)
    assert len(model.coef) == choice.steps[-1].columns
    assert model.estimated.typical_error.size == pytest.approx(choice.steps[-1].error, rel=0.05)
    assert chosen(d.drop(columns="y"), y) == choice
