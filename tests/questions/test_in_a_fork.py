"""A forked worker answers as its parent does, or refuses. It never hangs."""

import multiprocessing
import sys

import numpy as np
import pandas as pd
import pytest

import lineal

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.uniform(1, 2, (60, 3)), columns=["x", "z", "y"])
ROWS["g"], ROWS["k"] = rng.choice(list("abc"), 60), rng.integers(0, 3, 60)


def contrasts():
    return lineal.fit(ROWS, "log(y) ~ x * g").contrasts(ROWS, "g")["p"].to_list()


def cv_curve():
    model = lineal.fit(ROWS, "y ~ x + z", penalty=lineal.Lasso())
    return lineal.plot_cv_curve(model).axes[0].lines[1].get_ydata().tolist()


def effects_by_another_column():
    lineal.fit(ROWS, "y ~ x").effects(ROWS, by="k")


def importance_within_one_term():
    lineal.fit(ROWS, "y ~ log(x + z)").importance(ROWS)


def search():
    lineal.search(ROWS, "y")


def in_a_fork(work):
    search()  # which starts Polars' threads
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work).get(15)


@pytest.mark.parametrize("work", [contrasts, cv_curve])
def test_answers_are_those_of_the_parent(work):
    assert in_a_fork(work) == work()


@pytest.mark.parametrize("work", [effects_by_another_column, importance_within_one_term, search])
def test_what_needs_polars_is_refused(work):
    with pytest.raises(lineal.LinealError, match=r"forked.*spawn"):
        in_a_fork(work)
