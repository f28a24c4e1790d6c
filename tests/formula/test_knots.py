"""Knots are exact however little is held, and the bases are SciPy's."""

import functools
import itertools
import operator
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import lineal
from lineal.formula import bases, quantiles

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=20_001)
COLUMNS = {
    "normal": NORMAL,
    "sorted": np.sort(NORMAL),
    "reversed": np.sort(np.exp(9 * NORMAL))[::-1],
    "few values": np.floor(NORMAL),
    "many ties": NORMAL.round(2),
    "half zeros": np.maximum(NORMAL, 0),
    "neighbours": 1e9 + RANDOM.integers(0, 5000, 20_000) * 2.0**-23,
}


def type_7(values, count):
    places, values = np.linspace(0, 1, count + 2) * (len(values) - 1), np.sort(values)
    below, above = values[np.floor(places).astype(int)], values[np.ceil(places).astype(int)]
    return below + places % 1 * (above - below)


def found_quantiles(batches, count, capacity):
    def survey(summarise):
        return functools.reduce(operator.add, map(summarise, batches()))

    return quantiles.quantiles(survey(lambda v: quantiles.Sketch.of(v, capacity)), count, survey)


@pytest.mark.parametrize("capacity", [64, 1000, 30_000])
@pytest.mark.parametrize("name", COLUMNS)
def test_quantiles(name, capacity):
    for count, pieces in itertools.product([0, 1, 6], [1, 7, 300]):
        batches = functools.partial(np.array_split, COLUMNS[name], pieces)
        assert_array_equal(found_quantiles(batches, count, capacity), type_7(COLUMNS[name], count))


def test_two_passes_and_little_memory():
    passes = []

    def batches():
        passes.append(rng := np.random.default_rng(0))
        return (rng.random(10_000) for _ in range(200))

    tracemalloc.start()
    found = found_quantiles(batches, 3, capacity=1 << 13)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(passes) == 2
    assert peak < 16e6 / 5
    assert_array_equal(found, type_7(np.concatenate(list(batches())), 3))


def test_rows_that_change_between_passes_are_refused():
    shifts = itertools.count()
    with pytest.raises(lineal.LinealError, match="other rows"):
        found_quantiles(lambda: np.array_split(NORMAL + next(shifts), 9), 3, 500)


def test_a_file_has_the_knots_of_its_frame(tmp_path, tune):
    tune(sketch_capacity=200)
    row = np.arange(len(NORMAL))
    frame = pl.DataFrame({"x": np.where(row % 9, NORMAL, np.nan), "y": row % 7, "w": row % 4})
    paths = [tmp_path / f"{i}.parquet" for i in range(3)]
    for path, part in zip(paths, frame.iter_slices(7000), strict=True):
        part.write_parquet(path)
    formula = "y ~ bs(x, 6) + ns(exp(scale(x)), 2)"
    for fit in (lineal.fit, lineal.cross_validate):
        found, wanted = (fit(data, formula, weights="w") for data in (paths, frame))
        assert str(found) == str(wanted)


@pytest.mark.parametrize("knots", [[0, 1], [-1, 0.3, 2], [0, 1, 1, 1, 2.5, 4], range(199)], ids=len)
def test_bases(knots):
    knots = np.array(knots, float)
    low, high = ends = knots[[0, -1]]
    x = np.r_[knots, RANDOM.uniform(low - 1, high + 1, 20_000)]
    spline = BSpline(np.r_[[low] * 3, knots, [high] * 3], np.eye(len(knots) + 2)[:, 1:], 3)
    found = bases.apply("bs", tuple(knots), x)
    assert_allclose(found, spline(x), rtol=1e-13, atol=0)
    inside = x.clip(low, high)
    straight = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    free = np.linalg.qr(spline(ends, 2).T, mode="complete")[0][:, 2:]
    assert_allclose(bases.apply("ns", tuple(knots), x), straight @ free, atol=1e-13)
