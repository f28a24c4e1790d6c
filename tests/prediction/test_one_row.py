"""One row as a dict."""

import numpy as np
import polars as pl
import pytest

import lineal

RNG = np.random.default_rng(0)
TABLE = {
    "x": [None, *RNG.uniform(1, 9, 59)],
    "k": RNG.integers(1, 4, 60),
    "g": RNG.choice(["a", "b", "c", "NA", "7"], 60),
    "y": RNG.uniform(1, 9, 60),
}


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize(
    "change",
    [
        {},
        *({"x": x} for x in (3, np.float64(2), None, np.nan, np.inf, -1.0, 1e9, 10**20, "2.5")),
        *({"g": g} for g in ("NA", " a", "new", 7, None)),
        *({"k": k} for k in (2.0, "2", 9, None)),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_a_dict_gives_what_a_frame_of_that_row_does(missing, change):
    model = lineal.fit(TABLE, "log(y) ~ log(x) * g + factor(k)", missing=missing)
    row = {"x": 2.5, "k": 2, "g": "a", "unused": "text"} | change
    assert model.intervals(row).equals(model.intervals(pl.DataFrame([row])))
