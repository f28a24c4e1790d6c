"""A value far outside its column's training range is named, whatever fitted the model."""

import datetime
import warnings

import numpy as np
import polars as pl
import pytest
import torch
from scipy import sparse

import lineal

rng = np.random.default_rng(0)
X = np.vstack([[10, 0], [20, 1], rng.uniform([10, 0], [20, 1], (2999, 2))])
y = X @ [1, 2] + rng.normal(size=len(X))
NEW = np.array([[0.1, 1.9], [29.9, -0.9], [30.1, 0.5], [15, -1.1], [-1, 3]])
FIRST = "'x1' is far outside its training range of 10 to 20"
SECOND = "'x2' is far outside its training range of 0 to 1"
NOTES = [None, None, FIRST, SECOND, f"{FIRST}; {SECOND}"]
OPTIONS = [
    {},
    {"penalty": lineal.Ridge()},
    {"solver": lineal.SGD()},
    {"noise": "huber"},
    {"missing": "impute"},
]


def check(model, new=NEW):
    weights = np.ones(len(NEW)) if model.weighted else None
    assert model.intervals(new, weights=weights)["note"].to_list() == NOTES
    with pytest.warns(lineal.LinealWarning, match="3 rows .the first: 'x1' is far"):
        assert np.isfinite(model.predict(new)).all()
    with warnings.catch_warnings(action="error"):
        model.predict(new[:2])


@pytest.mark.parametrize("options", OPTIONS)
def test_every_solver_keeps_the_ranges(options, tmp_path):
    lineal.fit(X, y, **options).save(tmp_path / "m.json")
    check(lineal.load(tmp_path / "m.json"))


@pytest.mark.parametrize("kind", [np.asfortranarray, sparse.csr_array, torch.tensor])
def test_every_kind_of_array(kind):
    check(lineal.fit(kind(X), y), kind(NEW))


def test_the_compiled_pass_finds_the_same(tune):
    tune(compiled_cells=0)
    check(lineal.fit(X[::-1], y[::-1], weights=np.linspace(1, 9, len(y))))


def test_many_rows_are_searched_to_the_last():
    many = np.vstack([np.tile(X[2:], (40, 1)), X[:2]])
    model = lineal.fit(many, rng.normal(size=len(many)))
    assert model.intervals(np.vstack([many, NEW]))["note"].drop_nulls().to_list() == NOTES[2:]


def test_rows_that_are_not_used_have_no_say():
    wild = np.vstack([X, [1e3, 1e3], [1e3, 1e3]])
    check(lineal.fit(wild, [*y, np.nan, 0], weights=[1] * (len(y) + 1) + [0]))


def test_an_accumulator_joins_its_batches_ranges(tmp_path):
    running = lineal.Accumulator().add(X[:1], y[:1]).merge(lineal.Accumulator().add(X[1:], y[1:]))
    running.save(tmp_path / "sums.json")
    check(lineal.Accumulator.load(tmp_path / "sums.json").fit())


def test_a_column_is_judged_before_its_transform_and_a_date_as_a_date():
    days = pl.date_range(datetime.date(2020, 1, 1), datetime.date(2020, 1, 31), eager=True)
    model = lineal.fit({"y": y[:31], "x1": X[:31, 0], "day": days}, "y ~ log(x1) + day")
    notes = model.intervals({"x1": [31, 15], "day": ["2020-02-20", "2020-03-20"]})["note"]
    late = "'day' is far outside its training range of 2020-01-01 to 2020-01-31"
    assert notes.to_list() == [FIRST, late]
